//! A filter that loads can be added to, and remembers what is added.
#![no_main]

mod saved;

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    if let Ok(mut filter) = dedupipe::format::saved::load_filter(saved::file("filter", body).path(), &0, 1 << 22) {
        let (hashes, mut hits) = ([1, 1 << 63, u64::MAX], [false; 3]);
        if filter.insert(&hashes, &hits).is_ok() {
            filter.look_up(&hashes, &mut hits);
            assert_eq!(hits, [true; 3]);
        }
    }
});
