//! A Bloom filter that cannot overfill.
//!
//! It is a series of layers. A hash sets one bit in each word of one cache line of the newest (of a
//! few lines, at very low rates). A layer that has reached its capacity is closed and a larger one
//! begun, and the layers' false-positive rates add up to less than the filter's. Sizes come from
//! the four basic float operations alone, which give the same result on every CPU.

use fearless_simd::prelude::*;
use fearless_simd::u64x8;

use super::hash::{fold, mix, scale};
use super::lines::{Line, Lines};
use super::simd::{prefetch, vectorized};
use crate::error::{Result, fail};

pub const MIN_RATE: f64 = 1e-15;
pub const MAX_RATE: f64 = 0.5;
pub const MAX_CAPACITY: u64 = 1 << 50;
const MAX_PROBES: u64 = 16;

/// How many hashes ahead their lines are fetched.
pub const AHEAD: usize = 32;

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub lines: usize,
    /// Lines that one hash touches.
    pub probes: u64,
    pub capacity: u64,
}

/// The chance that a probe finds its eight bits set, where a line has had `load` probes on average.
fn line_rate(load: f64) -> f64 {
    let (mut weight, mut weights, mut sum, mut clear) = (1.0, 0.0, 0.0, 1.0);
    for probes in 1..600 {
        let two = (1.0 - clear) * (1.0 - clear);
        sum += weight * (two * two) * (two * two);
        weights += weight;
        weight *= load / f64::from(probes);
        clear *= 63.0 / 64.0;
    }
    sum / weights
}

impl Shape {
    /// Layer `number`, for `capacity` hashes, of a filter with the overall `rate`. The first layer
    /// gets 70% of the rate, so that a filter of the right size is small; later ones share the rest.
    pub fn new(rate: f64, number: usize, capacity: u64) -> Self {
        let rate = rate * if number == 0 { 0.7 } else { 0.25 / (number * (number + 1)) as f64 };
        let lines_per_hash = |probes: u64| {
            let (mut low, mut high) = (1e-3, 256.0);
            for _ in 0..24 {
                let load = (low + high) / 2.0;
                let one = line_rate(load);
                if (0..probes).fold(1.0, |all, _| all * one) <= rate { low = load } else { high = load }
            }
            probes as f64 / low
        };
        // A further probe is a further cache miss, which only a tenth less memory is worth.
        let probes = (1..MAX_PROBES)
            .find(|&probes| lines_per_hash(probes) <= 1.1 * lines_per_hash(probes + 1))
            .unwrap_or(MAX_PROBES);
        Self { lines: (capacity as f64 * lines_per_hash(probes)) as usize + 1, probes, capacity }
    }

    pub fn is_sound(&self) -> bool {
        self.lines > 0
            && (1..=MAX_PROBES).contains(&self.probes)
            && self.capacity > 0
            && self.capacity / 256 <= self.lines as u64
    }

    pub fn bytes(&self) -> u64 {
        (self.lines as u64).saturating_mul(size_of::<Line>() as u64)
    }
}

pub struct Layer {
    pub shape: Shape,
    pub count: u64,
    pub lines: Lines,
}

/// The line and the bits of one probe.
#[inline(always)]
fn probe<S: Simd>(simd: S, hash: u64, lines: usize) -> (usize, u64x8<S>) {
    let choices = u64x8::splat(simd, fold(hash, 0x8ebc_6af0_9c88_c6e3));
    let shifts = u64x8::load_array(simd, [0, 8, 16, 24, 32, 40, 48, 56]);
    (scale(hash, lines), u64x8::splat(simd, 1) << ((choices >> shifts) & 63))
}

impl Layer {
    #[inline(always)]
    fn contains<S: Simd>(&self, simd: S, mut hash: u64) -> bool {
        let lines = &*self.lines;
        let mut left = self.shape.probes;
        loop {
            let (line, bits) = probe(simd, hash, lines.len());
            let set = (u64x8::load_array_ref(simd, &lines[line]) & bits).simd_eq(bits).all_true();
            left -= 1;
            if left == 0 || !set {
                return set;
            }
            hash = mix(hash);
        }
    }

    /// Sets a hash's bits, and tells whether any was clear.
    #[inline(always)]
    fn insert<S: Simd>(&mut self, simd: S, mut hash: u64) -> bool {
        let lines = &mut *self.lines;
        let (mut left, mut new) = (self.shape.probes, false);
        loop {
            let (line, bits) = probe(simd, hash, lines.len());
            let old = u64x8::load_array_ref(simd, &lines[line]);
            new |= !(old & bits).simd_eq(bits).all_true();
            (old | bits).store_array(&mut lines[line]);
            left -= 1;
            if left == 0 {
                return new;
            }
            hash = mix(hash);
        }
    }
}

