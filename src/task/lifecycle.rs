//! Every way from one status to another. The caller holds the lock, gives the time and saves the result.

use std::time::Duration;

use super::{
    attempt::{
        Attempt, AttemptResult, Next, {self},
    },
    ids::AttemptId,
    notice,
    record::{Target, Task},
    session::Session,
    status::{End, Retry, State, Status, Wake},
    trace::Step,
};
use crate::{
    error::{Error, Kind, Result},
    time::{clock::Time, duration},
    wait::{
        check,
        check_result::CheckResult,
        schedule::{Answer, Outcome, WaitResult},
    },
};

const MAX_CUT_OFF: u32 = 3;

/// While it waits.
impl Task {
    pub fn is_check_due(&self, now: Time) -> bool {
        self.is_waiting() && (self.due <= now || self.is_looked_out_for())
    }

    /// Whether it may be looked at at any time, as it has had the first check of an eager poll.
    pub fn is_looked_out_for(&self) -> bool {
        self.is_waiting() && self.plan.schedule.is_eager() && self.progress.checks > 0
    }

    /// Records a check that began at `started`.
    pub fn checked(&mut self, found: &CheckResult, started: Time, now: Time) {
        let Status::Waiting { cut_off } = &mut self.status else {
            return;
        };
        *cut_off = 0;
        let overdue = started.since(self.last_due());
        // With no check to try early, firing by hand can only mean "end the wait".
        let is_cut_short =
            found.answer == Answer::None && self.due.since(self.created) < self.progress.next;
        let is_fired_again = self
            .trace
            .time_if_last(Step::Fired)
            .is_some_and(|fired| fired > started);
        let from = started.since(self.created);
        let to = now.max(started).since(self.created);
        let mut result = self
            .plan
            .schedule
            .advance(&mut self.progress, from, to, found.answer);
        if is_cut_short && result.is_none() {
            result = Some(WaitResult::new(Outcome::Elapsed, ""));
        }
        if found.answer != Answer::None {
            self.trace.add(now, Step::Checked, &found.summary);
            self.note = Some(found.summary.clone());
        }
        match result {
            Some(result) => self.fall_due(
                check::explain(result, found, &self.plan.schedule, &self.progress),
                overdue,
                now,
            ),
            None if is_fired_again => self.due = now,
            // Until then the watcher looks out for it.
            None if self.plan.schedule.is_eager() => self.due = self.last_due(),
            None => self.due = self.created + self.progress.next,
        }
    }

    /// Records that the runner died during a check, which is then run again, but not for ever.
    pub fn check_was_cut_off(&mut self, now: Time) {
        let Status::Waiting { cut_off } = &mut self.status else {
            return;
        };
        *cut_off += 1;
        self.trace
            .add(now, Step::Recovered, "the runner died during a check");
        if *cut_off >= MAX_CUT_OFF {
            let message = format!("the runner died during the check {MAX_CUT_OFF} times in a row");
            self.fall_due(
                WaitResult::new(Outcome::Error, message),
                Duration::ZERO,
                now,
            );
        }
    }

    fn fall_due(&mut self, result: WaitResult, overdue: Duration, now: Time) {
        let mut detail = result.outcome.words().to_owned();
        self.due = self.due.min(now);
        let late = now.since(self.due);
        if late.as_secs() > 0 {
            detail += &format!(", {} after it was due", duration::rough(late));
        }
        self.trace.add(now, Step::Due, &detail);
        let wake = Wake {
            result,
            fired: now,
            stale_at: self
                .expires
                .map(|expires| now + expires.saturating_sub(overdue)),
            attempts: 0,
            uncounted_attempts: 0,
            granted_calls: 0,
            denied: 0,
            superseded: false,
            unattended: false,
        };
        self.status = Status::Due { wake, retry: None };
        self.note = None;
        if self.target == Target::Nobody {
            self.end(End::Done { reply: None }, None, now);
        }
    }
}

/// From the end of its wait to the end of its wake.
impl Task {
    /// Puts the wake off for a usage limit that another wake of its session has met, unless the user has just asked
    /// for a try. Returns whether it has.
    pub fn share_limit(&mut self, reset: Time, now: Time) -> bool {
        let Status::Due { retry, .. } = &mut self.status else {
            return false;
        };
        if self.trace.time_if_last(Step::Fired).is_some() {
            return false;
        }
        *retry = Some(Retry::UsageLimit { reset });
        self.trace.add(
            now,
            Step::PutOff,
            "another wake of its session has met a usage limit",
        );
        self.note = Some(attempt::AWAITING_RESET.into());
        true
    }

