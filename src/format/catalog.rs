//! The `#` lines of a stream: its header, its source files and its end mark, and the checks on them.

use std::collections::{BTreeMap, BTreeSet};

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use super::key::Field;
use super::rank::Keep;
use super::recipe::{Linkage, Recipe, differences};
use crate::error::{Error, Result, fail};
use crate::io::blocks::Checksum;

const VERSION: u32 = 1;
pub const HEADER_MARK: &str = "#dedupipe\t";
const SOURCE_MARK: &str = "#source\t";
const CHECKSUM_MARK: &str = "#checksum\t";
pub const END_MARK: &str = "#end\n";

/// A document is one word: its file's rank among all files, then this many bits of line number.
/// Words therefore sort in input order.
const LINE_BITS: u32 = 40;
const MAX_FILES: u64 = (1 << (63 - LINE_BITS)) - 1;

/// Reference files, which are read last and must rank first, are numbered below this.
const FIRST_OWN_FILE: u64 = MAX_FILES + 1;

pub fn document(file: u64, line: u64) -> u64 {
    file << LINE_BITS | line
}

/// A document's file and line.
pub fn split(document: u64) -> (u64, u64) {
    (document >> LINE_BITS, document & ((1 << LINE_BITS) - 1))
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Keys,
    Edges,
    Clusters,
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Keys => "a key stream (from minhash-sig or jsonl-hash)",
            Self::Edges => "an edge stream (from lsh-edges)",
            Self::Clusters => "a cluster stream (from uf-cluster)",
        })
    }
}

/// One job's share of a larger job.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub index: u32,
    pub count: u32,
}

impl Part {
    pub const WHOLE: Self = Self { index: 0, count: 1 };
}

impl std::str::FromStr for Part {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let part = text
            .split_once('/')
            .and_then(|(index, count)| Some(Self { index: index.parse().ok()?, count: count.parse().ok()? }));
        part.filter(|part| part.index < part.count).ok_or("expected I/N, with I from 0 to N-1")
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Header {
    kind: Kind,
    version: u32,
    pub recipe: Recipe,
    pub keep: Keep,
    /// Names the job's whole list of files, so that its parts can find each other.
    list: String,
    files: u64,
    part: Part,
}

impl Header {
    pub fn new(kind: Kind, recipe: Recipe, keep: Keep, list: u64, files: usize, part: Part) -> Self {
        Self { kind, version: VERSION, recipe, keep, list: format!("{list:016x}"), files: files as u64, part }
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        write_line(HEADER_MARK, self, out);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    /// Its place in its job's list.
    pub place: u64,
    /// The `PATH` of its ids.
    pub path: String,
    pub field: Field,
    /// The path is relative to a `--root`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rooted: bool,
    /// It was read under `--on-error drop`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub drop_bad: bool,
    /// It belongs to an older corpus, whose documents are never removed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reference: bool,
    #[serde(skip)]
    pub checksum: Checksum,
}

impl Source {
    /// Writes the line that must come before the file's records.
    pub fn write(&self, out: &mut Vec<u8>) {
        write_line(SOURCE_MARK, self, out);
    }
}

/// Writes the line that closes the last source. It can follow the records, when it is known.
pub fn write_checksum(checksum: &Checksum, out: &mut Vec<u8>) {
    write_line(CHECKSUM_MARK, checksum, out);
}

/// Writes a header for these files, and declares them all.
pub fn write_preamble(header: Header, sources: Vec<Source>, out: &mut Vec<u8>) {
    let (files, mut lines) = (sources.len() as u64, Vec::new());
    for (place, source) in (0..).zip(sources) {
        let source = Source { place, ..source };
        source.write(&mut lines);
        write_checksum(&source.checksum, &mut lines);
    }
    Header { list: format!("{:016x}", xxhash_rust::xxh3::xxh3_64(&lines)), files, ..header }.write(out);
    out.append(&mut lines);
}

fn write_line(mark: &str, value: &impl Serialize, out: &mut Vec<u8>) {
    out.extend_from_slice(mark.as_bytes());
    let _ = serde_json::to_writer(&mut *out, value);
    out.push(b'\n');
}

fn parse<T: serde::de::DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json::from_slice(json)
        .map_err(|error| Error::data(format_args!("the stream is damaged or cut short ({error})")))
}

struct List {
    first_file: u64,
    files: u64,
    count: u32,
    parts: BTreeSet<u32>,
}

/// What the `#` lines of one or more joined streams have said so far.
pub struct Catalog {
    kind: Kind,
    /// The first header.
    header: Option<Header>,
    /// The streams being read are those of an older corpus.
    reference: bool,
    lists: BTreeMap<String, List>,
    next_file: u64,
    sources: BTreeMap<u64, Source>,
    by_path: hashbrown::HashMap<Vec<u8>, u64>,
    /// The list of the stream that has begun and not ended: its first file and their number.
    open: Option<(u64, u64)>,
    /// The source that awaits its checksum.
    unchecked: Option<u64>,
}

const CUT_SHORT: &str = "ends before its end mark; the command that wrote it probably failed";

impl Catalog {
    pub fn new(kind: Kind) -> Self {
        let (header, lists, sources, by_path, open, unchecked) = Default::default();
        Self { kind, header, reference: false, lists, next_file: FIRST_OWN_FILE, sources, by_path, open, unchecked }
    }

