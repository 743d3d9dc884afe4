//! The flags that several filters take.

use std::path::PathBuf;

use serde::Deserialize;

use crate::cli::flags::{Args, Flag};
use crate::error::{Error, Result, misuse};
use crate::format::catalog::Part;
use crate::format::json;
use crate::format::key::Field;
use crate::io::encode::Compression;
use crate::io::sorter::Room;

pub const THREADS: Flag = Flag::value("threads", "N", "Use N threads (default, and 0: all cores).").short('t');
pub const STATS: Flag = Flag::value("stats", "FILE", "Write counts and times to FILE, as one JSON object.");
pub const QUIET: Flag = Flag::switch("quiet", "Show no progress bar, summary or notice.").short('q');
pub const MAX_LINE_BYTES: Flag =
    Flag::value("max-line-bytes", "SIZE", "Refuse a line longer than SIZE (default 1G, at most 3G).");
pub const FILES_FROM: Flag =
    Flag::value("files-from", "FILE", "Also read the inputs that FILE lists, each ended by a NUL byte.");
pub const SYNC: Flag = Flag::switch("sync", "Wait until the outputs are on disk. A run that saves state always does.");
pub const GENERAL: &[Flag] = &[THREADS, STATS, QUIET, MAX_LINE_BYTES, FILES_FROM, SYNC];

pub const OUTPUT: Flag =
    Flag::value("output", "FILE", "Write to FILE, compressed by its extension, once all is complete.");
pub const OUTPUT_DIR: Flag =
    Flag::value("output-dir", "DIR", "Write one file in DIR for each input, in the input's compression.").short('o');
pub const COMPRESS: Flag =
    Flag::value("compress", "none|gzip|xz|zstd|bzip2[:LEVEL]", "Compress the output in this format instead.");
pub const ROOT: Flag = Flag::value("root", "DIR", "Take the paths of outputs and ids from below DIR.");
pub const RECORD_OUTPUT: &[Flag] = &[OUTPUT, OUTPUT_DIR, COMPRESS, ROOT];

pub const TEXT_KEY: Flag =
    Flag::value("text-key", "KEY", "The JSON key of the text; dots nest. Document tools default to text.");
pub const HASH_KEY: Flag = Flag::value(
    "hash-key",
    "KEY",
    "Compare the string or number at this JSON key. An empty or null one matches nothing.",
);
pub const FIELDS: Flag = Flag::value("fields", "LIST", "Compare these columns, listed as for cut.").short('f');
pub const DELIMITER: Flag = Flag::value("delimiter", "BYTE", "The byte between columns (default: tab).").short('d');
pub const COMMONCRAWL: Flag =
    Flag::switch("commoncrawl", "First strip white space from each line, and drop delimiter lines and invalid UTF-8.");
pub const ON_ERROR: Flag = Flag::value("on-error", "fail|keep|drop", "What to do with a bad record (default fail).");
pub const LINE_KEY: &[Flag] = &[FIELDS, DELIMITER, TEXT_KEY, HASH_KEY, COMMONCRAWL, ON_ERROR];

pub const PART: Flag = Flag::value("part", "I/N", "Do share I of a job that is split in N, counting from 0.");
pub const NAME: Flag = Flag::value("name", "LABEL", "The path that standard input has in ids (default -).");
pub const KEEP: Flag = Flag::value(
    "keep",
    "first|last|longest|max:KEY|min:KEY",
    "Which copy survives (default first). Ties go to the first, and a missing value ranks last.",
);
pub const ANNOTATE_KEY: Flag = Flag::value("annotate-key", "KEY", "Add the annotation at this JSON key; dots nest.");
pub const PREVIOUS: Flag =
    Flag::value("previous", "FILE", "Count all of this file or folder as seen. May be repeated.");
pub const NO_UPDATE: Flag = Flag::switch("no-update", "Only look up: the input adds nothing, so its own repeats stay.");
pub const MEMORY: Flag = Flag::value(
    "memory",
    "SIZE",
    "Sort on disk past SIZE, such as 8G (default: half of what the machine or its cgroup allows).",
);
pub const MEMORY_LIMIT: Flag =
    Flag::value("memory", "SIZE", "Fail rather than grow past SIZE, such as 8G (default: all that there is).");
pub const TEMP_DIR: Flag =
    Flag::value("temp-dir", "DIR", "Where to sort on disk (default: a pipeline's work folder; else TMPDIR, or /tmp).");

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnError {
    #[default]
    Fail,
    Keep,
    Drop,
}

/// The values of the flags that [`super::Job`] acts on.
pub struct Common {
    pub threads: usize,
    pub quiet: bool,
    pub max_line_bytes: usize,
    pub on_error: OnError,
    pub compress: Option<Compression>,
    pub part: Part,
    memory: Option<u64>,
    temp_dir: PathBuf,
}

