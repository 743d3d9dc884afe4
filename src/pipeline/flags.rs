//! The flags that the pipelines add to those of their filters.

use std::path::Path;

use crate::cli::flags::{Args, Flag};
use crate::error::{Result, misuse};
use crate::io::staging::parent;
use crate::job::flags::{OUTPUT, STATS};
use crate::job::inputs::absolute;
use crate::tools::apply_clusters::REMOVED;

pub const STORAGE_DIR: Flag = Flag::value(
    "storage-dir",
    "DIR",
    "Keep the work in a folder below DIR, and leave it there (default: beside the output, removed on success).",
);
pub const CLEANUP_STORAGE: Flag =
    Flag::switch("cleanup-storage", "Remove this run's folder from --storage-dir on success.");
pub const DRY_RUN: Flag = Flag::switch("dry-run", "Print the plan, one task a line, and change nothing.");
pub const JOBS: Flag =
    Flag::value("jobs", "N", "Run N tasks at once on each machine, through GNU parallel.").short('j');
pub const SSHLOGIN: Flag = Flag::value(
    "sshlogin",
    "HOSTS",
    "Run tasks on these hosts, listed as for GNU parallel, over a shared file system.",
)
.short('S');
pub const SLURM: Flag = Flag::switch("slurm", "Run each stage as a Slurm job array, over a shared file system.");
pub const SBATCH_OPTION: Flag =
    Flag::value("sbatch-option", "OPTION", "Pass one word, such as --mem=64G, to sbatch. May be repeated.");
pub const RUNNING: &[Flag] = &[STORAGE_DIR, CLEANUP_STORAGE, DRY_RUN, JOBS, SSHLOGIN, SLURM, SBATCH_OPTION];

pub const TASKS: Flag =
    Flag::value("tasks", "N", "Cut the input files into N tasks a stage (default: by their size and the executor).");
pub const EDGE_TASKS: Flag = Flag::value(
    "edge-tasks",
    "N",
    "Cut lsh-edges into N tasks, each of which reads all keys (default: 1, or up to 8 with an executor).",
);
pub const REPORT: Flag = Flag::value("report", "FILE", "Also write an HTML page that shows what was removed.");
pub const DELETE_INPUTS: Flag = Flag::switch(
    "delete-inputs",
    "Delete each input once its output is on disk and its task is marked done, to need less disk.",
);
pub const SPLITTING: &[Flag] = &[TASKS, EDGE_TASKS, DELETE_INPUTS];

pub const STATE: Flag = Flag::value("state", "DIR", "The folder that remembers what earlier crawls kept.");
pub const CRAWL_ID: Flag = Flag::value("crawl-id", "ID", "This crawl's name in the state.");
pub const LANG: Flag = Flag::value("lang", "CODE", "The language, which names the store's files.");
pub const INCREMENTAL: &[Flag] = &[STATE, CRAWL_ID];

/// The value of a flag that becomes one word of a file name, an id or an offset file.
pub fn word(args: &Args, flag: &Flag) -> Result<String> {
    let Some(word) = args.parsed::<String>(flag)? else { misuse!("{flag} is required") };
    if word.len() > 128
        || word.starts_with(['.', '#'])
        || word.contains(|c: char| c.is_whitespace() || c.is_control() || "/\\".contains(c))
    {
        misuse!("{flag} must be one word of at most 128 bytes, with no slash and no leading . or #");
    }
    Ok(word)
}

/// Refuses an output that has the name of one of the state's files, whether or not that exists yet.
pub fn guard_state(args: &Args) -> Result<()> {
    let Some(state) = args.path(&STATE) else { return Ok(()) };
    let resolved = |folder: &Path| folder.canonicalize().or_else(|_| absolute(folder));
    for (flag, path) in [OUTPUT, STATS, REMOVED, REPORT].iter().filter_map(|flag| Some((flag, args.path(flag)?))) {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let ours = ["manifest", "journal", "lock", "deduped", "offsets", "table", "filter", "keys"];
        if name.split('.').any(|part| ours.contains(&part)) && resolved(parent(path))? == resolved(state)? {
            misuse!("{flag} {} would take the name of one of the state's own files", path.display());
        }
    }
    Ok(())
}
