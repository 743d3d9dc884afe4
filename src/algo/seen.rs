//! The set of keys seen so far: 76 bits a key, in about 12 bytes.
//!
//! Twelve bits of a hash choose one of 4,096 regions and 64 more are stored there, by linear probing
//! over cache lines. Regions are grouped into segments, which grow one at a time and at different
//! sizes, so memory rises smoothly and only a small share is ever held twice.

use std::ops::Range;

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
const AHEAD: usize = 16;

/// The 76 bits of a hash that the set looks at, and the place for the answer about it.
#[derive(Clone, Copy)]
struct Key {
    /// Never zero, which marks a free slot.
    stored: u64,
    region: u16,
    answer: u32,
}

/// Keys to ask about, filed by slice, and for each in the order they were added whether it was new.
#[derive(Default)]
pub struct Queries {
    keys: [Vec<Key>; SEGMENTS],
    pub new: Vec<bool>,
}

impl Queries {
    pub fn clear(&mut self) {
        self.keys.iter_mut().for_each(Vec::clear);
        self.new.clear();
    }

    /// Adds a hash; or None, which is always new.
    #[inline(always)]
    pub fn push(&mut self, hash: Option<u128>) {
        if let Some(hash) = hash {
            let key = Key { stored: (hash as u64).max(1), region: (hash >> 116) as u16, answer: self.new.len() as u32 };
            self.keys[usize::from(key.region) / PER_SEGMENT].push(key);
        }
        self.new.push(true);
    }
}

struct Segment {
    number: usize,
    lines: Lines,
    /// Lines in each region.
    span: usize,
    counts: [u32; PER_SEGMENT],
    max_bytes: u64,
}

impl Segment {
    fn new(number: usize, span: usize, max_bytes: u64) -> Result<Self> {
        Ok(Self { number, lines: Lines::zeroed(span * PER_SEGMENT)?, span, counts: [0; PER_SEGMENT], max_bytes })
    }

    /// A region must hold fewer keys than this: seven of each line's eight.
    fn limit(&self) -> usize {
        self.span * 7
    }

    #[inline(always)]
    fn region(&self, region: usize) -> Range<usize> {
        region % PER_SEGMENT * self.span..(region % PER_SEGMENT + 1) * self.span
    }

    #[inline(always)]
    fn fetch(&self, key: Option<&Key>) {
        if let Some(key) = key {
            let line = self.region(key.region.into()).start + scale(key.stored, self.span);
            prefetch(&self.lines[line]);
            prefetch(&self.lines[(line + 1).min(self.span * PER_SEGMENT - 1)]);
        }
    }

    #[inline(always)]
    fn insert<S: Simd>(&mut self, simd: S, keys: &[Key], new: &mut [bool]) -> Result<()> {
        (0..AHEAD).for_each(|index| self.fetch(keys.get(index)));
        for (index, key) in keys.iter().enumerate() {
            self.fetch(keys.get(index + AHEAD));
            let region = self.region(key.region.into());
            let lines = &mut self.lines[region];
            let (line, slot, held) = find(simd, lines, key.stored);
            // Stored either way: whether a key is new cannot be predicted.
            lines[line][slot] = key.stored;
            new[key.answer as usize] = !held;
            let count = &mut self.counts[usize::from(key.region) % PER_SEGMENT];
            *count += u32::from(!held);
            let count = *count as usize;
            if count >= self.limit() {
                self.grow(count)?;
            }
        }
        Ok(())
    }

    /// Gives the regions room for more than `needed` keys.
    #[cold]
    fn grow(&mut self, needed: usize) -> Result<()> {
        // Small segments double. Large ones grow by half, each through its own series of sizes.
        let mut span = 2;
        while span * 7 <= needed {
            span = match span {
                ..64 => span * 2,
                64 => 96 + 3 * self.number,
                _ => span + span / 2,
            };
        }
        // Judged by this segment alone, so that threads cannot change the answer.
        if (span * REGIONS * size_of::<Line>()) as u64 > self.max_bytes {
            fail!(
                "a table of about {} keys would outgrow --memory; give it more, or split the input with shard-fifo",
                needed * REGIONS
            );
        }
        let mut grown = Self { counts: self.counts, ..Self::new(self.number, span, self.max_bytes)? };
        let (mut keys, mut used) = (Vec::new(), Vec::new());
        for region in 0..PER_SEGMENT {
            collect(&self.lines[self.region(region)], &mut keys);
            let lines = grown.region(region);
            settle(&mut grown.lines[lines], &keys, &mut used);
        }
        *self = grown;
        Ok(())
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
}

/// Some of a set's segments. Different slices can be added to at once.
pub struct Slice<'a>(&'a mut [Segment]);

