//! Absurd input and flags are refused, and large input takes proportionate memory.

use crate::common::{PRINTERS, prepared, readers, with_docs};
use crate::util::Scratch;

/// One gigabyte of address space.
pub const CAPPED: &str = "ulimit -v 1000000";

/// Runs a script with `$timed` before one command, and gives that command's peak memory in MB.
fn peak(scratch: &Scratch, script: &str) -> u64 {
    scratch.ok(&format!("timed='command time -f %M -o peak'; {script}"));
    let megabytes = scratch.read("peak").trim().parse::<u64>().unwrap() / 1024;
    println!("{megabytes} MB: {script}");
    megabytes
}

#[test]
fn an_endless_line_is_refused() {
    let scratch = prepared(10);
    for command in PRINTERS.map(|(command, _)| command).into_iter().chain(["shard-fifo s 2"]) {
        scratch.fails(
            &format!("{CAPPED}; {command} -t 2 --max-line-bytes 8M < /dev/zero"),
            1,
            ":1: the line is longer",
        );
    }
    scratch.fails("ulimit -v 400000; line-dedupe -t 2 < /dev/zero", 1, ":1: out of memory");
    assert_eq!(scratch.ok("echo 1234 | line-dedupe --max-line-bytes 4"), "1234\n");
    scratch.fails("echo 12345 | line-dedupe --max-line-bytes 4", 1, "--max-line-bytes");
}

#[test]
fn a_million_nested_brackets_are_refused() {
    for opener in ["[", "{\"a\":"] {
        let scratch = with_docs(format!("{{\"text\":\"a\",\"b\":{}\n", opener.repeat(1_000_000)));
        for reader in readers("-t 2 docs.jsonl") {
            scratch.fails(
                &format!("{CAPPED}; {reader}"),
                1,
                "docs.jsonl:1: not a JSON object: nesting deeper than 512",
            );
        }
    }
    let script = format!(r"{CAPPED}; (printf '#dedupipe\t'; head -c 1M /dev/zero | tr '\0' [; echo) | lsh-edges -t 2");
    Scratch::new().fails(&script, 1, "damaged");
}

#[test]
fn absurd_flags_are_usage_errors() {
    let scratch = Scratch::new();
    for (command, flags) in [
        (
            "line-dedupe",
            "-t=-1 -t=99999999 --max-line-bytes=0 --max-line-bytes=9T --memory=1e99 --memory=nan --memory=é",
        ),
        ("line-dedupe", "-f0 -f3-1 -f99999999999 -f, -d, --compress=zstd:99 --on-error=x --output= --unknown"),
        ("minhash-sig", "--threshold=0 --threshold=nan --threshold=80 --ngram-size=0 --ngram-size=99999 --keep=max:"),
        ("minhash-sig", "--num-buckets=0 --bucket-size=9999 --sketch-size=33 --part=1/1 --part=0/0 --tokenizer=x"),
        ("minhash-sig --num-buckets 4096", "--bucket-size=256"),
        ("jsonl-hash", "--hash-bits=32 --annotate-key=text -oout"),
        ("bloom-filter", "--fp-rate=0 --fp-rate=1 --expected-ngram-count=0 --expected-ngram-count=1e30"),
        ("bloom-filter --max-ngram-size 5", "--min-ngram-size=6 --filtering-threshold=2 --preset=decontaminate"),
        ("shard-fifo s", "0 99999999999 x"),
        ("shard-fifo s 2", "--open-timeout=-1 --open-timeout=inf"),
        ("uf-cluster", "--linkage=x --memory=0"),
        ("apply-clusters", "--annotate --remove-duplicates=maybe"),
    ] {
        for flag in flags.split(' ') {
            scratch.fails(&format!("{CAPPED}; {command} {flag}"), 2, "--help");
        }
    }
    assert_eq!(scratch.files("."), [""; 0]);
    scratch.fails(&format!("{CAPPED}; bloom-filter --expected-ngram-count 1e15"), 1, "the filter needs");
    scratch.fails(&format!("{CAPPED}; bloom-filter --expected-ngram-count 1e12 --memory 1000T"), 1, "no memory");
}

#[test]
fn a_streams_header_cannot_claim_huge_sizes() {
    let scratch = prepared(20);
    for (name, cause) in [
        ("num_buckets", "damaged"),
        ("sketch_size", "damaged"),
        ("files", "at most"),
        ("place", "damaged"),
        ("count", "is missing"),
    ] {
        let script = format!(r#"{CAPPED}; sed -E 's/"{name}":[0-9]+/"{name}":4000000000/' keys | lsh-edges -t 2"#);
        scratch.fails(&script, 1, cause);
    }
}

#[test]
fn a_huge_record_takes_proportionate_memory() {
    let scratch = Scratch::new();
    let line = "(head -c 500000000 /dev/zero; echo) | $timed line-dedupe -t 2 | cksum > sum";
    assert!(peak(&scratch, &format!("ulimit -v 2500000; {line}")) < 1200);
    assert!(scratch.read("sum").ends_with(" 500000001\n"));
    scratch.ok(r#"seq -s ' ' -f 'w%.0f' 1000000 1111111 | tr -d '\n' > words
        (printf '{"text":"'; for _ in $(seq 200); do cat words; done; echo '"}') > docs.jsonl"#);
    for (script, most) in [
        ("$timed minhash-sig -t 2 docs.jsonl | lsh-edges | uf-cluster > clusters", 1400),
        ("$timed apply-clusters -t 2 --clusters clusters docs.jsonl | cmp - docs.jsonl", 500),
        ("$timed bloom-filter -t 2 docs.jsonl | cmp - docs.jsonl", 1600),
    ] {
        assert!(peak(&scratch, &format!("ulimit -v 3000000; {script}")) < most);
    }
}

#[test]
fn a_slow_consumer_slows_the_producer() {
    let scratch = Scratch::new();
    scratch.ok(r#"for _ in $(seq 40); do seq -f '{"text":"a b c d e f","pad":"%01000.0f"}' 5000; done > docs.jsonl
        zstd -q -1 docs.jsonl"#);
    let late = "(sleep 1; cat > /dev/null)";
    for script in [
        format!("cat docs.jsonl | $timed line-dedupe -t 4 --no-update | {late}"),
        format!("$timed bloom-filter -t 4 --annotate --expected-ngram-count 1e4 docs.jsonl.zst docs.jsonl | {late}"),
        format!("$timed shard-fifo -t 4 --filter '{late}' s 2 docs.jsonl"),
    ] {
        assert!(peak(&scratch, &script) < 100);
    }
}

#[test]
fn a_cluster_stream_cannot_claim_a_huge_file() {
    let scratch = prepared(20);
    let claim = r#"s/"lines":20/"lines":999999999999/; $i docs.jsonl:999999999999\tdocs.jsonl:1\t2\t1\t1"#;
    let script = format!("{CAPPED}; sed '{claim}' clusters | apply-clusters -t 2 --clusters - docs.jsonl");
    scratch.fails(&script, 1, "docs.jsonl");
}

#[test]
fn an_escaped_key_takes_room_only_for_itself() {
    let scratch = Scratch::new();
    // A buffer for the rest of the record would not fit beside it, and one for each object is quadratic.
    let record = r#"printf '{"list":[{"\\u00e9":1}],"pad":"'; head -c 70M /dev/zero; echo '","text":"a"}'"#;
    let script = format!("({record}) > docs.jsonl");
    assert_eq!(scratch.ok(&format!("{script}; ulimit -v 220000; jsonl-hash -t 1 docs.jsonl | tail -n 1")), "#end\n");
}
