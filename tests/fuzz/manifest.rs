//! No manifest makes its reader panic, with or without the right checksum.
#![no_main]

use dedupipe::pipeline::state::{Manifest, unseal};

libfuzzer_sys::fuzz_target!(|line: &[u8]| {
    let _ = unseal::<Manifest>(line);
    let checksum = format!("\n{:016x}\n", xxhash_rust::xxh3::xxh3_64(line));
    let _ = unseal::<Manifest>(&[line, checksum.as_bytes()].concat());
});
