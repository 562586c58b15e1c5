//! The programs that run agents. Each is one module behind `Host`; nothing outside it knows its ways.

pub mod claude;
pub mod conclusions;
pub mod couriers;
pub mod diagnosis;
pub mod dsh;
pub mod moves;
pub mod protocol;
pub mod sessions;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use self::{couriers::CourierInfo, diagnosis::Diagnosis};
use crate::{
    agent::{
        action::ToolTable,
        places::{Places, Settings},
    },
    error::{Error, Kind, Result},
    pause::machine::{Activity, Mode},
    setup::changes::Changes,
    store::{Store, adding::Deletion},
    syntax::Syntax,
    sys::child::Supervisor,
    task::{Session, Task, environment::Environment, lifecycle::AttemptResult},
    text,
    time::{
        clock,
        clock::{MINUTE, Time},
        instant,
    },
};

pub static ALL: [&dyn Host; 2] = [&dsh::Dsh, &claude::Claude];

/// A session that a running host has open.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LiveSession {
    pub session: Session,
    pub dir: PathBuf,
    pub activity: Activity,
}

/// Who can take a due task to its session.
pub enum Route {
    /// A courier inside the running host.
    Courier,
    /// A runner, from outside.
    Direct(Box<dyn Transport>),
    /// Nobody until a courier or a login comes, for this reason.
    Away(String),
    /// Nobody while this holds. Its end is announced by nothing, so it must be looked for.
    Blocked(String),
}

/// What a host knows of a task's latest attempt.
pub enum AttemptStatus {
    Queued,
    Running,
    Ended(AttemptResult),
}

/// One session, for as long as it takes to deliver one wake.
pub trait Transport {
    /// Why the wake can't be sent just now.
    fn obstacle(&self, task: &Task) -> Option<String>;
    /// Returns how the attempt ended, if that is known by the time it returns.
    fn send(&self, task: &Task, supervisor: &mut dyn Supervisor) -> Result<Option<AttemptResult>>;
    fn attempt_status(&self, task: &Task) -> Result<AttemptStatus>;
    /// Takes the attempt out of the queue, or stops its turn, where the host allows it.
    fn withdraw(&self, _task: &Task) {}
}

pub trait Host: Sync {
    /// As typed after `--host`.
    fn name(&self) -> &'static str;
    /// The variable that names the session in an agent's shell.
    fn session_variable(&self) -> &'static str;
    /// Whether a variable ties a process to one session or mode of this host.
    fn owns_variable(&self, name: &str) -> bool;
    fn home(&self) -> PathBuf;
    fn tool_table(&self) -> &'static ToolTable;
    /// The ids of all the sessions that it has on disk.
    fn saved(&self, store: &Store) -> Vec<String>;
    /// Whether the session may have got a login since one failed at that time.
    fn has_new_login(&self, store: &Store, session: &Session, since: Time) -> bool;
    fn live(&self, store: &Store) -> Vec<LiveSession>;
    fn route(&self, store: &Store, task: &Task) -> Route;
    /// What would keep `task` from waking its session, each with its fix.
    fn warnings(&self, store: &Store, task: &Task) -> Vec<String>;
    /// Whether the courier that shows `own` is the one to deliver a wake to `session`.
    fn carries(&self, store: &Store, own: &CourierInfo, session: &Session) -> bool;
    /// The files and folders that set it up for work in `dir`.
    fn settings(&self, dir: &Path) -> Vec<PathBuf>;
    fn default_mode(&self, home: &Path) -> Result<Mode>;
    fn set_default_mode(&self, home: &Path, mode: Mode) -> Result<()>;
    /// Why that session can't be paused, if it can't.
    fn pause_refusal(&self, store: &Store, session: &Session) -> Option<String>;
    /// Plans the installation or its removal, for the user or else for one project.
    fn install(&self, store: &Store, project: Option<&Path>, wanted: bool) -> Result<Changes>;
    fn examine(&self, store: &Store) -> Vec<Diagnosis>;

