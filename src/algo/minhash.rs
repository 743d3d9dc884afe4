//! MinHash signatures.
//!
//! Each shingle first competes in one bin alone, which settles a long document at one step a
//! shingle. A bin that stays empty takes the minimum of a hash function of its own over all the
//! shingles. Either way its winner is a uniformly random shingle, so two documents agree in a bin
//! with probability equal to their Jaccard similarity, however short they are.

use fearless_simd::prelude::*;

use super::hash::mix;
use super::simd::vectorized;

const EMPTY: u32 = u32::MAX;

/// Bins that the kernel keeps in registers at once.
const TILE: usize = 64;

/// The hash functions of one recipe.
pub struct MinHasher {
    bins: usize,
    /// An odd multiplier a bin, filled up to whole tiles.
    multipliers: Vec<u32>,
}

/// One thread's buffers.
#[derive(Default)]
pub struct Minima {
    values: Vec<u32>,
    empty: Vec<u32>,
    multipliers: Vec<u32>,
    filled: Vec<u32>,
}

impl MinHasher {
    pub fn new(bins: usize, seed: u64) -> Self {
        let multipliers = (0..bins.next_multiple_of(TILE) as u64).map(|bin| mix(mix(seed) ^ bin) as u32 | 1).collect();
        Self { bins, multipliers }
    }

    /// The minimum in each bin, over at least one shingle.
    pub fn minima<'a>(&self, shingles: &[u64], scratch: &'a mut Minima) -> &'a [u32] {
        vectorized!(simd => self.kernel(simd, shingles, scratch));
        &scratch.values
    }

    #[inline(always)]
    fn kernel<S: Simd>(&self, simd: S, shingles: &[u64], scratch: &mut Minima) {
        let Minima { values, empty, multipliers, filled } = scratch;
        values.clear();
        values.resize(self.bins, EMPTY);
        for &shingle in shingles {
            let bin = &mut values[(((shingle >> 32) * self.bins as u64) >> 32) as usize];
            *bin = (*bin).min(shingle as u32);
        }
        filled.resize(self.multipliers.len(), 0);
        if shingles.len() < self.bins / 4 {
            // Most bins are empty, and picking them out would cost more than filling all.
            fill(simd, &self.multipliers, shingles, filled);
            for (value, &own) in values.iter_mut().zip(filled.iter()) {
                *value = if *value == EMPTY { own } else { *value };
            }
            return;
        }
        empty.resize(self.bins, 0);
        let mut count = 0;
        for (bin, &value) in values.iter().enumerate() {
            empty[count] = bin as u32;
            count += usize::from(value == EMPTY);
        }
        multipliers.clear();
        multipliers.extend(empty[..count].iter().map(|&bin| self.multipliers[bin as usize]));
        multipliers.resize(count.next_multiple_of(16), 1);
        fill(simd, multipliers, shingles, filled);
        for (&bin, &own) in empty[..count].iter().zip(filled.iter()) {
            values[bin as usize] = own;
        }
    }
}

/// For each multiplier, of which there is a multiple of 16, the least `multiplier * low + high`
/// over the two halves of the shingles.
#[inline(always)]
fn fill<S: Simd>(simd: S, multipliers: &[u32], shingles: &[u64], out: &mut [u32]) {
    #[inline(always)]
    fn tile<S: Simd, const N: usize>(simd: S, multipliers: &[u32], shingles: &[u64], out: &mut [u32]) {
        type Lanes<S> = fearless_simd::u32x16<S>;
        let mut factors = [Lanes::splat(simd, 0); N];
        for (factor, lanes) in factors.iter_mut().zip(multipliers.chunks_exact(16)) {
            *factor = Lanes::from_slice(simd, lanes);
        }
        let mut least = [Lanes::splat(simd, EMPTY); N];
        for &shingle in shingles {
            let (low, high) = (Lanes::splat(simd, shingle as u32), Lanes::splat(simd, (shingle >> 32) as u32));
            for index in 0..N {
                least[index] = least[index].min(factors[index] * low + high);
            }
        }
        for (least, lanes) in least.iter().zip(out.chunks_exact_mut(16)) {
            least.store_slice(lanes);
        }
    }
    for (multipliers, out) in multipliers.chunks(TILE).zip(out.chunks_mut(TILE)) {
        match multipliers.len() / 16 {
            1 => tile::<S, 1>(simd, multipliers, shingles, out),
            2 => tile::<S, 2>(simd, multipliers, shingles, out),
            3 => tile::<S, 3>(simd, multipliers, shingles, out),
            _ => tile::<S, 4>(simd, multipliers, shingles, out),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kernel_equals_the_definition() {
        let mut random = fastrand::Rng::with_seed(4);
        let mut scratch = Minima::default();
        for _ in 0..300 {
            let bins = random.usize(1..600);
            let hasher = MinHasher::new(bins, 9);
            let most = 2 << random.usize(..11);
            let shingles: Vec<u64> = (0..random.usize(1..most)).map(|_| random.u64(..)).collect();
            let expected = (0..bins).map(|bin| {
                let own = shingles.iter().filter(|&&shingle| ((shingle >> 32) * bins as u64) >> 32 == bin as u64);
                let any = |&shingle: &u64| {
                    hasher.multipliers[bin].wrapping_mul(shingle as u32).wrapping_add((shingle >> 32) as u32)
                };
                own.map(|&shingle| shingle as u32).min().or_else(|| shingles.iter().map(any).min())
            });
            assert!(hasher.minima(&shingles, &mut scratch).iter().copied().map(Some).eq(expected));
        }
    }
}
