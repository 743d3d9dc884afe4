//! Reads key, edge and cluster streams: `#` lines in order, records on all threads.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{PoisonError, RwLock};

use super::Job;
use super::inputs::Content;
use crate::error::{Context, Error, Result, fail};
use crate::format::catalog::{Catalog, Kind};
use crate::io::batches::{Batch, Steps};
use crate::io::blocks::{Block, Input};

/// What to do with a stream's records.
pub trait Consumer: Send {
    /// Takes the rows of a run of records, in stream order.
    fn rows(&mut self, catalog: &Catalog, rows: &[u64]) -> Result<()>;

    /// Takes a line of input that has no header at all.
    fn headerless(&mut self, catalog: &Catalog, _line: &[u8]) -> Result<()> {
        Err(catalog.stray())
    }
}

impl<F: FnMut(&Catalog, &[u64]) -> Result<()> + Send> Consumer for F {
    fn rows(&mut self, catalog: &Catalog, rows: &[u64]) -> Result<()> {
        self(catalog, rows)
    }
}

/// The lines that are not blank.
fn lines(block: &Block) -> impl Iterator<Item = (u64, &[u8])> {
    block
        .numbered()
        .map(|(number, line)| (number, line.strip_suffix(b"\r").unwrap_or(line)))
        .filter(|(_, line)| !line.trim_ascii_start().is_empty())
}

/// Places an error. In a last line that has no end, the true cause is that the stream was cut.
fn place(error: Error, input: &Input, block: &Block, line: u64) -> Error {
    if block.unterminated && line + 1 == block.first_line + block.line_count() as u64 {
        return Catalog::cut_short(input);
    }
    error.at(format_args!("{input}:{line}"))
}

/// Reads whole streams into `catalog`. `parse` appends the row of one record.
pub fn read(
    job: &Job,
    inputs: &[Input],
    kind: Kind,
    catalog: &mut Catalog,
    parse: impl Fn(&Catalog, &[u8], &mut Vec<u64>) -> Result<()> + Sync,
    consumer: &mut impl Consumer,
) -> Result<()> {
    let (catalog, consumer) = (RwLock::new(catalog), std::sync::Mutex::new(consumer));
    let view = || catalog.read().unwrap_or_else(PoisonError::into_inner);
    let (mut headerless, mut begun) = (false, false);
    let steps = Steps::default()
        .in_order(|Batch { block, data: (skip, _), .. }: &mut Batch<(bool, Vec<u64>)>| {
            let input = &inputs[block.file];
            let mut open = view().is_open();
            begun &= block.number > 0;
            for (number, line) in lines(block) {
                if line[0] == b'#' && !headerless {
                    let mut catalog = catalog.write().unwrap_or_else(PoisonError::into_inner);
                    catalog.absorb(line).map_err(|error| place(error, input, block, number))?;
                    open = catalog.is_open();
                } else if !open {
                    let catalog = view();
                    let taken = if catalog.has_header() {
                        Err(catalog.stray())
                    } else {
                        crate::io::lock(&consumer).headerless(&catalog, line)
                    };
                    taken.at(format_args!("{input}:{number}"))?;
                    headerless = true;
                }
                begun |= open || headerless;
            }
            *skip = headerless;
            let planned = input.path.is_none() && crate::cli::in_plan();
            match block.end {
                Some(_) if planned && (open || !begun) => Err(Error::explained()),
                Some(_) if open || (block.unterminated && !begun) => Err(Catalog::cut_short(input)),
                Some(_) if !begun => {
                    fail!("{input} is empty, but {kind} was expected; the command that wrote it probably failed")
                }
                _ => Ok(()),
            }
        })
        .parallel(|(), Batch { block, data: (skip, rows), .. }| {
            let (catalog, mut records) = (view(), 0);
            rows.clear();
            for (number, line) in lines(block).filter(|(_, line)| !*skip && line[0] != b'#') {
                parse(&catalog, line, rows).map_err(|error| place(error, &inputs[block.file], block, number))?;
                records += 1;
            }
            job.records.fetch_add(records, Relaxed);
            Ok(())
        })
        .in_order(|batch| match &batch.data.1[..] {
            [] => Ok(()),
            rows => {
                let catalog = view();
                crate::io::lock(&consumer).rows(&catalog, rows)
            }
        });
    job.read(inputs, Content::Stream(kind), steps)?;
    view().check_parts()
}
