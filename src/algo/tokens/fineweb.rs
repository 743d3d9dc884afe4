//! FineWeb's simplification, ahead of the `words` tokenizer: no accents, no punctuation or symbols,
//! and `0` for each number. A number is a run of decimal digits of any script, with any single
//! points or commas between them.

use fearless_simd::prelude::*;
use icu_normalizer::{ComposingNormalizer, DecomposingNormalizer};
use icu_properties::CodePointMapData;
use icu_properties::props::{GeneralCategory, GeneralCategoryGroup};

use super::rewrite::{Rewritten, fate, overwrite, punctuation};
use super::scan::{CharTable, readable};
use crate::algo::simd::{between, equal, vectorized};

static FATES: CharTable = CharTable::new();

/// The part that concerns single characters, by the libraries. Case is left to `words`.
fn plain(text: &str) -> String {
    let plain: String = DecomposingNormalizer::new_nfd()
        .normalize_iter(text.chars())
        .filter_map(|c| match CodePointMapData::<GeneralCategory>::new().get(c) {
            GeneralCategory::NonspacingMark => None,
            GeneralCategory::DecimalNumber => Some('0'),
            category if GeneralCategoryGroup::Symbol.contains(category) => Some(' '),
            _ => Some(c),
        })
        .collect();
    // `words` composes anyway, and this way a Hangul syllable still fits its place.
    ComposingNormalizer::new_nfc().normalize(&plain).into_owned()
}

fn learn(c: char) -> u32 {
    fate(c, &plain(c.encode_utf8(&mut [0; 4])))
}

/// Replaces `simple` with the simplified `text`.
pub fn simplify(text: &[u8], simple: &mut Rewritten) {
    let text = readable(text);
    if !simple.fill(&text, &FATES, learn) {
        simple.fill(&plain(&text), &FATES, learn);
    }
    vectorized!(simd => blank(simd, simple));
}

/// Turns each number into `0`, and other punctuation into spaces.
#[inline(always)]
fn blank<S: Simd>(simd: S, text: &mut Rewritten) {
    let (mut last_digit, mut last_number) = (0, 0);
    text.edit(
        simd,
        #[inline(always)]
        |block, next| {
            let digit = between(block, b'0', b'9');
            let amid_digits = (digit << 1 | last_digit) & (digit >> 1 | u64::from(next.is_ascii_digit()) << 63);
            let number = digit | (equal(block, b'.') | equal(block, b',')) & amid_digits;
            let later = number & (number << 1 | last_number);
            (last_digit, last_number) = (digit >> 63, number >> 63);
            (overwrite(simd, overwrite(simd, block, punctuation(block), b' '), digit, b'0'), !later)
        },
    );
}

#[cfg(test)]
mod tests {
    use super::super::rewrite::sample;
    use super::super::{Tokenizer, Tokens};
    use super::*;

    fn naive(text: &str) -> String {
        let mut text = plain(&text.to_lowercase());
        for longer in ["0.0", "0,0", "00"] {
            while text.contains(longer) {
                text = text.replace(longer, "0");
            }
        }
        text.replace(|c: char| c.is_ascii_punctuation(), " ")
    }

    #[test]
    fn text_is_simplified_as_documented() {
        let simple = naive("Café: 1,234.5+٣٣=€7 x86-64 한국 ≠ Ёж");
        assert!(simple.split_whitespace().eq(["cafe", "0", "0", "0", "x0", "0", "한국", "еж"]), "{simple}");
    }

    #[test]
    fn fast_path_equals_the_naive_one() {
        let mut random = fastrand::Rng::with_seed(6);
        let (mut tokens, mut found, mut expected) = (Tokens::default(), Vec::new(), Vec::new());
        for _ in 0..40_000 {
            let text = sample(&mut random);
            tokens.hash(Tokenizer::Fineweb, text.as_bytes(), &mut found);
            tokens.hash(Tokenizer::Words, naive(&text).as_bytes(), &mut expected);
            assert_eq!(found, expected, "{text:?}");
        }
    }
}
