//! Who runs a stage's tasks: this process in turn, GNU parallel, or Slurm.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use bstr::ByteSlice;

use super::flags::{JOBS, SBATCH_OPTION, SLURM, SSHLOGIN};
use super::plan::{program, quote};
use super::task::{Files, SHARE, wait_for};
use crate::cli::flags::Args;
use crate::cli::{OWNER_VARIABLE, terminal};
use crate::error::{Context, Result, fail};

pub enum Executor {
    Local,
    Parallel { jobs: usize, hosts: Vec<OsString> },
    Slurm { options: Vec<OsString> },
}

/// Runs a program for what it prints. If it is missing, the error says what to install.
pub fn ask(name: &str, words: &[&str], install: &str) -> Result<std::process::Output> {
    match Command::new(name).args(words).stdin(Stdio::null()).output() {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => fail!("{name} is not on PATH; install {install}"),
        output => output.at(name),
    }
}

impl Executor {
    pub fn parse(args: &Args) -> Result<Self> {
        args.at_most_one(&[SLURM, JOBS])?;
        args.at_most_one(&[SLURM, SSHLOGIN])?;
        args.needs(&SBATCH_OPTION, &SLURM)?;
        let all = |flag| args.all(flag).map(OsString::from).collect();
        Ok(match args.number(&JOBS, 1..=4096)? {
            _ if args.has(&SLURM) => Self::Slurm { options: all(&SBATCH_OPTION) },
            None if !args.has(&SSHLOGIN) => Self::Local,
            jobs => Self::Parallel { jobs: jobs.unwrap_or(1), hosts: all(&SSHLOGIN) },
        })
    }

    /// How many tasks a stage should have at least, to keep it busy.
    pub fn wanted_tasks(&self) -> usize {
        match self {
            Self::Local => 1,
            Self::Parallel { jobs, hosts } if hosts.is_empty() => 4 * jobs,
            Self::Parallel { .. } | Self::Slurm { .. } => 64,
        }
    }

    /// Fails early if a program that it needs is missing.
    pub fn check(&self) -> Result<()> {
        match self {
            Self::Local => {}
            Self::Parallel { hosts, .. } => {
                const INSTALL: &str = "GNU parallel (the package `parallel`)";
                if !ask("parallel", &["--version"], INSTALL)?.stdout.starts_with(b"GNU parallel") {
                    fail!("the parallel on PATH is not GNU's; install {INSTALL}");
                }
                if !hosts.is_empty() && std::env::var_os("PARALLEL_SSH").is_none() {
                    ask("ssh", &["-V"], "OpenSSH (the package `openssh-client`)")?;
                }
            }
            Self::Slurm { .. } => drop(ask("sbatch", &["--version"], "Slurm's client (the package `slurm-client`)")?),
        }
        Ok(())
    }

    /// Runs tasks whose files are in `folder`. Their done marks tell how it went.
    pub fn run(&self, folder: &Path, tasks: &[&Files]) -> Result<()> {
        match self {
            Self::Local => {
                for task in tasks {
                    if !task.run(1, None)? {
                        break;
                    }
                }
                return Ok(());
            }
            Self::Parallel { jobs, hosts } => parallel(folder, tasks, *jobs, hosts)?,
            Self::Slurm { options } => slurm(folder, tasks, options)?,
        }
        // Listing a folder makes NFS forget that the done marks were not there.
        fs::read_dir(folder).at(folder.display())?.count();
        let unstarted = tasks.iter().filter(|task| !task.with("log").exists()).count();
        let slurm_logs = (0..).map(|index| folder.join(format!("slurm.{index}.log"))).take(tasks.len());
        for log in tasks.iter().map(|task| task.with("log")).chain(slurm_logs) {
            if let Ok(mut file) = File::open(&log) {
                let _ = std::io::copy(&mut file, &mut std::io::stderr()).and_then(|_| fs::remove_file(&log));
            }
        }
        if unstarted > 0 {
            let causes = "they were refused or cancelled, or a machine is down or cannot see this folder or program";
            terminal::say(
                "dedupipe",
                format_args!("{}: {unstarted} of {} tasks never began; {causes}", folder.display(), tasks.len()),
            );
        }
        Ok(())
    }
}

