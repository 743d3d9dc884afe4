//! Cuts one input into blocks of whole lines.
//!
//! A block is made in two steps. Its chunk of bytes is fetched, by many threads at once from a plain
//! file. Then it is stitched, in order: it takes the unfinished line that the chunk before left over,
//! and leaves its own.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::{Deserialize, Serialize};

use super::decode::{self, Codec};
use super::lock;
use crate::algo::simd;
use crate::error::{Context, Error, Result, fail};

/// Bytes in a chunk: with what is made from it, it stays in one core's cache.
pub const CHUNK: usize = 256 << 10;

/// Room before a chunk for the line that runs into it.
const HEADROOM: usize = 64 << 10;

/// A file to read, or standard input.
#[derive(Clone, Debug)]
pub struct Input {
    /// None for standard input.
    pub path: Option<PathBuf>,
    /// None unless it is a regular file.
    pub size: Option<u64>,
}

impl std::fmt::Display for Input {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.path {
            Some(path) => path.display().fmt(f),
            None => f.write_str("standard input"),
        }
    }
}

impl Input {
    pub fn open(&self) -> io::Result<File> {
        match &self.path {
            Some(path) => File::open(path),
            None => io::stdin().as_fd().try_clone_to_owned().map(File::from),
        }
    }
}

/// What identifies an input's content, after decompression.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Checksum {
    pub bytes: u64,
    pub lines: u64,
    pub crc32: u32,
}

#[derive(Clone, Copy)]
pub struct ReadOptions {
    pub max_line_bytes: usize,
    /// Pass on lines as soon as a pipe pauses. Block boundaries then depend on timing.
    pub eager: bool,
}

/// Whole lines of one input, each ending in a line feed.
#[derive(Default)]
pub struct Block {
    /// The input's index in its list.
    pub file: usize,
    /// The block's index in its input.
    pub number: u64,
    /// The number of its first line, from 1.
    pub first_line: u64,
    pub codec: Codec,
    /// How many of the input's stored bytes it stands for.
    pub stored_bytes: u64,
    /// Set on an input's last block, which may have no lines.
    pub end: Option<Checksum>,
    /// The input's last line had no line feed, and was given one.
    pub unterminated: bool,
    pub(super) buffer: Vec<u8>,
    start: usize,
    /// Where the chunk begins in the buffer. Line feeds are counted from there.
    chunk: usize,
    feeds: Vec<u32>,
}

impl Block {
    pub fn line_count(&self) -> usize {
        self.feeds.len()
    }

    pub fn text(&self) -> &[u8] {
        &self.buffer[self.start..self.feeds.last().map_or(self.start, |&feed| self.chunk + feed as usize + 1)]
    }

    /// The lines, without their line feeds.
    #[inline]
    pub fn lines(&self) -> impl Iterator<Item = &[u8]> {
        let mut start = self.start;
        self.feeds.iter().map(move |&feed| {
            let end = self.chunk + feed as usize;
            &self.buffer[std::mem::replace(&mut start, end + 1)..end]
        })
    }

    /// The lines, each with its number.
    #[inline]
    pub fn numbered(&self) -> impl Iterator<Item = (u64, &[u8])> {
        (self.first_line..).zip(self.lines())
    }

    /// Passes over the first bytes of the first line. If they were the whole input, it has no line.
    pub fn skip(&mut self, bytes: usize) {
        self.start += bytes;
        if self.unterminated && self.text() == b"\n" {
            self.feeds.clear();
        }
    }

    pub(super) fn is_oversized(&self) -> bool {
        self.buffer.len() != HEADROOM + CHUNK + 1
    }
}

/// Stored bytes from a file or a pipe. It counts them, and stops waiting when the run has failed.
struct Stored {
    file: Arc<File>,
    count: Arc<AtomicU64>,
    stop: Option<Arc<AtomicBool>>,
}

fn is_ready(file: &File, wait_millis: i64) -> bool {
    let wait = Timespec { tv_sec: 0, tv_nsec: wait_millis * 1_000_000 };
    matches!(poll(&mut [PollFd::new(file, PollFlags::IN)], Some(&wait)), Ok(1..))
}

