//! From a signature's minima to band keys and a sketch, and the odds that go with them.

use fearless_simd::prelude::*;
use fearless_simd::u32x16;

use super::hash::{fold, mix};
use super::simd::vectorized;

/// A sketch keeps two bits of each minimum, so this many fit in a word. For the room, more
/// minima of fewer bits give the better estimate.
pub const MINIMA_PER_WORD: usize = 32;

/// Similarities are whole thousandths. This one means identical sketches, and nothing else does.
pub const IDENTICAL: u16 = 1000;

/// Appends one key for each band of `rows` minima. Keys of different bands do not collide.
pub fn band_keys(minima: &[u32], bands: usize, rows: usize, out: &mut Vec<u64>) {
    out.extend(minima.chunks_exact(rows).take(bands).zip(0..).map(|(band, number)| {
        let (pairs, odd) = band.as_chunks::<2>();
        let pairs = pairs.iter().map(|pair| u64::from(pair[0]) << 32 | u64::from(pair[1]));
        pairs
            .chain(odd.iter().map(|&last| last.into()))
            .fold(mix(number), |key, pair| fold(key ^ pair, 0xe703_7ed1_a0b4_28db))
    }));
}

/// Appends the sketch of `minima`, whose number is a multiple of [`MINIMA_PER_WORD`]. A word
/// holds 32 first bits, then their second bits.
pub fn sketch(minima: &[u32], out: &mut Vec<u64>) {
    #[inline(always)]
    fn kernel<S: Simd>(simd: S, minima: &[u32], out: &mut Vec<u64>) {
        for group in minima.as_chunks::<MINIMA_PER_WORD>().0 {
            let mut word = 0;
            for half in [0, 16] {
                // A minimum's own top bits are mostly zero; a product's depend on all of it.
                let mixed = u32x16::from_slice(simd, &group[half..half + 16]) * 0x9e37_79b1;
                word |=
                    (mixed.simd_ge(1 << 31).to_bitmask() | (mixed + mixed).simd_ge(1 << 31).to_bitmask() << 32) << half;
            }
            out.push(word);
        }
    }
    vectorized!(simd => kernel(simd, minima, out));
}

/// How many minima two sketches differ in.
#[inline(always)]
pub fn differences(one: &[u64], other: &[u64]) -> usize {
    one.iter()
        .zip(other)
        .map(|(a, b)| a ^ b)
        .map(|bits| ((bits | bits >> 32) & 0xffff_ffff).count_ones() as usize)
        .sum()
}

/// The estimated similarity in thousandths. Two bits agree by chance a quarter of the time.
pub fn similarity(differences: usize, sketch_size: usize) -> u16 {
    IDENTICAL.saturating_sub((4000 * differences).div_ceil(3 * sketch_size) as u16)
}

/// The most differences at which the estimate still reaches `threshold`.
pub fn allowed_differences(threshold: f64, sketch_size: usize) -> usize {
    ((1.0 - threshold) * 0.75 * sketch_size as f64 + 1e-9) as usize
}

/// The chance that two documents of this similarity share a band key.
pub fn match_probability(similarity: f64, bands: usize, rows: usize) -> f64 {
    1.0 - (1.0 - similarity.powi(rows as i32)).powi(bands as i32)
}

/// The chance that the sketches of two documents of this similarity reach `threshold`.
pub fn pass_probability(similarity: f64, threshold: f64, sketch_size: usize) -> f64 {
    let differ = 0.75 * (1.0 - similarity);
    if differ == 0.0 {
        return 1.0;
    }
    let mut log_term = sketch_size as f64 * (1.0 - differ).ln();
    let mut total = 0.0;
    for count in 0..=allowed_differences(threshold, sketch_size) {
        total += log_term.exp();
        log_term += ((sketch_size - count) as f64 / (count + 1) as f64 * differ / (1.0 - differ)).ln();
    }
    total.min(1.0)
}

/// The similarity at which the match probability rises most steeply.
pub fn aim(bands: usize, rows: usize) -> f64 {
    (1.0 / bands as f64).powf(1.0 / rows as f64)
}

/// Bands and rows for a threshold, keeping whichever is given: as selective as can be while 92
/// in 100 pairs at the threshold still meet.
pub fn choose(threshold: f64, bands: Option<usize>, rows: Option<usize>) -> (usize, usize) {
    let finds = |bands, rows| match_probability(threshold, bands, rows) >= 0.92;
    let rows_for = |bands| (1..=32).rev().find(|&rows| finds(bands, rows)).unwrap_or(1);
    match (bands, rows) {
        (Some(bands), Some(rows)) => (bands, rows),
        (Some(bands), None) => (bands, rows_for(bands)),
        (None, Some(rows)) => ((16..512).find(|&bands| finds(bands, rows)).unwrap_or(512), rows),
        (None, None) => (16, rows_for(16)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_threshold_gives_sixteen_bands_of_eight() {
        assert_eq!(choose(0.8, None, None), (16, 8));
    }

    #[test]
    fn a_passing_pair_never_prints_below_its_threshold() {
        for (threshold, size) in [(0.8, 512), (0.5, 64), (0.95, 4096), (1.0, 512)] {
            let allowed = allowed_differences(threshold, size);
            assert!(f64::from(similarity(allowed, size)) >= threshold * 1000.0);
            assert!(f64::from(similarity(allowed + 1, size)) < threshold * 1000.0);
        }
    }
}
