//! bloom-filter: removes paragraphs and documents whose n-grams have been seen.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use indicatif::{DecimalBytes, HumanBytes, HumanCount};
use serde::Deserialize;
use serde_json::json;

use crate::algo::bloom::{Filter, MAX_CAPACITY, MAX_RATE, MIN_RATE, Shape};
use crate::algo::ngrams::MAX_SIZE;
use crate::algo::repeats::{self, Access, Document, Grams, Judge, NgramSettings, RemoveType, Unit};
use crate::cli::flags::{Args, Command, Flag};
use crate::error::{Error, Result, misuse};
use crate::format::json::{Decoded, Key, Problem, escaped_lines};
use crate::format::key::{Field, KeyScratch};
use crate::format::saved::{load_filter, save_filter};
use crate::format::splice::splice;
use crate::io::batches::{Batch, Steps};
use crate::io::blocks::Input;
use crate::job::Job;
use crate::job::flags::{GENERAL, MEMORY_LIMIT, NO_UPDATE, ON_ERROR, PREVIOUS, RECORD_OUTPUT, TEXT_KEY, text_key};
use crate::job::inputs::Content;
use crate::job::records::{Selector, Span, write_line};

pub const REMOVE_TYPE: Flag = Flag::value(
    "remove-type",
    "paragraph|document|both",
    "Cut repeated paragraphs (the default), drop repeated documents, or cut paragraphs and drop what is mostly repeated.",
);
const MIN_NGRAM_SIZE: Flag = Flag::value("min-ngram-size", "N", "A unit of fewer tokens is always kept (default 5).");
const MAX_NGRAM_SIZE: Flag =
    Flag::value("max-ngram-size", "N", "Tokens in an n-gram; a shorter unit is one n-gram (default 13).");
pub const THRESHOLD: Flag = Flag::value(
    "filtering-threshold",
    "SHARE",
    "Remove a unit with at least this share of its n-grams seen; 0 means any (default 0.8).",
);
const WHOLE_PARAGRAPHS: Flag =
    Flag::switch("whole-paragraphs", "Make each unit one n-gram, so that only exact repeats go.");
pub const PRESET: Flag = Flag::value("preset", "dclm|decontaminate", "Start from a recipe. Other flags override it.");
pub const ANNOTATE: Flag =
    Flag::switch("annotate", "Leave the text alone, and add bff_duplicate_spans and bff_contained_ngram_count.");
const FP_RATE: Flag =
    Flag::value("fp-rate", "RATE", "The most that an unseen n-gram's chance of seeming seen may be (default 0.01).");
const EXPECTED: Flag = Flag::value(
    "expected-ngram-count",
    "N",
    "Size the first layer for N n-grams (default 16777216). A wrong count costs only speed and memory.",
);
pub const LOAD_FILTER: Flag =
    Flag::value("load-filter", "FILE", "Start from the filter saved in FILE; /dev/null means none.");
pub const SAVE_FILTER: Flag =
    Flag::value("save-filter", "FILE", "Save the filter to FILE, once the output is on disk.");
pub const SYSREQ: Flag = Flag::switch("sysreq", "Print the memory that the filter takes, and read nothing.");
pub const REPEATS: &[Flag] =
    &[REMOVE_TYPE, MIN_NGRAM_SIZE, MAX_NGRAM_SIZE, THRESHOLD, WHOLE_PARAGRAPHS, PRESET, ANNOTATE, TEXT_KEY, ON_ERROR];
pub const FILTER: &[Flag] = &[FP_RATE, EXPECTED, PREVIOUS, LOAD_FILTER, SAVE_FILTER, NO_UPDATE, MEMORY_LIMIT, SYSREQ];

