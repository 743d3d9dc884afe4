//! lsh-edges: links the documents that share a key.
//!
//! Everything goes through sorters, so memory is bounded and the disk is read only in order:
//!
//! 1. Documents with one signature are *twins*: each gets an edge from the best, and drops out.
//! 2. Band keys are sorted, and those that only one document has are dropped.
//! 3. The rest are sorted by document, to pick up ranks and sketches.
//! 4. They are sorted by key again, and each bucket is searched for similar pairs.

use serde_json::json;

use crate::algo::banding::{IDENTICAL, allowed_differences, similarity};
use crate::algo::hash::scale;
use crate::algo::leaders::Bucket;
use crate::cli::flags::{Args, Command, Flag};
use crate::error::{Result, fail};
use crate::format::catalog::{Catalog, END_MARK, Header, Kind, Part};
use crate::format::rank::{Keep, MISSING};
use crate::format::recipe::Recipe;
use crate::format::records::{Edge, UNVERIFIED, document, read_keys, read_rank};
use crate::io::sorter::{Room, Sorter};
use crate::job::flags::{COMPRESS, GENERAL, MEMORY, OUTPUT, PART, TEMP_DIR};
use crate::job::inputs::Content;
use crate::job::{Job, streams};

pub const REFERENCE: Flag = Flag::value(
    "reference",
    "FILE",
    "The keys of what an older corpus kept. Its documents always win and are never removed. May be repeated.",
);

pub static COMMAND: Command = Command {
    name: "lsh-edges",
    summary: "link the documents that share a key",
    operands: "[OPTION]... [KEYS]...",
    groups: &[("Edges", &[&[REFERENCE, PART, MEMORY, TEMP_DIR, OUTPUT, COMPRESS]]), ("General", &[GENERAL])],
    run,
};

/// Appends a record's row: its keys and sketch after its document, then its rank, then its signature.
fn parse(catalog: &Catalog, record: &[u8], reference: bool, row: &mut Vec<u64>) -> Result<()> {
    let (header, start) = (catalog.header()?, row.len());
    let rest = read_keys(catalog, &header.recipe, record, row)?;
    let signature = xxhash_rust::xxh3::xxh3_128(bytemuck::cast_slice(&row[start + 1..]));
    if reference {
        row.resize(row.len() + header.keep.words(), 0);
    } else {
        read_rank(header, rest, row)?;
        row.extend((header.keep == Keep::Last).then(|| !row[start]));
    }
    row.extend([(signature >> 64) as u64, signature as u64]);
    Ok(())
}

struct Linker {
    recipe: Recipe,
    part: Part,
    room: Room,
    rank_words: usize,
    any_ranked: bool,
    /// Rows of signature, rank, document.
    signatures: Sorter,
    /// Rows of key, document.
    keys: Sorter,
    /// Rows of document, rank, sketch.
    details: Sorter,
}

impl Linker {
    fn new(Header { recipe, keep, .. }: &Header, part: Part, room: &Room) -> Self {
        let (rank_words, banded) = (keep.words(), matches!(recipe, Recipe::MinHash(_)));
        Self {
            signatures: Sorter::new(3 + rank_words, room.share(if banded { 10 } else { 70 })),
            keys: Sorter::new(2, room.share(40)),
            details: Sorter::new(1 + rank_words + recipe.sketch_words(), room.share(20)),
            recipe: recipe.clone(),
            part,
            room: room.clone(),
            rank_words,
            any_ranked: false,
        }
    }

    fn add(&mut self, rows: &[u64], reference: bool) -> Result<()> {
        let (key_words, sketch_words) = (self.recipe.key_words(), self.recipe.sketch_words());
        for row in rows.chunks_exact(1 + key_words + sketch_words + self.rank_words + 2) {
            let (document, rest) = row.split_at(1);
            let (keys, rest) = rest.split_at(key_words);
            let (sketch, rest) = rest.split_at(sketch_words);
            let (rank, signature) = rest.split_at(self.rank_words);
            self.any_ranked |= !reference && rank != MISSING;
            let mut needed = owns(self.part, signature[0]);
            if let Recipe::MinHash(_) = self.recipe {
                let mut banded = false;
                for &key in keys.iter().filter(|&&key| owns(self.part, key)) {
                    self.keys.push(&[&[key, document[0]]])?;
                    banded = true;
                }
                if banded {
                    self.details.push(&[document, rank, sketch])?;
                }
                needed |= banded;
            }
            if needed {
                self.signatures.push(&[signature, rank, document])?;
            }
        }
        Ok(())
    }

