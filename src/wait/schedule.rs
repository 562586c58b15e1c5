//! When to look, and when to stop looking. A pure value: all times are offsets from the start of the wait.
//!
//! The foreground loop and the stored task both drive it, so they can't disagree.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::log_position::LogPosition;

/// This many unreadable verdicts in a row end a wait.
pub const MAX_UNREADABLE: u32 = 3;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    #[serde(with = "humantime_serde")]
    pub first: Duration,
    pub poll: Option<Poll>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Poll {
    /// The gap between the first two checks.
    #[serde(with = "humantime_serde")]
    pub every: Duration,
    pub backoff: f64,
    #[serde(with = "humantime_serde")]
    pub max_interval: Duration,
    #[serde(with = "humantime_serde")]
    pub jitter: Duration,
    pub seed: u32,
    /// `--for`, or else the longest that any wait may last: a poll can't be unbounded.
    #[serde(with = "humantime_serde")]
    pub deadline: Duration,
    #[serde(with = "humantime_serde")]
    pub grace: Duration,
    pub max_checks: Option<u32>,
    pub successes: u32,
    /// For `--stop-on-failure`: the poll goes on while its check passes, and fails after so many failures in a row.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failures: Option<u32>,
    /// For an *eager* poll, which has no grid. It looks at each sign of a change, and otherwise after the time so far
    /// divided by this, kept between `every` and `max_interval`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub eagerness: Option<u32>,
}

/// How far a wait has come.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub checks: u32,
    pub passes: u32,
    pub unreadable: u32,
    #[serde(default)]
    pub failures: u32,
    #[serde(default, skip_serializing_if = "LogPosition::is_at_start")]
    pub log: LogPosition,
    /// The next check's place on the grid.
    #[serde(with = "humantime_serde")]
    pub tick: Duration,
    /// The gap on the grid that leads to `tick`.
    #[serde(with = "humantime_serde")]
    pub gap: Duration,
    /// When the next check starts: `tick` with its jitter, and no later than the deadline.
    #[serde(with = "humantime_serde")]
    pub next: Duration,
}

/// What one check found.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Answer {
    /// There is no check.
    None,
    Passed,
    NotYet,
    Failed,
    Cancelled,
    /// The judge failed, or gave no verdict.
    Unreadable,
    /// The check can't be run, for the reason that a shell gives this exit code.
    Unrunnable(u8),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Elapsed,
    Succeeded,
    Failed,
    Cancelled,
    TimedOut,
    Error,
}

impl Outcome {
    pub fn is_success(self) -> bool {
        matches!(self, Self::Elapsed | Self::Succeeded)
    }

    pub fn words(self) -> &'static str {
        match self {
            Self::Elapsed => "elapsed",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
            Self::TimedOut => "timed out",
            Self::Error => "error",
        }
    }
}

/// How a wait ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WaitResult {
    pub outcome: Outcome,
    /// A check ended the poll with checks left.
    pub stopped_early: bool,
    /// 126 or 127, when the check could not be run.
    pub unrunnable: Option<u8>,
    pub message: String,
}

impl WaitResult {
    pub fn new(outcome: Outcome, message: impl Into<String>) -> Self {
        Self {
            outcome,
            stopped_early: false,
            unrunnable: None,
            message: message.into(),
        }
    }
}

impl Poll {
    pub fn grown(&self, gap: Duration) -> Duration {
        if self.backoff == 1.0 {
            gap
        } else {
            gap.mul_f64(self.backoff).min(self.max_interval)
        }
    }

    fn has_room(&self, progress: &Progress, now: Duration) -> bool {
        now < self.deadline && self.max_checks.is_none_or(|most| progress.checks < most)
    }

    fn gap_after(&self, tick: Duration, gap: Duration, first: Duration) -> Duration {
        if tick == first {
            self.every
        } else {
            self.grown(gap)
        }
    }

    fn start_of(&self, tick: Duration) -> Duration {
        let share =
            fastrand::Rng::with_seed(u64::from(self.seed) << 32 ^ tick.as_micros() as u64).f64();
        (tick + self.jitter.mul_f64(share)).min(self.deadline)
    }
}

impl Schedule {
    pub fn begin(&self) -> Progress {
        Progress {
            tick: self.first,
            gap: self.first,
            next: self.first,
            ..Progress::default()
        }
    }

    pub fn is_eager(&self) -> bool {
        self.poll
            .as_ref()
            .is_some_and(|poll| poll.eagerness.is_some())
    }

    /// The first gap of a poll that has a grid.
    pub fn interval(&self) -> Option<Duration> {
        self.poll
            .as_ref()
            .filter(|_| !self.is_eager())
            .map(|poll| poll.every)
    }

