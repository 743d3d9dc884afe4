//! tiktoken's pre-tokenizers, which cut text into the *pieces* that are merged separately.
//!
//! Only what cleaned text can hold is handled: no apostrophes, and no white space but single spaces
//! between other characters.

use super::scan::{CharTable, decode};

const LETTER: u32 = 1;
const NUMBER: u32 = 2;
const OTHER: u32 = 3;
static CLASSES: CharTable = CharTable::new();

fn learn(c: char) -> u32 {
    static LETTERS: &[(char, char)] = &include!(concat!(env!("OUT_DIR"), "/letters.rs"));
    static NUMBERS: &[(char, char)] = &include!(concat!(env!("OUT_DIR"), "/numbers.rs"));
    let among = |ranges: &[(char, char)]| {
        ranges.get(ranges.partition_point(|&(_, last)| last < c)).is_some_and(|&(first, _)| first <= c)
    };
    match () {
        () if among(LETTERS) => LETTER,
        () if among(NUMBERS) => NUMBER,
        () => OTHER,
    }
}

/// The class of the character at `at` and the position after it, unless the word has ended.
#[inline(always)]
fn step(word: &[u8], at: usize) -> Option<(u32, usize)> {
    let (code, length) = match *word.get(at)? {
        0x80.. => decode(word, at),
        byte => (byte.into(), 1),
    };
    Some((CLASSES.get(code, learn), at + length))
}

/// The end of a run of at most `limit` characters of one class.
#[inline(always)]
fn run(word: &[u8], mut at: usize, class: u32, limit: usize) -> usize {
    for _ in 0..limit {
        match step(word, at) {
            Some((found, next)) if found == class => at = next,
            _ => break,
        }
    }
    at
}

/// In both, a piece is a run of letters, of numbers or of other characters, with the space before it.
#[derive(Clone, Copy)]
pub enum Pattern {
    P50k,
    /// Numbers go in threes and take no space, and letters may take one other character instead.
    Cl100k,
}

impl Pattern {
    /// The length of the first piece of `word`, which has no space after its first byte.
    #[inline(always)]
    pub fn first_piece(self, word: &[u8]) -> usize {
        let spaced = word.starts_with(b" ");
        let Some((class, next)) = step(word, spaced.into()) else { return word.len() };
        let (class, limit) = match (self, class, spaced) {
            (Self::Cl100k, NUMBER, true) => return 1,
            (Self::Cl100k, NUMBER, false) => (NUMBER, 2),
            (Self::Cl100k, OTHER, false) if matches!(step(word, next), Some((LETTER, _))) => (LETTER, usize::MAX),
            _ => (class, usize::MAX),
        };
        run(word, next, class, limit)
    }
}
