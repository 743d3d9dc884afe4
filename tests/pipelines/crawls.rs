//! `dedupipe crawl`, `dedupipe extract` and scripts/crawl.sh.

use std::collections::HashSet;

use crate::util::Scratch;

/// Writes crawls `1.raw` to `3.raw`, and gives the lines that each is the first to have.
fn three_crawls(scratch: &Scratch) -> Vec<Vec<String>> {
    let (mut random, mut seen) = (fastrand::Rng::with_seed(30), HashSet::new());
    let crawl = |number: usize| {
        let lines: Vec<String> = (0..3000).map(|_| format!("line {} é", random.u32(..6000))).collect();
        let raw: String =
            lines.iter().map(|line| format!("df6fa1abb58549287111ba8d776733e9 x\n \t{line}\r\n")).collect();
        scratch.write(format!("{number}.raw"), [raw.as_bytes(), b"not utf-8 \xff\n"].concat());
        lines.into_iter().filter(|line| seen.insert(line.clone())).collect()
    };
    (1..=3).map(crawl).collect()
}

fn sorted<T: AsRef<str>>(lines: impl IntoIterator<Item = T>) -> Vec<String> {
    let mut lines: Vec<String> = lines.into_iter().map(|line| line.as_ref().into()).collect();
    lines.sort();
    lines
}

const CRAWL: &str = "dedupipe crawl --state s --lang en --crawl-id";

#[test]
fn three_crawls_give_one_pass_and_come_back_one_by_one() {
    for shards in [1, 100] {
        let scratch = Scratch::new();
        let expected = three_crawls(&scratch);
        scratch.ok(&format!(
            "ulimit -n 1024; for n in 1 2 3; do {CRAWL} c$n --num-shards {shards} --compress xz:0 $n.raw; done"
        ));
        assert_eq!(sorted(scratch.ok("xz -dc s/*.deduped.xz").lines()), sorted(expected.concat()));
        for (number, expected) in (1..).zip(&expected) {
            let lines = scratch.ok(&format!("dedupipe extract --state s --lang en --crawl-id c{number}"));
            assert_eq!(sorted(lines.lines()), sorted(expected));
            assert!(shards > 1 || lines.lines().eq(expected));
        }
        let stem = if shards == 1 { "s/en" } else { "s/en.07" };
        let size = scratch.path(format!("{stem}.deduped.xz")).metadata().unwrap().len();
        assert!(scratch.read(format!("{stem}.offsets")).ends_with(&format!("\nc3 {size}\n")));
        assert_eq!(scratch.files("s").len(), 3 * shards + 1);
        scratch.fails("dedupipe extract --state s --lang en --crawl-id c4", 1, "it has: c1, c2, c3");
    }
}

#[test]
fn the_script_makes_the_same_store_and_either_kind_is_adopted() {
    for shards in [1, 12] {
        let scratch = Scratch::new();
        three_crawls(&scratch);
        scratch.ok(&format!(
            r#"ulimit -n 1024
            for n in 1 2 3; do {CRAWL} c$n --num-shards {shards} $n.raw; done; mv s ours
            for n in 1 2 2; do "$PROJECT"/scripts/crawl.sh script c$n en {shards} $n.raw; done
            mkdir s; cp script/*.xz script/*.offsets s; {CRAWL} c3 --num-shards {shards} 3.raw
            "$PROJECT"/scripts/crawl.sh script c3 en {shards} 3.raw missing.raw && exit 9
            rm script/*.table; "$PROJECT"/scripts/crawl.sh script c3 en {shards} 3.raw
            for f in ours/*.xz ours/*.offsets; do cmp $f s/${{f#*/}}; cmp $f script/${{f#*/}}; done"#
        ));
    }
}

#[test]
fn a_store_that_does_not_add_up_is_refused_unchanged() {
    let scratch = Scratch::new();
    three_crawls(&scratch);
    scratch.ok(&format!("for n in 1 2; do {CRAWL} c$n --num-shards 4 $n.raw; done; mv s ours; cp -r ours old; rm old/*.table old/*.manifest"));
    for (store, damage, flags, cause) in [
        ("old", "true", "c3 --num-shards 5", "has 4 shards"),
        ("ours", "true", "c3 --num-shards 1", "has 4 shards"),
        ("old", "rm s/en.03.*", "c3 --num-shards 3", "not those of shard"),
        ("old", "echo x >> s/en.02.deduped.xz", "c3", "the offsets end at"),
        ("ours", "echo x >> s/en.02.deduped.xz", "c3", "something else has changed"),
        ("old", "sed -i '1s/ .*/ 17/' s/en.01.offsets", "c3", "where no stream does"),
        ("old", "sed -i '1s/c1/c0/' s/en.01.offsets", "c3", "different crawls"),
        ("old", "rm s/en.01.offsets", "c3", "en.01.offsets"),
        ("old", "true", "c2", "already in the store"),
        ("ours", "true", "c2", "from other inputs"),
        ("ours", "true", "c3 --compress zstd", "--compress cannot change"),
    ] {
        scratch.fails(
            &format!("rm -rf s before; cp -r {store} s; {damage}; cp -r s before; {CRAWL} {flags} 3.raw"),
            1,
            cause,
        );
        scratch.ok("diff -r before s");
    }
    scratch.ok(&format!("{CRAWL} c2 2.raw; {CRAWL} c1 < 1.raw; diff -r ours s"));
}

