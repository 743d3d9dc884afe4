//! `dedupipe crawl`: appends a crawl's new lines to one language's store.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::flags::{CRAWL_ID, INCREMENTAL, LANG, RUNNING, STATE, guard_state, word};
use super::plan::{Call, Plan, Task, program};
use super::sources::{self, Sources, paths};
use super::stages;
use super::state::{Change, Crawl, State};
use super::store::{Shard, Store};
use super::work::{Fingerprint, Work};
use crate::cli::flags::{Args, Command, Flag};
use crate::error::{Context, Result, fail, misuse};
use crate::job::Job;
use crate::job::flags::{
    COMMONCRAWL, COMPRESS, Common, FILES_FROM, MAX_LINE_BYTES, MEMORY_LIMIT, OUTPUT, PREVIOUS, QUIET, STATS, THREADS,
};
use crate::job::inputs::{Content, absolute};
use crate::tools::line_dedupe::{self, LOAD_TABLE, SAVE_TABLE};
use crate::tools::shard_fifo::{self, MAX_SHARDS, SUFFIX};

const NUM_SHARDS: Flag = Flag::value(
    "num-shards",
    "N",
    "Keep N shards, so that a task holds one Nth of the table (default: as the store has; 1 if it is new).",
);
const STORE_COMPRESS: Flag =
    Flag { help: "The format of a new store (default xz), and the level of this crawl.", ..COMPRESS };

pub static COMMAND: Command = Command {
    name: "dedupipe crawl",
    summary: "append the lines that no earlier crawl had to a store",
    operands: "--state DIR --crawl-id ID --lang CODE [OPTION]... [RAW]...",
    groups: &[
        ("Store", &[INCREMENTAL, &[LANG, NUM_SHARDS, STORE_COMPRESS, MEMORY_LIMIT]]),
        ("Running", &[RUNNING]),
        ("General", &[&[THREADS, STATS, QUIET, MAX_LINE_BYTES, FILES_FROM]]),
    ],
    run,
};

/// The state folder, the crawl and the language, all of which are required.
pub fn names(args: &Args) -> Result<(&Path, String, String)> {
    let Some(folder) = args.path(&STATE) else { misuse!("{STATE} is required") };
    guard_state(args)?;
    Ok((folder, word(args, &CRAWL_ID)?, word(args, &LANG)?))
}

/// Where a shard's new lines and next table are staged.
fn staged(work: &Work, shard: &Shard) -> [PathBuf; 2] {
    [work.run.join(&shard.archive), work.run.join(shard.table(0))]
}

fn plan(args: &Args, work: &Work, sources: &Sources, state: &State, store: &Store) -> Result<Plan> {
    let (program, mut plan, count) = (program()?, Plan::default(), store.shards.len());
    let call = |command, name: &str| {
        Call::new(&program, command)
            .forward(args, &[&[STATS, COMPRESS]])
            .switch(&COMMONCRAWL, true)
            .flag(&STATS, work.stats(name))
    };
    stages::fetch(&mut plan, &[&sources.files])?;
    let piece = |number: usize| work.run.join(format!("shard.{number}.gz"));
    if count > 1 {
        // gzip, because it alone keeps no state for each of the open shards.
        let split = call(&shard_fifo::COMMAND, "split").flag(&SUFFIX, ".gz").flag(&COMPRESS, "gzip:1");
        let line =
            split.finish(&[work.run.join("shard.").as_os_str(), count.to_string().as_ref()], paths(&sources.files));
        plan.add("split", vec![Task::new("split".into(), line, (0..count).map(piece).collect())]);
    }
    let task = |(number, shard): (usize, &Shard)| {
        let (name, outputs @ [lines, table]) = (format!("dedupe.{number}"), &staged(work, shard));
        let call = call(&line_dedupe::COMMAND, &name)
            .each(&COMPRESS, args.raw(&COMPRESS))
            .flag(&OUTPUT, lines)
            .flag(&SAVE_TABLE, table);
        let call = match state.manifest.generation {
            0 => call.each(&PREVIOUS, (shard.length() > 0).then(|| state.path(&shard.archive))),
            generation => call.flag(&LOAD_TABLE, state.path(&shard.table(generation))),
        };
        let line = if count > 1 { call.finish(&[], [piece(number)]) } else { call.finish(&[], paths(&sources.files)) };
        Task::new(name, line, outputs.to_vec())
    };
    plan.add("dedupe", store.shards.iter().enumerate().map(task).collect());
    Ok(plan)
}