    /// Counts an attempt that is about to be sent. Returns whether it may be.
    pub fn start_attempt(&mut self, to_whom: &str, now: Time) -> bool {
        self.expire_if_stale(now);
        let Status::Due { wake, .. } = &self.status else {
            return false;
        };
        if self.ready_at() > now {
            return false;
        }
        if wake.granted_calls > 0 {
            let why = attempt::not_repeated("the host went on with the wake by itself", wake);
            self.end(End::Interrupted, Some(why), now);
            return false;
        }
        let wake = Wake {
            attempts: wake.attempts + 1,
            ..wake.clone()
        };
        self.trace.add(
            now,
            Step::Sent,
            &format!("to {to_whom} (attempt {})", wake.attempts),
        );
        self.status = Status::Sent { wake, sent: now };
        self.note = Some("sent; its host has not taken it yet".into());
        true
    }

    /// The host takes the attempt. Gives the reason if it must be turned away.
    pub fn claim(&mut self, attempt: AttemptId, now: Time) -> Result<(), String> {
        self.expire_if_stale(now);
        if !self.is_pending() {
            return Err(format!("its task is {}", self.state()));
        }
        if self
            .status
            .wake()
            .is_some_and(|wake| wake.granted_calls > 0)
        {
            return Err("an earlier attempt has made a granted call".into());
        }
        match &self.status {
            Status::Sent { wake, sent } if self.attempt_id() == attempt => {
                self.status = Status::Running {
                    wake: wake.clone(),
                    sent: *sent,
                    began: now,
                };
                self.note = None;
                self.trace.add(now, Step::Running, "");
                Ok(())
            }
            _ => Err("it is a duplicate, or its task was replaced".into()),
        }
    }

    /// Whoever followed the turn is gone.
    pub fn unconfirm(&mut self, now: Time) {
        if let Status::Running { wake, sent, began } = self.status.clone() {
            self.status = Status::Unconfirmed { wake, sent, began };
            self.trace.add(
                now,
                Step::Recovered,
                "contact with the host was lost during the turn",
            );
        }
    }

    /// The host says that the turn is running still.
    pub fn confirm(&mut self) {
        if let Status::Unconfirmed { wake, sent, began } = self.status.clone() {
            self.status = Status::Running { wake, sent, began };
            self.note = None;
        }
    }

    /// Time spent paused does not count against the turn.
    pub fn extend_turn(&mut self, by: Duration) {
        if let Status::Running { began, .. } | Status::Unconfirmed { began, .. } = &mut self.status
        {
            *began = *began + by;
        }
    }

    /// Records how `attempt` ended. A report about one that is not under way changes nothing.
    pub fn finish_attempt(&mut self, attempt: AttemptId, result: AttemptResult, now: Time) {
        let (Some(wake), Some(sent)) = (self.status.wake(), self.status.sent()) else {
            return;
        };
        if self.attempt_id() != attempt {
            return;
        }
        let next = Attempt {
            wake,
            target: &self.target,
            sent,
        }
        .next(result, now);
        match next {
            Next::End { how, why } => self.end(how, why, now),
            Next::Retry { retry, why } => {
                let mut wake = wake.clone();
                if !matches!(retry, Retry::Backoff { .. }) {
                    wake.uncounted_attempts += 1;
                }
                self.trace.add(now, Step::Failed, &why);
                self.status = Status::Due {
                    wake,
                    retry: Some(retry),
                };
                self.note = Some(why);
            }
        }
    }
}

/// At any time.
impl Task {
    fn end(&mut self, how: End, why: Option<String>, now: Time) {
        let step = match how {
            End::Done { .. } => Step::Done,
            End::Cancelled { .. } => Step::Cancelled,
            End::Expired => Step::Expired,
            End::Undelivered => Step::Undelivered,
            End::Interrupted => Step::Interrupted,
        };
        self.trace.add(now, step, why.as_deref().unwrap_or(""));
        self.status = Status::Ended {
            wake: self.status.wake().cloned(),
            at: now,
            how,
            untold: false,
        };
        self.note = why;
        let has_notifier = notice::notifier_for(self).is_some();
        if let Status::Ended { untold, .. } = &mut self.status {
            *untold = has_notifier;
        }
    }

