//! Text to token hashes.

mod bpe;
mod clean;
mod fineweb;
mod memo;
mod merge;
mod pieces;
mod rewrite;
mod scan;
pub mod segments;
mod vocabulary;
mod words;

use serde::{Deserialize, Serialize};

use self::bpe::{Bpe, CL100K, P50K};
use crate::algo::hash;
use crate::algo::simd::vectorized;

/// The ways to cut a text into tokens. *Cleaned* text is in lower case, without ASCII punctuation,
/// and has single spaces between its words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Tokenizer {
    Words,
    /// The UAX #29 segments of the cleaned text, spaces included.
    Uniseg,
    /// The characters of the cleaned text.
    Chars,
    /// The bytes of the cleaned text.
    Bytes,
    /// The cleaned text in tiktoken's `cl100k_base`.
    Cl100k,
    /// The cleaned text in tiktoken's `p50k_base`.
    P50k,
    /// Words without accents or operators, and with `0` for each number.
    Fineweb,
}

/// One thread's buffers for any tokenizer. Keep it between texts: BPE gets its speed from a cache.
#[derive(Default)]
pub struct Tokens {
    rewritten: rewrite::Rewritten,
    words: words::Words,
    segments: segments::Segments,
    cl100k: Option<Bpe>,
    p50k: Option<Bpe>,
}

impl Tokens {
    /// Replaces `out` with a 64-bit hash for each token of `text`, which may be invalid UTF-8.
    /// No tokens means that the text can match only an identical one.
    pub fn hash(&mut self, tokenizer: Tokenizer, text: &[u8], out: &mut Vec<u64>) {
        out.clear();
        let rewritten = &mut self.rewritten;
        match tokenizer {
            Tokenizer::Words => {}
            Tokenizer::Fineweb => fineweb::simplify(text, rewritten),
            _ => clean::clean(text, rewritten),
        }
        match tokenizer {
            Tokenizer::Words => self.words.hash(text, out),
            Tokenizer::Fineweb => self.words.hash(rewritten.text(), out),
            Tokenizer::Uniseg => self.segments.hash(rewritten.text(), b' ', out),
            Tokenizer::Chars => out.extend(scan::readable(rewritten.text()).chars().map(|c| hash::mix(c.into()))),
            Tokenizer::Bytes => mix_all(rewritten.text(), out),
            Tokenizer::Cl100k => mix_all(self.cl100k.get_or_insert_with(|| Bpe::new(&CL100K)).encode(rewritten), out),
            Tokenizer::P50k => mix_all(self.p50k.get_or_insert_with(|| Bpe::new(&P50K)).encode(rewritten), out),
        }
    }
}

/// Appends a hash of each value.
fn mix_all<T: Copy + Into<u64>>(values: &[T], out: &mut Vec<u64>) {
    let before = out.len();
    out.resize(before + values.len(), 0);
    vectorized!(_ => for (slot, &value) in out[before..].iter_mut().zip(values) {
        *slot = hash::mix(value.into());
    });
}

#[cfg(test)]
mod tests {
    use unicode_segmentation::UnicodeSegmentation;

    use super::Tokenizer::*;
    use super::*;

    const SIMPLIFYING: [Tokenizer; 6] = [Uniseg, Chars, Bytes, Cl100k, P50k, Fineweb];

    fn hashes(tokenizer: Tokenizer, text: &[u8]) -> Vec<u64> {
        let mut out = vec![1];
        Tokens::default().hash(tokenizer, text, &mut out);
        out
    }

    #[test]
    fn names_are_those_of_the_flag() {
        let names = serde_json::to_string(&SIMPLIFYING).unwrap();
        assert_eq!(names, r#"["uniseg","chars","bytes","cl100k","p50k","fineweb"]"#);
    }

    #[test]
    fn tokens_are_those_of_the_cleaned_text() {
        assert_eq!(hashes(Chars, " A,\n Я!".as_bytes()), [0x61, 0x20, 0x44f].map(hash::mix));
        assert_eq!(hashes(Bytes, " A,\n Я!".as_bytes()), [0x61, 0x20, 0xd1, 0x8f].map(hash::mix));
        assert_eq!(hashes(Cl100k, b"Hello,\nWorld!"), [15339, 1917].map(hash::mix));
        assert_eq!(hashes(P50k, b"Hello,\nWorld!"), [31373, 995].map(hash::mix));
    }

    #[test]
    fn blank_texts_have_no_tokens_and_stray_bytes_stay_apart() {
        for tokenizer in SIMPLIFYING {
            assert!(hashes(tokenizer, b"").is_empty());
            assert!(hashes(tokenizer, " ?!\u{a0}+\n".as_bytes()).is_empty());
            assert_ne!(hashes(tokenizer, b"caf\xe9"), hashes(tokenizer, b"caf\xe8"));
        }
    }

    #[test]
    fn uniseg_equals_the_crate() {
        let mut random = fastrand::Rng::with_seed(7);
        let (mut tokens, mut found) = (Tokens::default(), Vec::new());
        for _ in 0..40_000 {
            tokens.hash(Uniseg, rewrite::sample(&mut random).as_bytes(), &mut found);
            let cleaned = str::from_utf8(tokens.rewritten.text()).unwrap();
            assert_eq!(found, cleaned.split_word_bounds().map(scan::hash_of).collect::<Vec<_>>(), "{cleaned:?}");
        }
    }
}
