//! uf-cluster: turns edges into clusters.

use bstr::ByteSlice;
use indicatif::HumanCount;
use serde_json::json;

use crate::algo::banding::IDENTICAL;
use crate::algo::forest::Forest;
use crate::cli::flags::{Args, Command, Flag};
use crate::error::{Result, fail};
use crate::format::catalog::{Catalog, END_MARK, Kind, Part};
use crate::format::numbering::Numbering;
use crate::format::recipe::{Linkage, Recipe};
use crate::format::records::{Edge, Member, UNVERIFIED, document};
use crate::io::paged::Paged;
use crate::io::sorter::{Room, Sorter};
use crate::job::flags::{COMPRESS, GENERAL, MEMORY, OUTPUT, TEMP_DIR};
use crate::job::inputs::Content;
use crate::job::{Job, streams};

pub const LINKAGE: Flag = Flag::value(
    "linkage",
    "direct|transitive",
    "direct removes a document only through an edge to a kept one; transitive keeps one of each connected component. \
     The default is direct for verified edges, unless a preset says otherwise.",
);

pub static COMMAND: Command = Command {
    name: "uf-cluster",
    summary: "turn edges into clusters",
    operands: "[OPTION]... [EDGES]...",
    groups: &[("Clusters", &[&[LINKAGE, MEMORY, TEMP_DIR, OUTPUT, COMPRESS]]), ("General", &[GENERAL])],
    run,
};

/// Gathers edges, from a stream or from plain pairs of names.
struct Edges {
    room: Room,
    sorter: Option<Sorter>,
    /// For plain pairs: each name's number, in order of first appearance.
    names: hashbrown::HashMap<Box<[u8]>, u64>,
    name_bytes: usize,
}

impl Edges {
    fn push(&mut self, row: &[u64]) -> Result<()> {
        self.sorter.get_or_insert_with(|| Sorter::new(row.len(), self.room.share(25))).push(&[row])
    }

    fn number(&mut self, name: &[u8]) -> Result<u64> {
        if let Some(&number) = self.names.get(name) {
            return Ok(number);
        }
        if name.is_empty() {
            fail!("a name is empty, and would join every pair that has one");
        }
        self.name_bytes += name.len() + 96;
        if self.name_bytes > self.room.share(40).bytes.max(1 << 20) {
            fail!(
                "the names of a headerless list are held in memory, and {} of them outgrow {MEMORY}",
                self.names.len()
            );
        }
        self.names.insert(name.into(), self.names.len() as u64);
        Ok(self.names.len() as u64 - 1)
    }
}

impl streams::Consumer for Edges {
    fn rows(&mut self, catalog: &Catalog, rows: &[u64]) -> Result<()> {
        rows.chunks_exact(2 * catalog.header()?.keep.words() + 3).try_for_each(|row| self.push(row))
    }

    fn headerless(&mut self, catalog: &Catalog, line: &[u8]) -> Result<()> {
        let Some((one, other)) = line.split_once_str("\t").filter(|(_, other)| !other.contains(&b'\t')) else {
            return Err(catalog.stray().at("not two tab-separated columns"));
        };
        let (one, other) = (self.number(one)?, self.number(other)?);
        self.push(&[one.max(other), one.min(other), UNVERIFIED.into()])
    }
}