impl Slice<'_> {
    /// Adds the keys that fall in this slice, in order, and notes whether each was new.
    pub fn insert(&mut self, Queries { keys, new }: &mut Queries) -> Result<()> {
        self.0.iter_mut().try_for_each(|segment| vectorized!(simd => segment.insert(simd, &keys[segment.number], new)))
    }
}

impl SeenSet {
    /// An empty set that fails rather than grow past `max_bytes`.
    pub fn new(max_bytes: u64) -> Result<Self> {
        Ok(Self { segments: (0..SEGMENTS).map(|number| Segment::new(number, 1, max_bytes)).collect::<Result<_>>()? })
    }

    pub fn keys(&self) -> u64 {
        self.segments.iter().flat_map(|segment| &segment.counts).map(|&count| u64::from(count)).sum()
    }

    pub fn bytes(&self) -> u64 {
        self.segments.iter().map(|segment| size_of_val(&*segment.lines) as u64).sum()
    }

    /// Cuts the set into at most `count` slices.
    pub fn slices(&mut self, count: usize) -> impl Iterator<Item = Slice<'_>> {
        self.segments.chunks_mut(SEGMENTS.div_ceil(count)).map(Slice)
    }

    /// Notes whether each key is absent.
    pub fn look_up(&self, Queries { keys, new }: &mut Queries) {
        vectorized!(simd => {
            for (segment, keys) in self.segments.iter().zip(keys.iter()) {
                for (index, key) in keys.iter().enumerate() {
                    segment.fetch(keys.get(index + AHEAD));
                    new[key.answer as usize] = !find(simd, &segment.lines[segment.region(key.region.into())], key.stored).2;
                }
            }
        });
    }

    /// Replaces `keys` with the stored words of one region.
    pub fn export(&self, region: usize, keys: &mut Vec<u64>) {
        let segment = &self.segments[region / PER_SEGMENT];
        collect(&segment.lines[segment.region(region)], keys);
    }

    /// Fills a region that is still empty with what [`Self::export`] gave.
    pub fn import(&mut self, region: usize, keys: &[u64]) -> Result<()> {
        let segment = &mut self.segments[region / PER_SEGMENT];
        if keys.len() >= segment.limit() {
            segment.grow(keys.len() + keys.len() / 16)?;
        }
        segment.counts[region % PER_SEGMENT] = keys.len() as u32;
        let lines = segment.region(region);
        settle(&mut segment.lines[lines], keys, &mut Vec::new());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn insert(set: &mut SeenSet, hashes: &[u128]) -> Vec<bool> {
        let mut queries = Queries::default();
        hashes.iter().for_each(|&hash| queries.push(Some(hash)));
        set.slices(3).for_each(|mut slice| slice.insert(&mut queries).unwrap());
        queries.new
    }

    #[test]
    fn equals_a_hash_set_through_growth_and_export() {
        let mut random = fastrand::Rng::with_seed(5);
        let hashes: Vec<u128> =
            (0..400_000).map(|_| xxhash_rust::xxh3::xxh3_128(&random.u32(..300_000).to_le_bytes())).collect();
        let (mut first, mut second) = (SeenSet::new(u64::MAX).unwrap(), SeenSet::new(u64::MAX).unwrap());
        let (early, mut stored) = (insert(&mut first, &hashes[..150_000]), Vec::new());
        for region in 0..REGIONS {
            first.export(region, &mut stored);
            second.import(region, &stored).unwrap();
        }
        let late = insert(&mut second, &hashes[150_000..]);
        let mut model = std::collections::HashSet::new();
        assert!(early.into_iter().chain(late).eq(hashes.iter().map(|hash| model.insert(hash))));
        assert_eq!(second.keys(), model.len() as u64);
    }

    #[test]
    fn keys_that_differ_only_in_their_region_stay_apart() {
        let hashes: Vec<u128> = (0..4096).map(|region| region << 116 | 77).collect();
        assert!(!insert(&mut SeenSet::new(u64::MAX).unwrap(), &hashes).contains(&false));
    }
}
