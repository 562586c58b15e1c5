//! Every change of a task's state. Pure: the caller holds the lock, gives the time and saves the result.
//!
//! ```text
//! waiting ──▶ due ──▶ running ──▶ done | undelivered | interrupted
//!    │         │ ▲───────┘ a passing fault, with nothing spent
//!    └─────────┴──▶ expired          any pending state ──▶ cancelled
//! ```

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::record::{Flight, Session, State, Target, Task, Wake};
use crate::{
    error::{Error, Kind, Result},
    sys::child::KEPT_OUTPUT,
    text,
    time::{
        clock::{DAY, Time},
        duration,
    },
    wait::{
        check::CheckResult,
        schedule::{Answer, Outcome, WaitResult},
    },
};

/// With the waits below, retries span about five and a half hours.
pub const MAX_ATTEMPTS: u32 = 12;
/// So that a wake ends even if its host names a new reset every time.
const MAX_EXCUSED: u32 = 24;
/// The longest usage limits go by the month.
const FURTHEST_RESET: Duration = DAY.saturating_mul(32);
/// The service's clock may be a little behind ours.
const AFTER_RESET: Duration = Duration::from_secs(5);
const AWAITING_RESET: &str = "waiting for a usage limit to reset";
const MAX_CUT_OFF: u32 = 3;
const FIRED: &str = "fired";
const MOVED: &str = "moved";

/// 2s, 6s, 18s and so on, up to an hour.
pub fn backoff(failures: u32) -> Duration {
    Duration::from_secs((2 * 3_u64.pow(failures.clamp(1, 8) - 1)).min(3600))
}

/// How an attempt ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum AttemptResult {
    /// The turn or the command finished well, with this reply.
    Completed(String),
    /// Worth another try: a 429, a busy host, exit 75.
    Transient(String),
    /// Not worth one.
    Permanent(String),
    /// The model is not to be had before this time.
    Limited { why: String, reset: Time },
    /// The host has no login, or its login was refused.
    NoLogin(String),
    /// Stopped on purpose, by the user or by a time limit.
    Stopped(String),
    /// A crash hid its end.
    Lost(String),
    /// The user took the wake out of the host's queue.
    Deleted,
}

fn not_repeated(why: &str, spent: u32) -> String {
    format!(
        "{why}; it had made {}, so it is not repeated",
        text::count(spent, "granted call")
    )
}

impl Wake {
    fn await_reset(&mut self, reset: Time) {
        self.reset = Some(reset);
        self.retry_at = Some(reset + AFTER_RESET);
    }

    fn stop_waiting(&mut self) {
        self.retry_at = None;
        self.reset = None;
        self.login_failed = None;
    }
}

impl AttemptResult {
    /// Its reply or its reason, if it has one.
    pub fn text_mut(&mut self) -> Option<&mut String> {
        match self {
            Self::Completed(text)
            | Self::Transient(text)
            | Self::Permanent(text)
            | Self::Limited { why: text, .. }
            | Self::NoLogin(text)
            | Self::Stopped(text)
            | Self::Lost(text) => Some(text),
            Self::Deleted => None,
        }
    }

    /// A fault that there is no point in waiting for is retried like any other, and so comes to an end.
    fn within_reason(self, wake: &Wake, now: Time) -> Self {
        let is_plausible = |reset: Time| now < reset && reset <= now + FURTHEST_RESET;
        match self {
            Self::Limited { why, reset } if !is_plausible(reset) => Self::Transient(why),
            Self::Limited { why, .. } | Self::NoLogin(why) if wake.excused >= MAX_EXCUSED => {
                Self::Transient(why)
            }
            landing => landing,
        }
    }
}

impl Task {
    fn end(&mut self, state: State, why: Option<String>, now: Time) {
        self.trace
            .add(now, &state.to_string(), why.as_deref().unwrap_or_default());
        (self.state, self.ended, self.note, self.environment) = (state, Some(now), why, None);
    }

