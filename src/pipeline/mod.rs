//! `dedupipe`: the filters, chained.

use std::process::ExitCode;

use crate::{cli, tools};

pub fn main() -> ExitCode {
    let mut words = std::env::args_os().skip(1);
    let name = words.next().unwrap_or_default();
    match tools::ALL.iter().find(|command| name == command.name) {
        Some(command) => cli::execute(command, words.collect()),
        None => ExitCode::from(2),
    }
}
