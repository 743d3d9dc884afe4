//! The record loop: from a block's lines to records and their keys, under `--on-error`.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use bstr::ByteSlice;
use serde::Serialize;

use super::Job;
use super::flags::{COMMONCRAWL, OnError, line_field};
use super::inputs::Content;
use crate::cli::flags::Args;
use crate::error::{Context, Result, fail};
use crate::format::json::{self, BYTE_ORDER_MARK, Problem};
use crate::format::key::{DELIMITER, Field, KeyScratch, clean_crawl_line};
use crate::io::blocks::{Block, Input};
use crate::io::lock;

/// How lines become records with keys. A saved table is tied to it.
#[derive(Serialize)]
pub struct Selector {
    #[serde(rename = "key")]
    pub field: Field,
    commoncrawl: bool,
}

impl From<Field> for Selector {
    fn from(field: Field) -> Self {
        Self { field, commoncrawl: false }
    }
}

impl Selector {
    pub fn for_lines(args: &Args) -> Result<Self> {
        Ok(Self { field: line_field(args)?, commoncrawl: args.has(&COMMONCRAWL) })
    }

    pub fn content(&self) -> Content {
        match self.field.json_key() {
            Some(_) => Content::Documents,
            None if self.commoncrawl => Content::Crawl,
            None => Content::Lines,
        }
    }
}

pub struct Record<'a> {
    pub line: u64,
    /// What is written if it is kept, less the line feed.
    pub bytes: &'a [u8],
    /// None if it matches nothing: its key is empty, or it is bad and `--on-error` keeps it.
    pub key: Option<&'a [u8]>,
    /// The place of the JSON value that the key came from.
    pub value: Range<usize>,
}

/// Where a record is in its block's text, so that a later step can find it again.
#[derive(Clone, Copy, Default)]
pub struct Span {
    start: u32,
    length: u32,
}

impl Span {
    #[inline(always)]
    pub fn of(record: &[u8], text: &[u8]) -> Self {
        Self { start: (record.as_ptr().addr() - text.as_ptr().addr()) as u32, length: record.len() as u32 }
    }

    #[inline(always)]
    pub fn get(self, text: &[u8]) -> &[u8] {
        &text[self.start as usize..][..self.length as usize]
    }

    /// Appends the record and a line feed.
    #[inline(always)]
    pub fn write(self, text: &[u8], out: &mut Vec<u8>) {
        // A copy of fixed size needs no branch on the line's length, which cannot be predicted.
        match text[self.start as usize..].first_chunk::<128>() {
            Some(bytes) if self.length <= 128 => {
                let end = out.len() + self.length as usize;
                out.extend_from_slice(bytes);
                out.truncate(end);
            }
            _ => out.extend_from_slice(self.get(text)),
        }
        out.push(b'\n');
    }
}

pub fn write_line(record: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(record);
    out.push(b'\n');
}

#[derive(Default)]
pub struct BadRecords {
    pub count: u64,
    pub dropped: bool,
    first: Option<((usize, u64), String)>,
}

impl BadRecords {
    pub fn first(&self) -> Option<&str> {
        self.first.as_ref().map(|(_, message)| message.as_str())
    }
}

impl Job<'_> {
    /// Shows each record of a block of this job's inputs to `visit`.
    #[inline(always)]
    pub fn each_record(
        &self,
        selector: &Selector,
        block: &Block,
        scratch: &mut KeyScratch,
        visit: impl FnMut(Record) -> std::result::Result<(), Problem>,
    ) -> Result<()> {
        let (records, dropped) =
            self.scan(&self.inputs()[block.file], self.common.on_error, selector, block, scratch, visit)?;
        self.records.fetch_add(records, Relaxed);
        self.removed.fetch_add(dropped, Relaxed);
        Ok(())
    }

    /// The same for any input. Gives the number of records, and of bad ones that were dropped.
    #[inline(always)]
    pub fn scan(
        &self,
        input: &Input,
        on_error: OnError,
        selector: &Selector,
        block: &Block,
        scratch: &mut KeyScratch,
        mut visit: impl FnMut(Record) -> std::result::Result<(), Problem>,
    ) -> Result<(u64, u64)> {
        let is_json = selector.field.json_key().is_some();
        let valid = selector.commoncrawl && simdutf8::basic::from_utf8(block.text()).is_ok();
        let (mut records, mut dropped) = (0, 0);
        for (line, bytes) in block.numbered() {
            let cleaned = if selector.commoncrawl { clean_crawl_line(bytes, valid) } else { Some(bytes) };
            let Some(bytes) = cleaned.filter(|bytes| !(is_json && json::is_blank(bytes))) else { continue };
            records += 1;
            let (key, value) = match selector.field.select(bytes, scratch) {
                Ok(selected) => selected,
                Err(problem) => {
                    self.tolerate(on_error, input, (block.file, line), problem)?;
                    if on_error == OnError::Drop {
                        dropped += 1;
                        continue;
                    }
                    (None, 0..0)
                }
            };
            if let Err(problem) = visit(Record { line, bytes, key, value }) {
                fail!("{input}:{line}: {}", problem.cause);
            }
        }
        Ok((records, dropped))
    }

    #[cold]
    fn tolerate(&self, on_error: OnError, input: &Input, position: (usize, u64), problem: Problem) -> Result<()> {
        let message = format!("{input}:{}: {}", position.1, problem.cause);
        if on_error == OnError::Fail || problem.fatal {
            fail!("{message}");
        }
        let mut bad = lock(&self.bad);
        bad.count += 1;
        bad.dropped |= on_error == OnError::Drop;
        if bad.first.as_ref().is_none_or(|(first, _)| position < *first) {
            bad.first = Some((position, message));
        }
        Ok(())
    }

    /// Drops an input's byte-order mark, and refuses one that is in the wrong form altogether.
    pub(super) fn check_start(&self, block: &mut Block, input: &Input, content: Content) -> Result<()> {
        // In a crawl a line of text can begin with one, and must keep it when it opens a shard.
        if block
            .text()
            .strip_prefix(BYTE_ORDER_MARK)
            .is_some_and(|rest| content != Content::Crawl || rest.starts_with(DELIMITER))
        {
            block.skip(BYTE_ORDER_MARK.len());
        }
        let text = block.text();
        if content == Content::Documents {
            return json::check_file_start(text).at(input);
        }
        let first = block.lines().next().unwrap_or_default();
        let little_endian = text.starts_with(b"\xff\xfe")
            && text.get(first.len() + 1).map_or(first.ends_with(b"\0"), |&next| next == 0);
        if little_endian || (text.starts_with(b"\xfe\xff") && first.ends_with(b"\0")) {
            fail!("{input}: this is UTF-16; convert it with `iconv -f UTF-16 -t UTF-8`");
        }
        if block.unterminated && block.line_count() == 1 && first.trim_ascii_end().contains_str("\r") {
            let message =
                format!("{input}: lines end in a lone CR, so the file is one line; convert it with `tr '\\r' '\\n'`");
            if content != Content::Lines {
                fail!("{message}");
            }
            self.warn(message);
        }
        Ok(())
    }
}
