//! The set of keys seen so far: 76 bits a key, in about 12 bytes.
//!
//! Twelve bits of a hash choose one of 4,096 regions and 64 more are stored there, by linear probing
//! over cache lines. Regions are grouped into segments, which grow one at a time and at different
//! sizes, so memory rises smoothly and only a small share is ever held twice.

use fearless_simd::prelude::*;
use fearless_simd::u64x8;

use super::hash::scale;
use super::lines::{Line, Lines};
use super::simd::{prefetch, vectorized};
use crate::error::{Result, fail};

pub const REGIONS: usize = 4096;
const SEGMENTS: usize = 16;
const PER_SEGMENT: usize = REGIONS / SEGMENTS;
/// How many keys ahead their lines are fetched.
const AHEAD: usize = 24;

/// The 76 bits of a hash that the set looks at.
#[derive(Clone, Copy)]
pub struct Key {
    /// Never zero, which marks a free slot.
    stored: u64,
    region: u16,
}

impl Key {
    #[inline(always)]
    pub fn new(hash: u128) -> Self {
        Self { stored: (hash as u64).max(1), region: (hash >> 116) as u16 }
    }
}

struct Segment {
    lines: Lines,
    /// Lines in each region.
    span: usize,
    counts: [u32; PER_SEGMENT],
    /// The most keys that a region may hold: seven of each line's eight.
    limit: u32,
}

impl Segment {
    fn new(span: usize) -> Result<Self> {
        let limit = u32::try_from(span * 7).unwrap_or(u32::MAX);
        Ok(Self { lines: Lines::zeroed(span * PER_SEGMENT)?, span, counts: [0; PER_SEGMENT], limit })
    }

    #[inline(always)]
    fn region(&mut self, region: usize) -> &mut [Line] {
        &mut self.lines[region * self.span..][..self.span]
    }
}

/// The line that holds `stored` or has room for it, the first free slot there, and whether it is
/// held. A region is never full, so the search ends.
#[inline(always)]
fn find<S: Simd>(simd: S, region: &[Line], stored: u64) -> (usize, usize, bool) {
    let mut index = scale(stored, region.len());
    loop {
        let line = u64x8::load_array_ref(simd, &region[index]);
        let (same, free) = (line.simd_eq(stored).to_bitmask(), line.simd_eq(0).to_bitmask());
        if same | free != 0 {
            return (index, (same | free).trailing_zeros() as usize % 8, same != 0);
        }
        index = if index + 1 == region.len() { 0 } else { index + 1 };
    }
}

/// Puts distinct keys into an empty region. `used` counts each line's slots, because reading a
/// line back as a vector just after storing into it would stall.
fn settle(region: &mut [Line], keys: &[u64], used: &mut Vec<u8>) {
    used.clear();
    used.resize(region.len(), 0);
    for &stored in keys {
        let mut index = scale(stored, region.len());
        while used[index] == 8 {
            index = if index + 1 == region.len() { 0 } else { index + 1 };
        }
        region[index][usize::from(used[index] % 8)] = stored;
        used[index] += 1;
    }
}

/// Replaces `keys` with those of a region, in slot order.
fn collect(region: &[Line], keys: &mut Vec<u64>) {
    keys.resize(region.len() * 8, 0);
    let mut count = 0;
    for &stored in region.as_flattened() {
        keys[count] = stored;
        count += usize::from(stored != 0);
    }
    keys.truncate(count);
}

pub struct SeenSet {
    segments: Vec<Segment>,
    max_bytes: u64,
}

impl SeenSet {
    /// An empty set that fails rather than grow past `max_bytes`.
    pub fn new(max_bytes: u64) -> Result<Self> {
        Ok(Self { segments: (0..SEGMENTS).map(|_| Segment::new(1)).collect::<Result<_>>()?, max_bytes })
    }

    pub fn keys(&self) -> u64 {
        self.segments.iter().flat_map(|segment| &segment.counts).map(|&count| u64::from(count)).sum()
    }

    pub fn bytes(&self) -> u64 {
        self.segments.iter().map(|segment| size_of_val(&*segment.lines) as u64).sum()
    }

    /// Adds the keys in order, and replaces `new` with whether each was new.
    pub fn insert(&mut self, keys: &[Key], new: &mut Vec<bool>) -> Result<()> {
        new.resize(keys.len(), false);
        vectorized!(simd => {
            for (index, (key, new)) in keys.iter().zip(new.iter_mut()).enumerate() {
                self.fetch_ahead(keys, index);
                let (number, region) = (usize::from(key.region) / PER_SEGMENT, usize::from(key.region) % PER_SEGMENT);
                let segment = &mut self.segments[number];
                let lines = segment.region(region);
                let (line, slot, held) = find(simd, lines, key.stored);
                // Stored either way: whether a key is new cannot be predicted.
                lines[line][slot] = key.stored;
                *new = !held;
                segment.counts[region] += u32::from(!held);
                let count = segment.counts[region];
                if count >= segment.limit {
                    self.grow(number, count as usize)?;
                }
            }
            Ok(())
        })
    }

