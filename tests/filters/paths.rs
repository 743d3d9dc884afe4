//! Finding inputs and placing outputs.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::common::{PRINTERS, firsts, ids, pipe, prepared, readers, spread};
use crate::util::{Scratch, jsonl, texts};

/// Each script that removes exact copies from `data` and takes `-o`.
fn removers() -> [String; 4] {
    let [lines, _, _, bloom, exact, fuzzy] = readers("data");
    [lines, bloom, exact, fuzzy]
}

fn sentence(number: usize) -> String {
    format!("this is the text numbered {number}")
}

#[test]
fn odd_names_survive_every_stream() {
    let names: [&[u8]; 11] = [
        b"a b",
        b"it's \"q\"",
        b"t\tab",
        b"line\nfeed",
        b"cr\r",
        b"-dash",
        b"#end",
        b"\xff\xfe",
        b"back\\x41",
        b"a:1",
        "é$(x)*".as_bytes(),
    ];
    let scratch = Scratch::new();
    for (number, name) in names.iter().enumerate() {
        let path = [b"data/", *name, b"/", name, b".jsonl"].concat();
        scratch.write(OsStr::from_bytes(&path), jsonl([sentence(number), sentence(99)]));
    }
    let check = "diff <(cd data; find . | sort) <(cd out; find . | sort); cat out/*/* | wc -l; rm -r out";
    let from_inside =
        "(cd data; jsonl-hash -- */* | lsh-edges | uf-cluster | apply-clusters --clusters - -o ../out -- */*)";
    let rooted = format!("{} -o out", pipe("minhash-sig", "--root data data"));
    for script in removers().map(|script| format!("{script} -o out")).into_iter().chain([from_inside.into(), rooted]) {
        assert_eq!(scratch.ok(&format!("export LC_ALL=C; {script}; {check}")), "12\n", "{script}");
    }
}

#[test]
fn folders_are_read_in_byte_order_and_each_file_once() {
    let scratch = Scratch::new();
    let names = ["B.JSON", "a-b.ndjson", "a.jsonl", "a/deep/x.Jsonl.GZ", "a0.jsonl"];
    for (number, name) in names.iter().enumerate() {
        scratch.write(format!("data/{name}"), jsonl([sentence(number)]));
    }
    scratch.write("data/notes.txt", "x").write("data/._a.jsonl", "\0");
    scratch.ok("cd data; ln -s .. a/up; ln -s loop loop; ln -s a.jsonl soft.jsonl; ln a.jsonl hard.jsonl");
    for reader in readers("data data/a.jsonl ./data/a") {
        assert_eq!(texts(&scratch.fails(&reader, 0, "passed over").stdout), [0, 1, 2, 3, 4].map(sentence), "{reader}");
    }
    scratch.ok("mkdir none dangling; touch none/x.txt; ln -s absent dangling/x.jsonl");
    for (operand, cause) in [("none", "no input files"), ("dangling", "dangling/x.jsonl"), ("absent", "absent")] {
        for reader in readers(operand) {
            scratch.fails(&reader, 1, cause);
        }
    }
}

#[test]
fn twenty_thousand_files_need_few_descriptors() {
    let scratch = Scratch::new();
    spread(&scratch, &jsonl((0..20_000).map(|id| sentence(id % 15_000))), 20_000);
    let script = format!("ulimit -n 1024; {} -t 7 -o out; ls out | wc -l", pipe("minhash-sig -t 7", "data"));
    assert_eq!(scratch.ok(&script), "20000\n");
    let kept = scratch.ok("find out -type f | sort | xargs cat");
    assert_eq!(ids(&kept), firsts(0..20_000, |id| id % 15_000));
    assert!(scratch.ok("ulimit -n 1024; line-dedupe --text-key text -t 7 data") == kept);
}

#[test]
fn an_output_never_replaces_an_input() {
    let scratch = prepared(10);
    let before = scratch.ok("ln -s . here; cksum docs.jsonl keys edges clusters table");
    for (command, input) in PRINTERS {
        for output in ["--output ", "--output here/", "--stats ", ">> "] {
            scratch.fails(&format!("{command} {input} {output}{input}"), 1, "on top of an input");
        }
    }
    for script in [
        "line-dedupe docs.jsonl -o .",
        "bloom-filter . -o here",
        "apply-clusters --clusters clusters docs.jsonl --removed clusters",
        "line-dedupe --load-table table --output table docs.jsonl",
        "line-dedupe --previous docs.jsonl --save-table docs.jsonl old.jsonl",
        "cp docs.jsonl s1; shard-fifo s 2 s1",
    ] {
        scratch.fails(script, 1, "on top of an input");
    }
    assert_eq!(scratch.ok("cksum docs.jsonl keys edges clusters table"), before);
}

#[test]
fn two_inputs_never_share_an_output() {
    let scratch = Scratch::new();
    scratch.write("a/x.jsonl", "a\n").write("a/x.jsonl.gz", "z\n").write("b/x.jsonl", "b\n");
    scratch.fails("line-dedupe a --compress none -o out", 1, "two outputs");
    scratch.fails("line-dedupe a --output same --save-table ./same", 1, "two outputs");
    scratch.fails("line-dedupe a/x.jsonl -o out; line-dedupe b/x.jsonl -o out", 1, "out/x.jsonl");
    assert_eq!(scratch.read("out/x.jsonl"), "a\n");
}

#[test]
fn a_rerun_replaces_stale_outputs_and_touches_nothing_else() {
    for remover in removers() {
        let scratch = Scratch::new();
        scratch.write("data/a.jsonl", jsonl([sentence(1)])).write("data/b.jsonl", jsonl([sentence(2)]));
        scratch.write("data/out/notes.txt", "mine").ok(&format!("{remover} -o data/out"));
        scratch.write("data/b.jsonl", jsonl([sentence(1)])).ok(&format!("{remover} -o data/out"));
        assert_eq!(scratch.files("data/out"), ["a.jsonl", "b.jsonl", "notes.txt"]);
        assert_eq!(texts(&scratch.ok("cat data/out/*.jsonl")), [sentence(1)]);
    }
}

#[test]
fn an_input_is_never_its_own_previous_file() {
    let scratch = Scratch::new();
    scratch.write("data/old.jsonl", jsonl([sentence(1)])).write("data/new.jsonl", jsonl([sentence(2)]));
    for command in ["line-dedupe", "bloom-filter"] {
        for input in ["./data/new.jsonl", "< data/new.jsonl"] {
            scratch.fails(&format!("{command} --previous data {input}"), 1, "data/new.jsonl is also an input");
        }
    }
}

#[test]
fn parts_with_no_files_can_run_side_by_side() {
    let scratch = prepared(10);
    let empty = "apply-clusters docs.jsonl -o out --clusters";
    scratch.ok(&format!(
        "mkfifo pipe; {empty} pipe --part 0/3 & exec 3> pipe
        {empty} clusters --part 1/3; cat clusters >&3; exec 3>&-; wait $!"
    ));
    assert_eq!(scratch.ok("ls -A out"), "");
}

#[test]
fn a_name_that_cannot_mean_a_file_is_refused_before_any_work() {
    let scratch = Scratch::new();
    for (flags, status, cause) in [
        ("--output new/", 1, "this is a folder"),
        ("--output x --stats -", 2, "/dev/stdout"),
        ("--save-table -", 2, "/dev/stdout"),
    ] {
        scratch.fails(&format!("line-dedupe {flags} <<< a"), status, cause);
    }
    assert_eq!(scratch.files("."), [""; 0]);
}
