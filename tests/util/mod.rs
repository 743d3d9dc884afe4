//! Runs the real binaries, from bash, in a scratch folder.

// Each test binary uses its own share of this.
#![allow(dead_code)]

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

/// The checkout.
pub const PROJECT: &str = env!("CARGO_MANIFEST_DIR");

pub struct Scratch(tempfile::TempDir);

pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap())
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
        self
    }

    pub fn read(&self, name: impl AsRef<Path>) -> String {
        String::from_utf8(std::fs::read(self.path(name)).unwrap()).unwrap()
    }

    /// A bash script under `set -euo pipefail`, with our commands first on PATH and the checkout in
    /// `$PROJECT`. A hang ends it with status 124.
    pub fn command(&self, script: &str) -> Command {
        let binaries = Path::new(env!("CARGO_BIN_EXE_dedupipe")).parent().unwrap();
        let mut command = Command::new("timeout");
        command.args(["-k", "5", "600", "bash", "-euo", "pipefail", "-c", script]).current_dir(self.0.path());
        command.env("PATH", format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap()));
        command.env("PROJECT", PROJECT).env("PARALLEL_HOME", env!("CARGO_TARGET_TMPDIR")).stdin(Stdio::null());
        command
    }

    pub fn run(&self, script: &str) -> Ran {
        let output = self.command(script).output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ran { status: output.status.code().unwrap_or(-1), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// Runs a script that must succeed, and gives its standard output.
    #[track_caller]
    pub fn ok(&self, script: &str) -> String {
        let ran = self.run(script);
        assert_eq!(ran.status, 0, "{script}\n{}{}", ran.stdout.get(..2000).unwrap_or(&ran.stdout), ran.stderr);
        ran.stdout
    }

    /// Runs a script that must end with `status` and say `cause`.
    #[track_caller]
    pub fn fails(&self, script: &str, status: i32, cause: &str) -> Ran {
        let ran = self.run(script);
        assert!(ran.status == status && ran.stderr.contains(cause), "{script}\nstatus {}: {}", ran.status, ran.stderr);
        ran
    }

    /// The paths of all files below a folder, hidden ones too, sorted. None if it does not exist.
    pub fn files(&self, folder: &str) -> Vec<String> {
        let listing =
            self.ok(&format!("[ ! -d {folder} ] || find {folder} -type f -printf '%P\\0' | LC_ALL=C sort -z"));
        listing.split_terminator('\0').map(String::from).collect()
    }
}

/// JSONL with one `{"id", "text"}` record for each text.
pub fn jsonl<T: AsRef<str>>(texts: impl IntoIterator<Item = T>) -> String {
    texts
        .into_iter()
        .enumerate()
        .map(|(id, text)| format!("{}\n", json!({ "id": id, "text": text.as_ref() })))
        .collect()
}

pub fn records(jsonl: &str) -> Vec<Value> {
    jsonl.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn texts(jsonl: &str) -> Vec<String> {
    records(jsonl).iter().map(|record| record["text"].as_str().unwrap().into()).collect()
}

/// Random words, which in practice never repeat.
pub fn words(random: &mut fastrand::Rng, count: usize) -> Vec<String> {
    (0..count).map(|_| (0..8).map(|_| random.lowercase()).collect()).collect()
}

/// Texts of four paragraphs, of which about a fifth are copies of earlier ones and a fifth near copies.
pub fn corpus(seed: u64, count: usize) -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut texts: Vec<String> = Vec::new();
    while texts.len() < count {
        let earlier = texts.get(random.usize(..=texts.len())).cloned();
        texts.push(match (random.u8(..5), earlier) {
            (0, Some(earlier)) => earlier,
            (1, Some(earlier)) => format!("{earlier} {}", words(&mut random, 2).join(" ")),
            _ => words(&mut random, 100).chunks(25).map(|line| line.join(" ")).collect::<Vec<_>>().join("\n"),
        });
    }
    texts
}

/// The commands in the examples of a piece of a man page.
pub fn examples(roff: &str) -> Vec<String> {
    let escapes = [(r"\-", "-"), (r"\(aq", "'"), (r"\(ha", "^"), (r"\(ti", "~"), (r"\&", ""), (r"\e", r"\")];
    let blocks = roff.split(".EX\n").skip(1).map(|rest| rest.split_once(".EE\n").unwrap().0);
    blocks
        .map(|block| escapes.iter().fold(block.to_owned(), |text, (escape, plain)| text.replace(escape, plain)))
        .collect()
}

/// Says that the current test cannot run here. In CI that is a failure.
pub fn skip(reason: &str) {
    let line = format!("skipped {}: {reason}\n", std::thread::current().name().unwrap());
    assert!(std::env::var("CI").as_deref() != Ok("true"), "CI may skip nothing, but {line}");
    // Unlike eprintln, this is not hidden when the test passes.
    std::io::stderr().write_all(line.as_bytes()).unwrap();
    if let Some(log) = std::env::var_os("DEDUPIPE_SKIPPED") {
        std::fs::File::options().append(true).open(log).unwrap().write_all(line.as_bytes()).unwrap();
    }
}
