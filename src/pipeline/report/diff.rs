//! The differences between two texts, cut down to what a reader can take in.
//!
//! Equal stretches are skipped by comparing bytes, and Myers' algorithm sees only a window at the
//! next difference. The work stops when enough is shown, so its cost is bounded with no deadline,
//! which would make the page depend on the machine.

use similar::{Algorithm, DiffTag, capture_diff_slices};
use unicode_segmentation::UnicodeSegmentation;

const WINDOW_BYTES: usize = 32 << 10;
const WINDOW_WORDS: usize = 3000;
const MAX_WINDOWS: usize = 16;

/// No difference is begun once this many characters a side are shown.
const BUDGET: usize = 2000;

/// What a mark counts for, so that many small ones cannot swell the page.
const MARK_COST: usize = 10;

/// The characters shown at each end of a long equal stretch, and of a long difference.
const CONTEXT: usize = 70;
const CHANGE: usize = 200;

/// A text, or its two ends.
pub struct Folded<'a> {
    pub head: &'a str,
    /// The characters left out. If there are none, `tail` is empty.
    pub hidden: usize,
    pub tail: &'a str,
}

impl<'a> Folded<'a> {
    /// Each end gets the room of `end` characters, of which a line break takes a quarter.
    pub fn new(text: &'a str, end: usize) -> Self {
        let past = |mut room: usize| {
            move |&(_, c): &(usize, char)| {
                room = room.saturating_sub(if c == '\n' { end / 4 } else { 1 });
                room == 0
            }
        };
        if text.char_indices().find(past(3 * end)).is_none() {
            return Self { head: text, hidden: 0, tail: "" };
        }
        let head = text.char_indices().find(past(end)).map_or(0, |(at, _)| at);
        let tail = text.char_indices().rfind(past(end)).map_or(0, |(at, _)| at);
        let space = text[..text.ceil_char_boundary(head + 1)].rfind([' ', '\r', '\n']);
        let head = space.filter(|at| head - at < 20).map_or(head, |at| text[..at].trim_end_matches('\r').len());
        let tail = text[tail..].find([' ', '\n']).filter(|&at| at < 20).map_or(tail, |at| tail + at + 1);
        Self { head: &text[..head], hidden: text[head..tail].chars().count(), tail: &text[tail..] }
    }

    fn shown(&self) -> usize {
        self.head.chars().count() + self.tail.chars().count()
    }
}

