//! Programs that are not installed.

use crate::util::{Scratch, jsonl};

#[test]
fn the_message_says_what_to_install() {
    let scratch = Scratch::new();
    scratch.write("in/a.jsonl", jsonl(["text"])).ok("mkdir bin; ln -s \"$(type -P dedupipe)\" \"$BASH\" bin");
    let refused = |options: &str, cause| {
        scratch.fails(&format!("unset PARALLEL_SSH; PATH=$PWD/bin; dedupipe fuzzy {options}"), 1, cause);
        assert!(scratch.files(".").iter().all(|name| !name.contains(".dedupipe")));
    };
    refused("in -o out --slurm", "sbatch is not on PATH; install Slurm's client");
    refused("in -o out --jobs 2", "parallel is not on PATH; install GNU parallel");
    refused("in -o s3://bucket/out", "s5cmd is not on PATH; install s5cmd");
    refused("s3://bucket/in -o out", "s5cmd is not on PATH; install s5cmd");

    scratch.write("bin/parallel", "#!/bin/sh\necho another parallel").ok("chmod +x bin/parallel");
    refused("in -o out --jobs 2", "not GNU's; install GNU parallel");
    scratch.write("bin/parallel", "#!/bin/sh\necho GNU parallel");
    refused("in -o out --sshlogin node", "ssh is not on PATH; install OpenSSH");
}