    /// When an eager poll that has had no sign since `now` looks again.
    pub fn next_eager_look(&self, now: Duration) -> Option<Duration> {
        let poll = self.poll.as_ref()?;
        let gap = now.saturating_sub(self.first) / poll.eagerness?;
        Some((now + gap.clamp(poll.every, poll.max_interval)).min(poll.deadline))
    }

    /// When the last check would start if no check were slow, ignoring the deadline.
    pub fn last_check(&self, progress: &Progress) -> Option<Duration> {
        let Some(poll) = &self.poll else {
            return Some(self.first);
        };
        let mut left = poll.max_checks?.saturating_sub(progress.checks + 1);
        let mut tick = progress.tick;
        let mut gap = progress.gap;
        while left > 0 && tick <= poll.deadline {
            gap = poll.gap_after(tick, gap, self.first);
            let steps = if poll.grown(gap) == gap { left } else { 1 };
            tick = tick.saturating_add(gap.saturating_mul(steps));
            left -= steps;
        }
        Some(tick.saturating_add(poll.jitter))
    }

    /// The latest time at which a check is planned.
    pub fn last_due(&self, progress: &Progress) -> Duration {
        let deadline = self.poll.as_ref().map_or(self.first, |poll| poll.deadline);
        self.last_check(progress)
            .map_or(deadline, |last| last.min(deadline))
    }

    /// How long a check that starts at `now` may run before the deadline and its grace are over.
    pub fn time_for_check(&self, now: Duration) -> Duration {
        self.poll.as_ref().map_or(Duration::MAX, |poll| {
            poll.deadline.saturating_sub(now) + poll.grace
        })
    }

    /// Counts a check that ran from `started` to `now`. Either ends the wait, or moves `progress` to the next check.
    pub fn advance(
        &self,
        progress: &mut Progress,
        started: Duration,
        now: Duration,
        answer: Answer,
    ) -> Option<WaitResult> {
        // After downtime that swallowed every planned check, this one is the last look.
        let is_overdue = started
            > self
                .last_due(progress)
                .max(progress.next + Duration::from_secs(1));
        if self.poll.is_some() || answer != Answer::None {
            progress.checks += 1;
        }
        progress.passes = if answer == Answer::Passed {
            progress.passes + 1
        } else {
            0
        };
        progress.unreadable = if answer == Answer::Unreadable {
            progress.unreadable + 1
        } else {
            0
        };
        progress.failures = if answer == Answer::NotYet {
            progress.failures + 1
        } else {
            0
        };
        let most_failures = self.poll.as_ref().and_then(|poll| poll.failures);
        let going_on = self
            .poll
            .as_ref()
            .filter(|poll| !is_overdue && poll.has_room(progress, now));
        let needed_passes = self.poll.as_ref().map_or(1, |poll| poll.successes);

        let outcome = match (answer, going_on) {
            (Answer::Passed, _) if most_failures.is_none() && progress.passes >= needed_passes => {
                Outcome::Succeeded
            }
            _ if most_failures.is_some_and(|most| progress.failures >= most) => Outcome::Failed,
            (Answer::Failed, _) => Outcome::Failed,
            (Answer::Cancelled, _) => Outcome::Cancelled,
            (Answer::Unrunnable(_), _) => Outcome::Error,
            (Answer::Unreadable, _) if progress.unreadable >= MAX_UNREADABLE => Outcome::Error,
            (_, Some(poll)) => {
                self.move_past(poll, progress, now);
                return None;
            }
            (Answer::None, None) => Outcome::Elapsed,
            (_, None) if most_failures.is_some() => Outcome::Succeeded,
            (_, None) if self.poll.is_some() => Outcome::TimedOut,
            (_, None) => Outcome::Failed,
        };
        let mut result = WaitResult::new(outcome, "");
        result.stopped_early = going_on.is_some();
        if let Answer::Unrunnable(exit_code) = answer {
            result.unrunnable = Some(exit_code);
        }
        Some(result)
    }

    /// Moves to the first tick after `now`: missed ones are skipped, never replayed.
    fn move_past(&self, poll: &Poll, progress: &mut Progress, now: Duration) {
        if let Some(next) = self.next_eager_look(now) {
            progress.next = next;
            return;
        }
        while progress.tick <= now {
            progress.gap = poll.gap_after(progress.tick, progress.gap, self.first);
            let steady = poll.grown(progress.gap) == progress.gap;
            let missed = if steady {
                (now - progress.tick).as_nanos() / progress.gap.as_nanos().max(1)
            } else {
                0
            };
            progress.tick += progress.gap * u32::try_from(missed + 1).unwrap_or(u32::MAX);
        }
        progress.next = poll.start_of(progress.tick);
    }
}

#[cfg(test)]
mod tests;