impl Common {
    pub fn parse(args: &Args) -> Result<Self> {
        args.at_most_one(&[OUTPUT, OUTPUT_DIR])?;
        let cores = || std::thread::available_parallelism().map_or(1, usize::from).div_ceil(sharers());
        Ok(Self {
            threads: args.number(&THREADS, 0..=1024)?.filter(|&threads| threads > 0).unwrap_or_else(cores),
            quiet: args.has(&QUIET),
            max_line_bytes: args.size(&MAX_LINE_BYTES, 1..=3 << 30)?.unwrap_or(1 << 30) as usize,
            on_error: args.choice(&ON_ERROR)?.unwrap_or_default(),
            compress: args.parsed(&COMPRESS)?,
            part: args.parsed(&PART)?.unwrap_or(Part::WHOLE),
            memory: args.size(&MEMORY, 1 << 10..=1 << 50)?,
            temp_dir: args.path(&TEMP_DIR).map_or_else(std::env::temp_dir, PathBuf::from),
        })
    }

    /// The budget of a filter that can spill.
    pub fn memory_budget(&self) -> u64 {
        self.memory.unwrap_or_else(|| allowed_memory() / 2 / sharers() as u64)
    }

    /// The limit of a filter that cannot. An error is better than the kernel's killing it.
    pub fn memory_limit(&self) -> u64 {
        self.memory.unwrap_or_else(allowed_memory)
    }

    /// Readies the threads that sort, and gives the room for it.
    pub fn sorting_room(&self) -> Result<Room> {
        rayon::ThreadPoolBuilder::new().num_threads(self.threads).build_global().map_err(Error::data)?;
        Ok(Room { bytes: self.memory_budget() as usize, temp_dir: self.temp_dir.clone() })
    }
}

/// The least of the machine's memory, the cgroup's limit and `ulimit -v`.
fn allowed_memory() -> u64 {
    use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, System};
    let mut limits = vec![rustix::process::getrlimit(rustix::process::Resource::As).current];
    if let Ok(mut system) = System::new() {
        let own = sysinfo::Pid::from_u32(std::process::id());
        system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, ProcessRefreshKind::nothing());
        let cgroup = system.process(own).and_then(sysinfo::Process::cgroup_limits);
        limits.extend([Some(system.total_memory()), cgroup.map(|limits| limits.total_memory)]);
    }
    limits.into_iter().flatten().filter(|&bytes| bytes > 0).min().unwrap_or(u64::MAX)
}

/// How many tasks of a plan share this machine, and so its default threads and memory.
fn sharers() -> usize {
    std::env::var(crate::cli::SHARE_VARIABLE).ok().and_then(|count| count.parse().ok()).unwrap_or(1).max(1)
}

pub fn json_key(args: &Args, flag: &Flag) -> Result<Option<json::Key>> {
    Ok(args.parsed(flag)?.map(json::Key))
}

pub fn text_key(args: &Args) -> Result<json::Key> {
    Ok(json_key(args, &TEXT_KEY)?.unwrap_or_else(|| json::Key("text".into())))
}

/// The key that an annotation goes to. It may not replace what the documents are compared by.
pub fn annotate_key(args: &Args, compared: &Field) -> Result<Option<json::Key>> {
    let key = json_key(args, &ANNOTATE_KEY)?;
    if let (Some(key), Some(compared)) = (&key, compared.json_key())
        && format!("{}.", compared.0).starts_with(&format!("{}.", key.0))
    {
        misuse!("{ANNOTATE_KEY} {} would overwrite {:?}", key.0, compared.0);
    }
    Ok(key)
}

/// What a document tool compares: the value at `--hash-key`, else the text.
pub fn document_field(args: &Args) -> Result<Field> {
    Ok(json_key(args, &HASH_KEY)?.map_or(Field::TextKey(text_key(args)?), Field::HashKey))
}

/// What a line tool compares.
pub fn line_field(args: &Args) -> Result<Field> {
    args.at_most_one(&[FIELDS, TEXT_KEY])?;
    args.at_most_one(&[FIELDS, HASH_KEY])?;
    args.needs(&DELIMITER, &FIELDS)?;
    if args.has(&TEXT_KEY) || args.has(&HASH_KEY) {
        return document_field(args);
    }
    let delimiter = match args.raw(&DELIMITER).map(std::ffi::OsStr::as_encoded_bytes) {
        None | Some(b"\\t") => b'\t',
        Some(&[byte]) => byte,
        Some(_) => misuse!("{DELIMITER} must be one byte"),
    };
    Ok(args.parsed(&FIELDS)?.map_or(Field::Line, |columns| Field::Columns { columns, delimiter }))
}
