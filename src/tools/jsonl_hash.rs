//! jsonl-hash: one exact key for each document.

use crate::cli::flags::{Args, Command, Flag};
use crate::error::{Result, misuse};
use crate::format::json::Key;
use crate::format::key::KeyScratch;
use crate::format::recipe::{Recipe, exact_hash, exact_hash_json, push_exact_key};
use crate::format::splice::splice;
use crate::io::batches::{Batch, Steps};
use crate::job::flags::{
    ANNOTATE_KEY, GENERAL, HASH_KEY, KEEP, NAME, ON_ERROR, OUTPUT_DIR, PART, RECORD_OUTPUT, TEXT_KEY, annotate_key,
    document_field,
};
use crate::job::inputs::Content;
use crate::job::records::Selector;
use crate::job::{Job, keys};

pub const HASH_BITS: Flag = Flag::value("hash-bits", "128|64", "The width of the XXH3 hash (default 128).");

pub static COMMAND: Command = Command {
    name: "jsonl-hash",
    summary: "print one exact key for each document",
    operands: "[OPTION]... [INPUT]...",
    groups: &[
        ("Key", &[&[TEXT_KEY, HASH_KEY, HASH_BITS, KEEP, ON_ERROR]]),
        ("Output", &[&[ANNOTATE_KEY], RECORD_OUTPUT, &[NAME, PART]]),
        ("General", &[GENERAL]),
    ],
    run,
};

pub fn hash_bits(args: &Args) -> Result<usize> {
    match args.parsed(&HASH_BITS)?.unwrap_or(128) {
        bits @ (64 | 128) => Ok(bits),
        _ => misuse!("{HASH_BITS} must be 128 or 64"),
    }
}

fn run(args: &Args) -> Result<()> {
    let hash_bits = hash_bits(args)?;
    let selector = Selector::from(document_field(args)?);
    args.needs(&OUTPUT_DIR, &ANNOTATE_KEY)?;
    args.at_most_one(&[KEEP, ANNOTATE_KEY])?;
    if let Some(key) = annotate_key(args, &selector.field)? {
        return annotate(args, &selector, &key, hash_bits);
    }
    keys::write_stream(args, &Recipe::Exact { hash_bits }, |(), key, words| {
        push_exact_key(exact_hash(key, hash_bits), hash_bits, words);
    })
}

/// Prints the documents with their hashes added.
fn annotate(args: &Args, selector: &Selector, key: &Key, hash_bits: usize) -> Result<()> {
    let mut job = Job::new(args, Content::Documents)?;
    let destination = job.destination()?;
    let steps = Steps::default().parallel(|scratch: &mut KeyScratch, Batch { block, out, data: () }| {
        job.each_record(selector, block, scratch, |record| {
            match record.key.map(|text| exact_hash_json(exact_hash(text, hash_bits), hash_bits)) {
                Some(hash) => splice(record.bytes, key, hash.as_bytes(), out)?,
                None => out.extend_from_slice(record.bytes),
            }
            out.push(b'\n');
            Ok(())
        })
    });
    job.run(destination.attach(steps))?;
    job.close_destination(destination)?;
    job.commit(serde_json::json!({}), "hashes added")
}
