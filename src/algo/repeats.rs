//! Decides which paragraphs and documents repeat earlier text, by their n-grams in a Bloom filter.
//!
//! A filter's false positives must not cost text. Three or more distinct n-grams do not reach the
//! threshold by chance. A unit with fewer is *thin*: each of its n-grams is stored under several
//! hashes, and counts only if all are held.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::bloom::Filter;
use super::hash::mix;
use super::ngrams::Ngrams;
use super::tokens::segments::{Segments, line_feed};
use crate::error::Result;

/// The most that a unit's chance of being lost may be.
const LOSS: f64 = 1e-6;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RemoveType {
    Paragraph,
    Document,
    #[serde(alias = "old-both")]
    Both,
}

/// How text becomes n-grams. A filter is of use only under the settings that it was filled with.
#[derive(Clone, Copy, Serialize)]
pub struct NgramSettings {
    pub min_ngram_size: usize,
    pub max_ngram_size: usize,
    pub whole_paragraphs: bool,
    /// The unit is the whole text, so n-grams run across lines.
    pub whole_text: bool,
}

/// A paragraph, or a whole text, that has n-grams.
pub struct Unit {
    /// Its line in the text, from 0.
    pub line: usize,
    pub cut: bool,
    tokens: usize,
    /// Its n-grams, followed in a thin unit by their further hashes.
    hashes: Range<usize>,
    ngrams: usize,
}

/// A document's units, and its verdict once it is judged.
pub struct Document {
    pub units: Range<usize>,
    /// It is a repeat as a whole.
    pub condemned: bool,
    /// Nothing but white space is left of it.
    pub emptied: bool,
    pub contained: usize,
    pub tokens: usize,
}

/// The n-grams of a run of documents.
#[derive(Default)]
pub struct Grams {
    pub documents: Vec<Document>,
    pub units: Vec<Unit>,
    hashes: Vec<u64>,
    hits: Vec<bool>,
}

impl Grams {
    pub fn clear(&mut self) {
        self.documents.clear();
        self.units.clear();
        self.hashes.clear();
    }

    pub fn ngrams(&self) -> u64 {
        self.units.iter().map(|unit| unit.ngrams as u64).sum()
    }
}

/// One thread's buffers.
#[derive(Default)]
pub struct Scratch {
    segments: Segments,
    tokens: Vec<u64>,
}

/// A filter to consult, and perhaps to add to.
pub enum Access<'a> {
    Read(&'a Filter),
    Write(&'a mut Filter),
}

impl Access<'_> {
    fn filter(&self) -> &Filter {
        match self {
            Self::Read(filter) => filter,
            Self::Write(filter) => filter,
        }
    }
}

pub struct Judge {
    settings: NgramSettings,
    both: bool,
    threshold: f64,
    rate: f64,
    /// Hashes for each n-gram of a thin unit; and the distinct n-grams that make a unit not thin.
    strength: usize,
    ngrams: Ngrams,
}

/// Whether there are at least `wanted` distinct hashes. A bitmap nearly always shows it at once.
fn has_distinct(hashes: impl Iterator<Item = u64> + Clone, wanted: usize) -> bool {
    let mut seen = 0u64;
    let enough = |hash: u64| {
        seen |= 1 << (hash % 64);
        seen.count_ones() as usize >= wanted
    };
    hashes.clone().any(enough) || distinct(hashes) >= wanted
}

fn distinct(hashes: impl Iterator<Item = u64>) -> usize {
    hashes.collect::<hashbrown::HashSet<u64>>().len()
}

impl Judge {
    pub fn new(settings: NgramSettings, remove: RemoveType, threshold: f64, rate: f64) -> Self {
        // The filter's true rate is below `rate`, which covers the rounding here.
        let strength = 1 + std::iter::successors(Some(rate), |chance| Some(chance * rate))
            .take_while(|&chance| chance > LOSS * 1.01)
            .count();
        Self {
            settings,
            both: remove == RemoveType::Both,
            threshold,
            rate,
            strength,
            ngrams: Ngrams::new(settings.max_ngram_size, 0),
        }
    }

