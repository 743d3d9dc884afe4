//! Wraps a fuzzer's bytes so that they get past a saved file's checksums.

use xxhash_rust::xxh3::xxh3_64;

/// A file of this kind with the settings `0`, or the bare bytes if they begin as a file does.
pub fn file(kind: &str, body: &[u8]) -> tempfile::NamedTempFile {
    let header = format!(r#"{{"kind":"{kind}","settings":0}}"#);
    let mut bytes = [b"DEDUPIPE", &1u64.to_le_bytes(), &header.len().to_le_bytes(), header.as_bytes()].concat();
    bytes.extend(xxh3_64(&bytes).to_le_bytes());
    bytes.extend(body);
    bytes.extend(xxh3_64(&bytes).to_le_bytes());
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, if body.starts_with(b"DEDU") { body } else { &bytes }).unwrap();
    file
}
