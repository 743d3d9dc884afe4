//! shard-fifo: where lines go, and what readers see when something fails.

use crate::common::with_docs;
use crate::util::{Scratch, corpus, jsonl};

const CONSUMER: &str = r#"--filter 'line-dedupe -t 1 --save-table "$FILE.table" --output "$FILE"'"#;

/// A folder with `in`, and its 100 shards as files in `plain`.
fn sharded() -> Scratch {
    let scratch = Scratch::new();
    scratch.ok("(seq 200000; seq 1000) > in; shard-fifo plain/s 100 in");
    scratch
}

#[test]
fn shards_are_those_of_preprocess() {
    let scratch = Scratch::new();
    let lines = [
        ("", 11),
        ("a", 3),
        ("12345678", 66),
        ("hello world", 53),
        ("The quick brown fox jumps over the lazy dog", 99),
    ];
    scratch.write("in", lines.map(|(line, _)| format!("{line}\n {line}\t\r\n")).concat());
    scratch.ok("shard-fifo --commoncrawl --suffix .zst out/s 100 in");
    for (line, shard) in lines {
        assert_eq!(scratch.ok(&format!("zstd -dc out/s{shard}.zst")), format!("{line}\n{line}\n"));
    }
    assert_eq!(scratch.ok("ls out | wc -l; zstd -dc out/* | wc -l"), "100\n10\n");
}

#[test]
fn deduplicating_each_shard_equals_deduplicating_the_whole() {
    let scratch = with_docs(jsonl(corpus(1, 1000)));
    let sharded =
        r#"shard-fifo --text-key text --filter 'line-dedupe --text-key text > "$FILE"' s 7 docs.jsonl; sort s?"#;
    assert_eq!(scratch.ok(sharded), scratch.ok("line-dedupe --text-key text docs.jsonl | sort"));
    scratch.fails("jsonl-hash docs.jsonl > keys; shard-fifo k 2 keys", 1, "lsh-edges --part");
}

#[test]
fn a_hundred_fifos_or_commands_work_with_few_descriptors() {
    let scratch = sharded();
    scratch.ok(r#"ulimit -n 1024; mkdir read
        shard-fifo --fifo --done mark fifo 100 in & writer=$!
        until [ -p fifo99 ]; do sleep 0.01; done
        for shard in $(seq 0 99 | shuf --random-source in); do cat fifo$shard > read/s$shard & done
        wait $writer; wait; [ -e mark ]; diff -r plain read
        shard-fifo --filter 'cat > "$FILE"' fed/s 100 in; diff -r plain fed"#);
    assert_eq!(scratch.ok("sort plain/* | cksum"), scratch.ok("sort in | cksum"));
    scratch.fails("ulimit -n 1024; shard-fifo many/s 2000 in", 1, "ulimit -n");
}

#[test]
fn a_reader_that_fails_is_named_and_nothing_is_marked_done() {
    let scratch = sharded();
    for (script, cause) in [
        ("mkfifo a1; shard-fifo --open-timeout 0.2 a 3 in", "shard 1 (a1): no reader came"),
        ("mkfifo b2; head -c 1 b2 & shard-fifo b 3 in", "shard 2 (b2)"),
        ("mkfifo c0; : < c0 & echo x | shard-fifo c 1", "shard 0 (c0)"),
        ("shard-fifo --filter '[ $FILE != d1 ] && cat > /dev/null' d 3 in", "shard 1 (d1): the command failed"),
        ("shard-fifo --filter 'cat > /dev/null; [ $FILE != e2 ]' e 3 in", "shard 2 (e2): the command failed"),
        ("shard-fifo --filter 'if' f 1 in", "shard 0 (f0)"),
        ("mkfifo g0; cat g0 & shard-fifo g 1 absent", "absent"),
    ] {
        scratch.fails(&format!("touch mark; {script} --done mark"), 1, cause);
        assert!(!scratch.path("mark").exists(), "{script}");
    }
    assert_eq!(scratch.ok("find . -maxdepth 1 -type f"), "./in\n");
}

#[test]
fn a_failed_run_leaves_no_consumers_output() {
    let scratch = sharded();
    for (script, cause) in [
        ("gzip < in | head -c -9 > cut; shard-fifo out/s 4 cut", "cut short"),
        ("shard-fifo -f 2 out/s 4 in", "no field"),
    ] {
        scratch.fails(&format!("{script} {CONSUMER}"), 1, cause);
        assert_eq!(scratch.ok("ls out"), "", "{script}");
    }
}

#[test]
fn a_killed_run_leaves_no_consumers_output() {
    for signal in ["KILL", "TERM", "INT"] {
        let scratch = Scratch::new();
        // The consumers share our standard output, so this returns only when they have all ended.
        scratch.ok(&format!(
            "mkfifo in; shard-fifo {CONSUMER} out/s 4 < in & exec 3> in; seq 500000 >&3
            until [ $(ls -A out | wc -l) = 8 ]; do sleep 0.01; done; kill -{signal} $!; ! wait $!"
        ));
        assert_eq!(scratch.files("out"), [""; 0], "{signal}");
    }
}

#[test]
fn a_kill_while_commands_are_starting_leaves_no_consumers_output() {
    let scratch = Scratch::new();
    // The first consumer to start sends the signal, when most of the others do not yet exist.
    let consumer = r#"[ $FILE != out/s0 ] || kill -KILL $PPID; cat; touch "$FILE""#;
    scratch.fails(&format!("shard-fifo --filter '{consumer}' out/s 100 < <(yes '') > /dev/null"), 137, "");
    assert_eq!(scratch.files("out"), [""; 0]);
}

#[test]
fn refusing_to_drop_every_record_leaves_no_consumers_output() {
    let scratch = Scratch::new();
    scratch.fails(&format!("seq 9 | shard-fifo -f 2 --on-error drop {CONSUMER} out/s 4"), 1, "refusing to drop");
    assert_eq!(scratch.ok("ls out"), "");
}