pub struct Filter {
    rate: f64,
    layers: Vec<Layer>,
    max_bytes: u64,
}

impl Filter {
    /// A filter whose first layer takes `capacity` hashes. It fails rather than grow past `max_bytes`.
    pub fn new(rate: f64, capacity: u64, max_bytes: u64) -> Result<Self> {
        let mut filter = Self { rate, layers: Vec::new(), max_bytes };
        filter.add_layer(Shape::new(rate, 0, capacity))?;
        Ok(filter)
    }

    /// A filter to load layers into, if the rate is in range.
    pub fn without_layers(rate: f64, max_bytes: u64) -> Option<Self> {
        (MIN_RATE..=MAX_RATE).contains(&rate).then(|| Self { rate, layers: Vec::new(), max_bytes })
    }

    pub fn add_layer(&mut self, shape: Shape) -> Result<&mut Layer> {
        let needed = self.bytes().saturating_add(shape.bytes());
        if needed > self.max_bytes {
            fail!(
                "the filter needs {needed} bytes, and --memory allows {}; give it more, or a higher --fp-rate",
                self.max_bytes
            );
        }
        Ok(self.layers.push_mut(Layer { shape, count: 0, lines: Lines::zeroed(shape.lines)? }))
    }

    pub fn rate(&self) -> f64 {
        self.rate
    }

    pub fn layers(&self) -> &[Layer] {
        &self.layers
    }

    pub fn bytes(&self) -> u64 {
        self.layers.iter().map(|layer| layer.shape.bytes()).sum()
    }

    /// Sets `hits[i]` to whether `hashes[i]` is held. `hashes` may run on past `hits`, with what
    /// will be asked next, so that it is on its way from memory by then.
    pub fn look_up(&self, hashes: &[u64], hits: &mut [bool]) {
        hits.fill(false);
        vectorized!(simd => {
            for layer in &self.layers {
                let lines = &*layer.lines;
                for (index, (hit, &hash)) in hits.iter_mut().zip(hashes).enumerate() {
                    if let Some(&later) = hashes.get(index + AHEAD) {
                        prefetch(&lines[scale(later, lines.len())]);
                    }
                    *hit |= layer.contains(simd, hash);
                }
            }
        });
    }

    /// Adds the hashes that are not known to be held.
    pub fn insert(&mut self, mut hashes: &[u64], mut held: &[bool]) -> Result<()> {
        while !hashes.is_empty() {
            let Some(layer) = self.layers.last_mut().filter(|layer| layer.count < layer.shape.capacity) else {
                self.grow()?;
                continue;
            };
            let room = (layer.shape.capacity - layer.count).min(hashes.len() as u64) as usize;
            let added = vectorized!(simd => {
                let mut added = 0;
                for (&hash, &held) in hashes[..room].iter().zip(held) {
                    added += u64::from(!held && layer.insert(simd, hash));
                }
                added
            });
            layer.count += added;
            (hashes, held) = (&hashes[room..], &held[room..]);
        }
        Ok(())
    }

    /// Every layer costs each look-up a cache miss, so the filter quadruples while that is cheap,
    /// and doubles from a billion hashes on.
    #[cold]
    fn grow(&mut self) -> Result<()> {
        let total: u64 = self.layers.iter().map(|layer| layer.shape.capacity).sum();
        let capacity = if total < 1 << 30 { (3 * total).max(1 << 20) } else { total };
        self.add_layer(Shape::new(self.rate, self.layers.len(), capacity)).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_of_the_right_size_is_near_the_classic_size() {
        for rate in [0.05, 0.01, 1e-3, 1e-4, 1e-6, 1e-9, 1e-12] {
            let classic = -1e9 * f64::ln(rate) / std::f64::consts::LN_2.powi(2) / 8.0;
            let ratio = Shape::new(rate, 0, 1_000_000_000).bytes() as f64 / classic;
            assert!(ratio <= 1.3, "{rate}: {ratio}");
        }
    }

    #[test]
    fn the_rate_holds_at_any_overfill() {
        for (rate, capacity) in [(0.01, 2_000_000), (0.01, 200_000), (0.01, 2_000), (1e-4, 2_000_000), (1e-4, 2_000)] {
            let hashes: Vec<u64> = (0..4_000_000).map(mix).collect();
            let mut filter = Filter::new(rate, capacity, u64::MAX).unwrap();
            filter.insert(&hashes[..2_000_000], &vec![false; 2_000_000]).unwrap();
            let mut hits = vec![false; hashes.len()];
            filter.look_up(&hashes, &mut hits);
            assert!(hits[..2_000_000].iter().all(|&hit| hit));
            let measured = hits[2_000_000..].iter().filter(|&&hit| hit).count() as f64 / 2e6;
            assert!(measured <= rate, "{rate} at {capacity}: {measured}");
        }
    }
}
