//! One language's deduped files and offset files, in the layout of the Common Crawl scripts.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;

use super::state::{Crawl, State};
use crate::algo::hash::shard_hash;
use crate::error::{Context, Result, fail};
use crate::io::decode::{self, Codec};

/// The lines of an offset file: each crawl, and the compressed size after it.
pub fn parse_offsets(bytes: &[u8]) -> Result<Vec<(String, u64)>> {
    let text = String::from_utf8_lossy(bytes);
    let mut offsets: Vec<(String, u64)> = Vec::new();
    for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [] => {}
            [id, size]
                if let Some(size) =
                    size.parse().ok().filter(|&size| offsets.last().is_none_or(|last| size >= last.1)) =>
            {
                offsets.push((id.into(), size));
            }
            _ => fail!("line {number} is not a crawl and a size at least as large as the one before"),
        }
    }
    Ok(offsets)
}

pub struct Shard {
    /// `en` or `en.07`.
    stem: String,
    pub archive: String,
    /// Empty if the store is new.
    pub offsets: Vec<(String, u64)>,
}

impl Shard {
    pub fn offset_file(&self) -> String {
        format!("{}.offsets", self.stem)
    }

    pub fn table(&self, generation: u64) -> String {
        format!("{}.{generation}.table", self.stem)
    }

    pub fn length(&self) -> u64 {
        self.offsets.last().map_or(0, |&(_, size)| size)
    }

    /// The stored bytes of each append, with its crawl.
    pub fn appends(&self) -> impl Iterator<Item = (&str, Range<u64>)> {
        let starts = [0].into_iter().chain(self.offsets.iter().map(|&(_, size)| size));
        self.offsets.iter().zip(starts).map(|((id, end), start)| (id.as_str(), start..*end))
    }
}

pub struct Store {
    pub shards: Vec<Shard>,
    pub codec: Codec,
}

impl Store {
    /// Finds a language's files, and checks that they agree with each other and with what the user
    /// asked for, if anything. With none there, it is the layout of a new store.
    pub fn read(state: &State, lang: &str, count: Option<usize>, codec: Option<Codec>) -> Result<Self> {
        let archive = |name: &String| {
            let (stem, codec) = Codec::split_name(name.as_bytes());
            let number = stem.strip_prefix(lang.as_bytes())?.strip_suffix(b".deduped")?;
            matches!(number, [] | [b'.', b'0'..=b'9', ..] if number.iter().skip(1).all(u8::is_ascii_digit))
                .then_some(codec)
        };
        let found: Vec<Codec> = state.names().iter().filter_map(archive).collect();
        let place = format!("{}: the store for {lang}", state.folder().display());
        if let Some(count) = count.filter(|&count| !found.is_empty() && count != found.len()) {
            fail!("{place} has {} shards, and --num-shards is {count}", found.len());
        }
        if let Some((stored, _)) = found.first().zip(codec).filter(|(stored, asked)| *stored != asked) {
            fail!("{place} is in {} format, which --compress cannot change", serde_json::json!(stored));
        }
        let count = count.unwrap_or(found.len().max(1));
        let mut store = Self { shards: Vec::new(), codec: found.first().copied().or(codec).unwrap_or(Codec::Xz) };
        for number in 0..count {
            let width = (count - 1).to_string().len().max(2);
            let stem = if count == 1 { lang.into() } else { format!("{lang}.{number:0width$}") };
            let mut shard =
                Shard { archive: format!("{stem}.deduped{}", store.codec.extension()), stem, offsets: Vec::new() };
            if !found.is_empty() || state.length(&shard.offset_file())?.is_some() {
                store.check(state, &mut shard)?;
            }
            if store
                .shards
                .first()
                .is_some_and(|first| !first.appends().map(|(id, _)| id).eq(shard.appends().map(|(id, _)| id)))
            {
                fail!(
                    "{place} is inconsistent: {} and {} list different crawls",
                    store.shards[0].offset_file(),
                    shard.offset_file()
                );
            }
            store.shards.push(shard);
        }
        Ok(store)
    }

    /// Reads a shard's offsets, each of which must be where a compressed stream begins or the file ends.
    fn check(&self, state: &State, shard: &mut Shard) -> Result<()> {
        let (path, archive) = (state.path(&shard.offset_file()), state.path(&shard.archive));
        let mut text = fs::read(&path).at(path.display())?;
        text.truncate(state.length(&shard.offset_file())?.unwrap_or(0) as usize);
        shard.offsets = parse_offsets(&text).at(path.display())?;
        if text.last().is_some_and(|&last| last != b'\n') {
            fail!("{}: the last line has no line feed, so it may be cut short", path.display());
        }
        let mut file = File::open(&archive).at(archive.display())?;
        let length = state.length(&shard.archive)?.unwrap_or(0);
        if length != shard.length() {
            fail!(
                "{}: the offsets end at {}, but {} has {length} bytes",
                path.display(),
                shard.length(),
                shard.archive
            );
        }
        for (id, range) in shard.appends().filter(|(_, range)| !range.is_empty() && self.codec != Codec::None) {
            let mut head = Vec::new();
            file.seek(SeekFrom::Start(range.start))
                .and_then(|_| (&file).take(16).read_to_end(&mut head))
                .at(archive.display())?;
            if Codec::recognize(&head) != Some(self.codec) {
                fail!(
                    "{}: the offsets say that {id} begins at byte {} of {}, where no stream does",
                    path.display(),
                    range.start,
                    shard.archive
                );
            }
        }
        Ok(())
    }

    /// The text of a range of a shard's stored bytes.
    pub fn open(&self, state: &State, shard: &Shard, range: Range<u64>) -> std::io::Result<decode::Reader> {
        let mut file = File::open(state.path(&shard.archive))?;
        file.seek(SeekFrom::Start(range.start))?;
        decode::decoder(
            if range.is_empty() { Codec::None } else { self.codec },
            Box::new(file.take(range.end - range.start)),
        )
    }

    /// The crawls of a store that has no manifest, once its first lines show that it is sharded as
    /// its files' number says.
    pub fn adopt(&self, state: &State) -> Result<Vec<Crawl>> {
        let count = self.shards.len() as u64;
        for (number, shard) in (0..).zip(&self.shards).filter(|(_, shard)| count > 1 && shard.length() > 0) {
            let path = state.path(&shard.archive);
            let text = self.open(state, shard, 0..shard.length()).at(path.display())?;
            for line in BufReader::new(text).split(b'\n').take(20) {
                if shard_hash(&line.at(path.display())?) % count != number {
                    fail!(
                        "{}: its lines are not those of shard {number} of {count}; are some of the shards missing?",
                        path.display()
                    );
                }
            }
        }
        Ok(self.shards[0]
            .offsets
            .iter()
            .map(|(id, _)| Crawl { id: id.clone(), inputs: None, options: Default::default() })
            .collect())
    }
}