pub static COMMAND: Command = Command {
    name: "bloom-filter",
    summary: "remove paragraphs and documents whose n-grams have been seen",
    operands: "[OPTION]... [INPUT]...",
    groups: &[("Repeats", &[REPEATS]), ("Filter", &[FILTER]), ("Output", &[RECORD_OUTPUT]), ("General", &[GENERAL])],
    run,
};

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Preset {
    Dclm,
    Decontaminate,
}

pub struct Options {
    pub settings: NgramSettings,
    pub update: bool,
    remove: RemoveType,
    threshold: f64,
    rate: f64,
    capacity: u64,
    decontaminate: bool,
}

impl Options {
    pub fn parse(args: &Args) -> Result<Self> {
        let preset = args.choice(&PRESET)?;
        let (remove, min, threshold, rate, capacity) = match preset {
            None => (RemoveType::Paragraph, 5, 0.8, 0.01, 1 << 24),
            Some(Preset::Dclm) => (RemoveType::Both, MAX_SIZE, 0.8, 0.01, 1 << 24),
            Some(Preset::Decontaminate) => (RemoveType::Document, MAX_SIZE, 0.0, 1e-12, 1 << 20),
        };
        let remove = args.choice(&REMOVE_TYPE)?.unwrap_or(remove);
        let given_min = args.number(&MIN_NGRAM_SIZE, 1..=MAX_SIZE)?;
        let max_ngram_size = args.number(&MAX_NGRAM_SIZE, 1..=MAX_SIZE)?.unwrap_or(given_min.unwrap_or(0).max(13));
        let min_ngram_size = given_min.unwrap_or(min.min(max_ngram_size));
        if min_ngram_size > max_ngram_size {
            misuse!("{MIN_NGRAM_SIZE} is above {MAX_NGRAM_SIZE}");
        }
        let decontaminate = preset == Some(Preset::Decontaminate);
        if decontaminate && ![PREVIOUS, LOAD_FILTER, SYSREQ].iter().any(|flag| args.has(flag)) {
            misuse!("{PRESET} decontaminate needs the evaluation items, from {PREVIOUS} or {LOAD_FILTER}");
        }
        let (whole_paragraphs, whole_text) = (args.has(&WHOLE_PARAGRAPHS), remove == RemoveType::Document);
        Ok(Self {
            settings: NgramSettings { min_ngram_size, max_ngram_size, whole_paragraphs, whole_text },
            update: !decontaminate && !args.has(&NO_UPDATE),
            remove,
            threshold: args.number(&THRESHOLD, 0.0..=1.0)?.unwrap_or(threshold),
            rate: args.number(&FP_RATE, MIN_RATE..=MAX_RATE)?.unwrap_or(rate),
            capacity: args.number(&EXPECTED, 1.0..=MAX_CAPACITY as f64)?.map_or(capacity, |count| count as u64),
            decontaminate,
        })
    }

    pub fn print_size(&self) -> Result<()> {
        let shape = Shape::new(self.rate, 0, self.capacity);
        let (count, bytes) = (HumanCount(self.capacity), shape.bytes());
        let text = format!(
            "{count} n-grams at rate {} take {} ({bytes} bytes); the filter grows past that if it must\n",
            self.rate,
            HumanBytes(bytes)
        );
        crate::cli::print(text.as_bytes())
    }
}

/// A record, and the place of its text unless it is bad.
type Entry = (u64, Span, Option<Range<usize>>);

#[derive(Default)]
struct Texts {
    entries: Vec<Entry>,
    grams: Grams,
}

#[derive(Default)]
struct Scratch {
    key: KeyScratch,
    grams: repeats::Scratch,
    text: Decoded,
    half_annotated: Vec<u8>,
}

