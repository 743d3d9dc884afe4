//! The `words` tokenizer: lower-cased, composed runs of letters, marks and digits; single
//! characters of scripts without spaces; and single operators and currency signs.

use fearless_simd::prelude::*;
use icu_normalizer::properties::CanonicalCombiningClassMap;
use icu_normalizer::{ComposingNormalizer, DecomposingNormalizer};
use icu_properties::props::{
    DefaultIgnorableCodePoint, GeneralCategory, GeneralCategoryGroup, HangulSyllableType, LineBreak, Script,
};
use icu_properties::{CodePointMapData, CodePointSetData};

use super::scan::{CONTINUATION, CharTable, Cutter, PADDING, decode, readable, stand_in};
use crate::algo::simd::{between, bits, equal, letters, load, vectorized};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Letter,
    Spaceless,
    Operator,
    Separator,
}

fn class(c: char) -> Class {
    let category = CodePointMapData::<GeneralCategory>::new().get(c);
    let wordlike = GeneralCategoryGroup::Letter.union(GeneralCategoryGroup::Mark).union(GeneralCategoryGroup::Number);
    if matches!(category, GeneralCategory::MathSymbol | GeneralCategory::CurrencySymbol) || "-*/%&^".contains(c) {
        return Class::Operator;
    }
    // Variation selectors and keycaps are marks, but as words they would make all emoji alike.
    if !wordlike.contains(category)
        || category == GeneralCategory::EnclosingMark
        || CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(c)
    {
        return Class::Separator;
    }
    let scripts = [
        Script::Han,
        Script::Hiragana,
        Script::Katakana,
        Script::Bopomofo,
        Script::Yi,
        Script::Tangut,
        Script::Nushu,
        Script::Javanese,
        Script::Balinese,
    ];
    let breaks = [LineBreak::ComplexContext, LineBreak::ConditionalJapaneseStarter];
    if scripts.contains(&CodePointMapData::<Script>::new().get(c))
        || breaks.contains(&CodePointMapData::<LineBreak>::new().get(c))
    {
        return Class::Spaceless;
    }
    Class::Letter
}

/// Lower case and NFC, by the libraries. Final sigma is folded too, so that case never matters.
fn normalize(text: &str) -> String {
    let lower = DecomposingNormalizer::new_nfd().normalize(text).to_lowercase().replace('ς', "σ");
    ComposingNormalizer::new_nfc().normalize(&lower).into_owned()
}

// A character's facts: its normal form in the low 21 bits, its class above that, then these flags.
const CLASS_SHIFT: u32 = 21;
/// Its normal form is another character of the same length.
const FOLDS: u32 = 1 << 23;
/// Its normal form cannot be written in its place.
const RESIZES: u32 = 1 << 24;
/// It may compose with, or change places with, the character before it.
const COMBINES: u32 = 1 << 25;
/// The only letters besides Hangul's that compose with what is before them.
const KIRAT_RAI_VOWELS: [char; 2] = ['\u{16d67}', '\u{16d68}'];
static FACTS: CharTable = CharTable::new();

fn learn(c: char) -> u32 {
    let normal = normalize(c.encode_utf8(&mut [0; 4]));
    let first = normal.chars().next().unwrap_or(c);
    let mut facts = u32::from(first) | (class(first) as u32) << CLASS_SHIFT;
    if normal.len() != c.len_utf8() || first.len_utf8() != normal.len() {
        facts |= RESIZES;
    } else if first != c {
        facts |= FOLDS;
    }
    let jamo = [HangulSyllableType::VowelJamo, HangulSyllableType::TrailingJamo];
    let follows = GeneralCategoryGroup::Mark.contains(CodePointMapData::<GeneralCategory>::new().get(c))
        || jamo.contains(&CodePointMapData::<HangulSyllableType>::new().get(c))
        || KIRAT_RAI_VOWELS.contains(&c);
    // The vowel signs of Devanagari, Thai and Lao are common, and never compose.
    let inert =
        matches!(c, '\u{900}'..='\u{97f}' | '\u{e00}'..='\u{eff}') && CanonicalCombiningClassMap::new().get_u8(c) == 0;
    if follows && !inert {
        facts |= COMBINES;
    }
    facts
}

