//! Failures, interrupts and kills, and the same command afterwards.

use crate::util::{Scratch, corpus, jsonl};
use crate::with_documents;

/// Puts a `bash` first on PATH that logs each task it is given, and fails those that `$FAIL` matches.
const LOGGING_BASH: &str = r#"
    mkdir -p bin; real=$(type -P bash)
    cat > bin/bash <<END
#!$real
case \$2 in */run-*/*.sh) name=\$(basename "\$2" .sh); echo \$name >> $PWD/ran; [[ \$name != \${FAIL:-} ]] || exit 1;; esac
exec $real "\$@"
END
    chmod +x bin/bash; PATH=$PWD/bin:$PATH; : > ran
"#;

fn tasks_run(scratch: &Scratch, script: &str) -> String {
    scratch.ok(&format!("{LOGGING_BASH}\n{script}\nsort ran | xargs")).trim().into()
}

#[test]
fn a_rerun_does_only_what_is_unfinished() {
    for executor in ["", "--jobs 2"] {
        let scratch = with_documents(11);
        let job = format!("dedupipe fuzzy in -o out --tasks 2 --edge-tasks 1 {executor}");
        scratch.fails(&format!("{LOGGING_BASH}\nFAIL=write.1 {job}"), 1, "task write.1 did not finish");
        assert_eq!(tasks_run(&scratch, &format!("{job} -t 3")), "write.1");
        scratch.ok("dedupipe fuzzy in -o whole; diff -r out whole");
    }
}

#[test]
fn changed_inputs_options_or_outputs_are_never_taken_for_done() {
    let scratch = with_documents(12);
    let job = "dedupipe fuzzy in -o out --tasks 2 --storage-dir work";
    let all = "clusters keys.0 keys.1 write.0 write.1";
    assert_eq!(tasks_run(&scratch, job), all);
    assert_eq!(tasks_run(&scratch, job), "");
    assert_eq!(tasks_run(&scratch, &format!("rm out/a/part-0.jsonl; {job}")), "write.0");
    assert_eq!(tasks_run(&scratch, &format!("{job} --threshold 0.9")), all);
    let same_size_and_time = "f=in/a/part-0.jsonl; cp -p $f old; sed 's/a/b/g' old > $f; touch -r old $f";
    assert_eq!(tasks_run(&scratch, &format!("{same_size_and_time}; {job} --threshold 0.9")), all);
    scratch.ok("dedupipe fuzzy in -o fresh --threshold 0.9; diff -r out fresh");
}

#[test]
fn inputs_are_deleted_only_behind_finished_outputs() {
    let scratch = with_documents(13);
    let job = "dedupipe fuzzy --input-dir in --output-dir out --tasks 3 --delete-while-cleaning true";
    scratch.fails(
        &format!("dedupipe fuzzy in -o whole; cp -r in copy\n{LOGGING_BASH}\nFAIL=write.1 {job}"),
        1,
        "write.1",
    );
    assert_eq!(scratch.files("in").len(), 4);
    scratch.fails(&format!("{job} --threshold 0.9"), 1, "has deleted some of its inputs, and it had other options");
    scratch.fails(&format!("cp copy/b/part-0.jsonl in/new.jsonl; {job}"), 1, "in/new.jsonl was not one of them");
    assert_eq!(tasks_run(&scratch, &format!("rm in/new.jsonl; {job} --jobs 2 -o out/")), "write.1 write.2");
    assert!(scratch.files("in").is_empty());
    // The outputs are now the only copies, so new files of the same names must not replace them.
    scratch.fails(&format!("cp -r copy/. in; {job}"), 1, "was made from");
    scratch.ok("diff -r out whole");
}

#[test]
fn deleting_spares_linked_folders_and_a_finished_run_takes_new_files() {
    let scratch = with_documents(17);
    let job = "dedupipe exact in -o out --delete-inputs --storage-dir work";
    scratch.ok(&format!("mv in/b real; ln -s ../real in/b; {job}; rm in/b; cp real/part-0.jsonl in/new.jsonl; {job}"));
    assert_eq!((scratch.files("real").len(), scratch.files("in").len(), scratch.files("out").len()), (3, 0, 7));
}

#[test]
fn a_full_disk_leaves_no_output_and_deletes_no_input() {
    let scratch = with_documents(14);
    scratch.fails("ulimit -f 40; dedupipe exact in -o out --delete-inputs", 1, "File too large");
    assert_eq!(scratch.files("in").len(), 6);
    assert!(scratch.files("out").iter().all(|name| name.starts_with(".dedupipe-work")));
}

#[test]
fn an_interrupt_leaves_nothing() {
    let scratch = Scratch::new();
    scratch.write("one", jsonl(corpus(15, 3000)));
    scratch.ok("mkdir in tmp; for n in {1..40}; do cp one in/$n.jsonl; done");
    for (signal, job) in [("INT", "fuzzy"), ("TERM", "bloom"), ("HUP", "exact --annotate")] {
        let status = scratch.ok(&format!(
            "TMPDIR=$PWD/tmp dedupipe {job} in -o out -t 1 & pid=$!
             until [ -n \"$(find out -name '.dedupipe-tmp*' 2>/dev/null)\" ]; do :; done
             kill -{signal} $pid; wait $pid || kill -l $?"
        ));
        assert_eq!((status.trim(), scratch.files("out"), scratch.files("tmp")), (signal, vec![], vec![]));
    }
}

#[test]
fn two_hundred_runs_killed_at_random_end_as_an_uninterrupted_one() {
    let scratch = with_documents(16);
    scratch.ok("cat in/a/* > old.raw; cat in/*/* > new.raw");
    let mut random = fastrand::Rng::with_seed(16);
    let mut killed = 0;
    for (first, job) in [
        ("true", "dedupipe fuzzy in -o now/out --tasks 3 --annotate"),
        (
            "dedupipe exact in/a --state now/s --crawl-id 1 -o now/1",
            "dedupipe exact in/b --state now/s --crawl-id 2 -o now/2",
        ),
        (
            "dedupipe fuzzy in/a --state now/s --crawl-id 1 -o now/1",
            "dedupipe fuzzy in/b --state now/s --crawl-id 2 -o now/2",
        ),
        (
            "dedupipe bloom in/a --state now/s --crawl-id 1 -o now/1 --expected-ngram-count 99999",
            "dedupipe bloom in/b --state now/s --crawl-id 2 -o now/2",
        ),
        (
            "dedupipe crawl old.raw --state now/s --crawl-id 1 --lang en --num-shards 3 --compress xz:0",
            "dedupipe crawl new.raw --state now/s --crawl-id 2 --lang en --compress xz:0",
        ),
    ] {
        scratch.ok(&format!("rm -rf now before after; mkdir now; {first}; cp -a now before"));
        let started = std::time::Instant::now();
        scratch.ok(job);
        let mut span = started.elapsed().as_secs_f64();
        scratch.ok("mv now after");
        for goal in killed + 1..=killed + 40 {
            while killed < goal {
                // Half of the kills take the tasks too, as a dying machine does; half leave them behind.
                let tasks = if random.bool() {
                    "$(sed 's/[0-9][0-9]*/-&/g' /proc/$pid/task/*/children 2>/dev/null)"
                } else {
                    ""
                };
                let status = scratch.ok(&format!(
                    "rm -rf now; cp -a before now; {job} & pid=$!; sleep {:.4}; kill -KILL -- $pid {tasks} 2>/dev/null || true
                     wait $pid || echo $?; {job}; diff -r after now",
                    random.f64() * span
                ));
                assert!(["", "137\n"].contains(&status.as_str()), "{job}: {status}");
                if status.is_empty() { span *= 0.9 } else { killed += 1 }
            }
        }
    }
}
