//! One answer, for any threads, instruction set or way of running.

use crate::common::{pipe, spread};
use crate::util::{Scratch, corpus, jsonl};

/// A folder of one large file, and of smaller ones in each compression.
fn mixed() -> Scratch {
    let scratch = Scratch::new();
    let texts = corpus(1, 3000).into_iter().map(|text| text.replace("ab", "É\"").replace("cd", "語 + \\"));
    spread(&scratch, &jsonl(texts), 10);
    scratch.ok("cd data; cat 0000[0-5].jsonl > all; rm 0000[0-5].jsonl; mv all 00000.jsonl
        gzip *6.jsonl; xz -0 *7.jsonl; zstd -q --rm *8.jsonl; bzip2 *9.jsonl");
    scratch
}

#[test]
fn every_output_has_the_same_bytes_for_any_threads_and_instructions() {
    let scratch = mixed();
    let run = |(threads, simd)| {
        scratch.ok(&format!(
            "unset DEDUPIPE_SIMD; {simd}; rm -rf out; t='-t {threads}'
            line-dedupe $t --text-key text --save-table out/table --output out/lines.gz data
            line-dedupe $t --commoncrawl --compress xz:0 data > out/crawl
            shard-fifo $t --text-key text --suffix .gz out/shard 3 data
            bloom-filter $t --preset dclm --expected-ngram-count 1e4 --save-filter out/filter --output out/bloom.zst data
            jsonl-hash $t data | lsh-edges $t | uf-cluster $t --output out/exact.bz2
            minhash-sig $t --tokenizer uniseg data > out/uniseg
            minhash-sig $t data | tee out/keys | lsh-edges $t | tee out/edges | uf-cluster $t > out/clusters
            apply-clusters $t --clusters out/clusters --annotate --remove-duplicates true --removed out/gone.gz data -o out/kept
            find out -type f | sort | xargs cksum"
        ))
    };
    let expected = run((1, ":"));
    assert_eq!(expected.lines().count(), 19);
    for variant in [(2, "export DEDUPIPE_SIMD=avx2"), (7, ":"), (2, "export DEDUPIPE_SIMD=off")] {
        assert_eq!(run(variant), expected, "{variant:?}");
    }
}

#[test]
fn gnu_parallel_gives_the_answer_of_one_job() {
    let scratch = mixed();
    let expected = scratch.ok(&pipe("minhash-sig", "data"));
    let parallel = "parallel -k minhash-sig ::: data/* | lsh-edges | uf-cluster | cmp - clusters
        parallel -k apply-clusters --clusters clusters ::: data/*";
    assert!(scratch.ok(parallel) == expected);
    let by_own_tools = "apply-clusters --clusters clusters data -o out; cd out
        cat *0.jsonl; gzip -dc *.gz; xz -dc *.xz; zstd -dc *.zst; bzip2 -dc *.bz2";
    assert!(scratch.ok(by_own_tools) == expected);
}

#[test]
fn the_first_bad_record_is_the_one_reported() {
    let scratch = mixed();
    scratch.ok("sed -i '1500,$s/^/x/' data/00000.jsonl; echo x > data/00001.jsonl");
    for threads in [1, 2, 7] {
        for command in ["line-dedupe --text-key text -o out", "jsonl-hash --annotate-key h -o out", "minhash-sig"] {
            scratch.fails(&format!("{command} -t {threads} data"), 1, "data/00000.jsonl:1500: not a JSON object");
        }
    }
}

#[test]
fn a_pipes_pauses_do_not_change_compressed_bytes() {
    let scratch = crate::common::prepared(2000);
    let apply = "apply-clusters --clusters clusters --name docs.jsonl > /dev/null --removed";
    scratch.ok(&format!(
        "{apply} steady.gz < docs.jsonl
        (head -c 100000; sleep 0.2; dd bs=997 status=none) < docs.jsonl | {apply} halting.gz; cmp steady.gz halting.gz"
    ));
}