fn changes(work: &Work, state: &State, store: &Store, id: &str) -> Result<Vec<Change>> {
    let (generation, mut changes, mut offsets) = (state.manifest.generation, Vec::new(), Vec::new());
    for shard in &store.shards {
        let [lines, table] = staged(work, shard);
        let size = shard.length() + std::fs::metadata(&lines).at(lines.display())?.len();
        offsets.push(Change::AppendLine { name: shard.offset_file(), line: format!("{id} {size}") });
        changes.extend([
            Change::Add { name: shard.table(generation + 1), staged: table },
            Change::Append { name: shard.archive.clone(), staged: lines },
            Change::Remove { name: shard.table(generation) },
        ]);
    }
    changes.append(&mut offsets);
    Ok(changes)
}

fn run(args: &Args) -> Result<()> {
    let (folder, id, lang) = names(args)?;
    let (count, codec) =
        (args.number(&NUM_SHARDS, 1..=MAX_SHARDS)?, Common::parse(args)?.compress.map(|compress| compress.codec));
    let args = &sources::with_operands(args)?;
    let place = absolute(folder)?;
    if let Some(input) =
        args.operands.iter().find(|input| absolute(input.as_ref()).is_ok_and(|input| place.starts_with(input)))
    {
        misuse!("{STATE} is inside the input {}, and would be read as text", input.display());
    }
    let (remote, unlisted) = (sources::are_remote(args)?, sources::without_operands(args));
    let job = Job::new(if remote { &unlisted } else { args }, Content::Crawl)?;
    let mut work = Work::open(args, Some(folder), Fingerprint::default().add(place).add(&lang))?;
    let mut state = (if work.dry { State::peek } else { State::open })(folder, &format!("{lang}."))?;
    let store = Store::read(&state, &lang, count, codec)?;
    if state.manifest.generation == 0 {
        state.manifest.crawls = store.adopt(&state)?;
    } else if !state
        .manifest
        .crawls
        .iter()
        .map(|crawl| crawl.id.as_str())
        .eq(store.shards[0].appends().map(|(id, _)| id))
    {
        fail!(
            "{}: the offsets and the manifest list different crawls",
            state.path(&store.shards[0].offset_file()).display()
        );
    }

    let sources = if remote { Sources::remote(args, Content::Crawl, &work)? } else { Sources::local(&job, &work)? };
    let crawl = Crawl { id, inputs: Some(sources.digest(job.common.threads)?), options: Default::default() };
    let settings = json!({ "pipeline": "crawl", "num_shards": store.shards.len(), "compress": store.codec });
    if state.find(&crawl, &settings)?.is_some() {
        return work.finish_idle(&crawl.id, job);
    }
    let mut fingerprint = Fingerprint::of(args)?;
    sources.add_to(fingerprint.add(serde_json::to_string(&state.manifest)?));
    for shard in &store.shards {
        fingerprint.add(shard.length().to_string());
    }
    work.enter(&fingerprint)?;
    let plan = plan(args, &work, &sources, &state, &store)?;
    if work.dry {
        return plan.print();
    }
    work.execute(&plan, "")?;
    let changes = changes(&work, &state, &store, &crawl.id)?;
    state.commit(crawl, settings, &changes)?;
    work.finish(&plan, "dedupe", job)
}
