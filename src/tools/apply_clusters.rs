//! apply-clusters: reads the documents again, and drops or marks the duplicates.

use std::collections::HashMap;
use std::io::Write;
use std::sync::atomic::Ordering::Relaxed;

use crate::cli::flags::{Args, Command, Flag};
use crate::error::{Error, Result, fail, misuse};
use crate::format::catalog::{Catalog, Source, split};
use crate::format::json::{self, Key, Problem};
use crate::format::key::{Field, KeyScratch};
use crate::format::numbering::Numbering;
use crate::format::recipe::{Recipe, exact_hash, exact_hash_json};
use crate::format::records::{Member, UNVERIFIED};
use crate::format::splice::splice;
use crate::io::batches::{Batch, Steps};
use crate::job::Job;
use crate::job::clusters::{self, CLUSTERS, Removed, check_unchanged, locate};
use crate::job::flags::{ANNOTATE_KEY, GENERAL, NAME, ON_ERROR, OnError, PART, RECORD_OUTPUT, annotate_key};
use crate::job::inputs::{Content, Identity};
use crate::job::records::{Record, Selector, write_line};

pub const ANNOTATE: Flag = Flag::switch(
    "annotate",
    "Mark duplicates instead of dropping them. --annotate-key implies it; the default key is minhash.fuzzy.",
);
pub const REMOVE_DUPLICATES: Flag = Flag::value(
    "remove-duplicates",
    "true|false",
    "Whether duplicates are dropped (default: true, unless annotating).",
);
pub const REMOVED: Flag = Flag::value("removed", "FILE", "Also write the dropped duplicates to FILE.");
pub const VERDICTS: &[Flag] = &[ANNOTATE, ANNOTATE_KEY, REMOVE_DUPLICATES, REMOVED];

pub static COMMAND: Command = Command {
    name: "apply-clusters",
    summary: "drop or mark the duplicates that a cluster stream names",
    operands: "--clusters FILE [OPTION]... [INPUT]...",
    groups: &[
        ("Clusters", &[&[CLUSTERS], VERDICTS, &[ON_ERROR]]),
        ("Output", &[RECORD_OUTPUT, &[NAME, PART]]),
        ("General", &[GENERAL]),
    ],
    run,
};

pub struct Options {
    pub annotate: bool,
    pub remove: bool,
}

impl Options {
    pub fn parse(args: &Args) -> Result<Self> {
        let annotate = args.has(&ANNOTATE) || args.has(&ANNOTATE_KEY);
        Ok(Self { annotate, remove: args.parsed(&REMOVE_DUPLICATES)?.unwrap_or(!annotate) })
    }
}

/// Finds which of this job's inputs a source is: the same file, however it is spelled.
struct Matcher<'a> {
    job: &'a Job<'a>,
    files: HashMap<Identity, usize>,
    /// Standard input and pipes, which have only their names.
    others: HashMap<String, usize>,
}

impl<'a> Matcher<'a> {
    fn new(job: &'a Job) -> Result<Self> {
        let (mut files, mut others) = (HashMap::new(), HashMap::new());
        for (index, (input, identity)) in
            job.inputs().iter().zip(&job.listing.identities[job.listing.own.clone()]).enumerate()
        {
            match identity.filter(|_| input.path.is_some()) {
                Some(identity) => files.insert(identity, index),
                None => others.insert(job.listing.label(job.args, input)?, index),
            };
        }
        Ok(Self { job, files, others })
    }

    fn input_of(&self, source: &Source) -> Option<usize> {
        let as_file = || self.files.get(&Identity::of(&locate(source, &self.job.listing.root)).ok()?);
        self.others.get(&source.path).or_else(as_file).copied().filter(|_| !source.reference)
    }

    /// For each input, its rank in the catalog and its source.
    fn sources<'c>(&self, catalog: &'c Catalog) -> Result<Vec<(u64, &'c Source)>> {
        let mut matched = vec![None; self.job.inputs().len()];
        for (&file, source) in catalog.sources() {
            if let Some((_, first)) = self.input_of(source).and_then(|input| matched[input].replace((file, source))) {
                fail!(
                    "{} and {} are one file, which was hashed twice and so matches itself; hash it once",
                    first.path,
                    source.path
                );
            }
        }
        let example = catalog.sources().values().find(|source| !source.reference).map_or("", |source| &source.path);
        let unknown = |input| {
            Error::data(format_args!(
                "{input}: the cluster stream does not know this file (it has paths such as {example:?}); \
                 run from the folder, and with the --root or --name, that the keys were made with"
            ))
        };
        matched.into_iter().zip(self.job.inputs()).map(|(found, input)| found.ok_or_else(|| unknown(input))).collect()
    }
}

struct Annotator<'a> {
    catalog: &'a Catalog,
    recipe: &'a Recipe,
    numbering: Numbering,
    key: Key,
    /// The members in this job's files, in order.
    members: Vec<Member>,
}

