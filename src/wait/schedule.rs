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
mod tests {
    use super::{Answer::*, *};

    const fn s(seconds: u64) -> Duration {
        Duration::from_secs(seconds)
    }

    fn every(seconds: u64, change: impl FnOnce(&mut Poll)) -> Schedule {
        let mut poll = Poll {
            every: s(seconds),
            backoff: 1.0,
            max_interval: s(9999),
            jitter: s(0),
            seed: 7,
            deadline: s(9999),
            grace: s(5),
            max_checks: Option::None,
            successes: 1,
            failures: Option::None,
            eagerness: Option::None,
        };
        change(&mut poll);
        Schedule {
            first: s(seconds),
            poll: Some(poll),
        }
    }

    /// The start of each check when every check takes `slow`, and the ending.
    fn drive(schedule: &Schedule, slow: u64, answers: &[Answer]) -> (Vec<u64>, WaitResult) {
        let (mut progress, mut starts) = (schedule.begin(), Vec::new());
        loop {
            let (at, answer) = (progress.next, *answers.get(starts.len()).unwrap_or(&NotYet));
            starts.push(at.as_secs());
            if let Some(ending) = schedule.advance(&mut progress, at, at + s(slow), answer) {
                return (starts, ending);
            }
        }
    }

    #[test]
    fn only_a_check_that_starts_after_all_planned_ones_is_the_last_look() {
        let goes_on = |attempts, started| {
            let schedule = every(60, |poll| poll.max_checks = Some(attempts));
            schedule
                .advance(&mut schedule.begin(), s(started), s(started), NotYet)
                .is_none()
        };
        assert!(goes_on(3, 180));
        assert!(!goes_on(3, 181));

        let schedule = every(1, |poll| poll.max_checks = Some(2));
        let mut late = Progress {
            next: s(5),
            ..schedule.begin()
        };
        assert_eq!(
            schedule.advance(&mut late, s(6), s(6), NotYet),
            Option::None
        );
    }

    #[test]
    fn a_final_answer_ends_a_poll_at_once() {
        let table = [
            (Failed, Outcome::Failed),
            (Cancelled, Outcome::Cancelled),
            (Unrunnable(127), Outcome::Error),
        ];
        for (answer, outcome) in table {
            let (starts, result) = drive(&every(60, |_| {}), 0, &[answer]);
            assert_eq!((starts.len(), result.outcome), (1, outcome));
        }
    }

    #[test]
    fn a_watch_fails_only_at_enough_failures_in_a_row() {
        let watch = every(60, |poll| {
            poll.failures = Some(2);
            poll.max_checks = Some(4);
        });
        let (starts, result) = drive(&watch, 0, &[Passed, NotYet, NotYet]);
        assert_eq!((starts.len(), result.outcome), (3, Outcome::Failed));
        let (starts, result) = drive(&watch, 0, &[NotYet, Passed, NotYet, Passed]);
        assert_eq!((starts.len(), result.outcome), (4, Outcome::Succeeded));
    }

    #[test]
    fn a_check_that_ends_at_the_deadline_is_the_last() {
        assert_eq!(
            drive(&every(60, |poll| poll.deadline = s(120)), 0, &[]).0,
            [60, 120]
        );
    }

    #[test]
    fn a_plain_wait_counts_no_check_and_succeeds() {
        let plain = Schedule {
            first: s(1),
            poll: Option::None,
        };
        for (schedule, answer, checks) in [
            (&plain, None, 0),
            (&plain, Passed, 1),
            (&every(1, |_| {}), None, 1),
        ] {
            let mut progress = schedule.begin();
            schedule.advance(&mut progress, s(1), s(1), answer);
            assert_eq!(progress.checks, checks, "{answer:?}");
        }
        assert_eq!(plain.begin().gap, s(1));
        assert!(drive(&plain, 0, &[None]).1.outcome.is_success());
        assert!(!drive(&plain, 0, &[NotYet]).1.outcome.is_success());
    }

