//! Writes a key stream: all that jsonl-hash and minhash-sig have in common.

use std::sync::atomic::Ordering::Relaxed;

use super::Job;
use super::flags::{KEEP, OnError, ROOT, document_field, text_key};
use super::inputs::Content;
use super::records::Selector;
use crate::cli::flags::Args;
use crate::error::Result;
use crate::format::catalog::{END_MARK, Header, Kind, Source, write_checksum};
use crate::format::json::Decoded;
use crate::format::key::KeyScratch;
use crate::format::rank::Keep;
use crate::format::recipe::Recipe;
use crate::format::records::{write_id, write_keys};
use crate::io::batches::{Batch, Steps};
use crate::io::blocks::Checksum;

#[derive(Default)]
struct Scratch<S> {
    key: KeyScratch,
    rank: Decoded,
    words: Vec<u64>,
    own: S,
}

/// Runs the whole filter. `keys` appends a document's keys and sketch, given the bytes it is compared by.
pub fn write_stream<S: Default>(
    args: &Args,
    recipe: &Recipe,
    keys: impl Fn(&mut S, &[u8], &mut Vec<u64>) + Sync,
) -> Result<()> {
    let (selector, text_key) = (Selector::from(document_field(args)?), text_key(args)?);
    let keep: Keep = args.parsed(&KEEP)?.unwrap_or_default();
    let mut job = Job::new(args, Content::Documents)?;
    job.partial |= crate::cli::in_plan();
    let labels: Vec<String> =
        job.listing.inputs.iter().map(|input| job.listing.label(args, input)).collect::<Result<_>>()?;
    let list = xxhash_rust::xxh3::xxh3_64(labels.join("\n").as_bytes());
    let output = job.output()?;
    let mut header = Vec::new();
    Header::new(Kind::Keys, recipe.clone(), keep.clone(), list, labels.len(), job.common.part).write(&mut header);
    let compression = output.writer().compression();
    // At once, so that a failure reaches the next command as a stream without an end.
    compression.pack(&mut header).and_then(|()| output.writer().write_packed(&header))?;

    let steps = Steps::default().parallel(|scratch: &mut Scratch<S>, Batch { block, out, data: () }| {
        let place = job.listing.own.start + block.file;
        if block.number == 0 {
            let source = Source {
                place: place as u64,
                path: labels[place].clone(),
                field: selector.field.clone(),
                rooted: args.has(&ROOT) && job.listing.inputs[place].path.is_some(),
                drop_bad: job.common.on_error == OnError::Drop,
                reference: false,
                checksum: Checksum::default(),
            };
            source.write(out);
        }
        job.each_record(&selector, block, &mut scratch.key, |record| {
            if let Some(key) = record.key {
                scratch.words.clear();
                keys(&mut scratch.own, key, &mut scratch.words);
                keep.rank(record.bytes, &text_key, &mut scratch.rank, &mut scratch.words)?;
                write_id(&labels[place], record.line, out);
                write_keys(recipe, &scratch.words, out);
            }
            Ok(())
        })?;
        block.end.iter().for_each(|checksum| write_checksum(checksum, out));
        Ok(())
    });
    job.run(output.attach(steps))?;
    output.writer().put(|out| out.extend(END_MARK.bytes()))?;
    job.close(output)?;
    job.removed.store(0, Relaxed);
    let files = job.inputs().len();
    job.commit(serde_json::json!({}), format_args!("keys for {files} file{}", if files == 1 { "" } else { "s" }))
}
