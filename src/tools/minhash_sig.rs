//! minhash-sig: band keys and a sketch for each document.

use serde::Deserialize;

use crate::algo::banding::{self, MINIMA_PER_WORD, match_probability, pass_probability};
use crate::algo::minhash::{MinHasher, Minima};
use crate::algo::ngrams::{self, Ngrams};
use crate::algo::tokens::{Tokenizer, Tokens};
use crate::cli::flags::{Args, Command, Flag};
use crate::cli::{self, terminal};
use crate::error::{Result, misuse};
use crate::format::recipe::{Linkage, MAX_BANDS, MAX_MINIMA, MAX_ROWS, MinHash, Recipe};
use crate::job::flags::{COMPRESS, GENERAL, KEEP, NAME, ON_ERROR, OUTPUT, PART, QUIET, ROOT, TEXT_KEY};
use crate::job::keys;

const THRESHOLD: Flag = Flag::value("threshold", "J", "Documents at least this similar are duplicates (default 0.8).");
pub const NGRAM_SIZE: Flag = Flag::value("ngram-size", "N", "Tokens in a shingle (default 5).");
pub const NUM_BUCKETS: Flag = Flag::value("num-buckets", "B", "Bands; more of them match more pairs (default 16).");
pub const BUCKET_SIZE: Flag =
    Flag::value("bucket-size", "R", "Minima in a band (default: from the threshold; 8 at 0.8).");
const SKETCH_SIZE: Flag =
    Flag::value("sketch-size", "N", "Minima in the sketch that verifies a pair; a multiple of 32 (default 512).");
pub const PERMUTATION_SEED: Flag = Flag::value("permutation-seed", "N", "Chooses the hash functions (default 42).");
pub const TOKENIZER: Flag =
    Flag::value("tokenizer", "words|uniseg|chars|bytes|cl100k|p50k|fineweb", "How text is cut up (default words).");
const NO_VERIFY: Flag = Flag::switch(
    "no-verify",
    "Link any two documents that share a band, as classic MinHash does. This can remove dissimilar text.",
);
const PRESET: Flag =
    Flag::value("preset", "duplodocus|olmo3|fineweb", "Start from a published recipe. Other flags override it.");
pub const EXPLAIN: Flag =
    Flag::switch("explain", "Print the recipe, its match probabilities and its odds of error, and read nothing.");
pub const RECIPE: &[Flag] = &[
    THRESHOLD,
    NGRAM_SIZE,
    TOKENIZER,
    NUM_BUCKETS,
    BUCKET_SIZE,
    SKETCH_SIZE,
    PERMUTATION_SEED,
    NO_VERIFY,
    PRESET,
    EXPLAIN,
];

pub static COMMAND: Command = Command {
    name: "minhash-sig",
    summary: "print MinHash band keys and a sketch for each document",
    operands: "[OPTION]... [INPUT]...",
    groups: &[
        ("Recipe", &[RECIPE]),
        ("Documents", &[&[TEXT_KEY, KEEP, ON_ERROR]]),
        ("Output", &[&[OUTPUT, COMPRESS, ROOT, NAME, PART]]),
        ("General", &[GENERAL]),
    ],
    run,
};

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Preset {
    Duplodocus,
    Olmo3,
    Fineweb,
}

pub fn recipe(args: &Args) -> Result<MinHash> {
    args.at_most_one(&[NO_VERIFY, SKETCH_SIZE])?;
    let preset = args.choice(&PRESET)?;
    let (tokenizer, bands, rows) = match preset {
        None => (Tokenizer::Words, None, None),
        Some(Preset::Duplodocus) => (Tokenizer::Cl100k, Some(14), Some(8)),
        Some(Preset::Olmo3) => (Tokenizer::Cl100k, Some(26), Some(11)),
        Some(Preset::Fineweb) => (Tokenizer::Fineweb, Some(14), Some(8)),
    };
    let threshold = args.number(&THRESHOLD, 0.1..=1.0)?.unwrap_or(0.8);
    let (bands, rows) =
        (args.number(&NUM_BUCKETS, 1..=MAX_BANDS)?.or(bands), args.number(&BUCKET_SIZE, 1..=MAX_ROWS)?.or(rows));
    let (num_buckets, bucket_size) = banding::choose(threshold, bands, rows);
    let verified = !args.has(&NO_VERIFY)
        && (matches!(preset, None | Some(Preset::Olmo3)) || args.has(&THRESHOLD) || args.has(&SKETCH_SIZE));
    let recipe = MinHash {
        tokenizer: args.choice(&TOKENIZER)?.unwrap_or(tokenizer),
        ngram_size: args.number(&NGRAM_SIZE, 1..=ngrams::MAX_SIZE)?.unwrap_or(5),
        num_buckets,
        bucket_size,
        sketch_size: if verified { args.number(&SKETCH_SIZE, MINIMA_PER_WORD..=MAX_MINIMA)?.unwrap_or(512) } else { 0 },
        threshold,
        permutation_seed: args.number(&PERMUTATION_SEED, 0..=u64::MAX)?.unwrap_or(42),
        linkage: if verified && preset.is_none() { Linkage::Direct } else { Linkage::Transitive },
    };
    if !Recipe::MinHash(recipe.clone()).is_sound() {
        misuse!("{SKETCH_SIZE} must be a multiple of {MINIMA_PER_WORD}, and bands times rows at most {MAX_MINIMA}");
    }
    Ok(recipe)
}

