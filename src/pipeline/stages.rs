//! The stages of the document pipelines.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::flags::{CRAWL_ID, DELETE_INPUTS, REPORT};
use super::plan::{Call, Plan, Stage, Task};
use super::sources::{Source, Sources, paths};
use super::work::Work;
use super::{kept, report, s3};
use crate::cli::flags::{Args, Command, Flag};
use crate::error::Result;
use crate::io::encode::Compression;
use crate::job::clusters::CLUSTERS;
use crate::job::flags::{
    ANNOTATE_KEY, COMPRESS, MAX_LINE_BYTES, NO_UPDATE, ON_ERROR, OUTPUT, OUTPUT_DIR, PART, QUIET, RECORD_OUTPUT, ROOT,
    STATS, SYNC, TEMP_DIR,
};
use crate::job::folder;
use crate::job::inputs::is_s3;
use crate::job::output::is_special;
use crate::tools::apply_clusters::{self, REMOVED};
use crate::tools::{line_dedupe, lsh_edges, uf_cluster};

/// Adds the stage that copies S3 objects to the work folder, if the inputs are there.
pub fn fetch(plan: &mut Plan, groups: &[&[Source]]) -> Result<()> {
    let mut tasks = Vec::new();
    for (index, group) in groups.iter().enumerate() {
        let pairs: Vec<(&Path, &Path)> =
            group.iter().filter_map(|source| Some((source.url.as_ref()?.as_ref(), source.path.as_ref()))).collect();
        if !pairs.is_empty() {
            tasks.push(Task::new(
                format!("fetch.{index}"),
                s3::copy(&pairs)?,
                paths(group).map(PathBuf::from).collect(),
            ));
        }
    }
    if !tasks.is_empty() {
        plan.stages.push(Stage { name: "fetch", tasks, local: false, objects: groups.concat() });
    }
    Ok(())
}

/// Where the records go, as the user named it.
#[derive(Clone, Copy)]
pub enum Sink<'a> {
    Folder(&'a Path),
    File(&'a Path),
    /// Standard output, or a device or FIFO.
    Stream(Option<&'a Path>),
}

impl<'a> Sink<'a> {
    pub fn of(args: &'a Args) -> Self {
        match (args.path(&OUTPUT_DIR), args.path(&OUTPUT).filter(|path| *path != "-")) {
            (Some(folder), _) => Self::Folder(folder),
            (_, Some(file)) if !is_special(file) => Self::File(file),
            (_, other) => Self::Stream(other),
        }
    }

    pub fn path(self) -> Option<&'a Path> {
        match self {
            Self::Folder(path) | Self::File(path) => Some(path),
            Self::Stream(_) => None,
        }
    }

    pub fn is_remote(self) -> bool {
        self.path().is_some_and(is_s3)
    }

    /// The files that these inputs give.
    pub fn targets(self, files: &[Source], compress: Option<Compression>) -> Vec<PathBuf> {
        match self {
            Self::Folder(path) => files
                .iter()
                .filter_map(|source| Some(folder::target(path, source.relative.as_ref()?.as_ref(), compress)))
                .collect(),
            Self::File(path) => vec![path.into()],
            Self::Stream(_) => Vec::new(),
        }
    }
}

/// Builds the plan of a document pipeline.
pub struct Planner<'a> {
    pub args: &'a Args,
    pub program: PathBuf,
    pub work: &'a Work,
    pub sources: &'a Sources,
    pub groups: Vec<&'a [Source]>,
    pub compress: Option<Compression>,
    /// The outputs must be on disk before what follows them.
    pub durable: bool,
    pub plan: Plan,
}

