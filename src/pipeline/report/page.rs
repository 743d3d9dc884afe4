//! What the page says, section by section.

use std::cmp::Reverse;

use indicatif::{DecimalBytes, HumanCount};

use super::examples::{Examples, Pair};
use super::gather::{BAND, Basis, Histogram, Tally};
use super::html::{self, Column, bar, escape, percent, table};
use super::texts::Texts;
use crate::algo::banding::IDENTICAL;
use crate::error::Result;
use crate::format::catalog::{Catalog, Source};
use crate::format::recipe::Recipe;

const FILES: usize = 15;
const EXCERPT: usize = 160;

const BY_ESTIMATE: &str = " The run went by estimates, so a pair can measure below its threshold, \
                           and the least similar are the worst of those with the lowest estimates.";

const HEAD: &str = concat!(
    "<!DOCTYPE html>\n<html lang=en>\n<meta charset=utf-8>\n",
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n",
    "<meta name=viewport content=\"width=device-width, initial-scale=1\">\n",
    "<title>Deduplication report</title>\n<style>\n",
    include_str!("style.css"),
    "</style>\n<main>\n<h1>Deduplication report</h1>\n"
);

pub struct Report<'a> {
    pub catalog: &'a Catalog,
    pub tally: &'a Tally,
    pub basis: Basis,
    pub examples: &'a Examples,
    pub texts: &'a Texts,
}

fn count(number: u64) -> String {
    HumanCount(number).to_string()
}

fn decimal(similarity: u16, places: usize) -> String {
    format!("{:.places$}", f64::from(similarity) / f64::from(IDENTICAL))
}

fn section(id: &str, title: &str, note: &str, body: &str) -> String {
    format!("<section id={id}>\n<h2>{title}</h2>\n<p class=note>{note}</p>\n{body}</section>\n")
}

