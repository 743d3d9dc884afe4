//! The command line: one flag table for parsing, help, the manual and completions; and exit codes.

pub mod describe;
pub mod flags;
pub mod terminal;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use crate::error::{Context, Kind, Result};
use flags::{Args, Command, HELP, VERSION};

/// The whole of a filter's `main`.
pub fn main(command: &'static Command) -> ExitCode {
    execute(command, std::env::args_os().skip(1).collect())
}

/// Runs a command to its exit status.
pub fn execute(command: &'static Command, words: Vec<OsString>) -> ExitCode {
    die_with_pipeline();
    let result = Args::parse(command, words).and_then(|args| {
        if args.has(&HELP) {
            print(describe::help(command).as_bytes())
        } else if args.has(&VERSION) {
            print(format!("{} {}\n", command.name, env!("CARGO_PKG_VERSION")).as_bytes())
        } else {
            (command.run)(&args)
        }
    });
    conclude(command, result)
}

/// Reports a command's error, and gives the exit status.
pub fn conclude(command: &Command, result: Result<()>) -> ExitCode {
    let Err(error) = result else { return ExitCode::SUCCESS };
    match error.kind {
        // The status of a process that SIGPIPE ended: silent, and yet not a claim to be complete.
        Kind::ClosedPipe => ExitCode::from(141),
        Kind::Explained => ExitCode::from(1),
        Kind::Data => {
            terminal::say(command.name, &error);
            ExitCode::from(1)
        }
        Kind::Usage => {
            terminal::say(command.name, format_args!("{error}; see {} --help", command.name));
            ExitCode::from(2)
        }
    }
}

/// Writes to standard output, and checks that it worked.
pub fn print(bytes: &[u8]) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    stdout.write_all(bytes).and_then(|()| stdout.flush()).at("standard output")
}

/// Set for the commands of a plan. Its value tells their outputs from those of other crawls.
pub const TASK_VARIABLE: &str = "DEDUPIPE_TASK";

/// Whether this command is one of a plan's.
pub fn in_plan() -> bool {
    std::env::var_os(TASK_VARIABLE).is_some()
}

/// Set for the commands of a plan: the process that they must not outlive.
pub const OWNER_VARIABLE: &str = "DEDUPIPE_OWNER";

/// Set for the commands of a plan: how many tasks run at once on this machine.
pub const SHARE_VARIABLE: &str = "DEDUPIPE_SHARE";

/// Keeps a killed pipeline's filters from running on beside its rerun.
fn die_with_pipeline() {
    use rustix::process::{Pid, Signal, getpid, kill_process, test_kill_process};
    let owner = std::env::var(OWNER_VARIABLE).ok().and_then(|pid| pid.parse().ok()).filter(|&pid| pid > 0);
    if let Some(owner) = owner.and_then(Pid::from_raw) {
        let watch = move || {
            while test_kill_process(owner).is_ok() {
                std::thread::sleep(std::time::Duration::from_millis(50));
            }
            let _ = kill_process(getpid(), Signal::TERM);
        };
        let _ = std::thread::Builder::new().stack_size(64 << 10).spawn(watch);
    }
}
