//! Where a task stands. `lifecycle` has every way from one status to another.
//!
//! ```text
//! Waiting ──▶ Due ──▶ Sent ──▶ Running ◀──▶ Unconfirmed
//!              ▲───────┴─────────┴─────────────┘   the attempt failed, and is worth another
//! any of them ──▶ Ended
//! ```

use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{time::clock::Time, wait::schedule::WaitResult};

/// The service's clock may be a little behind ours.
pub const AFTER_RESET: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Waiting {
        /// Checks in a row whose runner died.
        cut_off: u32,
    },
    /// The wait is over, and no attempt at the wake is under way.
    Due { wake: Wake, retry: Option<Retry> },
    /// An attempt is on its way, and its host has not claimed it yet.
    Sent { wake: Wake, sent: Time },
    /// The turn or the command runs. `began` is moved on by any pause since.
    Running { wake: Wake, sent: Time, began: Time },
    /// Nobody follows the turn, and only its host, which is away, knows how it ended.
    Unconfirmed { wake: Wake, sent: Time, began: Time },
    /// `wake` is `None` if it ended before its wait did.
    Ended {
        wake: Option<Wake>,
        at: Time,
        how: End,
        /// Its notifier has yet to run, and until then it keeps its secrets and stays among the pending records.
        #[serde(default)]
        untold: bool,
    },
}

/// What is known once the wait is over.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Wake {
    pub result: WaitResult,
    pub fired: Time,
    /// When `--expires` drops it.
    pub stale_at: Option<Time>,
    /// Counted before each attempt, so that a wake that kills its sender is capped too.
    pub attempts: u32,
    /// Attempts that met a usage limit or had no login, and so don't count against the retries.
    pub uncounted_attempts: u32,
    /// Granted calls that were allowed. A wake that has spent one is never repeated.
    pub granted_calls: u32,
    pub denied: u32,
    /// Another task took over its key while it ran, so it is not tried again.
    pub superseded: bool,
    /// Its turn began with no terminal or page open.
    #[serde(default)]
    pub unattended: bool,
}

/// What the next attempt waits for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Retry {
    Backoff {
        until: Time,
    },
    UsageLimit {
        reset: Time,
    },
    /// A login that is newer than the one that failed.
    Login {
        failed: Time,
        why: String,
    },
}

impl Retry {
    pub fn not_before(&self) -> Option<Time> {
        match self {
            Self::Backoff { until } => Some(*until),
            Self::UsageLimit { reset } => Some(*reset + AFTER_RESET),
            Self::Login { .. } => None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum End {
    /// There is no reply if it woke nobody.
    Done {
        reply: Option<String>,
    },
    /// With when its turn or its command began, if that was running.
    Cancelled {
        began: Option<Time>,
    },
    Expired,
    Undelivered,
    Interrupted,
}

/// A status as users see it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Waiting,
    Due,
    Running,
    Done,
    Cancelled,
    Expired,
    Undelivered,
    Interrupted,
}

impl State {
    /// The wait was over, but its wake went wrong.
    pub fn is_failed_wake(self) -> bool {
        match self {
            Self::Undelivered | Self::Interrupted => true,
            Self::Waiting
            | Self::Due
            | Self::Running
            | Self::Done
            | Self::Cancelled
            | Self::Expired => false,
        }
    }

    pub fn can_be_fired_again(self) -> bool {
        self.is_failed_wake() || self == Self::Expired
    }

    /// Its wake is not wanted any more, nor anything that continues it.
    pub fn is_dropped(self) -> bool {
        match self {
            Self::Cancelled | Self::Expired => true,
            Self::Waiting
            | Self::Due
            | Self::Running
            | Self::Done
            | Self::Undelivered
            | Self::Interrupted => false,
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Status {
    pub fn state(&self) -> State {
        match self {
            Self::Waiting { .. } => State::Waiting,
            Self::Due { .. } | Self::Sent { .. } | Self::Unconfirmed { .. } => State::Due,
            Self::Running { .. } => State::Running,
            Self::Ended { how, .. } => match how {
                End::Done { .. } => State::Done,
                End::Cancelled { .. } => State::Cancelled,
                End::Expired => State::Expired,
                End::Undelivered => State::Undelivered,
                End::Interrupted => State::Interrupted,
            },
        }
    }

    pub fn wake(&self) -> Option<&Wake> {
        match self {
            Self::Waiting { .. } => None,
            Self::Due { wake, .. }
            | Self::Sent { wake, .. }
            | Self::Running { wake, .. }
            | Self::Unconfirmed { wake, .. } => Some(wake),
            Self::Ended { wake, .. } => wake.as_ref(),
        }
    }

    pub fn wake_mut(&mut self) -> Option<&mut Wake> {
        match self {
            Self::Waiting { .. } => None,
            Self::Due { wake, .. }
            | Self::Sent { wake, .. }
            | Self::Running { wake, .. }
            | Self::Unconfirmed { wake, .. } => Some(wake),
            Self::Ended { wake, .. } => wake.as_mut(),
        }
    }

    pub fn retry(&self) -> Option<&Retry> {
        match self {
            Self::Due { retry, .. } => retry.as_ref(),
            _ => None,
        }
    }

    /// When the attempt that is under way was sent, if one is.
    pub fn sent(&self) -> Option<Time> {
        match self {
            Self::Sent { sent, .. }
            | Self::Running { sent, .. }
            | Self::Unconfirmed { sent, .. } => Some(*sent),
            Self::Waiting { .. } | Self::Due { .. } | Self::Ended { .. } => None,
        }
    }

    /// When the turn or the command began, if it may still be running.
    pub fn began(&self) -> Option<Time> {
        match self {
            Self::Running { began, .. } | Self::Unconfirmed { began, .. } => Some(*began),
            Self::Waiting { .. } | Self::Due { .. } | Self::Sent { .. } | Self::Ended { .. } => {
                None
            }
        }
    }

    pub fn ended(&self) -> Option<Time> {
        match self {
            Self::Ended { at, .. } => Some(*at),
            _ => None,
        }
    }

    pub fn reply(&self) -> Option<&str> {
        match self {
            Self::Ended {
                how: End::Done { reply },
                ..
            } => reply.as_deref(),
            _ => None,
        }
    }
}
