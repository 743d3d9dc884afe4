//! A plan: stages of tasks, each one line of bash. It does not know who will run it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::sources::Source;
use crate::cli::flags::{Args, Command, Flag};
use crate::error::{Context, Result};

/// One word of bash that stands for exactly these bytes, on one line.
pub fn quote(word: impl AsRef<OsStr>) -> String {
    let bytes = word.as_ref().as_encoded_bytes();
    match std::str::from_utf8(bytes) {
        Ok(text)
            if !text.is_empty()
                && bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_-./:,+@".contains(byte)) =>
        {
            text.into()
        }
        Ok(text) if !text.contains(char::is_control) => format!("'{}'", text.replace('\'', r"'\''")),
        _ => format!("$'{}'", bytes.escape_ascii()),
    }
}

/// This program, which has all the filters linked in.
pub fn program() -> Result<PathBuf> {
    std::env::current_exe().at("cannot find the dedupipe program itself")
}

/// One command of a task's line.
pub struct Call {
    command: &'static Command,
    line: String,
}

impl Call {
    pub fn new(program: &Path, command: &'static Command) -> Self {
        Self { command, line: format!("{} {}", quote(program), super::short_name(command)) }
    }

    pub fn switch(mut self, flag: &Flag, on: bool) -> Self {
        if on {
            self.line += &format!(" {flag}");
        }
        self
    }

    pub fn flag(mut self, flag: &Flag, value: impl AsRef<OsStr>) -> Self {
        self.line += &format!(" {flag} {}", quote(value));
        self
    }

    pub fn each(self, flag: &Flag, values: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        values.into_iter().fold(self, |call, value| call.flag(flag, value))
    }

    /// Passes on the user's flags that this command takes, but for those that the plan sets itself.
    pub fn forward(self, args: &Args, except: &[&[Flag]]) -> Self {
        let command = self.command;
        let passed =
            |flag: &Flag| command.takes(flag) && !except.iter().copied().flatten().any(|own| own.long == flag.long);
        let given = args.given.iter().filter(|(flag, _)| passed(flag));
        given.fold(
            self,
            |call, (flag, value)| if flag.value.is_some() { call.flag(flag, value) } else { call.switch(flag, true) },
        )
    }

    /// Ends the command with its operands and its inputs. A long list goes through a shell builtin,
    /// on which the kernel sets no limit.
    pub fn finish(self, operands: &[&OsStr], inputs: impl IntoIterator<Item = impl AsRef<OsStr>>) -> String {
        let inputs: Vec<String> = inputs.into_iter().map(quote).collect();
        let operands: String = operands.iter().map(|operand| format!(" {}", quote(operand))).collect();
        match inputs.len() {
            1..=64 => format!("{} --{operands} {}", self.line, inputs.join(" ")),
            _ => format!("{} --files-from <(printf '%s\\0' {}) --{operands}", self.line, inputs.join(" ")),
        }
    }

    /// Ends a command that has no operands.
    pub fn bare(self) -> String {
        self.line
    }
}

#[derive(Default)]
pub struct Task {
    /// Unique in its plan; it names the task's files.
    pub name: String,
    pub line: String,
    /// It counts as done only while these are as it left them. With none, it is run again by any
    /// run that follows a successful one.
    pub outputs: Vec<PathBuf>,
    /// Inputs to delete once it is done.
    pub spent: Vec<PathBuf>,
}

impl Task {
    pub fn new(name: String, line: String, outputs: Vec<PathBuf>) -> Self {
        Self { name, line, outputs, spent: Vec::new() }
    }
}

/// Tasks that may run at once.
pub struct Stage {
    pub name: &'static str,
    pub tasks: Vec<Task>,
    /// It prints the result, so it must run here.
    pub local: bool,
    /// The S3 objects that it fetches.
    pub objects: Vec<Source>,
}

#[derive(Default)]
pub struct Plan {
    pub stages: Vec<Stage>,
}

impl Plan {
    pub fn add(&mut self, name: &'static str, tasks: Vec<Task>) {
        if !tasks.is_empty() {
            self.stages.push(Stage { name, tasks, local: false, objects: Vec::new() });
        }
    }

    pub fn tasks(&self) -> impl Iterator<Item = &Task> {
        self.stages.iter().flat_map(|stage| &stage.tasks)
    }

    pub fn print(&self) -> Result<()> {
        let mut text = String::from("set -euo pipefail\n");
        for stage in &self.stages {
            text += &format!("# {}\n", stage.name);
            stage.tasks.iter().for_each(|task| text += &format!("{}\n", task.line));
        }
        crate::cli::print(text.as_bytes())
    }
}