impl Read for Stored {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(stop) = self.stop.as_ref().filter(|_| !is_ready(&self.file, 50)) {
            if stop.load(Relaxed) {
                return Err(io::Error::other("stopped"));
            }
        }
        let count = (&*self.file).read(buffer)?;
        self.count.fetch_add(count as u64, Relaxed);
        Ok(count)
    }
}

/// What one chunk hands to the next.
#[derive(Default)]
struct Seam {
    next: u64,
    broken: bool,
    unfinished: Vec<u8>,
    lines: u64,
    bytes: u64,
    crc: crc32fast::Hasher,
}

/// A fetched chunk's length, and whether it is the last.
pub type Fetched = Result<(usize, bool)>;

pub struct BlockReader<'a> {
    input: &'a Input,
    options: ReadOptions,
    file: Arc<File>,
    opened: Metadata,
    pub(super) codec: Codec,
    /// None for a plain regular file, which is read by position.
    stream: Option<Mutex<decode::Reader>>,
    stored: Arc<AtomicU64>,
    seam: Mutex<Seam>,
    turn: Condvar,
}

impl<'a> BlockReader<'a> {
    pub fn open(input: &'a Input, options: ReadOptions, stop: &Arc<AtomicBool>) -> Result<Self> {
        let file = Arc::new(input.open().at(input)?);
        let opened = file.metadata().at(input)?;
        let positioned = opened.is_file() && opened.len() > 0 && (&*file).stream_position().at(input)? == 0;
        let count = Arc::new(AtomicU64::new(0));
        let mut stored =
            Stored { file: file.clone(), count: count.clone(), stop: (!opened.is_file()).then(|| stop.clone()) };
        if !opened.is_file() {
            super::widen_pipe(&file);
        }
        let mut head = Vec::new();
        let codec = loop {
            let mut more = [0; 16];
            let length = stored.read(&mut more).at(input)?;
            head.extend_from_slice(&more[..length]);
            match Codec::recognize(&head) {
                Some(codec) => break codec,
                None if length == 0 && head.len() > 1 && !head.is_ascii() => {
                    fail!("{input}: compressed data is cut short")
                }
                None if length == 0 => break Codec::None,
                None => {}
            }
        };
        let stream = match codec {
            Codec::None if positioned => None,
            _ => Some(Mutex::new(decode::decoder(codec, Box::new(io::Cursor::new(head).chain(stored))).at(input)?)),
        };
        Ok(Self {
            input,
            options,
            file,
            opened,
            codec,
            stream,
            stored: count,
            seam: Mutex::default(),
            turn: Condvar::new(),
        })
    }

    /// The number of chunks, if they can be fetched in any order.
    pub fn chunks(&self) -> Option<u64> {
        self.stream.is_none().then(|| self.opened.len().div_ceil(CHUNK as u64))
    }

    /// Reads chunk `block.number` into the block.
    pub fn fetch(&self, block: &mut Block) -> Fetched {
        if block.is_oversized() {
            block.buffer = vec![0; HEADROOM + CHUNK + 1];
        }
        let room = &mut block.buffer[HEADROOM..HEADROOM + CHUNK];
        let Some(stream) = &self.stream else {
            let offset = block.number * CHUNK as u64;
            let length = (self.opened.len() - offset).min(CHUNK as u64) as usize;
            if let Err(error) = self.file.read_exact_at(&mut room[..length], offset) {
                return self.check_unchanged().and(Err(error).at(self.input));
            }
            block.stored_bytes = length as u64;
            return Ok((length, offset + length as u64 == self.opened.len()));
        };
        let eager = self.options.eager && self.codec == Codec::None;
        let (mut stream, mut length, mut last) = (lock(stream), 0, false);
        while !last && length < CHUNK && !(eager && length > 0 && !is_ready(&self.file, 0)) {
            let count = stream.read(&mut room[length..]).map_err(|error| match self.codec {
                Codec::None => Error::from(error).at(self.input),
                _ => Error::data(format_args!("{}: compressed data is damaged or cut short ({error})", self.input)),
            })?;
            (length, last) = (length + count, count == 0);
        }
        block.stored_bytes = self.stored.swap(0, Relaxed);
        Ok((length, last))
    }

