//! What is stored about one task. `docs/format.md` describes the file; `lifecycle` changes it.

use std::{fmt, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize, de::IgnoredAny};

use super::{
    environment::{Environment, OsText},
    trace::Trace,
};
use crate::{
    error::{Error, Kind, Result, refuse_if},
    text,
    time::clock::Time,
    wait::{
        request::Plan,
        schedule::{Outcome, Progress, WaitResult},
    },
};

pub const VERSION: u32 = 1;
pub const DEFAULT_MAX_WAKES: u32 = 20;
pub const ID_LENGTH: usize = 8;
const MAX_TEXT_BYTES: usize = 16 * 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Waiting,
    /// The wait has ended, and its wake is not taken yet.
    Due,
    Running,
    Done,
    Cancelled,
    Expired,
    Undelivered,
    Interrupted,
}

impl State {
    pub fn is_pending(self) -> bool {
        matches!(self, Self::Waiting | Self::Due | Self::Running)
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A conversation with an agent.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Session {
    pub host: String,
    pub id: String,
    /// Where the host keeps its settings and sessions, as seen by whoever named the session.
    pub home: PathBuf,
}

impl Session {
    /// The id ends up in file names and on a host's command line, so it is checked here, once.
    pub fn new(host: &str, id: &str, home: PathBuf) -> Result<Self> {
        let id = text::pasted(id);
        let plain = id
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        if !(plain && id.len() <= 128 && id.starts_with(|c: char| c.is_ascii_alphanumeric())) {
            let message = format!(
                "{:?} is no session id: one has up to 128 letters, digits, dots and dashes",
                text::head(&id, 60)
            );
            return Err(Error::new(Kind::BadSession, message));
        }
        let is_uuid = id.len() == 36 && id.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
        Ok(Self {
            host: host.into(),
            id: if is_uuid { id.to_lowercase() } else { id },
            home,
        })
    }

    pub fn file_name(&self) -> String {
        format!("{}-{}", self.host, self.id)
    }
}

impl PartialEq for Session {
    fn eq(&self, other: &Self) -> bool {
        (&self.host, &self.id) == (&other.host, &other.id)
    }
}

impl fmt::Display for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} session {}", self.host, self.id)
    }
}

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
        if let Self::Session(session) = self {
            Some(session)
        } else {
            None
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

/// The record of a decision that was put off.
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
            ("action", &self.action),
            ("observed", &self.observed),
            ("reason", &self.reason),
            ("recheck", &self.recheck),
        ]
        .map(|(name, text)| (name, text.as_deref()))
    }

    /// Whether it is meant for an agent to read.
    pub fn is_decision(&self) -> bool {
        self.observed.is_some() || self.reason.is_some() || self.recheck.is_some()
    }
}

pub fn check_size(name: &str, text: Option<&str>) -> Result<()> {
    let message = format_args!(
        "{name} is longer than {} KiB; put the bulk in a file, and name that",
        MAX_TEXT_BYTES / 1024
    );
    refuse_if(
        text.is_some_and(|text| text.len() > MAX_TEXT_BYTES),
        message,
    )
}

/// A task's place among the follow-ups that came from one first task.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Chain {
    /// The first task's event id, which also names the chain's grant.
    pub id: String,
    /// From 1.
    pub wake: u32,
    pub max_wakes: u32,
    pub parent: Option<String>,
    pub follow_up: Option<String>,
}

impl Chain {
    pub fn is_last(&self) -> bool {
        self.wake >= self.max_wakes
    }
}

