//! Checks a JSONL record and finds the value at a key, without building anything.
//!
//! Beyond JSON it takes Python's `NaN`, `Infinity` and `-Infinity`, and what `json_string` lets through.

use std::ops::Range;

use bstr::ByteSlice;

use super::json_string::{self, Flaw};
pub use super::json_string::{Decoded, escaped_lines};
use crate::error::{Error, Result};
use crate::io::decode::Codec;

/// The deepest nesting that a record may have.
pub const MAX_DEPTH: usize = 512;

pub const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// A key whose dots nest, unless the record has a top-level key of the whole name.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Key(pub String);

/// Why a record is bad.
#[derive(Debug)]
pub struct Problem {
    pub cause: String,
    /// The whole file is in another form, so keeping or dropping one record would not help.
    pub fatal: bool,
}

impl Problem {
    pub fn new(cause: String) -> Self {
        Self { cause, fatal: false }
    }

    fn flawed(record: &[u8], (what, at): Flaw) -> Self {
        let cause = match (what, record.trim_ascii()) {
            (_, b"{") => "a record must be on one line, and this JSON is pretty-printed; convert it with `jq -c .`",
            (TRAILING, _) if record[..at].ends_with(b"\r") => {
                "lines end in a lone CR; convert them with `tr '\\r' '\\n'`"
            }
            _ => return Self::new(format!("not a JSON object: {what} at byte {}", at + 1)),
        };
        Self { cause: cause.into(), fatal: true }
    }
}

/// Refuses a file that begins like something other than JSONL.
pub fn check_file_start(text: &[u8]) -> Result<()> {
    let after_bracket = text.trim_ascii_start().strip_prefix(b"[").map(<[u8]>::trim_ascii_start);
    let message = match text {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [b'{', 0, ..] | [0, b'{', ..] | [0, 0, 0xfe, 0xff, ..] => {
            "this is UTF-16 or UTF-32; convert it with `iconv -f UTF-16 -t UTF-8`"
        }
        [b'P', b'A', b'R', b'1', ..] => {
            "this is Parquet; convert it with `duckdb -c \"COPY (FROM 'in.parquet') TO 'out.jsonl' (FORMAT json)\"`"
        }
        [b'W', b'A', b'R', b'C', b'/', ..] => {
            "this is a WARC or WET file; dedupipe-cookbook(7) shows how to make JSONL of it"
        }
        [b'P', b'K', 3, 4, ..] => "this is a zip archive; unpack it, or pipe `unzip -p` in",
        [0x04, 0x22, 0x4d, 0x18, ..] => "this is lz4, which is not read; pipe `lz4 -dc` in",
        _ if text.get(256..262) == Some(b"\0ustar") => "this is a tar archive; unpack it, or pipe `tar -xO` in",
        _ if Codec::recognize(text).is_some_and(|codec| codec != Codec::None) => {
            "this is compressed twice; decompress it once"
        }
        _ if after_bracket.is_some_and(|rest| matches!(rest, [] | [b'{' | b']', ..])) => {
            "this is a JSON array, not one object a line; convert it with `jq -c '.[]'`"
        }
        _ => return Ok(()),
    };
    Err(Error::data(message))
}

/// Whether a line of JSONL is no record at all.
#[inline]
pub fn is_blank(line: &[u8]) -> bool {
    line.first() != Some(&b'{') && line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line).trim_ascii().is_empty()
}

const TRAILING: &str = "more text after the object";

#[inline(always)]
fn skip_space(json: &[u8], mut at: usize) -> usize {
    while let Some(b' ' | b'\t' | b'\r' | b'\n') = json.get(at) {
        at += 1;
    }
    at
}

/// Walks the object that opens at `at`. `member` gets each key, decoded, and the start of its value,
/// and gives the value's end. Returns the position after the object.
#[inline(always)]
pub(super) fn members(
    json: &[u8],
    at: usize,
    mut member: impl FnMut(&[u8], usize) -> std::result::Result<usize, Flaw>,
) -> std::result::Result<usize, Flaw> {
    let expect = |at: usize, byte: u8, what| if json.get(at) == Some(&byte) { Ok(at + 1) } else { Err((what, at)) };
    let mut at = skip_space(json, expect(at, b'{', "expected {")?);
    if json.get(at) == Some(&b'}') {
        return Ok(at + 1);
    }
    let mut decoded = Decoded::default();
    loop {
        let start = expect(at, b'"', "expected a quoted key")?;
        let plain = json[start..].iter().position(|&byte| byte == b'"' || byte == b'\\');
        let (name, end) = match plain.map(|length| start + length).filter(|&end| json[end] == b'"') {
            Some(end) => (&json[start..end], end + 1),
            // Its end is found first, or each object would make room for all the rest of the record.
            None => decoded.read(&json[..json_string::skip(json, start)?], start).map(|end| (decoded.bytes(), end))?,
        };
        let value = skip_space(json, expect(skip_space(json, end), b':', "expected :")?);
        at = skip_space(json, member(name, value)?);
        if json.get(at) == Some(&b'}') {
            return Ok(at + 1);
        }
        at = skip_space(json, expect(at, b',', "expected , or }")?);
    }
}

