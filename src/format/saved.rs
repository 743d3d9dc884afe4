//! Saved tables and filters.
//!
//! A file is `DEDUPIPE`, then little-endian words: the format version, the length of a JSON header,
//! the header (kind and settings), a checksum, the body, and a checksum. Each checksum is the
//! XXH3-64 of all that comes before it.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use serde::Serialize;
use serde_json::{Value, json};
use xxhash_rust::xxh3::Xxh3Default;

use super::recipe::differences;
use crate::algo::bloom::{Filter, Layer, Shape};
use crate::algo::seen::{REGIONS, SeenSet};
use crate::error::{Context, Error, Result, fail};
use crate::io::encode::Writer;

const MAGIC: u64 = u64::from_le_bytes(*b"DEDUPIPE");
const VERSION: u64 = 1;
const MAX_HEADER: u64 = 1 << 20;

struct Saver<'a> {
    writer: &'a mut Writer,
    hasher: Xxh3Default,
}

impl<'a> Saver<'a> {
    fn begin(writer: &'a mut Writer, kind: &str, settings: &impl Serialize) -> Result<Self> {
        let header = serde_json::to_vec(&json!({ "kind": kind, "settings": settings }))?;
        let mut saver = Self { writer, hasher: Xxh3Default::new() };
        saver.words(&[MAGIC, VERSION, header.len() as u64])?;
        saver.bytes(&header)?;
        saver.checksum()?;
        Ok(saver)
    }

    fn bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.hasher.update(bytes);
        self.writer.put(|out| out.extend_from_slice(bytes))
    }

    fn words(&mut self, words: &[u64]) -> Result<()> {
        self.bytes(bytemuck::cast_slice(words))
    }

    fn checksum(&mut self) -> Result<()> {
        self.words(&[self.hasher.digest()])
    }
}

struct Loader {
    reader: BufReader<File>,
    hasher: Xxh3Default,
    /// Bytes not yet read, against which every claimed size is checked.
    left: u64,
}

fn damaged() -> Error {
    Error::data("the file is damaged or cut short")
}

impl Loader {
    fn open(path: &Path, kind: &str, settings: &impl Serialize) -> Result<Self> {
        let file = File::open(path)?;
        if !file.metadata()?.is_file() {
            fail!("a saved {kind} must be a regular file");
        }
        let mut loader = Self {
            left: file.metadata()?.len(),
            reader: BufReader::with_capacity(1 << 16, file),
            hasher: Xxh3Default::new(),
        };
        if loader.word().ok() != Some(MAGIC) {
            fail!("this is not a {kind} that dedupipe saved, or it is damaged");
        }
        let (version, length) = (loader.word()?, loader.word()?);
        let mut header = vec![0; if length <= MAX_HEADER { length as usize } else { return Err(damaged()) }];
        loader.bytes(&mut header)?;
        loader.checksum()?;
        if version != VERSION {
            fail!("the file has format version {version}, and this release reads {VERSION}; upgrade dedupipe");
        }
        let header: Value = serde_json::from_slice(&header)?;
        if header["kind"] != kind {
            fail!("expected a saved {kind}, but this is a {}", header["kind"]);
        }
        if header["settings"] != serde_json::to_value(settings)? {
            fail!(
                "the {kind} was saved with other settings than this run's: {}",
                differences(&header["settings"], settings)
            );
        }
        Ok(loader)
    }

    fn bytes(&mut self, bytes: &mut [u8]) -> Result<()> {
        self.left = self.left.checked_sub(bytes.len() as u64).ok_or_else(damaged)?;
        self.reader.read_exact(bytes)?;
        self.hasher.update(bytes);
        Ok(())
    }

    fn word(&mut self) -> Result<u64> {
        let mut bytes = [0; 8];
        self.bytes(&mut bytes).map(|()| u64::from_le_bytes(bytes))
    }

