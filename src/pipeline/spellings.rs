//! The command lines of duplodocus and BFF, put into our own flags. Nothing else knows of them.

use std::ffi::OsString;
use std::path::Path;

use serde::Deserialize;

use super::flags::{DELETE_INPUTS, STATE};
use crate::cli::flags::{Args, Flag};
use crate::cli::terminal;
use crate::error::{Context, Error, Result, misuse};
use crate::job::flags::{ANNOTATE_KEY, NO_UPDATE, OUTPUT_DIR, QUIET};
use crate::tools::apply_clusters::{ANNOTATE, REMOVE_DUPLICATES};
use crate::tools::bloom_filter::{LOAD_FILTER, REMOVE_TYPE, SAVE_FILTER, SYSREQ};
use crate::tools::minhash_sig::{BUCKET_SIZE, NGRAM_SIZE, NUM_BUCKETS, PERMUTATION_SEED, TOKENIZER};

const INPUT_DIR: Flag = Flag::value("input-dir", "DIR", "An input.");
pub const FOLDERS: &[Flag] = &[INPUT_DIR];

const UNNEEDED: &str = "Accepted, and not needed.";
const CONFIG: Flag = Flag::value("config", "FILE", "Take settings from a YAML file. Flags override it.");
const DELETE_WHILE_CLEANING: Flag = Flag::value("delete-while-cleaning", "true|false", "--delete-inputs.");
const NO_ANNOTATE: Flag =
    Flag::switch("no-annotate", "Do not annotate, whatever else says so; also spelled --annotate false.");
pub const DUPLODOCUS_EXACT: &[Flag] = &[Flag::value("num-bins", "N", UNNEEDED)];
pub const DUPLODOCUS_FUZZY: &[Flag] = &[
    CONFIG,
    DELETE_WHILE_CLEANING,
    NO_ANNOTATE,
    Flag::value("num-docs", "N", UNNEEDED),
    Flag::value("max-lines-per-path", "N", UNNEEDED),
    Flag::value("num-sig-chunks", "N", UNNEEDED),
];

const INPUTS: Flag = Flag::value("inputs", "INPUT", "An input.");
const OUTPUT_DIRECTORY: Flag = Flag::value("output-directory", "DIR", "--output-dir.");
const FILTER_FILE: Flag =
    Flag::value("bloom-filter-file", "FILE", "Load FILE if it exists, and save the filter to it.");
const NO_UPDATE_FILTER: Flag =
    Flag::switch("no-update-bloom-filter", "--no-update; the file must exist, and is left alone.");
const NO_SAVE_FILTER: Flag = Flag::switch("no-save-bloom-filter", "The file must exist, and is left alone.");
const NO_PROGRESS_BAR: Flag = Flag::switch("no-progress-bar", "--quiet.");
pub const SHARD_NUM: Flag = Flag::value(
    "shard-num",
    "I",
    "Take only every Nth input file, from the Ith (from 0). Shards do not see each other.",
);
const NUM_SHARDS: Flag = Flag::value("num-shards", "N", "The N of --shard-num.");
const TOTAL_SHARDS: Flag = Flag::value("total-shards", "N", "--num-shards.");
pub const BFF: &[Flag] = &[
    INPUTS,
    OUTPUT_DIRECTORY,
    FILTER_FILE,
    NO_UPDATE_FILTER,
    NO_SAVE_FILTER,
    NO_PROGRESS_BAR,
    SHARD_NUM,
    NUM_SHARDS,
    TOTAL_SHARDS,
    Flag::value("num-hashers", "N", UNNEEDED),
];

