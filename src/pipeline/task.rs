//! One task's files in the run folder, and running it wherever an executor has put us.
//!
//! `NAME.task` says what to run and `NAME.done`, written last, how it left its outputs. An
//! executor's own exit status proves nothing; only that mark does.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command as Process, Stdio};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::plan::{Task, quote};
use crate::cli::flags::{Args, Command, Flag};
use crate::cli::{OWNER_VARIABLE, SHARE_VARIABLE, TASK_VARIABLE};
use crate::error::{Context, Error, Result, fail};
use crate::io::{cleanup, staging};

pub const SHARE: Flag =
    Flag::value("share", "N", "Take a share of this machine's cores and memory, as one of N tasks.");

pub static COMMAND: Command = Command {
    name: "dedupipe task",
    summary: "run tasks of a plan, and mark them done",
    operands: "[OPTION]... TASK...",
    groups: &[("General", &[&[SHARE]])],
    run,
};

#[derive(Serialize, Deserialize)]
struct Orders {
    /// The value of [`TASK_VARIABLE`].
    tag: String,
    outputs: Vec<OsString>,
    spent: Vec<OsString>,
}

/// A task's path in the run folder, less the extension.
pub struct Files(pub PathBuf);

impl Files {
    pub fn with(&self, extension: &str) -> PathBuf {
        self.0.with_added_extension(extension)
    }

    /// Writes what [`Self::run`] needs, with paths that hold in any folder.
    pub fn prepare(&self, task: &Task, tag: &str) -> Result<()> {
        let here = std::env::current_dir().at("the current folder")?;
        let absolute = |paths: &[PathBuf]| paths.iter().map(|path| here.join(path).into()).collect();
        let orders = Orders { tag: tag.into(), outputs: absolute(&task.outputs), spent: absolute(&task.spent) };
        let script = format!("set -euo pipefail\ncd {}\n{}\n", quote(&here), task.line);
        // A task that an earlier run left queued may be reading these.
        for (path, content) in
            [(self.with("sh"), script.into_bytes()), (self.with("task"), serde_json::to_vec(&orders)?)]
        {
            let next = self.with("next");
            fs::write(&next, content).and_then(|()| fs::rename(&next, &path)).at(path.display())?;
        }
        Ok(())
    }

    fn orders(&self) -> Result<Orders> {
        let path = self.with("task");
        let text = fs::read(&path).at(format_args!("{} (do all machines share this folder?)", path.display()))?;
        serde_json::from_slice(&text).at(path.display())
    }

    /// Whether the task has run, and its outputs are still as it left them.
    pub fn is_done(&self) -> bool {
        let mark = fs::read(self.with("done"));
        mark.is_ok_and(|mark| {
            self.orders().and_then(|orders| stamps(&orders.outputs)).is_ok_and(|now| now.as_bytes() == mark)
        })
    }

    /// Takes back the done mark.
    pub fn undo(&self) {
        let _ = fs::remove_file(self.with("done"));
    }

    /// Runs the task unless it is done, then deletes its spent inputs. False: it failed, and said why.
    pub fn run(&self, share: usize, log: Option<File>) -> Result<bool> {
        let orders = self.orders()?;
        if !self.is_done() {
            let mut bash = Process::new("bash");
            bash.arg("--").arg(self.with("sh")).stdin(Stdio::null()).env_remove("BASH_ENV");
            bash.env(TASK_VARIABLE, &orders.tag)
                .env(SHARE_VARIABLE, share.to_string())
                .env(OWNER_VARIABLE, std::process::id().to_string());
            log.map(|log| bash.stderr(log));
            match wait_for(&mut bash, "bash")?.code() {
                Some(0) => {}
                // The reader of the result went away, unless the task had files to write.
                Some(141) if orders.outputs.is_empty() => return Err(Error::from(rustix::io::Errno::PIPE)),
                _ => return Ok(false),
            }
            staging::write_file(&self.with("done"), stamps(&orders.outputs)?.as_bytes(), !orders.spent.is_empty())?;
        }
        for input in orders.spent.iter().map(Path::new).filter(|input| input.exists()) {
            fs::remove_file(input).at(input.display())?;
        }
        Ok(true)
    }
}

/// Runs a child that a signal to us will stop.
pub fn wait_for(process: &mut Process, name: &str) -> Result<std::process::ExitStatus> {
    let spawned = cleanup::pending().spawn(process);
    let mut child = spawned.at(name)?;
    let status = child.wait();
    cleanup::pending().reaped(&child);
    status.at(name)
}

fn stamps(outputs: &[OsString]) -> Result<String> {
    let stamp = |path: &OsString| {
        let metadata = fs::metadata(path).at(path.display())?;
        Ok(format!("{} {}.{}\n", metadata.len(), metadata.mtime(), metadata.mtime_nsec()))
    };
    outputs.iter().map(stamp).collect()
}

fn run(args: &Args) -> Result<()> {
    let share = args.number(&SHARE, 1..=usize::MAX)?.unwrap_or(1);
    let mut failed = 0;
    for files in args.operands.iter().map(|path| Files(path.into())) {
        files.orders()?;
        // An earlier run's copy of this task may still be at work.
        let _alone = staging::try_lock(&files.with("lock"), Duration::from_secs(30 * 24 * 3600))?;
        let log = files.with("log");
        failed += usize::from(!files.run(share, Some(File::create(&log).at(log.display())?))?);
    }
    if failed > 0 {
        fail!("{failed} of {} failed on {}", args.operands.len(), rustix::system::uname().nodename().to_string_lossy());
    }
    Ok(())
}
