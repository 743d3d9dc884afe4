//! bloom-filter against an exact set of n-grams.

use std::collections::HashSet;

use fastrand::Rng;
use unicode_segmentation::UnicodeSegmentation;

use crate::common::{ids, stat, with_docs};
use crate::util::{Scratch, corpus, jsonl, records, texts, words};

#[derive(Clone, Copy, Debug)]
struct Model {
    remove: &'static str,
    sizes: (usize, usize),
    percent: usize,
    whole: bool,
}

impl Model {
    fn ngrams<'a>(&self, unit: &'a str) -> Vec<Vec<&'a str>> {
        let tokens: Vec<&str> = unit.split_word_bounds().filter(|token| !token.trim().is_empty()).collect();
        match tokens.len() {
            count if count < self.sizes.0 => Vec::new(),
            count if count < self.sizes.1 || self.whole => vec![tokens],
            _ => tokens.windows(self.sizes.1).map(<[_]>::to_vec).collect(),
        }
    }

    fn run(&self, texts: &[String]) -> Vec<String> {
        let (mut seen, mut out) = (HashSet::new(), Vec::new());
        let repeats = |ngrams: &[Vec<&str>], seen: &HashSet<Vec<&str>>| {
            let hits = ngrams.iter().filter(|ngram| seen.contains(*ngram)).count();
            hits > 0 && 100 * hits >= self.percent * ngrams.len()
        };
        for text in texts {
            let mut units: Vec<&str> = if self.remove == "document" { vec![text] } else { text.split('\n').collect() };
            let all: Vec<_> = units.iter().flat_map(|unit| self.ngrams(unit)).collect();
            if self.remove == "both" && repeats(&all, &seen) {
                continue;
            }
            let before = units.len();
            units.retain(|unit| {
                let ngrams = self.ngrams(unit);
                let kept = !repeats(&ngrams, &seen);
                seen.extend(ngrams.into_iter().filter(|_| kept));
                kept
            });
            out.extend(Some(units.join("\n")).filter(|text| units.len() == before || !text.trim().is_empty()));
        }
        out
    }
}

/// Texts whose paragraphs are new, blank, or whole or partial copies of earlier ones.
fn repetitive(count: usize) -> Vec<String> {
    let mut random = Rng::with_seed(1);
    let mut earlier = vec![words(&mut random, 30)];
    let mut paragraph = |random: &mut Rng| {
        let mut own = match random.u8(..8) {
            0 => Vec::new(),
            1..=4 => earlier[random.usize(..earlier.len())].clone(),
            _ => {
                let length = random.usize(1..40);
                words(random, length)
            }
        };
        if random.u8(..3) == 0 {
            let added = random.usize(..6);
            own.extend(words(random, added));
            own.push(["\"é\\", "語,", "\r", "it's 3.5\t"][random.usize(..4)].into());
        }
        earlier.push(own.clone());
        own.join(" ")
    };
    let text = |_| (0..random.usize(1..6)).map(|_| paragraph(&mut random)).collect::<Vec<_>>().join("\n");
    (0..count).map(text).collect()
}

#[test]
fn each_remove_type_equals_its_model() {
    let input = repetitive(1200);
    let scratch = with_docs(jsonl(&input));
    for remove in ["paragraph", "document", "both"] {
        for (sizes, percent, whole) in
            [((5, 13), 80, false), ((13, 13), 50, false), ((2, 3), 100, false), ((5, 13), 80, true)]
        {
            let model = Model { remove, sizes, percent, whole };
            let command = format!(
                "bloom-filter docs.jsonl --fp-rate 1e-9 --expected-ngram-count 1000 --remove-type {remove} \
                --min-ngram-size {} --max-ngram-size {} --filtering-threshold {percent}e-2 {}",
                sizes.0,
                sizes.1,
                if whole { "--whole-paragraphs" } else { "" }
            );
            let expected = model.run(&input);
            assert!(expected.len() < input.len() && texts(&scratch.ok(&command)) == expected, "{model:?}");
            let without_spans =
                records(&scratch.ok(&format!("{command} --annotate"))).into_iter().filter_map(|record| {
                    let spans: Vec<[usize; 2]> = serde_json::from_value(record["bff_duplicate_spans"].clone()).unwrap();
                    let text = record["text"].as_str().unwrap().char_indices();
                    let kept = |&(at, _): &(usize, char)| !spans.iter().any(|span| (span[0]..span[1]).contains(&at));
                    let text: String = text.filter(kept).map(|(_, c)| c).collect();
                    (spans.is_empty() || !text.trim().is_empty()).then_some(text)
                });
            assert!(without_spans.eq(expected), "the spans of {model:?}");
        }
    }
}

