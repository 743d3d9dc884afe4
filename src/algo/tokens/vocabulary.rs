//! A BPE vocabulary, read in place from the table that build.rs writes with these same functions.
//!
//! A table is little-endian and has four parts:
//! 1. the ranks of tokens of one or two bytes, by [`short_index`];
//! 2. a [`slot`] for each longer token, probed linearly from where [`locate`] says, zero if free;
//! 3. a [`joint_bit`] for each place inside a token where a wide character starts;
//! 4. the bytes of the longer tokens.

use crate::algo::hash;

const RANK_BITS: u32 = 17;
const OFFSET_BITS: u32 = 20;
/// Above every rank.
pub const NO_TOKEN: u32 = (1 << RANK_BITS) - 1;
pub const SHORT_TOKENS: usize = 256 + 256 * 256;
pub const SLOTS: usize = 1 << 18;
pub const JOINT_BITS: usize = 1 << 17;
/// The least first byte of a *wide* character, one of three or four bytes.
pub const WIDE_LEAD: u8 = 0xe0;

#[inline(always)]
pub fn short_index(token: &[u8]) -> Option<usize> {
    match *token {
        [only] => Some(only.into()),
        [first, second] => Some(256 + usize::from(u16::from_be_bytes([first, second]))),
        _ => None,
    }
}

/// The first slot to try for `padded[start..end]`, and its label: its length and more of its hash.
#[inline(always)]
pub fn locate(padded: &[u8], start: usize, end: usize) -> (usize, u64) {
    let hash = hash::mix(hash::token(padded, start, end));
    (hash::scale(hash, SLOTS), ((end - start) as u64) << 16 | hash & 0xffff)
}

#[allow(dead_code, reason = "build.rs writes the slots")]
pub fn slot(label: u64, offset: usize, rank: u32) -> u64 {
    assert!(offset >> OFFSET_BITS == 0, "the vocabulary has outgrown its table");
    (label << OFFSET_BITS | offset as u64) << RANK_BITS | u64::from(rank)
}

/// The bit for a place in a token, from the one or two bytes that the token has on each side of it.
#[inline(always)]
pub fn joint_bit(before: &[u8], after: &[u8]) -> usize {
    let key = before.iter().chain(after).fold(before.len() as u64, |key, &byte| key << 8 | u64::from(byte));
    hash::scale(key.wrapping_mul(0x9e37_79b9_7f4a_7c15), JOINT_BITS)
}

pub struct Vocabulary {
    short: &'static [[u8; 4]],
    slots: &'static [[u8; 8]],
    joints: &'static [u8],
    spellings: &'static [u8],
}

impl Vocabulary {
    pub const fn new(table: &'static [u8]) -> Self {
        let (short, rest) = table.split_at(4 * SHORT_TOKENS);
        let (slots, rest) = rest.split_at(8 * SLOTS);
        let (joints, spellings) = rest.split_at(JOINT_BITS / 8);
        Self { short: short.as_chunks().0, slots: slots.as_chunks().0, joints, spellings }
    }

    /// The rank of `padded[start..end]`, or [`NO_TOKEN`]. The padding is that of [`hash::token`].
    #[inline(always)]
    pub fn rank(&self, padded: &[u8], start: usize, end: usize) -> u32 {
        let token = &padded[start..end];
        if let Some(index) = short_index(token) {
            return u32::from_le_bytes(self.short[index]);
        }
        let (mut index, label) = locate(padded, start, end);
        loop {
            let slot = u64::from_le_bytes(self.slots[index]);
            if slot == 0 {
                return NO_TOKEN;
            }
            let offset = (slot >> RANK_BITS) as usize % (1 << OFFSET_BITS);
            if slot >> (RANK_BITS + OFFSET_BITS) == label && self.spellings[offset..].starts_with(token) {
                return slot as u32 & NO_TOKEN;
            }
            index = (index + 1) % SLOTS;
        }
    }

    /// Whether a token might reach across the start of the wide character at `at`, which is not
    /// the first. Where none can, the two sides merge independently.
    #[inline(always)]
    pub fn may_span(&self, text: &[u8], at: usize) -> bool {
        let (before, after) = ([text[at.saturating_sub(2)], text[at - 1]], [text[at], text[at + 1]]);
        let known = |before: &[u8], after: &[u8]| {
            let bit = joint_bit(before, after);
            self.joints[bit / 8] >> (bit % 8) & 1 != 0
        };
        known(&before, &after)
            | known(&before[1..], &after)
            | known(&before, &after[..1])
            | known(&before[1..], &after[..1])
    }
}