/// What is known once the wait has ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Wake {
    pub ending: WaitResult,
    pub fired: Time,
    /// When `--expires` drops it.
    pub stale_at: Option<Time>,
    /// Counted before each attempt, so that a wake that kills its launcher is capped too.
    pub launches: u32,
    /// The latest attempt, until its end is known.
    pub flight: Option<Flight>,
    pub retry_at: Option<Time>,
    /// Format 1 has this field, and nothing reads it.
    pub needs: Vec<String>,
    /// Granted calls that were allowed. A wake that has spent one is never repeated.
    pub spent: u32,
    pub denied: u32,
    /// Another task took over its key while it ran, so it is not tried again.
    #[serde(default)]
    pub superseded: bool,
    /// Launches that met a usage limit or had no login, and so don't count against the retries.
    #[serde(default)]
    pub excused: u32,
    /// When the usage limit that it waits for resets.
    #[serde(default)]
    pub reset: Option<Time>,
    /// When its host was found to have no login. It waits for a newer one.
    #[serde(default)]
    pub login_failed: Option<Time>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Flight {
    pub sent: Time,
    /// When the turn or the command began, moved on by any pause since.
    pub taken: Option<Time>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record<T, E> {
    pub version: u32,
    pub id: String,
    pub state: State,
    /// When the next attempt starts; once the wait has ended, when its last one was due.
    pub due: Time,
    pub created: Time,
    pub ended: Option<Time>,
    pub target: Target,
    /// The agent whose shell or tool set it.
    pub set_by: Option<Session>,
    pub context: Context,
    pub key: Option<String>,
    /// `ID-NONCE`. The same for every attempt; `--key` gives the id a new one.
    pub event_id: String,
    pub chain: Chain,
    pub plan: Plan,
    pub progress: Progress,
    /// Checks in a row whose runner died.
    pub cut_off: u32,
    #[serde(with = "humantime_serde")]
    pub expires: Option<Duration>,
    pub wake: Option<Wake>,
    /// What the last check found, why the wake waits, or why the task ended as it did.
    pub note: Option<String>,
    pub reply: Option<String>,
    /// The secrets that its latest check or its command had to run without.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub without: Vec<String>,
    pub dir: OsText,
    /// Where its session was working, and so the folder that a grant is meant for.
    #[serde(default)]
    pub session_dir: Option<OsText>,
    pub trace: T,
    pub environment: Option<E>,
}

pub type Task = Record<Trace, Environment>;
/// A task without its bulk, which is quicker to read by the thousand.
pub type BareTask = Record<IgnoredAny, IgnoredAny>;

impl Task {
    pub fn vault(&self) -> Option<&str> {
        self.environment.as_ref()?.vault.as_deref()
    }
}

/// Random, with no look-alike characters, and never a number to a parser.
pub fn new_id() -> String {
    const SIGNS: &[u8] = b"abcdfghjkmnpqrstuvwxyz23456789";
    (0..ID_LENGTH)
        .map(|at| SIGNS[fastrand::usize(..if at == 0 { 22 } else { SIGNS.len() })] as char)
        .collect()
}

pub fn is_id(text: &str) -> bool {
    text.len() == ID_LENGTH
        && text
            .bytes()
            .all(|sign| sign.is_ascii_lowercase() || sign.is_ascii_digit())
}

impl<T, E> Record<T, E> {
    /// The outcome as a follower sees it. A task that ended before its wait did has one too.
    pub fn ending(&self) -> Option<WaitResult> {
        let cut_short = |outcome| {
            Some(WaitResult::new(
                outcome,
                self.note.clone().unwrap_or_default(),
            ))
        };
        match (self.state, &self.wake) {
            (State::Cancelled, _) => cut_short(Outcome::Cancelled),
            (State::Expired, _) => cut_short(Outcome::TimedOut),
            (_, Some(wake)) => Some(wake.ending.clone()),
            (_, None) => None,
        }
    }

    /// The last time at which an attempt is planned.
    pub fn last_due(&self) -> Time {
        (self.created + self.plan.schedule.last_due(&self.progress)).max(self.due)
    }

    pub fn flight(&self) -> Option<&Flight> {
        self.wake.as_ref()?.flight.as_ref()
    }

    /// When its turn began, if that turn may still be running.
    pub fn taken(&self) -> Option<Time> {
        self.flight().filter(|_| self.state.is_pending())?.taken
    }

    /// The same, if `attempt_id` names that turn.
    pub fn turn_began(&self, attempt_id: &str) -> Option<Time> {
        self.taken().filter(|_| self.attempt_id() == attempt_id)
    }

    /// When a wake that had to be put off is tried next.
    pub fn retry_at(&self) -> Option<Time> {
        self.wake
            .as_ref()?
            .retry_at
            .filter(|_| self.state == State::Due)
    }

    pub fn launches(&self) -> u32 {
        self.wake.as_ref().map_or(0, |wake| wake.launches)
    }

    /// Names the latest attempt, so that an earlier one's message is never taken for it.
    pub fn attempt_id(&self) -> String {
        format!("{}.{}", self.event_id, self.launches())
    }

    /// Whether `attempt_id` names any attempt of this task's wake. A key may have given the id to another task since.
    pub fn has_attempt(&self, attempt_id: &str) -> bool {
        attempt_id
            .rsplit_once('.')
            .is_some_and(|(event_id, _)| event_id == self.event_id)
    }

    /// An agent sees only the tasks that wake it or that it set. The user, who is no agent, sees all.
    pub fn is_visible_to(&self, agents: &[Session]) -> bool {
        agents.is_empty()
            || self
                .target
                .session()
                .into_iter()
                .chain(&self.set_by)
                .any(|session| agents.contains(session))
    }

    /// What it is about, in its author's words where there are some.
    pub fn subject(&self) -> String {
        let Context {
            action,
            observed,
            reason,
            recheck,
        } = &self.context;
        let said = [action, recheck, reason, observed, &self.key]
            .into_iter()
            .flatten()
            .next()
            .cloned();
        let exec = || {
            if let Target::Exec(command) = &self.target {
                Some(command.clone())
            } else {
                None
            }
        };
        said.or_else(|| self.plan.check.as_ref().map(|check| check.describe()))
            .or_else(exec)
            .unwrap_or_default()
    }

    /// What the user must do, if its wake waits for a login.
    pub fn wanted_login(&self) -> Option<String> {
        self.wake
            .as_ref()?
            .login_failed
            .and(self.note.clone())
            .filter(|_| self.state == State::Due)
    }
}
