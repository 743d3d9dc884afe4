//! The FIFOs and commands that shards go to: meeting their readers, and seeing that they finish.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, FdFlags};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::describe;
use crate::error::{Context, Error, Kind, Result, fail};
use crate::io::cleanup;
use crate::io::staging::parent;
use crate::job::output::is_special;

const PAUSE: Duration = Duration::from_millis(2);

/// It holds a copy of every command's pipe. If we die without a word, even by SIGKILL, it stops the
/// commands before it lets go, so that none takes our death for the end of its input.
const GUARD: &str = r#"read -r || { kill -TERM -- "$@"; sleep 1; kill -KILL -- "$@"; } 2>/dev/null"#;

/// Holds a command back until a first line, which is sent once the guard is up.
const GATE: &str = "read -r || exit; ";

/// Keeps each pipe open until [`Pipes::finish`]. Dropped before that, it stops the commands first.
pub struct Pipes<'a> {
    targets: &'a [PathBuf],
    timeout: Duration,
    held: Vec<(usize, File)>,
    commands: Vec<Child>,
    guard: Option<Child>,
}

impl<'a> Pipes<'a> {
    pub fn new(targets: &'a [PathBuf], timeout: Duration) -> Result<Self> {
        let limit = getrlimit(Resource::Nofile).maximum;
        let _ = setrlimit(Resource::Nofile, Rlimit { current: limit, maximum: limit });
        if limit.is_some_and(|limit| targets.len() as u64 + 16 > limit) {
            fail!("{} shards need more open files than `ulimit -n` allows", targets.len());
        }
        let folder = targets.first().map_or(".".as_ref(), |first| parent(first));
        std::fs::create_dir_all(folder).at(folder.display())?;
        Ok(Self { targets, timeout, held: Vec::new(), commands: Vec::new(), guard: None })
    }

    fn name(&self, shard: usize) -> String {
        describe(shard, &self.targets[shard])
    }

    fn hold(&mut self, shard: usize, pipe: OwnedFd) -> Result<Option<File>> {
        let file = File::from(pipe);
        self.held.push((shard, file.try_clone().at(self.name(shard))?));
        Ok(Some(file))
    }

    /// Opens the targets that are FIFOs, in whatever order their readers come. The rest are None.
    pub fn open_fifos(&mut self, make: bool) -> Result<Vec<Option<File>>> {
        for (shard, target) in self.targets.iter().enumerate().filter(|(_, target)| make && !is_special(target)) {
            rustix::fs::mkfifoat(rustix::fs::CWD, target, Mode::from(0o666)).at(self.name(shard))?;
        }
        let mut files: Vec<Option<File>> = self.targets.iter().map(|_| None).collect();
        let mut waiting: Vec<usize> = (0..files.len()).filter(|&shard| is_special(&self.targets[shard])).collect();
        let deadline = Instant::now() + self.timeout;
        loop {
            for &shard in &waiting {
                match rustix::fs::open(
                    &self.targets[shard],
                    OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC,
                    Mode::empty(),
                ) {
                    Err(Errno::NXIO) => {}
                    opened => {
                        let pipe =
                            opened.and_then(|pipe| rustix::fs::fcntl_setfl(&pipe, OFlags::empty()).map(|()| pipe));
                        files[shard] = self.hold(shard, pipe.at(self.name(shard))?)?;
                    }
                }
            }
            waiting.retain(|&shard| files[shard].is_none());
            let Some(&shard) = waiting.first() else { return Ok(files) };
            if Instant::now() >= deadline {
                fail!(
                    "{}: no reader came within --open-timeout ({} of {} FIFOs have none)",
                    self.name(shard),
                    waiting.len(),
                    files.len()
                );
            }
            std::thread::sleep(PAUSE);
        }
    }

    pub fn start_commands(&mut self, command: &OsStr) -> Result<Vec<Option<File>>> {
        let (mut files, gated) = (Vec::new(), OsString::from_iter([GATE.as_ref(), command]));
        for (shard, target) in self.targets.iter().enumerate() {
            let (reader, writer) = std::io::pipe().at(self.name(shard))?;
            files.push(self.hold(shard, writer.into())?);
            let mut bash = Command::new("bash");
            bash.args(["-o", "pipefail", "-c"]).arg(&gated).env("FILE", target).stdin(reader);
            let child = cleanup::pending().spawn(&mut bash);
            self.commands.push(child.at(format_args!("{}: bash", self.name(shard)))?);
        }
        self.held.iter().try_for_each(|(_, pipe)| rustix::io::fcntl_setfd(pipe, FdFlags::empty()))?;
        let mut guard = Command::new("bash");
        guard.args(["-c", GUARD, "guard"]).args(self.commands.iter().map(|child| format!("-{}", child.id())));
        std::os::unix::process::CommandExt::process_group(&mut guard, 0);
        self.guard = Some(guard.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().at("bash")?);
        for (_, pipe) in &mut self.held {
            // A command that has already ended is reported later, with its status.
            let _ = pipe.write_all(b"\n");
        }
        Ok(files)
    }

    /// Turns a broken pipe into the failure that it is, with its command's status if there is one.
    pub fn explain(&mut self, error: Error) -> Error {
        if error.kind != Kind::ClosedPipe {
            return error;
        }
        std::thread::sleep(10 * PAUSE);
        let failed = self
            .commands
            .iter_mut()
            .enumerate()
            .find_map(|(shard, child)| Some((shard, child.try_wait().ok()?.filter(|status| !status.success())?)));
        match failed {
            Some((shard, status)) => Error::data(format_args!("{}: the command failed ({status})", self.name(shard))),
            None => Error::data(format_args!("{error}: its reader has gone")),
        }
    }

    /// Waits until all that was written has been read, then ends the pipes and waits for the commands.
    pub fn finish(mut self) -> Result<()> {
        // A reader may be waiting for another pipe to end first, so this wait has a limit.
        let deadline = Instant::now() + self.timeout;
        for index in 0..self.held.len() {
            loop {
                let (shard, pipe) = &self.held[index];
                let unread = rustix::io::ioctl_fionread(pipe).unwrap_or(0);
                let mut events = [PollFd::new(pipe, PollFlags::empty())];
                if poll(&mut events, Some(&Timespec::default())) == Ok(1) {
                    return Err(self.explain(Error::from(Errno::PIPE).at(self.name(*shard))));
                }
                if unread == 0 || Instant::now() >= deadline {
                    break;
                }
                std::thread::sleep(PAUSE);
            }
        }
        self.dismiss_guard();
        self.held.clear();
        for shard in 0..self.commands.len() {
            let status = self.commands[shard].wait()?;
            cleanup::pending().reaped(&self.commands[shard]);
            if !status.success() {
                fail!("{}: the command failed ({status})", self.name(shard));
            }
        }
        Ok(())
    }

    fn dismiss_guard(&mut self) {
        if let Some(mut guard) = self.guard.take() {
            let _ = guard.stdin.as_mut().map(|word| word.write_all(b"\n"));
            let _ = guard.wait();
        }
    }
}

impl Drop for Pipes<'_> {
    fn drop(&mut self) {
        cleanup::pending().stop_children();
        self.dismiss_guard();
    }
}
