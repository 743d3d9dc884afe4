//! A run's work folder: whose it is, what in it can be reused, and when it goes.
//!
//! It is named for the job (its inputs and output as the user gave them). Inside, all that tasks
//! make lies in a run folder named for a fingerprint of everything that could change the result, so
//! a changed run cannot see stale work.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use serde_json::{Map, Value};

use super::executor::Executor;
use super::flags::{CLEANUP_STORAGE, DRY_RUN, RUNNING, STATE, STORAGE_DIR};
use super::frozen::Frozen;
use super::plan::Plan;
use super::s3;
use super::task::Files;
use crate::cli::flags::{Args, Flag};
use crate::cli::terminal;
use crate::error::{Context, Result, fail, misuse};
use crate::io::{cleanup, staging};
use crate::job::Job;
use crate::job::flags::{MEMORY, OUTPUT_DIR, QUIET, STATS, TEMP_DIR, THREADS};
use crate::job::inputs::{absolute, is_s3};

/// How long to wait for the lock of a run that may just have been killed.
pub const PATIENCE: Duration = Duration::from_millis(100);

/// An interrupt keeps finished tasks only if they took this long; less is quicker done again.
const WORTH_KEEPING: Duration = Duration::from_secs(10);

/// A hash of a series of words.
#[derive(Default)]
pub struct Fingerprint(xxhash_rust::xxh3::Xxh3Default);

impl Fingerprint {
    /// Starts with this release, the current folder, and every flag that bears on the result. The output
    /// folder, however it is spelled, is in the work folder's name.
    pub fn of(args: &Args) -> Result<Self> {
        let mut print = Self::default();
        print
            .add(env!("CARGO_PKG_VERSION"))
            .add(args.command.name)
            .add(std::env::current_dir().at("the current folder")?);
        let idle = |flag: &Flag| {
            RUNNING
                .iter()
                .chain(&[THREADS, QUIET, STATS, MEMORY, TEMP_DIR, OUTPUT_DIR])
                .any(|idle| idle.long == flag.long)
        };
        for (flag, value) in args.given.iter().filter(|(flag, _)| !idle(flag)) {
            print.add(flag.long).add(value);
        }
        Ok(print)
    }

    pub fn add(&mut self, word: impl AsRef<OsStr>) -> &mut Self {
        self.0.update(word.as_ref().as_encoded_bytes());
        self.0.update(&[0]);
        self
    }

    pub fn hex(&self) -> String {
        format!("{:016x}", self.0.digest())
    }
}

pub struct Work {
    tool: &'static str,
    pub folder: PathBuf,
    /// Set by [`Self::enter`].
    pub run: PathBuf,
    pub dry: bool,
    pub executor: Executor,
    /// None in a dry run.
    lock: Option<File>,
    /// The user asked for it to stay after a success.
    stays: bool,
    /// No later run could find it.
    fleeting: bool,
    /// It has finished tasks, so it outlives a failure.
    resumable: bool,
    succeeded: bool,
}

impl Work {
    /// Takes the folder of `job`: below `--storage-dir`, else below `home`, else a temporary one.
    pub fn open(args: &Args, home: Option<&Path>, job: &Fingerprint) -> Result<Self> {
        let (executor, dry) = (Executor::parse(args)?, args.has(&DRY_RUN));
        if let Some(flag) = [STORAGE_DIR, TEMP_DIR, STATE].iter().find(|flag| args.path(flag).is_some_and(is_s3)) {
            misuse!("{flag} must be a local folder; only inputs and records can be on S3");
        }
        let shared = (!matches!(executor, Executor::Local)).then_some(Path::new("."));
        let home = args.path(&STORAGE_DIR).or(home).or(shared);
        let folder = match home {
            Some(home) => absolute(home)?.join(format!("{}work-{}", staging::HIDDEN, job.hex())),
            None => {
                let temporary = absolute(&args.path(&TEMP_DIR).map_or_else(std::env::temp_dir, PathBuf::from))?;
                temporary.join(format!("{}{}", staging::TEMPORARY, std::process::id()))
            }
        };
        let stays = args.has(&STORAGE_DIR) && !args.has(&CLEANUP_STORAGE);
        let (tool, run, fleeting) = (args.command.name, folder.clone(), home.is_none());
        let mut work =
            Self { tool, folder, run, dry, executor, lock: None, stays, fleeting, resumable: false, succeeded: false };
        if !dry {
            work.executor.check()?;
            work.take()?;
        }
        Ok(work)
    }

    fn take(&mut self) -> Result<()> {
        let (folder, above) = (&self.folder, staging::parent(&self.folder));
        fs::create_dir_all(above).at(format_args!("{}: cannot be made a folder", above.display()))?;
        staging::sweep(above);
        let mut pending = cleanup::pending();
        let fresh = fs::DirBuilder::new().mode(0o700).create(folder).is_ok();
        // We run the scripts in it, so in a folder that anyone can write to it must be our own.
        let public = fs::metadata(above).is_ok_and(|above| above.mode() & 0o1002 == 0o1002);
        if !fresh && public && fs::symlink_metadata(folder).is_ok_and(|found| !staging::is_own_folder(&found)) {
            fail!("{}: this work folder is another user's; choose a {STORAGE_DIR}", folder.display());
        }
        self.lock = staging::try_lock(&folder.join(staging::LOCK), PATIENCE)?;
        if self.lock.is_none() {
            fail!("{}: the same job is already running", folder.display());
        }
        self.resumable = !fresh;
        if fresh {
            pending.track(folder);
        }
        Ok(())
    }