    /// The streams that follow are those of an older corpus.
    pub fn begin_references(&mut self) {
        (self.reference, self.next_file) = (true, 0);
        self.lists.clear();
    }

    pub fn header(&self) -> Result<&Header> {
        self.header.as_ref().ok_or_else(|| self.stray())
    }

    /// Records the linkage that was really used, for the stream that follows.
    pub fn set_linkage(&mut self, linkage: Linkage) {
        if let Some(Header { recipe: Recipe::MinHash(recipe), .. }) = &mut self.header {
            recipe.linkage = linkage;
        }
    }

    pub fn has_header(&self) -> bool {
        self.header.is_some()
    }

    pub fn sources(&self) -> &BTreeMap<u64, Source> {
        &self.sources
    }

    /// The rank of the file with this path.
    pub fn file(&self, path: &[u8]) -> Option<u64> {
        self.by_path.get(path).copied()
    }

    pub fn is_reference(&self, document: u64) -> bool {
        self.sources.get(&split(document).0).is_some_and(|source| source.reference)
    }

    /// Whether a stream has begun and not ended.
    pub fn is_open(&self) -> bool {
        self.open.is_some()
    }

    /// The error for a record outside any stream.
    pub fn stray(&self) -> Error {
        Error::data(format_args!("expected {}, but this has no header; keep the lines that begin with #", self.kind))
    }

    pub fn cut_short(input: impl std::fmt::Display) -> Error {
        Error::data(format_args!("{input} {CUT_SHORT}"))
    }

    /// Takes in a line that begins with `#`. Lines of no known kind are comments.
    pub fn absorb(&mut self, line: &[u8]) -> Result<()> {
        if let Some(json) = line.strip_prefix(HEADER_MARK.as_bytes()) {
            self.begin(json)
        } else if let Some(json) = line.strip_prefix(SOURCE_MARK.as_bytes()) {
            self.declare(parse(json)?)
        } else if let Some(json) = line.strip_prefix(CHECKSUM_MARK.as_bytes()) {
            let source = self.unchecked.take().and_then(|file| self.sources.get_mut(&file));
            source.ok_or_else(|| Error::data("a checksum that follows no source"))?.checksum = parse(json)?;
            Ok(())
        } else if line == END_MARK.trim_end().as_bytes() {
            self.check_source_closed()?;
            self.open.take().map(drop).ok_or_else(|| self.stray())
        } else {
            Ok(())
        }
    }