    fn refuse_unless(&self, fit: bool, verb: &str) -> Result<()> {
        let code = if self.state.is_pending() {
            Kind::Running
        } else {
            Kind::Ended
        };
        if fit {
            Ok(())
        } else {
            Err(Error::new(
                code,
                format!(
                    "can't {verb} task {}: it is already {}",
                    self.id, self.state
                ),
            ))
        }
    }

    pub fn cancel(&mut self, by: &str, now: Time) -> Result<()> {
        self.refuse_unless(self.state.is_pending(), "cancel")?;
        let during = if self.taken().is_some() {
            " while its wake ran"
        } else {
            ""
        };
        self.end(
            State::Cancelled,
            Some(format!("cancelled by {by}{during}")),
            now,
        );
        Ok(())
    }

    /// Brings the next attempt, or the next try at the wake, forward to now.
    pub fn fire(&mut self, now: Time) -> Result<()> {
        self.refuse_unless(matches!(self.state, State::Waiting | State::Due), "fire")?;
        match &mut self.wake {
            Some(wake) => wake.stop_waiting(),
            None => self.due = self.due.min(now),
        }
        self.trace.add(now, FIRED, "made due by hand");
        Ok(())
    }

    /// Puts the wake off for a usage limit that another wake of its session has met, unless the user has just asked
    /// for a try. Returns whether it has.
    pub fn share_limit(&mut self, reset: Time, now: Time) -> bool {
        let is_fired = self
            .trace
            .0
            .last()
            .is_some_and(|entry| entry.event == FIRED);
        let may_wait = self.state == State::Due && !is_fired;
        let Some(wake) = self
            .wake
            .as_mut()
            .filter(|wake| may_wait && wake.flight.is_none())
        else {
            return false;
        };
        wake.await_reset(reset);
        self.trace.add(
            now,
            "put off",
            "another wake of its session has met a usage limit",
        );
        self.note = Some(AWAITING_RESET.into());
        true
    }

    /// Its conversation has gone on under another session id.
    pub fn follow(&mut self, from: &Session, to: &Session, now: Time) {
        if self.target.session() == Some(from) {
            self.target = Target::Session(to.clone());
            self.trace
                .add(now, MOVED, &format!("its conversation went on as {to}"));
        }
        if self.set_by.as_ref() == Some(from) {
            self.set_by = Some(to.clone());
        }
    }

    /// When it last followed its conversation to another session.
    pub fn moved_at(&self) -> Option<Time> {
        self.trace
            .0
            .iter()
            .rfind(|entry| entry.event == MOVED)
            .map(|entry| entry.at)
    }

    /// When `--expires` drops it. A wake that was taken is seen through first.
    pub fn stale_at(&self) -> Option<Time> {
        match &self.wake {
            None => self.expires.map(|expires| self.last_due() + expires),
            Some(wake) => wake.stale_at.filter(|_| self.taken().is_none()),
        }
    }

    pub fn is_stale(&self, now: Time) -> bool {
        self.stale_at().is_some_and(|stale_at| now > stale_at)
    }

    /// Returns whether it has now expired.
    pub fn expire_if_stale(&mut self, now: Time) -> bool {
        let stale = self.state.is_pending() && self.is_stale(now);
        if stale {
            let (late, most) = (
                duration::rough(now.since(self.due)),
                duration::exact(self.expires.unwrap_or_default()),
            );
            self.end(
                State::Expired,
                Some(format!("dropped: {late} late, and it expires after {most}")),
                now,
            );
        }
        stale
    }

    /// When there is next something to do for it.
    pub fn ready_at(&self) -> Time {
        self.wake
            .as_ref()
            .map_or(self.due, |wake| wake.retry_at.unwrap_or(Time::MIN))
    }