    #[test]
    fn missed_ticks_of_a_backoff_still_grow() {
        let schedule = every(10, |poll| {
            poll.backoff = 2.0;
            poll.max_checks = Some(2);
        });
        assert_eq!(drive(&schedule, 35, &[]).0, [10, 80]);
    }

    #[test]
    fn jitter_differs_by_seed_and_by_tick() {
        let offset = |seed, tick| {
            let schedule = every(60, |poll| {
                poll.jitter = s(30);
                poll.seed = seed;
            });
            schedule.poll.unwrap().start_of(s(tick)) - s(tick)
        };
        assert_ne!(offset(1, 60), offset(2, 60));
        assert_ne!(offset(1, 60), offset(1, 120));
        assert_ne!(offset(0, 9000), offset(2, 9000));
    }

    #[test]
    fn a_slow_check_causes_no_drift_and_missed_ticks_are_skipped() {
        let schedule = every(60, |poll| poll.max_checks = Some(3));
        assert_eq!(drive(&schedule, 20, &[]).0, [60, 120, 180]);
        assert_eq!(drive(&schedule, 130, &[]).0, [60, 240, 420]);
    }

    #[test]
    fn the_last_attempt_starts_at_the_deadline() {
        let schedule = every(60, |poll| poll.deadline = s(150));
        let (starts, ending) = drive(&schedule, 1, &[]);
        assert_eq!(
            (starts, ending.outcome, ending.stopped_early),
            (vec![60, 120, 150], Outcome::TimedOut, false)
        );
        assert_eq!(schedule.time_for_check(s(120)), s(35));
        assert_eq!(schedule.time_for_check(s(9000)), s(5));
    }

    #[test]
    fn backoff_grows_to_its_cap() {
        let schedule = every(10, |poll| {
            (poll.backoff, poll.max_interval, poll.max_checks) = (2.0, s(30), Some(5))
        });
        assert_eq!(drive(&schedule, 0, &[]).0, [10, 20, 40, 70, 100]);
        assert_eq!(schedule.last_due(&schedule.begin()), s(100));
    }

    #[test]
    fn jitter_delays_attempts_without_moving_the_grid() {
        let starts = drive(
            &every(60, |poll| {
                (poll.jitter, poll.max_checks) = (s(30), Some(50))
            }),
            0,
            &[],
        )
        .0;
        assert!(
            starts
                .iter()
                .zip(1..)
                .all(|(start, n)| (60 * n..=60 * n + 30).contains(start))
        );
        assert!(starts.iter().any(|start| start % 60 != 0));
    }

    #[test]
    fn passes_and_unreadable_verdicts_count_only_in_a_row() {
        let (starts, ending) = drive(
            &every(1, |poll| poll.successes = 2),
            0,
            &[Passed, NotYet, Passed, Passed],
        );
        assert_eq!(
            (starts.len(), ending.outcome, ending.stopped_early),
            (4, Outcome::Succeeded, true)
        );
        let (starts, ending) = drive(
            &every(1, |_| ()),
            0,
            &[
                Unreadable, Unreadable, NotYet, Unreadable, Unreadable, Unreadable,
            ],
        );
        assert_eq!((starts.len(), ending.outcome), (6, Outcome::Error));
    }

    #[test]
    fn an_overdue_poll_gets_one_last_check() {
        let schedule = every(60, |poll| poll.max_checks = Some(10));
        assert_eq!(
            schedule.advance(&mut schedule.begin(), s(300), s(300), NotYet),
            Option::None
        );
        assert_eq!(
            schedule
                .advance(&mut schedule.begin(), s(700), s(700), NotYet)
                .unwrap()
                .outcome,
            Outcome::TimedOut
        );
    }

    #[test]
    fn a_one_shot_fails_with_its_only_attempt() {
        let schedule = Schedule {
            first: s(5),
            poll: Option::None,
        };
        assert_eq!(drive(&schedule, 0, &[NotYet]).1.outcome, Outcome::Failed);
        assert_eq!(drive(&schedule, 0, &[None]).1.outcome, Outcome::Elapsed);
    }
}
