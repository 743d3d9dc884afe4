//! line-dedupe: prints each line whose key has not been seen.

use std::sync::atomic::Ordering::Relaxed;

use serde_json::json;
use xxhash_rust::xxh3::xxh3_128;

use crate::algo::seen::{Queries, SeenSet};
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
    queries: Queries,
}

impl Lines {
    /// Leaves only the spans that are kept, and gives the number of the others.
    fn sift(&mut self) -> usize {
        let mut kept = 0;
        for (index, &new) in self.queries.new.iter().enumerate() {
            self.spans[kept] = self.spans[index];
            kept += usize::from(new);
        }
        self.spans.drain(kept..).len()
    }
}

/// Adds the batches' keys to the table. Each slice of it is a step, so that several threads can.
fn inserting<'a>(
    steps: Steps<'a, KeyScratch, Lines>,
    table: &'a mut SeenSet,
    threads: usize,
) -> Steps<'a, KeyScratch, Lines> {
    table
        .slices(threads)
        .fold(steps, |steps, mut slice| steps.in_order(move |batch| slice.insert(&mut batch.data.queries)))
}

fn run(args: &Args) -> Result<()> {
    let selector = Selector::for_lines(args)?;
    let mut job = Job::new(args, selector.content())?;
    let previous = job.other_inputs(&PREVIOUS, selector.content())?;
    let loaded = job.saved_input(&LOAD_TABLE)?;
    let (destination, state) = job.destination_and_state(&SAVE_TABLE, loaded)?;
    let mut table = SeenSet::new(job.common.memory_limit())?;
    loaded.map(|path| load_table(path, &selector, &mut table)).transpose()?;

    let steps = Steps::default().parallel(|scratch, Batch { block, data: Lines { queries, .. }, .. }| {
        queries.clear();
        let scanned = job.scan(&previous[block.file], job.common.on_error, &selector, block, scratch, |record| {
            queries.push(record.key.map(xxh3_128));
            Ok(())
        });
        scanned.map(drop)
    });
    job.read(&previous, selector.content(), inserting(steps, &mut table, job.common.threads))?;

    let steps = Steps::default().parallel(|scratch, Batch { block, data: Lines { spans, queries }, .. }| {
        let text = block.text();
        spans.clear();
        queries.clear();
        job.each_record(&selector, block, scratch, |record| {
            queries.push(record.key.map(xxh3_128));
            spans.push(Span::of(record.bytes, text));
            Ok(())
        })
    });
    let steps = if args.has(&NO_UPDATE) {
        steps.parallel(|_, batch| {
            table.look_up(&mut batch.data.queries);
            Ok(())
        })
    } else {
        inserting(steps, &mut table, job.common.threads)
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
