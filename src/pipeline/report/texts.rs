//! Fetches the sampled documents from their source files.
//!
//! They wait in a temporary file, so that memory holds one pair at a time however long they are.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::error::{Context, Result};
use crate::format::catalog::{Catalog, Source, document, split};
use crate::format::json::Key;
use crate::format::key::{Field, KeyScratch};
use crate::io::batches::{Batch, Steps};
use crate::io::blocks::Input;
use crate::job::Job;
use crate::job::clusters::{check_unchanged, locate};
use crate::job::inputs::Content;
use crate::job::output::is_special;

const SPOOL: &str = "a temporary file in TMPDIR";

/// A document's text, or a sentence that says why there is none.
pub type Text = std::result::Result<Vec<u8>, &'static str>;

const REFERENCE: &str = "No text: this document belongs to an older corpus, of which only keys are held.";
const PIPED: &str = "No text: this document was read from standard input or a pipe.";
const MISSING: &str = "No text: its file was not found.";
const ABSENT: &str = "No text: its file has no such line.";

pub struct Texts {
    spool: File,
    /// For each document, its offset and length in the spool.
    places: BTreeMap<u64, (u64, usize)>,
    /// For each file that could not be read, why.
    gaps: BTreeMap<u64, &'static str>,
}

/// The file that a source stands for, or why it has none.
fn find(source: &Source, root: &Path) -> Result<std::result::Result<Input, &'static str>> {
    let path = locate(source, root);
    if source.reference {
        return Ok(Err(REFERENCE));
    }
    if source.path == "-" || is_special(&path) {
        return Ok(Err(PIPED));
    }
    match path.metadata() {
        Ok(metadata) if metadata.is_file() => Ok(Ok(Input { path: Some(path), size: Some(metadata.len()) })),
        Err(error) if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Err(error).at(path.display())
        }
        _ => Ok(Err(MISSING)),
    }
}

/// What to show of a record: the text that was compared, else its `text`, else all of it.
fn text_of<'a>(record: &'a [u8], compared: &Field, scratch: &'a mut KeyScratch) -> &'a [u8] {
    let field = match compared {
        Field::HashKey(_) => &Field::TextKey(Key("text".into())),
        _ => compared,
    };
    field.select(record, scratch).ok().and_then(|(text, _)| text).unwrap_or(record.trim_ascii_end())
}

impl Texts {
    /// Reads only the files that hold these documents, and refuses one that has changed.
    pub fn read(job: &Job, catalog: &Catalog, root: &Path, documents: impl Iterator<Item = u64>) -> Result<Self> {
        let wanted: BTreeSet<u64> = documents.collect();
        let files: BTreeSet<u64> = wanted.iter().map(|&document| split(document).0).collect();
        let (mut inputs, mut sources, mut gaps, mut missing) = (Vec::new(), Vec::new(), BTreeMap::new(), Vec::new());
        for (&file, source) in catalog.sources().iter().filter(|(file, _)| files.contains(file)) {
            match find(source, root)? {
                Ok(input) => {
                    inputs.push(input);
                    sources.push((file, source));
                }
                Err(why) => {
                    missing.extend((why == MISSING).then(|| locate(source, root)));
                    gaps.insert(file, why);
                }
            }
        }
        if let Some(first) = missing.first() {
            job.warn(format_args!(
                "{} of the source files not found, such as {}, so their texts are not shown; \
                 run from the folder, and with the --root, that the keys were made with",
                missing.len(),
                first.display()
            ));
        }

        let (mut spool, mut places, mut end) = (tempfile::tempfile().at(SPOOL)?, BTreeMap::new(), 0);
        let steps = Steps::default()
            .parallel(|scratch: &mut KeyScratch, Batch { block, out, data }: &mut Batch<Vec<(u64, usize)>>| {
                let (file, source) = sources[block.file];
                check_unchanged(source, &inputs[block.file], block)?;
                data.clear();
                for (line, record) in block.numbered().filter(|&(line, _)| wanted.contains(&document(file, line))) {
                    let text = text_of(record, &source.field, scratch);
                    out.extend_from_slice(text);
                    data.push((document(file, line), text.len()));
                }
                Ok(())
            })
            .without_text()
            .in_order(|batch| {
                for &(document, length) in &batch.data {
                    places.insert(document, (end, length));
                    end += length as u64;
                }
                spool.write_all(&batch.out).at(SPOOL)
            });
        job.read(&inputs, Content::Documents, steps)?;
        Ok(Self { spool, places, gaps })
    }

    pub fn get(&self, document: u64) -> Result<Text> {
        self.start(document, usize::MAX)
    }

    /// The first bytes of a document.
    pub fn start(&self, document: u64, most: usize) -> Result<Text> {
        let Some(&(offset, length)) = self.places.get(&document) else {
            return Ok(Err(self.gaps.get(&split(document).0).unwrap_or(&ABSENT)));
        };
        let mut text = vec![0; length.min(most)];
        self.spool.read_exact_at(&mut text, offset).at(SPOOL)?;
        Ok(Ok(text))
    }
}