    /// Records an attempt that began at `started`.
    pub fn checked(&mut self, finding: &CheckResult, started: Time, now: Time) {
        let offset = |time: Time| time.since(self.created);
        let overdue = started.since(self.last_due());
        // With no check to try early, firing by hand can only mean "end the wait".
        let cut_short = finding.answer == Answer::None && offset(self.due) < self.progress.next;
        let ending = self.plan.schedule.advance(
            &mut self.progress,
            offset(started),
            offset(now.max(started)),
            finding.answer,
        );
        let is_fired_again = self
            .trace
            .0
            .last()
            .is_some_and(|entry| entry.event == FIRED && entry.at > started);
        self.cut_off = 0;
        if finding.answer != Answer::None {
            self.trace.add(now, "checked", &finding.summary);
            self.note = Some(finding.summary.clone());
        }
        match ending.or_else(|| cut_short.then(|| WaitResult::new(Outcome::Elapsed, ""))) {
            Some(ending) => self.fall_due(finding.explain(ending, &self.progress), overdue, now),
            None if is_fired_again => self.due = now,
            None => self.due = self.created + self.progress.next,
        }
    }

    /// Records that the runner died during a check, which is then run again, but not for ever.
    pub fn check_was_cut_off(&mut self, now: Time) {
        self.cut_off += 1;
        self.trace
            .add(now, "recovered", "the runner died during a check");
        if self.cut_off >= MAX_CUT_OFF {
            let message = format!("the runner died during the check {MAX_CUT_OFF} times in a row");
            self.fall_due(
                WaitResult::new(Outcome::Error, message),
                Duration::ZERO,
                now,
            );
        }
    }

    fn fall_due(&mut self, ending: WaitResult, overdue: Duration, now: Time) {
        let late = now.since(self.due);
        let lateness = if late.as_secs() == 0 {
            String::new()
        } else {
            format!(", {} after it was due", duration::rough(late))
        };
        self.trace
            .add(now, "due", &format!("{}{lateness}", ending.outcome.words()));
        let stale_at = self
            .expires
            .map(|expires| now + expires.saturating_sub(overdue));
        let (flight, retry_at, needs) = (None, None, Vec::new());
        self.wake = Some(Wake {
            ending,
            fired: now,
            stale_at,
            launches: 0,
            flight,
            retry_at,
            needs,
            spent: 0,
            denied: 0,
            superseded: false,
            excused: 0,
            reset: None,
            login_failed: None,
        });
        (self.state, self.note) = (State::Due, None);
        if self.target == Target::Nobody {
            self.end(State::Done, None, now);
        }
    }

    /// Counts an attempt that is about to happen. Returns whether it may.
    pub fn start_attempt(&mut self, how: &str, now: Time) -> bool {
        let ready =
            !self.expire_if_stale(now) && self.state == State::Due && self.ready_at() <= now;
        let Some(wake) = self
            .wake
            .as_mut()
            .filter(|wake| ready && wake.flight.is_none())
        else {
            return false;
        };
        if wake.spent > 0 {
            let why = not_repeated("the host went on with the wake by itself", wake.spent);
            self.end(State::Interrupted, Some(why), now);
            return false;
        }
        wake.launches += 1;
        wake.stop_waiting();
        wake.flight = Some(Flight {
            sent: now,
            taken: None,
        });
        self.trace
            .add(now, "sent", &format!("{how} (attempt {})", wake.launches));
        self.note = Some("sent; its host has not taken it yet".into());
        true
    }

    /// The host takes the attempt. Gives the reason if it must be turned away.
    pub fn claim(&mut self, attempt_id: &str, now: Time) -> Result<(), String> {
        let is_latest = self.attempt_id() == attempt_id;
        let has_acted = self.wake.as_ref().is_some_and(|wake| wake.spent > 0);
        self.expire_if_stale(now);
        match self.wake.as_mut().and_then(|wake| wake.flight.as_mut()) {
            _ if !self.state.is_pending() => Err(format!("its task is {}", self.state)),
            _ if has_acted => Err("an earlier attempt has made a granted call".into()),
            Some(flight) if is_latest && flight.taken.is_none() => {
                flight.taken = Some(now);
                (self.state, self.note) = (State::Running, None);
                self.trace.add(now, "running", "");
                Ok(())
            }
            _ => Err("it is a duplicate, or its task was replaced".into()),
        }
    }