impl Annotator<'_> {
    /// Appends a record with its annotation, if it gets one. `value` is scratch space.
    fn write(
        &self,
        record: &Record,
        document: u64,
        field: &Field,
        value: &mut Vec<u8>,
        out: &mut Vec<u8>,
    ) -> std::result::Result<(), Problem> {
        let member = self
            .members
            .binary_search_by_key(&document, |member| member.document)
            .ok()
            .map(|index| &self.members[index]);
        let kept = |member: &Member| {
            let mut id = Vec::new();
            self.catalog.write_id(member.kept, &mut id);
            serde_json::Value::from(String::from_utf8_lossy(&id))
        };
        value.clear();
        let _ = match (self.recipe, record.key, member) {
            (&Recipe::Exact { hash_bits }, Some(key), _) => {
                let hash = match field {
                    Field::HashKey(_) => record.bytes[record.value.clone()].to_vec(),
                    _ => exact_hash_json(exact_hash(key, hash_bits), hash_bits).into(),
                };
                value.extend([b"{\"hash\":", &hash[..]].concat());
                let (size, index) = member.map_or((1, 0), |member| (member.size, member.index));
                let old = member.filter(|member| self.catalog.is_reference(member.kept));
                let old = old.map_or(String::new(), |member| format!(",\"kept\":{}", kept(member)));
                write!(value, ",\"num_dups\":{size},\"cc_idx\":{index}{old}}}")
            }
            (Recipe::MinHash(_), _, Some(member @ Member { size, index, similarity, .. })) => {
                let id = self.numbering.number(member.kept).map_err(|error| Problem::new(error.to_string()))?.0;
                let similarity =
                    serde_json::json!((*similarity != u64::from(UNVERIFIED)).then(|| *similarity as f64 / 1000.0));
                write!(
                    value,
                    "{{\"cc_id\":{id},\"cc_size\":{size},\"cc_idx\":{index},\"kept\":{},\"similarity\":{similarity}}}",
                    kept(member)
                )
            }
            _ => {
                write_line(record.bytes, out);
                return Ok(());
            }
        };
        splice(record.bytes, &self.key, value, out).map(|()| out.push(b'\n'))
    }
}

fn run(args: &Args) -> Result<()> {
    let options = Options::parse(args)?;
    if !args.has(&CLUSTERS) {
        misuse!("{CLUSTERS} is required");
    }
    let mut job = Job::new(args, Content::Documents)?;
    job.partial = !args.has(&ON_ERROR);
    let stream = job.other_inputs(&CLUSTERS, Content::Lines)?;
    let destination = job.destination()?;
    let dropped = args.path(&REMOVED).map(|path| job.file_output(path)).transpose()?;

    let matcher = Matcher::new(&job)?;
    let (mut removed, mut members, mut current) = (Removed::default(), Vec::new(), None);
    let catalog = clusters::read(&job, &stream, |catalog, member| {
        let file = split(member.document).0;
        let known = current.filter(|&(last, _)| last == file);
        let own = || (file, catalog.sources().get(&file).is_some_and(|source| matcher.input_of(source).is_some()));
        if current.insert(known.unwrap_or_else(own)).1 {
            removed.add(catalog, member)?;
            members.extend(options.annotate.then_some(*member));
        }
        Ok(())
    })?;
    let sources = matcher.sources(&catalog)?;
    let mut key = Key("minhash.fuzzy".into());
    for (_, source) in &sources {
        key = annotate_key(args, &source.field)?.unwrap_or(key);
    }
    members.sort_unstable_by_key(|member| member.document);
    let annotator = Annotator {
        catalog: &catalog,
        recipe: &catalog.header()?.recipe,
        numbering: Numbering::new(&catalog)?,
        key,
        members,
    };

    let steps =
        Steps::default().parallel(|(scratch, value): &mut (KeyScratch, Vec<u8>), batch: &mut Batch<Vec<u8>>| {
            let Batch { block, out, data: discarded } = batch;
            let (input, (file, source)) = (&job.inputs()[block.file], sources[block.file]);
            check_unchanged(source, input, block)?;
            let (is_removed, mut removals) = (removed.of(file), 0);
            discarded.clear();
            let mut visit = |record: Record| {
                let drop = options.remove && is_removed(record.line);
                removals += u64::from(drop);
                let out = if drop { &mut *discarded } else { &mut *out };
                if drop && dropped.is_none() {
                    return Ok(());
                }
                if options.annotate {
                    annotator.write(
                        &record,
                        crate::format::catalog::document(file, record.line),
                        &source.field,
                        value,
                        out,
                    )?;
                } else {
                    write_line(record.bytes, out);
                }
                Ok(())
            };
            let inherited = if source.drop_bad { OnError::Drop } else { OnError::Keep };
            let on_error = if args.has(&ON_ERROR) { job.common.on_error } else { inherited };
            // The checksum shows that these are the records that were checked when they were hashed.
            let (records, bad) = if options.annotate || on_error != OnError::Keep {
                job.scan(input, on_error, &Selector::from(source.field.clone()), block, scratch, visit)?
            } else {
                let lines = block.numbered().filter(|(_, bytes)| !json::is_blank(bytes));
                (
                    lines
                        .map(|(line, bytes)| visit(Record { line, bytes, key: None, value: 0..0 }))
                        .fold(0, |count, _| count + 1),
                    0,
                )
            };
            job.records.fetch_add(records, Relaxed);
            job.removed.fetch_add(removals + bad, Relaxed);
            Ok(())
        });
    let steps = match &dropped {
        Some(dropped) => steps.in_order(|batch| dropped.writer().put(|out| out.append(&mut batch.data))),
        None => steps,
    };
    job.run(destination.attach(steps))?;
    job.close_destination(destination)?;
    dropped.map(|dropped| job.close(dropped)).transpose()?;
    job.commit_removal(serde_json::json!({}))
}
