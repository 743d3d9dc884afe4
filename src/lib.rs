//! Exact, MinHash and Bloom deduplication of text corpora.
//!
//! The commands and their manual are the product; this library is only what they share, and its
//! interface may change in any release. Each layer below imports only from those before it.

pub mod error;

pub mod algo;

pub mod io;

pub mod cli;

pub mod format;

pub mod job;

pub mod tools;

pub mod pipeline;
