//! What a host is: its facts, and one small trait for each thing that it does.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use super::{
    couriers::{CourierInfo, LiveSession},
    diagnosis::Diagnosis,
    facts::Facts,
    installation::Installation,
    transport::Transport,
};
use crate::{
    error::Result,
    pause::commands::Pausing,
    store::{Store, stalls::Stall},
    task::{Session, SessionId, Task, environment::Environment, new::Deletion},
    time::clock::Time,
};

pub struct Host {
    pub facts: &'static Facts,
    pub sessions: &'static dyn Sessions,
    pub routing: &'static dyn Routing,
    pub setup: &'static dyn Setup,
    pub pausing: Option<&'static dyn Pausing>,
    pub judge: Option<&'static dyn Judge>,
    pub old_hooks: Option<&'static dyn OldHooks>,
}

/// Finds its sessions.
pub trait Sessions: Sync {
    fn live(&self, store: &Store) -> Vec<LiveSession>;

    /// All that it has on disk.
    fn saved(&self, store: &Store) -> Vec<SessionId>;

    /// How the user gets to see `session`, which `task` is for.
    fn open(&self, store: &Store, task: &Task, session: &Session) -> Result<Opening>;

    /// Those that a usage limit has stopped, as far as its own records tell.
    fn stalls(&self) -> Vec<Stall> {
        Vec::new()
    }

    /// Whether its own record shows that the model has replied in the session since that time.
    fn has_replied(&self, _session: &Session, _since: Time) -> bool {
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
}

pub enum Opening {
    /// This command resumes it in a terminal.
    Here(Command),
    /// With where it is.
    Elsewhere(String),
}

/// Gets wakes to its sessions.
pub trait Routing: Sync {
    /// Which of its running couriers can take a wake to `session`.
    fn couriers_for<'a>(
        &self,
        running: &'a [CourierInfo],
        session: &Session,
    ) -> Vec<&'a CourierInfo>;

    /// What becomes of a wake that no courier can take.
    fn without_courier(&self, store: &Store, task: &Task, session: &Session) -> Fallback;

    /// Whether the session may have got a login since one failed at that time.
    fn has_new_login(&self, store: &Store, session: &Session, since: Time) -> bool;

    /// What would keep a new task from waking its session, each with its fix.
    fn warnings(&self, store: &Store, task: &Task, session: &Session) -> Vec<String>;

    /// Adds what a later wake will need to a new task's environment.
    fn prepare(&self, _environment: &mut Environment) {}

    /// Takes from the host's own environment what it does not give to the commands that an agent runs.
    fn confine(&self, environment: &mut Environment);
}

pub enum Fallback {
    /// A runner takes it there from outside.
    Direct(Box<dyn Transport>),
    /// It waits for a courier, for this reason.
    Away(String),
    /// It waits for something whose end nothing announces, and which must be looked for often.
    Blocked(String),
}

/// Says what `delay install` puts where, and what `delay doctor` should know.
pub trait Setup: Sync {
    /// For the user, or else for one project.
    fn installation(&self, store: &Store, project: Option<&Path>) -> Result<Installation>;

    fn program(&self, environment: &Environment) -> Result<PathBuf>;

    /// All but its version and its installation, which are checked the same way for every host.
    fn examine(
        &self,
        store: &Store,
        environment: &Environment,
        pending: &[Task],
    ) -> Result<Vec<Diagnosis>>;
}

/// Judges a prompt, for a user who has named no judge.
pub trait Judge: Sync {
    /// A shell command, which must run without the variables in `unset`.
    fn command(&self, environment: Environment, unset: &[String]) -> Result<String>;
}

/// Answers the hooks that version 0.1.0 put in its settings, until `delay install` has taken them out.
pub trait OldHooks: Sync {
    fn answer(&self, store: &Store, input: &str) -> Result<&'static str>;
}
