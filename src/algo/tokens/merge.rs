//! Byte-pair merging: join the neighbours that make the lowest-ranked token, leftmost first, until
//! none make a token.
//!
//! That is quadratic, so a long piece is taken a step at a time. A row of tokens is the merge of its
//! bytes exactly when every two neighbours are the merge of theirs. So each step merges its bytes
//! together with the last few tokens, and stands if the first of those comes out unchanged. A heap
//! would need tens of bytes for each byte of the piece, and is slower on the usual short ones.

use fearless_simd::prelude::*;
use fearless_simd::u32x16;

use super::vocabulary::{NO_TOKEN, Vocabulary};
use crate::algo::simd::vectorized;

/// New bytes in a step.
const STEP: usize = 32;

/// A token so far, stored at the offset of its first byte.
#[derive(Clone, Copy, Default)]
struct Node {
    rank: u32,
    previous: u32,
    next: u32,
}

/// Reusable buffers.
#[derive(Default)]
pub struct Merger {
    nodes: Vec<Node>,
    /// For each node, the rank that it makes with the next one. It is whole vectors long, and
    /// every merge leaves it all [`NO_TOKEN`].
    joins: Vec<u32>,
    /// Where each token of the piece starts.
    starts: Vec<usize>,
}

impl Merger {
    /// Appends the ranks of the piece `padded[start..end]`.
    pub fn merge(&mut self, vocabulary: &Vocabulary, padded: &[u8], start: usize, end: usize, ranks: &mut Vec<u32>) {
        let first = ranks.len();
        self.starts.clear();
        for step in (start..end).step_by(STEP) {
            let mut redone = 1;
            let (kept, from) = loop {
                let kept = self.starts.len().saturating_sub(redone);
                let from = self.starts.get(kept).copied().unwrap_or(start);
                vectorized!(simd => self.merge_all(simd, vocabulary, &padded[from..], end.min(step + STEP) - from));
                if kept == 0 || self.nodes[0].rank == ranks[first + kept] {
                    break (kept, from);
                }
                redone *= 2;
            };
            ranks.truncate(first + kept);
            self.starts.truncate(kept);
            let mut at = 0;
            while let Some(node) = self.nodes.get(at) {
                ranks.push(node.rank);
                self.starts.push(from + at);
                at = node.next as usize;
            }
        }
    }

    /// Leaves the merge of `padded[..length]` in the nodes.
    #[inline(always)]
    fn merge_all<S: Simd>(&mut self, simd: S, vocabulary: &Vocabulary, padded: &[u8], length: usize) {
        self.nodes.resize(length, Node::default());
        self.joins.resize(length.next_multiple_of(16), NO_TOKEN);
        let (nodes, joins) = (&mut self.nodes[..], &mut self.joins[..]);
        for (at, node) in nodes.iter_mut().enumerate() {
            let rank = vocabulary.rank(padded, at, at + 1);
            *node = Node { rank, previous: at.saturating_sub(1) as u32, next: at as u32 + 1 };
            joins[at] = vocabulary.rank(padded, at, at + 2);
        }
        joins[length - 1] = NO_TOKEN;
        while let Some((at, rank)) = lowest(simd, joins) {
            let absorbed = nodes[at].next as usize;
            let next = nodes[absorbed].next;
            (nodes[at].rank, nodes[at].next) = (rank, next);
            (joins[at], joins[absorbed]) = (NO_TOKEN, NO_TOKEN);
            if let Some(following) = nodes.get_mut(next as usize) {
                following.previous = at as u32;
                joins[at] = vocabulary.rank(padded, at, following.next as usize);
            }
            if at > 0 {
                let previous = nodes[at].previous as usize;
                joins[previous] = vocabulary.rank(padded, previous, next as usize);
            }
        }
    }
}

/// The first position of the lowest rank, and that rank, unless all are [`NO_TOKEN`].
#[inline(always)]
fn lowest<S: Simd>(simd: S, joins: &[u32]) -> Option<(usize, u32)> {
    let blocks = joins.as_chunks().0;
    let mut least = u32x16::splat(simd, NO_TOKEN);
    for block in blocks {
        least = least.min(u32x16::load_array_ref(simd, block));
    }
    let rank = least.reduce_min();
    if rank != NO_TOKEN {
        for (index, block) in blocks.iter().enumerate() {
            let found = u32x16::load_array_ref(simd, block).simd_eq(rank).to_bitmask();
            if found != 0 {
                return Some((16 * index + found.trailing_zeros() as usize, rank));
            }
        }
    }
    None
}
