//! Messages and the progress bar, on standard error.

use std::fmt::Display;
use std::fs::File;
use std::io::{IsTerminal, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub fn is_watched() -> bool {
    std::io::stderr().is_terminal()
}

/// Prints one message in one write, over any bar that a filter of the same pipe has drawn.
/// Control characters in it, which come from file names and records, cannot reach the terminal.
pub fn say(tool: &str, message: impl Display) {
    let mut line = String::from(if is_watched() { "\r\x1b[2K" } else { "" });
    for c in format!("{tool}: {message}").chars() {
        if c.is_control() { line.extend(c.escape_default()) } else { line.push(c) }
    }
    line.push('\n');
    let _ = std::io::stderr().write_all(line.as_bytes());
}

/// A bar over the bytes read. Of several filters on one terminal only one draws it, and one that
/// does not know its total leaves a moment for one that does.
pub struct Progress {
    tool: &'static str,
    total: Option<u64>,
    wanted: bool,
    made: Instant,
    bytes: AtomicU64,
    bar: OnceLock<Option<(ProgressBar, Option<File>)>>,
}

impl Progress {
    pub fn new(tool: &'static str, total: Option<u64>, wanted: bool) -> Self {
        Self {
            tool,
            total,
            wanted: wanted && is_watched(),
            made: Instant::now(),
            bytes: 0.into(),
            bar: OnceLock::new(),
        }
    }

    pub fn advance(&self, bytes: u64) {
        self.bytes.fetch_add(bytes, Relaxed);
        if self.total.is_none() && self.made.elapsed() < Duration::from_millis(500) {
            return;
        }
        if let Some((bar, _)) = self.bar.get_or_init(|| self.start()) {
            bar.inc(self.bytes.swap(0, Relaxed));
        }
    }

    fn start(&self) -> Option<(ProgressBar, Option<File>)> {
        let terminal = self.wanted.then(|| File::open("/dev/stderr").ok())?;
        if terminal.as_ref().is_some_and(|terminal| terminal.try_lock().is_err()) {
            return None;
        }
        let (bar, template) = match self.total {
            Some(total) => (
                ProgressBar::new(total),
                "{prefix} [{wide_bar}] {decimal_bytes}/{decimal_total_bytes}, {decimal_bytes_per_sec}, {eta} left",
            ),
            None => (ProgressBar::no_length(), "{prefix} {spinner} {decimal_bytes}, {decimal_bytes_per_sec}"),
        };
        let style = ProgressStyle::with_template(template).ok()?.progress_chars("=> ").tick_chars("|/-\\ ");
        Some((bar.with_style(style).with_prefix(self.tool).with_finish(ProgressFinish::AndClear), terminal))
    }
}
