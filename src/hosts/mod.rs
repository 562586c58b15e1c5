//! The programs that run agents. Each is one module behind `Host`; nothing outside it knows its ways.

pub mod changes;
pub mod claude;
pub mod diagnosis;
pub mod dsh;
pub mod pausing;
pub mod presence;
pub mod sessions;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::{changes::Changes, diagnosis::Diagnosis};
use crate::{
    agent::{
        gate::Toolbox,
        pause::{Activity, Mode},
        tools::{Caller, Tool},
    },
    error::{Error, Result},
    task::{Session, Store, Task, environment::Environment, lifecycle::Landing},
    text,
    wait::{bell, child::Overseer},
};

pub static ALL: [&dyn Host; 2] = [&dsh::Dsh, &claude::Claude];

/// A session that a running host has open.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Live {
    pub session: Session,
    pub dir: PathBuf,
    pub activity: Activity,
}

/// Who can take a due task to its session.
pub enum Route {
    /// A courier inside the running host.
    Courier,
    /// A runner, from outside.
    Direct(Box<dyn Conversation>),
    /// Nobody at present, for this reason.
    Away(String),
}

/// What a host knows of a task's latest launch.
pub enum Fate {
    Queued,
    Going,
    Landed(Landing),
}

/// One session, for as long as it takes to deliver one wake.
pub trait Conversation {
    /// Why the wake can't be sent just now.
    fn obstacle(&self, task: &Task) -> Option<String>;
    /// Returns how the launch ended, if that is known by the time it returns.
    fn send(&self, task: &Task, message: String, overseer: &mut dyn Overseer) -> Result<Option<Landing>>;
    fn fate(&self, task: &Task) -> Result<Fate>;
    /// Takes the launch out of the queue, or stops its turn, where the host allows it.
    fn withdraw(&self, _task: &Task) {}
}

/// A courier's line to the host that started it. It serves the host's own requests, and rings the bell on any news.
pub trait Link: Send + Sync {
    fn is_open(&self) -> bool;
    /// Distinguishes this host process from others of its kind.
    fn name(&self) -> String;
    fn sessions(&self) -> Vec<Live>;
    /// `None` if the task is for another process to carry.
    fn conversation(self: Arc<Self>, task: &Task) -> Option<Box<dyn Conversation + Send>>;
    /// Cancels the running step, and says whether there was one. Asked only of a host that can force.
    fn force(&self, _session: &Session) -> Result<bool> {
        Ok(false)
    }
    /// Sends the continuation after `force`, at most once.
    fn go_on(&self, _session: &Session) -> Result<()> {
        Ok(())
    }
}

pub trait Host: Sync {
    /// As typed after `--host`.
    fn name(&self) -> &'static str;
    /// The variable that names the session in an agent's shell.
    fn session_variable(&self) -> &'static str;
    /// Whether a variable ties a process to one session or mode of this host.
    fn owns_variable(&self, name: &str) -> bool;
    fn home(&self) -> PathBuf;
    fn toolbox(&self) -> &'static Toolbox;
    /// Whether the host has that session on disk.
    fn knows(&self, session: &Session) -> bool;
    fn live(&self, store: &Store) -> Vec<Live>;
    fn route(&self, store: &Store, task: &Task) -> Route;
    /// What would keep `task` from waking its session, each with its fix.
    fn warnings(&self, store: &Store, task: &Task) -> Vec<String>;
    /// Starts serving the host on stdin and stdout.
    fn connect(&self, store: &Store) -> Result<Arc<dyn Link>>;
    fn default_mode(&self, home: &Path) -> Result<Mode>;
    /// Why that session can't be paused in `mode`, if it can't.
    fn pause_refusal(&self, store: &Store, session: &Session, mode: Mode) -> Option<String>;
    /// Plans the installation or its removal, for the user or else for one project.
    fn install(&self, store: &Store, project: Option<&Path>, wanted: bool) -> Result<Changes>;
    fn examine(&self, store: &Store) -> Vec<Diagnosis>;

    /// Adds what a later wake will need to a new task's environment.
    fn prepare(&self, _environment: &mut Environment) {}

    /// Answers a hook call.
    fn hook(&self, _store: &Store, _event: &str, _input: &[u8]) -> Result<String> {
        Err(Error::usage(format!("{} has no hooks", self.name())))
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
        Error::refused(
            "no_such_host",
            format!("{:?} is no host; use {}", text::head(name, 40), ALL.map(|host| host.name()).join(" or ")),
        )
    };
    ALL.into_iter().find(|host| host.name() == plain).ok_or_else(unknown)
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

/// Runs an agent's tool call inside a courier.
fn call_tool(store: &Store, tool: Tool, caller: &Caller, input: &Value) -> Result<String> {
    let reply = tool.call(store, caller, input)?;
    let Some(task) = reply.added else { return Ok(reply.text) };
    // The courier then makes sure that a watcher runs.
    bell::ring();
    let warnings = named(&caller.session.host)?.warnings(store, &task);
    Ok(warnings.iter().fold(reply.text, |text, warning| format!("{text}\nTell the user: {warning}")))
}

/// How a turn landed when its model request failed, with this HTTP status if there was an answer at all.
fn model_failure(status: Option<u64>, detail: &str) -> Landing {
    let code = status.map(|status| format!(" with HTTP {status}")).unwrap_or_default();
    let why = format!("the model request failed{code}: {}", text::head(detail.trim(), 300));
    if matches!(status, None | Some(408 | 409 | 425 | 429 | 500..)) {
        Landing::Passing(why)
    } else {
        Landing::Lasting(why)
    }
}
