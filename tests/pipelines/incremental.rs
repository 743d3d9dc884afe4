//! `--state` for exact, fuzzy and bloom.

use crate::util::records;
use crate::with_documents;

const JOBS: [&str; 3] = ["exact", "fuzzy", "bloom"];

#[test]
fn two_crawls_in_turn_equal_one_run_over_both() {
    for job in JOBS {
        // Both crawls come under the same path, with the same file names.
        with_documents(20).ok(&format!(
            "dedupipe {job} in -o whole
             for crawl in a b; do rm -rf new; cp -r in/$crawl new; dedupipe {job} new -o out/$crawl --state s --crawl-id $crawl; done
             diff -r whole out
             dedupipe {job} in -o again --state s --crawl-id c; [ -z \"$(cat again/*/*)\" ]"
        ));
    }
}

#[test]
fn old_documents_win_and_annotations_name_them() {
    for job in ["exact", "fuzzy"] {
        let scratch = with_documents(21);
        let marked = scratch.ok(&format!(
            "dedupipe {job} in/a --root in -o one --state s --crawl-id 2026-10
             dedupipe {job} in/a --root in --keep last --annotate-key k --state s --crawl-id 2026-11 > two; cat two"
        ));
        for record in records(&marked) {
            assert!(
                record["k"]["kept"].as_str().unwrap().starts_with("2026-10:a/part-") && record["k"]["cc_idx"] != 0,
                "{record}"
            );
        }
    }
}

#[test]
fn a_finished_crawl_changes_nothing_and_a_different_one_is_refused() {
    for job in JOBS {
        let scratch = with_documents(22);
        let crawl = format!("dedupipe {job} --state now/s --crawl-id 1");
        scratch.ok(&format!("{crawl} in/a -o now/out; cp -a now before; touch in/a/*; {crawl} in/a -o now/out"));
        scratch.fails(&format!("{crawl} in/b -o other"), 1, "already in the state, from other inputs");
        scratch.fails(&format!("dedupipe {job} --state now/s --crawl-id 2 in/a -o now/out"), 1, "was made from");
        scratch.fails(&format!("{crawl} in/a -o now/out --annotate"), 1, "with other settings: annotate");
        scratch.fails(&format!("{crawl} in/a --output now/s/manifest"), 2, "state's own files");
        let to_file = format!("dedupipe {job} --state other-state --output file --crawl-id");
        scratch.fails(&format!("{to_file} 1 in/a; {to_file} 2 in/b"), 1, "would be overwritten from another (crawl 2)");
        let settings = match job {
            "exact" => "--hash-key id",
            "fuzzy" => "--ngram-size 3",
            _ => "--max-ngram-size 9",
        };
        scratch.fails(
            &format!("dedupipe {job} --state now/s --crawl-id 2 in/b -o other {settings}"),
            1,
            "other settings",
        );
        scratch.fails(
            &format!("echo x >> in/b/part-2.jsonl; dedupipe {job} --state now/s --crawl-id 2 in/b -o other"),
            1,
            ":101",
        );
        if job == "bloom" {
            scratch.fails(&format!("{crawl} in/a -o elsewhere"), 1, "cannot be made again");
        } else {
            scratch.ok(&format!("{crawl} in/a -o elsewhere; diff -r elsewhere now/out"));
        }
        scratch.ok("diff -r before now");
    }
}

#[test]
fn a_crawl_is_not_committed_behind_a_pipe() {
    for job in JOBS {
        let scratch = with_documents(23);
        scratch.fails(&format!("dedupipe {job} in --state s --crawl-id 1 | cat"), 2, "use --output");
        assert!(scratch.files("s").is_empty());
    }
}

#[test]
fn a_damaged_state_is_refused() {
    for job in JOBS {
        let scratch = with_documents(24);
        scratch.ok(&format!("dedupipe {job} in/a -o a --state good --crawl-id 1"));
        for name in scratch.files("good") {
            let mut flipped = std::fs::read(scratch.path("good").join(&name)).unwrap();
            let middle = flipped.len() / 2;
            flipped[middle] ^= 4;
            scratch.write("flipped", flipped);
            for damage in ["cp flipped", "truncate -s -1", "rm"] {
                let ran = scratch.run(&format!(
                    "rm -rf s b; cp -r good s; {damage} s/{name}; dedupipe {job} in/b -o b --state s --crawl-id 2"
                ));
                assert!(ran.status == 1 && ran.stderr.contains(&name), "{job}: {damage} {name}: {}", ran.stderr);
                assert!(!scratch.path("b/part-0.jsonl").exists());
            }
        }
    }
}

#[test]
fn the_first_stored_states_still_open() {
    for job in JOBS {
        let scratch = crate::util::Scratch::new();
        let kept = scratch.ok(&format!(
            r#"cp -r "$PROJECT"/tests/stored/state-v1/{job} s; head -n 3 "$PROJECT"/tests/sample/news/part-0.jsonl > new.jsonl
               echo '{{"text":"a text that no crawl has had so far"}}' >> new.jsonl
               dedupipe {job} new.jsonl --state s --crawl-id next > kept; cat kept"#
        ));
        assert_eq!(kept, "{\"text\":\"a text that no crawl has had so far\"}\n");
    }
}
