//! Holds runners back while the system is short of processes, since a command that can't fork would fail for good.

use std::time::Duration;

use crate::{
    sys::{platform, process_limits::ProcessLimits, stopwatch::Stopwatch},
    task::Task,
};

/// How long a count of the free processes is trusted, and how soon a runner that was held back is tried again.
pub const RECOUNT: Duration = Duration::from_millis(250);
/// A runner this young may not have started its command yet.
const YOUNG: Duration = Duration::from_millis(1500);
/// Kept free for a young runner: itself, a reaper, a shell and a long pipeline.
const FOR_YOUNG: u64 = 8;
/// Kept free for an older one, beyond what it uses.
const FOR_OLD: u64 = 3;

struct Count {
    age: Stopwatch,
    limit: u64,
    free: u64,
}

#[derive(Default)]
pub struct Headroom {
    count: Option<Count>,
}

impl Headroom {
    /// Whether `task` may have a runner beside those of these ages. One alone may always be tried.
    pub fn allows(&mut self, task: &Task, ages: &[Duration]) -> bool {
        let kept: u64 = ages
            .iter()
            .map(|&age| if age < YOUNG { FOR_YOUNG } else { FOR_OLD })
            .sum();
        if kept == 0 {
            return true;
        }
        // The runner has the watcher's limit, and its command the task's.
        let own = task.environment.limits.as_ref();
        let limit = own
            .map_or(u64::MAX, ProcessLimits::processes)
            .min(ProcessLimits::current().processes());
        self.free_under(limit) >= kept + FOR_YOUNG
    }

    fn free_under(&mut self, limit: u64) -> u64 {
        if self
            .count
            .as_ref()
            .is_some_and(|count| count.limit != limit || count.age.read() >= RECOUNT)
        {
            self.count = None;
        }
        let recount = || Count {
            age: Stopwatch::start(),
            limit,
            free: platform::free_processes(limit),
        };
        self.count.get_or_insert_with(recount).free
    }
}
