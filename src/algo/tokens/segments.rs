//! UAX #29 word-boundary segments, as the unicode-segmentation crate cuts them.
//!
//! The vector path knows the rules for letters, digits, katakana and the punctuation between them.
//! A line with anything rarer (flags, emoji sequences, Hebrew quotes) is cut by the crate.

use fearless_simd::prelude::*;
use fearless_simd::u8x64;
use unicode_segmentation::UnicodeSegmentation;

use super::scan::{CONTINUATION, CharTable, Cutter, PADDING, decode, readable, stand_in};
use crate::algo::hash;
use crate::algo::simd::{between, bits, equal, letters, load, vectorized};

// Stand-ins for the classes that ASCII lacks. The others are `a`, `1`, `_`, `!`, space, and `:`
// `,` `.` for what may join letters, digits and either.
const KATAKANA: u8 = 0x81;
/// A byte that belongs to the token before it and lets the next byte join too.
const GLUE: u8 = b'_';
const EXTEND: u8 = 0x82;
const HEBREW: u8 = 0x83;
const RARE: u8 = 0x84;

/// The shape has this many spaces in front, so that a block can be compared with the bytes before it.
const LEAD: usize = 2;

static CLASSES: CharTable = CharTable::new();

/// Finds a character's class by asking the crate, so that the two cannot differ in Unicode version.
fn learn(c: char) -> u32 {
    let joins = |before: &str, after: &str| format!("{before}{c}{after}").split_word_bounds().count() == 1;
    let class = if joins("!", "") {
        EXTEND
    } else if c.is_whitespace() {
        if joins("a", "") { RARE } else { b' ' }
    } else if joins("a", "") {
        match () {
            () if joins("ア", "") => b'_',
            () if joins("1,", "") => b'1',
            () if joins("", "'") => HEBREW,
            () if joins("!\u{200d}", "") => RARE,
            () => b'a',
        }
    } else if joins("ア", "") {
        KATAKANA
    } else if joins("\u{1f1e6}", "") {
        RARE
    } else {
        match (joins("a", "a"), joins("1", "1")) {
            (true, true) => b'.',
            (true, false) => b':',
            (false, true) => b',',
            (false, false) => b'!',
        }
    };
    class.into()
}

/// The class of the character at `at`, with all letters as `a` and all digits as `1`.
#[inline(always)]
fn class_at(padded: &[u8], at: usize) -> u8 {
    match padded[at] {
        0x80.. => CLASSES.get(decode(padded, at).0, learn) as u8,
        byte => generalize(byte),
    }
}

#[inline(always)]
fn generalize(byte: u8) -> u8 {
    match byte {
        b'a'..=b'z' | b'A'..=b'Z' => b'a',
        b'0'..=b'9' => b'1',
        _ => byte,
    }
}

/// The hash of the token that stands for a line feed.
pub fn line_feed() -> u64 {
    hash::token(b"\n               ", 0, 1)
}

/// Reusable buffers.
#[derive(Default)]
pub struct Segments {
    padded: Vec<u8>,
    shape: Vec<u8>,
    rare: Vec<usize>,
}

impl Segments {
    /// Appends the hashes of `text`'s segments. Of white space, only each `kept_space` byte (a
    /// line feed, or a space in text that never has two in a row) gives a token.
    pub fn hash(&mut self, text: &[u8], kept_space: u8, out: &mut Vec<u64>) {
        let text = readable(text);
        self.padded.clear();
        self.padded.extend_from_slice(text.as_bytes());
        self.padded.resize(text.len().next_multiple_of(64) + PADDING, if kept_space == b' ' { b'\t' } else { b' ' });
        vectorized!(simd => self.prepare(simd));
        let mut done = 0;
        for index in 0..self.rare.len() {
            let at = self.rare[index];
            if at >= done {
                let start = text[..at].rfind('\n').map_or(0, |feed| feed + 1);
                done = text[at..].find('\n').map_or(text.len(), |feed| at + feed);
                self.reshape(start, &text[start..done]);
            }
        }
        vectorized!(simd => self.cut(simd, kept_space, out));
    }

    /// Fills the shape, and notes where its rules do not reach.
    #[inline(always)]
    fn prepare<S: Simd>(&mut self, simd: S) {
        let padded = &self.padded[..];
        self.rare.clear();
        self.shape.resize(LEAD + padded.len(), b' ');
        let shape = &mut self.shape[..];
        let mut beyond_ascii = padded.len()..0;
        for at in (0..padded.len()).step_by(64) {
            let block = load(simd, padded, at, b' ');
            let high = block.simd_ge(0x80);
            high.select(u8x64::splat(simd, b'a'), block).store_slice(&mut shape[LEAD + at..LEAD + at + 64]);
            if high.any_true() {
                beyond_ascii = beyond_ascii.start.min(at)..at + 64;
            }
        }
        for block in beyond_ascii.step_by(64) {
            for offset in bits(between(load(simd, padded, block, b' '), 0xc0, 0xff)) {
                let at = block + offset;
                let (code, length) = decode(padded, at);
                let (first, rest) = match CLASSES.get(code, learn) as u8 {
                    b'a' => continue,
                    b'!' => (b'!', CONTINUATION),
                    class => match in_context(class, code, shape[LEAD + at - 1], padded, at + length) {
                        Some(stand_in) => stand_in,
                        None => {
                            self.rare.push(at);
                            continue;
                        }
                    },
                };
                stand_in(shape, LEAD + at, length, first, rest);
            }
        }
    }

