//! The executors and S3, against real servers that scripts/test.sh puts in target/services.
//!
//! A test is a bash script that runs, with its servers, in namespaces of its own: it can reach only
//! loopback, its ports cannot collide, and no process outlives it.

#[path = "../util/mod.rs"]
mod util;

mod missing;
mod s3;
mod slurm;
mod ssh;

use util::{Scratch, corpus, jsonl, skip};

const NAMESPACES: &str = "unshare --net --mount --uts --pid --mount-proc --kill-child";

/// The current folder of every script, and so a part of every path in its plans.
const HOME: &str = "my 'work' $(false) 5%j {}";

/// The files of `in/`, with 40 documents each.
const NAMES: [&str; 8] = [
    "-dash.jsonl",
    "a b/it's \"so\".jsonl",
    "a b/$(touch hacked) `false` #1.jsonl",
    "st*r.jsonl",
    "st?r.jsonl",
    "star.jsonl",
    "tab\tand\\n {} %20+é.jsonl",
    "wh?t */new\nline.jsonl",
];

/// Runs a script that must succeed, after common.sh and the files of these services.
#[track_caller]
fn with(services: &[&str], script: &str) {
    let scratch = Scratch::new();
    let prelude: String =
        ["common"].iter().chain(services).map(|name| format!(". \"$PROJECT/tests/services/{name}.sh\"\n")).collect();
    let probe = scratch.run(&format!("{prelude}{NAMESPACES} true"));
    if probe.status != 0 {
        return skip(probe.stderr.trim());
    }
    let documents = jsonl(corpus(1, 40 * NAMES.len()));
    for (name, lines) in NAMES.iter().zip(documents.split_inclusive('\n').collect::<Vec<_>>().chunks(40)) {
        scratch.write(format!("{HOME}/in/{name}"), lines.concat());
    }
    scratch.write("test.sh", format!("{prelude}begin \"$1\"\n{script}"));
    let home = HOME.replace('\'', r"'\''");
    let ran = scratch.run(&format!("exec {NAMESPACES} bash -Eeuo pipefail test.sh '{home}'"));
    assert!(ran.status == 0, "status {}\n{}{}", ran.status, ran.stdout, ran.stderr);
}
