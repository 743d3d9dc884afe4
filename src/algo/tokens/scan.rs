//! What the vector tokenizers share.
//!
//! Each works in two passes. The first visits only the characters beyond ASCII and writes an ASCII
//! stand-in of the same class over them, in a copy of the text called its *shape*. The second
//! finds tokens in the shape, 64 bytes at a time, by ASCII rules alone.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::algo::hash;

/// In a shape, a later byte of the character before it.
pub const CONTINUATION: u8 = 0x80;

/// Spaces after a text or shape, so that whole blocks can be loaded and the last token ends.
pub const PADDING: usize = 128;

/// Facts about characters, each worked out when it is first met: a full table would take longer to
/// build than a small input takes to run.
pub struct CharTable([AtomicU32; 0x11_0000]);

impl CharTable {
    pub const fn new() -> Self {
        Self([const { AtomicU32::new(0) }; 0x11_0000])
    }

    /// The facts for a code point. `learn` must never return zero.
    #[inline(always)]
    pub fn get(&self, code: u32, learn: fn(char) -> u32) -> u32 {
        #[cold]
        fn fill(slot: &AtomicU32, code: u32, learn: fn(char) -> u32) -> u32 {
            let facts = learn(char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER));
            slot.store(facts, Relaxed);
            facts
        }
        let slot = &self.0[code as usize];
        match slot.load(Relaxed) {
            0 => fill(slot, code, learn),
            facts => facts,
        }
    }
}

/// The code point and length of the multi-byte character at `at`, in valid UTF-8.
#[inline(always)]
pub fn decode(text: &[u8], at: usize) -> (u32, usize) {
    let lead = u32::from(text[at]);
    let tail = |index: usize| u32::from(text[at + index] & 0x3f);
    match lead {
        ..0xe0 => ((lead & 0x1f) << 6 | tail(1), 2),
        0xe0..0xf0 => ((lead & 0x0f) << 12 | tail(1) << 6 | tail(2), 3),
        _ => ((lead & 0x07) << 18 | tail(1) << 12 | tail(2) << 6 | tail(3), 4),
    }
}

/// Writes a stand-in over the `length` (2 to 4) bytes of a character.
#[inline(always)]
pub fn stand_in(shape: &mut [u8], at: usize, length: usize, first: u8, rest: u8) {
    let bytes = &mut shape[at..at + length];
    bytes[0] = first;
    bytes[1] = rest;
    bytes[length - 1] = rest;
    bytes[length / 2] = rest;
}

/// Turns the masks of successive blocks into token hashes.
pub struct Cutter {
    hashes: [u64; 64],
    /// The start of a token that runs on past the last block.
    open: Option<usize>,
}

impl Default for Cutter {
    fn default() -> Self {
        Self { hashes: [0; 64], open: None }
    }
}

impl Cutter {
    /// Hashes the tokens that end in the block at `at`. `inside` marks the bytes of tokens, and
    /// `starts` their first bytes.
    #[inline(always)]
    pub fn cut(&mut self, padded: &[u8], at: usize, mut starts: u64, inside: u64, out: &mut Vec<u64>) {
        let mut ends = (inside << 1 | u64::from(self.open.is_some())) & (starts | !inside);
        let next = |mask: &mut u64| {
            let position = at + mask.trailing_zeros() as usize;
            *mask &= mask.wrapping_sub(1);
            position
        };
        if ends != 0 {
            // A plain loop into a local array: `extend` would be compiled apart from the kernel,
            // without its instruction set.
            let (mut count, mut start) = (0, self.open.take().unwrap_or_else(|| next(&mut starts)));
            loop {
                self.hashes[count % 64] = hash::token(padded, start, next(&mut ends));
                count += 1;
                if ends == 0 {
                    break;
                }
                start = next(&mut starts);
            }
            // Likewise a copy of one size, which is nearly always enough, saves a branch.
            let length = out.len() + count;
            out.extend_from_slice(&self.hashes[..24]);
            if count > 24 {
                out.extend_from_slice(&self.hashes[24..count]);
            }
            out.truncate(length);
        }
        if starts != 0 {
            self.open = Some(next(&mut starts));
        }
    }
}

/// Valid UTF-8 that keeps apart what `text` keeps apart: each stray byte becomes a letter of its
/// own. U+FFFD would make all texts in a legacy encoding look alike.
pub fn repair(text: &[u8]) -> String {
    const CASELESS_LETTERS: u32 = 0x1400;
    let mut repaired = String::with_capacity(text.len());
    for chunk in text.utf8_chunks() {
        repaired.push_str(chunk.valid());
        repaired.extend(chunk.invalid().iter().filter_map(|&byte| char::from_u32(CASELESS_LETTERS + u32::from(byte))));
    }
    repaired
}

/// `text` as a string, repaired if it has to be.
pub fn readable(text: &[u8]) -> std::borrow::Cow<'_, str> {
    simdutf8::basic::from_utf8(text).map_or_else(|_| repair(text).into(), Into::into)
}

/// The hash that the tokenizers give a token.
#[cfg(test)]
pub fn hash_of(token: &str) -> u64 {
    hash::token(&[token.as_bytes(), &[0; hash::TOKEN_PADDING]].concat(), 0, token.len())
}
