//! exact, fuzzy and bloom equal their filters, however the work is cut.

use std::collections::HashSet;

use crate::util::{Scratch, corpus, jsonl, records, texts};
use crate::with_documents;

#[test]
fn the_sample_loses_its_six_copies() {
    let scratch = Scratch::new();
    let kept = scratch.ok(r#"dedupipe fuzzy "$PROJECT"/tests/sample -o out; cat out/*/*"#);
    let ids: Vec<_> = records(&kept).iter().map(|record| record["id"].as_u64().unwrap()).collect();
    assert_eq!(ids, [1, 2, 3, 5, 6, 7, 11, 12, 13, 14, 17]);
    assert_eq!(scratch.files("out"), ["news/part-0.jsonl", "news/part-1.jsonl", "wiki/part-0.jsonl"]);
}

#[test]
fn fuzzy_equals_the_pipe_the_script_and_its_own_plan() {
    let scratch = with_documents(1);
    scratch.ok(r#"
        minhash-sig in | lsh-edges | uf-cluster > clusters
        apply-clusters --clusters clusters in -o pipe
        apply-clusters --clusters clusters --annotate in -o marked
        n=0
        for how in "-t 1" "-t 2" "-t 7" "--tasks 4 --edge-tasks 3" "--jobs 2 --tasks 7" "--memory 64K"; do
            dedupipe fuzzy in -o out$((++n)) $how; diff -r pipe out$n
            dedupipe fuzzy in -o ann$n --annotate $how; diff -r marked ann$n
        done
        JOBS=3 "$PROJECT"/scripts/fuzzy.sh in script --ngram-size 5; diff -r pipe script
        dedupipe fuzzy in -o dry --dry-run --storage-dir work > plan; [ ! -e dry ]; [ ! -e work ]
        bash plan; diff -r pipe dry
        cat in/*/* | dedupipe fuzzy | cmp - <(cat pipe/*/*)
        dedupipe fuzzy <(cat in/a/*) in/b --output one.gz; zcat one.gz | cmp - <(cat pipe/*/*)"#);
    let originals: HashSet<String> = corpus(1, 600).iter().map(|text| text[..200].into()).collect();
    assert_eq!(scratch.ok("cat pipe/*/*").lines().count(), originals.len());
}

#[test]
fn both_exact_routes_and_the_script_keep_the_first_of_each_text() {
    let scratch = with_documents(2);
    let kept = scratch.ok(r#"
        dedupipe exact in -o one --dry-run | grep -c line-dedupe >&2
        dedupipe exact in -o one --dry-run --memory 64K | grep -c jsonl-hash >&2
        dedupipe exact in -o one
        for how in "--tasks 3" "--memory 64K" "--jobs 2" "--hash-bits 64"; do
            rm -rf keys; dedupipe exact in -o keys $how; diff -r one keys
        done
        "$PROJECT"/scripts/exact.sh in script 5; diff <(sort script/*) <(sort one/*/*)
        cat one/*/*"#);
    let mut seen = HashSet::new();
    assert_eq!(texts(&kept), corpus(2, 600).into_iter().filter(|text| seen.insert(text.clone())).collect::<Vec<_>>());
    scratch.fails(r#"echo '{' >> in/b/part-2.jsonl; "$PROJECT"/scripts/exact.sh in failed"#, 1, "part-2.jsonl:101");
    assert!(scratch.files("failed").is_empty());
}

#[test]
fn bloom_equals_its_filter() {
    with_documents(3).ok("
        bloom-filter --preset dclm in -o filter --save-filter one
        dedupipe bloom --preset dclm in -o pipeline --save-filter other
        diff -r filter pipeline; cmp one other; ! cmp -s <(cat in/*/*) <(cat filter/*/*)");
}

#[test]
fn survivors_do_not_depend_on_the_number_of_tasks() {
    let scratch = with_documents(4);
    scratch.ok(r#"
        for job in "exact" "fuzzy --linkage direct" "fuzzy --linkage transitive"; do for keep in last longest max:id; do
            rm -rf one many
            dedupipe $job --keep $keep in -o one
            dedupipe $job --keep $keep in -o many --tasks 5 --edge-tasks 2
            diff -r one many
        done; done"#);
    assert!(scratch.read("one/b/part-2.jsonl").contains(r#""id":599"#));
    scratch.fails(
        "dedupipe exact --keep max:date in -o none",
        1,
        r#"no document has a number or a string at key "date""#,
    );
}

#[test]
fn odd_names_stay_names() {
    let scratch = Scratch::new();
    let names =
        ["a b", "it's", "\"q\"", "$(touch pwned)", "*", "t\tab", "-dash", "new\nline", "{}", "{= 1 =}", "#", "é\\"];
    for (name, seed) in names.iter().zip([1, 2].into_iter().cycle()) {
        scratch.write(format!("-in {{}} $x'/{name}.jsonl"), jsonl(corpus(seed, 5)));
    }
    scratch.ok(r#"
        in=(-in*); cp "./$in/a b.jsonl" "./$in/"$'\xff.jsonl'
        dedupipe fuzzy -o plain -- "$in"
        dedupipe fuzzy -o "-o {} \$(x)" --jobs 2 --tasks 7 -- "$in"; diff -r plain ./-o*
        "$PROJECT"/scripts/fuzzy.sh "$in" "s {} 'x"; diff -r plain s\ *
        [ ! -e pwned ]"#);
    assert_eq!(scratch.files("plain").len(), names.len() + 1);
}

#[test]
fn twenty_thousand_files_need_few_descriptors() {
    let scratch = Scratch::new();
    let lines = scratch.ok(r#"
        mkdir in; seq 20000 | awk '{ f = "in/" $1 ".jsonl"; print "{\"text\":\"text " $1 % 5000 "\"}" > f; close(f) }'
        ulimit -n 1024
        dedupipe fuzzy in -o fuzzy; dedupipe exact in -o exact --jobs 2; diff -r fuzzy exact
        ls fuzzy | wc -l; find fuzzy -type f -exec cat {} + | wc -l"#);
    assert_eq!(lines, "20000\n5000\n");
}

#[test]
fn removed_records_statistics_and_the_report_add_up() {
    let scratch = with_documents(5);
    scratch.ok("dedupipe fuzzy in -o out --tasks 3 --removed gone.zst --stats stats --report page.html
        diff <(sort in/*/*) <({ zstdcat gone.zst; cat out/*/*; } | sort); grep -q '</html>' page.html");
    let stats = &records(&scratch.read("stats"))[0];
    let kept = scratch.ok("cat out/*/*").lines().count();
    assert_eq!(
        [&stats["records"], &stats["kept"], &stats["removed"], &stats["duplicates"]],
        [600, kept, 600 - kept, 600 - kept]
    );
}

#[test]
fn no_output_replaces_an_input_or_another_inputs_output() {
    let scratch = with_documents(6);
    let before = scratch.ok("cat in/*/*");
    for job in ["exact", "fuzzy --tasks 6", "bloom"] {
        scratch.fails(&format!("dedupipe {job} in -o in"), 1, "on top of an input");
        scratch.fails(&format!("dedupipe {job} in --output in/b/part-1.jsonl"), 1, "on top of an input");
        scratch.fails(&format!("dedupipe {job} in -o x --stats in/b/part-1.jsonl"), 1, "on top of an input");
    }
    scratch.fails("dedupipe fuzzy in -o x --report in/a/part-0.jsonl", 1, "on top of an input");
    scratch.fails("dedupipe exact in/a -o out; dedupipe exact in/b -o out", 1, "was made from");
    scratch.fails("dedupipe exact out -o in/a", 1, "swapped");
    scratch.fails(
        "for part in a a b; do dedupipe exact -o piped < in/$part/part-0.jsonl; echo $part >&2; done",
        1,
        "a\na\ndedupipe",
    );
    assert!(scratch.run("dedupipe exact in/a -o out --compress gzip").stderr.contains("3 outputs of an earlier run"));
    assert_eq!(scratch.ok("cat in/*/*"), before);
    assert_eq!(scratch.files("in").len(), 6);
    scratch.ok("dedupipe fuzzy in -o in/out; cp -r in/out first; dedupipe fuzzy in -o in/out; diff -r first in/out");
}

#[test]
fn dropping_bad_records_does_not_depend_on_the_number_of_tasks() {
    let scratch = with_documents(7);
    scratch.write("in/a/other.jsonl", "{\"x\":1}\n".repeat(5000));
    scratch.ok("for n in 1 7; do dedupipe fuzzy in -o $n --tasks $n --on-error drop; done; diff -r 1 7; [ ! -s 7/a/other.jsonl ]");
    for tasks in [1, 7] {
        let wrong_key = format!("dedupipe fuzzy in -o out --tasks {tasks} --on-error drop --text-key body");
        scratch.fails(&wrong_key, 1, "refusing to drop every record");
    }
}

#[test]
fn the_cluster_stream_records_the_linkage_that_was_used() {
    let header = with_documents(7).ok("minhash-sig in | lsh-edges | uf-cluster --linkage transitive | sed -n 1p");
    assert!(header.contains(r#""linkage":"transitive""#));
}

#[test]
fn bad_flags_and_bad_input_leave_nothing() {
    let scratch = with_documents(7);
    for (flags, cause) in [
        ("fuzzy --threshold 8", "--threshold"),
        ("fuzzy --tasks 0", "--tasks"),
        ("fuzzy --annotate-key text", "would overwrite"),
        ("exact --ngram-size 3", "--ngram-size"),
        ("exact --previous in --annotate", "cannot be used together"),
        ("bloom --state s", "--crawl-id is required"),
        ("bloom --fp-rate 2", "--fp-rate"),
        ("fuzzi", "not a command"),
    ] {
        scratch.fails(&format!("dedupipe {flags} in -o out"), 2, cause);
    }
    scratch.fails("PATH=$(dirname $(type -P dedupipe)) dedupipe fuzzy in -o out --jobs 2", 1, "install GNU parallel");
    scratch.fails("dedupipe fuzzy nowhere -o out", 1, "nowhere");
    assert!(!scratch.path("out").exists());
    scratch.write("large.jsonl", jsonl(corpus(70, 6000)));
    for job in ["exact", "fuzzy", "bloom"] {
        let wrong_key = format!("dedupipe {job} in -o out --text-key content");
        assert_eq!(scratch.fails(&wrong_key, 1, "in/a/part-0.jsonl:1: no string at key").stderr.lines().count(), 2);
        assert!(scratch.files("out").is_empty());
        let closed_early = format!("dedupipe {job} in large.jsonl 2> said | head -c 1 || echo $?; cat said");
        assert_eq!(scratch.ok(&closed_early), "{141\n");
    }
}

#[test]
fn on_a_terminal_the_filter_that_knows_the_total_draws_the_bar() {
    let pipe = "stty cols 90 rows 20; minhash-sig in | lsh-edges | uf-cluster > clusters";
    let screen = with_documents(8).ok(&format!("TERM=xterm script -qec '{pipe}' /dev/null"));
    assert!(screen.contains("minhash-sig [") && screen.contains(" left"), "{screen}");
    assert!(screen.contains("minhash-sig: 600 records") && screen.contains("uf-cluster: "), "{screen}");
}
