//! The records of the three streams, as text and as rows of words.

use base64_simd::{AsOut, URL_SAFE_NO_PAD as BASE64};

use super::catalog::{Catalog, Header};
use super::recipe::{Recipe, push_exact_key};
use crate::algo::banding::IDENTICAL;
use crate::error::{Error, Result};

/// The similarity of a pair that shares a key and was not verified. It is printed as `-`.
pub const UNVERIFIED: u16 = IDENTICAL + 1;

#[inline]
pub fn number(digits: &[u8]) -> Option<u64> {
    let add = |sum: u64, digit: &u8| digit.is_ascii_digit().then(|| sum * 10 + u64::from(digit - b'0'));
    (1..19).contains(&digits.len()).then(|| digits.iter().try_fold(0, add))?
}

#[inline]
pub fn write_id(path: &str, line: u64, out: &mut Vec<u8>) {
    out.extend_from_slice(path.as_bytes());
    out.push(b':');
    out.extend_from_slice(itoa::Buffer::new().format(line).as_bytes());
}

fn write_number(number: u64, out: &mut Vec<u8>) {
    out.push(b'\t');
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

pub fn write_similarity(similarity: u16, out: &mut Vec<u8>) {
    let digit = |value: u16| b'0' + (value % 10) as u8;
    match similarity {
        UNVERIFIED => out.extend_from_slice(b"\t-"),
        IDENTICAL => out.extend_from_slice(b"\t1"),
        _ => out.extend_from_slice(&[
            b'\t',
            b'0',
            b'.',
            digit(similarity / 100),
            digit(similarity / 10),
            digit(similarity),
        ]),
    }
}

/// Appends a field of words in base64, unless there are none.
#[inline]
fn write_words(words: &[u64], out: &mut Vec<u8>) {
    const { assert!(cfg!(target_endian = "little"), "streams and saved files are little-endian") };
    if !words.is_empty() {
        out.push(b'\t');
        BASE64.encode_append(bytemuck::cast_slice::<_, u8>(words), out);
    }
}

/// The fields of a record, taken from the left.
pub struct Fields<'a>(Option<&'a [u8]>);

impl<'a> Fields<'a> {
    pub fn new(record: &'a [u8]) -> Self {
        Self(Some(record))
    }

    #[cold]
    fn damaged(what: &str) -> Error {
        Error::data(format_args!("the record is damaged: expected {what}"))
    }

    #[inline]
    pub fn text(&mut self) -> Option<&'a [u8]> {
        let rest = self.0?;
        let tab = memchr::memchr(b'\t', rest);
        self.0 = tab.map(|tab| &rest[tab + 1..]);
        Some(&rest[..tab.unwrap_or(rest.len())])
    }

    /// The next field, which has a known length.
    #[inline]
    fn sized(&mut self, length: usize) -> Option<&'a [u8]> {
        let (field, rest) = self.0?.split_at_checked(length)?;
        self.0 = if rest.is_empty() { None } else { Some(rest.strip_prefix(b"\t")?) };
        Some(field)
    }

    #[inline]
    pub fn id(&mut self, catalog: &Catalog) -> Result<u64> {
        catalog.resolve(self.text().ok_or_else(|| Self::damaged("an id"))?)
    }

    fn number(&mut self) -> Result<u64> {
        self.text().and_then(number).ok_or_else(|| Self::damaged("a number"))
    }

    fn similarity(&mut self) -> Result<u64> {
        let parsed = match self.text() {
            Some(b"-") => Some(UNVERIFIED.into()),
            Some(b"1") => Some(IDENTICAL.into()),
            Some([b'0', b'.', digits @ ..]) if digits.len() == 3 => number(digits),
            _ => None,
        };
        parsed.ok_or_else(|| Self::damaged("a similarity"))
    }

    #[inline]
    fn words(&mut self, count: usize, out: &mut Vec<u64>) -> Result<()> {
        if count > 0 {
            let start = out.len();
            out.resize(start + count, 0);
            let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut out[start..]);
            let field = self.sized(BASE64.encoded_length(8 * count));
            field
                .and_then(|field| BASE64.decode(field, bytes.as_out()).ok())
                .ok_or_else(|| Self::damaged("a key, sketch or rank"))?;
        }
        Ok(())
    }

    fn end(self) -> Result<()> {
        self.0.map_or(Ok(()), |_| Err(Self::damaged("the end of the line")))
    }
}

