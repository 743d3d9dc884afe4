//! Which part of a line decides that it is a duplicate.

use std::ops::Range;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::json::{self, Decoded, Problem};

/// Each document of a Common Crawl `.raw` file starts with a line that begins with this.
pub const DELIMITER: &[u8] = b"df6fa1abb58549287111ba8d776733e9";

/// Columns as `cut -f` lists them: sorted, merged, counted from 0.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Columns {
    ranges: Vec<Range<u32>>,
    /// How many a line must have.
    needed: u32,
}

impl FromStr for Columns {
    type Err = &'static str;

    fn from_str(list: &str) -> Result<Self, Self::Err> {
        let range = |item: &str| {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            let number = |text: &str, default| if text.is_empty() { Some(default) } else { text.parse().ok() };
            let range = number(first, 1u32)?.checked_sub(1)?..number(last, u32::MAX)?;
            (!range.is_empty() && !matches!(item, "" | "-")).then_some(range)
        };
        let mut ranges: Vec<_> =
            list.split(',').map(range).collect::<Option<_>>().ok_or("expected a list such as 2 or 1,3-5")?;
        let needed = ranges
            .iter()
            .map(|range| if range.end == u32::MAX { range.start + 1 } else { range.end })
            .max()
            .unwrap_or(0);
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            kept.end = if touches { kept.end.max(next.end) } else { kept.end };
            touches
        });
        Ok(Self { ranges, needed })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Field {
    Line,
    Columns {
        columns: Columns,
        delimiter: u8,
    },
    /// A JSON string.
    TextKey(json::Key),
    /// A JSON string or number. An empty or null one matches nothing.
    HashKey(json::Key),
}

/// One thread's buffers.
#[derive(Default)]
pub struct KeyScratch {
    text: Decoded,
    joined: Vec<u8>,
}

impl Field {
    pub fn json_key(&self) -> Option<&json::Key> {
        match self {
            Self::TextKey(key) | Self::HashKey(key) => Some(key),
            Self::Line | Self::Columns { .. } => None,
        }
    }

    /// The key of a record, or None if it has one that matches nothing; and the place of a JSON value.
    #[inline(always)]
    pub fn select<'a>(&self, record: &'a [u8], scratch: &'a mut KeyScratch) -> Result<Selected<'a>, Problem> {
        let line = record.strip_suffix(b"\r").unwrap_or(record);
        match self {
            Self::Line => Ok((Some(line), 0..0)),
            Self::Columns { columns, delimiter } => {
                Ok((Some(cut(line, columns, *delimiter, &mut scratch.joined)?), 0..0))
            }
            Self::TextKey(key) => {
                json::find_text(record, key, &mut scratch.text).map(|value| (Some(scratch.text.bytes()), value))
            }
            Self::HashKey(key) => {
                let value = json::find(record, key, &mut scratch.text)?.unwrap_or_default();
                match &record[value.clone()] {
                    b"null" | b"NaN" | b"\"\"" => Ok((None, value)),
                    [b'"', ..] => Ok((Some(scratch.text.bytes()), value)),
                    number @ [b'-' | b'0'..=b'9', ..] => Ok((Some(number), value)),
                    _ => Err(json::missing(record, key, "string or number", "--hash-key")),
                }
            }
        }
    }
}

pub type Selected<'a> = (Option<&'a [u8]>, Range<usize>);

/// The chosen columns as cut would print them.
fn cut<'a>(line: &[u8], columns: &Columns, delimiter: u8, joined: &'a mut Vec<u8>) -> Result<&'a [u8], Problem> {
    joined.clear();
    let (mut start, mut count) = (0, 0);
    let last = columns.ranges.last().map_or(0, |range| range.end);
    for end in memchr::memchr_iter(delimiter, line).chain([line.len()]).take(last as usize) {
        if columns.ranges.iter().any(|range| range.contains(&count)) {
            joined.extend_from_slice(&line[start..end]);
            joined.push(delimiter);
        }
        (start, count) = (end + 1, count + 1);
    }
    if count < columns.needed {
        let (needed, delimiter) = (columns.needed, char::from(delimiter));
        return Err(Problem::new(format!(
            "no field {needed}: the line has {count}, split at {delimiter:?}; try --delimiter or --on-error"
        )));
    }
    Ok(&joined[..joined.len() - 1])
}

/// A line of a crawl without the white space around it, unless it is a delimiter line or not
/// UTF-8. `valid` promises that it is UTF-8.
#[inline(always)]
pub fn clean_crawl_line(mut line: &[u8], valid: bool) -> Option<&[u8]> {
    // Neither `trim` nor `trim_ascii` strips exactly the bytes that preprocess does.
    while let [9..=13 | b' ', rest @ ..] | [rest @ .., 9..=13 | b' '] = line {
        line = rest;
    }
    (!line.starts_with(DELIMITER) && (valid || simdutf8::basic::from_utf8(line).is_ok())).then_some(line)
}
