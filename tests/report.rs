//! `dedupipe report`, through the real binaries.

mod util;

use serde_json::json;
use util::{Scratch, jsonl, words};

const CLUSTER: &str = "lsh-edges | uf-cluster > clusters";
const REPORT: &str = "dedupipe report --clusters clusters";

fn report(scratch: &Scratch, keys: &str) -> String {
    scratch.ok(&format!("{keys} | {CLUSTER}; {REPORT}"))
}

/// What stands between each `open` and the next `close`.
fn between<'a>(page: &'a str, open: &str, close: &str) -> Vec<&'a str> {
    page.split(open).skip(1).map(|rest| rest.split_once(close).unwrap().0).collect()
}

fn measured(page: &str) -> Vec<&str> {
    between(page, "<summary><b>", "</b> measured")
}

/// The marked passages, without those of the legend.
fn marked<'a>(page: &'a str, tag: &str) -> Vec<&'a str> {
    between(page.split_once("<details").unwrap().1, &format!("<{tag}>"), &format!("</{tag}>"))
}

/// Three texts of 300 shingles, each with a copy in which 0, 1 and 2 words are replaced, and one loner.
fn edited() -> Scratch {
    let (mut random, mut texts) = (fastrand::Rng::with_seed(1), Vec::new());
    for edits in 0..3 {
        let mut text = words(&mut random, 304);
        (1..=edits).for_each(|edit| text[100 * edit] = format!("old{edits}{edit}"));
        texts.extend([text.join(" "), text.join(" ").replace(&format!("old{edits}"), &format!("new{edits}"))]);
    }
    texts.push("alone".into());
    let scratch = Scratch::new();
    scratch.write("a.jsonl", jsonl(texts));
    scratch
}

#[test]
fn totals_order_and_differences() {
    let scratch = edited();
    let page = report(&scratch, "minhash-sig a.jsonl");
    for total in ["<b>7</b> input lines", "<b>3</b> documents removed", "<b>4</b> lines left", "<b>3</b> clusters"] {
        assert!(page.contains(total), "{total}");
    }
    // A replaced word takes 5 shingles from the intersection and adds 5 to the union.
    assert_eq!(measured(&page), ["0.935", "0.967", "1.000"]);
    assert_eq!(marked(&page, "del"), ["old21", "old22", "old11"]);
    assert_eq!(marked(&page, "ins"), ["new21", "new22", "new11"]);
    assert!(page.contains("<td>0.80<td>3<") && page.contains("<td>1.00<td>1<") && page.contains("equal characters"));
    scratch.ok("dedupipe report --clusters - -t 1 --output page.html < clusters");
    assert_eq!(scratch.read("page.html"), page);
}

#[test]
fn unverified_and_transitive_runs_are_measured() {
    for flags in ["--no-verify", "--preset olmo3 --tokenizer words"] {
        let page = report(&edited(), &format!("minhash-sig {flags} a.jsonl"));
        assert_eq!(measured(&page), ["0.935", "0.967", "1.000"]);
        assert!(page.contains("<b>sample</b>: 3 of the 3") && !page.contains("estimated"));
    }
}

#[test]
fn exact_runs_have_no_similarity_chart() {
    let page = report(&edited(), "jsonl-hash a.jsonl");
    assert!(page.contains("<b>1</b> documents removed") && !page.contains("id=similarity"));
    assert_eq!(measured(&page), ["1.000"]);
}

#[test]
fn a_run_without_duplicates_says_so() {
    let page = report(Scratch::new().write("a.jsonl", jsonl(["one", "two"])), "minhash-sig a.jsonl");
    assert!(page.contains("No duplicates were found") && page.contains("<b>2</b> lines left"));
}

