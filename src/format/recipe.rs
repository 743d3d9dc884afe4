//! How keys were made. Streams carry it, so that later tools need no flags.

use serde::{Deserialize, Serialize};

use crate::algo::banding::MINIMA_PER_WORD;
use crate::algo::tokens::Tokenizer;

pub const MAX_BANDS: usize = 4096;
pub const MAX_ROWS: usize = 256;
pub const MAX_MINIMA: usize = 65_536;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Linkage {
    Direct,
    Transitive,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MinHash {
    pub tokenizer: Tokenizer,
    pub ngram_size: usize,
    pub num_buckets: usize,
    pub bucket_size: usize,
    /// Zero if pairs are not verified.
    pub sketch_size: usize,
    pub threshold: f64,
    pub permutation_seed: u64,
    /// What uf-cluster does unless it is told otherwise.
    pub linkage: Linkage,
}

impl MinHash {
    pub fn minima(&self) -> usize {
        self.sketch_size.max(self.num_buckets * self.bucket_size)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "method", rename_all = "lowercase")]
pub enum Recipe {
    Exact { hash_bits: usize },
    MinHash(MinHash),
}

impl Recipe {
    /// Whether its numbers are in range. A stream's header can claim anything.
    pub fn is_sound(&self) -> bool {
        match self {
            Self::Exact { hash_bits } => [64, 128].contains(hash_bits),
            Self::MinHash(recipe) => {
                (1..=MAX_BANDS).contains(&recipe.num_buckets)
                    && (1..=MAX_ROWS).contains(&recipe.bucket_size)
                    && recipe.minima() <= MAX_MINIMA
                    && recipe.sketch_size % MINIMA_PER_WORD == 0
                    && (0.0..=1.0).contains(&recipe.threshold)
            }
        }
    }

    /// The words of a document's keys.
    pub fn key_words(&self) -> usize {
        match self {
            Self::Exact { hash_bits } => hash_bits / 64,
            Self::MinHash(recipe) => recipe.num_buckets,
        }
    }

    pub fn sketch_words(&self) -> usize {
        match self {
            Self::Exact { .. } => 0,
            Self::MinHash(recipe) => recipe.sketch_size / MINIMA_PER_WORD,
        }
    }
}

/// XXH3 of a key, at 64 or 128 bits.
pub fn exact_hash(key: &[u8], hash_bits: usize) -> u128 {
    if hash_bits == 64 { xxhash_rust::xxh3::xxh3_64(key).into() } else { xxhash_rust::xxh3::xxh3_128(key) }
}

/// Appends an exact hash as the words of a key, the most significant first.
#[inline]
pub fn push_exact_key(hash: u128, hash_bits: usize, out: &mut Vec<u64>) {
    out.extend_from_slice(&[(hash >> 64) as u64, hash as u64][2 - hash_bits / 64..]);
}

/// An exact hash in an annotation: a number at 64 bits, and a decimal string at 128.
pub fn exact_hash_json(hash: u128, hash_bits: usize) -> String {
    if hash_bits == 64 { hash.to_string() } else { format!("\"{hash}\"") }
}

/// The settings in which two JSON objects differ, each with both values.
pub fn differences(one: &impl Serialize, other: &impl Serialize) -> String {
    let [one, other] = [serde_json::to_value(one), serde_json::to_value(other)].map(Result::unwrap_or_default);
    let names = one.as_object().into_iter().flatten().filter(|&(name, value)| other[name] != *value);
    names.map(|(name, value)| format!("{name} {value} against {}", other[name])).collect::<Vec<_>>().join(", ")
}
