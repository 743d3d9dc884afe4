//! `dedupipe report`: one HTML page that shows what a run removed.

mod diff;
mod examples;
mod gather;
mod html;
mod measure;
mod page;
mod texts;

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use indicatif::HumanCount;
use serde_json::json;

use crate::cli::flags::{Args, Command, Flag};
use crate::error::{Result, fail, misuse};
use crate::format::catalog::{Catalog, Kind};
use crate::job::Job;
use crate::job::clusters::{self, CLUSTERS, locate};
use crate::job::flags::{self, MAX_LINE_BYTES, OUTPUT, QUIET, THREADS};
use crate::job::inputs::{Content, Identity};
use examples::Examples;
use gather::Tally;
use texts::Texts;

const ROOT: Flag =
    Flag { help: "Where the documents are, if their keys were made with --root (default: here).", ..flags::ROOT };

pub static COMMAND: Command = Command {
    name: "dedupipe report",
    summary: "show what a run removed, as one HTML page",
    operands: "--clusters FILE [OPTION]...",
    groups: &[("Report", &[&[CLUSTERS, OUTPUT, ROOT]]), ("General", &[&[THREADS, QUIET, MAX_LINE_BYTES]])],
    run,
};

/// The job cannot guard the sources as it does its inputs: only the stream tells which they are.
fn protect_sources(args: &Args, catalog: &Catalog, root: &Path) -> Result<()> {
    let path = args.path(&OUTPUT).filter(|path| *path != "-").unwrap_or("/dev/stdout".as_ref());
    let Some(output) = Identity::of(path).ok().filter(|_| path.is_file()) else { return Ok(()) };
    match catalog.sources().values().find(|source| Identity::of(&locate(source, root)).ok() == Some(output)) {
        Some(source) => fail!("{}: refusing to write the report on top of a source of the clusters", source.path),
        None => Ok(()),
    }
}

fn run(args: &Args) -> Result<()> {
    if let Some(operand) = args.operands.first() {
        misuse!("unexpected {}: the stream given to {CLUSTERS} names the documents", operand.display());
    }
    if !args.has(&CLUSTERS) {
        misuse!("{CLUSTERS} is required");
    }
    let args = &Args { operands: args.all(&CLUSTERS).map(Into::into).collect(), ..args.clone() };
    let root = args.path(&ROOT).unwrap_or("".as_ref());
    let mut job = Job::new(args, Content::Stream(Kind::Clusters))?;
    let output = job.output()?;

    let mut tally = Tally::default();
    let catalog = clusters::read(&job, job.inputs(), |_, member| {
        tally.add(member);
        Ok(())
    })?;
    protect_sources(args, &catalog, root)?;

    let basis = tally.basis(&catalog)?;
    let (candidates, largest) = (tally.candidates(basis), tally.largest());
    let pairs = candidates.iter().flat_map(|member| [member.kept, member.document]);
    let texts = Texts::read(&job, &catalog, root, pairs.chain(largest.iter().map(|member| member.kept)))?;
    let examples = Examples::choose(&catalog.header()?.recipe, basis, &candidates, &texts)?;
    let page = page::Report { catalog: &catalog, tally: &tally, basis, examples: &examples, texts: &texts }.render()?;

    output.writer().put(|out| out.extend_from_slice(page.as_bytes()))?;
    job.close(output)?;
    job.records.store(tally.clusters + tally.removed, Relaxed);
    let (removed, clusters) = (HumanCount(tally.removed), HumanCount(tally.clusters));
    job.commit(json!({}), format_args!("reported {removed} duplicates in {clusters} clusters"))
}