#[test]
fn hash_key_runs_show_any_text_or_the_record() {
    let scratch = Scratch::new();
    let texts: [&[u8]; 6] =
        ["今日は晴れです".as_bytes(), "今日は曇れです".as_bytes(), b"x \xe9 y", b"x \xe8 y", b"a\\r\\nb", b"a\\nb"];
    let record = |(index, text)| [format!(r#"{{"url":{},"text":""#, index / 2).as_bytes(), text, b"\"}\r\n"].concat();
    scratch.write("a.jsonl", texts.into_iter().enumerate().flat_map(record).collect::<Vec<u8>>());
    scratch.write("b.jsonl", "{\"url\":9,\"body\":\"left\"}\n{\"url\":9,\"body\":\"right\"}\n");
    let page = report(&scratch, "jsonl-hash --hash-key url a.jsonl b.jsonl");
    let mut kept = marked(&page, "del");
    kept.sort();
    assert_eq!(kept, ["left", "xe9", "晴"]);
    assert!(page.contains("Only the kept text has CRLF"));
}

#[test]
fn markup_stays_text() {
    let (scratch, markup) = (Scratch::new(), "</div><script>alert('&')</script>");
    let records = ["<img src=x>", "\"<svg>"].map(|end| json!({ "<u>": 1, "text": format!("{markup} {end}") }));
    scratch.write("in/<img src=\"x\">.jsonl", format!("{}\n{}\n", records[0], records[1]));
    let page = report(&scratch, "jsonl-hash --hash-key '<u>' in");
    assert!(["<script", "<img", "<svg", "<u>"].iter().all(|tag| !page.contains(tag)));
    assert!(page.contains("&lt;/div&gt;&lt;script&gt;alert(&#39;&amp;&#39;)"));
    assert!(page.contains("in/&lt;img src=&quot;x&quot;&gt;.jsonl:2") && page.contains("default-src 'none'"));
}

#[test]
fn many_clusters_and_files_give_a_small_page() {
    let scratch = Scratch::new();
    for file in 0..100 {
        scratch.write(format!("in/{file}.jsonl"), jsonl((0..2000).map(|line| format!("text {file} {}", line / 2))));
    }
    let page = report(&scratch, "jsonl-hash in");
    assert!(page.contains("<b>100,000</b> clusters") && page.contains("<td>85 more<td>170,000<td>85,000<"));
    assert!(page.len() < 50_000, "{}", page.len());
}

#[test]
fn long_documents_are_folded_to_their_differences() {
    let mut random = fastrand::Rng::with_seed(2);
    let [long, one, other] = [200_000, 20_000, 20_000].map(|count| words(&mut random, count).join(" "));
    let texts = [format!("{long} A {long} B {long}"), format!("{long} C {long} D {long}"), one, other];
    let records = texts.iter().zip([1, 1, 2, 2]).map(|(text, url)| format!("{}\n", json!({"url": url, "text": text})));
    let page =
        report(Scratch::new().write("a.jsonl", records.collect::<String>()), "jsonl-hash --hash-key url a.jsonl");
    assert_eq!(measured(&page), ["0.000", "≈0.999"]);
    assert_eq!(marked(&page, "ins")[1..], ["C", "D"]);
    assert!(page.len() < 20_000, "{}", page.len());
}

#[test]
fn a_changed_source_is_refused_and_a_missing_one_is_named() {
    let scratch = edited();
    let page = report(&scratch, "minhash-sig --root . a.jsonl");
    scratch.ok("mkdir moved; mv a.jsonl moved");
    let ran = scratch.fails(REPORT, 0, "not found, such as a.jsonl");
    assert!(ran.stderr.lines().count() == 1 && ran.stdout.contains("its file was not found"));
    assert_eq!(scratch.ok(&format!("{REPORT} --root moved")), page);
    scratch.ok("sed -i s/alone/other/ moved/a.jsonl");
    scratch.fails(&format!("{REPORT} --root moved --output page.html"), 1, "has changed since it was hashed");
    assert!(!scratch.path("page.html").exists());
}

#[test]
fn piped_and_reference_documents_have_no_text() {
    let scratch = edited();
    assert!(report(&scratch, "minhash-sig < a.jsonl").contains("read from standard input"));
    scratch.ok("head -1 a.jsonl > old.jsonl; minhash-sig old.jsonl > old.keys");
    let page =
        scratch.ok(&format!("minhash-sig a.jsonl | lsh-edges --reference old.keys | uf-cluster > clusters; {REPORT}"));
    assert!(page.contains("older corpus") && page.contains("<b>7</b> input lines"));
}

#[test]
fn no_input_is_overwritten() {
    let scratch = edited();
    scratch.write("unread.jsonl", jsonl(["no copy of this"]));
    report(&scratch, "minhash-sig a.jsonl unread.jsonl");
    let before = scratch.ok("cat clusters *.jsonl");
    for output in ["--output clusters", "--output a.jsonl", "--output ./unread.jsonl", ">> a.jsonl"] {
        scratch.fails(&format!("{REPORT} {output}"), 1, "refusing to write");
    }
    assert_eq!(scratch.ok("cat clusters *.jsonl"), before);
    scratch.fails("dedupipe report", 2, "--clusters is required");
    scratch.fails(&format!("{REPORT} a.jsonl"), 2, "unexpected a.jsonl");
}
