//! shard-fifo: routes each line to one of N files, FIFOs or commands, by its key.

mod pipes;

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::algo::hash::shard_hash;
use crate::cli::flags::{Args, Command, Flag};
use crate::error::{Context, Error, Result, fail, misuse};
use crate::format::catalog::HEADER_MARK;
use crate::format::key::KeyScratch;
use crate::io::batches::{Batch, Steps};
use crate::io::encode::Writer;
use crate::io::staging::{Staging, parent};
use crate::job::Job;
use crate::job::flags::{COMPRESS, GENERAL, LINE_KEY};
use crate::job::output::compression_by_name;
use crate::job::records::{Selector, Span};
use pipes::Pipes;

pub const MAX_SHARDS: usize = 65_536;

const FIFO: Flag = Flag::switch("fifo", "Make each target a FIFO, unless it is one.");
pub const SUFFIX: Flag =
    Flag::value("suffix", "TEXT", "End each target's name with TEXT. An extension such as .zst compresses files.");
const FILTER: Flag = Flag::value(
    "filter",
    "COMMAND",
    "Start COMMAND in bash for each shard, with its lines as input and its name in $FILE.",
);
const OPEN_TIMEOUT: Flag =
    Flag::value("open-timeout", "SECONDS", "Fail if a FIFO has no reader after this long (default 60).");
const DONE: Flag = Flag::value("done", "FILE", "Remove FILE at the start, and make it once every shard is complete.");

pub static COMMAND: Command = Command {
    name: "shard-fifo",
    summary: "route each line to one of COUNT files, FIFOs or commands, by its key",
    operands: "[OPTION]... PREFIX COUNT [INPUT]...",
    groups: &[
        ("Key", &[LINE_KEY]),
        ("Targets", &[&[FIFO, SUFFIX, COMPRESS, FILTER, OPEN_TIMEOUT, DONE]]),
        ("General", &[GENERAL]),
    ],
    run,
};

/// A block's lines, sorted by shard.
#[derive(Default)]
struct Routed {
    /// Where each shard's lines end in the batch's `out`.
    ends: Vec<usize>,
}

fn run(args: &Args) -> Result<()> {
    let selector = Selector::for_lines(args)?;
    args.at_most_one(&[FIFO, FILTER])?;
    let timeout = Duration::from_secs_f64(args.number(&OPEN_TIMEOUT, 0.0..=1e7)?.unwrap_or(60.0));
    let [prefix, count, inputs @ ..] = &args.operands[..] else { misuse!("PREFIX and COUNT are required") };
    let Some(count) =
        count.to_str().and_then(|count| count.parse().ok()).filter(|count| (1..=MAX_SHARDS).contains(count))
    else {
        misuse!("COUNT must be a number from 1 to {MAX_SHARDS}");
    };
    let name = |shard: usize| {
        std::ffi::OsString::from_iter([
            prefix.as_os_str(),
            shard.to_string().as_ref(),
            args.raw(&SUFFIX).unwrap_or_default(),
        ])
        .into()
    };
    let targets: Vec<PathBuf> = (0..count).map(name).collect();
    let args = &Args { operands: inputs.to_vec(), ..args.clone() };

    // The mark goes first, and readers are met before inputs are looked for: then any failure
    // reaches them as an end of file with no mark, and none is left waiting.
    let stale =
        args.path(&DONE).filter(|done| done.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() == 0));
    stale.map(|done| std::fs::remove_file(done).at(done.display())).transpose()?;
    let job = Job::new(args, selector.content());
    let mut pipes = Pipes::new(&targets, timeout)?;
    let files = match args.raw(&FILTER) {
        Some(command) if job.is_ok() => pipes.start_commands(command),
        Some(_) => Ok(Vec::new()),
        None => pipes.open_fifos(args.has(&FIFO)),
    };
    let (mut job, files) = (job?, files?);

    let regular: Vec<PathBuf> =
        targets.iter().zip(&files).filter(|(_, pipe)| pipe.is_none()).map(|(path, _)| path.clone()).collect();
    regular.iter().try_for_each(|path| job.claim(path).map(drop))?;
    let staging = regular.first().map(|first| Staging::new(parent(first), regular.clone())).transpose()?;
    let mut staged = staging.iter().flat_map(|staging| (0..).map(|index| staging.create(index)));
    let mut writers = Vec::new();
    for (shard, (target, pipe)) in targets.iter().zip(files).enumerate() {
        let by_name = if pipe.is_some() { Default::default() } else { compression_by_name(target) };
        let file = pipe.map(Ok).or_else(|| staged.next()).ok_or_else(|| Error::data("no file for a shard"))??;
        writers.push(Writer::new(describe(shard, target), file, job.common.compress.unwrap_or(by_name), 0)?);
    }

    route(&job, &selector, &mut writers).map_err(|error| pipes.explain(error))?;
    writers.into_iter().try_for_each(|writer| writer.finish(false)).map_err(|error| pipes.explain(error))?;
    let done = args.path(&DONE).map(|path| job.file_output(path)).transpose()?;
    pipes.finish()?;
    drop(staged);
    staging.into_iter().for_each(|staging| job.close_staging(staging));
    done.map(|done| job.close(done)).transpose()?;
    job.commit(serde_json::json!({ "shards": count }), format_args!("{count} shards"))
}

fn describe(shard: usize, target: &Path) -> String {
    format!("shard {shard} ({})", target.display())
}

fn route(job: &Job, selector: &Selector, writers: &mut [Writer]) -> Result<()> {
    let count = writers.len();
    let mut steps =
        Steps::default().parallel(|(scratch, spans): &mut (KeyScratch, Vec<Vec<Span>>), batch: &mut Batch<Routed>| {
            let Batch { block, out, data: Routed { ends } } = batch;
            let text = block.text();
            if block.first_line == 1 && text.starts_with(HEADER_MARK.as_bytes()) {
                fail!(
                    "{}: this is a dedupipe stream, which sharding would break; use lsh-edges --part",
                    job.inputs()[block.file]
                );
            }
            spans.resize_with(count, Vec::new);
            job.each_record(selector, block, scratch, |record| {
                let shard = shard_hash(record.key.unwrap_or(record.bytes)) % count as u64;
                spans[shard as usize].push(Span::of(record.bytes, text));
                Ok(())
            })?;
            ends.clear();
            for spans in spans {
                spans.drain(..).for_each(|span| span.write(text, out));
                ends.push(out.len());
            }
            Ok(())
        });
    steps = steps.without_text();
    // Each group of shards is its own step, so that several threads can be writing at once.
    let group = count.div_ceil((2 * job.common.threads).min(32));
    for (first, writers) in (0..).step_by(group).zip(writers.chunks_mut(group)) {
        steps = steps.in_order(move |Batch { out, data: Routed { ends }, .. }| {
            for (shard, writer) in (first..).zip(writers.iter_mut()) {
                let start = if shard == 0 { 0 } else { ends[shard - 1] };
                writer.put(|pending| pending.extend_from_slice(&out[start..ends[shard]]))?;
            }
            Ok(())
        });
    }
    job.run(steps)
}
