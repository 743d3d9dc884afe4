//! The command lines of duplodocus and BFF.

use crate::util::{Scratch, records};
use crate::with_documents;

#[test]
fn exact_annotations_have_duplodocus_values() {
    let scratch = Scratch::new();
    scratch.write(
        "in/a.jsonl",
        "{\"content\":\"hello\",\"h\":7}\n{\"content\":\"x\",\"h\":7}\n{\"content\":\"hello\",\"h\":8}\n",
    );
    let run = |flags: &str| {
        let script = format!(
            "dedupipe exact --input-dir in --output-dir out --text-key content --annotate-key m.k {flags}; cat out/*"
        );
        records(&scratch.ok(&script)).iter().map(|record| record["m"]["k"].to_string()).collect::<Vec<_>>()
    };
    assert_eq!(run("")[2], r#"{"hash":"241804000618833338782870102822322583576","num_dups":2,"cc_idx":1}"#);
    assert_eq!(run("--hash-bits 64")[0], r#"{"hash":10760762337991515389,"num_dups":2,"cc_idx":0}"#);
    assert_eq!(run("--hash-key h --hash-bits 64")[2], r#"{"hash":8,"num_dups":1,"cc_idx":0}"#);
    assert_eq!(
        scratch
            .ok("dedupipe exact-dedup-memory --input-dir in --output-dir out --text-key content; wc -l < out/a.jsonl"),
        "2\n"
    );
}

const CONFIG: &str = "\u{feff}minhash_params:\r\n  num_buckets: 26\r\n  bucket_size: 11\r\n  tokenizer: \"cl100k_base\"\r\n\
    eng_params:\r\n  num_docs: 1\r\noutput_params:\r\n  annotate: false\r\n  annotate_key: meta.mh\r\n  delete_while_cleaning: false\r\n";

#[test]
fn minhash_flags_and_yaml_mean_what_they_did() {
    let scratch = with_documents(8);
    scratch.write("c.yaml", CONFIG).write("work/mine", "not ours");
    let ran = scratch.run(
        "dedupipe fuzzy --input-dir in --storage-dir work --output-dir out --text-key text --num-buckets 20 --bucket-size 5 \
         --ngram-size 5 --tokenizer cl100k --config c.yaml --remove-duplicates true --cleanup-storage
         dedupipe fuzzy in -o ours --num-buckets 20 --bucket-size 5 --tokenizer cl100k -q; diff -r out ours",
    );
    assert_eq!((ran.status, ran.stderr.matches("--preset duplodocus").count()), (0, 1), "{}", ran.stderr);
    assert_eq!(scratch.files("work"), ["mine"]);
    assert!(
        scratch
            .ok("dedupipe fuzzy --config c.yaml --bucket-size 9 --explain")
            .contains("num-buckets       26\nbucket-size       9\n")
    );
    let marked = scratch.ok("dedupipe minhash-memory --input-dir in --config c.yaml --annotate true");
    assert!(marked.lines().count() == 600 && marked.contains(r#""meta":{"mh":{"cc_id":"#));
    assert!(!scratch.ok("dedupipe fuzzy in --annotate false --annotate-key k").contains("cc_id"));
    scratch.fails(
        "echo 'minhash_params: {num_bucket: 3}' > bad.yaml; dedupipe fuzzy in --config bad.yaml",
        2,
        "num_bucket",
    );
}

#[test]
fn every_preset_and_tokenizer_removes_the_copies_and_no_more() {
    let scratch = with_documents(9);
    let expected = scratch.ok("dedupipe fuzzy in");
    for flags in [
        "--preset duplodocus",
        "--preset olmo3",
        "--preset fineweb",
        "--tokenizer uniseg",
        "--tokenizer chars",
        "--tokenizer bytes",
        "--tokenizer p50k",
        "--num-buckets 450 --bucket-size 20",
    ] {
        assert!(scratch.ok(&format!("dedupipe fuzzy in {flags}")) == expected, "{flags}");
    }
}

#[test]
fn bff_flags_load_save_and_shard() {
    let scratch = with_documents(10);
    let bff =
        "dedupipe bloom --expected-ngram-count 12345678 --fp-rate 0.01 --remove-type old-both --bloom-filter-file f";
    scratch.fails(&format!("{bff} --inputs in/a --output-directory a --no-update-bloom-filter"), 1, "f: No such file");
    scratch.ok(&format!(
        "{bff} --inputs in/a --output-directory out/a; cp f first
         {bff} --inputs in/b --output-directory unsaved --no-save-bloom-filter; cmp f first
         {bff} --inputs in/b --output-directory out/b; diff -r unsaved out/b
         dedupipe bloom --remove-type both --expected-ngram-count 12345678 in -o whole; diff -r out whole"
    ));
    // Its own text is in the filter by now, so running it again would empty its output.
    scratch.fails(&format!("{bff} --inputs in/b --output-directory out/b"), 1, "was made from");
    for again in ["--output-directory out/a --no-save-bloom-filter", "--output file"] {
        scratch.ok("[ -e file ] || dedupipe bloom in/a --output file");
        scratch.fails(&format!("{bff} --inputs in/a {again}"), 1, "may be this very text");
    }
    assert!(scratch.ok("dedupipe bloom sysreq --expected-ngram-count 1000000000 --fp-rate 0.01").contains("GiB"));
    let said = scratch.run("dedupipe bloom --inputs in --output-directory shard --shard-num 1 --num-shards 4").stderr;
    assert!(said.contains("do not see each other"));
    assert_eq!(scratch.files("shard"), ["a/part-1.jsonl", "b/part-2.jsonl"]);
}