/// Whether the mark `c` at `at` could make `folded` differ from its normal form.
#[inline(never)]
fn disturbs(folded: &[u8], at: usize, c: char) -> bool {
    use icu_normalizer::properties::CanonicalComposition;
    let (Some(before), _) = bstr::decode_last_utf8(&folded[..at]) else { return false };
    let classes = CanonicalCombiningClassMap::new();
    let (class, class_before) = (classes.get_u8(c), classes.get_u8(before));
    // The accents of cased scripts reorder with those inside a composed letter, and compose
    // across other marks; so do a few Arabic and Indic signs.
    let far_reaching = matches!(c, '\u{300}'..='\u{36f}' | '\u{653}'..='\u{655}' | '\u{3099}'..='\u{309a}');
    far_reaching
        || (class != 0 && class_before > class)
        || CanonicalComposition::new().compose(before, c).is_some()
        || (class != 0 && !DecomposingNormalizer::new_nfd().is_normalized(before.encode_utf8(&mut [0; 4])))
        || (class_before != 0 && class > class_before && class < 10)
}

/// Reusable buffers.
#[derive(Default)]
pub struct Words {
    folded: Vec<u8>,
    shape: Vec<u8>,
}

impl Words {
    /// Appends the hashes of `text`'s words; none if it has only operators and separators.
    pub fn hash(&mut self, text: &[u8], out: &mut Vec<u64>) {
        let text = readable(text);
        let mut spaceless = vectorized!(simd => self.prepare(simd, text.as_bytes(), false));
        if spaceless.is_none() {
            let normal = normalize(&text);
            spaceless = vectorized!(simd => self.prepare(simd, normal.as_bytes(), true));
        }
        let before = out.len();
        let lettered = vectorized!(simd => self.cut(simd, out));
        if !lettered && spaceless != Some(true) {
            out.truncate(before);
        }
    }

    /// Fills both buffers, and tells whether it met a script without spaces. Gives up on text
    /// that has to be normalized first, unless it is `normal` already.
    #[inline(always)]
    fn prepare<S: Simd>(&mut self, simd: S, text: &[u8], normal: bool) -> Option<bool> {
        let size = text.len().next_multiple_of(64);
        for buffer in [&mut self.folded, &mut self.shape] {
            buffer.resize(size + PADDING, 0);
            buffer[size..].fill(b' ');
        }
        let (folded, shape) = (&mut self.folded[..], &mut self.shape[..]);
        let mut beyond_ascii = size..0;
        for at in (0..size).step_by(64) {
            let block = load(simd, text, at, b' ');
            let lower = (block - b'A').simd_le(25).select(block | 0x20, block);
            lower.store_slice(&mut folded[at..at + 64]);
            let high = block.simd_ge(0x80);
            high.select(fearless_simd::u8x64::splat(simd, b'a'), lower).store_slice(&mut shape[at..at + 64]);
            if high.any_true() {
                beyond_ascii = beyond_ascii.start.min(at)..at + 64;
            }
        }
        let mut spaceless = false;
        for block in beyond_ascii.step_by(64) {
            for offset in bits(between(load(simd, text, block, b' '), 0xc0, 0xff)) {
                let at = block + offset;
                let (code, length) = decode(text, at);
                let facts = FACTS.get(code, learn);
                if facts >> CLASS_SHIFT == Class::Letter as u32 {
                    continue;
                }
                if facts >= FOLDS && !normal {
                    let c = char::from_u32(facts & 0x1f_ffff)?;
                    if facts & RESIZES != 0
                        || (facts & COMBINES != 0 && (facts & FOLDS != 0 || disturbs(folded, at, c)))
                    {
                        return None;
                    }
                    c.encode_utf8(&mut folded[at..at + length]);
                }
                let class = facts >> CLASS_SHIFT & 3;
                spaceless |= class == Class::Spaceless as u32;
                let [first, rest] = [*b"aa", [b'+', CONTINUATION], [b'+', CONTINUATION], *b"  "][class as usize];
                stand_in(shape, at, length, first, rest);
            }
        }
        Some(spaceless)
    }

