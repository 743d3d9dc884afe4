//! What a run that deletes its inputs must remember. Once one is gone the job cannot be planned
//! again, only finished: any other run would leave copies of what is already written.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::sources::Sources;
use super::work::{Fingerprint, Work};
use crate::cli::flags::Args;
use crate::error::{Context, Result, fail};
use crate::io::staging;
use crate::job::Job;
use crate::job::inputs::{absolute, stamp};

const FILE: &str = "frozen";

/// How finely the work is cut.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Cuts {
    pub tasks: usize,
    pub edge_tasks: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Frozen {
    options: String,
    sources: Sources,
    cuts: Cuts,
}

impl Frozen {
    /// Whether a work folder is the only way to finish a run.
    pub fn is_in(folder: &Path) -> bool {
        folder.join(FILE).exists()
    }

    pub fn freeze(args: &Args, work: &Work, sources: &Sources, cuts: Cuts) -> Result<()> {
        let frozen = Self { options: Fingerprint::of(args)?.hex(), sources: sources.clone(), cuts };
        staging::write_file(&work.folder.join(FILE), &serde_json::to_vec(&frozen)?, true)
    }

    pub fn discard(work: &Work) {
        let _ = fs::remove_file(work.folder.join(FILE));
    }

    /// The inputs and cuts that the run began with, if it has deleted some. `listed` is what is there now.
    pub fn thaw(args: &Args, work: &Work, listed: Option<&Job>) -> Result<Option<(Sources, Cuts)>> {
        let path = work.folder.join(FILE);
        let Ok(text) = fs::read(&path) else { return Ok(None) };
        let Self { options, sources, cuts } = serde_json::from_slice(&text).at(path.display())?;
        let stamps: Vec<Option<String>> = sources.files.iter().map(|source| stamp(source.path.as_ref()).ok()).collect();
        if stamps.iter().all(Option::is_some) {
            return Ok(None);
        }
        let known: HashSet<PathBuf> =
            sources.files.iter().map(|source| absolute(source.path.as_ref())).collect::<Result<_>>()?;
        let mut present = listed.into_iter().flat_map(Job::inputs).filter_map(|input| input.path.as_deref());
        let changed = sources
            .files
            .iter()
            .zip(&stamps)
            .find(|(source, now)| now.as_ref().is_some_and(|now| *now != source.stamp));
        let cause = match (changed, present.find(|path| absolute(path).is_ok_and(|path| !known.contains(&path)))) {
            _ if options != Fingerprint::of(args)?.hex() => "it had other options or another current folder".into(),
            (Some((source, _)), _) => format!("{} has changed since", source.path.display()),
            (_, Some(new)) => format!("{} was not one of them", new.display()),
            (None, None) => return Ok(Some((sources, cuts))),
        };
        fail!(
            "an unfinished run has deleted some of its inputs, and {cause}; finish it as it began, or remove {} \
             and deduplicate its outputs together with the inputs that are left",
            work.folder.display()
        )
    }
}
