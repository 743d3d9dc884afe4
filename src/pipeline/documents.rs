//! One run of `dedupipe exact`, `fuzzy` or `bloom`: from flags to a plan, and from a finished plan to state.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::earlier::Earlier;
use super::executor::Executor;
use super::flags::{CRAWL_ID, DELETE_INPUTS, EDGE_TASKS, REPORT, STATE, TASKS, guard_state, word};
use super::frozen::{Cuts, Frozen};
use super::modes::{self, Mode, Route};
use super::plan::{Plan, program};
use super::sources::{self, Sources};
use super::stages::{self, Planner, Sink};
use super::work::{Fingerprint, Work};
use super::{s3, spellings};
use crate::cli::flags::Args;
use crate::error::{Result, fail};
use crate::io::blocks::Input;
use crate::io::staging;
use crate::job::flags::{HASH_KEY, SYNC, TEXT_KEY, text_key};
use crate::job::inputs::{Content, Listing, absolute};
use crate::job::output::is_special;
use crate::job::{Job, folder};
use crate::tools::apply_clusters::REMOVED;
use crate::tools::bloom_filter::{self, SYSREQ};
use crate::tools::minhash_sig::{self, EXPLAIN};

/// Refuses, before any work, outputs that would destroy an input or each other.
fn check_targets(job: &mut Job, sources: &Sources, targets: &[PathBuf], tag: &str) -> Result<()> {
    let sink = Sink::of(job.args);
    if sink.is_remote() {
        s3::check()?;
        let mut taken: HashSet<&Path> =
            sources.files.iter().filter_map(|source| source.url.as_ref().map(Path::new)).collect();
        if let Some(target) = targets.iter().find(|target| !taken.insert(target)) {
            fail!("{}: refusing to write an output on top of an input or of another output", target.display());
        }
    } else {
        for (target, source) in targets.iter().zip(&sources.files) {
            let input = Input { path: Some(source.path.clone().into()), size: None };
            match (job.claim(target)?, sink) {
                (false, _) => {}
                (true, Sink::Folder(_)) => {
                    folder::check_replaceable(target, &input, &folder::origin_of(&input, tag.as_ref()))?;
                }
                (true, _) => {
                    if let Some(old) = folder::origin(target)
                        .filter(|old| old != tag.as_bytes() && (!tag.is_empty() || old.starts_with(b" (")))
                    {
                        let old = String::from_utf8_lossy(&old);
                        fail!(
                            "{}: this was made from one run{old}, and would be overwritten from another{tag}; use another --output",
                            target.display()
                        );
                    }
                }
            }
        }
    }
    let others = [REMOVED, REPORT].map(|flag| job.args.path(&flag));
    others.into_iter().flatten().filter(|path| !is_special(path)).try_for_each(|path| job.claim(path).map(drop))
}

/// Warns of outputs that earlier runs made from these folders and that this run will not replace,
/// since the inputs were removed or compressed otherwise.
fn warn_of_leftovers(job: &Job, sources: &Sources, targets: &[PathBuf]) {
    let Sink::Folder(output) = Sink::of(job.args) else { return };
    let folders: Vec<PathBuf> =
        job.args.operands.iter().filter_map(|operand| Path::new(operand).canonicalize().ok()).collect();
    if sources.files.len() < job.inputs().len() || job.args.has(&DELETE_INPUTS) {
        return;
    }
    let own: HashSet<&PathBuf> = targets.iter().collect();
    let from_here =
        |origin: Vec<u8>| folders.iter().any(|folder| Path::new(OsStr::from_bytes(&origin)).starts_with(folder));
    let found =
        Listing::of(&[output.into()], Content::Documents, None).map(|listing| listing.inputs).unwrap_or_default();
    let paths = found.iter().filter_map(|file| file.path.as_ref());
    let left: Vec<_> =
        paths.filter(|path| !own.contains(path) && folder::origin(path).is_some_and(from_here)).collect();
    if let Some(first) = left.first() {
        job.warn(format_args!(
            "{} outputs of an earlier run are not this run's, and stay; the first is {}",
            left.len(),
            first.display()
        ));
    }
}

/// Takes the work folder, which is named for the job's inputs and output.
fn open_work(args: &Args) -> Result<Work> {
    let (sink, mut name) = (Sink::of(args), Fingerprint::default());
    name.add(args.command.name);
    // A pattern names fewer files once some have been deleted.
    for path in args.operands.iter().filter(|_| !args.has(&DELETE_INPUTS)).map(Path::new).chain(sink.path()) {
        name.add(absolute(path)?);
    }
    for flag in [spellings::SHARD_NUM, CRAWL_ID] {
        name.add(args.raw(&flag).unwrap_or_default());
    }
    let home = match sink {
        _ if sink.is_remote() => Some(Path::new(".")),
        Sink::Folder(folder) => Some(folder),
        Sink::File(file) => Some(staging::parent(file)),
        Sink::Stream(_) => None,
    };
    Work::open(args, home, &name)
}

