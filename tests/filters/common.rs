//! What the topics share: the hand-written pipe, and tables of all the filters.

use std::collections::HashSet;
use std::hash::Hash;

use serde_json::Value;

use crate::util::{Scratch, corpus, jsonl, records};

/// Each codec's command and extension.
pub const CODECS: [(&str, &str); 4] = [("gzip", "gz"), ("xz", "xz"), ("zstd -q", "zst"), ("bzip2", "bz2")];

/// The whole pipe from `hasher` on. It prints what is kept of `inputs`, and leaves `edges` and `clusters`.
pub fn pipe(hasher: &str, inputs: &str) -> String {
    format!(
        "{hasher} {inputs} | lsh-edges > edges; uf-cluster edges > clusters; apply-clusters --clusters clusters {inputs}"
    )
}

/// Every way to read documents, as a script that prints documents.
pub fn readers(inputs: &str) -> [String; 6] {
    [
        format!("line-dedupe --text-key text {inputs}"),
        format!("shard-fifo --text-key text shard 1 {inputs}; cat shard0"),
        format!("jsonl-hash --annotate-key hash {inputs}"),
        format!("bloom-filter --expected-ngram-count 1e5 {inputs}"),
        pipe("jsonl-hash", inputs),
        pipe("minhash-sig", inputs),
    ]
}

/// Each filter that prints, and a file of [`prepared`] for it to read.
pub const PRINTERS: [(&str, &str); 7] = [
    ("line-dedupe", "docs.jsonl"),
    ("jsonl-hash", "docs.jsonl"),
    ("minhash-sig", "docs.jsonl"),
    ("bloom-filter --expected-ngram-count 1e5", "docs.jsonl"),
    ("lsh-edges", "keys"),
    ("uf-cluster", "edges"),
    ("apply-clusters --clusters clusters --name docs.jsonl", "docs.jsonl"),
];

/// Each filter that has state: its command, and the word in its `--load-` and `--save-` flags.
pub const STATEFUL: [(&str, &str); 2] =
    [("line-dedupe", "table"), ("bloom-filter --expected-ngram-count 1e3", "filter")];

pub fn with_docs(content: impl AsRef<[u8]>) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("docs.jsonl", content);
    scratch
}

/// A folder with `docs.jsonl`, its `keys`, `edges` and `clusters`, and a `table` and `filter` of one other text.
pub fn prepared(count: usize) -> Scratch {
    let scratch = with_docs(jsonl(corpus(1, count)));
    scratch.write("old.jsonl", jsonl(corpus(2, 1)));
    scratch.ok("minhash-sig docs.jsonl > keys; lsh-edges keys > edges; uf-cluster edges > clusters");
    for (command, state) in STATEFUL {
        scratch.ok(&format!("{command} --save-{state} {state} old.jsonl"));
    }
    scratch
}

/// Writes the records to `count` files in `data`, in order.
pub fn spread(scratch: &Scratch, jsonl: &str, count: usize) {
    let lines: Vec<&str> = jsonl.split_inclusive('\n').collect();
    for (index, lines) in lines.chunks(lines.len().div_ceil(count)).enumerate() {
        scratch.write(format!("data/{index:05}.jsonl"), lines.concat());
    }
}

pub fn ids(jsonl: &str) -> Vec<usize> {
    records(jsonl).iter().map(|record| record["id"].as_u64().unwrap() as usize).collect()
}

/// The first item of each key.
pub fn firsts<T, K: Eq + Hash>(items: impl IntoIterator<Item = T>, key: impl Fn(&T) -> K) -> Vec<T> {
    let mut seen = HashSet::new();
    items.into_iter().filter(|item| seen.insert(key(item))).collect()
}

pub fn joined<T: AsRef<str>>(lines: impl IntoIterator<Item = T>) -> String {
    lines.into_iter().map(|line| format!("{}\n", line.as_ref())).collect()
}

/// A number from the file `stats`.
pub fn stat(scratch: &Scratch, name: &str) -> u64 {
    serde_json::from_str::<Value>(&scratch.read("stats")).unwrap()[name].as_u64().unwrap()
}
