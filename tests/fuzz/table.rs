//! A table that loads can be added to, and remembers what is added.
#![no_main]

mod saved;

use dedupipe::algo::seen::{Queries, REGIONS, SeenSet};

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    // The first byte says how many regions the rest fills; the others are empty.
    let Some((&filled, body)) = body.split_first() else { return };
    let body = [body, &vec![0; 8 * (REGIONS - usize::from(filled))]].concat();
    let mut table = SeenSet::new(1 << 28).unwrap();
    if dedupipe::format::saved::load_table(saved::file("table", &body).path(), &0, &mut table).is_ok() {
        let mut queries = Queries::default();
        (0..40).for_each(|n| queries.push(Some(n << 58)));
        table.slices(1).for_each(|mut slice| slice.insert(&mut queries).unwrap());
        table.look_up(&mut queries);
        assert!(!queries.new.contains(&true));
    }
});
