//! The one protocol between a courier and the plugin that started it, whatever the host.
//!
//! Here is what the courier asks of the plugin: to send a wake, say how it fared, and stop or continue an agent.
//! `serve` has what the plugin asks of the courier.

mod rpc;
mod serve;

use std::{
    path::PathBuf,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use serde::Deserialize;
use serde_json::{Value, json};

use self::rpc::Rpc;
use super::{
    AttemptStatus, Host, LiveSession, Transport, couriers::CourierInfo, model_failure, no_login,
};
use crate::{
    agent::tools::Tool,
    error::Result,
    pause::{hold, machine::Stop},
    store::Store,
    sys::{child::Supervisor, wakeup},
    task::{Session, Task, event, lifecycle::AttemptResult},
    time::clock::Time,
};

/// The plugin's half of the bookkeeping, which each host installs with its own files.
pub const CALLS_JS: &str = include_str!("calls.js");

const CONTINUATION: &str = "You were paused in the middle of a step, and that step was cancelled. Go on from where you stopped. \
                            Do not redo work that is finished, and check what the cancelled step left behind before you repeat it.";

/// What a plugin must know before it has a courier.
pub fn setup(store: &Store) -> Result<Value> {
    let tools = Tool::ALL
        .map(|tool| json!({ "name": tool.name(), "description": tool.description(), "parameters": tool.schema() }));
    Ok(
        json!({ "program": crate::sys::program::lasting_path()?, "store": store.root().to_string_lossy(), "tools": tools }),
    )
}

/// A courier's line to its plugin. It serves the plugin's own requests, and rings the bell on any news.
pub struct Plugin {
    pub store: Store,
    pub host: &'static dyn Host,
    home: PathBuf,
    rpc: Rpc,
    sessions: Mutex<Vec<LiveSession>>,
    closed: AtomicBool,
}

/// A `reset` is a Unix time in milliseconds.
#[derive(Clone, Deserialize)]
#[serde(tag = "end", rename_all = "snake_case")]
enum End {
    Completed {
        text: String,
    },
    Stopped {
        text: String,
    },
    Lost {
        text: String,
    },
    Deleted,
    ModelError {
        text: String,
        status: Option<u64>,
        reset: Option<f64>,
    },
    NoLogin {
        text: String,
    },
    Transient {
        text: String,
    },
    Permanent {
        text: String,
    },
}

impl From<End> for AttemptResult {
    fn from(end: End) -> Self {
        match end {
            End::Completed { text } => Self::Completed(text),
            End::Stopped { text } => Self::Stopped(text),
            End::Lost { text } => Self::Lost(text),
            End::Deleted => Self::Deleted,
            End::ModelError {
                text,
                status,
                reset,
            } => model_failure(
                status,
                &text,
                reset.and_then(|reset| Time::from_unix_millis(reset as i64)),
            ),
            End::NoLogin { text } => no_login(&text),
            End::Transient { text } => Self::Transient(text),
            End::Permanent { text } => Self::Permanent(text),
        }
    }
}

#[derive(Deserialize)]
#[serde(tag = "stage", rename_all = "snake_case")]
enum Report {
    Queued,
    Running,
    Ended(End),
}

/// How an attempt ended, from a plugin's report that a host has kept.
pub fn landing(end: &Value) -> Option<AttemptResult> {
    End::deserialize(end).ok().map(AttemptResult::from)
}

fn about(task: &Task) -> Value {
    json!({ "session": task.target.session().map(|session| &session.id), "attempt": task.attempt_id() })
}

impl Plugin {
    /// Starts serving the host on stdin and stdout.
    pub fn start(store: Store, host: &'static dyn Host) -> Arc<Self> {
        let plugin = Arc::new(Self {
            store,
            host,
            home: host.home(),
            rpc: Rpc::default(),
            sessions: Mutex::default(),
            closed: AtomicBool::new(false),
        });
        // A plugin looks for its session's file there before it asks anything, so an agent that nobody pauses pays nothing.
        rpc::notify(
            "pauses",
            json!({ "folder": hold::folder(&plugin.store).to_string_lossy() }),
        );
        let reader = Arc::clone(&plugin);
        thread::spawn(move || {
            reader.rpc.read(|message| serve::receive(&reader, message));
            reader.closed.store(true, Ordering::SeqCst);
            wakeup::send();
        });
        plugin
    }

    pub fn is_open(&self) -> bool {
        !self.closed.load(Ordering::SeqCst)
    }

    pub fn sessions(&self) -> Vec<LiveSession> {
        self.sessions.lock().expect("no holder panics").clone()
    }

    pub fn live(&self, id: &str) -> Option<LiveSession> {
        self.sessions()
            .into_iter()
            .find(|live| live.session.id == id)
    }

    pub fn notice(&self) -> CourierInfo {
        CourierInfo {
            home: self.home.clone(),
            process: Some(nix::unistd::getppid().as_raw()),
            sessions: self.sessions(),
        }
    }

    /// Cancels the running step.
    pub fn force(&self, session: &Session) -> Result<Stop> {
        self.rpc.call("force", json!({ "session": session.id }))
    }

    /// Sends the continuation after `force`, at most once.
    pub fn go_on(&self, session: &Session) -> Result<()> {
        self.rpc.call(
            "goOn",
            json!({ "session": session.id, "text": CONTINUATION }),
        )
    }

    /// Has the host show how a session's pause stands, or with `None` that it has none.
    pub fn show_pause(&self, session: &str, text: Option<&str>) {
        rpc::notify("status", json!({ "session": session, "text": text }));
    }
}

impl Transport for Plugin {
    fn obstacle(&self, task: &Task) -> Option<String> {
        let live = task
            .target
            .session()
            .and_then(|session| self.live(&session.id));
        if live.is_some_and(|live| hold::is_held(&self.store, &live.session, &live.activity)) {
            return Some("waiting for its session to be resumed".into());
        }
        self.rpc.call("open", about(task)).ok()?
    }

    fn send(&self, task: &Task, _: &mut dyn Supervisor) -> Result<Option<AttemptResult>> {
        let mut wake = about(task);
        wake["line"] = event::line(task).into();
        Ok(self
            .rpc
            .call::<Option<End>>("wake", wake)?
            .map(AttemptResult::from))
    }

    fn attempt_status(&self, task: &Task) -> Result<AttemptStatus> {
        Ok(match self.rpc.call("attemptStatus", about(task))? {
            Report::Queued => AttemptStatus::Queued,
            Report::Running => AttemptStatus::Running,
            Report::Ended(end) => AttemptStatus::Ended(end.into()),
        })
    }

    fn withdraw(&self, task: &Task) {
        // Should this fail, the claim and the gate still turn the wake away.
        let _ = self.rpc.call::<()>("withdraw", about(task));
    }
}
