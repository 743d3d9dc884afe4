//! `dedupipe exact`, `fuzzy` and `bloom`: from flags to a plan, and from a finished plan to state.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::flags::{CRAWL_ID, DELETE_INPUTS, EDGE_TASKS, INCREMENTAL, REPORT, RUNNING, SPLITTING, STATE, TASKS, word};
use super::plan::{Plan, program};
use super::sources::{self, Sources};
use super::stages::{self, Planner, Sink};
use super::state::{Change, Crawl, State};
use super::work::{Fingerprint, Work, stamp};
use super::{executor::Executor, s3, spellings};
use crate::cli::flags::{Args, Command, Flag};
use crate::error::{Context, Result, fail, misuse};
use crate::format::recipe::{Linkage, Recipe};
use crate::io::batches::{Batch, Steps};
use crate::io::blocks::Input;
use crate::io::staging::{self, Staging};
use crate::job::flags::{
    Common, GENERAL, HASH_KEY, KEEP, MEMORY, NO_UPDATE, ON_ERROR, PREVIOUS, RECORD_OUTPUT, SYNC, TEMP_DIR, TEXT_KEY,
    annotate_key, document_field, text_key,
};
use crate::job::inputs::{Content, Identity, absolute};
use crate::job::{Job, folder};
use crate::tools::apply_clusters::{self, REMOVED, VERDICTS};
use crate::tools::bloom_filter::{self, LOAD_FILTER, SAVE_FILTER, SYSREQ};
use crate::tools::jsonl_hash::{self, HASH_BITS};
use crate::tools::line_dedupe::{self, LOAD_TABLE, SAVE_TABLE};
use crate::tools::lsh_edges::REFERENCE;
use crate::tools::minhash_sig::{self, EXPLAIN};
use crate::tools::uf_cluster::LINKAGE;

const OPERANDS: &str = "[OPTION]... INPUT... -o DIR";

pub static EXACT: Command = Command {
    name: "dedupipe exact",
    summary: "remove documents whose text, or other key, is the same",
    operands: OPERANDS,
    groups: &[
        ("Key", &[&[TEXT_KEY, HASH_KEY, HASH_BITS, KEEP, ON_ERROR]]),
        ("Output", &[RECORD_OUTPUT, VERDICTS, &[REPORT]]),
        ("Earlier data", &[INCREMENTAL, &[REFERENCE, PREVIOUS, LOAD_TABLE, SAVE_TABLE, NO_UPDATE]]),
        ("Running", &[RUNNING, SPLITTING, &[MEMORY, TEMP_DIR]]),
        ("The flags of duplodocus", &[spellings::FOLDERS, spellings::DUPLODOCUS_EXACT]),
        ("General", &[GENERAL]),
    ],
    run: |args| run(args, Mode::Exact),
};

pub static FUZZY: Command = Command {
    name: "dedupipe fuzzy",
    summary: "remove documents that are nearly the same, by MinHash",
    operands: OPERANDS,
    groups: &[
        ("Recipe", &[minhash_sig::RECIPE, &[LINKAGE]]),
        ("Documents", &[&[TEXT_KEY, KEEP, ON_ERROR]]),
        ("Output", &[RECORD_OUTPUT, VERDICTS, &[REPORT]]),
        ("Earlier data", &[INCREMENTAL, &[REFERENCE]]),
        ("Running", &[RUNNING, SPLITTING, &[MEMORY, TEMP_DIR]]),
        ("The flags of duplodocus", &[spellings::FOLDERS, spellings::DUPLODOCUS_FUZZY]),
        ("General", &[GENERAL]),
    ],
    run: |args| run(args, Mode::Fuzzy),
};

pub static BLOOM: Command = Command {
    name: "dedupipe bloom",
    summary: "remove repeated paragraphs and documents, by n-grams in a Bloom filter",
    operands: OPERANDS,
    groups: &[
        ("Repeats", &[bloom_filter::REPEATS]),
        ("Filter", &[bloom_filter::FILTER, INCREMENTAL]),
        ("Output", &[RECORD_OUTPUT]),
        ("Running", &[RUNNING, &[TASKS, TEMP_DIR]]),
        ("The flags of BFF", &[spellings::FOLDERS, spellings::BFF]),
        ("General", &[GENERAL]),
    ],
    run: |args| run(args, Mode::Bloom),
};

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Exact,
    Fuzzy,
    Bloom,
}

/// Flags of exact that only the one pass has, and those that only the key route has.
const TABLE_FLAGS: [Flag; 4] = [PREVIOUS, LOAD_TABLE, SAVE_TABLE, NO_UPDATE];
const KEY_FLAGS: &[&[Flag]] = &[VERDICTS, SPLITTING, &[HASH_BITS, KEEP, REPORT, STATE, REFERENCE]];