    /// Returns whether the user was yet to be told of its end. From now on they count as told.
    pub fn take_untold(&mut self) -> bool {
        match &mut self.status {
            Status::Ended { untold, .. } => std::mem::take(untold),
            _ => false,
        }
    }

    /// Returns whether that is news.
    pub fn note_stuck(&mut self, now: Time) -> bool {
        if self.state() != State::Due
            || self
                .trace
                .last(Step::Stuck)
                .is_some_and(|stuck| self.trace.last(Step::Due).is_none_or(|due| stuck >= due))
        {
            return false;
        }
        self.trace
            .add(now, Step::Stuck, self.note.as_deref().unwrap_or(""));
        true
    }

    /// Since when its wake could have gone, as far as the task itself is concerned.
    pub fn ready_since(&self) -> Time {
        let steps = [Step::Due, Step::Failed, Step::Moved, Step::Recovered]
            .map(|step| self.trace.last(step));
        steps.into_iter().flatten().fold(self.ready_at(), Time::max)
    }

    /// For `delay continue`: since when its session has been stopped.
    pub fn stalled_since(&self) -> Option<Time> {
        Some(
            self.continues?
                .max(self.trace.last(Step::Failed).unwrap_or(Time::MIN)),
        )
    }

    /// The session that it was to continue has gone on without it.
    pub fn stand_down(&mut self, now: Time) {
        if self.is_pending() && self.status.began().is_none() {
            self.end(
                End::Cancelled { began: None },
                Some("not needed: its session has gone on".into()),
                now,
            );
        }
    }

    /// Gives a task that was undelivered, interrupted or expired a fresh start, since the user asks for it.
    pub fn fire_again(&mut self, now: Time) -> Result<()> {
        if !self.state().can_be_fired_again() {
            return Err(self.too_late_to("fire"));
        }
        self.expires = None;
        self.note = None;
        self.status = match self.status.wake().cloned() {
            Some(wake) => {
                self.trace.add(now, Step::Due, "again");
                let wake = Wake {
                    stale_at: None,
                    uncounted_attempts: wake.attempts,
                    granted_calls: 0,
                    superseded: false,
                    ..wake
                };
                Status::Due { wake, retry: None }
            }
            None => Status::Waiting { cut_off: 0 },
        };
        self.fire(now)
    }

    fn too_late_to(&self, verb: &str) -> Error {
        let kind = if self.is_pending() {
            Kind::Running
        } else {
            Kind::Ended
        };
        Error::new(
            kind,
            format!(
                "can't {verb} task {}: it is already {}",
                self.id,
                self.state()
            ),
        )
    }

    pub fn cancel(&mut self, by: &str, now: Time) -> Result<()> {
        if !self.is_pending() {
            return Err(self.too_late_to("cancel"));
        }
        let began = self.status.began();
        let during = if began.is_some() {
            " while its wake ran"
        } else {
            ""
        };
        self.end(
            End::Cancelled { began },
            Some(format!("cancelled by {by}{during}")),
            now,
        );
        Ok(())
    }

    /// Brings the next check, or the next attempt at the wake, forward to now.
    pub fn fire(&mut self, now: Time) -> Result<()> {
        match &mut self.status {
            Status::Waiting { .. } => self.due = self.due.min(now),
            Status::Due { retry, .. } => *retry = None,
            Status::Sent { .. } | Status::Unconfirmed { .. } => {}
            Status::Running { .. } | Status::Ended { .. } => return Err(self.too_late_to("fire")),
        }
        self.trace.add(now, Step::Fired, "made due by hand");
        Ok(())
    }

    pub fn expire_if_stale(&mut self, now: Time) {
        if let Some(expires) = self.expires
            && self.is_stale(now)
        {
            let late = duration::rough(now.since(self.due));
            let why = format!(
                "dropped: {late} late, and it expires after {}",
                duration::exact(expires)
            );
            self.end(End::Expired, Some(why), now);
        }
    }

    /// Its conversation has gone on under another session id.
    pub fn readdress(&mut self, from: &Session, to: &Session, now: Time) {
        if self.target.session() == Some(from) {
            self.target = Target::Session(to.clone());
            self.trace.add(
                now,
                Step::Moved,
                &format!("its conversation went on as {to}"),
            );
        }
        if self.set_by.as_ref() == Some(from) {
            self.set_by = Some(to.clone());
        }
    }

    /// When it last followed its conversation to another session.
    pub fn moved_at(&self) -> Option<Time> {
        self.trace.last(Step::Moved)
    }
}

#[cfg(test)]
mod tests;
