//! Saved state, and the one way in which it changes.
//!
//! A manifest lists the crawls, and every file with its length. A commit writes a journal of the
//! lengths that it is about to change, adds and appends, and then renames the new manifest into place.
//! A journal that outlives its run is undone if that rename never came, and completed if it did.
//! Without a journal nothing is ever cut: a longer file is then someone else's doing, and is refused.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::work::PATIENCE;
use crate::error::{Context, Result, fail};
use crate::format::recipe::differences;
use crate::io::{cleanup, staging};

const VERSION: u64 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub struct Crawl {
    pub id: String,
    /// A digest of its input. None for one that other tools added.
    pub inputs: Option<String>,
    /// Its own settings, beyond those of the whole state.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub options: Value,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Manifest {
    /// The number of commits so far.
    pub generation: u64,
    pub settings: Value,
    pub crawls: Vec<Crawl>,
    pub files: BTreeMap<String, u64>,
}

#[derive(Serialize, Deserialize)]
struct Journal {
    generation: u64,
    /// Each file that the commit touches, with its length before; None if it is new.
    before: BTreeMap<String, Option<u64>>,
    obsolete: Vec<String>,
}

/// One part of a commit.
pub enum Change {
    Add { name: String, staged: PathBuf },
    Append { name: String, staged: PathBuf },
    AppendLine { name: String, line: String },
    Remove { name: String },
}

/// A line of JSON, and a line with its XXH3-64.
fn seal(value: &impl Serialize) -> Result<Vec<u8>> {
    let line = serde_json::json!({ "dedupipe": VERSION, "state": value }).to_string();
    Ok(format!("{line}\n{:016x}\n", xxh3_64(line.as_bytes())).into())
}

/// Reads what [`seal`] wrote.
pub fn unseal<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let (line, rest) = bytes.split_at(memchr::memchr(b'\n', bytes).unwrap_or(0));
    if rest != format!("\n{:016x}\n", xxh3_64(line)).as_bytes() {
        fail!("the file is damaged or cut short");
    }
    let mut value: Value = serde_json::from_slice(line)?;
    if value["dedupipe"] != VERSION {
        fail!("the file has format version {}, and this release reads {VERSION}; upgrade dedupipe", value["dedupipe"]);
    }
    Ok(serde_json::from_value(value["state"].take())?)
}

/// Lets a test kill a debug build before each step of a commit.
fn step() {
    #[cfg(debug_assertions)]
    {
        static STEPS: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
        let step = STEPS.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        if std::env::var("DEDUPIPE_KILL_AT_STEP") == Ok(step.to_string()) {
            let _ = signal_hook::low_level::raise(signal_hook::consts::SIGKILL);
        }
    }
}

pub struct State {
    folder: PathBuf,
    /// What the names of its own files begin with: a language and a dot, or nothing.
    stem: String,
    pub manifest: Manifest,
    /// Lengths that an unfinished commit has changed, as they were before. Empty under the lock.
    pub unfinished: BTreeMap<String, Option<u64>>,
    lock: Option<File>,
}

impl State {
    /// Reads the state as of its last commit, and changes nothing.
    pub fn peek(folder: &Path, stem: &str) -> Result<Self> {
        let mut state = Self {
            folder: folder.into(),
            stem: stem.into(),
            manifest: Manifest::default(),
            unfinished: BTreeMap::new(),
            lock: None,
        };
        state.load()?;
        Ok(state)
    }

    /// Locks the state, settles any commit that was cut off, and checks its files.
    pub fn open(folder: &Path, stem: &str) -> Result<Self> {
        let mut state = Self::peek(folder, stem)?;
        state.lock = staging::try_lock(&state.own("lock"), PATIENCE)?;
        if state.lock.is_none() {
            fail!("{}: another run holds this state", state.own("lock").display());
        }
        state.recover()?;
        staging::sweep(folder);
        for (name, &length) in &state.manifest.files {
            let found = state.length(name)?.map_or("is missing".into(), |found| format!("has {found} bytes"));
            if state.length(name)? != Some(length) {
                fail!(
                    "{}: the file {found}, but {} says {length}; something else has changed the state",
                    state.path(name).display(),
                    state.own("manifest").display()
                );
            }
        }
        Ok(state)
    }

    fn load(&mut self) -> Result<Option<Journal>> {
        self.manifest = self.read("manifest")?.unwrap_or_default();
        let journal: Option<Journal> = self.read("journal")?;
        let undone = journal.as_ref().filter(|journal| journal.generation > self.manifest.generation);
        self.unfinished = undone.map(|journal| journal.before.clone()).unwrap_or_default();
        let named = journal.iter().flat_map(|journal| journal.before.keys().chain(&journal.obsolete));
        if let Some(name) = named.chain(self.manifest.files.keys()).find(|name| name.contains('/')) {
            fail!("{}: the state names a file outside its folder: {name}", self.folder.display());
        }
        Ok(journal)
    }

    fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let path = self.own(name);
        match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            bytes => unseal(&bytes.at(path.display())?).map(Some).at(path.display()),
        }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    fn own(&self, name: &str) -> PathBuf {
        self.path(&format!("{}{name}", self.stem))
    }

    /// A file's length as of the last commit; None if there is no such file.
    pub fn length(&self, name: &str) -> Result<Option<u64>> {
        match (self.unfinished.get(name), fs::metadata(self.path(name))) {
            (Some(&before), _) => Ok(before),
            (_, Err(error)) if error.kind() == ErrorKind::NotFound => Ok(None),
            (_, found) => Ok(Some(found.at(self.path(name).display())?.len())),
        }
    }

    /// The names in the folder, as of the last commit.
    pub fn names(&self) -> Vec<String> {
        let names = fs::read_dir(&self.folder)
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|entry| entry.file_name().into_string().ok());
        names.filter(|name| self.unfinished.get(name) != Some(&None)).collect()
    }

    /// Checks a crawl against the state, and gives its place if it is there already.
    pub fn find(&self, crawl: &Crawl, settings: &Value) -> Result<Option<usize>> {
        let (Manifest { generation, crawls, settings: saved, .. }, folder) = (&self.manifest, self.folder.display());
        if *generation > 0 && saved != settings {
            fail!("{folder}: the state was made with other settings than this run's: {}", differences(saved, settings));
        }
        match crawls.iter().enumerate().find(|(_, old)| old.id == crawl.id) {
            Some((_, old)) if old.inputs == crawl.inputs && old.options != crawl.options => {
                fail!(
                    "{folder}: crawl {} is already in the state, with other settings: {}",
                    old.id,
                    differences(&old.options, &crawl.options)
                )
            }
            Some((place, old)) if old.inputs == crawl.inputs => Ok(Some(place)),
            Some((_, Crawl { inputs: None, id, .. })) => {
                fail!("{folder}: crawl {id} is already in the store, from inputs that were not recorded")
            }
            Some(_) => fail!(
                "{folder}: crawl {} is already in the state, from other inputs; choose another --crawl-id",
                crawl.id
            ),
            None => Ok(None),
        }
    }

    /// Adds a crawl, all at once or not at all.
    pub fn commit(&mut self, crawl: Crawl, settings: Value, changes: &[Change]) -> Result<()> {
        let _uninterrupted = cleanup::defer_signals();
        let mut next = Manifest { generation: self.manifest.generation + 1, settings, ..self.manifest.clone() };
        next.crawls.push(crawl);
        let applied = self.apply(next, changes);
        step();
        applied.and(self.recover())
    }

    fn apply(&self, mut next: Manifest, changes: &[Change]) -> Result<()> {
        let mut journal = Journal { generation: next.generation, before: BTreeMap::new(), obsolete: Vec::new() };
        for change in changes {
            match change {
                Change::Add { name, .. } => journal.before.extend([(name.clone(), None)]),
                Change::Append { name, .. } | Change::AppendLine { name, .. } => {
                    journal.before.extend([(name.clone(), self.length(name)?)])
                }
                Change::Remove { name } => journal.obsolete.extend(next.files.remove(name).map(|_| name.clone())),
            }
        }
        step();
        staging::write_file(&self.own("journal"), &seal(&journal)?, true)?;
        for change in changes {
            step();
            let append = |name| File::options().create(true).append(true).open(self.path(name));
            let (name, written) = match change {
                Change::Add { name, staged } => (name, staging::duplicate(staged, &self.path(name))),
                Change::Append { name, staged } => (
                    name,
                    append(name).and_then(|mut file| std::io::copy(&mut File::open(staged)?, &mut file)).map(drop),
                ),
                Change::AppendLine { name, line } => {
                    (name, append(name).and_then(|mut file| file.write_all(format!("{line}\n").as_bytes())))
                }
                Change::Remove { .. } => continue,
            };
            written.at(self.path(name).display())?;
        }
        for name in journal.before.keys() {
            staging::sync(&self.path(name))?;
            next.files.extend(self.length(name)?.map(|length| (name.clone(), length)));
        }
        staging::sync(&self.folder)?;
        step();
        staging::write_file(&self.own("manifest"), &seal(&next)?, true)
    }

    fn recover(&mut self) -> Result<()> {
        let Some(journal) = self.load()? else { return Ok(()) };
        let committed = journal.generation <= self.manifest.generation;
        let remains =
            if committed { journal.obsolete.into_iter().map(|name| (name, None)).collect() } else { journal.before };
        for (name, length) in remains {
            step();
            let path = self.path(&name);
            let cut = |file: File, length: u64| {
                file.set_len(length.min(file.metadata()?.len())).and_then(|()| file.sync_all())
            };
            let result = length
                .map_or_else(|| fs::remove_file(&path), |length| cut(File::options().write(true).open(&path)?, length));
            result
                .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
                .at(path.display())?;
        }
        self.unfinished.clear();
        staging::sync(&self.folder)?;
        step();
        fs::remove_file(self.own("journal")).at(self.own("journal").display())
    }
}

impl Drop for State {
    fn drop(&mut self) {
        if self.lock.is_some() {
            let _ = fs::remove_file(self.own("lock"));
        }
    }
}