    /// Replaces `new` with whether each key is absent.
    pub fn look_up(&self, keys: &[Key], new: &mut Vec<bool>) {
        new.resize(keys.len(), false);
        vectorized!(simd => {
            for (index, (key, new)) in keys.iter().zip(new.iter_mut()).enumerate() {
                self.fetch_ahead(keys, index);
                *new = !find(simd, self.region(key.region.into()), key.stored).2;
            }
        });
    }

    /// Replaces `keys` with the stored words of one region.
    pub fn export(&self, region: usize, keys: &mut Vec<u64>) {
        collect(self.region(region), keys);
    }

    /// Fills a region that is still empty with what [`Self::export`] gave.
    pub fn import(&mut self, region: usize, keys: &[u64]) -> Result<()> {
        let number = region / PER_SEGMENT;
        if keys.len() >= self.segments[number].limit as usize {
            self.grow(number, keys.len() + keys.len() / 16)?;
        }
        let segment = &mut self.segments[number];
        segment.counts[region % PER_SEGMENT] = keys.len() as u32;
        settle(segment.region(region % PER_SEGMENT), keys, &mut Vec::new());
        Ok(())
    }

    #[inline(always)]
    fn region(&self, region: usize) -> &[Line] {
        let segment = &self.segments[region / PER_SEGMENT];
        &segment.lines[region % PER_SEGMENT * segment.span..][..segment.span]
    }

    #[inline(always)]
    fn fetch_ahead(&self, keys: &[Key], index: usize) {
        if let Some(key) = keys.get(index + AHEAD) {
            let region = self.region(key.region.into());
            prefetch(&region[scale(key.stored, region.len())]);
        }
    }

    /// Gives a segment's regions room for more than `needed` keys.
    #[cold]
    fn grow(&mut self, number: usize, needed: usize) -> Result<()> {
        // Small segments double. Large ones grow by half, each through its own series of sizes.
        let mut span = 2;
        while span * 7 <= needed {
            span = if span < 64 {
                span * 2
            } else if span == 64 {
                96 + 3 * number
            } else {
                span + span / 2
            };
        }
        if self.bytes() + (span * PER_SEGMENT * size_of::<Line>()) as u64 > self.max_bytes {
            fail!(
                "the table of {} keys would outgrow --memory; give it more, or split the input with shard-fifo",
                self.keys()
            );
        }
        let old = &mut self.segments[number];
        let mut grown = Segment { counts: old.counts, ..Segment::new(span)? };
        let (mut keys, mut used) = (Vec::new(), Vec::new());
        for region in 0..PER_SEGMENT {
            collect(old.region(region), &mut keys);
            settle(grown.region(region), &keys, &mut used);
        }
        *old = grown;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equals_a_hash_set_through_growth_and_export() {
        let mut random = fastrand::Rng::with_seed(5);
        let hashes: Vec<u128> =
            (0..400_000).map(|_| xxhash_rust::xxh3::xxh3_128(&random.u32(..300_000).to_le_bytes())).collect();
        let keys: Vec<Key> = hashes.iter().map(|&hash| Key::new(hash)).collect();
        let (mut first, mut second) = (SeenSet::new(u64::MAX).unwrap(), SeenSet::new(u64::MAX).unwrap());
        let (mut early, mut late, mut stored) = (Vec::new(), Vec::new(), Vec::new());
        first.insert(&keys[..150_000], &mut early).unwrap();
        for region in 0..REGIONS {
            first.export(region, &mut stored);
            second.import(region, &stored).unwrap();
        }
        second.insert(&keys[150_000..], &mut late).unwrap();
        let mut model = std::collections::HashSet::new();
        assert!(early.into_iter().chain(late).eq(hashes.iter().map(|hash| model.insert(hash))));
        assert_eq!(second.keys(), model.len() as u64);
    }

    #[test]
    fn keys_that_differ_only_in_their_region_stay_apart() {
        let keys: Vec<Key> = (0..4096).map(|region| Key::new(region << 116 | 77)).collect();
        let mut new = Vec::new();
        SeenSet::new(u64::MAX).unwrap().insert(&keys, &mut new).unwrap();
        assert!(new.iter().all(|&new| new));
    }
}
