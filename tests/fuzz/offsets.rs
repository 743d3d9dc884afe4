//! Offsets that are accepted never go down, so every crawl has a range.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    if let Ok(offsets) = dedupipe::pipeline::store::parse_offsets(text) {
        assert!(offsets.is_sorted_by_key(|&(_, size)| size));
    }
});