    /// Gives the sorter of all edges, as [`Edge`] rows.
    fn link(self, catalog: &Catalog) -> Result<Sorter> {
        let Self { recipe, part, room, rank_words, signatures, keys, details, .. } = self;
        let node_words = rank_words + 1;
        let mut edges = Sorter::new(2 * node_words + 1, room.share(13));
        let mut twins = Sorter::new(1, room.share(2));
        let mut best = vec![];
        signatures.finish()?.drain(|row| {
            if best.get(..2) != Some(&row[..2]) {
                row.clone_into(&mut best);
            } else if row == best {
                fail!("a document has two records in the key streams");
            } else {
                if owns(part, row[0]) && !catalog.is_reference(document(row)) {
                    edges.push(&[&row[2..], &best[2..], &[IDENTICAL.into()]])?;
                }
                twins.push(&[&[document(row)]])?;
            }
            Ok(())
        })?;
        let Recipe::MinHash(recipe) = recipe else { return Ok(edges) };

        let mut shared = Sorter::new(2, room.share(10));
        let (mut first, mut alone) = (None, true);
        keys.finish()?.drain(|row| {
            match first {
                Some((key, document)) if key == row[0] => {
                    if std::mem::take(&mut alone) {
                        shared.push(&[&[document, key]])?;
                    }
                    shared.push(&[&[row[1], key]])?;
                }
                _ => (first, alone) = (Some((row[0], row[1])), true),
            }
            Ok(())
        })?;

        let mut members =
            Sorter::new(1 + node_words + recipe.sketch_size / crate::algo::banding::MINIMA_PER_WORD, room.share(40));
        let (mut twins, mut details) = (twins.finish()?, details.finish()?);
        shared.finish()?.drain(|row| {
            if twins.seek(row[0])?.is_none()
                && let Some(detail) = details.seek(row[0])?
            {
                let (rank, sketch) = detail[1..].split_at(rank_words);
                members.push(&[&row[1..], rank, &row[..1], sketch])?;
            }
            Ok(())
        })?;
        drop((twins, details));

        let mut bucket = Bucket::new(node_words, allowed_differences(recipe.threshold, recipe.sketch_size));
        let mut key = None;
        members.finish()?.drain(|row| {
            if key.replace(row[0]) != Some(row[0]) {
                bucket.clear();
            }
            let node = &row[1..=node_words];
            if catalog.is_reference(document(node)) {
                bucket.lead(&row[1..]);
                return Ok(());
            }
            for (better, differences) in bucket.join(&row[1..]).filter(|(better, _)| *better != node) {
                let similarity =
                    if recipe.sketch_size == 0 { UNVERIFIED } else { similarity(differences, recipe.sketch_size) };
                edges.push(&[node, better, &[similarity.into()]])?;
            }
            Ok(())
        })?;
        Ok(edges)
    }
}

fn owns(part: Part, key: u64) -> bool {
    scale(key, part.count as usize) == part.index as usize
}

fn run(args: &Args) -> Result<()> {
    let mut job = Job::new(args, Content::Stream(Kind::Keys))?;
    let references = job.other_inputs(&REFERENCE, Content::Stream(Kind::Keys))?;
    let (output, room, part) = (job.output()?, job.common.sorting_room()?, job.common.part);
    let mut catalog = Catalog::new(Kind::Keys);
    let (mut linker, mut keyless): (Option<Linker>, _) = (None, false);
    for (inputs, reference) in [(job.inputs(), false), (&references[..], true)] {
        if reference {
            keyless = linker.is_none();
            catalog.begin_references();
        }
        let mut add = |catalog: &Catalog, rows: &[u64]| {
            let header = catalog.header()?;
            linker.get_or_insert_with(|| Linker::new(header, part, &room)).add(rows, reference)
        };
        streams::read(
            &job,
            inputs,
            Kind::Keys,
            &mut catalog,
            |catalog, record, row| parse(catalog, record, reference, row),
            &mut add,
        )?;
        if let Keep::Max(key) | Keep::Min(key) = &catalog.header()?.keep
            && !reference
            && linker.as_ref().is_some_and(|linker| !linker.any_ranked)
        {
            fail!("--keep: no document has a number or a string at key {:?}", key.0);
        }
    }
    let mut own = catalog.sources().values().filter(|source| !source.reference && source.drop_bad);
    if let Some(source) = own.find(|source| source.checksum.lines > 1).filter(|_| keyless) {
        fail!("refusing to drop every record as bad: no document has a key, not even in {}", source.path);
    }
    let edges = linker.map(|linker| linker.link(&catalog)?.finish()).transpose()?;

    let (mut header, mut last, mut count) = (Vec::new(), Vec::new(), 0);
    catalog.write_header(Kind::Edges, part, &mut header)?;
    let mut writer = output.writer();
    writer.put(|out| out.append(&mut header))?;
    let print = |row: &[u64]| {
        if row == last {
            return Ok(());
        }
        row.clone_into(&mut last);
        count += 1;
        writer.put(|out| Edge::of(row).write(&catalog, out))
    };
    edges.map(|edges| edges.drain(print)).transpose()?;
    writer.put(|out| out.extend(END_MARK.bytes()))?;
    drop(writer);
    job.close(output)?;
    job.commit(json!({ "edges": count }), format_args!("{} edges", indicatif::HumanCount(count)))
}
