//! line-dedupe: prints each line whose key has not been seen.

use std::sync::atomic::Ordering::Relaxed;

use serde_json::json;
use xxhash_rust::xxh3::xxh3_128;

use crate::algo::seen::{Key, SeenSet};
use crate::cli::flags::{Args, Command, Flag};
use crate::error::Result;
use crate::format::key::KeyScratch;
use crate::format::saved::{load_table, save_table};
use crate::io::batches::{Batch, Steps};
use crate::job::Job;
use crate::job::flags::{GENERAL, LINE_KEY, MEMORY_LIMIT, NO_UPDATE, PREVIOUS, RECORD_OUTPUT};
use crate::job::records::{Selector, Span};

pub const LOAD_TABLE: Flag =
    Flag::value("load-table", "FILE", "Start from the table saved in FILE; /dev/null means none.");
pub const SAVE_TABLE: Flag = Flag::value("save-table", "FILE", "Save the table to FILE, once the output is on disk.");

pub static COMMAND: Command = Command {
    name: "line-dedupe",
    summary: "print each line whose key has not been seen",
    operands: "[OPTION]... [INPUT]...",
    groups: &[
        ("Key", &[LINE_KEY]),
        ("Table", &[&[PREVIOUS, LOAD_TABLE, SAVE_TABLE, NO_UPDATE, MEMORY_LIMIT]]),
        ("Output", &[RECORD_OUTPUT]),
        ("General", &[GENERAL]),
    ],
    run,
};

#[derive(Default)]
struct Lines {
    spans: Vec<Span>,
    keys: Vec<Key>,
    /// The indexes in `spans` of records that have no key, and are kept.
    keyless: Vec<usize>,
    new: Vec<bool>,
}

impl Lines {
    /// Leaves only the spans that are kept, and gives the number of the others.
    fn sift(&mut self) -> usize {
        if !self.keyless.is_empty() {
            let (mut keyless, mut new) = (self.keyless.iter().peekable(), self.new.iter());
            self.new = (0..self.spans.len())
                .map(|index| keyless.next_if_eq(&&index).is_some() || new.next() == Some(&true))
                .collect();
        }
        let mut kept = 0;
        for (index, &new) in self.new.iter().enumerate() {
            self.spans[kept] = self.spans[index];
            kept += usize::from(new);
        }
        self.spans.drain(kept..).len()
    }
}

fn run(args: &Args) -> Result<()> {
    let selector = Selector::for_lines(args)?;
    let mut job = Job::new(args, selector.content())?;
    let previous = job.other_inputs(&PREVIOUS, selector.content())?;
    let loaded = job.saved_input(&LOAD_TABLE)?;
    let (destination, state) = job.destination_and_state(&SAVE_TABLE, loaded)?;
    let mut table = SeenSet::new(job.common.memory_limit())?;
    loaded.map(|path| load_table(path, &selector, &mut table)).transpose()?;

    let hash_previous = |scratch: &mut KeyScratch, Batch { block, data: Lines { keys, .. }, .. }: &mut Batch<Lines>| {
        keys.clear();
        let scanned = job.scan(&previous[block.file], job.common.on_error, &selector, block, scratch, |record| {
            keys.extend(record.key.map(|key| Key::new(xxh3_128(key))));
            Ok(())
        });
        scanned.map(drop)
    };
    let steps =
        Steps::default().parallel(hash_previous).in_order(|batch| table.insert(&batch.data.keys, &mut batch.data.new));
    job.read(&previous, selector.content(), steps)?;

    let steps = Steps::default().parallel(|scratch: &mut KeyScratch, Batch { block, data, .. }: &mut Batch<Lines>| {
        let (Lines { spans, keys, keyless, .. }, text) = (data, block.text());
        spans.clear();
        keys.clear();
        keyless.clear();
        job.each_record(&selector, block, scratch, |record| {
            match record.key {
                Some(key) => keys.push(Key::new(xxh3_128(key))),
                None => keyless.push(spans.len()),
            }
            spans.push(Span::of(record.bytes, text));
            Ok(())
        })
    });
    let steps = if args.has(&NO_UPDATE) {
        steps.parallel(|_, batch| {
            table.look_up(&batch.data.keys, &mut batch.data.new);
            Ok(())
        })
    } else {
        steps.in_order(|batch| table.insert(&batch.data.keys, &mut batch.data.new))
    };
    let steps = steps.parallel(|_, Batch { block, out, data }| {
        job.removed.fetch_add(data.sift() as u64, Relaxed);
        let text = block.text();
        data.spans.iter().for_each(|span| span.write(text, out));
        Ok(())
    });
    job.run(destination.attach(steps))?;

    job.close_destination(destination)?;
    if let Some(state) = state {
        save_table(&table, &selector, &mut state.writer())?;
        job.close(state)?;
    }
    job.commit_removal(json!({ "table_keys": table.keys(), "table_bytes": table.bytes() }))
}
