//! The eight filters. Each has its flags, its options and its `run`, and never imports another.

pub mod apply_clusters;
pub mod bloom_filter;
pub mod jsonl_hash;
pub mod line_dedupe;
pub mod lsh_edges;
pub mod minhash_sig;
pub mod shard_fifo;
pub mod uf_cluster;

use crate::cli::flags::Command;

pub static ALL: [&Command; 8] = [
    &line_dedupe::COMMAND,
    &shard_fifo::COMMAND,
    &jsonl_hash::COMMAND,
    &minhash_sig::COMMAND,
    &lsh_edges::COMMAND,
    &uf_cluster::COMMAND,
    &apply_clusters::COMMAND,
    &bloom_filter::COMMAND,
];
