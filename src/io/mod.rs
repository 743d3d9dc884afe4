//! Bytes in and out: compression, blocks of lines, ordered parallel work, atomic files and spilling.

pub mod batches;
pub mod blocks;
pub mod cleanup;
pub mod counters;
pub mod decode;
pub mod encode;
pub mod paged;
pub mod sorter;
pub mod staging;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex. A panic ends the process, so poisoning carries no news.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Lets a pipe hold a whole block, so that its two ends need not take turns. Other files ignore it.
pub fn widen_pipe(file: &std::fs::File) {
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(file, 1 << 20);
    let _ = file;
}
