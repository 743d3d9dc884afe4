//! From operands to an ordered list of inputs, and their names.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::io::Read;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use super::flags::{FILES_FROM, NAME, OUTPUT, OUTPUT_DIR, PART, QUIET, ROOT};
use crate::cli::flags::Args;
use crate::error::{Context, Result, fail, misuse};
use crate::format::catalog::{Kind, Part};
use crate::format::label;
use crate::io::blocks::Input;
use crate::io::decode::Codec;
use crate::io::staging::{HIDDEN, parent};

/// What the inputs hold.
#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    Documents,
    Lines,
    /// Lines of a crawl, for `--commoncrawl`.
    Crawl,
    Stream(Kind),
}

impl Content {
    /// Whether a file of this name is taken from a folder.
    pub fn wants(self, name: &[u8]) -> bool {
        let stem = Codec::split_name(name).0.to_ascii_lowercase();
        let document = [".jsonl", ".ndjson", ".json"].iter().any(|extension| stem.ends_with(extension.as_bytes()));
        // macOS puts a binary `._NAME` beside each file that it copies to another system.
        !name.starts_with(b"._") && name != b".DS_Store" && (document || self != Self::Documents)
    }
}

/// What makes two paths the same file.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Identity(u64, u64);

impl From<&Metadata> for Identity {
    fn from(metadata: &Metadata) -> Self {
        Self(metadata.dev(), metadata.ino())
    }
}

impl Identity {
    pub fn of(path: &Path) -> std::io::Result<Self> {
        fs::metadata(path).map(|metadata| Self::from(&metadata))
    }
}

/// What changes whenever a file is written to or replaced.
pub fn stamp(path: &Path) -> Result<String> {
    let file = fs::metadata(path).at(path.display())?;
    Ok(format!(
        "{} {} {}.{} {}.{}",
        file.len(),
        file.ino(),
        file.mtime(),
        file.mtime_nsec(),
        file.ctime(),
        file.ctime_nsec()
    ))
}

pub fn is_s3(path: &Path) -> bool {
    path.as_os_str().as_bytes().starts_with(b"s3://")
}

/// A path with the links in its folder followed. The file itself may be a link, or gone.
pub fn in_real_folder(path: &Path) -> Option<PathBuf> {
    Some(parent(path).canonicalize().ok()?.join(path.file_name()?))
}

/// An absolute path without `..`. Links are followed only as far as that needs.
pub fn absolute(path: &Path) -> Result<PathBuf> {
    static HERE: LazyLock<Result<PathBuf>> = LazyLock::new(|| std::env::current_dir().at("the current folder"));
    let mut result = if path.is_absolute() { PathBuf::new() } else { HERE.clone()? };
    for component in path.components().filter(|&component| component != Component::CurDir) {
        if component == Component::ParentDir {
            result = result.canonicalize().unwrap_or(result);
            result.pop();
        } else {
            result.push(component);
        }
    }
    Ok(result)
}

/// All of a job's inputs, each file once.
#[derive(Default)]
pub struct Listing {
    pub inputs: Vec<Input>,
    /// For each input that is a regular file, which file it is.
    pub identities: Vec<Option<Identity>>,
    /// The inputs that are this part's.
    pub own: Range<usize>,
    /// The folder that outputs mirror, as an absolute path.
    pub root: PathBuf,
    passed_over: usize,
    seen: HashSet<Identity>,
}

/// The operands, with those that `--files-from` lists.
pub fn operands(args: &Args) -> Result<Vec<PathBuf>> {
    let mut operands: Vec<PathBuf> = args.operands.iter().map(PathBuf::from).collect();
    for path in args.all(&FILES_FROM) {
        let (list, mut names) = (Input { path: (path != "-").then(|| path.into()), size: None }, Vec::new());
        list.open().and_then(|mut file| file.read_to_end(&mut names)).at(&list)?;
        operands.extend(
            names.split(|&byte| byte == 0).filter(|name| !name.is_empty()).map(|name| OsStr::from_bytes(name).into()),
        );
    }
    if operands.is_empty() && !args.has(&FILES_FROM) {
        operands.push("-".into());
    }
    Ok(operands)
}

impl Listing {
    pub fn find(args: &Args, content: Content) -> Result<Self> {
        let mut listing = Self::of(&operands(args)?, content, args.path(&OUTPUT_DIR).or(args.path(&OUTPUT)))?;
        if let Some(root) = args.path(&ROOT) {
            listing.root = absolute(root)?;
        }
        if !matches!(content, Content::Stream(_)) {
            let Part { index, count } = args.parsed(&PART)?.unwrap_or(Part::WHOLE);
            let bound = |index: u32| listing.inputs.len() * index as usize / count as usize;
            listing.own = bound(index)..bound(index + 1);
        }
        if listing.passed_over > 0 && !args.has(&QUIET) {
            crate::cli::terminal::say(args.command.name, passed_over(listing.passed_over, content));
        }
        Ok(listing)
    }