    /// Hashes the words, and tells whether any is a run of letters or digits.
    #[inline(always)]
    fn cut<S: Simd>(&self, simd: S, out: &mut Vec<u64>) -> bool {
        let mut cutter = Cutter::default();
        let (mut any, mut previous) = (0, 0);
        for at in (0..self.shape.len() - 64).step_by(64) {
            let block = load(simd, &self.shape, at, b' ');
            let word = letters(block) | between(block, b'0', b'9');
            let operator = between(block, b'$', b'&')
                | between(block, b'*', b'+')
                | between(block, b'<', b'>')
                | equal(block | 2, b'/')
                | equal(block | 2, b'~')
                | equal(block, b'^');
            let starts = operator | word & !(word << 1 | previous >> 63);
            cutter.cut(&self.folded, at, starts, word | operator | equal(block, CONTINUATION), out);
            (any, previous) = (any | word, word);
        }
        any != 0
    }
}

#[cfg(test)]
mod tests {
    use super::super::scan::hash_of;
    use super::*;

    fn naive(text: &str) -> Vec<String> {
        let (mut words, mut open, mut lettered) = (Vec::<String>::new(), false, false);
        for c in normalize(text).chars() {
            let class = class(c);
            match words.last_mut() {
                Some(word) if open && class == Class::Letter => word.push(c),
                _ if class != Class::Separator => words.push(c.into()),
                _ => {}
            }
            open = class == Class::Letter;
            lettered |= open || class == Class::Spaceless;
        }
        if lettered { words } else { Vec::new() }
    }

    fn check(words: &mut Words, text: &str) {
        let mut hashes = Vec::new();
        words.hash(text.as_bytes(), &mut hashes);
        assert_eq!(hashes, naive(text).iter().map(|word| hash_of(word)).collect::<Vec<_>>(), "{text:?}");
    }

    #[test]
    fn words_are_as_the_manual_says() {
        assert_eq!(
            naive("Cafe\u{301}, 12+7 €5 a_b 日本語 ΟΔΟΣ"),
            ["café", "12", "+", "7", "€", "5", "a", "b", "日", "本", "語", "οδοσ"]
        );
        assert!(naive(":-) ❤\u{fe0f}").is_empty());
    }

    #[test]
    fn fast_path_equals_the_naive_one() {
        let mut random = fastrand::Rng::with_seed(2);
        let mut words = Words::default();
        let ranges = [
            0..0x80,
            0x80..0x250,
            0x300..0x400,
            0x400..0x460,
            0x5b0..0x660,
            0x900..0x980,
            0x9be..0x9d8,
            0xbbe..0xd00,
            0xdca..0xe50,
            0xf40..0x1040,
            0x1100..0x1200,
            0x1e00..0x2300,
            0x3040..0x3100,
            0x4e00..0x4e10,
            0xac00..0xac20,
            0x1_0400..0x1_0450,
            0x1_f600..0x1_f610,
        ];
        for round in 0..30_000 {
            let (one, other) = (random.usize(..ranges.len()), random.usize(..ranges.len()));
            let length = random.usize(..if round % 10 == 0 { 200 } else { 6 });
            let text: String = (0..length)
                .filter_map(|_| {
                    let range = [0, one, one, other][random.usize(..4)];
                    char::from_u32(random.u32(ranges[range].clone()))
                })
                .collect();
            check(&mut words, &text);
        }
    }

    #[test]
    fn every_composed_character_equals_its_decomposition() {
        let mut words = Words::default();
        for c in '\u{80}'..'\u{30000}' {
            let composed = format!("a{c}");
            let decomposed = DecomposingNormalizer::new_nfd().normalize(&composed);
            if decomposed != composed {
                check(&mut words, &composed);
                check(&mut words, &decomposed);
            }
        }
    }
}
