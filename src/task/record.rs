//! What is stored about one task. `docs/format.md` describes the file; `lifecycle` changes it.

use std::{fmt, path::Path, time::Duration};

use serde::{Deserialize, Serialize, de::IgnoredAny};

use super::{
    environment::{Environment, OsText},
    ids::{AttemptId, EventId, TaskId},
    session::Session,
    status::{End, State, Status},
    trace::Trace,
};
use crate::{
    time::clock::Time,
    wait::{
        plan::Plan,
        schedule::{Outcome, Progress, WaitResult},
    },
};

pub const FORMAT: u32 = 2;

/// Whom to wake.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    Nobody,
    Exec(String),
    Session(Session),
}

impl Target {
    pub fn session(&self) -> Option<&Session> {
        match self {
            Self::Session(session) => Some(session),
            _ => None,
        }
    }

    pub fn command(&self) -> Option<&str> {
        match self {
            Self::Exec(command) => Some(command),
            _ => None,
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nobody => f.write_str("nobody"),
            Self::Exec(command) => write!(f, "the command {command}"),
            Self::Session(session) => session.fmt(f),
        }
    }
}

/// The notes on a decision that was put off.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Context {
    pub action: Option<String>,
    pub observed: Option<String>,
    pub reason: Option<String>,
    pub recheck: Option<String>,
}

impl Context {
    pub fn fields(&self) -> [(&'static str, Option<&str>); 4] {
        [
            ("action", self.action.as_deref()),
            ("observed", self.observed.as_deref()),
            ("reason", self.reason.as_deref()),
            ("recheck", self.recheck.as_deref()),
        ]
    }

    pub fn texts_mut(&mut self) -> impl Iterator<Item = &mut String> {
        [
            &mut self.action,
            &mut self.observed,
            &mut self.reason,
            &mut self.recheck,
        ]
        .into_iter()
        .flatten()
    }

    /// Whether it is meant for an agent to read.
    pub fn is_decision(&self) -> bool {
        self.observed.is_some() || self.reason.is_some() || self.recheck.is_some()
    }
}

/// A task's place among the follow-ups that came from one first task.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Chain {
    /// The first task's, which also names the chain's grant.
    pub id: EventId,
    /// From 1.
    pub wake: u32,
    pub max_wakes: u32,
    pub parent: Option<TaskId>,
    pub follow_up: Option<TaskId>,
}

impl Chain {
    pub fn is_last(&self) -> bool {
        self.wake >= self.max_wakes
    }

    /// A key may have given a task's id to another chain, so a link alone proves nothing.
    pub fn comes_before(&self, other: &Self) -> bool {
        self.id == other.id && self.wake < other.wake
    }
}

/// Use it as a `Task`, or as a `BareTask`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record<T, E> {
    pub version: u32,
    pub id: TaskId,
    pub event_id: EventId,
    pub status: Status,
    /// What the last check found, why the wake waits, or why the task ended as it did.
    pub note: Option<String>,
    pub created: Time,
    /// When the next check starts; once the wait is over, when its last one was due.
    pub due: Time,
    #[serde(with = "humantime_serde")]
    pub expires: Option<Duration>,
    pub target: Target,
    /// The agent whose shell or tool set it.
    pub set_by: Option<Session>,
    pub context: Context,
    pub key: Option<String>,
    /// For `delay continue`: when the usage limit stopped its session.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub continues: Option<Time>,
    pub chain: Chain,
    pub plan: Plan,
    pub progress: Progress,
    /// The secrets that its latest check or its command had to run without.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub without: Vec<String>,
    pub dir: OsText,
    /// Where its session was working, and so the folder that a grant is meant for.
    pub session_dir: Option<OsText>,
    pub trace: T,
    /// Once it is settled, this has no secrets, and is empty unless it can be fired again.
    pub environment: E,
}

pub type Task = Record<Trace, Environment>;
/// A task without its trace and its environment, which is quicker to read by the thousand.
pub type BareTask = Record<IgnoredAny, IgnoredAny>;

impl<T, E> Record<T, E> {
    pub fn state(&self) -> State {
        self.status.state()
    }

    pub fn is_pending(&self) -> bool {
        self.status.ended().is_none()
    }

    /// It has ended, and nothing is left to do for it.
    pub fn is_settled(&self) -> bool {
        matches!(self.status, Status::Ended { untold: false, .. })
    }