/// Appends what follows a key record's id. `words` are its keys, sketch and stored rank.
#[inline]
pub fn write_keys(recipe: &Recipe, words: &[u64], out: &mut Vec<u8>) {
    let (keys, rest) = words.split_at(recipe.key_words());
    let (sketch, rank) = rest.split_at(recipe.sketch_words());
    match recipe {
        Recipe::Exact { .. } => {
            out.push(b'\t');
            let digits =
                |&key: &u64| (0..16).rev().map(move |nibble| b"0123456789abcdef"[(key >> (4 * nibble)) as usize % 16]);
            out.extend(keys.iter().flat_map(digits));
        }
        Recipe::MinHash(_) => keys.chunks(1).for_each(|key| write_words(key, out)),
    }
    write_words(sketch, out);
    write_words(rank, out);
    out.push(b'\n');
}

/// Appends a key record's document, keys and sketch, and gives the fields that are left: its rank.
#[inline]
pub fn read_keys<'a>(catalog: &Catalog, recipe: &Recipe, record: &'a [u8], out: &mut Vec<u64>) -> Result<Fields<'a>> {
    let mut fields = Fields::new(record);
    out.push(fields.id(catalog)?);
    match recipe {
        Recipe::Exact { hash_bits } => {
            let digits = fields.sized(hash_bits / 4).and_then(|digits| std::str::from_utf8(digits).ok());
            let hash = digits
                .and_then(|digits| u128::from_str_radix(digits, 16).ok())
                .ok_or_else(|| Fields::damaged("a hash"))?;
            push_exact_key(hash, *hash_bits, out);
        }
        Recipe::MinHash(recipe) => (0..recipe.num_buckets).try_for_each(|_| fields.words(1, out))?,
    }
    fields.words(recipe.sketch_words(), out)?;
    Ok(fields)
}

/// Appends the stored rank that ends a key record.
#[inline]
pub fn read_rank(header: &Header, mut fields: Fields, out: &mut Vec<u64>) -> Result<()> {
    fields.words(header.keep.stored_words(), out)?;
    fields.end()
}

/// An edge's row is two nodes and their similarity. A node is its rank, then its document, so that
/// nodes sort best first.
pub struct Edge<'a> {
    pub other: &'a [u64],
    pub better: &'a [u64],
    pub similarity: u16,
}

/// A node's document.
#[inline]
pub fn document(node: &[u64]) -> u64 {
    node[node.len() - 1]
}

impl<'a> Edge<'a> {
    #[inline]
    pub fn of(row: &'a [u64]) -> Self {
        let node = row.len() / 2;
        Self { other: &row[..node], better: &row[node..2 * node], similarity: row[2 * node] as u16 }
    }

    pub fn write(&self, catalog: &Catalog, out: &mut Vec<u8>) {
        catalog.write_id(document(self.better), out);
        out.push(b'\t');
        catalog.write_id(document(self.other), out);
        write_similarity(self.similarity, out);
        [self.better, self.other].iter().for_each(|node| write_words(&node[..node.len() - 1], out));
        out.push(b'\n');
    }

    /// Appends a record's row, with its nodes in the right order however they were written.
    pub fn read(catalog: &Catalog, record: &[u8], out: &mut Vec<u64>) -> Result<()> {
        let rank = catalog.header()?.keep.words();
        let mut fields = Fields::new(record);
        let (documents, similarity, start) =
            ([fields.id(catalog)?, fields.id(catalog)?], fields.similarity()?, out.len());
        for document in documents {
            fields.words(rank, out)?;
            out.push(document);
        }
        let (first, second) = out[start..].split_at_mut(rank + 1);
        if first < second {
            first.swap_with_slice(second);
        }
        out.push(similarity);
        fields.end()
    }
}

/// One member of a cluster.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Member {
    pub document: u64,
    pub kept: u64,
    pub size: u64,
    /// Its place among the members, best first. The kept one has 0.
    pub index: u64,
    pub similarity: u64,
}

impl Member {
    pub const WORDS: usize = size_of::<Self>() / 8;

    pub fn all(rows: &[u64]) -> &[Self] {
        bytemuck::cast_slice(rows)
    }

    pub fn row(&self) -> &[u64] {
        bytemuck::cast_slice(std::slice::from_ref(self))
    }

    pub fn is_removed(&self) -> bool {
        self.document != self.kept
    }

    pub fn write(&self, write_id: impl Fn(u64, &mut Vec<u8>), out: &mut Vec<u8>) {
        write_id(self.document, out);
        out.push(b'\t');
        write_id(self.kept, out);
        write_number(self.size, out);
        write_number(self.index, out);
        write_similarity(self.similarity as u16, out);
        out.push(b'\n');
    }

    /// Appends a record's row.
    pub fn read(catalog: &Catalog, record: &[u8], out: &mut Vec<u64>) -> Result<()> {
        let mut fields = Fields::new(record);
        out.extend([
            fields.id(catalog)?,
            fields.id(catalog)?,
            fields.number()?,
            fields.number()?,
            fields.similarity()?,
        ]);
        fields.end()
    }
}
