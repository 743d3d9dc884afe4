//! duplodocus's cleaning: lower case, no ASCII punctuation, and single spaces between words.

use fearless_simd::prelude::*;

use super::rewrite::{Rewritten, UNFIT, fate, overwrite, punctuation};
use super::scan::{CharTable, readable};
use crate::algo::simd::{between, equal, vectorized};

static FATES: CharTable = CharTable::new();

fn learn(c: char) -> u32 {
    match c {
        // Its lower case depends on whether it ends a word.
        'Σ' => UNFIT,
        _ if c.is_whitespace() => fate(c, " "),
        _ => fate(c, &c.to_lowercase().to_string()),
    }
}

/// Replaces `cleaned` with the cleaned `text`.
pub fn clean(text: &[u8], cleaned: &mut Rewritten) {
    let text = readable(text);
    if !cleaned.fill(&text, &FATES, learn) {
        cleaned.fill(&text.to_lowercase(), &FATES, learn);
    }
    vectorized!(simd => squeeze(simd, cleaned));
    if let Some(trimmed) = cleaned.text().strip_suffix(b" ") {
        cleaned.truncate(trimmed.len());
    }
}

/// Deletes punctuation, and all white space but the first byte after each word.
#[inline(always)]
fn squeeze<S: Simd>(simd: S, text: &mut Rewritten) {
    let mut in_word = 0;
    text.edit(
        simd,
        #[inline(always)]
        |block, _| {
            let (marks, space) = (punctuation(block), equal(block, b' ') | between(block, 9, 13));
            let word = !(marks | space);
            // The sum carries the bit after a word across any punctuation that follows it.
            let (after_word, carried) = (word << 1 | in_word).overflowing_add(marks);
            in_word = word >> 63 | u64::from(carried);
            (overwrite(simd, block, space, b' '), word | space & after_word)
        },
    );
}

#[cfg(test)]
mod tests {
    use super::super::rewrite::sample;
    use super::*;

    fn check(cleaned: &mut Rewritten, text: &str) {
        let bare = text.to_lowercase().replace(|c: char| c.is_ascii_punctuation(), "");
        clean(text.as_bytes(), cleaned);
        assert_eq!(
            str::from_utf8(cleaned.text()),
            Ok(&*bare.split_whitespace().collect::<Vec<_>>().join(" ")),
            "{text:?}"
        );
    }

    #[test]
    fn fast_path_equals_the_naive_one() {
        let mut random = fastrand::Rng::with_seed(4);
        let mut cleaned = Rewritten::default();
        for _ in 0..40_000 {
            check(&mut cleaned, &sample(&mut random));
        }
        for c in '\0'..'\u{20000}' {
            check(&mut cleaned, &format!("a{c}b"));
        }
    }
}
