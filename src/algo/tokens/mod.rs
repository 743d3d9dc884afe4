//! Text to token hashes.

mod scan;
pub mod segments;
mod words;

use serde::{Deserialize, Serialize};

/// The ways to cut a text into tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Tokenizer {
    Words,
}

/// One thread's buffers for any tokenizer.
#[derive(Default)]
pub struct Tokens {
    words: words::Words,
}

impl Tokens {
    /// Replaces `out` with a 64-bit hash for each token of `text`, which may be invalid UTF-8.
    /// No tokens means that the text can match only an identical one.
    pub fn hash(&mut self, tokenizer: Tokenizer, text: &[u8], out: &mut Vec<u64>) {
        out.clear();
        match tokenizer {
            Tokenizer::Words => self.words.hash(text, out),
        }
    }
}
