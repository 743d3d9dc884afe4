//! The stages of the document pipelines.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::flags::{CRAWL_ID, DELETE_INPUTS, REPORT, STORAGE_DIR};
use super::plan::{Call, Plan, Stage, Task};
use super::sources::{Source, Sources, paths};
use super::work::Work;
use super::{kept, report, s3};
use crate::cli::flags::{Args, Command, Flag};
use crate::error::Result;
use crate::io::encode::Compression;
use crate::io::staging;
use crate::job::clusters::CLUSTERS;
use crate::job::flags::{
    ANNOTATE_KEY, COMPRESS, MAX_LINE_BYTES, NO_UPDATE, ON_ERROR, OUTPUT, OUTPUT_DIR, PART, QUIET, RECORD_OUTPUT, ROOT,
    STATS, SYNC, TEMP_DIR, THREADS,
};
use crate::job::folder;
use crate::job::inputs::is_s3;
use crate::job::output::{is_pipe, is_special};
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

    pub fn is_pipe(self) -> bool {
        let Self::Stream(path) = self else { return false };
        path.unwrap_or("/dev/stdout".as_ref()).metadata().is_ok_and(|metadata| is_pipe(&metadata))
    }

    /// Whether all these outputs are there.
    pub fn holds(self, targets: &[PathBuf]) -> Result<bool> {
        match self.path() {
            Some(url) if self.is_remote() => s3::has_all(url, targets),
            Some(_) => Ok(targets.iter().all(|target| target.exists())),
            None => Ok(false),
        }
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
        // What a link to a folder leads to belongs elsewhere.
        let root = Path::new(&self.sources.root).canonicalize().unwrap_or_default();
        let is_inside =
            |path: &PathBuf| staging::parent(path).canonicalize().is_ok_and(|folder| folder.starts_with(&root));
        let spent =
            paths(files).filter(|_| self.args.has(&DELETE_INPUTS)).map(PathBuf::from).filter(is_inside).collect();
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

    /// Keys, edges, clusters and their application. With `kept`, that crawl's surviving keys go to that file.
    pub fn key_route(
        &mut self,
        hasher: &'static Command,
        parts: usize,
        references: &[PathBuf],
        kept: Option<(&str, &PathBuf)>,
    ) -> Result<()> {
        let keys = self.cluster(hasher, parts, references, kept.is_some() || self.args.has(&STORAGE_DIR));

        // These read the inputs or the keys, so they come before any input is deleted.
        let (mut tasks, clusters) = (Vec::new(), self.file("clusters"));
        if let Some(page) = self.args.path(&REPORT) {
            let call = self.plain(&report::COMMAND).flag(&CLUSTERS, &clusters).each(&ROOT, self.id_root());
            tasks.push(Task::new("report".into(), call.flag(&OUTPUT, page).bare(), vec![page.into()]));
        }
        if let Some((crawl, file)) = kept {
            let call = self.plain(&kept::COMMAND).flag(&CLUSTERS, &clusters).flag(&CRAWL_ID, crawl);
            tasks.push(Task::new("kept".into(), call.flag(&OUTPUT, file).finish(&[], &keys), vec![file.clone()]));
        }
        self.plan.add("summaries", tasks);
        self.apply(&clusters)
    }

    /// A call that takes none of the user's flags but those of every reader.
    fn plain(&self, command: &'static Command) -> Call {
        let call = Call::new(&self.program, command).switch(&QUIET, self.args.has(&QUIET));
        call.each(&THREADS, self.args.raw(&THREADS)).each(&MAX_LINE_BYTES, self.args.raw(&MAX_LINE_BYTES))
    }

    /// Adds the stages up to the cluster stream, and gives the files of keys. Where one task makes
    /// a stream and one reads it, it is piped, unless it has to be `stored`.
    fn cluster(
        &mut self,
        hasher: &'static Command,
        parts: usize,
        references: &[PathBuf],
        stored: bool,
    ) -> Vec<PathBuf> {
        let hash = |name: &str| self.call(hasher, name, &[ANNOTATE_KEY]).each(&ROOT, self.id_root());
        let spilling = |command, name: &str| {
            self.call(command, name, &[]).each(&TEMP_DIR, (!self.args.has(&TEMP_DIR)).then_some(&self.work.run))
        };
        let link = |name: &str| spilling(&lsh_edges::COMMAND, name).each(&lsh_edges::REFERENCE, references);
        let join = spilling(&uf_cluster::COMMAND, "clusters").flag(&OUTPUT, self.file("clusters"));
        let storing = |name: String, call: &dyn Fn(&str) -> Call, inputs: Vec<&OsStr>| {
            let file = self.file(&name);
            Task::new(name.clone(), call(&name).flag(&OUTPUT, &file).finish(&[], inputs), vec![file])
        };
        let files = |tasks: &[Task]| -> Vec<PathBuf> { tasks.iter().flat_map(|task| task.outputs.clone()).collect() };

        let (mut keys, mut edges) = (Vec::new(), Vec::new());
        let line = if let ([only], 1, false) = (&self.groups[..], parts, stored) {
            format!("{} | {} | {}", hash("keys").finish(&[], paths(only)), link("edges").bare(), join.bare())
        } else {
            for (index, group) in self.groups.iter().enumerate() {
                keys.push(storing(format!("keys.{index}"), &hash, paths(group).map(OsString::as_os_str).collect()));
            }
            let key_files = files(&keys);
            for index in (0..parts).filter(|_| parts > 1) {
                let part = |name: &str| link(name).flag(&PART, format!("{index}/{parts}"));
                edges.push(storing(
                    format!("edges.{index}"),
                    &part,
                    key_files.iter().map(|file| file.as_os_str()).collect(),
                ));
            }
            match parts {
                1 => format!("{} | {}", link("edges").finish(&[], &key_files), join.bare()),
                _ => join.finish(&[], files(&edges)),
            }
        };
        let (key_files, last) = (files(&keys), Task::new("clusters".into(), line, vec![self.file("clusters")]));
        self.plan.add("keys", keys);
        self.plan.add("edges", edges);
        self.plan.add("clusters", vec![last]);
        key_files
    }

    fn apply(&mut self, clusters: &Path) -> Result<()> {
        let removed = self.args.path(&REMOVED);
        let piece = |planner: &Self, task: &str| removed.map(|_| planner.work.files(task).with("removed"));
        let uploads = self.write(true, |planner, name| {
            let call = planner.call(&apply_clusters::COMMAND, name, &[REMOVED, ON_ERROR]).flag(&CLUSTERS, clusters);
            (call.each(&REMOVED, piece(planner, name)), Vec::from_iter(piece(planner, name)))
        })?;
        if let Some(removed) = removed {
            // With nothing in its table, line-dedupe is a cat that compresses and writes atomically.
            let join = self.plain(&line_dedupe::COMMAND).switch(&NO_UPDATE, true).switch(&SYNC, self.durable);
            let writers = self.plan.tasks().filter(|task| task.name.starts_with("write."));
            let line = join.flag(&OUTPUT, removed).finish(&[], writers.filter_map(|task| piece(self, &task.name)));
            self.plan.add("removed", vec![Task::new("removed".into(), line, Vec::new())]);
        }
        self.plan.add("upload", uploads);
        Ok(())
    }
}