    /// Gives the line at `start` a shape that is cut exactly where the crate cuts it.
    fn reshape(&mut self, start: usize, line: &str) {
        for (offset, segment) in line.split_word_bound_indices() {
            let shape = &mut self.shape[LEAD + start + offset..][..segment.len()];
            if segment.chars().all(char::is_whitespace) {
                shape
                    .iter_mut()
                    .zip(segment.bytes())
                    .for_each(|(slot, byte)| *slot = if byte == b' ' { byte } else { b'\t' });
            } else {
                shape.fill(CONTINUATION);
                shape[0] = b'!';
            }
        }
    }

    #[inline(always)]
    fn cut<S: Simd>(&self, simd: S, kept_space: u8, out: &mut Vec<u64>) {
        let mut cutter = Cutter::default();
        let (mut last_letter, mut last_digit, mut last_word, mut last_kana) = (0, 0, 0, 0);
        for at in (0..self.padded.len() - 64).step_by(64) {
            let block = load(simd, &self.shape, LEAD + at, b' ');
            let next = generalize(self.shape[LEAD + at + 64]);
            let (letter, digit, glue) = (letters(block), between(block, b'0', b'9'), equal(block, GLUE));
            let either = equal(block, b'.') | equal(block, b'\'');
            let in_word = (either | equal(block, b':'))
                & (letter << 1 | last_letter)
                & (letter >> 1 | u64::from(next == b'a') << 63);
            let in_number = (either | equal(block, b',') | equal(block, b';'))
                & (digit << 1 | last_digit)
                & (digit >> 1 | u64::from(next == b'1') << 63);
            let word = letter | digit | glue | in_word | in_number;
            let kana = equal(block, KATAKANA) | glue;
            let joined = word & (word << 1 | last_word) | kana & (kana << 1 | last_kana) | equal(block, CONTINUATION);
            let inside = !(equal(block, b' ') | between(block, 9, 13)) | equal(block, kept_space);
            cutter.cut(&self.padded, at, inside & !joined, inside, out);
            (last_letter, last_digit, last_word, last_kana) = (letter >> 63, digit >> 63, word >> 63, kana >> 63);
        }
    }
}

/// The stand-in for a character whose neighbours matter: `before` is the shape's byte before it,
/// and `next` the position after it. None leaves its line to the crate.
#[inline(always)]
fn in_context(class: u8, code: u32, before: u8, padded: &[u8], next: usize) -> Option<(u8, u8)> {
    let before = generalize(before);
    match class {
        b' ' => Some((b'\t', b'\t')),
        b'1' | b'_' | KATAKANA => Some((class, class)),
        HEBREW => (!matches!(class_at(padded, next), b'\'' | b'"' | EXTEND)).then_some((b'a', b'a')),
        b'.' | b':' | b',' => match (before, class_at(padded, next)) {
            (_, EXTEND | RARE) => None,
            (b'a', b'a' | HEBREW) if class != b',' => Some((GLUE, GLUE)),
            (b'1', b'1') if class != b':' => Some((GLUE, GLUE)),
            _ => Some((b'!', CONTINUATION)),
        },
        // A zero-width joiner also ties a following pictograph on.
        EXTEND if code == 0x200d && matches!(class_at(padded, next), b'!') && padded[next] >= 0x80 => None,
        EXTEND => match before {
            b'a' | b'1' | b'_' | KATAKANA => Some((before, before)),
            b' ' | 9..=13 | b'.' | b'\'' | b':' | b',' | b';' => None,
            _ => Some((CONTINUATION, CONTINUATION)),
        },
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::super::scan::hash_of;
    use super::*;

    #[test]
    fn fast_path_equals_the_crate() {
        let common: Vec<char> =
            "abZ019 \n\r\t.,:;'\"_-!я’·，：٣アーｱ日ひא״ก\u{e31}\u{301}\u{93f}\u{ad}\u{200d}\u{200c}\u{fe0f}\
            \u{a0}\u{202f}\u{3000}\u{85}\u{2028}‿😀©ℹ🏻🇩🇪\0"
                .chars()
                .collect();
        let mut random = fastrand::Rng::with_seed(3);
        let (mut segments, mut hashes) = (Segments::default(), Vec::new());
        for round in 0..60_000 {
            let mut alphabet: Vec<char> =
                (0..random.usize(2..9)).map(|_| common[random.usize(..common.len())]).collect();
            alphabet.push(if round % 3 == 0 { random.char(..'\u{20000}') } else { 'a' });
            let length = random.usize(..if round % 8 == 0 { 150 } else { 8 });
            let text: String = (0..length).map(|_| alphabet[random.usize(..alphabet.len())]).collect();
            let expected: Vec<u64> = text
                .split_word_bounds()
                .filter_map(|segment| match segment {
                    "\n" | "\r\n" => Some(line_feed()),
                    _ => (!segment.chars().all(char::is_whitespace)).then(|| hash_of(segment)),
                })
                .collect();
            hashes.clear();
            segments.hash(text.as_bytes(), b'\n', &mut hashes);
            assert_eq!(hashes, expected, "{text:?}");
        }
    }
}
