//! Measures real time, suspend included, whatever happens to the wall clock.

use std::time::Duration;

use super::platform;

#[derive(Debug, Clone, Copy)]
pub struct Stopwatch {
    start: Duration,
}

/// Read through libc, so that libfaketime can drive the real binary.
fn uptime() -> Duration {
    platform::ELAPSED_CLOCK
        .now()
        .expect("the system has a monotonic clock")
        .into()
}

impl Stopwatch {
    pub fn start() -> Self {
        Self { start: uptime() }
    }

    pub fn read(self) -> Duration {
        uptime().saturating_sub(self.start)
    }
}
