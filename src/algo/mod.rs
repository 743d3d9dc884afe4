//! The algorithms. Nothing here knows of files, flags or JSON.

pub mod banding;
pub mod bloom;
pub mod forest;
pub mod hash;
pub mod leaders;
pub mod lines;
pub mod minhash;
pub mod ngrams;
pub mod repeats;
pub mod seen;
pub mod simd;
pub mod sort;
pub mod tokens;
