//! `dedupipe` and the scripts, through the real binaries.

#[path = "../util/mod.rs"]
mod util;

mod crawls;
mod documents;
mod incremental;
mod resuming;
mod spellings;

use util::{Scratch, corpus, jsonl};

/// A scratch folder with 600 documents in `in/`, as six files in two folders.
fn with_documents(seed: u64) -> Scratch {
    let scratch = Scratch::new();
    let all = jsonl(corpus(seed, 600));
    for (index, lines) in all.split_inclusive('\n').collect::<Vec<_>>().chunks(100).enumerate() {
        scratch.write(format!("in/{}/part-{}.jsonl", ["a", "b"][index / 3], index % 3), lines.concat());
    }
    scratch
}
