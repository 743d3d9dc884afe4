//! Finds the end of a JSON string and decodes it, in one pass.
//!
//! Bytes that are not UTF-8, raw control characters and lone surrogates are let through; the last
//! are decoded as if they were characters.

use fearless_simd::prelude::*;
use fearless_simd::{mask8x64, u8x64};

use crate::algo::simd::{equal, load, vectorized};

/// What is wrong, and at which byte.
pub type Flaw = (&'static str, usize);

/// A reusable buffer for decoded text.
#[derive(Default)]
pub struct Decoded {
    /// Longer than the text, so that whole vectors can be stored.
    buffer: Vec<u8>,
    length: usize,
}

impl Decoded {
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[..self.length]
    }

    /// Decodes the string whose content starts at `at`, and gives the position after it.
    pub fn read(&mut self, json: &[u8], at: usize) -> Result<usize, Flaw> {
        if self.buffer.len() < json.len() - at + 64 {
            self.buffer = vec![0; (json.len() - at + 64).next_power_of_two()];
        }
        let (end, length) = vectorized!(simd => scan::<_, true>(simd, json, at, &mut self.buffer))?;
        self.length = length;
        Ok(end)
    }
}

/// Checks the string whose content starts at `at`, and gives the position after it.
pub fn skip(json: &[u8], at: usize) -> Result<usize, Flaw> {
    vectorized!(simd => scan::<_, false>(simd, json, at, &mut [])).map(|(end, _)| end)
}

#[inline(always)]
fn scan<S: Simd, const DECODE: bool>(
    simd: S,
    json: &[u8],
    mut at: usize,
    out: &mut [u8],
) -> Result<(usize, usize), Flaw> {
    let mut length = 0;
    loop {
        // The padding reads as the end of the string, which is checked against the record's end below.
        let block = load(simd, json, at, b'"');
        let (slashes, quotes) = (equal(block, b'\\'), equal(block, b'"'));
        let (feeds, tabs, escaped) = (equal(block, b'n'), equal(block, b't'), slashes << 1);
        // The common escapes are decoded here; the block stops before any other.
        let stops = quotes & !escaped | slashes & !((feeds | tabs | quotes) >> 1);
        if DECODE {
            let mask = |bits| mask8x64::from_bitmask(simd, bits);
            let mut text = block;
            if slashes != 0 {
                text = mask(feeds & escaped).select(u8x64::splat(simd, b'\n'), text);
                text = mask(tabs & escaped).select(u8x64::splat(simd, b'\t'), text).compress(mask(!slashes));
            }
            text.store_slice(&mut out[length..length + 64]);
        }
        if stops == 0 {
            (at, length) = (at + 64, length + slashes.count_zeros() as usize);
            continue;
        }
        let taken = stops.trailing_zeros() as usize;
        (at, length) = (at + taken, length + taken - (slashes & ((1 << taken) - 1)).count_ones() as usize);
        loop {
            match json.get(at..).unwrap_or_default() {
                [] => return Err(("the line ends inside a string", json.len())),
                [b'"', ..] => return Ok((at + 1, length)),
                [b'\\', escape @ ..] => {
                    let (code, size) = unescape(escape).ok_or(("a bad escape", at))?;
                    if DECODE {
                        length += encode(code, &mut out[length..length + 4]);
                    }
                    at += 1 + size;
                }
                // Escaped alphabets have a lone space between escapes, which is not worth a vector.
                &[byte, b'\\', ..] => {
                    if DECODE {
                        out[length] = byte;
                    }
                    (at, length) = (at + 1, length + 1);
                }
                _ => break,
            }
        }
    }
}

/// The code point of the escape that follows a backslash, and its length.
#[inline(always)]
fn unescape(escape: &[u8]) -> Option<(u32, usize)> {
    if let Some(first) = escape.strip_prefix(b"u") {
        let high = hex(first)?;
        if (0xd800..0xdc00).contains(&high)
            && let Some(low @ 0xdc00..0xe000) = first[4..].strip_prefix(b"\\u").and_then(hex)
        {
            return Some((0x1_0000 + ((high - 0xd800) << 10) + (low - 0xdc00), 11));
        }
        return Some((high, 5));
    }
    let byte = match *escape.first()? {
        b'n' => b'\n',
        b't' => b'\t',
        b'r' => b'\r',
        b'b' => 8,
        b'f' => 12,
        same @ (b'"' | b'\\' | b'/') => same,
        _ => return None,
    };
    Some((byte.into(), 1))
}

#[inline(always)]
fn hex(digits: &[u8]) -> Option<u32> {
    static VALUES: [i8; 256] = {
        let mut values = [-1; 256];
        let mut byte = 0;
        while byte < 256 {
            if let Some(value) = (byte as u8 as char).to_digit(16) {
                values[byte] = value as i8;
            }
            byte += 1;
        }
        values
    };
    let value =
        digits.first_chunk::<4>()?.iter().fold(0, |value, &digit| value << 4 | i32::from(VALUES[usize::from(digit)]));
    u32::try_from(value).ok()
}

/// UTF-8's encoding, applied to surrogates too.
#[inline(always)]
fn encode(code: u32, out: &mut [u8]) -> usize {
    let tail = |shift: u32| 0x80 | (code >> shift & 0x3f) as u8;
    let (bytes, length) = match code {
        ..0x80 => ([code as u8, 0, 0, 0], 1),
        0x80..0x800 => ([0xc0 | (code >> 6) as u8, tail(0), 0, 0], 2),
        0x800..0x1_0000 => ([0xe0 | (code >> 12) as u8, tail(6), tail(0), 0], 3),
        _ => ([0xf0 | (code >> 18) as u8, tail(12), tail(6), tail(0)], 4),
    };
    out.copy_from_slice(&bytes);
    length
}

/// The lines of a checked string's content, still escaped, each with the escape that ends it.
pub fn escaped_lines(content: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut rest = Some(content);
    std::iter::from_fn(move || {
        let text = rest.take()?;
        let mut at = 0;
        while let Some(found) = memchr::memchr(b'\\', &text[at..]) {
            let slash = at + found;
            let (code, size) = unescape(&text[slash + 1..])?;
            at = slash + 1 + size;
            if code == u32::from(b'\n') {
                rest = Some(&text[at..]);
                return Some((&text[..slash], &text[slash..at]));
            }
        }
        Some((text, &[][..]))
    })
}