impl Report<'_> {
    pub fn render(&self) -> Result<String> {
        let mut page = [HEAD, &self.method()?, &self.totals()].concat();
        if self.tally.removed == 0 {
            page += "<p>No duplicates were found, so nothing was removed.</p>\n";
        } else {
            page += "<nav><a href=#sizes>Cluster sizes</a> <a href=#files>Files</a> \
                     <a href=#largest>Largest clusters</a> <a href=#pairs>Kept and removed texts</a></nav>\n";
            page += &self.similarities()?;
            page += &format!("<div class=halves>\n{}{}</div>\n", self.sizes(), self.files());
            page += &self.largest()?;
            page += &self.pairs()?;
        }
        Ok(page + concat!("<footer>dedupipe ", env!("CARGO_PKG_VERSION"), "</footer>\n</main>\n</html>\n"))
    }

    /// The files of this run, without those of older corpora.
    fn own(&self) -> impl Iterator<Item = (u64, &Source)> {
        self.catalog.sources().iter().filter(|(_, source)| !source.reference).map(|(&file, source)| (file, source))
    }

    fn lines(&self) -> u64 {
        self.own().fold(0, |sum, (_, source)| sum.saturating_add(source.checksum.lines))
    }

    fn id(&self, document: u64) -> String {
        let mut id = Vec::new();
        self.catalog.write_id(document, &mut id);
        html::name(&String::from_utf8_lossy(&id))
    }

    fn method(&self) -> Result<String> {
        let word = |value: serde_json::Value| escape(value.as_str().unwrap_or_default());
        let method = match &self.catalog.header()?.recipe {
            Recipe::Exact { hash_bits } => {
                let key = self.own().find_map(|(_, source)| source.field.json_key()).map_or("text", |key| &key.0);
                format!("Exact matching of {}, by a hash of {hash_bits} bits", html::name(key))
            }
            Recipe::MinHash(recipe) => format!(
                "MinHash of {}-grams ({} tokenizer) in {} bands of {}, {}, with {} linkage",
                recipe.ngram_size,
                word(serde_json::to_value(recipe.tokenizer)?),
                recipe.num_buckets,
                recipe.bucket_size,
                match recipe.sketch_size {
                    0 => "unverified".into(),
                    _ => format!("verified at threshold <b>{}</b>", recipe.threshold),
                },
                word(serde_json::to_value(recipe.linkage)?),
            ),
        };
        Ok(format!("<p class=note>{method}.</p>\n"))
    }

    fn totals(&self) -> String {
        let Tally { removed, clusters, .. } = *self.tally;
        let (lines, files) = (self.lines(), self.own().count() as u64);
        let bytes = DecimalBytes(self.own().fold(0, |sum, (_, source)| sum.saturating_add(source.checksum.bytes)));
        let largest = self.tally.largest().first().map_or(0, |member| member.size);
        let cards = [
            (lines, "input lines", format!("{bytes} in {} file{}", count(files), if files == 1 { "" } else { "s" })),
            (removed, "documents removed", format!("{} of the lines", percent(removed, lines))),
            (lines.saturating_sub(removed), "lines left", "any blank or bad ones included".into()),
            (clusters, "clusters", format!("the largest has {} documents", count(largest))),
        ];
        let card = |(number, what, more)| format!("<div><b>{}</b> {what}<small>{more}</small></div>\n", count(number));
        format!("<div class=totals>\n{}</div>\n", cards.map(card).concat())
    }

    fn similarities(&self) -> Result<String> {
        let Recipe::MinHash(recipe) = &self.catalog.header()?.recipe else { return Ok(String::new()) };
        let sampled = self.basis == Basis::Sampled;
        let histogram = if sampled { &self.examples.measured } else { &self.tally.estimates };
        let title = "Similarity to the kept document";
        let Some(least) = histogram.least() else {
            return Ok(section(
                "similarity",
                title,
                "Unknown: it must be measured, and no sampled pair has texts.",
                "",
            ));
        };
        let threshold = if sampled { 0 } else { (recipe.threshold * f64::from(IDENTICAL)).round() as u16 };
        let first = least.min(IDENTICAL - 2 * BAND) / BAND * BAND;
        let (chart_note, table_note) = if sampled {
            let note = format!(
                "This run did not check each removal against the kept document, so this is a <b>sample</b>: \
                 {} of the {} removals, measured from their texts.",
                count(histogram.count(..)),
                count(self.tally.removed)
            );
            (
                note,
                "Approximate: scaled up from the sample, as if each removal had to be this similar to what was kept.",
            )
        } else {
            (
                "All removed documents, by the similarity that their sketches estimate.".into(),
                "Approximate: a document that is spared may match another, or be kept in place of others.",
            )
        };
        let table_note = format!("{table_note} A lower threshold than this run's needs a new run.");
        let table = self.thresholds(histogram, first, threshold);
        Ok(format!(
            "<div class=halves>\n{}{}</div>\n",
            section("similarity", title, &chart_note, &chart(histogram, first)),
            section("thresholds", "Choosing a threshold", &table_note, &table)
        ))
    }

    /// A row for each band's edge from `first`, none below the run's own `threshold`.
    fn thresholds(&self, histogram: &Histogram, first: u16, threshold: u16) -> String {
        let (total, lines) = (histogram.count(..), self.lines());
        let edges = (first..=IDENTICAL).step_by(BAND.into()).filter(|&edge| edge > threshold);
        let rows = (threshold > 0).then_some(threshold).into_iter().chain(edges).map(|edge| {
            // An estimate is rounded, and can fall just short of the threshold that it passed.
            let passing = if edge == threshold { total } else { histogram.count(edge..) };
            let removed = (passing as f64 / total as f64 * self.tally.removed as f64).round() as u64;
            let link = match self.examples.bands.contains_key(&edge) {
                true => format!("<a href=#band-{edge}>examples</a>"),
                false => String::new(),
            };
            let label = decimal(edge, if edge % 10 == 0 { 2 } else { 3 });
            [label, count(removed), percent(removed, lines), bar(passing, total), link]
        });
        table("counts", ["Threshold", "Still removed", "Of lines", "", ""], rows)
    }

    fn sizes(&self) -> String {
        let sizes = &self.tally.sizes;
        let most = sizes.values().fold((0, 0), |most, size| (size.0.max(most.0), size.1.max(most.1)));
        let rows = sizes.iter().map(|(&top, &(clusters, removed))| {
            let label = if top == 2 { count(top) } else { format!("{}–{}", count(top / 2 + 1), count(top)) };
            [label, count(clusters), bar(clusters, most.0), count(removed), bar(removed, most.1)]
        });
        let table = table("counts", ["Size", "Clusters", "", "Removed", ""], rows);
        section("sizes", "Cluster sizes", "A cluster is one kept document and those removed for it.", &table)
    }

    fn files(&self) -> String {
        let removed = |file| self.tally.removed_by_file.get(&file).copied().unwrap_or(0);
        let mut files: Vec<_> = self.own().map(|(file, source)| (source, removed(file))).collect();
        files.sort_by_key(|&(_, removed)| Reverse(removed));
        let rest = files.split_off(FILES.min(files.len()));
        let row = |label: String, files: &[(&Source, u64)]| {
            let lines = files.iter().fold(0u64, |sum, (source, _)| sum.saturating_add(source.checksum.lines));
            let removed = files.iter().map(|(_, removed)| removed).sum();
            [label, count(lines), count(removed), percent(removed, lines), bar(removed, lines)]
        };
        let rows = files.iter().map(|&file| row(html::name(&file.0.path), &[file]));
        let rest = (!rest.is_empty()).then(|| row(format!("{} more", count(rest.len() as u64)), &rest));
        let table = table("files", ["File", "Lines", "Removed", "Share", ""], rows.chain(rest));
        section("files", "Removal by file", "The files that lost the most documents.", &table)
    }

    fn largest(&self) -> Result<String> {
        let mut rows = Vec::new();
        for member in self.tally.largest() {
            let start = html::excerpt(self.texts.start(member.kept, 32 * EXCERPT)?, EXCERPT);
            rows.push([count(member.size), self.id(member.kept), start]);
        }
        let table = table("largest", ["Size", "Kept document", "Its beginning"], rows);
        Ok(section("largest", "Largest clusters", "Templates and boilerplate show up here.", &table))
    }

    fn pairs(&self) -> Result<String> {
        let marks = "Marked is what only the <del>kept</del> or only the <ins>removed</ins> text has.";
        let (heading, note) = match self.basis {
            Basis::SameText => ("A sample", "Each removed text equals the one that was kept.".into()),
            Basis::SameKey => (
                "The least similar of a sample",
                format!("These share a key, whatever their texts, which are measured in 5-grams of words. {marks}"),
            ),
            Basis::Estimated | Basis::Sampled => (
                if self.basis == Basis::Sampled { "The least similar of the sample" } else { "The least similar" },
                format!(
                    "Read down until the pairs look like duplicates to you: that is your threshold. \
                     Measured is the Jaccard similarity of the two texts' shingles. {marks}{}",
                    if self.basis == Basis::Sampled { "" } else { BY_ESTIMATE }
                ),
            ),
        };
        let mut groups = vec![("least".to_owned(), heading.to_owned(), &self.examples.least)];
        groups.extend(self.examples.bands.iter().map(|(&edge, pairs)| {
            let range = match edge {
                IDENTICAL => format!("At {}", decimal(edge, 2)),
                _ => format!("{} to {}", decimal(edge, 2), decimal(edge + BAND, 2)),
            };
            (format!("band-{edge}"), range, pairs)
        }));
        let links: String = groups.iter().map(|(id, title, _)| format!("<a href=#{id}>{title}</a> ")).collect();
        let mut body = if groups.len() > 1 { format!("<nav>{links}</nav>\n") } else { String::new() };
        for (id, title, pairs) in groups {
            body += &format!("<h3 id={id}>{title}</h3>\n");
            for pair in pairs {
                body += &self.pair(pair)?;
            }
        }
        Ok(section("pairs", "Kept and removed texts", &note, &body))
    }

    fn pair(&self, Pair { member, measured, estimate }: &Pair) -> Result<String> {
        let mut facts = vec![match measured {
            Some(measured) => {
                format!("<b>{}{}</b> measured", if measured.exact { "" } else { "≈" }, decimal(measured.similarity, 3))
            }
            None => "not measured".into(),
        }];
        facts.extend(estimate.map(|estimate| format!("{} estimated", decimal(estimate, 3))));
        facts.push(format!("cluster of {}", count(member.size)));
        let texts = [self.texts.get(member.kept)?, self.texts.get(member.document)?];
        facts.extend((texts[0].is_ok() && texts[0] == texts[1]).then(|| "identical texts".into()));
        Ok(format!(
            "<details class=pair open><summary>{}</summary><div class=sides>\n\
             <div class=side><b>Kept</b> {}</div><div class=side><b>Removed</b> {}</div>\n{}</div></details>\n",
            facts.join(" · "),
            self.id(member.kept),
            self.id(member.document),
            html::side_by_side(texts)
        ))
    }
}

/// Columns from `first` to 1: finer, and with more ticks, when that range is short.
fn chart(histogram: &Histogram, first: u16) -> String {
    let (step, tick) = if first >= 600 { (10, BAND) } else { (25, 4 * BAND) };
    let column = |from: u16| Column {
        count: histogram.count(from..from + step),
        title: if from == IDENTICAL { "1".into() } else { [from, from + step - 1].map(|x| decimal(x, 3)).join(" to ") },
        tick: if from.is_multiple_of(tick) { decimal(from, 2) } else { String::new() },
    };
    let columns: Vec<Column> = (first..=IDENTICAL).step_by(step.into()).map(column).collect();
    html::columns("Removed documents by similarity", &columns)
}
