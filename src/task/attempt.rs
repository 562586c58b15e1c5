//! How one attempt at a wake can end, and what follows from that.

use std::time::Duration;

use super::{
    record::Target,
    status::{End, Retry, Wake},
};
use crate::{
    sys::child::KEPT_OUTPUT,
    text,
    time::clock::{DAY, HOUR, Time},
};

/// With `backoff`, retries span about five and a half hours.
const MAX_ATTEMPTS: u32 = 12;
/// So that a wake ends even if its host names a new reset every time.
const MAX_UNCOUNTED: u32 = 24;
/// The longest usage limits go by the month.
const FURTHEST_RESET: Duration = DAY.saturating_mul(32);
pub const AWAITING_RESET: &str = "waiting for a usage limit to reset";

/// 2s, 6s, 18s and so on, up to an hour.
pub fn backoff(failures: u32) -> Duration {
    let seconds = 2 * 3_u64.pow(failures.clamp(1, 8) - 1);
    Duration::from_secs(seconds).min(HOUR)
}

#[derive(Debug, Clone, PartialEq)]
pub enum AttemptResult {
    /// The turn or the command finished well, with this reply.
    Completed(String),
    /// Worth another try: a 429, a busy host, exit 75.
    Transient(String),
    /// Not worth one.
    Permanent(String),
    /// The model is not to be had before this time.
    UsageLimit { why: String, reset: Time },
    /// The host has no login, or its login was refused.
    NoLogin(String),
    /// Stopped on purpose, by the user or by a time limit.
    Stopped(String),
    /// A crash hid its end.
    Lost(String),
    /// The user took the wake out of the host's queue.
    Deleted,
}

/// What becomes of a task after an attempt.
#[derive(Debug, PartialEq)]
pub enum Next {
    End { how: End, why: Option<String> },
    Retry { retry: Retry, why: String },
}

/// The attempt that has just ended.
pub struct Attempt<'a> {
    pub wake: &'a Wake,
    pub target: &'a Target,
    pub sent: Time,
}

fn end(how: End, why: impl Into<String>) -> Next {
    Next::End {
        how,
        why: Some(why.into()),
    }
}

pub fn not_repeated(why: &str, wake: &Wake) -> String {
    format!(
        "{why}; it had made {}, so it is not repeated",
        text::count(wake.granted_calls, "granted call")
    )
}

impl AttemptResult {
    /// Its reply or its reason, if it has one.
    pub fn text_mut(&mut self) -> Option<&mut String> {
        match self {
            Self::Completed(text)
            | Self::Transient(text)
            | Self::Permanent(text)
            | Self::UsageLimit { why: text, .. }
            | Self::NoLogin(text)
            | Self::Stopped(text)
            | Self::Lost(text) => Some(text),
            Self::Deleted => None,
        }
    }
}

impl Attempt<'_> {
    pub fn next(&self, result: AttemptResult, now: Time) -> Next {
        use AttemptResult::{
            Completed, Deleted, Lost, NoLogin, Permanent, Stopped, Transient, UsageLimit,
        };
        let may_wait = self.wake.uncounted_attempts < MAX_UNCOUNTED;
        match result {
            Completed(reply) => {
                let reply = Some(text::head(reply.trim(), KEPT_OUTPUT));
                Next::End {
                    how: End::Done { reply },
                    why: None,
                }
            }
            Stopped(why) => end(End::Interrupted, why),
            Deleted => end(
                End::Cancelled { began: None },
                "cancelled by the user, who deleted its queued wake",
            ),
            Lost(why) if self.target.command().is_some() => end(
                End::Interrupted,
                format!("{why}; the command may have done its work, so it is not repeated"),
            ),
            Transient(why) | Permanent(why) | Lost(why) | NoLogin(why) | UsageLimit { why, .. }
                if self.wake.granted_calls > 0 =>
            {
                end(End::Interrupted, not_repeated(&why, self.wake))
            }
            Permanent(why) => end(End::Undelivered, why),
            _ if self.wake.superseded => end(
                End::Cancelled { began: None },
                "its wake failed, and a newer task has its key",
            ),
            UsageLimit { why, reset }
                if may_wait && now < reset && reset <= now + FURTHEST_RESET =>
            {
                Next::Retry {
                    retry: Retry::UsageLimit { reset },
                    why: format!("{AWAITING_RESET}: {why}"),
                }
            }
            NoLogin(why) if may_wait => {
                let why = format!("waiting for you to log in, as {why}");
                Next::Retry {
                    retry: Retry::Login {
                        failed: now,
                        why: why.clone(),
                    },
                    why,
                }
            }
            // A fault that there is no point in waiting for is retried like any other, and so comes to an end.
            Transient(why) | NoLogin(why) | UsageLimit { why, .. } => self.back_off(&why, now),
            // The wait counts from the attempt, so that a long outage isn't followed by another wait.
            Lost(why) => self.back_off(&why, self.sent),
        }
    }

    fn back_off(&self, why: &str, from: Time) -> Next {
        let failures = self
            .wake
            .attempts
            .saturating_sub(self.wake.uncounted_attempts);
        if failures >= MAX_ATTEMPTS {
            return end(
                End::Undelivered,
                format!("gave up after {} attempts: {why}", self.wake.attempts),
            );
        }
        Next::Retry {
            retry: Retry::Backoff {
                until: from + backoff(failures),
            },
            why: format!("{why}; it will be tried again"),
        }
    }
}
