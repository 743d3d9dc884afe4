//! The scanner never panics, agrees with serde_json on what that accepts, and splices soundly.
#![no_main]

use dedupipe::format::json::{Decoded, Key, escaped_lines, find};
use dedupipe::format::splice::splice;
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|record: &[u8]| {
    let oracle = serde_json::from_slice::<Value>(record).ok().filter(Value::is_object);
    for name in ["t", "a.b"] {
        let (key, mut text) = (Key(name.into()), Decoded::default());
        let Ok(found) = find(record, &key, &mut text) else { return assert!(oracle.is_none()) };
        let string = found.clone().filter(|value| record[value.start] == b'"');
        if let Some(value) = &string {
            let lines = escaped_lines(&record[value.start + 1..value.end - 1]).count();
            assert!(record.contains(&b'\n') || lines == text.bytes().split(|&byte| byte == b'\n').count());
        }
        if let Some(oracle) = &oracle {
            let expected = oracle.get(name).or_else(|| name.split('.').try_fold(oracle, |value, part| value.get(part)));
            assert_eq!(found.is_some(), expected.is_some());
            assert_eq!(string.map(|_| text.bytes()), expected.and_then(Value::as_str).map(str::as_bytes));
        }
        let mut spliced = Vec::new();
        if splice(record, &key, b"\"new\"", &mut spliced).is_ok() {
            assert!(find(&spliced, &key, &mut text).unwrap().is_some() && text.bytes() == b"new");
        }
    }
});
