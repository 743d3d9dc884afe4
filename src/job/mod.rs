//! What every filter shares: its flags, its inputs, the record loop, and the order of its commit.

pub mod clusters;
pub mod flags;
pub mod folder;
pub mod inputs;
pub mod keys;
pub mod output;
pub mod records;
pub mod streams;

use std::collections::HashSet;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use indicatif::{DecimalBytes, HumanCount};
use serde_json::{Value, json};

use crate::cli::flags::{Args, Flag};
use crate::cli::terminal::{self, Progress};
use crate::error::{Context, Error, Result, fail};
use crate::io::batches::{self, Steps};
use crate::io::blocks::{Block, Input, ReadOptions};
use crate::io::staging::Staging;
use crate::io::{counters, lock};
use flags::Common;
use inputs::{Content, Identity, Listing};
use output::Output;
use records::BadRecords;

/// One run of a filter.
pub struct Job<'a> {
    pub args: &'a Args,
    pub common: Common,
    pub listing: Listing,
    pub records: AtomicU64,
    pub removed: AtomicU64,
    pub bytes: AtomicU64,
    /// It sees only some of a larger job's records, and how they were shared out must not matter.
    pub partial: bool,
    content: Content,
    bad: Mutex<BadRecords>,
    started: Instant,
    /// Files that no output may replace.
    protected: HashSet<Identity>,
    /// The files that this job will write.
    claimed: HashSet<PathBuf>,
    /// Outputs must be on disk before the job ends.
    durable: bool,
    /// Lines go to a reader that may be waiting for each.
    eager: bool,
    /// Data goes to the terminal, where a bar would be in its way.
    prints_to_terminal: bool,
    stats: Option<Output>,
    finished: Mutex<Vec<Staging>>,
}

impl<'a> Job<'a> {
    /// Finds the inputs. A filter checks its own flags first, so that a usage error opens nothing.
    pub fn new(args: &'a Args, content: Content) -> Result<Self> {
        let started = Instant::now();
        let common = Common::parse(args)?;
        let listing = Listing::find(args, content)?;
        let mut job = Self {
            args,
            protected: listing.identities.iter().flatten().copied().collect(),
            listing,
            content,
            started,
            partial: common.part.count > 1,
            durable: args.has(&flags::SYNC),
            common,
            records: 0.into(),
            removed: 0.into(),
            bytes: 0.into(),
            bad: Mutex::default(),
            claimed: HashSet::new(),
            eager: false,
            prints_to_terminal: false,
            stats: None,
            finished: Mutex::default(),
        };
        job.stats = args.path(&flags::STATS).map(|path| job.file_output(path)).transpose()?;
        Ok(job)
    }

    /// This job's share of the inputs.
    pub fn inputs(&self) -> &[Input] {
        &self.listing.inputs[self.listing.own.clone()]
    }

    /// The files that a repeatable flag names, which no output may then replace.
    pub fn other_inputs(&mut self, flag: &Flag, content: Content) -> Result<Vec<Input>> {
        let operands: Vec<PathBuf> = self.args.all(flag).map(PathBuf::from).filter(|path| !is_null(path)).collect();
        let listing = Listing::of(&operands, content, None).at(flag)?;
        if [&listing, &self.listing].iter().all(|listing| listing.inputs.iter().any(|input| input.path.is_none())) {
            return Err(Error::usage(format_args!("{flag} and the input cannot both be standard input")));
        }
        let own: HashSet<&Identity> = self.listing.identities.iter().flatten().collect();
        let mut others = listing.inputs.iter().zip(&listing.identities);
        if let Some((input, _)) = others.find(|(_, identity)| identity.is_some_and(|one| own.contains(&one))) {
            fail!("{flag}: {input} is also an input, and would be matched against itself");
        }
        self.protected.extend(listing.identities.iter().flatten());
        Ok(listing.inputs)
    }