    /// Makes a fetched chunk into whole lines. Every chunk must come here, failed ones too.
    pub fn stitch(&self, block: &mut Block, fetched: Fetched) -> Result<()> {
        let chunk = &block.buffer[HEADROOM..][..fetched.as_ref().map_or(0, |&(length, _)| length)];
        simd::line_feeds(chunk, &mut block.feeds);
        let mut crc = crc32fast::Hasher::new();
        crc.update(chunk);

        let waiting = self.turn.wait_while(lock(&self.seam), |seam| seam.next != block.number);
        let mut seam = waiting.unwrap_or_else(PoisonError::into_inner);
        seam.crc.combine(&crc);
        let result = fetched.and_then(|(length, last)| self.join(&mut seam, block, length, last));
        seam.broken |= result.is_err();
        seam.next += 1;
        drop(seam);
        self.turn.notify_all();
        result
    }

    fn join(&self, seam: &mut Seam, block: &mut Block, mut length: usize, last: bool) -> Result<()> {
        if seam.broken {
            fail!("{}: an earlier block failed", self.input);
        }
        seam.bytes += length as u64;
        let tail = |block: &Block| block.feeds.last().map_or(0, |&feed| feed as usize + 1);
        block.unterminated = last && (tail(block) < length || (length == 0 && !seam.unfinished.is_empty()));
        if block.unterminated {
            block.buffer[HEADROOM + length] = b'\n';
            block.feeds.push(length as u32);
            length += 1;
        }
        (block.codec, block.first_line) = (self.codec, seam.lines + 1);
        self.check_lengths(block, seam.unfinished.len(), length)?;
        seam.lines += block.feeds.len() as u64;
        block.end = last.then(|| Checksum { bytes: seam.bytes, lines: seam.lines, crc32: seam.crc.clone().finalize() });

        let (carried, rest) = (seam.unfinished.len(), HEADROOM + tail(block)..HEADROOM + length);
        (block.start, block.chunk) = (HEADROOM, HEADROOM);
        if block.feeds.is_empty() || carried > HEADROOM {
            seam.unfinished.try_reserve(length).at(format_args!("{}:{}", self.input, block.first_line))?;
        }
        if block.feeds.is_empty() {
            seam.unfinished.extend_from_slice(&block.buffer[rest]);
        } else if carried <= HEADROOM {
            block.start -= carried;
            block.buffer[block.start..HEADROOM].copy_from_slice(&seam.unfinished);
            seam.unfinished.clear();
            seam.unfinished.extend_from_slice(&block.buffer[rest]);
        } else {
            seam.unfinished.extend_from_slice(&block.buffer[HEADROOM..rest.start]);
            block.buffer = std::mem::replace(&mut seam.unfinished, block.buffer[rest].to_vec());
            (block.start, block.chunk) = (0, carried);
        }
        if last { self.check_unchanged() } else { Ok(()) }
    }

    fn check_lengths(&self, block: &Block, carried: usize, length: usize) -> Result<()> {
        let limit = self.options.max_line_bytes;
        if carried + length <= limit {
            return Ok(());
        }
        let mut start = 0;
        for (line, end) in (block.first_line..).zip(block.feeds.iter().map(|&feed| feed as usize).chain([length])) {
            if (carried + end).saturating_sub(start) > limit {
                fail!("{}:{line}: the line is longer than --max-line-bytes ({limit})", self.input);
            }
            start = carried + end + 1;
        }
        Ok(())
    }

    fn check_unchanged(&self) -> Result<()> {
        let now = self.file.metadata().at(self.input)?;
        if self.opened.is_file() && (now.len(), now.modified().ok()) != (self.opened.len(), self.opened.modified().ok())
        {
            fail!("{}: the file changed while it was being read", self.input);
        }
        Ok(())
    }
}
