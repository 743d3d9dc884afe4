//! The one external sorter: rows of words, in lexicographic order, within a memory budget.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use super::counters;
use crate::algo::lines::Lines;
use crate::algo::sort::{Order, sort};
use crate::error::{Context, Result};

/// How much memory something may take, and where the rest goes.
#[derive(Clone)]
pub struct Room {
    pub bytes: usize,
    pub temp_dir: PathBuf,
}

impl Room {
    pub fn share(&self, percent: usize) -> Self {
        Self { bytes: self.bytes / 100 * percent, temp_dir: self.temp_dir.clone() }
    }

    /// The file in `slot`, made on first use. It has no name, so that not even a kill leaves it behind.
    pub(super) fn file<'a>(&self, slot: &'a mut Option<File>) -> std::io::Result<&'a File> {
        Ok(match slot {
            Some(file) => file,
            None => slot.insert(tempfile::tempfile_in(&self.temp_dir)?),
        })
    }
}

impl std::fmt::Display for Room {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "temporary file in {} (see --temp-dir)", self.temp_dir.display())
    }
}

/// Rows up to this wide are sorted in place; wider ones through an index.
const NARROW: usize = 4;

pub struct Sorter {
    width: usize,
    /// None until the first row.
    buffer: Option<Lines>,
    /// The words in the buffer, and the most that it can take.
    length: usize,
    limit: usize,
    /// The most words that the budget allows.
    capacity: usize,
    room: Room,
    file: Option<File>,
    /// Where each sorted run ends in the file, in words.
    run_ends: Vec<u64>,
}

impl Sorter {
    pub fn new(width: usize, room: Room) -> Self {
        let index_words = if width > NARROW { 2 } else { 0 };
        let capacity = (room.bytes / 8 / (width + index_words)).max(16) * width;
        Self { width, buffer: None, length: 0, limit: 0, capacity, room, file: None, run_ends: Vec::new() }
    }

    #[inline(always)]
    fn words(buffer: &mut Option<Lines>) -> &mut [u64] {
        buffer.as_mut().map_or(&mut [], |lines| lines.as_flattened_mut())
    }

    /// Adds one row, given in pieces.
    #[inline(always)]
    pub fn push(&mut self, pieces: &[&[u64]]) -> Result<()> {
        if self.length + self.width > self.limit {
            self.make_room()?;
        }
        let words = Self::words(&mut self.buffer);
        for piece in pieces {
            match piece {
                [] => {}
                &&[word] => words[self.length] = word,
                _ => words[self.length..][..piece.len()].copy_from_slice(piece),
            }
            self.length += piece.len();
        }
        Ok(())
    }

    /// Spills, or moves to a buffer 16 times as large. Pages that are not yet written to cost nothing.
    #[cold]
    fn make_room(&mut self) -> Result<()> {
        if self.limit == self.capacity {
            return self.spill();
        }
        let sizes = std::iter::successors(Some(self.capacity), |size| Some(size / 16));
        self.limit =
            sizes.take_while(|&size| size > self.limit.max(8 * self.width + 4096)).last().unwrap_or(self.capacity);
        let mut larger = Lines::zeroed(self.limit.div_ceil(8))?;
        larger.as_flattened_mut()[..self.length].copy_from_slice(&Self::words(&mut self.buffer)[..self.length]);
        self.buffer = Some(larger);
        Ok(())
    }

    /// Sorts the buffer in place, or gives the order to read it in.
    fn sort(&mut self) -> Option<Order> {
        let (rows, started) = (&mut Self::words(&mut self.buffer)[..self.length], counters::process_time());
        let mut order = None;
        match self.width {
            _ if rows.chunks_exact(self.width).is_sorted() => {}
            1 => sort::<1>(rows.as_chunks_mut().0),
            2 => sort::<2>(rows.as_chunks_mut().0),
            3 => sort::<3>(rows.as_chunks_mut().0),
            NARROW => sort::<NARROW>(rows.as_chunks_mut().0),
            width => order = Some(Order::of(rows, width)),
        }
        counters::add_parallel(counters::process_time() - started);
        order
    }

    /// How many words to move at a time for one of `runs`: whole rows, and few enough to stay in cache.
    fn window(&self, runs: usize) -> usize {
        (self.capacity / runs).min(1 << 15).div_ceil(self.width).max(8) * self.width
    }

    fn spill(&mut self) -> Result<()> {
        let (order, window) = (self.sort(), self.window(1));
        let (mut file, rows) =
            (self.room.file(&mut self.file).at(&self.room)?, &Self::words(&mut self.buffer)[..self.length]);
        let mut gathered = Vec::new();
        for (start, mut piece) in (0..).step_by(window).zip(rows.chunks(window)) {
            if let Some(order) = &order {
                gathered.resize(piece.len(), 0);
                order.gather(rows, self.width, start / self.width, &mut gathered);
                piece = &gathered;
            }
            file.write_all(bytemuck::cast_slice(piece)).at(&self.room)?;
        }
        self.run_ends.push(self.run_ends.last().unwrap_or(&0) + std::mem::take(&mut self.length) as u64);
        Ok(())
    }

    pub fn finish(mut self) -> Result<Sorted> {
        let order = if self.file.is_some() { self.spill().map(|()| None)? } else { self.sort() };
        let rows = self.buffer.take().map_or_else(|| Lines::zeroed(1), Ok)?;
        let source = match self.file.take() {
            Some(file) => Source::File(file),
            None => {
                self.run_ends.push(self.length as u64);
                Source::Memory(rows, order)
            }
        };
        let window = self.window(self.run_ends.len());
        let Self { width, room, run_ends, .. } = self;
        let starts = [0].into_iter().chain(run_ends.iter().copied());
        let runs: Vec<Run> =
            starts.zip(&run_ends).map(|(start, &end)| Run { held: 0..0, stored: start..end }).collect();
        let mut sorted =
            Sorted { width, buffer: vec![0; window * runs.len()], window, runs, tree: Vec::new(), source, room };
        sorted.tree = vec![(0, 0); sorted.runs.len()];
        sorted.tree[0] = sorted.play(1)?;
        Ok(sorted)
    }
}