/// Tells a user who brought another tool's banding that it does not set the similarity here.
pub fn notice(args: &Args, recipe: &MinHash) {
    let MinHash { num_buckets: bands, bucket_size: rows, threshold, .. } = *recipe;
    let aim = banding::aim(bands, rows);
    let far = aim < threshold - 0.2 || match_probability(threshold, bands, rows) < 0.5;
    if far && recipe.sketch_size > 0 && (args.has(&NUM_BUCKETS) || args.has(&BUCKET_SIZE)) && !args.has(&QUIET) {
        terminal::say(
            args.command.name,
            format_args!(
                "{bands} bands of {rows} aim at similarity {aim:.2}, but pairs are verified at {THRESHOLD} {threshold}; \
                 {PRESET} duplodocus links them unverified"
            ),
        );
    }
}

pub fn explain(recipe: &MinHash) -> Result<()> {
    let MinHash { num_buckets: bands, bucket_size: rows, threshold, sketch_size, .. } = *recipe;
    let mut text = String::new();
    for (name, value) in serde_json::to_value(recipe)?.as_object().into_iter().flatten() {
        text += &format!("{:17} {}\n", name.replace('_', "-"), value.to_string().trim_matches('"'));
    }
    text += "\nThe chance, for one pair of documents:\n\nsimilarity  shares a band  passes the sketch  is linked\n";
    let percent = |chance: f64| if chance < 1e-4 { format!("{chance:.0e}") } else { format!("{:.2}%", 100.0 * chance) };
    let passes = |similarity| if sketch_size == 0 { 1.0 } else { pass_probability(similarity, threshold, sketch_size) };
    // Sharing a band makes passing likelier, so the product is a little low and the minimum a bound.
    for similarity in (6..20).map(|step| f64::from(step) / 20.0) {
        let (band, pass) = (match_probability(similarity, bands, rows), passes(similarity));
        text +=
            &format!("{similarity:10.2}  {:>13}  {:>17}  {:>9}\n", percent(band), percent(pass), percent(band * pass));
    }
    let (below, above) = (threshold - 0.1, (threshold + 0.1).min(1.0));
    let wrong = match_probability(below, bands, rows).min(passes(below));
    let missed = 1.0 - match_probability(above, bands, rows) * passes(above);
    text += &format!("\nOdds of error: a pair at {below:.2} is linked at most {} of the time, ", percent(wrong));
    text += &format!("and one at {above:.2} is missed {}.\n", percent(missed));
    if recipe.linkage == Linkage::Transitive {
        text += "Links are followed in chains, so a removed document may be unlike the one that is kept.\n";
    }
    cli::print(text.as_bytes())
}

#[derive(Default)]
struct Scratch {
    tokenizer: Tokens,
    tokens: Vec<u64>,
    shingles: Vec<u64>,
    minima: Minima,
}

fn run(args: &Args) -> Result<()> {
    let recipe = recipe(args)?;
    if args.has(&EXPLAIN) {
        return explain(&recipe);
    }
    if !cli::in_plan() {
        notice(args, &recipe);
    }
    let ngrams = Ngrams::new(recipe.ngram_size, recipe.permutation_seed);
    let hasher = MinHasher::new(recipe.minima(), recipe.permutation_seed);
    keys::write_stream(args, &Recipe::MinHash(recipe.clone()), |scratch: &mut Scratch, text, words| {
        let Scratch { tokenizer, tokens, shingles, minima } = scratch;
        tokenizer.hash(recipe.tokenizer, text, tokens);
        if tokens.is_empty() {
            tokens.push(xxhash_rust::xxh3::xxh3_64(text));
        }
        shingles.clear();
        ngrams.hash(tokens, shingles);
        let minima = hasher.minima(shingles, minima);
        banding::band_keys(minima, recipe.num_buckets, recipe.bucket_size, words);
        banding::sketch(&minima[..recipe.sketch_size], words);
    })
}
