//! Counts and samples a cluster stream, in memory that does not grow with its records.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::algo::banding::IDENTICAL;
use crate::algo::hash::mix;
use crate::error::Result;
use crate::format::catalog::{Catalog, split};
use crate::format::key::Field;
use crate::format::recipe::{Linkage, Recipe};
use crate::format::records::{Member, UNVERIFIED};

const LARGEST: usize = 20;

/// Pairs that are measured when the stream's similarities say nothing of the kept document.
const UNIFORM: usize = 1000;

/// More are read than shown, because measuring moves a pair from where its estimate put it.
const LOWEST: usize = 100;
const PER_BAND: usize = 10;

/// Similarities are in thousandths. Identical pairs have a band of their own.
pub const BAND: u16 = 50;

/// What the stream's similarities are worth.
#[derive(Clone, Copy, PartialEq)]
pub enum Basis {
    /// The texts are equal.
    SameText,
    /// A `--hash-key` is equal, and the texts may be anything.
    SameKey,
    /// Each is an estimate against the kept document.
    Estimated,
    /// There are none, or they are those of a link in a chain.
    Sampled,
}

/// The members with the `N` least keys.
#[derive(Default)]
struct Least<K, const N: usize>(BTreeMap<K, Member>);

impl<K: Ord, const N: usize> Least<K, N> {
    fn offer(&mut self, key: K, member: &Member) {
        if self.0.len() < N || self.0.last_key_value().is_some_and(|(last, _)| key < *last) {
            self.0.insert(key, *member);
            if self.0.len() > N {
                self.0.pop_last();
            }
        }
    }
}

/// How many pairs have each similarity.
#[derive(Default)]
pub struct Histogram(BTreeMap<u16, u64>);

impl Histogram {
    pub fn add(&mut self, similarity: u16) {
        *self.0.entry(similarity).or_default() += 1;
    }

    pub fn least(&self) -> Option<u16> {
        self.0.keys().next().copied()
    }

    pub fn count(&self, range: impl std::ops::RangeBounds<u16>) -> u64 {
        self.0.range(range).map(|(_, count)| count).sum()
    }
}

#[derive(Default)]
pub struct Tally {
    pub clusters: u64,
    pub removed: u64,
    /// Clusters and their removals, by the largest size of a class: 2, 4, 8 and so on.
    pub sizes: BTreeMap<u64, (u64, u64)>,
    pub estimates: Histogram,
    pub removed_by_file: BTreeMap<u64, u64>,
    unverified: bool,
    largest: Least<(Reverse<u64>, u64), LARGEST>,
    uniform: Least<u64, UNIFORM>,
    lowest: Least<(u16, u64), LOWEST>,
    bands: BTreeMap<u16, Least<u64, PER_BAND>>,
}

/// A removal's place in a fixed shuffle, which makes samples both fair and repeatable.
pub fn lot(member: &Member) -> u64 {
    mix(member.document)
}

impl Tally {
    pub fn add(&mut self, member: &Member) {
        let class = self.sizes.entry(member.size.max(2).next_power_of_two()).or_default();
        if !member.is_removed() {
            self.clusters += 1;
            class.0 += 1;
            return self.largest.offer((Reverse(member.size), member.document), member);
        }
        self.removed += 1;
        class.1 += 1;
        *self.removed_by_file.entry(split(member.document).0).or_default() += 1;
        let (similarity, lot) = (member.similarity as u16, lot(member));
        self.uniform.offer(lot, member);
        if similarity == UNVERIFIED {
            self.unverified = true;
            return;
        }
        self.estimates.add(similarity);
        self.lowest.offer((similarity, lot), member);
        self.bands.entry(similarity.min(IDENTICAL) / BAND).or_default().offer(lot, member);
    }

    pub fn basis(&self, catalog: &Catalog) -> Result<Basis> {
        let by_key = || catalog.sources().values().any(|source| matches!(source.field, Field::HashKey(_)));
        Ok(match &catalog.header()?.recipe {
            Recipe::Exact { .. } if by_key() => Basis::SameKey,
            Recipe::Exact { .. } => Basis::SameText,
            Recipe::MinHash(recipe) if recipe.linkage == Linkage::Direct && !self.unverified => Basis::Estimated,
            Recipe::MinHash(_) => Basis::Sampled,
        })
    }

    /// The kept members of the largest clusters, largest first.
    pub fn largest(&self) -> Vec<Member> {
        self.largest.0.values().copied().collect()
    }

    /// The removals whose texts are worth reading, each once. Unless the basis is
    /// [`Basis::Estimated`], they are a uniform sample.
    pub fn candidates(&self, basis: Basis) -> Vec<Member> {
        let mut members: Vec<Member> = match basis {
            Basis::SameText => self.uniform.0.values().take(PER_BAND).copied().collect(),
            Basis::SameKey | Basis::Sampled => self.uniform.0.values().copied().collect(),
            Basis::Estimated => {
                self.lowest.0.values().chain(self.bands.values().flat_map(|band| band.0.values())).copied().collect()
            }
        };
        members.sort_by_key(|member| member.document);
        members.dedup_by_key(|member| member.document);
        members
    }
}
