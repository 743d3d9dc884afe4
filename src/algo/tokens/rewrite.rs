//! Editing a copy of a text in place, for the tokenizers that simplify it first.
//!
//! Characters beyond ASCII are replaced one by one, from a table. What is left to do then depends on
//! ASCII alone, and is done 64 bytes at a time.

use fearless_simd::prelude::*;
use fearless_simd::{mask8x64, u8x64};

use super::scan::{CharTable, PADDING, decode};
use crate::algo::simd::{between, bits, equal, load, vectorized};

// A character's fate is one of these, or REPLACED with another character in the low 21 bits.
const STAYS: u32 = 1;
const GOES: u32 = 2;
/// It cannot be rewritten in its place.
pub const UNFIT: u32 = 3;
const REPLACED: u32 = 1 << 21;

/// Fills the room that a shorter replacement leaves. It is not UTF-8.
const GAP: u8 = 0xff;

/// The fate of a character that is to become `replacement`.
pub fn fate(c: char, replacement: &str) -> u32 {
    let mut chars = replacement.chars();
    match (chars.next(), chars.next()) {
        (None, _) => GOES,
        (Some(new), None) if new == c => STAYS,
        (Some(new), None) if new.len_utf8() <= c.len_utf8() => REPLACED | u32::from(new),
        _ => UNFIT,
    }
}

/// One bit for each ASCII punctuation mark.
#[inline(always)]
pub fn punctuation<S: Simd>(block: u8x64<S>) -> u64 {
    between(block, b'!', b'/') | between(block, b':', b'@') | between(block, b'[', b'`') | between(block, b'{', b'~')
}

/// `block` with `byte` wherever `mask` has a bit.
#[inline(always)]
pub fn overwrite<S: Simd>(simd: S, block: u8x64<S>, mask: u64, byte: u8) -> u8x64<S> {
    mask8x64::from_bitmask(simd, mask).select(u8x64::splat(simd, byte), block)
}

/// A reusable buffer that holds valid UTF-8 and then at least [`PADDING`] spaces.
#[derive(Default)]
pub struct Rewritten {
    padded: Vec<u8>,
    length: usize,
}

impl Rewritten {
    pub fn text(&self) -> &[u8] {
        &self.padded[..self.length]
    }

    pub fn padded(&self) -> &[u8] {
        &self.padded
    }

    /// Copies `text`, with ASCII in lower case and every other character given its [`fate`].
    /// Tells whether that worked for all; the unfit ones stay.
    pub fn fill(&mut self, text: &str, fates: &CharTable, learn: fn(char) -> u32) -> bool {
        vectorized!(simd => self.fill_with(simd, text.as_bytes(), fates, learn))
    }

    #[inline(always)]
    fn fill_with<S: Simd>(&mut self, simd: S, text: &[u8], fates: &CharTable, learn: fn(char) -> u32) -> bool {
        self.padded.resize(text.len() + PADDING, b' ');
        let padded = &mut self.padded[..];
        let mut beyond_ascii = text.len()..0;
        for at in (0..text.len()).step_by(64) {
            let block = load(simd, text, at, b' ');
            (block - b'A').simd_le(25).select(block | 0x20, block).store_slice(&mut padded[at..at + 64]);
            if block.simd_ge(0x80).any_true() {
                beyond_ascii = beyond_ascii.start.min(at)..at + 64;
            }
        }
        let (mut fit, mut gaps) = (true, false);
        for block in beyond_ascii.step_by(64) {
            for offset in bits(between(load(simd, text, block, b' '), 0xc0, 0xff)) {
                let at = block + offset;
                let (code, length) = decode(text, at);
                match fates.get(code, learn) {
                    STAYS => {}
                    UNFIT => fit = false,
                    fate => {
                        let room = &mut padded[at..at + length];
                        let new = fate.checked_sub(REPLACED).and_then(char::from_u32);
                        let used = new.map_or(0, |new| new.encode_utf8(room).len());
                        if used < length {
                            room[used..].fill(GAP);
                            gaps = true;
                        }
                    }
                }
            }
        }
        self.truncate(text.len());
        if gaps {
            self.edit(
                simd,
                #[inline(always)]
                |block, _| (block, !equal(block, GAP)),
            );
        }
        fit
    }

    /// Gives `rule` each block in turn, with the byte after it. It returns the block's new bytes,
    /// and a mask of those to keep.
    #[inline(always)]
    pub fn edit<S: Simd>(&mut self, simd: S, mut rule: impl FnMut(u8x64<S>, u8) -> (u8x64<S>, u64)) {
        let (padded, mut kept) = (&mut self.padded[..], 0);
        for at in (0..self.length).step_by(64) {
            let (block, keep) = rule(load(simd, padded, at, b' '), padded[at + 64]);
            let keep = keep & u64::MAX >> (at + 64).saturating_sub(self.length);
            block.compress(mask8x64::from_bitmask(simd, keep)).store_slice(&mut padded[kept..kept + 64]);
            kept += keep.count_ones() as usize;
        }
        self.truncate(kept);
    }

    #[inline(always)]
    pub fn truncate(&mut self, length: usize) {
        self.length = length;
        self.padded.truncate(length + PADDING);
        self.padded[length..].fill(b' ');
    }
}

/// A random text over a few characters, most of which some rule treats specially.
#[cfg(test)]
pub fn sample(random: &mut fastrand::Rng) -> String {
    let special: Vec<char> = "aeZs019   \n\r\t\x0b\x1c\0\x7f.,'_+@[`{~/:яЙéÉİȺẞ\u{212a}Σς’—…≠€½٣０，日本的がア한ো😀\
        \u{301}\u{e31}\u{200d}\u{85}\u{a0}\u{2028}\u{3000}\u{10400}"
        .chars()
        .collect();
    let mut alphabet: Vec<char> = (0..random.usize(1..9)).map(|_| special[random.usize(..special.len())]).collect();
    if random.bool() {
        let limit = ['\u{80}', '\u{3100}', '\u{20000}'][random.usize(..3)];
        alphabet.push(random.char(..limit));
    }
    let longest = if random.u8(..4) == 0 { 200 } else { 10 };
    (0..random.usize(..longest)).map(|_| alphabet[random.usize(..alphabet.len())]).collect()
}
