//! line-dedupe against a hash set.

use fastrand::Rng;

use crate::common::{firsts, ids, joined, pipe, with_docs};
use crate::util::{Scratch, corpus, jsonl};

#[test]
fn any_bytes_pass_through_at_any_line_length() {
    let mut random = Rng::with_seed(1);
    // Lengths on both sides of the reader's headroom and chunk.
    let long = [65_535, 65_536, 65_537, 262_143, 262_144, 262_145, 600_000];
    let mut line = |at: usize| -> Vec<u8> {
        let length = long.get(at).copied().unwrap_or_else(|| random.usize(..200));
        (0..length).map(|_| random.u8(..)).map(|byte| if byte == b'\n' { 0 } else { byte }).chain(*b"\n").collect()
    };
    let pool: Vec<Vec<u8>> = (0..3000).map(&mut line).collect();
    let mut lines: Vec<&[u8]> = pool.iter().chain(&pool).map(Vec::as_slice).collect();
    random.shuffle(&mut lines);
    lines.insert(0, b"\0\xff\n");
    let key = |line: &&[u8]| line.strip_suffix(b"\r\n").unwrap_or(&line[..line.len() - 1]).to_vec();
    let scratch = Scratch::new();
    scratch.write("in", lines.concat()).write("expected", firsts(lines, key).concat());
    for source in ["cat in", "gzip -1 < in", "dd if=in bs=997 status=none"] {
        scratch.ok(&format!("{source} | line-dedupe -t 3 | cmp - expected"));
    }
    scratch.ok("line-dedupe -t 7 in | cmp - expected; line-dedupe < in | cmp - expected");
}

#[test]
fn a_last_line_needs_no_line_feed_wherever_it_ends() {
    let scratch = Scratch::new();
    for length in [1, 262_143, 262_144, 262_145, 524_288] {
        let text = format!("{}b", "a".repeat(length - 1));
        scratch.write("in", &text).write("again", format!("{text}\r\nc"));
        assert!(scratch.ok("cat in | line-dedupe; line-dedupe in again") == joined([&text, &text, "c"]), "{length}");
    }
}

#[test]
fn lines_are_printed_as_they_come() {
    let script = r#"coproc line-dedupe
        for line in a '' B 'a longer line, of more than sixteen bytes'; do
            printf '%s\n' "$line" a >&${COPROC[1]}; read -r -t 60 reply <&${COPROC[0]}; echo "$reply"
        done"#;
    assert_eq!(Scratch::new().ok(script), "a\n\nB\na longer line, of more than sixteen bytes\n");
}

#[test]
fn fields_are_chosen_as_by_cut() {
    let mut random = Rng::with_seed(2);
    let lines: Vec<String> =
        (0..500).map(|_| [(); 4].map(|()| ["", "a", "b", "ab"][random.usize(..4)]).join(",")).collect();
    let scratch = Scratch::new();
    scratch.write("in", joined(&lines));
    for list in ["1", "4", "3,1", "2-3", "-2", "3-", "1-2,2-4"] {
        let keys = scratch.ok(&format!("cut -d, -f {list} in"));
        let expected = joined(firsts(lines.iter().zip(keys.lines()), |pair| pair.1).iter().map(|pair| pair.0));
        assert_eq!(scratch.ok(&format!("line-dedupe -d, -f {list} in")), expected, "{list}");
    }
    let short = "printf 'a\\tx\\nb\\nb\\nc\\tx\\r\\n' | line-dedupe -f 2";
    scratch.fails(short, 1, "standard input:2: no field 2");
    assert_eq!(scratch.ok(&format!("{short} --on-error keep; {short} --on-error drop")), "a\tx\nb\nb\na\tx\n");
}

#[test]
fn both_exact_routes_keep_the_first_of_each_key() {
    let texts = corpus(3, 1000);
    let values = [
        r#""u""#,
        r#""\u0075""#,
        "7",
        "7",
        r#""""#,
        r#""""#,
        "null",
        "null",
        "123456789012345678901",
        "123456789012345678902",
    ];
    let scratch = with_docs(jsonl(&texts));
    scratch.write(
        "keyed.jsonl",
        joined((0..).zip(values).map(|(id, value)| format!(r#"{{"id":{id},"m":{{"k":{value}}}}}"#))),
    );
    for (flags, input, expected) in [
        ("--text-key text", "docs.jsonl", firsts(0..texts.len(), |&id| &texts[id])),
        ("--hash-key m.k", "keyed.jsonl", vec![0, 2, 4, 5, 6, 7, 8, 9]),
    ] {
        let kept = scratch.ok(&format!("line-dedupe {flags} {input}"));
        assert_eq!(ids(&kept), expected);
        assert_eq!(scratch.ok(&pipe(&format!("jsonl-hash {flags}"), input)), kept);
    }
}

#[test]
fn a_crawl_is_cleaned_first() {
    let scratch = Scratch::new();
    let mark = b"df6fa1abb58549287111ba8d776733e9 url\n";
    let raw = [&mark[..], b" a\t\r\n\x0ba\x0c\n\n \nbad \xff\n ", mark, b"\xc2\xa0a\nx ", mark, b"old\n"].concat();
    scratch.write("raw", raw).write("previous", " old \r\n");
    let kept = "a\n\n\u{a0}a\nx df6fa1abb58549287111ba8d776733e9 url\n";
    assert_eq!(scratch.ok("line-dedupe --commoncrawl raw"), format!("{kept}old\n"));
    assert_eq!(scratch.ok("line-dedupe --commoncrawl --previous previous raw"), kept);
}

#[test]
fn earlier_lines_count_from_a_file_or_a_table() {
    let scratch = Scratch::new();
    scratch.ok(
        "seq 200000 > a; (seq 150000 250000; echo 250000) > b; line-dedupe --load-table /dev/null --save-table t a",
    );
    let new = joined((200_001..=250_000).map(|number| number.to_string()));
    for (flags, repeat) in [("--previous a", ""), ("--load-table t", ""), ("--load-table t --no-update", "250000\n")] {
        assert!(
            scratch.ok(&format!("line-dedupe {flags} --previous /dev/null b")) == format!("{new}{repeat}"),
            "{flags}"
        );
    }
    scratch.fails("line-dedupe --load-table t --save-table t b | cat", 2, "--output");
    assert_eq!(
        scratch.ok("line-dedupe --load-table t --save-table t --output o b; line-dedupe --load-table t a b"),
        ""
    );
    scratch.fails("line-dedupe --memory 1M a", 1, "--memory");
}