impl Planner<'_> {
    /// A call with the user's flags, but for those about output and those in `except`.
    pub fn call(&self, command: &'static Command, task: &str, except: &[Flag]) -> Call {
        let call = Call::new(&self.program, command).forward(self.args, &[RECORD_OUTPUT, &[STATS, SYNC], except]);
        call.flag(&STATS, self.work.stats(task))
    }

    fn file(&self, name: &str) -> PathBuf {
        self.work.run.join(name).with_added_extension("tsv")
    }

    fn id_root(&self) -> Option<&OsString> {
        self.sources.rooted.then_some(&self.sources.root)
    }

    /// Ends a call that writes the records of `files`, and makes a task of it.
    fn writing(&self, name: String, call: Call, files: &[Source], mut outputs: Vec<PathBuf>) -> Task {
        let (asked, staged) = (Sink::of(self.args), self.work.run.join("out"));
        let staged_file = staged.join(asked.path().and_then(Path::file_name).unwrap_or_default());
        let sink = match asked {
            Sink::Folder(_) if asked.is_remote() => Sink::Folder(&staged),
            Sink::File(_) if asked.is_remote() => Sink::File(&staged_file),
            local => local,
        };
        let call = call.each(&COMPRESS, self.args.raw(&COMPRESS)).switch(&SYNC, self.durable);
        let call = match sink {
            Sink::Folder(folder) => call.flag(&ROOT, &self.sources.root).flag(&OUTPUT_DIR, folder),
            Sink::File(file) => call.each(&ROOT, self.id_root()).flag(&OUTPUT, file),
            Sink::Stream(path) => call.each(&ROOT, self.id_root()).each(&OUTPUT, path),
        };
        outputs.extend(sink.targets(files, self.compress));
        if matches!(sink, Sink::Stream(_)) {
            outputs.clear();
        }
        let spent = paths(files).filter(|_| self.args.has(&DELETE_INPUTS)).map(PathBuf::from).collect();
        Task { name, line: call.finish(&[], paths(files)), outputs, spent }
    }

    /// Adds the stage that writes the records. `call` starts a task, and gives its other outputs.
    /// Gives the tasks that upload them, which must come last, so that a failed run uploads nothing.
    fn write(&mut self, split: bool, call: impl Fn(&Self, &str) -> (Call, Vec<PathBuf>)) -> Result<Vec<Task>> {
        let sink = Sink::of(self.args);
        if let Some(url) = sink.path().filter(|_| sink.is_remote()) {
            s3::check_output(url, matches!(sink, Sink::File(_)))?;
        }
        let groups =
            if split && matches!(sink, Sink::Folder(_)) { self.groups.clone() } else { vec![&self.sources.files[..]] };
        let (mut tasks, mut uploads) = (Vec::new(), Vec::new());
        for (index, files) in groups.into_iter().enumerate() {
            let name = format!("write.{index}");
            let (call, outputs) = call(self, &name);
            let task = self.writing(name, call, files, outputs);
            if sink.is_remote() {
                let urls = sink.targets(files, self.compress);
                let staged = &task.outputs[task.outputs.len() - urls.len()..];
                let pairs: Vec<(&Path, &Path)> =
                    staged.iter().zip(&urls).map(|(file, url)| (file.as_path(), url.as_path())).collect();
                uploads.push(Task::new(format!("upload.{index}"), s3::copy(&pairs)?, Vec::new()));
            }
            tasks.push(task);
        }
        self.plan.stages.push(Stage {
            name: "write",
            tasks,
            local: matches!(sink, Sink::Stream(_)),
            objects: Vec::new(),
        });
        Ok(uploads)
    }

    /// One ordered pass of line-dedupe or bloom-filter, with more flags that the plan sets.
    pub fn one_pass(&mut self, command: &'static Command, own: &[(Flag, OsString)], outputs: &[PathBuf]) -> Result<()> {
        let uploads = self.write(false, |planner, name| {
            let call = planner.call(command, name, &own.iter().map(|(flag, _)| *flag).collect::<Vec<_>>());
            (own.iter().fold(call, |call, (flag, value)| call.flag(flag, value)), outputs.to_vec())
        })?;
        self.plan.add("upload", uploads);
        Ok(())
    }

    /// Keys, edges, clusters and their application. Gives the staged keys of what `crawl` kept.
    pub fn key_route(
        &mut self,
        hasher: &'static Command,
        parts: usize,
        references: &[PathBuf],
        crawl: Option<&str>,
    ) -> Result<PathBuf> {
        let (mut tasks, mut keys) = (Vec::new(), Vec::new());
        for (index, files) in self.groups.iter().enumerate() {
            let name = format!("keys.{index}");
            let call =
                self.call(hasher, &name, &[ANNOTATE_KEY]).each(&ROOT, self.id_root()).flag(&OUTPUT, self.file(&name));
            keys.push(self.file(&name));
            tasks.push(Task::new(name.clone(), call.finish(&[], paths(files)), vec![self.file(&name)]));
        }
        self.plan.add("keys", tasks);

        let spilling = |command, name: &str| {
            let call = self.call(command, name, &[MAX_LINE_BYTES]);
            call.each(&TEMP_DIR, (!self.args.has(&TEMP_DIR)).then_some(&self.work.run))
        };
        let link = |name: &str| spilling(&lsh_edges::COMMAND, name).each(&lsh_edges::REFERENCE, references);
        let clusters = self.file("clusters");
        let cluster = spilling(&uf_cluster::COMMAND, "clusters").flag(&OUTPUT, &clusters);
        let part = |index| {
            let name = format!("edges.{index}");
            let line =
                link(&name).flag(&PART, format!("{index}/{parts}")).flag(&OUTPUT, self.file(&name)).finish(&[], &keys);
            Task::new(name.clone(), line, vec![self.file(&name)])
        };
        let edges: Vec<Task> = (0..parts).filter(|_| parts > 1).map(part).collect();
        let line = match parts {
            1 => format!("{} | {}", link("edges").finish(&[], &keys), cluster.bare()),
            _ => cluster.finish(&[], edges.iter().flat_map(|task| &task.outputs)),
        };
        self.plan.add("edges", edges);
        self.plan.add("clusters", vec![Task::new("clusters".into(), line, vec![clusters.clone()])]);

        // These read the inputs or the keys, so they come before any input is deleted.
        let (mut tasks, kept) = (Vec::new(), self.work.run.join("kept.tsv.zst"));
        let quiet = |command| Call::new(&self.program, command).switch(&QUIET, self.args.has(&QUIET));
        if let Some(page) = self.args.path(&REPORT) {
            let line = quiet(&report::COMMAND)
                .flag(&CLUSTERS, &clusters)
                .each(&ROOT, self.id_root())
                .flag(&OUTPUT, page)
                .bare();
            tasks.push(Task::new("report".into(), line, vec![page.into()]));
        }
        if let Some(crawl) = crawl {
            let line = quiet(&kept::COMMAND)
                .flag(&CLUSTERS, &clusters)
                .flag(&CRAWL_ID, crawl)
                .flag(&OUTPUT, &kept)
                .finish(&[], &keys);
            tasks.push(Task::new("kept".into(), line, vec![kept.clone()]));
        }
        let join =
            quiet(&line_dedupe::COMMAND).switch(&NO_UPDATE, true).each(&MAX_LINE_BYTES, self.args.raw(&MAX_LINE_BYTES));
        self.plan.add("summaries", tasks);

        let removed = self.args.path(&REMOVED);
        let piece = |planner: &Self, task: &str| removed.map(|_| planner.work.files(task).with("removed"));
        let uploads = self.write(true, |planner, name| {
            let call = planner.call(&apply_clusters::COMMAND, name, &[REMOVED, ON_ERROR]).flag(&CLUSTERS, &clusters);
            (call.each(&REMOVED, piece(planner, name)), Vec::from_iter(piece(planner, name)))
        })?;
        if let Some(removed) = removed {
            // With nothing in its table, line-dedupe is a cat that compresses and writes atomically.
            let pieces = self
                .plan
                .tasks()
                .filter(|task| task.name.starts_with("write."))
                .filter_map(|task| piece(self, &task.name));
            let line = join.switch(&SYNC, self.durable).flag(&OUTPUT, removed).finish(&[], pieces);
            self.plan.add("removed", vec![Task::new("removed".into(), line, Vec::new())]);
        }
        self.plan.add("upload", uploads);
        Ok(kept)
    }
}
