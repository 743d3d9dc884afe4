//! The three document pipelines: their flags, and the choice between one pass and the key route.

use serde_json::{Value, json};

use super::documents::run;
use super::executor::Executor;
use super::flags::{CRAWL_ID, DELETE_INPUTS, INCREMENTAL, REPORT, RUNNING, SPLITTING, STATE, TASKS};
use super::sources::{self, Sources};
use super::spellings;
use super::stages::Sink;
use crate::cli::flags::{Args, Command, Flag};
use crate::error::{Result, fail, misuse};
use crate::format::rank::Keep;
use crate::format::recipe::{Linkage, Recipe};
use crate::io::batches::{Batch, Steps};
use crate::io::blocks::Input;
use crate::job::Job;
use crate::job::flags::{
    Common, GENERAL, HASH_KEY, KEEP, MEMORY, NO_UPDATE, ON_ERROR, OUTPUT_DIR, PREVIOUS, RECORD_OUTPUT, TEMP_DIR,
    TEXT_KEY, annotate_key, document_field,
};
use crate::job::inputs::Content;
use crate::tools::apply_clusters::{self, REMOVED, VERDICTS};
use crate::tools::bloom_filter::{self, LOAD_FILTER, SAVE_FILTER};
use crate::tools::jsonl_hash::{self, HASH_BITS};
use crate::tools::line_dedupe::{self, LOAD_TABLE, SAVE_TABLE};
use crate::tools::lsh_edges::REFERENCE;
use crate::tools::minhash_sig;
use crate::tools::uf_cluster::LINKAGE;

const OPERANDS: &str = "[OPTION]... INPUT... -o DIR";

pub static EXACT: Command = Command {
    name: "dedupipe exact",
    summary: "remove documents whose text, or other key, is the same",
    operands: OPERANDS,
    groups: &[
        ("Key", &[&[TEXT_KEY, HASH_KEY, HASH_BITS, KEEP, ON_ERROR]]),
        ("Output", &[RECORD_OUTPUT, VERDICTS, &[REPORT]]),
        ("Earlier data", &[INCREMENTAL, &[REFERENCE, PREVIOUS, LOAD_TABLE, SAVE_TABLE, NO_UPDATE]]),
        ("Running", &[RUNNING, SPLITTING, &[MEMORY, TEMP_DIR]]),
        ("The flags of duplodocus", &[spellings::FOLDERS, spellings::DUPLODOCUS_EXACT]),
        ("General", &[GENERAL]),
    ],
    run: |args| run(args, Mode::Exact),
};

pub static FUZZY: Command = Command {
    name: "dedupipe fuzzy",
    summary: "remove documents that are nearly the same, by MinHash",
    operands: OPERANDS,
    groups: &[
        ("Recipe", &[minhash_sig::RECIPE, &[LINKAGE]]),
        ("Documents", &[&[TEXT_KEY, KEEP, ON_ERROR]]),
        ("Output", &[RECORD_OUTPUT, VERDICTS, &[REPORT]]),
        ("Earlier data", &[INCREMENTAL, &[REFERENCE]]),
        ("Running", &[RUNNING, SPLITTING, &[MEMORY, TEMP_DIR]]),
        ("The flags of duplodocus", &[spellings::FOLDERS, spellings::DUPLODOCUS_FUZZY]),
        ("General", &[GENERAL]),
    ],
    run: |args| run(args, Mode::Fuzzy),
};

pub static BLOOM: Command = Command {
    name: "dedupipe bloom",
    summary: "remove repeated paragraphs and documents, by n-grams in a Bloom filter",
    operands: OPERANDS,
    groups: &[
        ("Repeats", &[bloom_filter::REPEATS]),
        ("Filter", &[bloom_filter::FILTER, INCREMENTAL]),
        ("Output", &[RECORD_OUTPUT]),
        ("Running", &[RUNNING, &[TASKS, TEMP_DIR]]),
        ("The flags of BFF", &[spellings::FOLDERS, spellings::BFF]),
        ("General", &[GENERAL]),
    ],
    run: |args| run(args, Mode::Bloom),
};

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Exact,
    Fuzzy,
    Bloom,
}

/// Flags of exact that only the one pass has, and those that only the key route has.
const TABLE_FLAGS: [Flag; 4] = [PREVIOUS, LOAD_TABLE, SAVE_TABLE, NO_UPDATE];
const KEY_FLAGS: &[&[Flag]] = &[VERDICTS, SPLITTING, &[HASH_BITS, KEEP, REPORT, STATE, REFERENCE]];

