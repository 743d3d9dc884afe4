//! Formats: JSON records, keys, the three streams and saved files.

pub mod catalog;
pub mod json;
mod json_string;
pub mod key;
pub mod label;
pub mod numbering;
pub mod rank;
pub mod recipe;
pub mod records;
pub mod saved;
pub mod splice;
