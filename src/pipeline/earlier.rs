//! What a document pipeline knows of earlier data, and leaves for later runs: a state, or one saved file.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::flags::{CRAWL_ID, STATE, word};
use super::modes::Mode;
use super::sources::Sources;
use super::stages::Sink;
use super::state::{Change, Crawl, State};
use super::work::{Fingerprint, Work};
use crate::cli::flags::{Args, Flag};
use crate::error::{Context, Result, fail, misuse};
use crate::io::staging::{self, Staging};
use crate::job::flags::{ANNOTATE_KEY, KEEP, ON_ERROR, PREVIOUS, TEXT_KEY, text_key};
use crate::job::inputs::{Content, Identity, stamp};
use crate::job::output::is_special;
use crate::job::{Job, is_null};
use crate::tools::apply_clusters::{ANNOTATE, REMOVE_DUPLICATES};
use crate::tools::bloom_filter::{LOAD_FILTER, PRESET, REMOVE_TYPE, SAVE_FILTER, THRESHOLD};
use crate::tools::line_dedupe::{LOAD_TABLE, SAVE_TABLE};
use crate::tools::lsh_edges::REFERENCE;
use crate::tools::uf_cluster::LINKAGE;

fn state_file(mode: Mode, generation: usize) -> String {
    if mode == Mode::Bloom { format!("crawl-{generation}.filter") } else { format!("crawl-{generation}.keys.zst") }
}

/// The flags that may differ between crawls, but not between two runs of one.
fn verdict_options(args: &Args) -> Result<Value> {
    let mut options = serde_json::json!({ TEXT_KEY.long: text_key(args)? });
    for flag in [KEEP, ON_ERROR, LINKAGE, ANNOTATE, ANNOTATE_KEY, REMOVE_DUPLICATES, REMOVE_TYPE, THRESHOLD, PRESET] {
        options[flag.long] = args.parsed::<String>(&flag)?.into();
    }
    Ok(options)
}

/// A state, and the crawl that this run is.
pub struct Incremental {
    state: State,
    pub crawl: Crawl,
    settings: Value,
    /// The crawl's place in the state, if it is there already.
    pub place: Option<usize>,
}

pub struct Earlier<'a> {
    mode: Mode,
    /// The flags that load and save a table or filter.
    flags: [Flag; 2],
    saved: Option<&'a Path>,
    /// Which table or filter is loaded, if any.
    loaded: Option<String>,
    pub incremental: Option<Incremental>,
}

impl<'a> Earlier<'a> {
    /// Checks and locks all that the flags name, and adds it to the fingerprint.
    pub fn open(
        job: &mut Job<'a>,
        mode: Mode,
        settings: Value,
        sources: &Sources,
        work: &Work,
        print: &mut Fingerprint,
    ) -> Result<Self> {
        let args = job.args;
        let flags @ [_, save] = if mode == Mode::Bloom { [LOAD_FILTER, SAVE_FILTER] } else { [LOAD_TABLE, SAVE_TABLE] };
        let [loaded, saved] = flags.map(|flag| args.path(&flag).filter(|path| !is_null(path)));
        let others =
            [job.other_inputs(&PREVIOUS, Content::Documents)?, job.other_inputs(&REFERENCE, Content::Lines)?].concat();
        let files = others.iter().map(|input| input.path.as_deref().filter(|_| input.size.is_some()));
        for path in files.chain(loaded.map(Some)) {
            let Some(path) = path else {
                misuse!("{PREVIOUS} and {REFERENCE} must be files or folders here, not pipes")
            };
            print.add(stamp(path)?);
        }
        let replaces =
            loaded.zip(saved).is_some_and(|(loaded, saved)| Identity::of(loaded).ok() == Identity::of(saved).ok());
        if (replaces || args.has(&STATE)) && Sink::of(args).is_pipe() && !work.dry {
            let flag = if replaces { save } else { STATE };
            misuse!(
                "{flag} would change what was loaded while the output goes to a pipe, whose reader can still fail; use --output"
            );
        }
        if saved.is_some_and(is_special) {
            misuse!("{save} must name a regular file");
        }
        saved.map(|path| job.claim(path)).transpose()?;

        let loaded = loaded.map(|path| stamp(path).map(|stamp| Fingerprint::default().add(stamp).hex())).transpose()?;
        let mut earlier = Self { mode, flags, saved, loaded, incremental: None };
        let Some(folder) = args.path(&STATE) else { return Ok(earlier) };
        let state = (if work.dry { State::peek } else { State::open })(folder, "")?;
        let is_ours =
            |name: &&String| name.starts_with("crawl-") && (name.ends_with(".filter") || name.ends_with(".keys.zst"));
        if let Some(name) = state.names().iter().find(is_ours).filter(|_| state.manifest.generation == 0) {
            fail!("{}: the state has {name}, but its manifest is missing", folder.display());
        }
        print.add(serde_json::to_string(&state.manifest)?);
        let crawl = Crawl {
            id: word(args, &CRAWL_ID)?,
            inputs: Some(sources.digest(job.common.threads)?),
            options: verdict_options(args)?,
        };
        earlier.incremental = Some(Incremental { place: state.find(&crawl, &settings)?, state, crawl, settings });
        Ok(earlier)
    }

    /// Marks the outputs of a run whose result depends on what earlier runs kept. Repeated later, or
    /// with another crawl, it would put something else in their place: often nothing.
    pub fn tag(&self) -> Option<String> {
        let crawl = self.incremental.as_ref().map(|run| format!(" (crawl {})", run.crawl.id));
        crawl.or(self
            .loaded
            .as_ref()
            .map(|loaded| format!(" (less all that saved file {loaded} holds, which may be this very text)")))
    }

    /// The id of the crawl that will join the state.
    pub fn new_crawl(&self) -> Option<&str> {
        self.incremental.as_ref().filter(|run| run.place.is_none()).map(|run| run.crawl.id.as_str())
    }

    /// Whether the plan has to stage a file for [`Self::commit`].
    pub fn changes(&self) -> bool {
        self.saved.is_some() || self.new_crawl().is_some()
    }

    /// The state's files for the crawls before this one.
    pub fn files(&self) -> Vec<PathBuf> {
        let Some(Incremental { state, place, .. }) = &self.incremental else { return Vec::new() };
        let before = place.unwrap_or(state.manifest.crawls.len());
        (1..=before).map(|generation| state.path(&state_file(self.mode, generation))).collect()
    }

    /// The flags by which one pass loads the state's filter, and saves to `staged`.
    pub fn pass_flags(&self, staged: &Path) -> Vec<(Flag, OsString)> {
        let [load, save] = self.flags;
        let loading = self.files().pop().map(|path| (load, path.into()));
        loading.into_iter().chain(self.changes().then(|| (save, staged.into()))).collect()
    }

    /// Puts the staged file in its place. Every output must be safe by now.
    pub fn commit(self, staged: PathBuf) -> Result<()> {
        if let Some(path) = self.saved {
            let target = path.canonicalize().unwrap_or(path.into());
            let saving = Staging::new(staging::parent(&target), vec![target.clone()])?;
            staging::duplicate(&staged, &saving.staged(0)).at(path.display())?;
            saving.commit(true)?;
        }
        let Some(Incremental { mut state, crawl, settings, place: None }) = self.incremental else { return Ok(()) };
        let generation = state.manifest.crawls.len();
        let mut changes = vec![Change::Add { name: state_file(self.mode, generation + 1), staged }];
        changes.extend((self.mode == Mode::Bloom).then(|| Change::Remove { name: state_file(self.mode, generation) }));
        state.commit(crawl, settings, &changes)
    }
}