/// Gives the sorter of all [`Member`] rows. Without a numbering, documents are their own numbers.
fn cluster(
    edges: Sorter,
    rank_words: usize,
    linkage: Linkage,
    numbering: Option<&Numbering>,
    room: &Room,
) -> Result<Sorter> {
    let number =
        |node: &[u64]| numbering.map_or(Ok((document(node), false)), |numbering| numbering.number(document(node)));
    let document = |number: u64| numbering.map_or((number, false), |numbering| numbering.document(number));
    let mut forest = Forest(Paged::new(room.share(45)));
    // Rows of number, distance, rank; a document may come many times, the nearest first.
    let mut linked = Sorter::new(2 + rank_words, room.share(20));
    let mut last_pushed = [None; 2];
    let mut push = |side: usize, number: u64, similarity: u16, node: &[u64]| match last_pushed[side]
        .replace((number, similarity))
    {
        Some(last) if last == (number, similarity) => Ok(()),
        _ => linked.push(&[&[number, u64::from(!similarity)], &node[..rank_words]]),
    };
    // Edges come by their worse end, best first, so the better end's fate is always settled.
    edges.finish()?.drain(|row| {
        let edge = Edge::of(row);
        let ((other, protected), (better, _)) = (number(edge.other)?, number(edge.better)?);
        if other == better || protected {
            return Ok(());
        }
        if linkage == Linkage::Transitive {
            forest.unite(other, better)?;
            push(0, other, edge.similarity, edge.other)?;
            return push(1, better, edge.similarity, edge.better);
        }
        let (kept, similarity) = match (forest.parent(other)?, forest.parent(better)?) {
            (None, None) => push(1, better, IDENTICAL, edge.better).map(|()| (better, edge.similarity))?,
            // With the same sketch as a removed document, it is exactly as similar to the kept one.
            (None, Some(fate)) if edge.similarity == IDENTICAL => fate,
            _ => return Ok(()),
        };
        forest.link(other, kept, similarity)?;
        push(0, other, similarity, edge.other)
    })?;

    // Rows of root, rank, document, similarity.
    let mut grouped = Sorter::new(3 + rank_words, room.share(25));
    let mut last = None;
    linked.finish()?.drain(|row| {
        if last.replace(row[0]) == Some(row[0]) {
            return Ok(());
        }
        let (root, (document, protected)) = (forest.root(row[0])?, document(row[0]));
        if protected && root != row[0] {
            return Ok(());
        }
        forest.count(root)?;
        grouped.push(&[&[root], &row[2..], &[document, u64::from(!(row[1] as u16))]])
    })?;

    let mut members = Sorter::new(Member::WORDS, room.share(20));
    let (mut root, mut member) = (None, bytemuck::Zeroable::zeroed());
    grouped.finish()?.drain(|row| {
        let (document, similarity) = (row[1 + rank_words], row[2 + rank_words]);
        member = match (root.replace(row[0]) == Some(row[0]), member) {
            (true, last @ Member { index, .. }) => Member { document, index: index + 1, similarity, ..last },
            _ => {
                Member { document, kept: document, size: forest.size(row[0])?, index: 0, similarity: IDENTICAL.into() }
            }
        };
        members.push(&[member.row()])
    })?;
    Ok(members)
}

fn run(args: &Args) -> Result<()> {
    let chosen = args.choice(&LINKAGE)?;
    let mut job = Job::new(args, Content::Stream(Kind::Edges))?;
    let (output, room) = (job.output()?, job.common.sorting_room()?);
    let mut catalog = Catalog::new(Kind::Edges);
    let mut edges = Edges { room: room.clone(), sorter: None, names: Default::default(), name_bytes: 0 };
    streams::read(&job, job.inputs(), Kind::Edges, &mut catalog, Edge::read, &mut edges)?;

    let linkage = chosen.unwrap_or(match catalog.header().ok().map(|header| &header.recipe) {
        Some(Recipe::MinHash(recipe)) => recipe.linkage,
        Some(Recipe::Exact { .. }) => Linkage::Direct,
        None => Linkage::Transitive,
    });
    catalog.set_linkage(linkage);
    let header = catalog.header().ok();
    let numbering = header.map(|_| Numbering::new(&catalog)).transpose()?;
    let rank_words = header.map_or(0, |header| header.keep.words());
    let members = edges
        .sorter
        .map(|edges| cluster(edges, rank_words, linkage, numbering.as_ref(), &room)?.finish())
        .transpose()?;

    let mut names = vec![&[][..]; edges.names.len()];
    edges.names.iter().for_each(|(name, &number)| names[number as usize] = name);
    let write_id = |document: u64, out: &mut Vec<u8>| match header {
        Some(_) => catalog.write_id(document, out),
        None => out.extend_from_slice(names[document as usize]),
    };
    let (mut preamble, mut clusters, mut duplicates, mut largest) = (Vec::new(), 0, 0, 0);
    header.map(|_| catalog.write_header(Kind::Clusters, Part::WHOLE, &mut preamble)).transpose()?;
    let mut writer = output.writer();
    writer.put(|out| out.append(&mut preamble))?;
    let print = |row: &[u64]| {
        let member = &Member::all(row)[0];
        *(if member.is_removed() { &mut duplicates } else { &mut clusters }) += 1;
        largest = member.size.max(largest);
        writer.put(|out| member.write(write_id, out))
    };
    members.map(|members| members.drain(print)).transpose()?;
    writer.put(|out| out.extend(header.map_or("", |_| END_MARK).bytes()))?;
    drop(writer);
    job.close(output)?;
    job.commit(
        json!({ "clusters": clusters, "duplicates": duplicates, "largest_cluster": largest }),
        format_args!("{} clusters with {} duplicates", HumanCount(clusters), HumanCount(duplicates)),
    )
}
