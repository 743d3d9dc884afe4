//! Sorts rows of words. Most rows here begin with a hash, and dealing them out by its top bits is
//! several times faster than comparing them.

use rayon::prelude::*;

use super::simd::prefetch;

/// Below this many rows, comparing is quicker than dealing.
const FEW: usize = 24;
/// Up to this many rows are dealt through a copy, which then stays in a core's cache.
const CACHED: usize = 1 << 15;

/// Maps first words to one of about `1 << bits` piles, in order. None if they are all equal.
fn piles<const N: usize>(rows: &[[u64; N]], bits: u32) -> Option<impl Fn(&[u64; N]) -> usize + use<N>> {
    let (least, most) = rows.iter().fold((u64::MAX, 0), |(least, most), row| (row[0].min(least), row[0].max(most)));
    let shift = (most.checked_sub(least)?.checked_ilog2()? + 1).saturating_sub(bits);
    Some(move |row: &[u64; N]| ((row[0] - least) >> shift) as usize)
}

/// Where each pile begins, and where the last ends.
fn bounds<const N: usize>(rows: &[[u64; N]], bits: u32, pile: impl Fn(&[u64; N]) -> usize) -> Vec<usize> {
    let mut bounds = vec![0; (1 << bits) + 1];
    rows.iter().for_each(|row| bounds[pile(row) + 1] += 1);
    (1..bounds.len()).for_each(|index| bounds[index] += bounds[index - 1]);
    bounds
}

/// Sorts in place, on all of rayon's threads.
pub fn sort<const N: usize>(rows: &mut [[u64; N]]) {
    if rows.len() <= CACHED {
        return sort_cached(rows);
    }
    let bits = (rows.len() / (CACHED / 8)).ilog2().min(9);
    let Some(pile) = piles(rows, bits) else { return rows.par_sort_unstable() };
    let bounds = bounds(rows, bits, &pile);
    // Each swap sends a row to its pile. Swapping along a pile, rather than following one row's
    // chain of displacements, lets their cache misses overlap.
    let mut next = bounds.clone();
    while (0..1 << bits).any(|own| next[own] < bounds[own + 1]) {
        for own in 0..1 << bits {
            for index in next[own]..bounds[own + 1] {
                let slot = &mut next[pile(&rows[index])];
                rows.swap(index, *slot);
                *slot += 1;
            }
        }
    }
    let mut rest = rows;
    let split = bounds.windows(2).filter_map(|pile| rest.split_off_mut(..pile[1] - pile[0]));
    split.collect::<Vec<_>>().into_par_iter().for_each(sort);
}

fn sort_cached<const N: usize>(rows: &mut [[u64; N]]) {
    let bits = rows.len().max(2).ilog2();
    let Some(pile) = (rows.len() > FEW).then(|| piles(rows, bits)).flatten() else { return rows.sort_unstable() };
    let mut next = bounds(rows, bits, &pile);
    let crowded: Vec<_> = next.windows(2).map(|pile| pile[0]..pile[1]).filter(|pile| pile.len() > FEW).collect();
    for row in Vec::from(&*rows) {
        let slot = &mut next[pile(&row)];
        rows[*slot] = row;
        *slot += 1;
    }
    crowded.into_iter().for_each(|pile| sort_cached(&mut rows[pile]));
    // No row is now more than a small pile away from its place.
    for index in 1..rows.len() {
        let (row, mut slot) = (rows[index], index);
        while slot > 0 && rows[slot - 1][0] >= row[0] && rows[slot - 1] > row {
            rows[slot] = rows[slot - 1];
            slot -= 1;
        }
        rows[slot] = row;
    }
}

/// The order of rows that are too wide to move about: for each place, a first word and a row's index.
pub struct Order(Vec<[u64; 2]>);

impl Order {
    pub fn of(rows: &[u64], width: usize) -> Self {
        let mut order: Vec<[u64; 2]> = rows.chunks_exact(width).zip(0..).map(|(row, index)| [row[0], index]).collect();
        sort(&mut order);
        let row = |entry: &[u64; 2]| &rows[entry[1] as usize * width..][..width];
        order.par_chunk_by_mut(|a, b| a[0] == b[0]).for_each(|ties| ties.sort_unstable_by_key(row));
        Self(order)
    }

    /// Fills `out` with the sorted rows from place `first` on.
    pub fn gather(&self, rows: &[u64], width: usize, first: usize, out: &mut [u64]) {
        let row = |entry: &[u64; 2]| &rows[entry[1] as usize * width..][..width];
        for (place, slot) in (first..).zip(out.chunks_exact_mut(width)) {
            self.0.get(place + 8).into_iter().flat_map(|later| row(later).iter().step_by(8)).for_each(prefetch);
            slot.copy_from_slice(row(&self.0[place]));
        }
    }
}
