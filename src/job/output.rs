//! Where a job writes: standard output, one file, or a folder.

use std::fs::{self, File};
use std::io::IsTerminal;
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::Job;
use super::flags::{OUTPUT, OUTPUT_DIR};
use super::folder::{self, Folder};
use super::inputs::{Identity, absolute, stamp};
use crate::cli::flags::Flag;
use crate::error::{Context, Result, fail, misuse};
use crate::io::batches::Steps;
use crate::io::decode::Codec;
use crate::io::encode::{Compression, Writer};
use crate::io::staging::{Staging, parent};
use crate::io::{lock, widen_pipe};

/// One stream of output.
pub struct Output {
    writer: Mutex<Writer>,
    /// None if what is written can be seen at once.
    staging: Option<Staging>,
    is_pipe: bool,
}

impl Output {
    pub fn writer(&self) -> MutexGuard<'_, Writer> {
        lock(&self.writer)
    }

    /// Ends the steps with writing each batch's `out`.
    pub fn attach<'a, S, T>(&'a self, steps: Steps<'a, S, T>) -> Steps<'a, S, T> {
        let compression = self.writer().compression();
        let steps = steps.without_text().parallel(move |_, batch| compression.pack(&mut batch.out));
        steps.in_order(|batch| self.writer().write_packed(&batch.out))
    }
}

/// Where records go.
pub enum Destination {
    One(Box<Output>),
    Folder(Folder),
    /// A folder, for a part that has no files. It takes no lock, which all such parts would share.
    Nowhere,
}

impl Destination {
    /// Ends the steps with writing each batch's `out`.
    pub fn attach<'a, S, T>(&'a self, steps: Steps<'a, S, T>) -> Steps<'a, S, T> {
        match self {
            Self::One(output) => output.attach(steps),
            Self::Folder(folder) => folder.attach(steps),
            Self::Nowhere => steps,
        }
    }
}

