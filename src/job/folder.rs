//! `--output-dir`: one output for each input, and never one in place of another's.
//!
//! Jobs that know nothing of each other can map different inputs to one output. So each output
//! names its input in an extended attribute, and is replaced only from that input.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use bstr::ByteSlice;

use super::Job;
use super::inputs::in_real_folder;
use crate::cli::TASK_VARIABLE;
use crate::error::{Context, Result, fail};
use crate::io::batches::Steps;
use crate::io::blocks::{Block, Input};
use crate::io::decode::Codec;
use crate::io::encode::{Compression, Writer};
use crate::io::lock;
use crate::io::staging::{HIDDEN, Staging};

const ATTRIBUTE: &str = "user.dedupipe.origin";

/// Marks a file as ours, where the file system can.
pub fn mark(file: &File, origin: &[u8]) {
    let _ = xattr::FileExt::set_xattr(file, ATTRIBUTE, origin);
}

/// What one of our outputs was made from.
pub fn origin(path: &Path) -> Option<Vec<u8>> {
    xattr::get_deref(path, ATTRIBUTE).ok().flatten()
}

/// How an input is named in that attribute. `crawl` tells apart runs that reuse a path for new data.
pub fn origin_of(input: &Input, crawl: &OsStr) -> Vec<u8> {
    let path = input.path.as_ref().map_or("-".into(), |path| in_real_folder(path).unwrap_or(path.clone()));
    // A pipeline's copy of an S3 object is the same input in whichever work folder it lies.
    let ours = path
        .ancestors()
        .find(|folder| folder.file_name().is_some_and(|name| name.as_bytes().starts_with(HIDDEN.as_bytes())));
    let path = ours.and_then(|folder| path.strip_prefix(folder).ok()).unwrap_or(&path);
    [path.as_os_str(), crawl].map(OsStr::as_bytes).concat()
}

/// What tells apart the outputs of a pipeline's runs that cannot be repeated. Empty for most.
pub fn tag() -> std::ffi::OsString {
    std::env::var_os(TASK_VARIABLE).unwrap_or_default()
}

/// Refuses to let the input `own` replace what was made from another.
fn check_origin(target: &Path, own: &[u8]) -> Result<()> {
    match origin(target) {
        Some(other) if !other.is_empty() && other != own => fail!(
            "{}: this was made from {}, and would be overwritten from {}; use another --output-dir or --root",
            target.display(),
            other.as_bstr(),
            own.as_bstr()
        ),
        _ => Ok(()),
    }
}

/// Refuses to let an input, whose origin is `own`, replace a file that was made from another; or
/// the file that it was itself made from, as swapped operands would.
pub fn check_replaceable(target: &Path, input: &Input, own: &[u8]) -> Result<()> {
    check_origin(target, own)?;
    let source = origin_of(&Input { path: Some(target.into()), size: None }, "".as_ref());
    let made_from =
        |origin: Vec<u8>| origin.strip_prefix(&source[..]).is_some_and(|tag| tag.is_empty() || tag.starts_with(b" ("));
    if input.path.as_deref().and_then(origin).is_some_and(made_from) {
        fail!(
            "{}: {input} was made from this file, and would overwrite it; are input and output swapped?",
            target.display()
        );
    }
    Ok(())
}

/// The path of an input's output, given its path below the root.
pub fn target(folder: &Path, relative: &Path, compress: Option<Compression>) -> PathBuf {
    let Some(compress) = compress else { return folder.join(relative) };
    let stem = Codec::split_name(relative.as_os_str().as_bytes()).0;
    folder.join(OsStr::from_bytes(&[stem, compress.codec.extension().as_bytes()].concat()))
}

pub struct Folder {
    staging: Staging,
    origins: Vec<Vec<u8>>,
    /// The outputs that have begun and not ended, each taken out while it is written to.
    open: Mutex<HashMap<usize, Writer>>,
    compress: Option<Compression>,
    /// How many threads compress each output.
    threads: Vec<usize>,
}

impl Folder {
    pub(super) fn new(job: &mut Job, folder: &Path) -> Result<Self> {
        let crawl = tag();
        let (mut targets, mut origins) = (Vec::new(), Vec::new());
        for index in job.listing.own.clone() {
            let input = &job.listing.inputs[index];
            let (path, origin) = (
                target(folder, &job.listing.relative(job.args, input)?, job.common.compress),
                origin_of(input, &crawl),
            );
            if job.claim(&path)? {
                check_replaceable(&path, &job.listing.inputs[index], &origin)?;
            }
            targets.push(path);
            origins.push(origin);
        }
        // With many files, each thread tends to be writing its own. Small ones repay no more than that.
        let shared = job.common.threads.div_ceil(targets.len().clamp(1, 4));
        let threads = job
            .inputs()
            .iter()
            .map(|input| if input.size.is_some_and(|size| size < 16 << 20) { 0 } else { shared })
            .collect();
        Ok(Self {
            staging: Staging::new(folder, targets)?,
            origins,
            open: Mutex::default(),
            compress: job.common.compress,
            threads,
        })
    }

    fn compression(&self, block: &Block) -> Compression {
        self.compress.unwrap_or(block.codec.into())
    }

    pub(super) fn attach<'a, S, T>(&'a self, steps: Steps<'a, S, T>) -> Steps<'a, S, T> {
        let steps = steps.without_text().parallel(|_, batch| self.compression(&batch.block).pack(&mut batch.out));
        steps.in_file_order(|batch| self.write(&batch.block, &batch.out))
    }

    fn write(&self, block: &Block, piece: &[u8]) -> Result<()> {
        let open = lock(&self.open).remove(&block.file);
        let mut writer = open.map_or_else(|| self.begin(block), Ok)?;
        writer.write_packed(piece)?;
        if block.end.is_some() {
            return writer.finish(false);
        }
        lock(&self.open).insert(block.file, writer);
        Ok(())
    }

    fn begin(&self, block: &Block) -> Result<Writer> {
        let file = self.staging.create(block.file)?;
        mark(&file, &self.origins[block.file]);
        Writer::new(
            self.staging.targets()[block.file].display().to_string(),
            file,
            self.compression(block),
            self.threads[block.file],
        )
    }

    /// Checks again what the outputs will replace: another job may have finished meanwhile.
    pub(super) fn close(self) -> Result<Staging> {
        for (index, (target, origin)) in self.staging.targets().iter().zip(&self.origins).enumerate() {
            if !target.exists() {
                continue;
            }
            check_origin(target, origin)?;
            let staged = self.staging.staged(index);
            if self::origin(&staged).is_none() && digest(target)? != digest(&staged)? {
                fail!(
                    "{}: this exists with other content, and its file system cannot record what it was made from; remove it first",
                    target.display()
                );
            }
        }
        Ok(self.staging)
    }
}

/// A hash of a file's stored bytes.
pub fn digest(path: &Path) -> Result<u128> {
    let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
    let copy = |file| std::io::copy(&mut std::io::BufReader::with_capacity(256 << 10, file), &mut hasher);
    File::open(path).and_then(copy).at(path.display())?;
    Ok(hasher.digest128())
}
