//! The eight filters, run as users run them and held to naive models.

#[path = "../util/mod.rs"]
mod util;

mod bloom;
mod common;
mod determinism;
mod faults;
mod forms;
mod json;
mod keep;
mod limits;
mod lines;
mod paths;
mod saved;
mod shards;
mod similarity;
mod streams;