/// Whether a path is a device, FIFO or descriptor, which is written in place.
pub fn is_special(path: &Path) -> bool {
    let descriptor = ["/dev/fd", "/dev/stdout", "/dev/stderr", "/proc"].iter().any(|prefix| path.starts_with(prefix));
    descriptor || fs::metadata(path).is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

/// Whether another command reads what is written here, and could yet fail.
pub fn is_pipe(metadata: &fs::Metadata) -> bool {
    metadata.file_type().is_fifo() || metadata.file_type().is_socket()
}

pub fn compression_by_name(path: &Path) -> Compression {
    Codec::split_name(path.as_os_str().as_encoded_bytes()).1.into()
}

impl Job<'_> {
    /// Reserves a file to write, unless that would destroy an input or another output.
    /// Tells whether there is a file that it will replace.
    pub fn claim(&mut self, path: &Path) -> Result<bool> {
        if super::inputs::is_s3(path) {
            misuse!("{}: only the records of a dedupipe pipeline can go to S3", path.display());
        }
        if path == "-" {
            misuse!("only {OUTPUT} takes - for standard output; write /dev/stdout, or ./- for a file");
        }
        let metadata = fs::metadata(path).ok();
        if metadata.as_ref().is_some_and(fs::Metadata::is_dir) || path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            fail!("{}: this is a folder, and a file was to be written there", path.display());
        }
        if metadata.as_ref().is_some_and(|metadata| self.protected.contains(&Identity::from(metadata))) {
            fail!("{}: refusing to write an output on top of an input", path.display());
        }
        if !self.claimed.insert(absolute(path)?) {
            fail!("{}: two outputs would be written to this one file", path.display());
        }
        Ok(metadata.is_some())
    }

    /// `--output`, or standard output.
    pub fn output(&mut self) -> Result<Output> {
        match self.args.path(&OUTPUT).filter(|path| *path != "-") {
            Some(path) => self.open(path, self.common.compress.unwrap_or_else(|| compression_by_name(path))),
            None => {
                let file = File::from(std::io::stdout().as_fd().try_clone_to_owned().at("standard output")?);
                self.prints_to_terminal = file.is_terminal();
                self.eager = self.common.compress.is_none();
                self.in_place("standard output".into(), file, self.common.compress.unwrap_or_default())
            }
        }
    }

    /// A further file, compressed by its extension.
    pub fn file_output(&mut self, path: &Path) -> Result<Output> {
        self.open(path, compression_by_name(path))
    }

    fn open(&mut self, path: &Path, compression: Compression) -> Result<Output> {
        let name = path.display().to_string();
        // Where gzip's pieces end depends on where blocks do.
        self.eager &= compression.codec == Codec::None;
        if is_special(path) {
            let file = File::options().append(true).open(path).at(&name)?;
            return self.in_place(name, file, compression);
        }
        let target: PathBuf = if path.is_symlink() { path.canonicalize().at(&name)? } else { path.into() };
        self.claim(&target)?;
        let staging = Staging::new(parent(&target), vec![target.clone()])?;
        let file = staging.create(0)?;
        folder::mark(&file, folder::tag().as_encoded_bytes());
        let writer = Mutex::new(Writer::new(name, file, compression, self.common.threads)?);
        Ok(Output { writer, staging: Some(staging), is_pipe: false })
    }

    fn in_place(&self, name: String, file: File, compression: Compression) -> Result<Output> {
        let metadata = file.metadata().at(&name)?;
        if self.protected.contains(&Identity::from(&metadata)) {
            fail!("{name}: refusing to write an output on top of an input");
        }
        widen_pipe(&file);
        let is_pipe = is_pipe(&metadata);
        Ok(Output {
            writer: Mutex::new(Writer::new(name, file, compression, self.common.threads)?),
            staging: None,
            is_pipe,
        })
    }

    /// Opens the destination of the records, and the file for the state that `save` names, if any.
    /// That state may replace the `loaded` one, unless a later command could still lose the records.
    pub fn destination_and_state(
        &mut self,
        save: &Flag,
        loaded: Option<&Path>,
    ) -> Result<(Destination, Option<Output>)> {
        let path = self.args.path(save).filter(|path| !super::is_null(path));
        self.durable |= path.is_some();
        let destination = self.destination()?;
        let Some(path) = path else { return Ok((destination, None)) };
        if let Some(loaded) = loaded
            .and_then(|loaded| Identity::of(loaded).ok())
            .filter(|&loaded| Identity::of(path).ok() == Some(loaded))
        {
            if matches!(&destination, Destination::One(output) if output.is_pipe) {
                misuse!(
                    "{save} would replace the loaded file while the output goes to a pipe, whose reader can still fail; \
                     use {OUTPUT}, or save under another name"
                );
            }
            self.protected.remove(&loaded);
        }
        let run = self.describe_run();
        if run.is_some() && loaded.and_then(folder::origin) == run {
            fail!(
                "what was loaded was saved by this very run, so repeating it would empty its output; nothing was changed"
            );
        }
        let state = self.open(path, Compression::default())?;
        if let Some((staging, run)) = state.staging.as_ref().zip(run) {
            folder::mark(&File::open(staging.staged(0)).at(path.display())?, &run);
        }
        Ok((destination, Some(state)))
    }

    /// Names this run by its input files as they are now and by its output, if all are files.
    fn describe_run(&self) -> Option<Vec<u8>> {
        let output =
            self.args.path(&OUTPUT_DIR).or(self.args.path(&OUTPUT)).filter(|path| *path != "-" && !is_special(path))?;
        let mut run = absolute(output).ok()?.into_os_string().into_encoded_bytes();
        for input in self.inputs() {
            let stamp = input.path.as_deref().filter(|_| input.size.is_some()).and_then(|path| stamp(path).ok())?;
            run.extend(stamp.bytes());
        }
        Some(format!("run {:016x}", xxhash_rust::xxh3::xxh3_64(&run)).into())
    }

    /// `--output-dir`, `--output`, or standard output.
    pub fn destination(&mut self) -> Result<Destination> {
        match self.args.path(&OUTPUT_DIR) {
            Some(path) if self.inputs().is_empty() => {
                fs::create_dir_all(path).at(path.display()).map(|()| Destination::Nowhere)
            }
            Some(path) => Folder::new(self, path).map(Destination::Folder),
            None => self.output().map(|output| Destination::One(Box::new(output))),
        }
    }

    /// Ends an output. Its file appears when the job commits.
    pub fn close(&self, Output { writer, staging, .. }: Output) -> Result<()> {
        let writer = writer.into_inner().unwrap_or_else(PoisonError::into_inner);
        writer.finish(self.durable && staging.is_none()).map_err(|error| self.judge(error))?;
        lock(&self.finished).extend(staging);
        Ok(())
    }

    pub fn close_destination(&self, destination: Destination) -> Result<()> {
        match destination {
            Destination::One(output) => self.close(*output),
            Destination::Folder(folder) => folder.close().map(|staging| self.close_staging(staging)),
            Destination::Nowhere => Ok(()),
        }
    }

    /// Has files that are all written appear when the job commits.
    pub fn close_staging(&self, staging: Staging) {
        lock(&self.finished).push(staging);
    }
}