    fn begin(&mut self, json: &[u8]) -> Result<()> {
        if self.open.is_some() {
            return Err(Self::cut_short("the stream before this header"));
        }
        let version = &parse::<serde_json::Value>(json)?["version"];
        if version != VERSION {
            fail!("the stream has format version {version}, and this release reads {VERSION}; upgrade dedupipe");
        }
        let header: Header = parse(json)?;
        if header.kind != self.kind {
            fail!("expected {}, but this is {}", self.kind, header.kind);
        }
        if !header.recipe.is_sound() || header.part.index >= header.part.count {
            fail!("the stream's header is damaged");
        }
        if let Some(first) = &self.header {
            if first.recipe != header.recipe {
                fail!("streams of two recipes cannot be joined: {}", differences(&first.recipe, &header.recipe));
            }
            if first.keep != header.keep && !self.reference {
                fail!(
                    "streams made with different --keep cannot be joined: {:?} against {:?}",
                    first.keep,
                    header.keep
                );
            }
        }
        if !self.lists.contains_key(&header.list) && header.files > MAX_FILES - self.next_file % FIRST_OWN_FILE {
            fail!("one job can have at most {MAX_FILES} files");
        }
        let list = self.lists.entry(header.list.clone()).or_insert_with(|| {
            let first_file = self.next_file;
            self.next_file += header.files;
            List { first_file, files: header.files, count: header.part.count, parts: BTreeSet::new() }
        });
        let Part { index, count } = header.part;
        if count != list.count {
            fail!("part {index}/{count} cannot be joined with parts of {}", list.count);
        }
        // A repeated key stream is caught by the first file that it declares again, which says more.
        if !list.parts.insert(index) && self.kind != Kind::Keys {
            fail!("part {index}/{count} of one job comes twice");
        }
        self.open = Some((list.first_file, list.files));
        self.header.get_or_insert(header);
        Ok(())
    }

    fn declare(&mut self, mut source: Source) -> Result<()> {
        self.check_source_closed()?;
        let (first_file, files) = self.open.ok_or_else(|| self.stray())?;
        if source.place >= files || source.path.contains(['\t', '\n']) {
            fail!("the stream's line for {} is damaged", source.path);
        }
        let file = first_file + source.place;
        source.reference = self.reference || (source.reference && self.kind != Kind::Keys);
        // Every part of an edge stream lists all of the job's files.
        let repeats = self.kind == Kind::Edges && self.file(source.path.as_bytes()) == Some(file);
        if !repeats
            && (self.by_path.insert(source.path.clone().into(), file).is_some() || self.sources.contains_key(&file))
        {
            fail!(
                "{} is declared twice, and each of its documents would match itself; give each file its own path or --name",
                source.path
            );
        }
        self.sources.insert(file, source);
        self.unchecked = Some(file);
        Ok(())
    }

    fn check_source_closed(&self) -> Result<()> {
        match self.unchecked.and_then(|file| self.sources.get(&file)) {
            Some(source) => fail!("{} has no #checksum line; keep the lines that begin with #", source.path),
            None => Ok(()),
        }
    }

    /// Refuses a job that lacks one of its parts.
    pub fn check_parts(&self) -> Result<()> {
        for list in self.lists.values() {
            if let Some(missing) = (0..list.count).find(|part| !list.parts.contains(part)) {
                fail!("part {missing}/{} is missing, or was given other inputs than the rest", list.count);
            }
        }
        Ok(())
    }

    /// Starts the next stage's stream, with all the files as one list.
    pub fn write_header(&self, kind: Kind, part: Part, out: &mut Vec<u8>) -> Result<()> {
        let Header { recipe, keep, .. } = self.header()?.clone();
        let sources: Vec<Source> = self.sources.values().cloned().collect();
        write_preamble(Header::new(kind, recipe, keep, 0, 0, part), sources, out);
        Ok(())
    }

    /// The document that an id names.
    #[inline]
    pub fn resolve(&self, id: &[u8]) -> Result<u64> {
        let colon = id.iter().rposition(|&byte| byte == b':');
        let line = colon
            .and_then(|colon| super::records::number(&id[colon + 1..]))
            .filter(|line| (1..1 << LINE_BITS).contains(line));
        match (colon.and_then(|colon| self.file(&id[..colon])), line) {
            (Some(file), Some(line)) => Ok(document(file, line)),
            _ => fail!("{:?} is not PATH:LINE in a file that the stream declares", id[..id.len().min(200)].as_bstr()),
        }
    }

    /// Appends a document's id.
    #[inline]
    pub fn write_id(&self, document: u64, out: &mut Vec<u8>) {
        let (file, line) = split(document);
        super::records::write_id(self.sources.get(&file).map_or("", |source| &source.path), line, out);
    }
}