    /// Lists operands. What an earlier run wrote to `output`, inside one of them, is no input.
    pub fn of(operands: &[PathBuf], content: Content, output: Option<&Path>) -> Result<Self> {
        let mut listing = Self::default();
        let output = output.and_then(|path| Identity::of(path).ok());
        let mut root: Option<PathBuf> = None;
        for operand in operands {
            if is_s3(operand) {
                misuse!(
                    "{}: only the dedupipe pipelines read from S3; for a filter, pipe `s5cmd cat` in",
                    operand.display()
                );
            }
            let input = Input { path: (operand != "-").then(|| operand.clone()), size: None };
            let metadata = input.path.as_ref().map_or_else(|| input.open()?.metadata(), fs::metadata).at(&input)?;
            let folder = if metadata.is_dir() {
                let mut found = Vec::new();
                listing.walk(
                    operand,
                    content,
                    output,
                    &mut HashSet::from([Identity::from(&metadata)]),
                    false,
                    &mut found,
                )?;
                if found.is_empty() {
                    fail!("{input}: no input files in this folder; {}", passed_over(listing.passed_over, content));
                }
                found.into_iter().for_each(|(path, metadata)| listing.add(Some(path), &metadata));
                operand
            } else {
                listing.add(input.path, &metadata);
                parent(operand)
            };
            root = Some(common_folder(root, &absolute(folder)?));
        }
        (listing.root, listing.own) = (root.unwrap_or_default(), 0..listing.inputs.len());
        Ok(listing)
    }

    fn add(&mut self, path: Option<PathBuf>, metadata: &Metadata) {
        if self.seen.insert(metadata.into()) {
            self.inputs.push(Input { path, size: metadata.is_file().then_some(metadata.len()) });
            self.identities.push(metadata.is_file().then(|| metadata.into()));
        }
    }

    /// Appends a folder's files in byte order of their paths. Links are followed, each folder once.
    fn walk(
        &mut self,
        folder: &Path,
        content: Content,
        output: Option<Identity>,
        visited: &mut HashSet<Identity>,
        in_output: bool,
        found: &mut Vec<(PathBuf, Metadata)>,
    ) -> Result<()> {
        let mut entries = Vec::new();
        for entry in fs::read_dir(folder).at(folder.display())? {
            let entry = entry.at(folder.display())?;
            let (mut name, path) = (entry.file_name().into_encoded_bytes(), entry.path());
            match fs::metadata(&path) {
                _ if name.starts_with(HIDDEN.as_bytes()) => {}
                Ok(metadata) if metadata.is_dir() => {
                    name.push(b'/');
                    entries.push((name, path, metadata));
                }
                Ok(metadata) if metadata.is_file() && content.wants(&name) => entries.push((name, path, metadata)),
                Err(error) if content.wants(&name) || error.kind() == std::io::ErrorKind::PermissionDenied => {
                    return Err(error).at(path.display());
                }
                _ => self.passed_over += 1,
            }
        }
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        for (_, path, metadata) in entries {
            let in_output = in_output || output == Some(Identity::from(&metadata));
            if metadata.is_dir() && visited.insert(Identity::from(&metadata)) {
                self.walk(&path, content, output, visited, in_output, found)?;
            } else if metadata.is_file() && !(in_output && super::folder::origin(&path).is_some()) {
                found.push((path, metadata));
            }
        }
        Ok(())
    }

    /// An input's path below the root.
    pub fn relative(&self, args: &Args, input: &Input) -> Result<PathBuf> {
        let Some(path) = &input.path else {
            let name =
                args.path(&NAME).filter(|name| name.components().all(|part| matches!(part, Component::Normal(_))));
            return name.map_or_else(
                || misuse!("standard input has no name to give an output; use {OUTPUT}"),
                |name| Ok(name.into()),
            );
        };
        let below =
            |path: PathBuf, root: &Path| Some(path.strip_prefix(root).ok()?.to_owned()).filter(|rest| rest != "");
        let through_links = || below(in_real_folder(path)?, &self.root.canonicalize().ok()?);
        match below(absolute(path)?, &self.root).or_else(through_links) {
            Some(relative) => Ok(relative),
            None => misuse!("{input} is not below {ROOT} {}", self.root.display()),
        }
    }

    /// The `PATH` of an input's ids.
    pub fn label(&self, args: &Args, input: &Input) -> Result<String> {
        Ok(match &input.path {
            None => label::escape(args.raw(&NAME).unwrap_or("-".as_ref())),
            Some(_) if args.has(&ROOT) => label::escape(self.relative(args, input)?.as_os_str()),
            Some(path) => label::escape(path.as_os_str()),
        })
    }
}

/// The deepest folder that holds `folder` and all that `so_far` holds.
pub fn common_folder(so_far: Option<PathBuf>, folder: &Path) -> PathBuf {
    let shared = |root: PathBuf| {
        root.components().zip(folder.components()).take_while(|(a, b)| a == b).map(|(a, _)| a).collect()
    };
    so_far.map_or_else(|| folder.into(), shared)
}

pub fn passed_over(count: usize, content: Content) -> String {
    let wanted = if content == Content::Documents { "not named .jsonl, .ndjson or .json" } else { "not data" };
    format!("passed over {count} other file{} ({wanted})", if count == 1 { "" } else { "s" })
}