    /// Adds a document to `grams`.
    pub fn prepare(&self, text: &[u8], Scratch { segments, tokens }: &mut Scratch, grams: &mut Grams) {
        let feed = line_feed();
        tokens.clear();
        segments.hash(text, b'\n', tokens);
        if self.settings.whole_text {
            tokens.retain(|&token| token != feed);
        }
        let (first_unit, mut total) = (grams.units.len(), 0);
        for (line, tokens) in tokens.split(|&token| token == feed).enumerate() {
            total += tokens.len();
            if tokens.len() < self.settings.min_ngram_size {
                continue;
            }
            let (start, hashes) = (grams.hashes.len(), &mut grams.hashes);
            if self.settings.whole_paragraphs {
                hashes.push(self.ngrams.hash_whole(tokens));
            } else {
                self.ngrams.hash(tokens, hashes);
            }
            let ngrams = hashes.len() - start;
            if ngrams < self.strength || !has_distinct(hashes[start..].iter().copied(), self.strength) {
                for index in start..start + ngrams * (self.strength - 1) {
                    hashes.push(mix(!hashes[index]));
                }
            }
            grams.units.push(Unit { line, cut: false, tokens: tokens.len(), hashes: start..hashes.len(), ngrams });
        }
        let units = first_unit..grams.units.len();
        grams.documents.push(Document { units, condemned: false, emptied: false, contained: 0, tokens: total });
    }

    /// Records every n-gram.
    pub fn record_all(&self, filter: &mut Filter, grams: &mut Grams) -> Result<()> {
        grams.hits.resize(grams.hashes.len(), false);
        for start in (0..grams.hashes.len()).step_by(1024) {
            let end = grams.hashes.len().min(start + 1024);
            filter.look_up(&grams.hashes[start..], &mut grams.hits[start..end]);
            filter.insert(&grams.hashes[start..end], &grams.hits[start..end])?;
        }
        Ok(())
    }

    /// Gives each document its verdict, in order, recording only the text that stays.
    pub fn judge(&self, mut access: Access, grams: &mut Grams) -> Result<()> {
        let Grams { documents, units, hashes, hits } = grams;
        hits.resize(hashes.len(), false);
        for document in documents {
            let units = &mut units[document.units.clone()];
            let (Some(first), Some(last)) = (units.first(), units.last()) else { continue };
            let (start, end) = (first.hashes.start, last.hashes.end);
            // Only earlier documents count here: one that repeats itself must not be dropped for it.
            access.filter().look_up(&hashes[start..], &mut hits[start..end]);
            if self.both {
                document.contained = units.iter().map(|unit| self.contained(unit, hashes, hits)).sum();
                document.condemned = self.reaches(document.contained, units.iter().map(|unit| unit.ngrams).sum());
                if document.condemned {
                    continue;
                }
            }
            let (mut recorded, mut cut_tokens) = (false, 0);
            document.contained = 0;
            for unit in units {
                let own = unit.hashes.clone();
                if recorded && hits[own.clone()].contains(&false) {
                    access.filter().look_up(&hashes[own.start..end], &mut hits[own.clone()]);
                }
                let contained = self.contained(unit, hashes, hits);
                document.contained += contained;
                unit.cut = self.reaches(contained, unit.ngrams);
                if unit.cut {
                    cut_tokens += unit.tokens;
                } else if let Access::Write(filter) = &mut access {
                    filter.insert(&hashes[own.clone()], &hits[own])?;
                    recorded = true;
                }
            }
            document.emptied = cut_tokens == document.tokens;
            document.condemned = document.emptied && self.settings.whole_text;
        }
        Ok(())
    }

    fn reaches(&self, contained: usize, ngrams: usize) -> bool {
        contained >= self.needed(ngrams)
    }

    fn needed(&self, ngrams: usize) -> usize {
        (self.threshold * ngrams as f64 - 1e-9) as usize + 1
    }

    /// How many of a unit's n-grams are held; or none, if chance could explain its reaching the threshold.
    #[inline]
    fn contained(&self, unit: &Unit, hashes: &[u64], hits: &[bool]) -> usize {
        let (hashes, hits) = (&hashes[unit.hashes.clone()], &hits[unit.hashes.clone()]);
        if hits.len() > unit.ngrams {
            return (0..unit.ngrams).filter(|&ngram| hits[ngram..].iter().step_by(unit.ngrams).all(|&hit| hit)).count();
        }
        let contained = hits.iter().map(|&hit| usize::from(hit)).sum();
        if self.strength == 1 || !self.reaches(contained, unit.ngrams) {
            return contained;
        }
        // One n-gram can fill most of a unit. So the threshold must hold among the distinct ones too,
        // or their hits be more than Bernstein's inequality allows to chance.
        let enough = |count: usize| {
            let expected = count as f64 * self.rate;
            self.needed(count).min((expected + (28.0 * expected).sqrt()) as usize + 11)
        };
        let held = hashes.iter().zip(hits).filter(|(_, hit)| **hit).map(|(&hash, _)| hash);
        let sound = contained == unit.ngrams
            || has_distinct(held.clone(), enough(unit.ngrams))
            || distinct(held) >= enough(distinct(hashes.iter().copied()));
        if sound { contained } else { 0 }
    }
}
