//! A pipeline's frozen list of inputs, as files that every task can read twice.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{IsTerminal, Read};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::s3;
use super::work::{Fingerprint, Work};
use crate::cli::flags::Args;
use crate::cli::terminal::Progress;
use crate::error::{Context, Result, fail, misuse};
use crate::io::blocks::Input;
use crate::io::staging::parent;
use crate::job::Job;
use crate::job::flags::{FILES_FROM, OUTPUT_DIR, ROOT};
use crate::job::folder::digest;
use crate::job::inputs::{Content, is_s3, operands, stamp};

#[derive(Clone, Serialize, Deserialize)]
pub struct Source {
    /// Where tasks read it.
    pub path: OsString,
    /// Its path below the root, if it is below it.
    pub relative: Option<OsString>,
    pub size: u64,
    /// Changes when its content may have.
    pub stamp: String,
    /// The S3 object that has to be fetched to `path`.
    pub url: Option<String>,
    /// The operand whose listing had that object.
    pub operand: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Sources {
    pub files: Vec<Source>,
    pub root: OsString,
    /// Ids are paths below the root: the user said so, or the files are copies in the work folder.
    pub rooted: bool,
    /// The files are copies of pipes.
    pub spooled: bool,
}

/// The same arguments, with `--files-from` read into the operands, so that it is read only once.
pub fn with_operands(args: &Args) -> Result<Args> {
    let operands = operands(args)?.into_iter().map(OsString::from).collect::<Vec<_>>();
    if operands.is_empty() {
        fail!("{FILES_FROM} lists no inputs");
    }
    let mut args = Args { operands, ..args.clone() };
    args.remove(&FILES_FROM);
    Ok(args)
}

/// The same arguments with no inputs, for a job that has no local files to list.
pub fn without_operands(args: &Args) -> Args {
    let mut args = Args { operands: Vec::new(), ..args.clone() };
    args.remove(&ROOT);
    args.given.push((FILES_FROM, "/dev/null".into()));
    args
}

pub fn are_remote(args: &Args) -> Result<bool> {
    match args.operands.iter().filter(|operand| is_s3(Path::new(operand))).count() {
        0 => Ok(false),
        count if count == args.operands.len() => Ok(true),
        _ => misuse!("inputs must be all local or all on S3"),
    }
}

/// Copies a pipe to a file, and gives the digest of what came.
fn copy(job: &Job, input: &Input, path: &Path) -> Result<u128> {
    let progress = Progress::new(job.args.command.name, None, !job.common.quiet);
    let copy = || {
        let (pipe, mut file) = (input.open()?, fs::create_dir_all(parent(path)).and_then(|()| File::create(path))?);
        if pipe.is_terminal() {
            job.warn("reading standard input, since no file or folder was named");
        }
        crate::io::widen_pipe(&pipe);
        while let copied @ 1.. = std::io::copy(&mut (&pipe).take(1 << 18), &mut file)? {
            progress.advance(copied);
        }
        std::io::Result::Ok(())
    };
    copy().at(format_args!("copying {input} to {}", path.display()))?;
    digest(path)
}

impl Sources {
    /// The job's own inputs. Standard input and other pipes are copied into the work folder.
    pub fn local(job: &Job, work: &Work) -> Result<Self> {
        let (args, spool) = (job.args, work.folder.join("in"));
        let is_file = |input: &&Input| input.path.is_some() && input.size.is_some();
        let spooled = !job.inputs().iter().any(|input| is_file(&input));
        let mut files = Vec::new();
        for (index, input) in job.inputs().iter().enumerate() {
            let (path, relative, stamp) = match input.path.clone().filter(|_| is_file(&input)) {
                Some(path) => (path.clone(), Some(job.listing.relative(args, input)?), stamp(&path)?),
                None if !spooled && (args.has(&OUTPUT_DIR) || args.has(&ROOT)) => {
                    misuse!(
                        "{input} is a pipe, which has no path beside the other inputs; save it to a file, or use --output"
                    )
                }
                None => {
                    let name =
                        PathBuf::from(if index == 0 { "stdin.jsonl".into() } else { format!("stdin-{index}.jsonl") });
                    let path = spool.join(&name);
                    let stamp = if work.dry { 0 } else { copy(job, input, &path)? };
                    (path, Some(name).filter(|_| spooled), stamp.to_string())
                }
            };
            let size = input.size.unwrap_or_else(|| fs::metadata(&path).map_or(0, |copy| copy.len()));
            files.push(Source {
                path: path.into(),
                relative: relative.map(OsString::from),
                size,
                stamp,
                url: None,
                operand: None,
            });
        }
        let root = if spooled { spool } else { job.listing.root.clone() };
        Ok(Self { files, root: root.into(), rooted: spooled || args.has(&ROOT), spooled })
    }

    pub fn remote(args: &Args, content: Content, work: &Work) -> Result<Self> {
        s3::list(args, content, &work.folder.join("in"))
    }

    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|source| source.size).sum()
    }

    pub fn add_to(&self, fingerprint: &mut Fingerprint) {
        for source in &self.files {
            fingerprint.add(&source.path).add(&source.stamp);
        }
    }

    /// What identifies a crawl's content, so that one that was downloaded again is still the same.
    pub fn digest(&self, threads: usize) -> Result<String> {
        use rayon::prelude::*;
        let one = |source: &Source| match source.url {
            Some(_) => Ok(source.stamp.clone()),
            None if !Path::new(&source.path).exists() => Ok(String::new()),
            None => digest(Path::new(&source.path)).map(|digest| digest.to_string()),
        };
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().map_err(crate::error::Error::data)?;
        let digests: Vec<String> = pool.install(|| self.files.par_iter().map(one).collect::<Result<_>>())?;
        Ok(digests.iter().fold(&mut Fingerprint::default(), |print, digest| print.add(digest)).hex())
    }

    /// Up to `count` runs of files, of about equal size.
    pub fn groups(&self, count: usize) -> Vec<&[Source]> {
        let (mut groups, mut rest, mut bytes) = (Vec::new(), &self.files[..], self.bytes());
        for left in (1..=count.min(rest.len())).rev() {
            let (mut taken, mut size) = (0, 0);
            while taken == 0
                || (rest.len() - taken >= left && (left == 1 || size + rest[taken].size / 2 < bytes / left as u64))
            {
                size += rest[taken].size;
                taken += 1;
            }
            groups.push(&rest[..taken]);
            (rest, bytes) = (&rest[taken..], bytes - size);
        }
        groups
    }
}

pub fn paths(files: &[Source]) -> impl Iterator<Item = &OsString> {
    files.iter().map(|source| &source.path)
}
