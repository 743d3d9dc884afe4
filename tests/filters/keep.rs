//! Which copy survives: `--keep`, `--reference`, parts, spilling and annotations.

use std::cmp::Reverse;

use fastrand::Rng;
use serde_json::json;

use crate::common::{firsts, ids, joined, pipe, spread, with_docs};
use crate::util::{Scratch, corpus, jsonl, records, words};

/// Every stage that can be split, split in `parts`, with the parts arriving backwards.
fn in_parts(hasher: &str, linkage: &str, parts: usize) -> String {
    format!(
        "each() {{ for part in $(seq 0 {}); do \"$@\" --part $part/{parts} > part$part; done; }}
        each {hasher} data; cat $(ls -r part*) > keys
        each lsh-edges keys; uf-cluster --linkage {linkage} $(ls -r part*) > clusters
        each apply-clusters --clusters clusters data; cat part*; rm part*",
        parts - 1
    )
}

#[test]
fn the_best_copy_survives_in_both_linkages_and_any_number_of_parts() {
    let mut random = Rng::with_seed(1);
    let groups: Vec<String> = (0..30).map(|_| words(&mut random, 200).join(" ")).collect();
    // A group, the words added to its text, and a score that some lack.
    let documents: Vec<(usize, usize, Option<i32>)> =
        (0..200).map(|_| (random.usize(..30), random.usize(..3), Some(random.i32(-3..9)).filter(|&n| n < 7))).collect();
    let record = |(id, &(group, added, score)): (usize, &(usize, usize, Option<i32>))| {
        let (text, date) =
            (groups[group].clone() + &" more".repeat(added), score.map(|n| format!("2020-01-1{}", n + 3)));
        json!({ "id": id, "group": group, "text": text, "meta": { "score": score }, "date": date }).to_string()
    };
    let scratch = Scratch::new();
    spread(&scratch, &joined(documents.iter().enumerate().map(record)), 4);
    for keep in ["first", "last", "longest", "max:meta.score", "min:meta.score", "max:date"] {
        let mut ranked: Vec<usize> = (0..documents.len()).collect();
        ranked.sort_by_key(|&id| match (keep, documents[id]) {
            ("first", _) => Reverse(None),
            ("last", _) => Reverse(Some(id as i32)),
            ("longest", (_, added, _)) => Reverse(Some(added as i32)),
            ("min:meta.score", (.., score)) => Reverse(score.map(|score| -score)),
            (_, (.., score)) => Reverse(score),
        });
        let mut expected = firsts(ranked, |&id| documents[id].0);
        expected.sort();
        for hasher in ["minhash-sig", "jsonl-hash --hash-key group"] {
            for (linkage, parts) in [("direct", 1), ("direct", 6), ("transitive", 1), ("transitive", 3)] {
                let script = in_parts(&format!("{hasher} --keep {keep}"), linkage, parts);
                assert_eq!(ids(&scratch.ok(&script)), expected, "{script}");
            }
        }
    }
    scratch.fails("minhash-sig --keep max:absent data | lsh-edges", 1, "no document has");
}

#[test]
fn parts_and_spilling_do_not_change_the_streams() {
    let all = words(&mut Rng::with_seed(2), 6000);
    let mut texts: Vec<String> = all.windows(60).step_by(3).map(|text| text.join(" ")).chain(corpus(2, 1500)).collect();
    Rng::with_seed(3).shuffle(&mut texts);
    let scratch = Scratch::new();
    spread(&scratch, &jsonl(texts), 5);
    for hasher in ["minhash-sig", "minhash-sig --keep max:id", "minhash-sig --no-verify", "jsonl-hash --keep last"] {
        for linkage in ["direct", "transitive"] {
            scratch.ok(&format!("{} > /dev/null", in_parts(hasher, linkage, 3)));
            let same = scratch.ok(&format!(
                "lsh-edges --memory 1G keys > edges; lsh-edges --memory 16K --temp-dir . keys | cmp - edges
                uf-cluster --linkage {linkage} --memory 1G edges | cmp - clusters
                uf-cluster --linkage {linkage} --memory 4K --temp-dir . edges | cmp - clusters; grep -vc '^#' clusters"
            ));
            assert!(same.trim().parse::<usize>().unwrap() > 300);
        }
    }
    for command in ["lsh-edges keys", "uf-cluster edges"] {
        scratch.fails(&format!("{command} --memory 4K --temp-dir absent"), 1, "--temp-dir");
    }
}