/// Checks every flag, and gives the settings that a state is tied to.
fn settings(args: &Args, mode: Mode) -> Result<Value> {
    Common::parse(args)?;
    Executor::parse(args)?;
    args.parsed::<crate::format::rank::Keep>(&KEEP)?;
    args.choice::<Linkage>(&LINKAGE)?;
    let (field, verdicts) = (document_field(args)?, apply_clusters::Options::parse(args)?);
    annotate_key(args, &field)?;
    args.needs(&CRAWL_ID, &STATE)?;
    for flag in [LOAD_FILTER, SAVE_FILTER, DELETE_INPUTS, NO_UPDATE] {
        args.at_most_one(&[STATE, flag])?;
    }
    args.needs(&DELETE_INPUTS, &crate::job::flags::OUTPUT_DIR)?;
    if args.has(&DELETE_INPUTS) && (Sink::of(args).is_remote() || sources::are_remote(args)?) {
        misuse!("{DELETE_INPUTS} is for local files only");
    }
    if args.has(&REMOVED) && !verdicts.remove {
        misuse!("{REMOVED} would be empty: annotating removes nothing without --remove-duplicates true");
    }
    let mut settings = match mode {
        Mode::Exact => {
            for (table, key) in
                TABLE_FLAGS.iter().flat_map(|table| KEY_FLAGS.iter().copied().flatten().map(move |key| (table, key)))
            {
                args.at_most_one(&[*table, *key])?;
            }
            let mut settings = json!(Recipe::Exact { hash_bits: jsonl_hash::hash_bits(args)? });
            settings["hash_key"] = json!(args.parsed::<String>(&HASH_KEY)?);
            settings
        }
        Mode::Fuzzy => json!(Recipe::MinHash(minhash_sig::recipe(args)?)),
        Mode::Bloom => json!(bloom_filter::Options::parse(args)?.settings),
    };
    settings["pipeline"] = super::short_name(args.command).into();
    Ok(settings)
}

/// Whether one pass's table would fit, going by how many records the first blocks of some files have.
fn table_fits(job: &Job, sources: &Sources) -> Result<bool> {
    const BYTES_A_KEY: u64 = 16;
    /// No corpus has more records for each stored byte, however well it compresses.
    const DENSEST: u64 = 1;
    let budget = job.common.memory_budget();
    if sources.bytes().saturating_mul(DENSEST * BYTES_A_KEY) <= budget {
        return Ok(true);
    }
    let (mut lines, mut bytes) = (0, 1);
    for source in sources.files.iter().step_by(sources.files.len().div_ceil(16)) {
        let input = Input { path: Some(source.path.clone().into()), size: Some(source.size) };
        let count = |Batch { block, data: (), .. }: &mut Batch<()>| {
            (lines, bytes) = (lines + block.line_count() as u64, bytes + block.stored_bytes);
            if block.number < 3 { Ok(()) } else { fail!("enough") }
        };
        // A file that cannot be read yet adds nothing; one that is bad is reported by the run itself.
        let _ = job.read(&[input], Content::Lines, Steps::<(), ()>::default().in_order(count));
    }
    let records =
        if lines == 0 { sources.bytes() / 100 } else { (sources.bytes() as f64 * lines as f64 / bytes as f64) as u64 };
    Ok(2 * records * BYTES_A_KEY + (1 << 20) <= budget)
}

/// Refuses, before any work, outputs that would destroy an input or each other.
fn check_targets(job: &mut Job, sources: &Sources, targets: &[PathBuf], tag: &str) -> Result<()> {
    let sink = Sink::of(job.args);
    if sink.is_remote() {
        s3::check()?;
        let mut taken: HashSet<&Path> =
            sources.files.iter().filter_map(|source| source.url.as_ref().map(Path::new)).collect();
        if let Some(target) = targets.iter().find(|target| !taken.insert(target)) {
            fail!("{}: refusing to write an output on top of an input or of another output", target.display());
        }
    } else {
        for (target, source) in targets.iter().zip(&sources.files) {
            job.claim(target)?;
            if let Sink::Folder(_) = sink {
                folder::check_origin(
                    target,
                    &folder::origin_of(&Input { path: Some(source.path.clone().into()), size: None }, tag.as_ref()),
                )?;
            }
        }
    }
    let others = [REMOVED, REPORT, SAVE_TABLE, SAVE_FILTER].map(|flag| job.args.path(&flag));
    others
        .into_iter()
        .flatten()
        .filter(|path| !crate::job::output::is_special(path))
        .try_for_each(|path| job.claim(path))
}

