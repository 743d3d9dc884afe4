//! The man pages and shell completions, which `cargo install` cannot put in place by itself.

use std::io::Write;
use std::path::Path;
use std::process::Stdio;

use crate::cli::flags::{Args, Command, Flag};
use crate::cli::{self, describe};
use crate::error::{Context, Result, fail, misuse};
use crate::io::staging;

macro_rules! pages {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../../man/", $name)))),*] };
}

/// Each page's file name and source.
pub const PAGES: &[(&str, &str)] = pages!(
    "dedupipe.1" "dedupipe-exact.1" "dedupipe-fuzzy.1" "dedupipe-bloom.1" "dedupipe-crawl.1" "dedupipe-extract.1"
    "dedupipe-report.1" "line-dedupe.1" "shard-fifo.1" "jsonl-hash.1" "minhash-sig.1" "lsh-edges.1" "uf-cluster.1"
    "apply-clusters.1" "bloom-filter.1" "dedupipe-common.7" "dedupipe-formats.7" "dedupipe-scale.7"
    "dedupipe-cookbook.7" "dedupipe-benchmarks.7"
);

const INSTALL: Flag =
    Flag::value("install", "DIR", "Write all the pages to DIR/man1 and DIR/man7, such as ~/.cargo/share/man.");

pub static MANUAL: Command = Command {
    name: "dedupipe manual",
    summary: "show a page of the manual, or install them all",
    operands: "[PAGE] | --install DIR",
    groups: &[("General", &[&[INSTALL]])],
    run: |args| args.path(&INSTALL).map_or_else(|| show(args), install),
};

pub static COMPLETIONS: Command = Command {
    name: "dedupipe completions",
    summary: "print completions for a shell",
    operands: "bash|zsh|fish",
    groups: &[("General", &[])],
    run: completions,
};

fn install(folder: &Path) -> Result<()> {
    let path = |name: &str| folder.join(format!("man{}", &name[name.len() - 1..])).join(name);
    PAGES.iter().try_for_each(|(name, source)| staging::write_file(&path(name), source.as_bytes(), false))
}

fn show(args: &Args) -> Result<()> {
    let wanted = args.operands.first().map_or("dedupipe".into(), |name| name.to_string_lossy());
    let wanted = if ["dedupipe-manual", "dedupipe-completions"].contains(&&*wanted) { "dedupipe" } else { &wanted };
    let title = |name: &'static str| &name[..name.len() - 2];
    let Some((_, source)) =
        PAGES.iter().find(|(name, _)| [title(name), title(name).trim_start_matches("dedupipe-")].contains(&wanted))
    else {
        misuse!(
            "there is no page {wanted}; the pages are {}",
            PAGES.iter().map(|(name, _)| title(name)).collect::<Vec<_>>().join(", ")
        );
    };
    let man = std::process::Command::new("man").args(["-l", "-"]).stdin(Stdio::piped()).spawn();
    let mut man = man.at("man (the package `man-db`)")?;
    // The reader may leave before the end.
    let _ = man.stdin.take().map(|mut input| input.write_all(source.as_bytes()));
    if !man.wait()?.success() {
        fail!("man could not show the page");
    }
    Ok(())
}

fn completions(args: &Args) -> Result<()> {
    let commands = super::commands();
    let script = match args.operands.first().and_then(|shell| shell.to_str()) {
        Some("bash") => describe::bash(&commands),
        Some("zsh") => format!(
            "autoload -U +X compinit bashcompinit\n(( $+functions[compdef] )) || compinit\nbashcompinit\n{}",
            describe::bash(&commands)
        ),
        Some("fish") => describe::fish(&commands),
        _ => misuse!("expected a shell: bash, zsh or fish"),
    };
    cli::print(script.as_bytes())
}