    /// The saved state that a flag names, if any.
    pub fn saved_input(&mut self, flag: &Flag) -> Result<Option<&'a Path>> {
        let path = self.args.path(flag).filter(|path| !is_null(path));
        self.protected.extend(path.map(|path| Identity::of(path).at(path.display())).transpose()?);
        Ok(path)
    }

    /// Takes this job's inputs through the steps. Bad records of files read earlier are reported apart.
    pub fn run<S: Default, T: Default + Send>(&self, steps: Steps<'_, S, T>) -> Result<()> {
        let earlier = std::mem::take(&mut *lock(&self.bad));
        self.warn_of(&earlier);
        self.read(self.inputs(), self.content, steps)?;
        if self.partial { Ok(()) } else { self.check_some_good() }
    }

    /// Takes any inputs through the steps.
    pub fn read<S: Default, T: Default + Send>(
        &self,
        inputs: &[Input],
        content: Content,
        steps: Steps<'_, S, T>,
    ) -> Result<()> {
        let total = inputs.iter().map(|input| input.size).sum();
        let progress = Progress::new(self.args.command.name, total, !self.common.quiet && !self.prints_to_terminal);
        let on_read = |block: &mut Block| {
            progress.advance(block.stored_bytes);
            self.bytes.fetch_add(block.end.map_or(0, |checksum| checksum.bytes), Relaxed);
            if block.first_line == 1 { self.check_start(block, &inputs[block.file], content) } else { Ok(()) }
        };
        // A limit that was chosen for documents must not refuse our own records.
        let least = if matches!(content, Content::Stream(_)) { 1 << 20 } else { 0 };
        let options = ReadOptions { max_line_bytes: self.common.max_line_bytes.max(least), eager: self.eager };
        let small = total.is_some_and(|bytes: u64| bytes < 4096);
        batches::run(inputs, options, if small { 1 } else { self.common.threads }, &on_read, steps)
            .map_err(|error| self.judge(error))
    }

    /// A closed pipe is a failure if the job had files to write too.
    fn judge(&self, error: Error) -> Error {
        if self.claimed.len() > usize::from(self.stats.is_some()) { error.loud() } else { error }
    }

    /// Refuses to drop every record as bad: that is a wrong key, not a few broken lines.
    fn check_some_good(&self) -> Result<()> {
        let bad = lock(&self.bad);
        match bad.first().filter(|_| bad.dropped) {
            Some(first) if bad.count > 1 && bad.count == self.records.load(Relaxed) => {
                fail!("refusing to drop every record as bad; the first is {first}")
            }
            _ => Ok(()),
        }
    }

    fn warn_of(&self, bad: &BadRecords) {
        if let Some(first) = bad.first() {
            let fate = if bad.dropped { "dropped" } else { "kept" };
            self.warn(format_args!("{fate} {} bad records; the first is {first}", bad.count));
        }
    }

    /// A warning, which `--quiet` does not hide.
    pub fn warn(&self, message: impl Display) {
        terminal::say(self.args.command.name, message);
    }

    /// Renames the finished outputs into place, in the order they were closed, and reports.
    /// `more` is an object of the filter's own statistics, and `outcome` ends the summary.
    pub fn commit(mut self, more: Value, outcome: impl Display) -> Result<()> {
        let (records, removed, bytes) =
            (self.records.load(Relaxed), self.removed.load(Relaxed), self.bytes.load(Relaxed));
        let bad = std::mem::take(&mut *lock(&self.bad));
        self.warn_of(&bad);
        let seconds = self.started.elapsed().as_secs_f64();
        if let Some(output) = self.stats.take() {
            let mut stats = json!({
                "tool": self.args.command.name, "files": self.inputs().len(), "bytes": bytes, "records": records,
                "kept": records.saturating_sub(removed), "removed": removed, "bad_records": bad.count, "seconds": seconds,
                "cpu_seconds": counters::process_time().as_secs_f64(),
                "serial_cpu_seconds": counters::serial_time().as_secs_f64(),
            });
            more.as_object().into_iter().flatten().for_each(|(name, value)| stats[name] = value.clone());
            output.writer().put(|out| out.extend(format!("{stats}\n").bytes()))?;
            self.close(output)?;
        }
        for staging in std::mem::take(&mut *lock(&self.finished)) {
            staging.commit(self.durable)?;
        }
        if terminal::is_watched() && !self.common.quiet && !crate::cli::in_plan() {
            self.warn(summary(records, bytes, seconds, outcome));
        }
        Ok(())
    }

    /// Commits a filter whose outcome is the records that it removed.
    pub fn commit_removal(self, more: Value) -> Result<()> {
        let outcome = removal(self.removed.load(Relaxed), self.records.load(Relaxed));
        self.commit(more, outcome)
    }
}

pub fn summary(records: u64, bytes: u64, seconds: f64, outcome: impl Display) -> String {
    format!("{} records, {} in {seconds:.2} s; {outcome}", HumanCount(records), DecimalBytes(bytes))
}

pub fn removal(removed: u64, records: u64) -> String {
    format!("removed {} ({:.1}%)", HumanCount(removed), 100.0 * removed as f64 / records.max(1) as f64)
}

pub fn is_null(path: &Path) -> bool {
    path == Path::new("/dev/null")
}
