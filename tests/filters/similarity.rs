//! What the fuzzy pipe takes for a duplicate, and what it must not.

use fastrand::Rng;

use crate::common::{ids, pipe, stat, with_docs};
use crate::util::{Scratch, jsonl, words};

fn kept<T: AsRef<str>>(flags: &str, texts: impl IntoIterator<Item = T>) -> Vec<usize> {
    ids(&with_docs(jsonl(texts)).ok(&pipe(&format!("minhash-sig {flags}"), "docs.jsonl")))
}

#[test]
fn the_match_rate_follows_the_banding_curve() {
    let mut random = Rng::with_seed(1);
    for (length, changed, pairs) in [(10, 1, 3000), (10, 2, 3000), (100, 12, 2000), (100, 24, 2000), (5000, 900, 300)] {
        let pair = |_| {
            let one = words(&mut random, length);
            [one.join(" "), [&one[..length - changed], &words(&mut random, changed)].concat().join(" ")]
        };
        let rate = (2 * pairs - kept("--no-verify", (0..pairs).flat_map(pair)).len()) as f64 / pairs as f64;
        let similarity = (length - 4 - changed) as f64 / (length - 4 + changed) as f64;
        let expected = 1.0 - (1.0 - similarity.powi(8)).powi(16);
        println!("{length} words at {similarity:.3}: {rate:.3} match, against {expected:.3}");
        assert!((rate - expected).abs() <= 4.0 * (expected * (1.0 - expected) / pairs as f64).sqrt());
    }
}

#[test]
fn short_and_wordless_texts_match_only_their_like() {
    for flags in ["", "--preset duplodocus", "--preset fineweb", "--tokenizer uniseg", "--tokenizer chars"] {
        assert_eq!(kept(flags, ["cat", "dog", "cat"]), [0, 1], "{flags}");
        let wordless = ["", " ", "\n", "😀", "😢", "...", "?!", "+-", "", "😀", "..."];
        assert_eq!(kept(flags, wordless), [0, 1, 2, 3, 4, 5, 6, 7], "{flags}");
    }
    assert_eq!(
        kept("", ["12 + 7", "12 * 7", "12+7", "Café, olé!", "cafe\u{301} OLE\u{301}", "cafe ole"]),
        [0, 1, 3, 5]
    );
}

#[test]
fn unrelated_arabic_and_hindi_texts_stay() {
    let mut random = Rng::with_seed(2);
    for letters in ['\u{628}'..='\u{63a}', '\u{915}'..='\u{939}'] {
        let mut text = || (1..300).map(|at| if at % 6 == 0 { ' ' } else { random.char(letters.clone()) }).collect();
        let texts: Vec<String> = (0..200).map(|_| text()).collect();
        assert!(kept("", texts.iter().chain(&texts[..1])).into_iter().eq(0..200));
    }
}

#[test]
fn unspaced_texts_that_differ_in_one_character_match() {
    let mut random = Rng::with_seed(3);
    for letters in ['\u{4e00}'..='\u{9fa5}', '\u{3041}'..='\u{3093}', '\u{30a1}'..='\u{30f3}', '\u{e01}'..='\u{e2e}'] {
        let pair = |_| {
            let mut text: Vec<char> = (0..400).map(|_| random.char(letters.clone())).collect();
            let original = String::from_iter(&text);
            text[200] = letters.clone().find(|&other| other != text[200]).unwrap();
            [original, String::from_iter(text)]
        };
        assert!(kept("", (0..50).flat_map(pair)).into_iter().eq((0..100).step_by(2)));
    }
}

#[test]
fn a_drifting_chain_does_not_collapse() {
    let all = words(&mut Rng::with_seed(4), 2200);
    let scratch = with_docs(jsonl(all.windows(200).step_by(4).map(|text| text.join(" "))));
    let kept = ids(&scratch.ok(&pipe("minhash-sig", "docs.jsonl")));
    // Nine steps apart is a similarity of 0.69.
    assert!((0..501).all(|id| kept.iter().any(|&own| own <= id && id - own < 9)) && kept.len() < 130, "{kept:?}");
    let chained = scratch.ok("uf-cluster --linkage transitive edges | apply-clusters --clusters - docs.jsonl");
    assert_eq!(ids(&chained), [0]);
}

#[test]
fn identical_documents_never_both_survive() {
    // Variants near the threshold fill each bucket with more leaders than it can hold.
    let mut random = Rng::with_seed(5);
    let template = words(&mut random, 64).join(" ");
    let mut texts: Vec<_> =
        (0..3000).map(|at| format!("{template} {}", words(&mut random, 6 + at % 9).join(" "))).collect();
    texts.extend(texts.clone());
    random.shuffle(&mut texts);
    for flags in ["", "--keep last", "--keep longest"] {
        let kept = kept(flags, &texts);
        assert!(kept.len() > 500);
        assert_eq!(crate::common::firsts(kept.clone(), |&id| &texts[id]), kept);
    }
}

#[test]
fn under_one_percent_of_a_templates_variants_are_removed() {
    let mut random = Rng::with_seed(6);
    for own in [3, 30] {
        // Any two have 14 shingles in common for every 20 between them.
        let template = words(&mut random, own / 3 * 14 + 4).join(" ");
        let variants = (0..20_000).map(|_| format!("{template} {}", words(&mut random, own).join(" ")));
        let removed = 20_000 - kept("", variants).len();
        println!("variants with {own} words of their own: {removed} of 20,000 removed");
        assert!(removed < 200);
    }
}

/// The edges and the duplicates among `count` texts, given as an awk expression of their number `i`.
fn edges_and_duplicates(count: u64, text: &str) -> (u64, u64) {
    let scratch = Scratch::new();
    scratch.ok(&format!(
        r#"awk 'BEGIN {{ for (i = 0; i < {count}; i++) print "{{\"text\":\"" {text} "\"}}" }}' |
            minhash-sig | lsh-edges --memory 1G | uf-cluster --stats stats > /dev/null"#
    ));
    (stat(&scratch, "records"), stat(&scratch, "duplicates"))
}

#[test]
fn a_million_three_word_texts_all_survive() {
    let text = r#""a" i % 100 " b" int(i / 100) % 100 " c" int(i / 10000)"#;
    assert_eq!(edges_and_duplicates(1_000_000, text), (0, 0));
}

#[test]
fn a_million_identical_documents_get_an_edge_each() {
    assert_eq!(edges_and_duplicates(1_000_000, r#""all the same""#), (999_999, 999_999));
}

#[test]
fn a_million_similar_documents_get_a_bounded_number_of_edges_each() {
    // Nine shingles in common and one of their own: 9/11 to each other.
    let [few, many] = [50_000, 1_000_000].map(|count| {
        let (edges, duplicates) = edges_and_duplicates(count, r#""a b c d e f g h i j k l m n" i"#);
        println!("{count} documents at 0.82: {edges} edges, {duplicates} removed");
        assert!(duplicates > count / 2);
        edges as f64 / count as f64
    });
    assert!(many < 24.0 && many < 1.2 * few, "{few} and {many} edges a document");
}

#[test]
fn bpe_takes_a_million_repeats_of_one_character() {
    let texts = ["a", "7", "語", "a"].map(|one| one.repeat(1_000_000));
    for tokenizer in ["cl100k", "p50k"] {
        assert_eq!(kept(&format!("--tokenizer {tokenizer}"), &texts), [0, 1, 2]);
    }
}
