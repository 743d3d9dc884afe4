//! File names as they stand in streams: UTF-8 with no tab, line feed or leading `#`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

/// Writes a backslash, control characters, a leading `#` and stray bytes as `\xNN`.
pub fn escape(name: &OsStr) -> String {
    let mut label = String::new();
    for chunk in name.as_encoded_bytes().utf8_chunks() {
        for c in chunk.valid().chars() {
            if c.is_ascii_control() || c == '\\' || (c == '#' && label.is_empty()) {
                label += &format!("\\x{:02x}", u32::from(c));
            } else {
                label.push(c);
            }
        }
        chunk.invalid().iter().for_each(|byte| label += &format!("\\x{byte:02x}"));
    }
    label
}

pub fn unescape(label: &str) -> PathBuf {
    std::ffi::OsString::from_vec(<Vec<u8> as bstr::ByteVec>::unescape_bytes(label)).into()
}
