//! CPU time, and how much of it more cores could share.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

static PARALLEL_NANOS: AtomicU64 = AtomicU64::new(0);

fn read(clock: ClockId) -> Duration {
    clock_gettime(clock).try_into().unwrap_or_default()
}

pub fn thread_time() -> Duration {
    read(ClockId::ThreadCPUTime)
}

pub fn process_time() -> Duration {
    read(ClockId::ProcessCPUTime)
}

/// Records CPU time spent on work that any number of threads could have shared.
pub fn add_parallel(time: Duration) {
    PARALLEL_NANOS.fetch_add(time.as_nanos() as u64, Relaxed);
}

/// The process's CPU time that no number of threads would shorten.
pub fn serial_time() -> Duration {
    process_time().saturating_sub(Duration::from_nanos(PARALLEL_NANOS.load(Relaxed)))
}
