//! Full disks, closed pipes, signals and inputs that change: loud, and with nothing left behind.

use crate::common::{CODECS, PRINTERS, STATEFUL, prepared};

/// Each filter with a file to write in `out`, and its input.
fn writers() -> Vec<(String, &'static str)> {
    let single = PRINTERS.map(|(command, input)| (format!("{command} --stats out/stats --output out/x"), input));
    let saving = STATEFUL
        .map(|(command, state)| format!("{command} --load-{state} {state} --save-{state} {state} --output out/x"));
    let others = saving.into_iter().chain(["shard-fifo out/s 2".into()]);
    single.into_iter().chain(others.map(|command| (command, "docs.jsonl"))).collect()
}

/// Prints what a failed run must leave as it was.
const SURVEY: &str = "mkdir -p out; ls -A . out; cksum table filter";

#[test]
fn a_full_disk_fails_the_run_and_leaves_nothing() {
    let scratch = prepared(400);
    let before = scratch.ok(SURVEY);
    for (command, input) in PRINTERS {
        scratch.fails(&format!("{command} {input} > /dev/full"), 1, "standard output: No space left");
        scratch.fails(&format!("{command} {input} --output docs.jsonl/x"), 1, "docs.jsonl: Not a directory");
        scratch.fails(&format!("{command} {input} --output out/x --stats /dev/full"), 1, "No space left");
    }
    for (command, input) in writers() {
        scratch.fails(&format!("ulimit -f 1; {command} {input}"), 1, "File too large");
    }
    for (command, state) in STATEFUL {
        let saving = format!("{command} --load-{state} {state} --save-{state} {state} docs.jsonl");
        for codec in ["none", "gzip", "xz:0", "zstd", "bzip2"] {
            scratch.fails(&format!("{saving} --compress {codec} > /dev/full"), 1, "No space left");
        }
        scratch.fails(&format!("ulimit -f 1; {saving} -o out"), 1, "out/docs.jsonl: File too large");
        scratch.fails(&format!("ulimit -f 1; {saving} > /dev/null"), 1, "File too large");
        scratch.fails(&format!("{saving} -o docs.jsonl/x"), 1, "Not a directory");
    }
    assert_eq!(scratch.ok(SURVEY), before);
}

#[test]
fn a_closed_pipe_is_quiet_unless_state_was_to_be_saved() {
    let scratch = prepared(50);
    let closed = "rm -f pipe; mkfifo pipe; exec 3<> pipe > pipe 3<&-";
    for (command, input) in PRINTERS {
        assert_eq!(scratch.fails(&format!("{closed}; {command} {input}"), 141, "").stderr, "");
    }
    for (command, state) in STATEFUL {
        scratch.fails(&format!("{closed}; {command} --save-{state} out/new docs.jsonl"), 1, "Broken pipe");
    }
    assert_eq!(scratch.files("out"), [""; 0]);
}

#[test]
fn a_signal_leaves_nothing_and_a_rerun_clears_up_after_a_kill() {
    for (command, input) in writers() {
        let scratch = prepared(50);
        let before = scratch.ok(&format!("mkfifo pipe; {SURVEY}"));
        for (signal, status) in [("INT", 130), ("TERM", 143), ("KILL", 137)] {
            let script = format!(
                "{command} < pipe & exec 3> pipe; cat {input} >&3
                until [ -n \"$(ls -A out)\" ]; do sleep 0.01; done; kill -{signal} $!; wait $!"
            );
            scratch.fails(&script, status, "");
            let visible = |survey: &str| {
                survey
                    .lines()
                    .filter(|line| signal != "KILL" || !line.starts_with(".dedupipe"))
                    .map(String::from)
                    .collect::<Vec<_>>()
            };
            assert_eq!(visible(&scratch.ok(SURVEY)), visible(&before), "{script}");
        }
        assert_eq!(scratch.ok(&format!("{command} < {input}; find . -name '.dedupipe*'")), "", "{command}");
        assert_ne!(scratch.ok(SURVEY), before);
    }
}

#[test]
fn bad_input_leaves_state_as_it_was() {
    let scratch = prepared(400);
    let before = scratch.ok(&format!("gzip < docs.jsonl | head -c -4 > cut; (cat docs.jsonl; echo x) > bad; {SURVEY}"));
    for (command, state) in STATEFUL {
        let saving = format!("{command} --load-{state} {state} --save-{state} {state} --output out/x");
        scratch.fails(&format!("{saving} cut"), 1, "cut short");
        scratch.fails(&format!("{saving} --max-line-bytes 100 bad"), 1, "bad:1: ");
    }
    scratch.fails("bloom-filter --load-filter filter --save-filter filter -o out bad", 1, "bad:401: ");
    assert_eq!(scratch.ok(SURVEY), before);
}

#[test]
fn a_failed_run_does_not_end_its_compressed_output() {
    let scratch = prepared(400);
    for (codec, _) in CODECS {
        let name = codec.split(' ').next().unwrap();
        scratch.fails(&format!("(cat docs.jsonl; echo x) | bloom-filter --compress {name} > part"), 1, ":401: ");
        assert!(scratch.run(&format!("[ -s part ] && {codec} -t < part")).status != 0, "{name}");
    }
}

#[test]
fn an_input_that_changes_or_vanishes_fails_the_run() {
    let scratch = prepared(10);
    scratch.ok("mkfifo pipe");
    for change in ["echo more >> big", "truncate -s 1M big", "echo x | dd of=big conv=notrunc status=none"] {
        // With its output unread, the filter cannot be far into the file.
        let script = format!(
            "seq 1000000 > big; touch -d 2020-01-01 big; line-dedupe -t 1 big | (read -r; {change}; cat > /dev/null)"
        );
        scratch.fails(&script, 1, "big: the file changed while it was being read");
    }
    for (command, input) in writers().into_iter().filter(|(command, _)| !command.starts_with("apply")) {
        let script = format!(
            "cp old.jsonl later; {command} pipe later & exec 3> pipe; rm later; cat {input} >&3; exec 3>&-; wait $!"
        );
        scratch.fails(&script, 1, "later: No such file");
    }
    assert_eq!(scratch.files("out"), [""; 0]);
}