    /// Adds what a later wake will need to a new task's environment.
    fn prepare(&self, _environment: &mut Environment) {}

    /// Takes from the host's own environment what it does not give to the commands that an agent runs.
    fn confine(&self, environment: &mut Environment);

    /// Whether a path, in lower case, is a setting of some project by its name alone.
    fn is_setting(&self, _path: &Path) -> bool {
        false
    }

    /// Where a closed session was last working.
    fn last_dir(&self, _session: &Session) -> Option<PathBuf> {
        None
    }

    fn deletion(&self, _session: &Session) -> Option<Deletion> {
        None
    }

    /// The session that this one's conversation was moved to.
    fn successor(&self, _session: &Session) -> Option<Session> {
        None
    }

    fn session(&self, id: &str) -> Result<Session> {
        Session::new(self.name(), id, self.home())
    }
}

pub fn named(name: &str) -> Result<&'static dyn Host> {
    let plain = text::pasted(name).to_lowercase().replace([' ', '_'], "-");
    let plain = match plain.as_str() {
        "claude-code" => "claude",
        "deepseek" | "deepseek-harness" => "dsh",
        other => other,
    };
    let unknown = || {
        Error::new(
            Kind::NoSuchHost,
            format!(
                "{:?} is no host; use {}",
                text::head(name, 40),
                ALL.map(|host| host.name()).join(" or ")
            ),
        )
    };
    ALL.into_iter()
        .find(|host| host.name() == plain)
        .ok_or_else(unknown)
}

pub fn owns_variable(name: &str) -> bool {
    ALL.iter().any(|host| host.owns_variable(name))
}

/// This process's environment, as a task keeps it.
pub fn environment(session: Option<&Session>, keep: &[String]) -> Result<Environment> {
    let mut environment = Environment::capture(keep, owns_variable)?;
    if let Some(session) = session {
        named(&session.host)?.prepare(&mut environment);
    }
    Ok(environment)
}

/// The variables that this process has from an agent's session.
pub fn inherited_variables() -> impl Iterator<Item = String> {
    std::env::vars_os()
        .filter_map(|(name, _)| name.into_string().ok())
        .filter(|name| owns_variable(name))
}

/// What a woken turn in `dir` is kept from. Through another host's settings it could act later, so those count too.
pub fn places(store: &Store, dir: &Path) -> Places {
    let mut paths: Vec<_> = ALL.iter().flat_map(|host| host.settings(dir)).collect();
    paths.extend(crate::sys::program::lasting_path().map(PathBuf::from));
    let is_named = |path: &Path| ALL.iter().any(|host| host.is_setting(path));
    Places::new(dir, store.root(), Settings { is_named, paths })
}

/// How a turn landed when its model request failed, with this HTTP status if there was an answer at all.
/// `reset` is when the service said to come back.
fn model_failure(status: Option<u64>, detail: &str, reset: Option<Time>) -> AttemptResult {
    let code = status
        .map(|status| format!(" with HTTP {status}"))
        .unwrap_or_default();
    let why = format!(
        "the model request failed{code}: {}",
        text::head(detail.trim(), 300)
    );
    match (status, reset.or_else(|| reset_in_notice(detail))) {
        (Some(401), _) => no_login(detail),
        (None | Some(429 | 500..), Some(reset)) => AttemptResult::Limited { why, reset },
        (None | Some(408 | 409 | 425 | 429 | 500..), _) => AttemptResult::Transient(why),
        _ => AttemptResult::Permanent(why),
    }
}

/// A host may have no exact time for some kinds of limit. Its notice has one, without the seconds.
fn reset_in_notice(notice: &str) -> Option<Time> {
    let (_, rest) = notice.split_once("· resets ")?;
    let reading =
        instant::parse(rest.split(['·', '\n']).next()?, clock::now(), Syntax::Flags).ok()?;
    Some(reading.time + MINUTE)
}

fn no_login(detail: &str) -> AttemptResult {
    AttemptResult::NoLogin(format!("its host said: {}", text::head(detail.trim(), 300)))
}