/// Appends a record without the lines of its text that were cut. The rest keeps its own escapes.
fn write_edited(record: &[u8], text: &Range<usize>, units: &[Unit], out: &mut Vec<u8>) {
    let mut cut = units.iter().filter(|unit| unit.cut).map(|unit| unit.line).peekable();
    let (mut rest, mut separator) = (text.start + 1, &[][..]);
    out.extend_from_slice(&record[..rest]);
    for (number, (line, ending)) in escaped_lines(&record[rest..text.end - 1]).enumerate() {
        if cut.peek().is_none() {
            out.extend_from_slice(separator);
            break;
        }
        if cut.next_if_eq(&number).is_none() {
            out.extend_from_slice(std::mem::replace(&mut separator, ending));
            out.extend_from_slice(line);
        }
        rest += line.len() + ending.len();
    }
    write_line(&record[rest..], out);
}

/// The byte ranges whose deletion gives the edited text: each cut line with the line feed before
/// it, or with the one after it at the start of the text.
fn spans(text: &[u8], document: &Document, units: &[Unit]) -> Vec<[usize; 2]> {
    if document.condemned {
        return vec![[0, text.len()]];
    }
    let mut cut = units.iter().filter(|unit| unit.cut).map(|unit| unit.line).peekable();
    let (mut spans, mut start) = (Vec::new(), 0);
    for (number, end) in memchr::memchr_iter(b'\n', text).chain([text.len()]).enumerate() {
        if cut.next_if_eq(&number).is_some() {
            spans.push(if spans.len() == number { [start, text.len().min(end + 1)] } else { [start - 1, end] });
        }
        start = end + 1;
    }
    spans
}

fn write_annotated(
    record: &[u8],
    text: &Range<usize>,
    (document, units): (&Document, &[Unit]),
    scratch: &mut Scratch,
    out: &mut Vec<u8>,
) -> std::result::Result<(), Problem> {
    let _ = scratch.text.read(record, text.start + 1);
    let spans = json!(spans(scratch.text.bytes(), document, units)).to_string();
    scratch.half_annotated.clear();
    splice(record, &Key("bff_duplicate_spans".into()), spans.as_bytes(), &mut scratch.half_annotated)?;
    splice(
        &scratch.half_annotated,
        &Key("bff_contained_ngram_count".into()),
        document.contained.to_string().as_bytes(),
        out,
    )?;
    out.push(b'\n');
    Ok(())
}

/// The step that turns the records of `inputs` into n-grams.
fn preparing<'a>(
    job: &'a Job,
    inputs: &'a [Input],
    selector: &'a Selector,
    judge: &'a Judge,
    counted: bool,
) -> Steps<'a, Scratch, Texts> {
    Steps::default().parallel(move |scratch: &mut Scratch, Batch { block, data: Texts { entries, grams }, .. }| {
        entries.clear();
        grams.clear();
        let (records, dropped) =
            job.scan(&inputs[block.file], job.common.on_error, selector, block, &mut scratch.key, |record| {
                record.key.iter().for_each(|text| judge.prepare(text, &mut scratch.grams, grams));
                entries.push((record.line, Span::of(record.bytes, block.text()), record.key.map(|_| record.value)));
                Ok(())
            })?;
        if counted {
            job.records.fetch_add(records, Relaxed);
            job.removed.fetch_add(dropped, Relaxed);
        }
        Ok(())
    })
}

/// Records all of the `--previous` documents, and counts those too short to have an n-gram.
fn record_previous(
    job: &Job,
    inputs: &[Input],
    selector: &Selector,
    judge: &Judge,
    filter: &mut Filter,
) -> Result<(u64, String)> {
    let (mut short, mut first) = (0, String::new());
    let steps = preparing(job, inputs, selector, judge, false).in_order(
        |Batch { block, data: Texts { entries, grams }, .. }| {
            let documents = entries.iter().filter(|entry| entry.2.is_some()).zip(&grams.documents);
            for ((line, ..), _) in documents.filter(|(_, document)| document.units.is_empty()) {
                if short == 0 {
                    first = format!("{}:{line}", inputs[block.file]);
                }
                short += 1;
            }
            judge.record_all(filter, grams)
        },
    );
    job.read(inputs, Content::Documents, steps)?;
    Ok((short, first))
}

