//! Measures the sampled pairs, and chooses those to show.

use std::collections::BTreeMap;

use super::gather::{BAND, Basis, Histogram, lot};
use super::measure::{Measured, Ruler};
use super::texts::Texts;
use crate::error::Result;
use crate::format::recipe::Recipe;
use crate::format::records::Member;

const LEAST_SIMILAR: usize = 20;
const PER_BAND: usize = 3;

/// A removed document and the one that was kept for it.
pub struct Pair {
    pub member: Member,
    /// None if either has no text.
    pub measured: Option<Measured>,
    /// The stream's similarity, if it is that of these two.
    pub estimate: Option<u16>,
}

impl Pair {
    pub fn similarity(&self) -> Option<u16> {
        self.measured.map(|measured| measured.similarity).or(self.estimate)
    }

    /// Least similar first, and unknown last.
    fn rank(&self) -> (u16, u64) {
        (self.similarity().unwrap_or(u16::MAX), self.member.document)
    }
}

pub struct Examples {
    /// The similarities of all the candidates that have both texts.
    pub measured: Histogram,
    pub least: Vec<Pair>,
    /// Others, by the lower edge of their band.
    pub bands: BTreeMap<u16, Vec<Pair>>,
}

impl Examples {
    pub fn choose(recipe: &Recipe, basis: Basis, candidates: &[Member], texts: &Texts) -> Result<Self> {
        let (mut ruler, mut histogram, mut least) = (Ruler::new(recipe), Histogram::default(), Vec::new());
        for &member in candidates {
            let both = texts.get(member.kept)?.ok().zip(texts.get(member.document)?.ok());
            let measured = both.map(|(kept, removed)| ruler.measure(&kept, &removed));
            measured.inspect(|measured| histogram.add(measured.similarity));
            let estimate = (basis == Basis::Estimated).then_some(member.similarity as u16);
            least.push(Pair { member, measured, estimate });
        }
        least.sort_by_key(Pair::rank);
        let mut rest = least.split_off(LEAST_SIMILAR.min(least.len()));
        rest.sort_by_key(|pair| (pair.measured.is_none(), lot(&pair.member)));
        let mut bands: BTreeMap<u16, Vec<Pair>> = BTreeMap::new();
        for pair in rest {
            let Some(similarity) = pair.similarity() else { continue };
            let band = bands.entry(similarity / BAND * BAND).or_default();
            if band.len() < PER_BAND {
                band.push(pair);
                band.sort_by_key(Pair::rank);
            }
        }
        Ok(Self { measured: histogram, least, bands })
    }
}
