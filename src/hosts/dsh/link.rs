//! What the courier asks of the plugin: to send a wake, say how it fared, and stop or continue an agent.

use std::{
    path::PathBuf,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{NAME, has_session, rpc::Rpc};
use crate::{
    agent::hold,
    error::Result,
    hosts::{
        Conversation, Fate, Link, Live, model_failure,
        presence::{self, Notice},
    },
    task::{Session, Store, Task, lifecycle::Landing},
    text,
    wait::child::Overseer,
};

const CONTINUATION: &str = "You were paused in the middle of a step, and that step was cancelled. Go on from where you stopped. \
                            Do not redo work that is finished, and check what the cancelled step left behind before you repeat it.";

pub struct Plugin {
    pub store: Store,
    pub home: PathBuf,
    pub rpc: Rpc,
    pub sessions: Mutex<Vec<Live>>,
    pub closed: AtomicBool,
}

/// Why DSH can't open a session.
#[derive(Deserialize)]
struct Refusal {
    code: String,
    message: String,
}

#[derive(Deserialize)]
#[serde(tag = "stage", rename_all = "snake_case")]
enum Report {
    Queued,
    Going,
    Absent,
    Refused(Refusal),
    Ended { reason: Value, reply: String },
}

fn is_live(notice: &Notice, session: &Session) -> bool {
    notice.sessions.iter().any(|live| live.session == *session)
}

pub fn has(notice: &Notice, session: &Session) -> bool {
    is_live(notice, session) || has_session(&notice.home, &session.id)
}

/// The running DSHs that should be tried for `session`: the one that has it open, else those that have it on disk.
/// If it is nowhere, any DSH can say so. If it is in a home whose DSH is not running, the wake waits.
pub fn serving<'a>(notices: &'a [Notice], session: &'a Session) -> impl Iterator<Item = &'a Notice> {
    let rank = |notice: &Notice| u8::from(is_live(notice, session)) + u8::from(has(notice, session));
    let least = notices.iter().map(rank).max().unwrap_or_default().max(has_session(&session.home, &session.id).into());
    notices.iter().filter(move |notice| rank(notice) >= least)
}

impl Refusal {
    fn is_passing(&self) -> bool {
        !matches!(self.code.as_str(), "session/not-found" | "session/agent-busy")
    }

    fn landing(&self) -> Landing {
        match self.code.as_str() {
            "session/not-found" => Landing::Lasting("DSH has no such session".into()),
            "session/agent-busy" => {
                Landing::Lasting("that session is a subagent's, and only its parent can be woken".into())
            }
            code => Landing::Passing(format!("DSH could not open the session: {} ({code})", self.message)),
        }
    }
}

fn landing(reason: &Value, reply: String) -> Landing {
    match reason["kind"].as_str().unwrap_or_default() {
        "completed" => Landing::Completed(reply),
        "aborted" if reason["reason"]["kind"] == "user" => Landing::Stopped("the user stopped the turn".into()),
        "aborted" | "interrupted" => Landing::Lost("DSH stopped during the turn".into()),
        "error" => {
            let status = reason["error"]["status"].as_u64();
            model_failure(status, reason["error"]["message"].as_str().unwrap_or_default())
        }
        "blocked" => Landing::Lasting("DSH blocked the turn, as it does in an archived session".into()),
        kind => Landing::Lasting(format!("the turn ended early: {kind}")),
    }
}

fn about(task: &Task) -> Value {
    json!({ "session": task.target.session().map(|session| &session.id), "launch": task.launch_id() })
}

impl Plugin {
    pub fn live(&self, id: &str) -> Option<Live> {
        self.sessions().into_iter().find(|live| live.session.id == id)
    }
}

impl Link for Plugin {
    fn is_open(&self) -> bool {
        !self.closed.load(Ordering::SeqCst)
    }

    fn name(&self) -> String {
        crate::task::record::new_id()
    }

    fn sessions(&self) -> Vec<Live> {
        self.sessions.lock().expect("no holder panics").clone()
    }

    fn conversation(self: Arc<Self>, task: &Task) -> Option<Box<dyn Conversation + Send>> {
        let own = Notice { home: self.home.clone(), sessions: self.sessions() };
        let notices = [presence::notices(&self.store, NAME), vec![own.clone()]].concat();
        let is_ours = serving(&notices, task.target.session()?).any(|notice| *notice == own);
        is_ours.then(|| Box::new(self) as _)
    }

    fn force(&self, session: &Session) -> Result<bool> {
        self.rpc.call("force", json!({ "session": session.id }))
    }

    fn go_on(&self, session: &Session) -> Result<()> {
        self.rpc.call("goOn", json!({ "session": session.id, "text": CONTINUATION }))
    }
}

impl Conversation for Arc<Plugin> {
    fn obstacle(&self, task: &Task) -> Option<String> {
        let live = task.target.session().and_then(|session| self.live(&session.id));
        if live.is_some_and(|live| hold::is_held(&self.store, &live.session, &live.activity)) {
            return Some("waiting for its session to be resumed".into());
        }
        let refusal = self.rpc.call::<Option<Refusal>>("open", about(task)).ok()??;
        (refusal.code == "session/writer-held")
            .then(|| "waiting for another DSH process to let go of the session".into())
    }

    fn send(&self, task: &Task, message: String, _: &mut dyn Overseer) -> Result<Option<Landing>> {
        let mut wake = about(task);
        wake["text"] = message.into();
        wake["summary"] = format!("delay {}: {}", task.id, text::head(&text::one_line(&task.subject()), 80)).into();
        Ok(self.rpc.call::<Option<Refusal>>("wake", wake)?.map(|refusal| refusal.landing()))
    }

    fn fate(&self, task: &Task) -> Result<Fate> {
        Ok(match self.rpc.call("fate", about(task))? {
            Report::Queued => Fate::Queued,
            Report::Going => Fate::Going,
            Report::Absent => Fate::Landed(Landing::Lost("DSH dropped the wake before the model saw it".into())),
            // Until the log can be read, nobody knows whether the turn completed.
            Report::Refused(refusal) if refusal.is_passing() => {
                return Err(crate::error::Error::failed("plugin", refusal.message));
            }
            Report::Refused(refusal) => Fate::Landed(refusal.landing()),
            Report::Ended { reason, reply } => Fate::Landed(landing(&reason, reply)),
        })
    }

    fn withdraw(&self, task: &Task) {
        // Should this fail, the claim and the gate still turn the wake away.
        let _ = self.rpc.call::<()>("withdraw", about(task));
    }
}