    /// A count of things of which `per_word` take at least a word of the file.
    fn count(&mut self, per_word: u64) -> Result<usize> {
        Some(self.word()?)
            .filter(|count| count / per_word <= self.left / 8)
            .map(|count| count as usize)
            .ok_or_else(damaged)
    }

    fn checksum(&mut self) -> Result<()> {
        let expected = self.hasher.digest();
        if self.word()? == expected { Ok(()) } else { Err(damaged()) }
    }

    fn end(mut self) -> Result<()> {
        self.checksum()?;
        if self.left == 0 { Ok(()) } else { Err(damaged()) }
    }
}

/// The body is, for each of the 4,096 regions, a count and that many keys.
pub fn save_table(table: &SeenSet, settings: &impl Serialize, writer: &mut Writer) -> Result<()> {
    let mut saver = Saver::begin(writer, "table", settings)?;
    let mut keys = Vec::new();
    for region in 0..REGIONS {
        table.export(region, &mut keys);
        saver.words(&[keys.len() as u64])?;
        saver.words(&keys)?;
    }
    saver.checksum()
}

/// Fills an empty table.
pub fn load_table(path: &Path, settings: &impl Serialize, table: &mut SeenSet) -> Result<()> {
    let mut load = || {
        let mut loader = Loader::open(path, "table", settings)?;
        // Hashes spread evenly, and a segment is sized by its fullest region.
        let plausible = 2 * (loader.left / 8) as usize / REGIONS + 256;
        let mut keys = Vec::new();
        for region in 0..REGIONS {
            keys.resize(Some(loader.count(1)?).filter(|&count| count <= plausible).ok_or_else(damaged)?, 0);
            loader.bytes(bytemuck::cast_slice_mut(&mut keys))?;
            table.import(region, &keys)?;
        }
        loader.end()
    };
    load().at(path.display())
}

/// The body is the rate and the number of layers; then for each layer its lines, probes, capacity
/// and count, and for every 64 lines a mask of those that are not all zero, followed by them.
pub fn save_filter(filter: &Filter, settings: &impl Serialize, writer: &mut Writer) -> Result<()> {
    let mut saver = Saver::begin(writer, "filter", settings)?;
    saver.words(&[filter.rate().to_bits(), filter.layers().len() as u64])?;
    let mut words = Vec::new();
    for layer in filter.layers() {
        let Shape { lines, probes, capacity } = layer.shape;
        saver.words(&[lines as u64, probes, capacity, layer.count])?;
        for group in layer.lines.chunks(64) {
            words.clear();
            words.push(0);
            for (index, line) in group.iter().enumerate().filter(|(_, line)| **line != [0; 8]) {
                words[0] |= 1 << index;
                words.extend_from_slice(line);
            }
            saver.words(&words)?;
        }
    }
    saver.checksum()
}

pub fn load_filter(path: &Path, settings: &impl Serialize, max_bytes: u64) -> Result<Filter> {
    let load = || {
        let mut loader = Loader::open(path, "filter", settings)?;
        let mut filter = Filter::without_layers(f64::from_bits(loader.word()?), max_bytes).ok_or_else(damaged)?;
        let mut lines = [[0u64; 8]; 64];
        for _ in 0..Some(loader.count(1)?).filter(|&layers| layers > 0).ok_or_else(damaged)? {
            let shape = Shape { lines: loader.count(64)?, probes: loader.word()?, capacity: loader.word()? };
            let layer: &mut Layer = filter.add_layer(Some(shape).filter(Shape::is_sound).ok_or_else(damaged)?)?;
            layer.count = loader.word()?;
            for group in layer.lines.chunks_mut(64) {
                let mask = loader.word()?;
                loader.bytes(bytemuck::cast_slice_mut(&mut lines[..mask.count_ones() as usize]))?;
                for (index, line) in crate::algo::simd::bits(mask).zip(&lines) {
                    *group.get_mut(index).ok_or_else(damaged)? = *line;
                }
            }
        }
        loader.end().map(|()| filter)
    };
    load().at(path.display())
}
