//! Compressed output whose bytes do not depend on the number of threads.
//!
//! Every file is a single member, because many readers stop silently after the first. zstd and xz
//! bring their own threads. gzip is deflated a piece at a time by whichever thread made the piece.

use std::fs::File;
use std::io::{self, Write};
use std::str::FromStr;

use super::decode::Codec;
use crate::error::{Context, Result};

#[derive(Clone, Copy, Debug, Default)]
pub struct Compression {
    pub codec: Codec,
    level: Option<u32>,
}

impl From<Codec> for Compression {
    fn from(codec: Codec) -> Self {
        Self { codec, level: None }
    }
}

impl FromStr for Compression {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let (name, level) = text.split_once(':').map_or((text, None), |(name, level)| (name, Some(level)));
        let (codec, levels) = match name {
            "none" => (Codec::None, 0..=0),
            "gzip" => (Codec::Gzip, 0..=9),
            "xz" => (Codec::Xz, 0..=9),
            "zstd" => (Codec::Zstd, 1..=22),
            "bzip2" => (Codec::Bzip2, 1..=9),
            _ => return Err("expected none, gzip, xz, zstd or bzip2, with an optional :LEVEL".into()),
        };
        let parse = |level: &str| level.parse().ok().filter(|level| levels.contains(level));
        let wrong = || format!("{name} has levels {} to {}", levels.start(), levels.end());
        Ok(Self { codec, level: level.map(|level| parse(level).ok_or_else(wrong)).transpose()? })
    }
}

impl Compression {
    /// Does the part of compression that needs no order, leaving `piece` for [`Writer::write_packed`].
    /// For gzip that is the deflated bytes, then the checksum and length of the plain ones.
    pub fn pack(self, piece: &mut Vec<u8>) -> Result<()> {
        if self.codec == Codec::Gzip && !piece.is_empty() {
            let level = flate2::Compression::new(self.level.unwrap_or(6));
            let mut encoder = flate2::write::DeflateEncoder::new(Vec::with_capacity(piece.len() / 2), level);
            encoder.write_all(piece)?;
            encoder.flush()?;
            let trailer = [u64::from(crc32fast::hash(piece)), piece.len() as u64];
            *piece = std::mem::take(encoder.get_mut());
            piece.extend(trailer.iter().flat_map(|word| word.to_le_bytes()));
        }
        Ok(())
    }
}

enum Encoder {
    Plain(File),
    Gzip { file: File, crc: crc32fast::Hasher, length: u64 },
    Xz(xz2::write::XzEncoder<File>),
    Zstd(zstd::Encoder<'static, File>),
    Bzip2(bzip2::write::BzEncoder<File>),
}

impl Encoder {
    fn new(mut file: File, Compression { codec, level }: Compression, threads: usize) -> io::Result<Self> {
        // Each xz or zstd thread holds tens of megabytes, and more would outrun a disk.
        let threads = threads.min(16) as u32;
        Ok(match codec {
            Codec::None => Self::Plain(file),
            Codec::Gzip => {
                file.write_all(b"\x1f\x8b\x08\0\0\0\0\0\0\x03")?;
                Self::Gzip { file, crc: crc32fast::Hasher::new(), length: 0 }
            }
            Codec::Xz => {
                let level = level.unwrap_or(6);
                let mut builder = xz2::stream::MtStreamBuilder::new();
                builder.preset(level).threads(threads.max(1)).check(xz2::stream::Check::Crc64);
                if (3..=6).contains(&level) {
                    // The library's 24 MB blocks would leave a smaller file to one thread.
                    builder.block_size(8 << 20);
                }
                Self::Xz(xz2::write::XzEncoder::new_stream(file, builder.encoder()?))
            }
            Codec::Zstd => {
                let mut encoder = zstd::Encoder::new(file, level.unwrap_or(3) as i32)?;
                encoder.include_checksum(true)?;
                encoder.multithread(threads)?;
                encoder.set_parameter(zstd::zstd_safe::CParameter::JobSize(4 << 20))?;
                Self::Zstd(encoder)
            }
            Codec::Bzip2 => {
                Self::Bzip2(bzip2::write::BzEncoder::new(file, bzip2::Compression::new(level.unwrap_or(9))))
            }
        })
    }

