//! Holds runners back while the system is short of processes, since a command that can't fork would fail for good.

use std::time::Duration;

use crate::wait::{clock::Stopwatch, platform};

/// How long a count of the free processes is trusted, and how soon a runner that was held back is tried again.
pub const RECOUNT: Duration = Duration::from_millis(250);
/// A runner this young may not have started its command yet.
const YOUNG: Duration = Duration::from_millis(1500);
/// Kept free for a young runner: itself, a shepherd, a shell and a long pipeline.
const FOR_YOUNG: u64 = 8;
/// Kept free for an older one, beyond what it uses.
const FOR_OLD: u64 = 3;

#[derive(Default)]
pub struct Headroom {
    /// When the free processes were last counted, and how many there were.
    counted: Option<(Stopwatch, u64)>,
    refused: Option<Stopwatch>,
}

impl Headroom {
    /// Whether another runner may start beside those of these ages. One alone may always be tried.
    pub fn allows_another(&mut self, ages: impl Iterator<Item = Duration>) -> bool {
        if self.refused.is_some_and(|since| since.read() < RECOUNT) {
            return false;
        }
        let kept: u64 = ages.map(|age| if age < YOUNG { FOR_YOUNG } else { FOR_OLD }).sum();
        kept == 0 || self.free() >= kept + FOR_YOUNG
    }

    /// The system had no process for a runner.
    pub fn note_refusal(&mut self) {
        self.refused = Some(Stopwatch::start());
    }

    fn free(&mut self) -> u64 {
        self.counted.take_if(|(since, _)| since.read() >= RECOUNT);
        let (_, free) = self.counted.get_or_insert_with(|| (Stopwatch::start(), platform::free_processes()));
        *free
    }
}
