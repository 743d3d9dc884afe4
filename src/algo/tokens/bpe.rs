//! The `cl100k` and `p50k` tokenizers: tiktoken's ranks for cleaned text.
//!
//! In cleaned text every space starts a piece, so *words* (a space and all up to the next) are
//! encoded independently, and most come from a cache without being cut into pieces at all. Scripts
//! without spaces make long pieces that seldom recur; those are cut again wherever no token can
//! reach across, into *parts* that do.

use fearless_simd::prelude::*;

use super::memo::Memo;
use super::merge::Merger;
use super::pieces::Pattern;
use super::rewrite::Rewritten;
use super::vocabulary::{NO_TOKEN, Vocabulary, WIDE_LEAD};
use crate::algo::simd::{bits, equal, load, vectorized};

pub struct Encoding {
    vocabulary: Vocabulary,
    pattern: Pattern,
}

pub static CL100K: Encoding = Encoding {
    vocabulary: Vocabulary::new(include_bytes!(concat!(env!("OUT_DIR"), "/cl100k.bin"))),
    pattern: Pattern::Cl100k,
};

pub static P50K: Encoding = Encoding {
    vocabulary: Vocabulary::new(include_bytes!(concat!(env!("OUT_DIR"), "/p50k.bin"))),
    pattern: Pattern::P50k,
};

/// One thread's cache and buffers for one encoding.
pub struct Bpe {
    encoding: &'static Encoding,
    /// Words and parts share it: a part, taken as a word, is one piece and has the same ranks.
    memo: Memo<4, 7>,
    /// For the parts that do not fit the other, which are few but the slowest to merge.
    long_memo: Memo<12, 39>,
    merger: Merger,
    ranks: Vec<u32>,
}

impl Bpe {
    pub fn new(encoding: &'static Encoding) -> Self {
        Self {
            encoding,
            memo: Memo::default(),
            long_memo: Memo::default(),
            merger: Merger::default(),
            ranks: Vec::new(),
        }
    }

    /// The ranks of a cleaned text.
    pub fn encode(&mut self, cleaned: &Rewritten) -> &[u32] {
        self.ranks.clear();
        vectorized!(simd => self.words(simd, cleaned.padded(), cleaned.text().len()));
        &self.ranks
    }

    #[inline(always)]
    fn words<S: Simd>(&mut self, simd: S, padded: &[u8], length: usize) {
        let mut start = 0;
        for at in (0..=length).step_by(64) {
            // The first space of the padding ends the last word.
            let within = u64::MAX >> 63usize.saturating_sub(length - at);
            for offset in bits(equal(load(simd, padded, at, 0), b' ') & within) {
                let end = at + offset;
                if !self.memo.recall(padded, start, end, &mut self.ranks) {
                    vectorized!(_ => self.new_word(padded, start, end));
                }
                start = end;
            }
        }
    }

    #[inline(always)]
    fn new_word(&mut self, padded: &[u8], start: usize, end: usize) {
        let Encoding { vocabulary, pattern } = self.encoding;
        let first = self.ranks.len();
        let mut from = start;
        while from < end {
            let piece_end = from + pattern.first_piece(&padded[from..end]);
            for at in from + 1..piece_end {
                if padded[at] >= WIDE_LEAD && !vocabulary.may_span(padded, at) {
                    self.part(padded, from, at);
                    from = at;
                }
            }
            self.part(padded, from, piece_end);
            from = piece_end;
        }
        self.memo.remember(padded, start, end, &self.ranks[first..]);
    }

    #[inline(always)]
    fn part(&mut self, padded: &[u8], start: usize, end: usize) {
        if self.memo.recall(padded, start, end, &mut self.ranks) {
            return;
        }
        let (vocabulary, first) = (&self.encoding.vocabulary, self.ranks.len());
        match vocabulary.rank(padded, start, end) {
            NO_TOKEN if self.long_memo.recall(padded, start, end, &mut self.ranks) => return,
            NO_TOKEN => self.merger.merge(vocabulary, padded, start, end, &mut self.ranks),
            rank => self.ranks.push(rank),
        }
        if !self.memo.remember(padded, start, end, &self.ranks[first..]) {
            self.long_memo.remember(padded, start, end, &self.ranks[first..]);
        }
    }
}

#[cfg(test)]
mod tests {
    use tiktoken_rs::CoreBPE;

    use super::super::clean::clean;
    use super::super::rewrite::sample;
    use super::super::scan::PADDING;
    use super::*;

    fn encodings() -> [(&'static Encoding, &'static CoreBPE); 2] {
        [(&CL100K, tiktoken_rs::cl100k_base_singleton()), (&P50K, tiktoken_rs::p50k_base_singleton())]
    }

    fn tokens(oracle: &CoreBPE) -> Vec<Vec<u8>> {
        (0..)
            .map_while(|rank| oracle.decode_bytes(&[rank]).ok())
            .take_while(|token| token != b"<|endoftext|>")
            .collect()
    }

    #[test]
    fn ranks_equal_tiktokens() {
        let mut random = fastrand::Rng::with_seed(5);
        let mut cleaned = Rewritten::default();
        for (encoding, oracle) in encodings() {
            let mut bpe = Bpe::new(encoding);
            let all = tokens(oracle);
            let wide: Vec<_> = all.iter().filter(|token| !token.is_ascii()).cloned().collect();
            for round in 0..20_000 {
                let text = match [None, None, Some(&all), Some(&wide)][round % 4] {
                    None => sample(&mut random).into_bytes(),
                    Some(tokens) => {
                        let few: Vec<_> = (0..5).map(|_| &tokens[random.usize(..tokens.len())]).collect();
                        (0..random.usize(..40)).flat_map(|_| few[random.usize(..5)].trim_ascii()).copied().collect()
                    }
                };
                clean(&text, &mut cleaned);
                let text = str::from_utf8(cleaned.text()).unwrap();
                assert_eq!(bpe.encode(&cleaned), oracle.encode_ordinary(text), "{text:?}");
            }
        }
    }

    /// tiktoken looks up whole pieces only. Looking up parts is the same because of this.
    #[test]
    fn every_token_is_the_merge_of_its_bytes() {
        let mut merger = Merger::default();
        for (encoding, oracle) in encodings() {
            for (rank, token) in (0..).zip(tokens(oracle)) {
                let (padded, mut ranks) = ([&token[..], &[b' '; PADDING]].concat(), Vec::new());
                merger.merge(&encoding.vocabulary, &padded, 0, token.len(), &mut ranks);
                assert_eq!(ranks, [rank]);
            }
        }
    }

    #[test]
    fn long_runs_of_one_character_finish() {
        let mut cleaned = Rewritten::default();
        for (encoding, oracle) in encodings() {
            let mut bpe = Bpe::new(encoding);
            for unit in ["a", "0", "я", "中", "─", "😀"] {
                let text = unit.repeat(200_000);
                clean(text.as_bytes(), &mut cleaned);
                assert!(oracle.decode_bytes(bpe.encode(&cleaned)).unwrap() == text.as_bytes(), "{unit}");
            }
        }
    }
}
