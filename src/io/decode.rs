//! Recognises compressed input by its content, and decompresses it.

use std::io::{self, BufRead, BufReader, Read};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Codec {
    #[default]
    None,
    Gzip,
    Xz,
    Zstd,
    Bzip2,
}

/// How each format begins; `?` is any byte.
const MAGIC: [(&[u8], Codec); 6] = [
    (b"\x1f\x8b\x08", Codec::Gzip),
    (b"\xfd7zXZ\0", Codec::Xz),
    (b"\x28\xb5\x2f\xfd", Codec::Zstd),
    (b"?\x2a\x4d\x18", Codec::Zstd),
    (b"BZh?1AY&SY", Codec::Bzip2),
    (b"BZh?\x17rE8P\x90", Codec::Bzip2),
];

const EXTENSIONS: [(&str, Codec); 6] = [
    (".gz", Codec::Gzip),
    (".xz", Codec::Xz),
    (".zst", Codec::Zstd),
    (".bz2", Codec::Bzip2),
    (".zstd", Codec::Zstd),
    (".gzip", Codec::Gzip),
];

impl Codec {
    /// The format of a file that begins with `head`. None: more bytes are needed to tell.
    pub fn recognize(head: &[u8]) -> Option<Self> {
        let fits =
            |magic: &[u8]| magic.iter().zip(head).all(|(&want, &got)| want == got || (want == b'?' && got != b'\n'));
        let mut candidates = MAGIC.iter().filter(|(magic, _)| fits(magic)).peekable();
        if candidates.peek().is_none() {
            return Some(Self::None);
        }
        candidates.find(|(magic, _)| magic.len() <= head.len()).map(|&(_, codec)| codec)
    }

    /// Splits a compression extension, in any letter case, off a file name.
    pub fn split_name(name: &[u8]) -> (&[u8], Self) {
        let split = |&(extension, codec): &(&str, Self)| {
            let (stem, end) = name.split_at(name.len().checked_sub(extension.len())?);
            end.eq_ignore_ascii_case(extension.as_bytes()).then_some((stem, codec))
        };
        EXTENSIONS.iter().find_map(split).unwrap_or((name, Self::None))
    }

    pub fn extension(self) -> &'static str {
        EXTENSIONS.iter().find(|(_, codec)| *codec == self).map_or("", |(extension, _)| extension)
    }
}

pub type Reader = Box<dyn Read + Send>;
type Stored = BufReader<Reader>;

/// Decompresses all the members of `stored`, and fails if the last is cut short.
pub fn decoder(codec: Codec, stored: Reader) -> io::Result<Reader> {
    use bzip2::bufread::BzDecoder;
    use flate2::bufread::GzDecoder;
    let buffered = |stored| BufReader::with_capacity(128 << 10, stored);
    let zstd = |stored| {
        let mut decoder = zstd::Decoder::with_buffer(stored)?.single_frame();
        decoder.window_log_max(31).map(|()| decoder)
    };
    match codec {
        Codec::None => Ok(stored),
        Codec::Xz => Ok(Box::new(xz2::bufread::XzDecoder::new_multi_decoder(buffered(stored)))),
        Codec::Gzip => Members::boxed(buffered(stored), |stored| Ok(GzDecoder::new(stored)), GzDecoder::into_inner),
        Codec::Bzip2 => Members::boxed(buffered(stored), |stored| Ok(BzDecoder::new(stored)), BzDecoder::into_inner),
        Codec::Zstd => Members::boxed(buffered(stored), zstd, zstd::Decoder::finish),
    }
}

/// One member after another, past the zeroes that tape and block tools pad them with.
struct Members<D> {
    current: Option<D>,
    open: fn(Stored) -> io::Result<D>,
    close: fn(D) -> Stored,
}

impl<D: Read + Send + 'static> Members<D> {
    fn boxed(stored: Stored, open: fn(Stored) -> io::Result<D>, close: fn(D) -> Stored) -> io::Result<Reader> {
        Ok(Box::new(Self { current: Some(open(stored)?), open, close }))
    }
}

impl<D: Read> Read for Members<D> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(mut member) = self.current.take() {
            let count = member.read(buffer)?;
            if count > 0 {
                self.current = Some(member);
                return Ok(count);
            }
            let mut stored = (self.close)(member);
            while let zeroes @ 1.. = stored.fill_buf()?.iter().take_while(|&&byte| byte == 0).count() {
                stored.consume(zeroes);
            }
            if !stored.buffer().is_empty() {
                self.current = Some((self.open)(stored)?);
            }
        }
        Ok(0)
    }
}
