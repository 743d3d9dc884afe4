//! `dedupipe extract`: prints one crawl of a store back, by its offsets.

use std::io::Read;
use std::sync::atomic::Ordering::Relaxed;

use super::crawl::names;
use super::flags::{INCREMENTAL, LANG};
use super::state::State;
use super::store::Store;
use crate::cli::flags::{Args, Command};
use crate::error::{Context, Result, fail, misuse};
use crate::job::Job;
use crate::job::flags::{COMPRESS, OUTPUT, QUIET, STATS, THREADS};
use crate::job::inputs::Content;

pub static COMMAND: Command = Command {
    name: "dedupipe extract",
    summary: "print the lines that one crawl added to a store",
    operands: "--state DIR --crawl-id ID --lang CODE [OPTION]...",
    groups: &[("Store", &[INCREMENTAL, &[LANG]]), ("General", &[&[OUTPUT, COMPRESS, THREADS, STATS, QUIET]])],
    run,
};

fn run(args: &Args) -> Result<()> {
    let (folder, id, lang) = names(args)?;
    if let Some(operand) = args.operands.first() {
        misuse!("unexpected operand {}", operand.display());
    }
    folder.metadata().at(folder.display())?;
    let state = State::peek(folder, &format!("{lang}."))?;
    let store = Store::read(&state, &lang, None, None)?;
    let crawls: Vec<&str> = store.shards[0].appends().map(|(id, _)| id).collect();
    if !crawls.contains(&id.as_str()) {
        fail!("{}: the store for {lang} has no crawl {id} (it has: {})", folder.display(), crawls.join(", "));
    }
    let files = store
        .shards
        .iter()
        .flat_map(|shard| [shard.archive.clone(), shard.offset_file()])
        .chain(state.manifest.files.keys().cloned());
    let args = Args { operands: files.map(|name| state.path(&name).into()).collect(), ..args.clone() };
    let mut job = Job::new(&args, Content::Lines)?;
    let output = job.output()?;
    let mut piece = Vec::new();
    for shard in &store.shards {
        let path = state.path(&shard.archive);
        for (_, range) in shard.appends().filter(|&(crawl, _)| crawl == id) {
            let mut text = store.open(&state, shard, range).at(path.display())?;
            while (&mut text)
                .take(1 << 18)
                .read_to_end(&mut piece)
                .at(format_args!("{}: crawl {id} is damaged", path.display()))?
                > 0
            {
                job.records.fetch_add(memchr::memchr_iter(b'\n', &piece).count() as u64, Relaxed);
                job.bytes.fetch_add(piece.len() as u64, Relaxed);
                output.writer().put(|out| out.append(&mut piece))?;
            }
        }
    }
    job.close(output)?;
    job.commit(serde_json::Value::Null, format_args!("crawl {id}"))
}