#[test]
fn a_store_is_neither_input_nor_output() {
    let scratch = Scratch::new();
    three_crawls(&scratch);
    scratch.fails(&format!("{CRAWL} c1 ."), 2, "would be read as text");
    scratch.fails(&format!("{CRAWL} c1 1.raw --stats s/de.deduped.xz"), 2, "state's own files");
    scratch.fails("dedupipe extract --state s --lang en --crawl-id c1", 1, "No such file");
}

#[test]
fn the_script_trusts_no_stale_table_and_no_reused_id() {
    let scratch = Scratch::new();
    let script = r#""$PROJECT"/scripts/crawl.sh s"#;
    let lines = scratch.ok(&format!(
        "echo a > 1; printf 'a\nb\nc\n' > 3; {script} c1 en 1 1
         echo b | xz >> s/en.deduped.xz; echo c2 $(stat -c %s s/en.deduped.xz) >> s/en.offsets
         {script} c3 en 1 3; xz -dc s/en.deduped.xz"
    ));
    assert_eq!(lines, "a\nb\nc\n");
    scratch.fails(&format!("{script} c3 en 1 1"), 1, "from other inputs");
}

#[test]
fn languages_run_side_by_side_and_one_language_never_twice() {
    let scratch = Scratch::new();
    let expected = three_crawls(&scratch);
    let lines = scratch.ok("
        mkdir raw; for code in en de zh-Hant; do xz < 1.raw > raw/$code.xz; echo $code; done > language.codes
        parallel dedupipe crawl --state s --crawl-id c1 --lang {} --compress zstd raw/{}.xz :::: language.codes
        zstdcat s/*.zst | wc -l");
    assert_eq!(lines.trim().parse(), Ok(3 * expected[0].len()));
    scratch.fails(
        &format!("mkfifo slow; {CRAWL} c2 slow & exec 3> slow; {CRAWL} c3 3.raw 3>&- || status=$?; exec 3>&-; wait $!; exit $status"),
        1,
        "already running",
    );
    assert_eq!(scratch.ok("cut -d' ' -f1 s/en.offsets"), "c1\nc2\n");
}

#[test]
#[cfg(debug_assertions)]
fn a_kill_at_any_step_of_a_commit_changes_nothing_in_the_end() {
    let scratch = crate::with_documents(31);
    three_crawls(&scratch);
    let adopted = format!("{CRAWL} c1 --num-shards 2 1.raw; rm s/*.table s/*.manifest");
    for (first, job) in [
        ("mkdir s", format!("{CRAWL} c2 --num-shards 2 2.raw")),
        (&format!("{CRAWL} c1 --num-shards 2 1.raw"), format!("{CRAWL} c2 2.raw")),
        (&adopted, format!("{CRAWL} c2 2.raw")),
        (
            "dedupipe fuzzy in/a -o s/1 --state s --crawl-id 1",
            "dedupipe fuzzy in/b -o s/2 --state s --crawl-id 2".into(),
        ),
        (
            "dedupipe bloom in/a -o s/1 --state s --crawl-id 1",
            "dedupipe bloom in/b -o s/2 --state s --crawl-id 2".into(),
        ),
    ] {
        scratch.ok(&format!("rm -rf s before after; {first}; cp -a s before; {job}; mv s after"));
        // A torn append leaves part of a stream; and the recovery from it can be killed too.
        let tear = "if [ -e s/en.journal ] && ! grep -qs c2 s/en.manifest; then printf torn >> s/en.00.deduped.xz; fi";
        let kill_at = |step: &usize| {
            let killed = format!("DEDUPIPE_KILL_AT_STEP={step} {job} || echo $?");
            let script = format!(
                "rm -rf s; cp -a before s; {killed}; {tear}; DEDUPIPE_KILL_AT_STEP=1 {job} || true; {job}; diff -r after s"
            );
            scratch.ok(&script) == "137\n"
        };
        assert!((0..).take_while(kill_at).count() >= 5);
    }
}

#[test]
fn the_first_stored_store_still_opens() {
    let scratch = Scratch::new();
    let lines = scratch.ok(&format!(
        r#"cp -r "$PROJECT"/tests/stored/state-v1/crawl s; printf 'two\nfour\none\n' | {CRAWL} next
           for id in first next; do dedupipe extract --state s --lang en --crawl-id $id | sort; done"#
    ));
    assert_eq!(lines, "one\nthree\ntwo\nfour\n");
}
