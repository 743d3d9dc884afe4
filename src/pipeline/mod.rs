//! `dedupipe`: the filters chained into resumable pipelines, with state, executors and S3.

mod crawl;
mod documents;
mod earlier;
mod executor;
mod extract;
mod flags;
mod frozen;
mod kept;
pub mod manual;
mod modes;
mod plan;
mod report;
mod s3;
mod sources;
mod spellings;
mod stages;
pub mod state;
pub mod store;
mod task;
mod work;

use std::ffi::OsString;
use std::process::ExitCode;

use crate::cli::flags::{Args, Command};
use crate::error::{Result, misuse};
use crate::{cli, tools};

static OWN: [&Command; 8] = [
    &modes::EXACT,
    &modes::FUZZY,
    &modes::BLOOM,
    &crawl::COMMAND,
    &extract::COMMAND,
    &report::COMMAND,
    &manual::MANUAL,
    &manual::COMPLETIONS,
];

/// Steps that only plans and executors run.
static INTERNAL: [&Command; 2] = [&task::COMMAND, &kept::COMMAND];

static TOP: Command = Command {
    name: "dedupipe",
    summary: "remove duplicate text from training corpora",
    operands: "COMMAND [OPTION]... [INPUT]...",
    groups: &[("General", &[])],
    run: refuse,
};

/// The commands that users run.
pub fn commands() -> Vec<&'static Command> {
    OWN.iter().chain(&tools::ALL).copied().collect()
}

fn short_name(command: &Command) -> &'static str {
    command.name.trim_start_matches("dedupipe ")
}

fn refuse(args: &Args) -> Result<()> {
    let names = OWN.map(short_name).join(", ");
    match args.operands.first() {
        Some(name) => {
            misuse!("{:?} is not a command; expected a filter, or one of {names}", name.display().to_string())
        }
        None => misuse!("expected a command: a filter, or one of {names}"),
    }
}

fn overview() -> Result<()> {
    let list = |commands: &[&Command]| {
        commands.iter().map(|command| format!("  {:16}{}\n", short_name(command), command.summary)).collect::<String>()
    };
    let text = format!(
        "dedupipe: {}\n\nUsage: dedupipe {}\n\n  dedupipe fuzzy data/ -o out/\n\nCommands:\n{}\nFilters, also installed under their own names:\n{}\n\
         Each takes --help. The manual: dedupipe manual\n",
        TOP.summary,
        TOP.operands,
        list(&OWN),
        list(&tools::ALL)
    );
    cli::print(text.as_bytes())
}

pub fn main() -> ExitCode {
    let mut words: Vec<OsString> = spellings::respell(std::env::args_os().skip(1).collect());
    let name = words.first().cloned().unwrap_or_default();
    if ["--help", "-h", "help"].iter().any(|help| name == *help) {
        return cli::conclude(&TOP, overview());
    }
    match commands().into_iter().chain(INTERNAL).find(|command| name == short_name(command)) {
        Some(command) => cli::execute(command, words.split_off(1)),
        None => cli::execute(&TOP, words.into_iter().take(1).collect()),
    }
}