pub enum Piece<'a> {
    Same(Folded<'a>),
    Changed([Folded<'a>; 2]),
    /// The characters of each text that were not reached.
    Rest([usize; 2]),
}

/// Whether a cut here would fall inside a character or a word.
fn splits(text: &str, at: usize) -> bool {
    let Some((before, after)) = text.split_at_checked(at) else { return true };
    let (Some(last), Some(next)) = (before.chars().next_back(), after.chars().next()) else { return false };
    text[at - last.len_utf8()..at + next.len_utf8()].split_word_bounds().nth(1).is_none()
}

/// The bytes that both texts begin with, or end with, in whole words unless a word is very long.
fn shared(texts: [&str; 2], from_end: bool) -> usize {
    let [one, other] = texts.map(str::bytes);
    let equal = |(a, b): &(u8, u8)| a == b;
    let most = match from_end {
        true => one.rev().zip(other.rev()).take_while(equal).count(),
        false => one.zip(other).take_while(equal).count(),
    };
    let cut = |text: &str, length: usize| if from_end { text.len() - length } else { length };
    let mut lengths = (0..=most).rev();
    let whole = lengths.clone().take(64).find(|&length| texts.iter().all(|text| !splits(text, cut(text, length))));
    whole.or_else(|| lengths.find(|&length| texts[0].is_char_boundary(cut(texts[0], length)))).unwrap_or(0)
}

/// The first words of a text: Unicode's, so single characters in scripts without spaces. A space goes
/// with the word after it, or the spaces of unrelated passages would be matched up.
fn window(text: &str) -> Vec<&str> {
    let text = &text[..text.floor_char_boundary(WINDOW_BYTES)];
    let ends = text.split_word_bound_indices().filter(|&(at, word)| word != " " || at + 1 == text.len());
    let mut start = 0;
    let words = ends.map(|(at, word)| &text[std::mem::replace(&mut start, at + word.len())..at + word.len()]);
    words.take(WINDOW_WORDS).collect()
}

/// Where each text has a difference.
type Change = [std::ops::Range<usize>; 2];

/// The differences in order, and how far into each text they are complete.
fn changes(texts: [&str; 2]) -> (Vec<Change>, [usize; 2]) {
    let start = shared(texts, false);
    let suffix = shared(texts.map(|text| &text[start..]), true);
    let (mut at, mut found) = ([start; 2], Vec::<Change>::new());
    let mut add = |change: Change| match found.last_mut() {
        // A short match between two differences is chance, and marking around it is harder to read.
        Some(last) if texts[0][last[0].end..change[0].start].trim().len() < 4 && change[0].start - last[0].end < 16 => {
            (last[0].end, last[1].end) = (change[0].end, change[1].end);
        }
        _ => found.push(change),
    };
    for _ in 0..MAX_WINDOWS {
        let rest = [0, 1].map(|side| &texts[side][at[side]..texts[side].len() - suffix]);
        if rest.contains(&"") {
            if rest != [""; 2] {
                add([0, 1].map(|side| at[side]..at[side] + rest[side].len()));
            }
            return (found, texts.map(str::len));
        }
        let words = rest.map(window);
        let bytes = |words: &[&str]| words.iter().map(|word| word.len()).sum::<usize>();
        let mut steps = capture_diff_slices(Algorithm::Myers, &words[0], &words[1]);
        // What differs at the edge of a window may match what lies beyond it.
        let cut = [0, 1].iter().any(|&side| bytes(&words[side]) < rest[side].len());
        let anchor = steps.iter().rposition(|step| step.tag() == DiffTag::Equal && step.old_range().len() >= 8);
        steps.truncate(anchor.filter(|_| cut).map_or(usize::MAX, |anchor| anchor + 1));
        for step in steps {
            let next = [at[0] + bytes(&words[0][step.old_range()]), at[1] + bytes(&words[1][step.new_range()])];
            if step.tag() != DiffTag::Equal {
                add([at[0]..next[0], at[1]..next[1]]);
            }
            at = next;
        }
        let equal = shared([0, 1].map(|side| &texts[side][at[side]..texts[side].len() - suffix]), false);
        at = at.map(|at| at + equal);
    }
    let done = [0, 1].iter().all(|&side| at[side] + suffix == texts[side].len());
    (found, if done { texts.map(str::len) } else { at })
}

/// Leaves out what both sides of a difference begin and end with, such as a word's space.
fn tighten(texts: [&str; 2], change: Change) -> Change {
    let parts = [0, 1].map(|side| &texts[side][change[side].clone()]);
    let start = shared(parts, false);
    let end = shared(parts.map(|part| &part[start..]), true);
    change.map(|range| range.start + start..range.end - end)
}

pub fn compare(texts: [&str; 2]) -> Vec<Piece<'_>> {
    let (changes, mut reached) = changes(texts);
    let (mut pieces, mut at, mut shown) = (Vec::new(), 0, 0);
    for change in changes.into_iter().map(|change| tighten(texts, change)) {
        if shown >= BUDGET {
            reached = change.map(|range| range.start);
            break;
        }
        let same = Folded::new(&texts[0][at..change[0].start], CONTEXT);
        let sides = [0, 1].map(|side| Folded::new(&texts[side][change[side].clone()], CHANGE));
        shown += same.shown() + sides[0].shown().max(sides[1].shown()) + MARK_COST;
        pieces.extend([Piece::Same(same), Piece::Changed(sides)]);
        at = change[0].end;
    }
    pieces.push(Piece::Same(Folded::new(&texts[0][at..reached[0]], if pieces.is_empty() { CHANGE } else { CONTEXT })));
    let rest = [0, 1].map(|side| texts[side][reached[side]..].chars().count());
    pieces.extend((rest != [0; 2]).then_some(Piece::Rest(rest)));
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_changes_turn_one_text_into_the_other() {
        let mut random = fastrand::Rng::with_seed(1);
        let parts = ["a", "word", " ", " ", "\r\n", "\n", "語", "誤", "é", "e\u{301}", "ä", ".", "אב"];
        for round in 0..2000 {
            let length = if round % 200 == 0 { 20_000 } else { random.usize(..40) };
            let one: Vec<&str> = (0..length).map(|_| parts[random.usize(..parts.len())]).collect();
            let mut other = one.clone();
            for _ in 0..random.usize(..8) {
                let at = random.usize(..=other.len());
                let end = random.usize(at..=other.len().min(at + 3));
                other.splice(at..end, parts.get(random.usize(..20)).copied());
            }
            let (one, other) = (one.concat(), other.concat());
            let (changes, reached) = changes([&one, &other]);
            let (mut rebuilt, mut at) = (String::new(), 0);
            for [old, new] in changes.into_iter().map(|change| tighten([&one, &other], change)) {
                rebuilt.extend([&one[at..old.start], &other[new]]);
                at = old.end;
            }
            assert_eq!(rebuilt + &one[at..reached[0]], other);
        }
    }
}