#[test]
fn the_false_positive_rate_holds_however_wrong_the_count() {
    let scratch = Scratch::new();
    let mut random = Rng::with_seed(2);
    for (name, count) in [("seen", 1500), ("unseen", 300)] {
        scratch.write(name, jsonl((0..count).map(|_| words(&mut random, 1012).join(" "))));
    }
    for count in ["1.5e6", "1.5e5", "1.5e3", ""] {
        let size = if count.is_empty() { String::new() } else { format!("--expected-ngram-count {count}") };
        let annotated =
            records(&scratch.ok(&format!("bloom-filter {size} --previous seen --no-update --annotate unseen")));
        let hits: u64 = annotated.iter().map(|record| record["bff_contained_ngram_count"].as_u64().unwrap()).sum();
        println!("1.5e6 n-grams with {size:?}: {hits} false positives in 300,000");
        assert!(hits <= 3000 && annotated.len() == 300);
    }
    scratch.ok("bloom-filter --expected-ngram-count 150 seen | cmp - seen");
    scratch.fails("bloom-filter --expected-ngram-count 150 --memory 1M seen", 1, "--memory");
}

#[test]
fn hardly_any_of_a_million_six_word_paragraphs_are_lost() {
    let scratch = Scratch::new();
    scratch.ok(r#"seq -f '{"text":"this is paragraph number %.0f here"}' 1000000 > docs.jsonl"#);
    for size in ["", "--expected-ngram-count 1e6", "--expected-ngram-count 100"] {
        scratch.ok(&format!("bloom-filter {size} --stats stats docs.jsonl > /dev/null"));
        println!("{size:?}: {} lost", stat(&scratch, "removed"));
        assert!(stat(&scratch, "removed") <= 5 && stat(&scratch, "records") == 1_000_000);
    }
}

#[test]
fn decontamination_drops_only_the_document_that_quotes_an_item() {
    let item = words(&mut Rng::with_seed(3), 30).join(" ");
    let mut input = corpus(4, 500);
    input[250] = format!("{} {item} {}", input[..40].join("\n"), input[40..80].join(" "));
    let scratch = with_docs(jsonl(&input));
    scratch.write("eval.jsonl", jsonl([&item, "too short"]));
    let ran = scratch.fails("bloom-filter --preset decontaminate --previous eval.jsonl docs.jsonl", 0, "eval.jsonl:2");
    assert!(ids(&ran.stdout).into_iter().eq((0..500).filter(|&id| id != 250)));
}

#[test]
fn the_last_copy_of_a_paragraph_stays() {
    let mut random = Rng::with_seed(5);
    let [long, short, own] = [200, 15, 40].map(|count| words(&mut random, count).join(" "));
    let scratch = with_docs(jsonl([&long, &format!("{long}\n{short}"), &short, &[&own[..]; 9].join("\n")]));
    assert_eq!(texts(&scratch.ok("bloom-filter --preset dclm docs.jsonl")), [long, short, own]);
}

#[test]
fn an_edit_leaves_every_other_byte() {
    let record = |text: &str| {
        format!("{{ \"z\" : 123456789012345678901234567890, \"text\": \"{text}\" ,\"a\":[1.0e0,NaN]}}\r\n")
    };
    let scratch = with_docs([record("a b c d e f"), record(r"caf\u00e9\/\u000Aa b c d e \u0066\n\ud800")].concat());
    let kept = scratch.ok("bloom-filter docs.jsonl").replace(r"\u000A", r"\n");
    assert_eq!(kept, [record("a b c d e f"), record(r"caf\u00e9\/\n\ud800")].concat());
}

#[test]
fn a_saved_filter_continues_the_run_on_any_cpu() {
    let scratch = with_docs(jsonl(repetitive(1000)));
    let split = "head -n 500 docs.jsonl | bloom-filter --expected-ngram-count 1000 --save-filter half
        tail -n 500 docs.jsonl | DEDUPIPE_SIMD=off bloom-filter --load-filter half --save-filter both";
    assert!(scratch.ok(split) == scratch.ok("bloom-filter --expected-ngram-count 1000 --save-filter whole docs.jsonl"));
    scratch.ok("cmp both whole");
}