    /// Chooses the run folder, and removes those of runs with other inputs or options.
    pub fn enter(&mut self, fingerprint: &Fingerprint) -> Result<()> {
        self.run = self.folder.join(format!("run-{}", fingerprint.hex()));
        if self.dry {
            return Ok(());
        }
        for entry in fs::read_dir(&self.folder).at(self.folder.display())?.flatten() {
            if entry.file_name().as_encoded_bytes().starts_with(b"run-") && entry.path() != self.run {
                cleanup::remove(&entry.path());
            }
        }
        self.resumable &= self.run.exists();
        fs::create_dir_all(&self.run).at(self.run.display())
    }

    pub fn files(&self, task: &str) -> Files {
        Files(self.run.join(task))
    }

    /// Where a task leaves its statistics.
    pub fn stats(&self, task: &str) -> PathBuf {
        self.files(task).with("json")
    }

    /// Has the folder outlive an interrupt.
    pub fn keep_if_interrupted(&self) {
        if !self.fleeting {
            cleanup::pending().release(&self.folder);
        }
    }

    /// Runs the tasks that are not done, stage by stage. `tag` marks their outputs.
    pub fn execute(&mut self, plan: &Plan, tag: &str) -> Result<()> {
        let started = Instant::now();
        if self.stays || !matches!(self.executor, Executor::Local) {
            self.keep_if_interrupted();
        }
        for stage in &plan.stages {
            let files: Vec<Files> = stage.tasks.iter().map(|task| self.files(&task.name)).collect();
            files.iter().zip(&stage.tasks).try_for_each(|(files, task)| files.prepare(task, tag))?;
            let (done, due): (Vec<&Files>, Vec<&Files>) = files.iter().partition(|files| files.is_done());
            // These have only spent inputs left to delete.
            Executor::Local.run(&self.run, &done)?;
            let executor = if stage.local { &Executor::Local } else { &self.executor };
            let batch = if matches!(executor, Executor::Local) { 1 } else { due.len().max(1) };
            for tasks in due.chunks(batch) {
                executor.run(&self.run, tasks)?;
                let failed: Vec<&str> = tasks
                    .iter()
                    .filter(|files| !files.is_done())
                    .filter_map(|files| files.0.file_name()?.to_str())
                    .collect();
                self.resumable |= failed.len() < tasks.len();
                if let [first, rest @ ..] = &failed[..] {
                    let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
                    fail!("task {first}{more} did not finish");
                }
                if started.elapsed() > WORTH_KEEPING {
                    self.keep_if_interrupted();
                }
            }
            if !due.is_empty()
                && let Some(url) = s3::first_changed(&stage.objects)?
            {
                files.iter().for_each(Files::undo);
                fail!("{url}: the object changed while the inputs were being fetched");
            }
        }
        Ok(())
    }

    /// Ends a successful run. The counts come from the tasks of the stage named `counted`.
    pub fn finish(mut self, plan: &Plan, counted: &str, job: Job) -> Result<()> {
        let mut files: Vec<PathBuf> =
            fs::read_dir(&self.run).at(self.run.display())?.flatten().map(|entry| entry.path()).collect();
        files.retain(|file| file.extension().is_some_and(|extension| extension == "json"));
        files.sort();
        let mut totals = Map::new();
        for file in files {
            let stats: Map<String, Value> =
                serde_json::from_slice(&fs::read(&file).at(file.display())?).unwrap_or_default();
            let general = ["files", "bytes", "records", "kept", "removed", "bad_records"];
            let counts = file.file_prefix().is_some_and(|stage| stage == counted);
            for (name, value) in stats.into_iter().filter(|(name, _)| counts || !general.contains(&name.as_str())) {
                let total = totals.entry(name).or_insert(0.into());
                *total = match (total.as_u64(), value.as_u64()) {
                    (Some(total), Some(count)) => (total + count).into(),
                    _ => (total.as_f64().unwrap_or(0.0) + value.as_f64().unwrap_or(0.0)).into(),
                };
            }
        }
        plan.tasks().filter(|task| task.outputs.is_empty()).for_each(|task| self.files(&task.name).undo());
        totals.retain(|name, _| name != "tool" && name != "seconds");
        for (name, counter) in [("records", &job.records), ("removed", &job.removed), ("bytes", &job.bytes)] {
            counter.store(totals.get(name).and_then(Value::as_u64).unwrap_or(0), Relaxed);
        }
        match totals.get("duplicates").and_then(Value::as_u64).filter(|&marked| marked > job.removed.load(Relaxed)) {
            Some(marked) => {
                job.commit(totals.into(), format_args!("found {} duplicates", indicatif::HumanCount(marked)))?
            }
            None => job.commit_removal(totals.into())?,
        }
        self.succeeded = true;
        Ok(())
    }

    /// Ends a run that found its crawl already in the state.
    pub fn finish_idle(mut self, id: &str, job: Job) -> Result<()> {
        self.succeeded = true;
        if !job.common.quiet {
            job.warn(format_args!("crawl {id} is already in the state; nothing was changed"));
        }
        job.commit(Value::Null, "nothing to do")
    }
}

impl Drop for Work {
    fn drop(&mut self) {
        if self.lock.is_none() {
            return;
        }
        let mut pending = cleanup::pending();
        pending.release(&self.folder);
        if self.succeeded && self.stays {
            staging::sweep(&self.run);
        } else if self.succeeded || self.fleeting || !(self.resumable || Frozen::is_in(&self.folder)) {
            cleanup::remove(&self.folder);
        } else if self.run != self.folder {
            terminal::say(
                self.tool,
                format_args!("finished tasks are kept in {}; the same command resumes", self.folder.display()),
            );
        }
    }
}