/// Checks the value at `at`, and gives the position after it.
pub(super) fn skip_value(json: &[u8], at: usize, depth: usize) -> std::result::Result<usize, Flaw> {
    match json.get(at) {
        Some(b'"') => json_string::skip(json, at + 1),
        Some(b'{' | b'[') if depth >= MAX_DEPTH => Err(("nesting deeper than 512", at)),
        Some(b'{') => members(json, at, |_, value| skip_value(json, value, depth + 1)),
        Some(b'[') => {
            let mut at = skip_space(json, at + 1);
            if json.get(at) == Some(&b']') {
                return Ok(at + 1);
            }
            loop {
                at = skip_space(json, skip_value(json, at, depth + 1)?);
                match json.get(at) {
                    Some(b']') => return Ok(at + 1),
                    Some(b',') => at = skip_space(json, at + 1),
                    _ => return Err(("expected , or ]", at)),
                }
            }
        }
        _ => {
            let words: [&[u8]; 6] = [b"true", b"false", b"null", b"NaN", b"Infinity", b"-Infinity"];
            let word = || words.iter().find(|word| json[at..].starts_with(word)).map(|word| at + word.len());
            skip_number(json, at).or_else(word).ok_or(("expected a value", at))
        }
    }
}

fn skip_number(json: &[u8], at: usize) -> Option<usize> {
    let digits = |at: usize| {
        Some(at + json[at..].iter().take_while(|byte| byte.is_ascii_digit()).count()).filter(|&end| end > at)
    };
    let after = |at: usize, set: &[u8]| json.get(at).filter(|byte| set.contains(byte)).map(|_| at + 1);
    let at = after(at, b"-").unwrap_or(at);
    let at = after(at, b"0").or_else(|| digits(at))?;
    let at = after(at, b".").map_or(Some(at), digits)?;
    after(at, b"eE").map_or(Some(at), |at| digits(after(at, b"+-").unwrap_or(at)))
}

/// Where a record's object opens. Files joined with cat leave byte-order marks before records.
#[inline(always)]
pub(super) fn opening(record: &[u8]) -> usize {
    skip_space(record, if record.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 })
}

/// The last value at a nested path, in a checked object.
fn descend(json: &[u8], object: usize, path: &str) -> Option<Range<usize>> {
    path.split('.').try_fold(object..json.len(), |parent, part| child(json, parent.start, part))
}

/// The last value at a key of a checked value, if that is an object.
pub(super) fn child(json: &[u8], object: usize, key: &str) -> Option<Range<usize>> {
    let mut found = None;
    let visit = |name: &[u8], at| {
        let end = skip_value(json, at, 0)?;
        if name == key.as_bytes() {
            found = Some(at..end);
        }
        Ok(end)
    };
    members(json, object, visit).ok().and(found)
}

/// Checks a record and gives the place of the value at `key`. If that is a string, it is decoded.
#[inline]
pub fn find(record: &[u8], key: &Key, text: &mut Decoded) -> std::result::Result<Option<Range<usize>>, Problem> {
    let (start, mut found) = (opening(record), None);
    let scanned = members(record, start, |name, at| {
        if name != key.0.as_bytes() {
            return skip_value(record, at, 1);
        }
        let end = if record.get(at) == Some(&b'"') { text.read(record, at + 1)? } else { skip_value(record, at, 1)? };
        found = Some(at..end);
        Ok(end)
    });
    let checked = scanned.and_then(|end| match skip_space(record, end) {
        end if end < record.len() => Err((TRAILING, end)),
        _ if found.is_some() || !key.0.contains('.') => Ok(found),
        _ => match descend(record, start, &key.0) {
            Some(value) if record[value.start] == b'"' => text.read(record, value.start + 1).map(|_| Some(value)),
            other => Ok(other),
        },
    });
    checked.map_err(|flaw| Problem::flawed(record, flaw))
}

/// Checks a record, decodes the string at `key`, and gives its place, quotes included.
#[inline]
pub fn find_text(record: &[u8], key: &Key, text: &mut Decoded) -> std::result::Result<Range<usize>, Problem> {
    find(record, key, text)?
        .filter(|value| record[value.start] == b'"')
        .ok_or_else(|| missing(record, key, "string", "--text-key"))
}

/// Says which keys a record has, and which of them `flag` probably should name.
#[cold]
pub fn missing(record: &[u8], key: &Key, wanted: &str, flag: &str) -> Problem {
    let (mut names, mut longest) = (Vec::new(), None);
    let _ = members(record, opening(record), |name, at| {
        let end = skip_value(record, at, 1)?;
        if names.len() < 12 {
            let name: String = name.chars().take(40).collect();
            if record[at] == b'"' {
                longest = longest.take().max(Some((end - at, name.clone())));
            }
            names.push(name);
        }
        Ok(end)
    });
    let advice = match longest {
        Some((_, name)) if !names.contains(&key.0) && flag == "--text-key" => format!("{flag} {name}"),
        _ => format!("{flag} or --on-error"),
    };
    Problem::new(format!("no {wanted} at key {:?} (this record has: {}); try {advice}", key.0, names.join(", ")))
}
