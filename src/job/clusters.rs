//! Reads a cluster stream, and ties its sources to the files on this machine.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use bitvec::order::Lsb0;
use bitvec::view::BitView;

use super::{Job, streams};
use crate::cli::flags::Flag;
use crate::error::{Context, Result, fail};
use crate::format::catalog::{Catalog, Kind, Source, split};
use crate::format::label;
use crate::format::records::Member;
use crate::io::blocks::{Block, Input};

pub const CLUSTERS: Flag = Flag::value("clusters", "FILE", "The cluster stream from uf-cluster; - is standard input.");

/// Shows each member to `visit`, in input order. The job's counts are left as they were.
pub fn read(
    job: &Job,
    inputs: &[Input],
    mut visit: impl FnMut(&Catalog, &Member) -> Result<()> + Send,
) -> Result<Catalog> {
    let mut catalog = Catalog::new(Kind::Clusters);
    let mut each =
        |catalog: &Catalog, rows: &[u64]| Member::all(rows).iter().try_for_each(|member| visit(catalog, member));
    let before = (job.records.load(Relaxed), job.bytes.load(Relaxed));
    streams::read(job, inputs, Kind::Clusters, &mut catalog, Member::read, &mut each)?;
    job.records.store(before.0, Relaxed);
    job.bytes.store(before.1, Relaxed);
    catalog.header()?;
    Ok(catalog)
}

/// Where a source's file should be.
pub fn locate(source: &Source, root: &Path) -> PathBuf {
    let path = label::unescape(&source.path);
    if source.rooted { root.join(path) } else { path }
}

/// Refuses an input whose last block shows that it is not what was hashed.
pub fn check_unchanged(source: &Source, input: &Input, block: &Block) -> Result<()> {
    match block.end.filter(|now| *now != source.checksum) {
        None => Ok(()),
        Some(now) => fail!(
            "{input}: the file has changed since it was hashed (it had {} bytes with CRC {:08x}, and has {} with {:08x}); hash it again",
            source.checksum.bytes,
            source.checksum.crc32,
            now.bytes,
            now.crc32
        ),
    }
}

/// One bit for each line that is removed.
#[derive(Default)]
pub struct Removed(HashMap<u64, Vec<u8>>);

impl Removed {
    pub fn add(&mut self, catalog: &Catalog, member: &Member) -> Result<()> {
        let (file, line) = split(member.document);
        let Some(source) = catalog.sources().get(&file).filter(|source| line <= source.checksum.lines) else {
            fail!("the cluster stream is damaged: it names line {line} of a file that has fewer");
        };
        let bits = self.0.entry(file).or_default();
        if member.is_removed() {
            let length = bits.len().max(line as usize / 8 + 1);
            bits.try_reserve(length - bits.len())
                .at(format_args!("the cluster stream names {}:{line}", source.path))?;
            bits.resize(length, 0);
            bits.view_bits_mut::<Lsb0>().set(line as usize, true);
        }
        Ok(())
    }

    /// Tells which lines of a file are removed.
    pub fn of(&self, file: u64) -> impl Fn(u64) -> bool {
        let bits = self.0.get(&file).map_or(&[][..], Vec::as_slice).view_bits::<Lsb0>();
        move |line| bits.get(line as usize).is_some_and(|bit| *bit)
    }
}