fn run(args: &Args) -> Result<()> {
    let options = Options::parse(args)?;
    if args.has(&SYSREQ) {
        return options.print_size();
    }
    let (selector, annotate) = (Selector::from(Field::TextKey(text_key(args)?)), args.has(&ANNOTATE));
    let mut job = Job::new(args, Content::Documents)?;
    let previous = job.other_inputs(&PREVIOUS, Content::Documents)?;
    let loaded = job.saved_input(&LOAD_FILTER)?;
    let (destination, state) = job.destination_and_state(&SAVE_FILTER, loaded)?;
    let mut filter = match loaded {
        Some(path) => load_filter(path, &options.settings, job.common.memory_limit())?,
        None => Filter::new(options.rate, options.capacity, job.common.memory_limit())?,
    };
    if filter.rate() > options.rate && (args.has(&FP_RATE) || options.decontaminate) {
        return Err(Error::data(format_args!(
            "the filter was saved with {FP_RATE} {}, and this run needs {}",
            filter.rate(),
            options.rate
        )));
    }
    let judge = Judge::new(options.settings, options.remove, options.threshold, filter.rate());
    let (short, first_short) = record_previous(&job, &previous, &selector, &judge, &mut filter)?;
    if options.decontaminate && short > 0 {
        let least = options.settings.min_ngram_size;
        job.warn(format_args!("{short} evaluation items are too short to match, with fewer than {least} tokens; the first is {first_short}"));
    }

    let (ngrams, cut, written) = (AtomicU64::new(0), AtomicU64::new(0), AtomicU64::new(0));
    let steps = preparing(&job, job.inputs(), &selector, &judge, true);
    let steps = if options.update {
        steps.in_order(|batch| judge.judge(Access::Write(&mut filter), &mut batch.data.grams))
    } else {
        steps.parallel(|_, batch| judge.judge(Access::Read(&filter), &mut batch.data.grams))
    };
    let steps = steps.parallel(|scratch, Batch { block, out, data: Texts { entries, grams } }| {
        let mut documents = grams.documents.iter().map(|document| (document, &grams.units[document.units.clone()]));
        let mut removed = 0;
        for (line, span, text) in entries {
            let record = span.get(block.text());
            match text.as_ref().and_then(|text| Some((text, documents.next()?))) {
                Some((text, verdict)) if annotate => {
                    write_annotated(record, text, verdict, scratch, out).map_err(|problem| {
                        Error::data(problem.cause).at(format_args!("{}:{line}", job.inputs()[block.file]))
                    })?
                }
                Some((_, (document, _))) if document.condemned || document.emptied => removed += 1,
                Some((text, (_, units))) => write_edited(record, text, units, out),
                None => write_line(record, out),
            }
        }
        job.removed.fetch_add(removed, Relaxed);
        ngrams.fetch_add(grams.ngrams(), Relaxed);
        cut.fetch_add(grams.units.iter().filter(|unit| unit.cut).count() as u64, Relaxed);
        written.fetch_add(out.len() as u64, Relaxed);
        Ok(())
    });
    job.run(destination.attach(steps))?;

    job.close_destination(destination)?;
    if let Some(state) = state {
        save_filter(&filter, &options.settings, &mut state.writer())?;
        job.close(state)?;
    }
    let written = written.into_inner();
    let stats = json!({
        "bytes_written": written, "ngrams": ngrams.into_inner(), "units_cut": cut.into_inner(), "short_previous": short,
        "filter_bytes": filter.bytes(), "filter_layers": filter.layers().len(),
        "filter_hashes": filter.layers().iter().map(|layer| layer.count).sum::<u64>(),
    });
    let removal = crate::job::removal(job.removed.load(Relaxed), job.records.load(Relaxed));
    job.commit(stats, format_args!("{removal}, wrote {}", DecimalBytes(written)))
}
