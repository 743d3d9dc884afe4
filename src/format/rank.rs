//! Which copy survives: `--keep` as words that sort best first.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::json::{self, Decoded, Problem};

/// The most words that a rank has.
pub const MAX_WORDS: usize = 4;

/// The rank of a document that lacks the value.
pub const MISSING: [u64; MAX_WORDS] = [u64::MAX; MAX_WORDS];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Keep {
    #[default]
    First,
    Last,
    Longest,
    Max(json::Key),
    Min(json::Key),
}

impl FromStr for Keep {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once(':') {
            None if text == "first" => Ok(Self::First),
            None if text == "last" => Ok(Self::Last),
            None if text == "longest" => Ok(Self::Longest),
            Some(("max", key)) if !key.is_empty() => Ok(Self::Max(json::Key(key.into()))),
            Some(("min", key)) if !key.is_empty() => Ok(Self::Min(json::Key(key.into()))),
            _ => Err("expected first, last, longest, max:KEY or min:KEY"),
        }
    }
}

impl Keep {
    /// The words of a rank in an edge stream. All zeroes is a reference document's, and no other's.
    pub fn words(&self) -> usize {
        match self {
            Self::First => 0,
            Self::Last | Self::Longest => 1,
            Self::Max(_) | Self::Min(_) => MAX_WORDS,
        }
    }

    /// The words of a rank in a key stream. `last` has none: the order of files is not known yet.
    pub fn stored_words(&self) -> usize {
        if *self == Self::Last { 0 } else { self.words() }
    }

    /// Appends a record's stored rank.
    pub fn rank(
        &self,
        record: &[u8],
        text_key: &json::Key,
        scratch: &mut Decoded,
        out: &mut Vec<u64>,
    ) -> Result<(), Problem> {
        match self {
            Self::First | Self::Last => {}
            Self::Longest => {
                json::find_text(record, text_key, scratch)?;
                out.push(!(scratch.bytes().iter().filter(|&&byte| byte & 0xc0 != 0x80).count() as u64));
            }
            Self::Max(key) | Self::Min(key) => {
                let value = json::find(record, key, scratch)?.map(|value| &record[value]);
                out.extend(
                    value
                        .and_then(|value| order(value, scratch.bytes(), matches!(self, Self::Max(_))))
                        .unwrap_or(MISSING),
                );
            }
        }
        Ok(())
    }
}

/// A tag, then 31 bytes that sort as the value does. Numbers, quoted or not, rank before strings.
fn order(value: &[u8], decoded: &[u8], descending: bool) -> Option<[u64; MAX_WORDS]> {
    let quoted = value.starts_with(b"\"");
    let text = match value {
        b"true" => b"1",
        b"false" => b"0",
        _ if quoted => decoded,
        _ => value,
    };
    let digits = std::str::from_utf8(text).unwrap_or_default();
    let mut bytes = [0; 8 * MAX_WORDS];
    match digits.parse::<f64>().ok().filter(|number| number.is_finite() || (!quoted && !number.is_nan())) {
        Some(number) => {
            let bits = (number + 0.0).to_bits();
            // Nanosecond times and 64-bit ids have more digits than a float.
            let remainder = digits.parse::<i128>().map_or(0, |whole| whole.wrapping_sub(number as i128));
            bytes[0] = 1;
            bytes[1..9].copy_from_slice(&(if number < 0.0 { !bits } else { bits | 1 << 63 }).to_be_bytes());
            bytes[9..25].copy_from_slice(&(remainder ^ i128::MIN).to_be_bytes());
        }
        None if quoted && !text.is_empty() => {
            bytes[0] = 2;
            bytes[1..].iter_mut().zip(text).for_each(|(slot, &byte)| *slot = byte);
        }
        None => return None,
    }
    if descending {
        bytes[1..].iter_mut().for_each(|byte| *byte = !*byte);
    }
    Some(std::array::from_fn(|word| u64::from_be_bytes(bytes.as_chunks().0[word])))
}