/// The name of the job, which its work folder bears.
fn job_name(args: &Args) -> Result<Fingerprint> {
    let mut name = Fingerprint::default();
    name.add(args.command.name);
    for path in args.operands.iter().map(Path::new).chain(Sink::of(args).path()) {
        name.add(absolute(path)?);
    }
    for flag in [spellings::SHARD_NUM, CRAWL_ID] {
        name.add(args.raw(&flag).unwrap_or_default());
    }
    Ok(name)
}

fn state_file(mode: Mode, generation: usize) -> String {
    if mode == Mode::Bloom { format!("crawl-{generation}.filter") } else { format!("crawl-{generation}.keys.zst") }
}

fn open_state(folder: &Path, work: &Work) -> Result<State> {
    let state = (if work.dry { State::peek } else { State::open })(folder, "")?;
    let is_ours =
        |name: &&String| name.starts_with("crawl-") && (name.ends_with(".filter") || name.ends_with(".keys.zst"));
    if let Some(name) = state.names().iter().find(is_ours).filter(|_| state.manifest.generation == 0) {
        fail!("{}: the state has {name}, but its manifest is missing", folder.display());
    }
    Ok(state)
}

fn run(args: &Args, mode: Mode) -> Result<()> {
    let args = &spellings::translate(args)?;
    let settings = settings(args, mode)?;
    if args.has(&EXPLAIN) {
        return minhash_sig::explain(&minhash_sig::recipe(args)?);
    }
    if args.has(&SYSREQ) {
        return bloom_filter::Options::parse(args)?.print_size();
    }
    if mode == Mode::Fuzzy {
        minhash_sig::notice(args, &minhash_sig::recipe(args)?);
    }
    let id = args.has(&STATE).then(|| word(args, &CRAWL_ID)).transpose()?;
    let (tasks, parts) = (args.number(&TASKS, 1..=1_000_000)?, args.number(&EDGE_TASKS, 1..=10_000)?);
    let shard = spellings::shard(args)?;
    let args = &sources::with_operands(args)?;
    let sink = Sink::of(args);
    let home = match sink {
        _ if sink.is_remote() => Some(Path::new(".")),
        Sink::Folder(folder) => Some(folder),
        Sink::File(file) => Some(staging::parent(file)),
        Sink::Stream(_) => None,
    };

    // Inputs are listed before anything is made, unless a resumed run has deleted some of them.
    let (remote, unlisted) = (sources::are_remote(args)?, sources::without_operands(args));
    let listed = Job::new(if remote { &unlisted } else { args }, Content::Documents);
    let listed = if args.has(&DELETE_INPUTS) { listed } else { Ok(listed?) };
    let mut work = Work::open(args, home, &job_name(args)?)?;
    let (mut job, mut sources) = match Sources::thaw(args, &work)? {
        Some(sources) => (listed.or_else(|_| Job::new(&unlisted, Content::Documents))?, sources),
        None if remote => (listed?, Sources::remote(args, Content::Documents, &work)?),
        None => listed.and_then(|job| Sources::local(&job, &work).map(|sources| (job, sources)))?,
    };
    if let Some((index, count)) = shard {
        sources.files = sources.files.into_iter().skip(index).step_by(count).collect();
    }

    let mut fingerprint = Fingerprint::of(args)?;
    sources.add_to(&mut fingerprint);
    let (load, save) = if mode == Mode::Bloom { (LOAD_FILTER, SAVE_FILTER) } else { (LOAD_TABLE, SAVE_TABLE) };
    let earlier =
        [job.other_inputs(&PREVIOUS, Content::Documents)?, job.other_inputs(&REFERENCE, Content::Lines)?].concat();
    let loaded = args.path(&load).filter(|path| !crate::job::is_null(path));
    let saved = args.path(&save).filter(|path| !crate::job::is_null(path));
    for path in
        earlier.iter().map(|input| input.path.as_deref().filter(|_| input.size.is_some())).chain(loaded.map(Some))
    {
        let Some(path) = path else { misuse!("{PREVIOUS} and {REFERENCE} must be files or folders here, not pipes") };
        fingerprint.add(stamp(path)?);
    }
    let replaces =
        loaded.zip(saved).is_some_and(|(loaded, saved)| Identity::of(loaded).ok() == Identity::of(saved).ok());
    if replaces && matches!(sink, Sink::Stream(_)) {
        misuse!(
            "{save} would replace the loaded file while the output goes to a pipe, whose reader can still fail; use --output"
        );
    }
    // Such a run cannot be repeated, so neither may its outputs be replaced by a later one's.
    let tag = match &id {
        Some(id) => format!(" (crawl {id})"),
        None if replaces || args.has(&DELETE_INPUTS) => format!(" (run {})", fingerprint.hex()),
        None => String::new(),
    };
    let targets = sink.targets(&sources.files, job.common.compress);
    check_targets(&mut job, &sources, &targets, &tag)?;

    let mut state = args.path(&STATE).map(|folder| open_state(folder, &work)).transpose()?;
    let mut crawl =
        id.map(|id| sources.digest(job.common.threads).map(|digest| Crawl { id, inputs: Some(digest) })).transpose()?;
    let mut earlier_files = Vec::new();
    if let Some((state, current)) = state.as_ref().zip(crawl.clone()) {
        let place = state.find(&current, &settings)?;
        if place.is_some() {
            if sink.is_remote() || (!targets.is_empty() && targets.iter().all(|target| target.exists())) {
                return work.finish_idle(&current.id, job);
            }
            if mode == Mode::Bloom {
                fail!(
                    "crawl {} is already in the filter, so its output cannot be made again; nothing was changed",
                    current.id
                );
            }
            crawl = None;
        }
        let before = place.unwrap_or(state.manifest.crawls.len());
        earlier_files = (1..=before).map(|generation| state.path(&state_file(mode, generation))).collect();
        fingerprint.add(serde_json::to_string(&state.manifest)?);
    }

    let by_size = sources.bytes().div_ceil(if args.has(&DELETE_INPUTS) { 1 << 30 } else { 16 << 30 }) as usize;
    let groups = sources.groups(tasks.unwrap_or(by_size.max(work.executor.wanted_tasks())));
    let alone = matches!(work.executor, Executor::Local);
    let parts = parts.unwrap_or(if alone { 1 } else { groups.len().clamp(1, 8) });
    let one_pass = match mode {
        Mode::Exact if TABLE_FLAGS.iter().any(|flag| args.has(flag)) => true,
        Mode::Exact => {
            alone && !KEY_FLAGS.iter().copied().flatten().any(|flag| args.has(flag)) && table_fits(&job, &sources)?
        }
        _ => mode == Mode::Bloom,
    };
    work.enter(fingerprint.add(format!("{} {parts} {one_pass}", groups.len())))?;

    let durable = [SYNC, STATE, DELETE_INPUTS, save].iter().any(|flag| args.has(flag));
    let compress = job.common.compress;
    let mut planner = Planner {
        args,
        program: program()?,
        work: &work,
        sources: &sources,
        groups,
        compress,
        durable,
        plan: Plan::default(),
    };
    stages::fetch(&mut planner.plan, &planner.groups)?;
    let staged = if one_pass {
        // State is staged, and takes its place only after the last upload.
        let staged = work.run.join("saved");
        let outputs = Vec::from_iter((saved.is_some() || crawl.is_some()).then(|| staged.clone()));
        let mut own: Vec<(Flag, OsString)> = outputs.iter().map(|path| (save, path.into())).collect();
        own.extend(earlier_files.last().map(|path| (load, path.into())));
        own.extend((!args.has(&HASH_KEY)).then_some((TEXT_KEY, text_key(args)?.0.into())));
        planner.one_pass(
            if mode == Mode::Bloom { &bloom_filter::COMMAND } else { &line_dedupe::COMMAND },
            &own,
            &outputs,
        )?;
        staged
    } else {
        let hasher = if mode == Mode::Fuzzy { &minhash_sig::COMMAND } else { &jsonl_hash::COMMAND };
        planner.key_route(hasher, parts, &earlier_files, crawl.as_ref().map(|crawl| crawl.id.as_str()))?
    };
    let plan = planner.plan;
    if work.dry {
        return plan.print();
    }
    if args.has(&DELETE_INPUTS) {
        sources.freeze(args, &work)?;
        work.keep_if_interrupted();
    }
    let saving = saved
        .map(|path| Staging::new(staging::parent(path), vec![path.canonicalize().unwrap_or(path.into())]))
        .transpose()?;
    let changes_state = saving.is_some() || crawl.is_some();
    work.execute(&plan, &tag).map_err(|error| if changes_state { error.loud() } else { error })?;

    if let Some(saving) = saving {
        staging::duplicate(&staged, &saving.staged(0)).at(saving.targets()[0].display())?;
        saving.commit(true)?;
    }
    if let Some((state, crawl)) = state.as_mut().zip(crawl) {
        let generation = state.manifest.crawls.len();
        let mut changes = vec![Change::Add { name: state_file(mode, generation + 1), staged }];
        changes.extend((mode == Mode::Bloom).then(|| Change::Remove { name: state_file(mode, generation) }));
        state.commit(crawl, settings, &changes)?;
    }
    work.finish(&plan, "write", job)
}
