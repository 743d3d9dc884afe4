//! Key, edge and cluster streams: what may be done to them, and what is refused.

use dedupipe::format::catalog::{Catalog, Kind};
use dedupipe::format::records::{self, Edge, Member};

use crate::common::{prepared, with_docs};
use crate::util::{corpus, jsonl};

/// Each stream of [`prepared`], and a command that reads it from standard input.
const CONSUMERS: [(&str, &str); 3] =
    [("keys", "lsh-edges"), ("edges", "uf-cluster"), ("clusters", "apply-clusters docs.jsonl --clusters -")];

#[test]
fn a_stream_cut_anywhere_is_refused() {
    let scratch = prepared(20);
    for (stream, command) in CONSUMERS {
        let whole = scratch.read(stream);
        let line_ends = whole.match_indices('\n').map(|(at, _)| at + 1).filter(|&end| end < whole.len());
        for length in line_ends.take(5).chain((0..whole.len() - 1).step_by(whole.len() / 20)).chain([whole.len() - 2]) {
            scratch.write("cut", &whole[..length]);
            scratch.fails(&format!("{command} --output out/x < cut"), 1, "the command that wrote it probably failed");
        }
        scratch.fails(&format!("(head -n -1 {stream}; cat {stream}) > cut; {command} < cut"), 1, "before its end mark");
    }
    assert_eq!(scratch.files("out"), [""; 0]);
}

#[test]
fn streams_that_do_not_fit_together_are_refused() {
    let scratch = prepared(20);
    for (script, cause) in [
        ("minhash-sig --ngram-size 4 old.jsonl | lsh-edges keys -", "ngram_size 5 against 4"),
        ("jsonl-hash old.jsonl | lsh-edges keys -", "two recipes"),
        ("minhash-sig --threshold 0.9 old.jsonl | lsh-edges keys --reference -", "two recipes"),
        ("minhash-sig --keep last old.jsonl | lsh-edges keys -", "different --keep"),
        ("cat keys keys | lsh-edges", "docs.jsonl is declared twice"),
        ("sed 3p keys | lsh-edges", "two records"),
        ("minhash-sig --part 0/2 docs.jsonl old.jsonl | lsh-edges", "part 1/2 is missing"),
        ("lsh-edges --part 1/2 keys | uf-cluster", "part 0/2 is missing"),
        ("lsh-edges --part 1/2 keys | uf-cluster edges -", "cannot be joined"),
        ("cat edges edges | uf-cluster", "comes twice"),
        ("grep -v '^#' keys | lsh-edges", "no header"),
        ("grep -v '^#' edges | uf-cluster", "no header"),
        ("grep -v '^#checksum' keys | lsh-edges", "#checksum"),
        ("sed '3s/.$//' keys | lsh-edges", "standard input:3: the record is damaged"),
        ("sed '1s/\"version\":1/\"version\":2/' keys | lsh-edges", "upgrade"),
        ("lsh-edges docs.jsonl", "expected a key stream"),
        ("uf-cluster keys", "this is a key stream"),
        ("apply-clusters --clusters edges docs.jsonl", "this is an edge stream"),
        ("apply-clusters --clusters clusters old.jsonl", "does not know this file"),
        (
            "minhash-sig ./docs.jsonl | lsh-edges keys - | uf-cluster | apply-clusters --clusters - docs.jsonl",
            "matches itself",
        ),
    ] {
        scratch.fails(&format!("{script} --output out/x"), 1, cause);
    }
    assert_eq!(scratch.files("out"), [""; 0]);
}

#[test]
fn an_input_changed_between_the_passes_is_refused() {
    let scratch = prepared(600);
    scratch.ok("cp docs.jsonl original");
    for change in ["sed '1s/\"id\":0/\"id\":1/'", "sed '$d'", "sed '$p'", "tac", "head -c 0"] {
        for flags in ["-o out", "--annotate --output out/x --removed out/y"] {
            let script =
                format!("{change} original > docs.jsonl; apply-clusters --clusters clusters docs.jsonl {flags}");
            scratch.fails(&script, 1, "docs.jsonl: the file has changed since it was hashed");
        }
    }
    assert_eq!(scratch.files("out"), [""; 0]);
}

#[test]
fn streams_can_be_recoded_and_filtered() {
    let scratch = prepared(60);
    for (stream, command) in CONSUMERS {
        let expected = scratch.ok(&format!("{command} < {stream}"));
        for recode in
            ["sed 's/$/\\r/'", "sed G", "head -c -1", "zstd -c", "sed '1s/^/\\xef\\xbb\\xbf/'", "sed '1i# note'"]
        {
            assert_eq!(scratch.ok(&format!("{recode} < {stream} | {command}")), expected, "{recode}");
        }
    }
    let only_twins = scratch.ok("awk '/^#/ || $3 == 1' edges | uf-cluster | awk '!/^#/ { print $5 }' | sort -u");
    assert_eq!(only_twins, "1\n");
}

#[test]
fn every_record_reads_back_to_the_same_text() {
    let scratch = with_docs(jsonl(corpus(3, 100)));
    for hasher in [
        "minhash-sig",
        "minhash-sig --no-verify --keep max:id",
        "jsonl-hash --hash-bits 64",
        "jsonl-hash --keep longest",
    ] {
        scratch.ok(&format!("{hasher} docs.jsonl | tee keys | lsh-edges | tee edges | uf-cluster > clusters"));
        for (name, kind) in [("keys", Kind::Keys), ("edges", Kind::Edges), ("clusters", Kind::Clusters)] {
            let (stream, mut catalog, mut out) = (scratch.read(name), Catalog::new(kind), Vec::new());
            for line in stream.lines().map(str::as_bytes) {
                let mut row = Vec::new();
                match kind {
                    _ if line[0] == b'#' => {
                        catalog.absorb(line).unwrap();
                        out.extend([line, b"\n"].concat());
                    }
                    Kind::Keys => {
                        let header = catalog.header().unwrap();
                        let rest = records::read_keys(&catalog, &header.recipe, line, &mut row).unwrap();
                        records::read_rank(header, rest, &mut row).unwrap();
                        catalog.write_id(row[0], &mut out);
                        records::write_keys(&header.recipe, &row[1..], &mut out);
                    }
                    Kind::Edges => {
                        Edge::read(&catalog, line, &mut row).unwrap();
                        Edge::of(&row).write(&catalog, &mut out);
                    }
                    Kind::Clusters => {
                        Member::read(&catalog, line, &mut row).unwrap();
                        Member::all(&row)[0].write(|document, out| catalog.write_id(document, out), &mut out);
                    }
                }
            }
            assert!(out == stream.as_bytes() && stream.lines().count() > 10, "{name} of {hasher}");
        }
    }
}

#[test]
fn a_garbled_stream_never_crashes_a_filter() {
    let (scratch, mut random) = (prepared(12), fastrand::Rng::with_seed(1));
    for (stream, command) in CONSUMERS {
        let whole = scratch.read(stream);
        let digits: Vec<usize> = whole.match_indices(|c: char| c.is_ascii_digit()).map(|(at, _)| at).collect();
        for _ in 0..120 {
            let (mut garbled, at) = (whole.clone(), digits[random.usize(..digits.len().min(150))]);
            let stray = ["", "0", "7", "-1", "\t", "\n", "\n#", "4294967296", "18446744073709551615"];
            garbled.replace_range(at..=at, stray[random.usize(..stray.len())]);
            let ran = scratch.write("in", &garbled).run(&format!("{command} < in"));
            assert!([0, 1].contains(&ran.status), "{garbled}{}", ran.stderr);
        }
    }
}
