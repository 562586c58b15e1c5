//! The watcher's runners: those that are out, and the tasks that queue for one.

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    io,
    process::{Child, ExitStatus},
    time::Duration,
};

use crate::{
    sys::stopwatch::Stopwatch,
    task::{Session, TaskId},
};

/// Each kind of work has its own cap, so that slow work never holds up prompt work.
#[derive(Debug, Clone, PartialEq)]
pub enum Work {
    Bookkeeping,
    Command,
    /// For this session, which gets one runner at a time.
    Wake(Session),
    Check,
    Judge,
    Notice,
}

impl Work {
    fn cap(&self) -> usize {
        match self {
            Self::Bookkeeping | Self::Command | Self::Check => 256,
            Self::Wake(_) | Self::Notice => 16,
            Self::Judge => 8,
        }
    }

    /// Lower ranks are served first.
    fn rank(&self) -> usize {
        match self {
            Self::Bookkeeping => 0,
            Self::Command => 1,
            Self::Wake(_) => 2,
            Self::Check => 3,
            Self::Judge => 4,
            Self::Notice => 5,
        }
    }
}

struct Started {
    child: Child,
    work: Work,
    age: Stopwatch,
}

#[derive(Default)]
pub struct Pool {
    /// By rank.
    queues: BTreeMap<usize, VecDeque<(TaskId, Work)>>,
    queued: HashSet<TaskId>,
    runners: HashMap<TaskId, Started>,
}

impl Pool {
    pub fn is_empty(&self) -> bool {
        self.queued.is_empty() && self.runners.is_empty()
    }

    pub fn has(&self, id: TaskId) -> bool {
        self.queued.contains(&id) || self.runners.contains_key(&id)
    }

    pub fn is_running(&self, work: &Work) -> bool {
        self.runners.values().any(|runner| runner.work == *work)
    }

    /// How long each runner has been out.
    pub fn ages(&self) -> Vec<Duration> {
        self.runners
            .values()
            .map(|runner| runner.age.read())
            .collect()
    }

    pub fn queue(&mut self, id: TaskId, work: Work) {
        self.queued.insert(id);
        self.queues
            .entry(work.rank())
            .or_default()
            .push_back((id, work));
    }

    /// For a task that was taken, but can't have its runner yet.
    pub fn put_back(&mut self, id: TaskId, work: Work) {
        self.queued.insert(id);
        self.queues
            .entry(work.rank())
            .or_default()
            .push_front((id, work));
    }

    /// The queue, and the place in it, of the first task that may have a runner now.
    fn next(&self) -> Option<(usize, usize)> {
        let may_start =
            |(_, work): &(TaskId, Work)| !matches!(work, Work::Wake(_)) || !self.is_running(work);
        for (&rank, queue) in &self.queues {
            let Some((_, first)) = queue.front() else {
                continue;
            };
            let running = self
                .runners
                .values()
                .filter(|runner| runner.work.rank() == rank)
                .count();
            if running < first.cap()
                && let Some(place) = queue.iter().position(may_start)
            {
                return Some((rank, place));
            }
        }
        None
    }

    pub fn has_next(&self) -> bool {
        self.next().is_some()
    }

    pub fn take_next(&mut self) -> Option<TaskId> {
        let (rank, place) = self.next()?;
        let (id, _) = self.queues.get_mut(&rank)?.remove(place)?;
        self.queued.remove(&id);
        Some(id)
    }

    pub fn add_runner(&mut self, id: TaskId, work: Work, child: Child) {
        self.runners.insert(
            id,
            Started {
                child,
                work,
                age: Stopwatch::start(),
            },
        );
    }

    /// Collects the runners that have ended.
    pub fn reap(&mut self) -> Vec<(TaskId, io::Result<ExitStatus>)> {
        let ended = self
            .runners
            .extract_if(|_, runner| !matches!(runner.child.try_wait(), Ok(None)));
        ended
            .map(|(id, mut runner)| (id, runner.child.wait()))
            .collect()
    }
}
