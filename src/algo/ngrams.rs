//! Hashes of runs of tokens, at a cost that does not depend on their length.

use super::hash::fold;

/// The longest n-gram that may be asked for. A polynomial modulo 2^64 weakens on longer ones.
pub const MAX_SIZE: usize = 256;

const BASE: u64 = 0x9e37_79b9_7f4a_7c15;

/// Hashes the n-grams of one size.
#[derive(Clone, Copy)]
pub struct Ngrams {
    size: usize,
    /// `BASE` to the power `size`: the weight of the token that leaves the window.
    leaving: u64,
    seed: u64,
}

impl Ngrams {
    pub fn new(size: usize, seed: u64) -> Self {
        Self { size, leaving: BASE.wrapping_pow(size as u32), seed: super::hash::mix(seed) }
    }

    /// Appends the hash of every n-gram, or of all the tokens as one if they are fewer than n.
    #[inline]
    pub fn hash(&self, tokens: &[u64], out: &mut Vec<u64>) {
        let (first, rest) = tokens.split_at(self.size.min(tokens.len()));
        let mut sum = first.iter().fold(0u64, |sum, &token| sum.wrapping_mul(BASE).wrapping_add(token));
        out.push(self.finish(sum));
        out.extend(rest.iter().zip(tokens).map(|(&entering, &left)| {
            sum = sum.wrapping_mul(BASE).wrapping_add(entering.wrapping_sub(left.wrapping_mul(self.leaving)));
            self.finish(sum)
        }));
    }

    /// One hash for any number of tokens.
    pub fn hash_whole(&self, tokens: &[u64]) -> u64 {
        tokens.iter().fold(self.seed, |sum, &token| self.finish(sum ^ token))
    }

    #[inline(always)]
    fn finish(&self, sum: u64) -> u64 {
        fold(sum ^ self.seed, 0xd6e8_feb8_6659_fd93)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn rolling_equals_hashing_each_window() {
        let tokens: Vec<u64> = (0..40).map(crate::algo::hash::mix).collect();
        for size in [1, 5, 13] {
            let ngrams = super::Ngrams::new(size, 7);
            let (mut rolled, mut each) = (Vec::new(), Vec::new());
            ngrams.hash(&tokens, &mut rolled);
            tokens.windows(size).for_each(|window| ngrams.hash(window, &mut each));
            assert_eq!(rolled, each);
        }
    }
}
