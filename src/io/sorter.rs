//! The one external sorter: rows of words, in lexicographic order, within a memory budget.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use rayon::prelude::*;

use super::counters;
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
    rows: Vec<u64>,
    /// The most words held in memory.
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
        Self { width, rows: Vec::new(), capacity, room, file: None, run_ends: Vec::new() }
    }

    /// Adds one row, given in pieces.
    #[inline]
    pub fn push(&mut self, pieces: &[&[u64]]) -> Result<()> {
        if self.rows.len() == self.rows.capacity() {
            self.make_room()?;
        }
        pieces.iter().for_each(|piece| self.rows.extend_from_slice(piece));
        Ok(())
    }

    #[cold]
    fn make_room(&mut self) -> Result<()> {
        let more = self.rows.len().max(1024 * self.width).min(self.capacity.saturating_sub(self.rows.len()));
        if more == 0 { self.spill() } else { Ok(self.rows.try_reserve_exact(more)?) }
    }

    fn sort(&mut self) {
        fn narrow<const WIDTH: usize>(rows: &mut [u64]) {
            let rows = rows.as_chunks_mut::<WIDTH>().0;
            if rows.len() < 1 << 14 { rows.sort_unstable() } else { rows.par_sort_unstable() }
        }
        let started = counters::process_time();
        match self.width {
            1 => narrow::<1>(&mut self.rows),
            2 => narrow::<2>(&mut self.rows),
            3 => narrow::<3>(&mut self.rows),
            NARROW => narrow::<NARROW>(&mut self.rows),
            _ => self.sort_wide(),
        }
        counters::add_parallel(counters::process_time() - started);
    }

    fn sort_wide(&mut self) {
        let (width, rows) = (self.width, &mut self.rows);
        if rows.chunks_exact(width).is_sorted() {
            return;
        }
        let mut order: Vec<(u64, usize)> = rows.chunks_exact(width).map(|row| row[0]).zip(0..).collect();
        let row = |index: usize| &rows[index * width..][..width];
        order.par_sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| row(a.1).cmp(row(b.1))));
        let mut held = vec![0; width];
        for first in 0..order.len() {
            held.copy_from_slice(&rows[first * width..][..width]);
            let mut slot = first;
            loop {
                let source = std::mem::replace(&mut order[slot].1, slot);
                if source == first {
                    break;
                }
                rows.copy_within(source * width..(source + 1) * width, slot * width);
                slot = source;
            }
            rows[slot * width..][..width].copy_from_slice(&held);
        }
    }

    fn spill(&mut self) -> Result<()> {
        self.sort();
        let file = self.room.file(&mut self.file);
        file.and_then(|mut file| file.write_all(bytemuck::cast_slice(&self.rows))).at(&self.room)?;
        self.run_ends.push(self.run_ends.last().unwrap_or(&0) + self.rows.len() as u64);
        self.rows.clear();
        Ok(())
    }

    pub fn finish(mut self) -> Result<Sorted> {
        if self.file.is_some() {
            self.spill()?;
        } else {
            self.sort();
        }
        let Self { width, rows, capacity, room, file, run_ends } = self;
        let window = (capacity / run_ends.len().max(1)).min(1 << 15).div_ceil(width).max(8) * width;
        let starts = [0].into_iter().chain(run_ends.iter().copied());
        let mut runs: Vec<Run> =
            starts.zip(&run_ends).map(|(start, &end)| Run { rows: Vec::new(), at: 0, stored: start..end }).collect();
        if file.is_none() {
            runs.push(Run { rows, at: 0, stored: 0..0 });
        }
        let mut sorted = Sorted { width, window, runs, heap: Vec::new(), file, room };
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
    rows: Vec<u64>,
    at: usize,
    /// The words of the file that are still to be read.
    stored: std::ops::Range<u64>,
}

/// A cursor over sorted rows.
pub struct Sorted {
    width: usize,
    /// Words read from a run at a time.
    window: usize,
    runs: Vec<Run>,
    /// The first word of each run's next row, and the run; least first.
    heap: Vec<(u64, usize)>,
    file: Option<File>,
    room: Room,
}

impl Sorted {
    /// The current row, or None at the end.
    #[inline]
    pub fn row(&self) -> Option<&[u64]> {
        self.heap.first().map(|&(_, run)| self.head(run))
    }

    /// Moves on from the current row, which must exist.
    #[inline]
    pub fn advance(&mut self) -> Result<()> {
        let run = self.heap[0].1;
        self.runs[run].at += self.width;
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
    #[inline]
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

    #[inline]
    fn head(&self, run: usize) -> &[u64] {
        &self.runs[run].rows[self.runs[run].at..][..self.width]
    }

    /// The first word of a run's next row, read from the file if need be.
    #[inline]
    fn load(&mut self, run: usize) -> Result<Option<u64>> {
        let run = &mut self.runs[run];
        if let Some(file) = self.file.as_ref().filter(|_| run.at == run.rows.len()) {
            run.rows.resize((run.stored.end - run.stored.start).min(self.window as u64) as usize, 0);
            file.read_exact_at(bytemuck::cast_slice_mut(&mut run.rows), run.stored.start * 8).at(&self.room)?;
            run.stored.start += run.rows.len() as u64;
            run.at = 0;
        }
        Ok(run.rows.get(run.at).copied())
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