/// Where the sorted runs are.
enum Source {
    File(File),
    /// The only run, which is in order unless one is given.
    Memory(Lines, Option<Order>),
}

struct Run {
    /// The words of the buffer, and then of the source, that are still to be read.
    held: std::ops::Range<usize>,
    stored: std::ops::Range<u64>,
}

/// The first word of a run's next row, or the largest word if it has none; and the run.
type Entry = (u64, usize);

/// A cursor over sorted rows.
pub struct Sorted {
    width: usize,
    buffer: Vec<u64>,
    /// Each run has this many words of the buffer.
    window: usize,
    runs: Vec<Run>,
    /// A tournament between the runs' next rows: the winner, then the loser of each match.
    tree: Vec<Entry>,
    source: Source,
    room: Room,
}

impl Sorted {
    /// The current row, or None at the end.
    #[inline(always)]
    pub fn row(&self) -> Option<&[u64]> {
        self.head(self.tree[0].1)
    }

    /// Moves on from the current row, which must exist.
    #[inline(always)]
    pub fn advance(&mut self) -> Result<()> {
        let run = self.tree[0].1;
        self.runs[run].held.start += self.width;
        let (mut winner, mut node) = (self.entry(run)?, (run + self.runs.len()) / 2);
        while node > 0 {
            // Who wins cannot be predicted, so it is chosen without a branch.
            let (rival, lost) = (self.tree[node], self.beats(self.tree[node], winner));
            (winner, self.tree[node]) = std::hint::select_unpredictable(lost, (rival, winner), (winner, rival));
            node /= 2;
        }
        self.tree[0] = winner;
        Ok(())
    }

    /// Skips rows whose first word is below `key`, and gives the next if its first word is `key`.
    #[inline(always)]
    pub fn seek(&mut self, key: u64) -> Result<Option<&[u64]>> {
        while self.row().is_some_and(|row| row[0] < key) {
            self.advance()?;
        }
        Ok(self.row().filter(|row| row[0] == key))
    }

    /// Shows each row to `visit`, then frees the memory and the file.
    #[inline]
    pub fn drain(mut self, mut visit: impl FnMut(&[u64]) -> Result<()>) -> Result<()> {
        while let Some(row) = self.row() {
            visit(row)?;
            self.advance()?;
        }
        Ok(())
    }

    #[inline(always)]
    fn head(&self, run: usize) -> Option<&[u64]> {
        self.buffer[self.runs[run].held.clone()].get(..self.width)
    }

    #[inline(always)]
    fn beats(&self, one: Entry, other: Entry) -> bool {
        if one.0 == other.0 { self.breaks_tie(one.1, other.1) } else { one.0 < other.0 }
    }

    #[inline(never)]
    fn breaks_tie(&self, one: usize, other: usize) -> bool {
        self.head(one).is_some_and(|row| self.head(other).is_none_or(|rival| row < rival))
    }

    /// Plays the first matches below a node, and gives their winner.
    fn play(&mut self, node: usize) -> Result<Entry> {
        if let Some(run) = node.checked_sub(self.runs.len()) {
            return self.entry(run);
        }
        let (left, right) = (self.play(2 * node)?, self.play(2 * node + 1)?);
        let (winner, loser) = if self.beats(left, right) { (left, right) } else { (right, left) };
        self.tree[node] = loser;
        Ok(winner)
    }

    /// A run's entry, read from the source if need be.
    #[inline(always)]
    fn entry(&mut self, run: usize) -> Result<Entry> {
        if self.runs[run].held.is_empty() {
            self.refill(run)?;
        }
        Ok((self.head(run).map_or(u64::MAX, |row| row[0]), run))
    }

    fn refill(&mut self, run: usize) -> Result<()> {
        let Run { held, stored } = &mut self.runs[run];
        let (start, count) = (stored.start as usize, (stored.end - stored.start).min(self.window as u64) as usize);
        *held = run * self.window..run * self.window + count;
        stored.start += count as u64;
        let words = &mut self.buffer[held.clone()];
        match &self.source {
            Source::File(file) => {
                file.read_exact_at(bytemuck::cast_slice_mut(words), start as u64 * 8).at(&self.room)?
            }
            Source::Memory(rows, Some(order)) => {
                order.gather(rows.as_flattened(), self.width, start / self.width, words)
            }
            Source::Memory(rows, None) => words.copy_from_slice(&rows.as_flattened()[start..][..count]),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_budget_gives_the_sorted_rows() {
        let mut random = fastrand::Rng::with_seed(6);
        for round in 0..200 {
            let width = random.usize(1..8);
            let count = if round % 40 == 0 { 70_000 } else { random.usize(..500) };
            let most = [1, 3, 1000, u64::MAX][random.usize(..4)];
            let mut rows: Vec<Vec<u64>> =
                (0..count).map(|_| (0..width).map(|_| random.u64(..=most)).collect()).collect();
            let mut sorter =
                Sorter::new(width, Room { bytes: 1 << random.usize(..28), temp_dir: std::env::temp_dir() });
            rows.iter().for_each(|row| sorter.push(&[row]).unwrap());
            let mut got = Vec::new();
            let keep = |row: &[u64]| {
                got.push(row.to_vec());
                Ok(())
            };
            sorter.finish().unwrap().drain(keep).unwrap();
            rows.sort();
            assert_eq!(got, rows);
        }
    }
}