    /// Where its session was working, or else where it was set.
    pub fn work_dir(&self) -> &Path {
        self.session_dir.as_ref().unwrap_or(&self.dir).as_path()
    }

    pub fn is_waiting(&self) -> bool {
        matches!(self.status, Status::Waiting { .. })
    }

    /// The session that its wake is for, from the end of its wait to its own end.
    pub fn session_to_wake(&self) -> Option<&Session> {
        match self.status {
            Status::Due { .. }
            | Status::Sent { .. }
            | Status::Running { .. }
            | Status::Unconfirmed { .. } => self.target.session(),
            Status::Waiting { .. } | Status::Ended { .. } => None,
        }
    }

    /// How its wait ended. A task that ended before its wait did has a result too.
    pub fn result(&self) -> Option<WaitResult> {
        let why = self.note.as_deref().unwrap_or("");
        match &self.status {
            Status::Ended {
                how: End::Cancelled { .. },
                ..
            } => Some(WaitResult::new(Outcome::Cancelled, why)),
            Status::Ended {
                how: End::Expired, ..
            } => Some(WaitResult::new(Outcome::TimedOut, why)),
            status => Some(status.wake()?.result.clone()),
        }
    }

    /// The last time at which a check is planned.
    pub fn last_due(&self) -> Time {
        let planned = self.created + self.plan.schedule.last_due(&self.progress);
        planned.max(self.due)
    }

    /// When a wake that had to be put off is tried next.
    pub fn retry_at(&self) -> Option<Time> {
        self.status.retry()?.not_before()
    }

    /// When there is next something to do for it.
    pub fn ready_at(&self) -> Time {
        match self.status {
            Status::Waiting { .. } => self.due,
            Status::Due { .. } => self.retry_at().unwrap_or(Time::MIN),
            Status::Sent { .. }
            | Status::Running { .. }
            | Status::Unconfirmed { .. }
            | Status::Ended { .. } => Time::MIN,
        }
    }

    /// When `--expires` drops it. A turn or a command that has begun is seen through first.
    pub fn stale_at(&self) -> Option<Time> {
        match &self.status {
            Status::Waiting { .. } => Some(self.last_due() + self.expires?),
            Status::Due { wake, .. } | Status::Sent { wake, .. } => wake.stale_at,
            Status::Running { .. } | Status::Unconfirmed { .. } | Status::Ended { .. } => None,
        }
    }

    pub fn is_stale(&self, now: Time) -> bool {
        self.stale_at().is_some_and(|stale_at| now > stale_at)
    }

    pub fn attempts(&self) -> u32 {
        self.status.wake().map_or(0, |wake| wake.attempts)
    }

    /// The latest attempt at its wake.
    pub fn attempt_id(&self) -> AttemptId {
        AttemptId {
            event: self.event_id,
            number: self.attempts(),
        }
    }

    /// Whether `attempt` has been sent, and its end is not known yet.
    pub fn is_under_way(&self, attempt: AttemptId) -> bool {
        self.status.sent().is_some() && self.attempt_id() == attempt
    }

    /// Whether it is pending, and no other task has taken the place of `earlier` by its key.
    pub fn is_still(&self, earlier: &Self) -> bool {
        self.is_pending() && self.event_id == earlier.event_id
    }

    /// When the turn of `attempt` began, if it may still be running.
    pub fn turn_began(&self, attempt: AttemptId) -> Option<Time> {
        self.status.began().filter(|_| self.attempt_id() == attempt)
    }

    /// An agent sees only the tasks that wake it or that it set. The user, who is no agent, sees all.
    pub fn is_visible_to(&self, agents: &[Session]) -> bool {
        let mut owners = self.target.session().into_iter().chain(&self.set_by);
        agents.is_empty() || owners.any(|session| agents.contains(session))
    }

    /// What it is about, in its author's words where there are some.
    pub fn subject(&self) -> String {
        let Context {
            action,
            observed,
            reason,
            recheck,
        } = &self.context;
        if let Some(words) = [action, recheck, reason, observed, &self.key]
            .into_iter()
            .flatten()
            .next()
        {
            return words.clone();
        }
        match self.plan.condition() {
            Some(condition) => condition.describe(),
            None => self.target.command().unwrap_or("").into(),
        }
    }
}

impl Task {
    /// The vault that must keep its secrets.
    pub fn needed_vault(&self) -> Option<&str> {
        self.environment
            .vault
            .as_deref()
            .filter(|_| !self.is_settled())
    }
}
