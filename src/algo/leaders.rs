//! Finds similar pairs in a bucket of any size, with a bounded amount of work a member.
//!
//! Members come best first. One that is similar to no leader becomes a leader. A member is also
//! compared with the few members just before it, because its leader may itself be removed, and then
//! only an edge between the two followers keeps both from surviving.

use super::banding::differences;
use super::simd::vectorized;

/// The first half of the leaders stay for the whole bucket; later ones take turns in the rest.
const LEADERS: usize = 64;
const FOLLOWERS: usize = 16;
/// The most edges that a member gets from the leaders, and again from the followers.
const EDGES: usize = 2;

/// Rows of equal width whose oldest are overwritten once there are too many.
struct Window {
    rows: Vec<u64>,
    added: usize,
    capacity: usize,
    /// How many of the first rows are never overwritten.
    pinned: usize,
}

impl Window {
    fn new(capacity: usize, pinned: usize) -> Self {
        Self { rows: Vec::new(), added: 0, capacity, pinned }
    }

    fn add(&mut self, row: &[u64]) {
        if self.added < self.capacity {
            self.rows.extend_from_slice(row);
        } else {
            let slot = self.pinned + (self.added - self.pinned) % (self.capacity - self.pinned);
            self.rows[slot * row.len()..][..row.len()].copy_from_slice(row);
        }
        self.added += 1;
    }

    /// Appends the label and the differences of the first rows that are close to `row`.
    #[inline(always)]
    fn search(&self, row: &[u64], label: usize, allowed: usize, found: &mut Vec<u64>) {
        let mut left = EDGES;
        for other in self.rows.chunks_exact(row.len()) {
            let differences = differences(&other[label..], &row[label..]);
            if differences <= allowed {
                found.extend_from_slice(&other[..label]);
                found.push(differences as u64);
                left -= 1;
                if left == 0 {
                    break;
                }
            }
        }
    }
}

/// The members of one bucket that later ones are compared with. A row is a label and a sketch.
pub struct Bucket {
    label: usize,
    allowed: usize,
    leaders: Window,
    followers: Window,
    found: Vec<u64>,
}

impl Bucket {
    /// For rows that begin with `label` words, and match with at most `allowed` differences.
    pub fn new(label: usize, allowed: usize) -> Self {
        Self {
            label,
            allowed,
            leaders: Window::new(LEADERS, LEADERS / 2),
            followers: Window::new(FOLLOWERS, 0),
            found: Vec::new(),
        }
    }

    pub fn clear(&mut self) {
        for window in [&mut self.leaders, &mut self.followers] {
            window.rows.clear();
            window.added = 0;
        }
    }

    /// Adds a member that needs no edges.
    pub fn lead(&mut self, row: &[u64]) {
        self.leaders.add(row);
    }

    /// Adds a member, and gives the label and the differences of each earlier one that it matched.
    /// Without sketches every member matches the first.
    pub fn join(&mut self, row: &[u64]) -> impl Iterator<Item = (&[u64], usize)> {
        let Self { label, allowed, leaders, followers, found } = self;
        found.clear();
        let led = vectorized!(_ => {
            leaders.search(row, *label, *allowed, found);
            let led = !found.is_empty();
            followers.search(row, *label, *allowed, found);
            led
        });
        if !led {
            leaders.add(row);
        } else if row.len() > *label {
            followers.add(row);
        }
        found.chunks_exact(*label + 1).map(|edge| (&edge[..edge.len() - 1], edge[edge.len() - 1] as usize))
    }
}