    fn write(&mut self, piece: &[u8]) -> io::Result<()> {
        match self {
            Self::Plain(file) => file.write_all(piece),
            Self::Gzip { file, crc, length } => {
                let Some((deflated, trailer)) = piece.split_last_chunk::<16>() else { return Ok(()) };
                let trailer = u128::from_le_bytes(*trailer);
                crc.combine(&crc32fast::Hasher::new_with_initial_len(trailer as u32, (trailer >> 64) as u64));
                *length += (trailer >> 64) as u64;
                file.write_all(deflated)
            }
            Self::Xz(encoder) => encoder.write_all(piece),
            Self::Zstd(encoder) => encoder.write_all(piece),
            Self::Bzip2(encoder) => encoder.write_all(piece),
        }
    }

    fn finish(self) -> io::Result<File> {
        match self {
            Self::Plain(file) => Ok(file),
            Self::Gzip { mut file, crc, length } => {
                const EMPTY_LAST_BLOCK: &[u8] = b"\x03\0";
                let end = [EMPTY_LAST_BLOCK, &crc.finalize().to_le_bytes(), &(length as u32).to_le_bytes()].concat();
                file.write_all(&end).map(|()| file)
            }
            Self::Xz(encoder) => encoder.finish(),
            Self::Zstd(encoder) => encoder.finish(),
            Self::Bzip2(encoder) => encoder.finish(),
        }
    }
}

/// An open output. Its errors name it.
pub struct Writer {
    name: String,
    compression: Compression,
    /// Never dropped: xz and bzip2 would write their end marks, and a failed run look finished.
    encoder: std::mem::ManuallyDrop<Encoder>,
    pending: Vec<u8>,
}

impl Writer {
    /// With no `threads`, zstd works in the caller's thread. That is cheaper, and gives other bytes than
    /// any number of threads does, so the choice must not depend on how many there are.
    pub fn new(name: String, file: File, compression: Compression, threads: usize) -> Result<Self> {
        let encoder = std::mem::ManuallyDrop::new(Encoder::new(file, compression, threads).at(&name)?);
        Ok(Self { name, compression, encoder, pending: Vec::new() })
    }

    pub fn compression(&self) -> Compression {
        self.compression
    }

    /// Writes, through a buffer, whatever `fill` appends.
    #[inline]
    pub fn put(&mut self, fill: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        fill(&mut self.pending);
        if self.pending.len() < 128 << 10 { Ok(()) } else { self.drain() }
    }

    /// Writes at once a piece that [`Compression::pack`] has seen.
    pub fn write_packed(&mut self, piece: &[u8]) -> Result<()> {
        self.drain()?;
        self.encoder.write(piece).at(&self.name)
    }

    fn drain(&mut self) -> Result<()> {
        self.compression.pack(&mut self.pending)?;
        self.encoder.write(&self.pending).at(&self.name)?;
        self.pending.clear();
        Ok(())
    }

    /// Ends the format and closes the file. If `durable` and it is a regular file, waits for the disk.
    pub fn finish(mut self, durable: bool) -> Result<()> {
        self.drain()?;
        let file = std::mem::ManuallyDrop::into_inner(self.encoder).finish().at(&self.name)?;
        if durable && file.metadata()?.is_file() {
            file.sync_all().at(&self.name)?;
        }
        // Network file systems report a full disk only here, and dropping a file would hide it.
        // SAFETY: the descriptor is owned, and is not used again.
        if unsafe { libc::close(std::os::fd::IntoRawFd::into_raw_fd(file)) } != 0 {
            return Err(io::Error::last_os_error()).at(&self.name);
        }
        Ok(())
    }
}