#[test]
fn reference_documents_always_win() {
    let mut random = Rng::with_seed(4);
    let [a, b, c] = [(); 3].map(|()| words(&mut random, 100).join(" "));
    let scratch = with_docs(jsonl([&c, &format!("{a} longer"), &b, &c, &b]));
    scratch.write("old.jsonl", jsonl([&a, &b, &b]));
    for (hasher, keep, expected) in [
        ("minhash-sig", "first", &[0][..]),
        ("minhash-sig", "longest", &[0]),
        ("minhash-sig", "max:id", &[3]),
        ("jsonl-hash", "last", &[1, 3]),
    ] {
        for linkage in ["direct", "transitive"] {
            let kept = scratch.ok(&format!(
                "{hasher} old.jsonl > old; {hasher} --keep {keep} docs.jsonl > new
                for part in 0 1; do lsh-edges --reference old --part $part/2 new; done |
                    uf-cluster --linkage {linkage} | tee clusters | apply-clusters --clusters - docs.jsonl"
            ));
            assert_eq!(ids(&kept), expected, "{hasher} {keep} {linkage}");
            assert_eq!(scratch.ok("awk '/^old/ && $1 != $2' clusters"), "");
        }
    }
    scratch.fails("cat new | lsh-edges --reference new", 1, "declared twice");
    scratch.fails("lsh-edges --reference absent new", 1, "absent");
}

#[test]
fn annotations_count_clusters_of_any_size() {
    let scratch = with_docs(jsonl(["alone"].into_iter().chain(["hello"; 300])));
    let annotated = |hasher, flags| records(&scratch.ok(&format!("{} {flags}", pipe(hasher, "docs.jsonl"))));
    let fuzzy = annotated("minhash-sig", "--annotate");
    assert_eq!(fuzzy[0], json!({ "id": 0, "text": "alone" }));
    let last = json!({ "cc_id": 1, "cc_size": 300, "cc_idx": 299, "kept": "docs.jsonl:2", "similarity": 1.0 });
    assert_eq!(fuzzy[300]["minhash"]["fuzzy"], last);
    for (hasher, hash) in [
        ("jsonl-hash", json!("241804000618833338782870102822322583576")),
        ("jsonl-hash --hash-bits 64", json!(10760762337991515389u64)),
    ] {
        let exact = annotated(hasher, "--annotate-key a.b --remove-duplicates true --removed gone");
        assert_eq!((exact.len(), &exact[0]["a"]["b"]["num_dups"]), (2, &json!(1)));
        assert_eq!(exact[1]["a"]["b"], json!({ "hash": hash, "num_dups": 300, "cc_idx": 0 }));
        assert!(ids(&scratch.read("gone")).into_iter().eq(2..=300));
        assert_eq!(records(&scratch.ok(&format!("{hasher} --annotate-key h docs.jsonl")))[1]["h"], hash);
    }
}

#[test]
fn plain_pairs_cluster_into_their_components() {
    let mut random = Rng::with_seed(5);
    let pairs: Vec<[usize; 2]> =
        (0..1500).map(|at| [random.usize(..1500), 1500 + (at + random.usize(..3)) % 1500]).collect();
    let mut component: Vec<usize> = (0..3000).collect();
    for pair in &pairs {
        let [from, to] = pair.map(|node| component[node]);
        component.iter_mut().filter(|own| **own == from).for_each(|own| *own = to);
    }
    let nodes = firsts(pairs.concat(), |&node| node);
    let expected = nodes.iter().map(|&node| {
        let members: Vec<_> = nodes.iter().filter(|&&other| component[other] == component[node]).collect();
        format!("{node}\t{}\t{}", members[0], members.len())
    });
    let scratch = Scratch::new();
    scratch.write("pairs", joined(pairs.iter().map(|[one, other]| format!("{one}\t{other}"))));
    assert_eq!(scratch.ok("uf-cluster --memory 4K pairs | cut -f 1-3"), joined(expected));
}

#[test]
fn an_empty_name_does_not_join_plain_pairs() {
    let scratch = Scratch::new();
    scratch.fails(r"printf 'a\tb\nc\t\nd\t\n' | uf-cluster", 1, "standard input:2: a name is empty");
    assert_eq!(scratch.ok(r"printf '# from\tto\na\tb\n \n\t\nb\tc\n' | uf-cluster | cut -f 2"), "a\na\na\n");
}