pub fn run(args: &Args, mode: Mode) -> Result<()> {
    let args = &spellings::translate(args)?;
    let settings = modes::settings(args, mode)?;
    if args.has(&EXPLAIN) {
        return minhash_sig::explain(&minhash_sig::recipe(args)?);
    }
    if args.has(&SYSREQ) {
        return bloom_filter::Options::parse(args)?.print_size();
    }
    if mode == Mode::Fuzzy {
        minhash_sig::notice(args, &minhash_sig::recipe(args)?);
    }
    args.has(&STATE).then(|| word(args, &CRAWL_ID)).transpose()?;
    guard_state(args)?;
    let (tasks, edge_tasks) = (args.number(&TASKS, 1..=1_000_000)?, args.number(&EDGE_TASKS, 1..=10_000)?);
    let shard = spellings::shard(args)?;
    let args = &sources::with_operands(args)?;

    // Inputs are listed before anything is made, unless a resumed run has deleted some of them.
    let (remote, unlisted) = (sources::are_remote(args)?, sources::without_operands(args));
    let listed = Job::new(if remote { &unlisted } else { args }, Content::Documents);
    let listed = if args.has(&DELETE_INPUTS) { listed } else { Ok(listed?) };
    let work = open_work(args)?;
    let (job, sources, cuts) = if let Some((sources, cuts)) = Frozen::thaw(args, &work, listed.as_ref().ok())? {
        (listed.or_else(|_| Job::new(&unlisted, Content::Documents))?, sources, cuts)
    } else {
        let job = listed?;
        let mut sources =
            if remote { Sources::remote(args, Content::Documents, &work)? } else { Sources::local(&job, &work)? };
        if let Some((index, count)) = shard {
            sources.files = sources.files.into_iter().skip(index).step_by(count).collect();
        }
        let by_size = sources.bytes().div_ceil(if args.has(&DELETE_INPUTS) { 1 << 30 } else { 16 << 30 }) as usize;
        let tasks = tasks.unwrap_or(by_size.max(work.executor.wanted_tasks())).min(sources.files.len());
        let edge_tasks =
            edge_tasks.unwrap_or(if matches!(work.executor, Executor::Local) { 1 } else { tasks.clamp(1, 8) });
        (job, sources, Cuts { tasks, edge_tasks })
    };
    Run { args, mode, cuts, sources }.carry_out(job, work, settings)
}

struct Run<'a> {
    args: &'a Args,
    mode: Mode,
    cuts: Cuts,
    sources: Sources,
}

impl Run<'_> {
    fn carry_out(&self, mut job: Job, mut work: Work, settings: Value) -> Result<()> {
        let Self { args, sources, .. } = self;
        let mut fingerprint = Fingerprint::of(args)?;
        sources.add_to(&mut fingerprint);
        let earlier = Earlier::open(&mut job, self.mode, settings, sources, &work, &mut fingerprint)?;
        // The next run with the same paths would bring other text, so its outputs must not replace these.
        let used_up = args.has(&DELETE_INPUTS) || (sources.spooled && matches!(Sink::of(args), Sink::Folder(_)));
        let mut inputs = Fingerprint::default();
        sources.files.iter().fold(&mut inputs, |inputs, source| inputs.add(&source.stamp));
        let tag = earlier.tag().or(used_up.then(|| format!(" (input {})", inputs.hex()))).unwrap_or_default();
        let targets = Sink::of(args).targets(&sources.files, job.common.compress);
        check_targets(&mut job, sources, &targets, &tag)?;
        if let Some(id) = earlier.incremental.as_ref().filter(|run| run.place.is_some()).map(|run| &run.crawl.id) {
            if Sink::of(args).holds(&targets)?
                && [REMOVED, REPORT].iter().filter_map(|flag| args.path(flag)).all(Path::exists)
            {
                return work.finish_idle(id, job);
            }
            if self.mode == Mode::Bloom {
                fail!("crawl {id} is already in the filter, so its output cannot be made again; nothing was changed");
            }
        }

        warn_of_leftovers(&job, sources, &targets);
        let (plan, staged) = self.plan(&job, &mut work, &earlier, fingerprint)?;
        if work.dry {
            return plan.print();
        }
        if args.has(&DELETE_INPUTS) {
            Frozen::freeze(args, &work, sources, self.cuts)?;
            work.keep_if_interrupted();
        }
        work.execute(&plan, &tag).map_err(|error| if earlier.changes() { error.loud() } else { error })?;
        earlier.commit(staged)?;
        Frozen::discard(&work);
        work.finish(&plan, "write", job)
    }

    /// Enters the run folder. Gives the plan, and where it stages what later runs need.
    fn plan(
        &self,
        job: &Job,
        work: &mut Work,
        earlier: &Earlier,
        mut fingerprint: Fingerprint,
    ) -> Result<(Plan, PathBuf)> {
        let Self { args, sources, cuts, .. } = self;
        let (groups, parts) = (sources.groups(cuts.tasks), cuts.edge_tasks);
        let route @ (Route::OnePass(first) | Route::Keys(first)) =
            modes::route(self.mode, job, sources, &work.executor);
        work.enter(fingerprint.add(format!("{} {parts} {}", groups.len(), first.name)))?;

        let durable = earlier.changes() || args.has(&SYNC) || args.has(&DELETE_INPUTS);
        let (program, compress) = (program()?, job.common.compress);
        let mut planner = Planner { args, program, work, sources, groups, compress, durable, plan: Plan::default() };
        stages::fetch(&mut planner.plan, &planner.groups)?;
        let staged = work.run.join(if matches!(route, Route::Keys(_)) { "kept.tsv.zst" } else { "saved" });
        match route {
            Route::OnePass(filter) => {
                let mut flags = earlier.pass_flags(&staged);
                flags.extend((!args.has(&HASH_KEY)).then_some((TEXT_KEY, text_key(args)?.0.into())));
                planner.one_pass(filter, &flags, &Vec::from_iter(earlier.changes().then(|| staged.clone())))?;
            }
            Route::Keys(hasher) => {
                planner.key_route(hasher, parts, &earlier.files(), earlier.new_crawl().zip(Some(&staged)))?
            }
        }
        Ok((planner.plan, staged))
    }
}
