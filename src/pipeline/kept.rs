//! `dedupipe kept-keys`: the keys of what a crawl kept, as the state stores them.

use super::flags::{CRAWL_ID, word};
use crate::cli::flags::{Args, Command};
use crate::error::{Result, fail};
use crate::format::catalog::{Catalog, END_MARK, Header, Kind, Part, Source, split, write_preamble};
use crate::format::rank::Keep;
use crate::format::records::{read_keys, write_id, write_keys};
use crate::job::clusters::{self, CLUSTERS, Removed};
use crate::job::flags::{GENERAL, OUTPUT};
use crate::job::inputs::Content;
use crate::job::{Job, streams};

pub static COMMAND: Command = Command {
    name: "dedupipe kept-keys",
    summary: "print the keys of the documents that were kept, with ids that name their crawl",
    operands: "--clusters FILE --crawl-id ID [OPTION]... [KEYS]...",
    groups: &[("General", &[&[CLUSTERS, CRAWL_ID, OUTPUT], GENERAL])],
    run,
};

fn run(args: &Args) -> Result<()> {
    let crawl = word(args, &CRAWL_ID)?;
    let mut job = Job::new(args, Content::Stream(Kind::Keys))?;
    let (stream, output) = (job.other_inputs(&CLUSTERS, Content::Lines)?, job.output()?);
    let mut removed = Removed::default();
    let clusters = clusters::read(&job, &stream, |catalog, member| removed.add(catalog, member))?;

    let renamed = |source: &Source| Source { path: format!("{crawl}:{}", source.path), ..source.clone() };
    let own = clusters.sources().values().filter(|source| !source.reference).map(renamed).collect();
    let recipe = &clusters.header()?.recipe;
    let header = Header::new(Kind::Keys, recipe.clone(), Keep::First, 0, 0, Part::WHOLE);
    output.writer().put(|out| write_preamble(header, own, out))?;

    let mut write = |keys: &Catalog, rows: &[u64]| {
        let mut writer = output.writer();
        let rows: Vec<&[u64]> = rows.chunks_exact(1 + recipe.key_words() + recipe.sketch_words()).collect();
        for rows in rows.chunk_by(|one, next| split(one[0]).0 == split(next[0]).0) {
            let source = &keys.sources()[&split(rows[0][0]).0];
            let Some(file) = clusters.file(source.path.as_bytes()) else {
                fail!("the clusters do not know {}", source.path)
            };
            let (path, is_removed) = (renamed(source).path, removed.of(file));
            for row in rows.iter().filter(|row| !is_removed(split(row[0]).1)) {
                writer.put(|out| {
                    write_id(&path, split(row[0]).1, out);
                    write_keys(recipe, &row[1..], out);
                })?;
            }
        }
        Ok(())
    };
    let parse = |keys: &Catalog, record: &[u8], row: &mut Vec<u64>| read_keys(keys, recipe, record, row).map(drop);
    streams::read(&job, job.inputs(), Kind::Keys, &mut Catalog::new(Kind::Keys), parse, &mut write)?;
    output.writer().put(|out| out.extend(END_MARK.bytes()))?;
    job.close(output)?;
    job.commit(serde_json::Value::Null, "kept keys written")
}