/// Rewrites what our parser could not take: their subcommands, and `--annotate` with a value.
pub fn respell(mut words: Vec<OsString>) -> Vec<OsString> {
    let theirs = [("exact-dedup-memory", "exact"), ("minhash-memory", "fuzzy"), ("bff", "bloom")];
    let names_inputs = words.iter().any(|word| word.as_encoded_bytes().starts_with(b"--input"));
    for (their, our) in theirs {
        match &words[..] {
            [first, ..] if first == their => words[0] = our.into(),
            [first, second, ..] if first == our && second == their && names_inputs => drop(words.remove(1)),
            _ => {}
        }
    }
    if matches!(&words[..], [first, second, third, ..] if first == "bloom" && second == "sysreq" && third == "--expected-ngram-count")
    {
        words[1] = SYSREQ.to_string().into();
    }
    let mut index = 1;
    while words.first().is_some_and(|first| first == "fuzzy") && words.get(index).is_some_and(|word| word != "--") {
        let joined = words[index].to_str().and_then(|word| word.strip_prefix("--annotate="));
        let next = words.get(index + 1).filter(|_| words[index] == "--annotate").and_then(|word| word.to_str());
        if let Some(on) = joined.or(next).and_then(|value| value.parse().ok()) {
            let last = index + usize::from(joined.is_none());
            words.splice(index..=last, [if on { ANNOTATE } else { NO_ANNOTATE }.to_string().into()]);
        }
        index += 1;
    }
    words
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    minhash_params: Option<MinHashParams>,
    eng_params: Option<serde::de::IgnoredAny>,
    output_params: Option<OutputParams>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct MinHashParams {
    num_buckets: Option<u64>,
    bucket_size: Option<u64>,
    ngram_size: Option<u64>,
    permutation_seed: Option<u64>,
    tokenizer: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct OutputParams {
    annotate: Option<bool>,
    annotate_key: Option<String>,
    remove_duplicates: Option<bool>,
    delete_while_cleaning: Option<bool>,
}

/// The flags that a YAML file stands for.
fn config(path: &Path, args: &Args) -> Result<Vec<(Flag, OsString)>> {
    let text = std::fs::read_to_string(path).at(path.display())?;
    let config: Option<Config> =
        serde_yaml_ng::from_str(text.trim_start_matches('\u{feff}')).map_err(Error::usage).at(path.display())?;
    let Config { minhash_params, output_params, eng_params: _ } = config.unwrap_or_default();
    let (minhash, output) = (minhash_params.unwrap_or_default(), output_params.unwrap_or_default());
    let number = |value: Option<u64>| value.map(|value| value.to_string());
    // There, a key alone does not turn annotation on.
    let annotate = output.annotate == Some(true) || args.has(&ANNOTATE);
    let flags = [
        (NUM_BUCKETS, number(minhash.num_buckets)),
        (BUCKET_SIZE, number(minhash.bucket_size)),
        (NGRAM_SIZE, number(minhash.ngram_size)),
        (PERMUTATION_SEED, number(minhash.permutation_seed)),
        (TOKENIZER, minhash.tokenizer),
        (ANNOTATE, annotate.then(String::new)),
        (ANNOTATE_KEY, output.annotate_key.filter(|_| annotate)),
        (REMOVE_DUPLICATES, output.remove_duplicates.map(|on| on.to_string())),
        (DELETE_WHILE_CLEANING, output.delete_while_cleaning.map(|on| on.to_string())),
    ];
    Ok(flags.into_iter().filter_map(|(flag, value)| Some((flag, value?.into()))).collect())
}

/// The same command line in our own flags.
pub fn translate(given: &Args) -> Result<Args> {
    let mut args = given.clone();
    if let Some(path) = given.path(&CONFIG) {
        args.given.splice(..0, config(path, given)?);
    }
    let inputs = given.all(&INPUT_DIR).chain(given.all(&INPUTS));
    args.operands.splice(..0, inputs.map(OsString::from));
    let renamed = [
        (OUTPUT_DIRECTORY, OUTPUT_DIR),
        (NO_UPDATE_FILTER, NO_UPDATE),
        (NO_PROGRESS_BAR, QUIET),
        (TOTAL_SHARDS, NUM_SHARDS),
    ];
    let values =
        [(TOKENIZER, "cl100k_base", "cl100k"), (TOKENIZER, "p50k_base", "p50k"), (REMOVE_TYPE, "old-both", "both")];
    for (flag, value) in &mut args.given {
        *flag = renamed.iter().find(|(their, _)| their.long == flag.long).map_or(*flag, |&(_, our)| our);
        if let Some((.., our)) = values.iter().find(|(named, their, _)| named.long == flag.long && value == their) {
            *value = our.into();
        }
    }
    if args.has(&NO_ANNOTATE) {
        args.remove(&ANNOTATE);
        args.remove(&ANNOTATE_KEY);
    }
    if args.parsed(&DELETE_WHILE_CLEANING)? == Some(true) {
        args.given.push((DELETE_INPUTS, OsString::new()));
    }
    if let Some(path) = given.path(&FILTER_FILE) {
        [LOAD_FILTER, SAVE_FILTER, STATE].iter().try_for_each(|&ours| given.at_most_one(&[FILTER_FILE, ours]))?;
        let saves = !args.has(&NO_UPDATE) && !args.has(&NO_SAVE_FILTER);
        let loads = !saves || path.exists();
        if !loads && terminal::is_watched() && !args.has(&QUIET) {
            terminal::say(
                args.command.name,
                format_args!("{} does not exist, so the filter starts empty", path.display()),
            );
        }
        args.given.extend(
            [(loads, LOAD_FILTER), (saves, SAVE_FILTER)]
                .into_iter()
                .filter(|&(on, _)| on)
                .map(|(_, flag)| (flag, path.into())),
        );
    }
    Ok(args)
}

/// BFF's shard of the input files, as its number and their count.
pub fn shard(args: &Args) -> Result<Option<(usize, usize)>> {
    let count = args.number(&NUM_SHARDS, 1..=1_000_000)?.unwrap_or(1);
    let index = args.number(&SHARD_NUM, 0..=count - 1)?.unwrap_or(0);
    if count == 1 {
        return Ok(None);
    }
    if args.has(&STATE) {
        misuse!("{NUM_SHARDS} and {STATE} cannot be used together");
    }
    if !args.has(&QUIET) {
        terminal::say(
            args.command.name,
            format_args!(
                "this is shard {index} of {count}; shards do not see each other, so text repeated across them stays"
            ),
        );
    }
    Ok(Some((index, count)))
}
