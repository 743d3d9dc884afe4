//! The one external sorter: rows of words, in lexicographic order, within a memory budget.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use super::counters;
use crate::algo::lines::Lines;
use crate::algo::sort::{sort, sort_wide};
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

    fn sort(&mut self) {
        let (rows, started) = (&mut Self::words(&mut self.buffer)[..self.length], counters::process_time());
        match self.width {
            _ if rows.chunks_exact(self.width).is_sorted() => {}
            1 => sort::<1>(rows.as_chunks_mut().0),
            2 => sort::<2>(rows.as_chunks_mut().0),
            3 => sort::<3>(rows.as_chunks_mut().0),
            NARROW => sort::<NARROW>(rows.as_chunks_mut().0),
            width => sort_wide(rows, width),
        }
        counters::add_parallel(counters::process_time() - started);
    }

    fn spill(&mut self) -> Result<()> {
        self.sort();
        let (file, rows) = (self.room.file(&mut self.file), &Self::words(&mut self.buffer)[..self.length]);
        file.and_then(|mut file| file.write_all(bytemuck::cast_slice(rows))).at(&self.room)?;
        self.run_ends.push(self.run_ends.last().unwrap_or(&0) + std::mem::take(&mut self.length) as u64);
        Ok(())
    }

    pub fn finish(mut self) -> Result<Sorted> {
        let window = (self.capacity / (self.run_ends.len() + 1)).min(1 << 15).div_ceil(self.width).max(8) * self.width;
        if self.file.is_some() {
            self.spill()?;
            self.buffer = None;
            self.buffer = Some(Lines::zeroed((window * self.run_ends.len()).div_ceil(8))?);
        } else {
            self.sort();
        }
        let Self { width, buffer, length, room, file, run_ends, .. } = self;
        let starts = [0].into_iter().chain(run_ends.iter().copied());
        let mut runs: Vec<Run> =
            starts.zip(&run_ends).map(|(start, &end)| Run { held: 0..0, stored: start..end }).collect();
        runs.extend(file.is_none().then_some(Run { held: 0..length, stored: 0..0 }));
        let buffer = buffer.map_or_else(|| Lines::zeroed(1), Ok)?;
        let mut sorted = Sorted { width, buffer, window, runs, heap: Vec::new(), file, room };
        for run in 0..sorted.runs.len() {
            if let Some(first) = sorted.load(run)? {
                sorted.heap.push((first, run));
            }
        }
        (0..sorted.heap.len()).rev().for_each(|slot| sorted.sift(slot));
        Ok(sorted)
    }
}

struct Run {
    /// The words of the buffer, and then of the file, that are still to be read.
    held: std::ops::Range<usize>,
    stored: std::ops::Range<u64>,
}

/// A cursor over sorted rows.
pub struct Sorted {
    width: usize,
    buffer: Lines,
    /// Each run has this many words of the buffer, unless there is no file.
    window: usize,
    runs: Vec<Run>,
    /// The first word of each run's next row, and the run; least first.
    heap: Vec<(u64, usize)>,
    file: Option<File>,
    room: Room,
}

impl Sorted {
    /// The current row, or None at the end.
    #[inline(always)]
    pub fn row(&self) -> Option<&[u64]> {
        self.heap.first().map(|&(_, run)| self.head(run))
    }

    /// Moves on from the current row, which must exist.
    #[inline(always)]
    pub fn advance(&mut self) -> Result<()> {
        let run = self.heap[0].1;
        self.runs[run].held.start += self.width;
        match self.load(run)? {
            Some(first) => self.heap[0].0 = first,
            None => drop(self.heap.swap_remove(0)),
        }
        if self.heap.len() > 1 {
            self.sift(0);
        }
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
    fn head(&self, run: usize) -> &[u64] {
        &self.buffer.as_flattened()[self.runs[run].held.start..][..self.width]
    }

    /// The first word of a run's next row, read from the file if need be.
    #[inline(always)]
    fn load(&mut self, index: usize) -> Result<Option<u64>> {
        let (Run { held, stored }, words) = (&mut self.runs[index], self.buffer.as_flattened_mut());
        if let Some(file) = self.file.as_ref().filter(|_| held.start == held.end) {
            let count = (stored.end - stored.start).min(self.window as u64);
            *held = index * self.window..index * self.window + count as usize;
            file.read_exact_at(bytemuck::cast_slice_mut(&mut words[held.clone()]), stored.start * 8).at(&self.room)?;
            stored.start += count;
        }
        Ok(words[held.clone()].first().copied())
    }

    fn sift(&mut self, mut slot: usize) {
        let less = |sorted: &Self, one: usize, other: usize| {
            let (a, b) = (sorted.heap[one], sorted.heap[other]);
            if a.0 == b.0 { sorted.head(a.1) < sorted.head(b.1) } else { a.0 < b.0 }
        };
        while 2 * slot + 1 < self.heap.len() {
            let left = 2 * slot + 1;
            let child = left + usize::from(left + 1 < self.heap.len() && less(self, left + 1, left));
            if !less(self, child, slot) {
                break;
            }
            self.heap.swap(slot, child);
            slot = child;
        }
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