/// Writes words to a file, each ended by NUL, so that no shell ever parses a user's path.
fn write_list(folder: &Path, words: impl Iterator<Item = PathBuf>) -> Result<PathBuf> {
    let path = folder.join("tasks.list");
    let bytes: Vec<u8> =
        words.flat_map(|word| word.into_os_string().into_encoded_bytes().into_iter().chain([0])).collect();
    fs::write(&path, bytes).at(path.display())?;
    Ok(path)
}

fn parallel(folder: &Path, tasks: &[&Files], jobs: usize, hosts: &[OsString]) -> Result<()> {
    let program = program()?;
    let list = write_list(folder, tasks.iter().flat_map(|task| [program.clone(), task.0.clone()]))?;
    let mut parallel = Command::new("parallel");
    parallel.args(["-0", "-N2", "--jobs", &jobs.to_string()]).env("PARALLEL_SHELL", "bash");
    for host in hosts {
        parallel.arg("--sshlogin").arg(host);
    }
    parallel.arg(format!("exec {{1}} task {SHARE} {} {{2}}", jobs.min(tasks.len())));
    if hosts.is_empty() {
        parallel.env(OWNER_VARIABLE, std::process::id().to_string());
    }
    wait_for(parallel.stdin(File::open(&list).at(list.display())?), "parallel").map(drop)
}

/// The most elements that the cluster allows in an array.
fn array_limit() -> usize {
    let config = ask("scontrol", &["show", "config"], "").map(|output| output.stdout).unwrap_or_default();
    let config = String::from_utf8_lossy(&config);
    let value = |name: &str| {
        let value = config.split_once(name)?.1.trim_start_matches([' ', '=']);
        value.split(|c: char| !c.is_ascii_digit()).next()?.parse::<usize>().ok()
    };
    ["MaxArraySize", "max_array_tasks"].into_iter().filter_map(value).fold(1000, usize::min).max(1)
}

/// Where Slurm is to write what it has to say of each element, such as why it was ended.
///
/// Slurm expands `%` in the whole path, even in the folder that it puts before a relative one. A
/// backslash turns that off for `%a` too, so such a folder goes without. Tasks keep their own logs.
fn log_pattern(folder: &Path) -> PathBuf {
    let folder = folder.as_os_str().as_encoded_bytes();
    if folder.contains(&b'\\') {
        return "/dev/null".into();
    }
    PathBuf::from(OsString::from_vec(folder.replace("%", "%%"))).join("slurm.%a.log")
}

fn slurm(folder: &Path, tasks: &[&Files], options: &[OsString]) -> Result<()> {
    let list = write_list(folder, tasks.iter().map(|task| task.0.clone()))?;
    // With more tasks than an array may have elements, each element takes several in turn.
    let size = array_limit().min(tasks.len());
    let script = format!(
        "#!/usr/bin/env bash\nmapfile -d '' all < {}\nfor ((i = SLURM_ARRAY_TASK_ID; i < ${{#all[@]}}; i += {size})); do own+=(\"${{all[i]}}\"); done\n\
         exec {} task \"${{own[@]}}\"\n",
        quote(&list),
        quote(program()?)
    );
    fs::write(folder.join("array.sh"), script).at(folder.display())?;
    // Stopping sbatch would leave its array running. The name is unique, so only ours is cancelled.
    const SUBMIT: &str =
        r#"trap 'scancel --name="$0"; exit 1' TERM; sbatch "$@" --job-name="$0" "$ARRAY" >/dev/null & wait $!"#;
    let name = format!("dedupipe-{:016x}", xxhash_rust::xxh3::xxh3_64(folder.as_os_str().as_encoded_bytes()));
    let mut bash = Command::new("bash");
    bash.args(["-c", SUBMIT, &name]).args(options).env("ARRAY", folder.join("array.sh")).stdin(Stdio::null());
    bash.args(["--wait", &format!("--array=0-{}", size - 1), "--chdir"]).arg(folder);
    bash.arg("--output").arg(log_pattern(folder));
    wait_for(&mut bash, "sbatch").map(drop)
}
