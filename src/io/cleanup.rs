//! Undoes unfinished work when a signal ends the process.

use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::{Mutex, MutexGuard, Once};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

use super::lock;

/// What a signal must undo. Holding the guard puts the signal off.
pub struct Pending {
    paths: Vec<PathBuf>,
    groups: Vec<Pid>,
}

static PENDING: Mutex<Pending> = Mutex::new(Pending { paths: Vec::new(), groups: Vec::new() });

pub fn pending() -> MutexGuard<'static, Pending> {
    static WATCH: Once = Once::new();
    WATCH.call_once(|| {
        let mut wanted = vec![SIGINT, SIGTERM, SIGXFSZ];
        wanted.extend((!hangups_are_ignored()).then_some(SIGHUP));
        if let Ok(mut signals) = signal_hook::iterator::Signals::new(wanted) {
            // With SIGXFSZ caught, a write past the file size limit fails like one to a full disk.
            let watch = move || signals.forever().filter(|&signal| signal != SIGXFSZ).for_each(die);
            let _ = std::thread::Builder::new().stack_size(256 << 10).spawn(watch);
        }
    });
    lock(&PENDING)
}

/// True under nohup, which a handler of ours would defeat.
fn hangups_are_ignored() -> bool {
    // SAFETY: zeroes are a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(SIGHUP, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Puts a signal off for as long as the guard is held, without standing in the way of [`pending`].
pub fn defer_signals() -> MutexGuard<'static, ()> {
    static DEFERRED: Mutex<()> = Mutex::new(());
    lock(&DEFERRED)
}

fn die(signal: i32) {
    let _no_commit = defer_signals();
    let mut pending = lock(&PENDING);
    pending.stop_children();
    pending.paths.iter().for_each(|path| remove(path));
    let _ = signal_hook::low_level::emulate_default_handler(signal);
}

/// Removes a file or a folder that other threads may still be adding to.
pub fn remove(path: &Path) {
    let gone = || std::fs::remove_dir_all(path).or_else(|_| std::fs::remove_file(path)).is_ok();
    (0..3).any(|_| gone());
}

impl Pending {
    /// Has a signal remove `path`, until it is released.
    pub fn track(&mut self, path: &Path) {
        self.paths.push(path.to_owned());
    }

    pub fn release(&mut self, path: &Path) {
        self.paths.retain(|tracked| tracked != path);
    }

    /// Starts a child in a process group of its own, which a signal will stop.
    pub fn spawn(&mut self, command: &mut Command) -> std::io::Result<Child> {
        let child = std::os::unix::process::CommandExt::process_group(command, 0).spawn()?;
        self.groups.push(Pid::from_child(&child));
        Ok(child)
    }

    /// Forgets a child that has been waited for.
    pub fn reaped(&mut self, child: &Child) {
        self.groups.retain(|&group| group != Pid::from_child(child));
    }

    /// Ends every child and all that it started, giving them a moment to clear up.
    pub fn stop_children(&mut self) {
        let deadline = Instant::now() + Duration::from_secs(2);
        for &group in &self.groups {
            let _ = kill_process_group(group, Signal::TERM);
        }
        for group in self.groups.drain(..) {
            while test_kill_process_group(group).is_ok() && Instant::now() < deadline {
                let _ = rustix::process::waitpgid(group, rustix::process::WaitOptions::NOHANG);
                std::thread::sleep(Duration::from_millis(2));
            }
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}
