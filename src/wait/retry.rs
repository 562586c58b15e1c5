//! Decides whether a command that has just ended is tried again, and when. Each pause begins as an attempt ends.

use std::time::Duration;

use super::{
    command::CheckCommand,
    schedule::{Answer, Poll},
};
use crate::{sys::child::ChildEnd, time::duration};

/// A shell's exit code for a command that Ctrl-C has ended.
const INTERRUPTED: i32 = 130;

pub struct Retries<'a> {
    poll: &'a Poll,
    command: &'a CheckCommand,
    pub attempts: u32,
    gap: Duration,
}

pub enum Next {
    /// The attempt stands as it is.
    Stop,
    /// With why.
    GiveUp(String),
    Pause {
        length: Duration,
        is_asked_for: bool,
    },
}

impl<'a> Retries<'a> {
    pub fn new(poll: &'a Poll, command: &'a CheckCommand) -> Self {
        Self {
            poll,
            command,
            attempts: 0,
            gap: poll.every,
        }
    }

    /// `now` counts from the start. `asked_for` gives how long the attempt's own words say to wait.
    pub fn after(
        &mut self,
        end: &ChildEnd,
        now: Duration,
        asked_for: impl FnOnce() -> Option<Duration>,
    ) -> Next {
        self.attempts += 1;
        if let ChildEnd::Exited(code) | ChildEnd::NotStarted(code) = *end {
            let may_pass = self
                .command
                .fixed_meaning(code)
                .map_or(code != INTERRUPTED, |answer| answer == Answer::NotYet);
            if code == 0 || !may_pass {
                return Next::Stop;
            }
        }
        if self
            .poll
            .max_checks
            .is_some_and(|most| self.attempts >= most)
        {
            return Next::GiveUp("giving up".into());
        }
        let Some(left) = self
            .poll
            .deadline
            .checked_sub(now)
            .filter(|left| !left.is_zero())
        else {
            return Next::GiveUp("giving up, as the time is over".into());
        };
        let jitter = self.poll.jitter.mul_f64(fastrand::f64());
        let own = self.gap;
        self.gap = self.poll.grown(own);
        match asked_for().filter(|asked| *asked > own) {
            Some(asked) if asked > left => Next::GiveUp(format!(
                "giving up, as it says to come back in {}, which is past the bound",
                duration::rough(asked)
            )),
            asked => Next::Pause {
                length: (asked.unwrap_or(own) + jitter).min(left),
                is_asked_for: asked.is_some(),
            },
        }
    }
}
