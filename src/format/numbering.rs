//! Numbers all the lines of a stream's files from 0, in input order, without gaps.

use super::catalog::{Catalog, document, split};
use crate::algo::forest::MAX_NODES;
use crate::error::{Result, fail};

struct File {
    rank: u64,
    first: u64,
    lines: u64,
    reference: bool,
}

pub struct Numbering {
    files: Vec<File>,
}

impl Numbering {
    pub fn new(catalog: &Catalog) -> Result<Self> {
        let (mut files, mut first) = (Vec::new(), 0);
        for (&rank, source) in catalog.sources() {
            let lines = source.checksum.lines;
            if lines >= MAX_NODES - first {
                fail!("the stream's checksum line for {} is damaged", source.path);
            }
            files.push(File { rank, first, lines, reference: source.reference });
            first += lines;
        }
        Ok(Self { files })
    }

    /// A document's number, and whether it is in a reference file.
    #[inline]
    pub fn number(&self, document: u64) -> Result<(u64, bool)> {
        let (rank, line) = split(document);
        match self.files.binary_search_by_key(&rank, |file| file.rank).map(|index| &self.files[index]) {
            Ok(file) if line <= file.lines => Ok((file.first + line - 1, file.reference)),
            _ => fail!("the stream is damaged: it names line {line} of a file that has fewer"),
        }
    }

    /// The document that has a number, and whether it is in a reference file.
    #[inline]
    pub fn document(&self, number: u64) -> (u64, bool) {
        let file = &self.files[self.files.partition_point(|file| file.first <= number) - 1];
        (document(file.rank, number - file.first + 1), file.reference)
    }
}
