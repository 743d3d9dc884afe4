//! The Jaccard similarity of two texts' shingles, from the texts themselves.

use crate::algo::banding::IDENTICAL;
use crate::algo::ngrams::{self, Ngrams};
use crate::algo::tokens::{Tokenizer, Tokens};
use crate::format::recipe::Recipe;

/// Up to this many bytes a text, the answer is exact. A longer text is tokenized in pieces of this
/// size, and a share of its shingles is chosen by hash, so that memory stays bounded.
const EXACT_BYTES: usize = 4 << 20;

#[derive(Clone, Copy)]
pub struct Measured {
    /// In thousandths, rounded down, so that only equal sets reach 1.
    pub similarity: u16,
    pub exact: bool,
}

pub struct Ruler {
    tokenizer: Tokenizer,
    ngrams: Ngrams,
    scratch: Tokens,
}

impl Ruler {
    /// An exact run has no shingles of its own, and is measured in 5-grams of words.
    pub fn new(recipe: &Recipe) -> Self {
        let (tokenizer, size, seed) = match recipe {
            Recipe::MinHash(recipe) => (recipe.tokenizer, recipe.ngram_size, recipe.permutation_seed),
            Recipe::Exact { .. } => (Tokenizer::Words, 5, 0),
        };
        Self { tokenizer, ngrams: Ngrams::new(size.clamp(1, ngrams::MAX_SIZE), seed), scratch: Tokens::default() }
    }

    /// The distinct shingles that are at most `limit`, sorted.
    fn shingles(&mut self, text: &[u8], limit: u64) -> Vec<u64> {
        let (mut tokens, mut all, mut chosen) = (Vec::new(), Vec::new(), Vec::new());
        for piece in text.chunks(EXACT_BYTES) {
            self.scratch.hash(self.tokenizer, piece, &mut tokens);
            if !tokens.is_empty() {
                self.ngrams.hash(&tokens, &mut all);
            }
            chosen.extend(all.drain(..).filter(|&shingle| shingle <= limit));
            chosen.sort();
            chosen.dedup();
        }
        chosen
    }

    pub fn measure(&mut self, one: &[u8], other: &[u8]) -> Measured {
        if one == other {
            return Measured { similarity: IDENTICAL, exact: true };
        }
        let pieces = one.len().max(other.len()).div_ceil(EXACT_BYTES) as u64;
        let [one, other] = [one, other].map(|text| self.shingles(text, u64::MAX / pieces));
        let shared = one.iter().filter(|shingle| other.binary_search(shingle).is_ok()).count();
        let similarity = shared * usize::from(IDENTICAL) / (one.len() + other.len() - shared).max(1);
        Measured { similarity: similarity as u16, exact: pieces == 1 }
    }
}
