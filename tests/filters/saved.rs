//! Saved tables and filters, and the stored files that every later release must still open.

use fastrand::Rng;
use xxhash_rust::xxh3::xxh3_64;

use crate::common::{STATEFUL, ids, prepared};
use crate::limits::CAPPED;
use crate::util::Scratch;

#[test]
fn a_cut_or_flipped_file_is_refused() {
    let (scratch, mut random) = (prepared(5), Rng::with_seed(1));
    for (command, state) in STATEFUL {
        let whole = std::fs::read(scratch.path(state)).unwrap();
        let places = (0..240).step_by(8).chain([whole.len() - 1]).chain((0..15).map(|_| random.usize(..whole.len())));
        let damaged = places.flat_map(|at| {
            let mut flipped = whole.clone();
            flipped[at] ^= 1 << (at / 8 % 8);
            [flipped, whole[..at].to_vec()]
        });
        for bytes in damaged.chain([[&whole[..], b"\0"].concat()]) {
            let script = format!("{command} --load-{state} bad docs.jsonl");
            assert_eq!(scratch.write("bad", bytes).fails(&script, 1, "damaged").stdout, "");
        }
    }
}

#[test]
fn huge_sizes_are_refused_even_with_good_checksums() {
    let scratch = prepared(5);
    // Words of the body: a region's keys; a filter's layers, and a layer's lines, probes and capacity.
    for ((command, state), words) in STATEFUL.into_iter().zip([0..1, 1..5]) {
        let whole = std::fs::read(scratch.path(state)).unwrap();
        let body = 32 + usize::from_le_bytes(whole[16..24].try_into().unwrap());
        for at in words.map(|word| body + 8 * word).chain([16]) {
            for size in [1 << 33, u64::MAX] {
                let mut bytes = whole[..whole.len() - 8].to_vec();
                bytes[at..at + 8].copy_from_slice(&size.to_le_bytes());
                bytes.extend(xxh3_64(&bytes).to_le_bytes());
                scratch.write("bad", bytes).fails(&format!("{CAPPED}; {command} --load-{state} bad"), 1, "damaged");
            }
        }
    }
}

#[test]
fn the_wrong_file_is_refused() {
    let scratch = prepared(5);
    for (script, cause) in [
        ("line-dedupe --load-table table --commoncrawl", "commoncrawl false against true"),
        ("line-dedupe --load-table table -f 1", "other settings"),
        ("line-dedupe --load-table table --text-key text", "other settings"),
        ("line-dedupe --load-table filter", "expected a saved table"),
        ("line-dedupe --load-table keys", "not a table"),
        ("line-dedupe --load-table absent", "absent: No such file"),
        ("line-dedupe --previous absent", "absent: No such file"),
        ("bloom-filter --load-filter filter --max-ngram-size 12", "max_ngram_size 13 against 12"),
        ("bloom-filter --load-filter filter --whole-paragraphs", "other settings"),
        ("bloom-filter --load-filter filter --remove-type document", "other settings"),
        ("bloom-filter --load-filter filter --fp-rate 1e-6", "--fp-rate"),
        ("bloom-filter --load-filter table", "expected a saved filter"),
        ("bloom-filter --load-filter absent", "absent: No such file"),
        ("bloom-filter --previous absent", "absent: No such file"),
    ] {
        scratch.fails(&format!("{script} docs.jsonl"), 1, cause);
    }
}

#[test]
fn loading_and_saving_changes_nothing() {
    let scratch = prepared(2000);
    for (command, state) in STATEFUL {
        let again = scratch.ok(&format!(
            "{command} --save-{state} first docs.jsonl > /dev/null
            {command} --load-{state} first --save-{state} second docs.jsonl
            {command} --load-{state} second docs.jsonl; [ $(wc -c < first) = $(wc -c < second) ]"
        ));
        assert_eq!(again, "");
    }
}

/// `old.jsonl` made every stored file. `new.jsonl` is its texts again, then one new text with id 9.
#[test]
fn files_of_version_one_still_open_and_match() {
    let scratch = Scratch::new();
    scratch.ok(r#"cp "$PROJECT"/tests/stored/v1/* .
        (cat old.jsonl; echo '{"id":9,"text":"Nothing like this was ever stored."}') > new.jsonl"#);
    let kept = |script: &str| ids(&scratch.ok(script));
    let apply = "apply-clusters --clusters -";
    for source in ["cat clusters", "uf-cluster edges", "lsh-edges words.keys | uf-cluster"] {
        assert_eq!(kept(&format!("{source} | {apply} old.jsonl")), [0, 1, 4, 5], "{source}");
    }
    assert_eq!(kept("line-dedupe --text-key text --load-table table new.jsonl"), [9]);
    assert_eq!(kept("bloom-filter --load-filter filter new.jsonl"), [9]);
    let fuzzy = ["words", "uniseg", "chars", "bytes", "cl100k", "p50k", "fineweb"];
    let fuzzy = fuzzy.map(|name| (name, format!("minhash-sig --tokenizer {name}")));
    let exact = [("exact128", "jsonl-hash".into()), ("exact64", "jsonl-hash --hash-bits 64".into())];
    for (name, hasher) in fuzzy.into_iter().chain(exact) {
        let twins = format!("{hasher} new.jsonl | lsh-edges --reference {name}.keys | awk '/^#/ || $3 == 1'");
        assert_eq!(kept(&format!("{twins} | uf-cluster | {apply} new.jsonl")), [9], "{name}");
    }
}

#[test]
fn repeating_a_run_that_saved_over_its_state_does_not_empty_its_output() {
    for (filter, kind) in [("line-dedupe", "table"), ("bloom-filter", "filter")] {
        for output in ["--output out/a.jsonl", "-o out"] {
            let scratch = Scratch::new();
            scratch.write("a.jsonl", crate::util::jsonl(crate::util::corpus(1, 9)));
            let run = format!("{filter} --load-{kind} state --save-{kind} state {output} a.jsonl");
            let first = scratch.ok(&format!("{filter} --save-{kind} state < /dev/null; {run}; cat out/a.jsonl"));
            scratch.fails(&run, 1, "would empty its output");
            assert!(!first.is_empty() && scratch.read("out/a.jsonl") == first);
        }
    }
}