/// Checks every flag, and gives the settings that a state is tied to.
pub fn settings(args: &Args, mode: Mode) -> Result<Value> {
    Common::parse(args)?;
    Executor::parse(args)?;
    args.parsed::<Keep>(&KEEP)?;
    args.choice::<Linkage>(&LINKAGE)?;
    let (field, verdicts) = (document_field(args)?, apply_clusters::Options::parse(args)?);
    annotate_key(args, &field)?;
    args.needs(&CRAWL_ID, &STATE)?;
    for flag in [LOAD_FILTER, SAVE_FILTER, DELETE_INPUTS, NO_UPDATE] {
        args.at_most_one(&[STATE, flag])?;
    }
    args.needs(&DELETE_INPUTS, &OUTPUT_DIR)?;
    if args.has(&DELETE_INPUTS) && (Sink::of(args).is_remote() || sources::are_remote(args)?) {
        misuse!("{DELETE_INPUTS} is for local files only");
    }
    if args.has(&REMOVED) && !verdicts.remove {
        misuse!("{REMOVED} would be empty: annotating removes nothing without --remove-duplicates true");
    }
    let mut settings = match mode {
        Mode::Exact => {
            for (table, key) in
                TABLE_FLAGS.iter().flat_map(|table| KEY_FLAGS.iter().copied().flatten().map(move |key| (table, key)))
            {
                args.at_most_one(&[*table, *key])?;
            }
            let mut settings = json!(Recipe::Exact { hash_bits: jsonl_hash::hash_bits(args)? });
            settings["hash_key"] = json!(args.parsed::<String>(&HASH_KEY)?);
            settings
        }
        Mode::Fuzzy => json!(Recipe::MinHash(minhash_sig::recipe(args)?)),
        Mode::Bloom => json!(bloom_filter::Options::parse(args)?.settings),
    };
    settings["pipeline"] = super::short_name(args.command).into();
    Ok(settings)
}

/// Whether one pass's table would fit, going by how many records the first blocks of some files have.
fn table_fits(job: &Job, sources: &Sources) -> bool {
    const BYTES_A_KEY: u64 = 16;
    let budget = job.common.memory_budget();
    // However well it compresses, a corpus has fewer distinct records than stored bytes.
    if sources.bytes().saturating_mul(BYTES_A_KEY) <= budget {
        return true;
    }
    let (mut lines, mut bytes) = (0, 1);
    for source in sources.files.iter().step_by(sources.files.len().div_ceil(16)) {
        let input = Input { path: Some(source.path.clone().into()), size: Some(source.size) };
        let count = |Batch { block, data: (), .. }: &mut Batch<()>| {
            (lines, bytes) = (lines + block.line_count() as u64, bytes + block.stored_bytes);
            if block.number < 3 { Ok(()) } else { fail!("enough") }
        };
        // A file that cannot be read yet adds nothing; one that is bad is reported by the run itself.
        let _ = job.read(&[input], Content::Lines, Steps::<(), ()>::default().in_order(count));
    }
    let records =
        if lines == 0 { sources.bytes() / 100 } else { (sources.bytes() as f64 * lines as f64 / bytes as f64) as u64 };
    2 * records * BYTES_A_KEY + (1 << 20) <= budget
}

/// How a run is done.
#[derive(Clone, Copy)]
pub enum Route {
    OnePass(&'static Command),
    /// Keys from this filter, edges, clusters, and a second pass.
    Keys(&'static Command),
}

pub fn route(mode: Mode, job: &Job, sources: &Sources, executor: &Executor) -> Route {
    let needs_table = TABLE_FLAGS.iter().any(|flag| job.args.has(flag));
    let needs_keys =
        !matches!(executor, Executor::Local) || KEY_FLAGS.iter().copied().flatten().any(|flag| job.args.has(flag));
    match mode {
        Mode::Bloom => Route::OnePass(&bloom_filter::COMMAND),
        Mode::Fuzzy => Route::Keys(&minhash_sig::COMMAND),
        Mode::Exact if needs_table || (!needs_keys && table_fits(job, sources)) => {
            Route::OnePass(&line_dedupe::COMMAND)
        }
        Mode::Exact => Route::Keys(&jsonl_hash::COMMAND),
    }
}