    /// Nobody follows the attempt, and only its host, which is away, knows how it ended.
    pub fn unconfirm(&mut self, now: Time) {
        if self.state == State::Running {
            self.state = State::Due;
            self.trace.add(
                now,
                "recovered",
                "contact with the host was lost during the turn",
            );
        }
    }

    /// The attempt that was lost from sight turns out to be running still.
    pub fn confirm(&mut self) {
        if self.taken().is_some() {
            (self.state, self.note) = (State::Running, None);
        }
    }

    /// Time spent paused does not count against the turn.
    pub fn extend_turn(&mut self, by: Duration) {
        let taken = self
            .wake
            .as_mut()
            .and_then(|wake| wake.flight.as_mut()?.taken.as_mut());
        if let Some(taken) = taken {
            *taken = *taken + by;
        }
    }

    /// Records how the attempt named `attempt_id` ended. A report about any other attempt changes nothing.
    pub fn finish_attempt(&mut self, attempt_id: &str, landing: AttemptResult, now: Time) {
        let is_current = self.state.is_pending() && self.attempt_id() == attempt_id;
        let Some(wake) = self.wake.as_mut().filter(|_| is_current) else {
            return;
        };
        let Some(flight) = wake.flight.take() else {
            return;
        };
        let (spent, launches) = (wake.spent, wake.launches.saturating_sub(wake.excused));
        let landing = landing.within_reason(wake, now);
        // After a crash, the wait counts from the attempt, so a long outage isn't followed by another wait.
        let retry_at = (if matches!(landing, AttemptResult::Lost(_)) {
            flight.sent
        } else {
            now
        }) + backoff(launches);
        let (state, why) = match landing {
            AttemptResult::Completed(reply) => {
                self.reply = Some(text::head(reply.trim(), KEPT_OUTPUT));
                return self.end(State::Done, None, now);
            }
            AttemptResult::Stopped(why) => (State::Interrupted, why),
            AttemptResult::Lost(why) if matches!(self.target, Target::Exec(_)) => (
                State::Interrupted,
                format!("{why}; the command may have done its work, so it is not repeated"),
            ),
            AttemptResult::Deleted => (
                State::Cancelled,
                "cancelled by the user, who deleted its queued wake".into(),
            ),
            AttemptResult::Transient(why)
            | AttemptResult::Permanent(why)
            | AttemptResult::Lost(why)
                if spent > 0 =>
            {
                (State::Interrupted, not_repeated(&why, spent))
            }
            AttemptResult::Limited { why, .. } | AttemptResult::NoLogin(why) if spent > 0 => {
                (State::Interrupted, not_repeated(&why, spent))
            }
            AttemptResult::Permanent(why) => (State::Undelivered, why),
            _ if wake.superseded => (
                State::Cancelled,
                "its wake failed, and a newer task has its key".into(),
            ),
            AttemptResult::Transient(why) | AttemptResult::Lost(why)
                if launches >= MAX_ATTEMPTS =>
            {
                (
                    State::Undelivered,
                    format!("gave up after {} attempts: {why}", wake.launches),
                )
            }
            AttemptResult::Transient(why) | AttemptResult::Lost(why) => {
                wake.retry_at = Some(retry_at);
                (State::Due, format!("{why}; it will be tried again"))
            }
            AttemptResult::Limited { why, reset } => {
                wake.excused += 1;
                wake.await_reset(reset);
                (State::Due, format!("{AWAITING_RESET}: {why}"))
            }
            AttemptResult::NoLogin(why) => {
                wake.excused += 1;
                wake.login_failed = Some(now);
                (State::Due, format!("waiting for you to log in, as {why}"))
            }
        };
        if state == State::Due {
            self.trace.add(now, "failed", &why);
            (self.state, self.note) = (state, Some(why));
        } else {
            self.end(state, Some(why), now);
        }
    }
}
