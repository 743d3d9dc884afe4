//! A cache from texts to their BPE ranks. Keys are compared in full, so it never changes a result.

use super::scan::PADDING;
use crate::algo::hash;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Entry<const KEY: usize, const RANKS: usize> {
    /// The text, filled up with 0xFF, which is not UTF-8.
    key: [u64; KEY],
    ranks: [u32; RANKS],
    count: u32,
}

/// Holds texts of up to `8 * KEY` bytes and `RANKS` tokens. [`PADDING`] must follow each text.
pub struct Memo<const KEY: usize, const RANKS: usize>(Box<[Entry<KEY, RANKS>]>);

impl<const KEY: usize, const RANKS: usize> Default for Memo<KEY, RANKS> {
    fn default() -> Self {
        Self(vec![Entry { key: [u64::MAX; _], ranks: [0; _], count: 0 }; Self::ENTRIES].into())
    }
}

impl<const KEY: usize, const RANKS: usize> Memo<KEY, RANKS> {
    /// More than 2 MiB gained nothing on real text: what the hits saved, the waits for memory cost.
    const ENTRIES: usize = (2 << 20) / size_of::<Entry<KEY, RANKS>>();

    /// The key and entry of `padded[start..end]`, if it is short enough.
    #[inline(always)]
    fn locate(padded: &[u8], start: usize, end: usize) -> Option<([u64; KEY], usize)> {
        static FILL: [[u8; PADDING]; 2] = [[0; _], [0xff; _]];
        if end - start > 8 * KEY {
            return None;
        }
        let words = |bytes: &[u8]| {
            std::array::from_fn::<_, KEY, _>(|index| u64::from_le_bytes(bytes[..8 * KEY].as_chunks().0[index]))
        };
        let (text, fill) = (words(&padded[start..]), words(&FILL.as_flattened()[PADDING - (end - start)..]));
        let key: [u64; KEY] = std::array::from_fn(|index| text[index] | fill[index]);
        let digest = key.iter().fold(0, |digest: u64, word| digest.rotate_left(23).wrapping_add(*word));
        Some((key, hash::fold(digest, 0xa076_1d64_78bd_642f) as usize % Self::ENTRIES))
    }

    /// Appends the ranks of `padded[start..end]`, and tells whether they were known.
    #[inline(always)]
    pub fn recall(&self, padded: &[u8], start: usize, end: usize, ranks: &mut Vec<u32>) -> bool {
        let Some((key, index)) = Self::locate(padded, start, end) else { return false };
        let entry = &self.0[index];
        let known = entry.key == key;
        if known {
            // A copy of fixed size has no branch to miss.
            let length = ranks.len() + entry.count as usize;
            ranks.extend_from_slice(&entry.ranks);
            ranks.truncate(length);
        }
        known
    }

    /// Stores the ranks of `padded[start..end]` in place of some other text's, and tells whether they fit.
    #[inline(always)]
    pub fn remember(&mut self, padded: &[u8], start: usize, end: usize, ranks: &[u32]) -> bool {
        if ranks.len() > RANKS {
            return false;
        }
        let Some((key, index)) = Self::locate(padded, start, end) else { return false };
        let entry = &mut self.0[index];
        (entry.key, entry.count) = (key, ranks.len() as u32);
        entry.ranks[..ranks.len()].copy_from_slice(ranks);
        true
    }
}
