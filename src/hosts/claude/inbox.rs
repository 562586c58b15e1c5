//! Wakes an open session through its inbox socket. The inbox sends no receipt: the claim hook is one.

use std::{cell::Cell, io::Write, os::unix::net::UnixStream, time::Duration};

use serde_json::json;

use super::{
    marks,
    registry::{self, Client},
    settings::Settings,
    transcript,
};
use crate::{
    agent::hold,
    error::Result,
    hosts::{Conversation, Fate},
    task::{Session, Store, Task, lifecycle::Landing},
    wait::{child::Overseer, clock::Stopwatch},
};

/// How long an idle session may show no sign of a wake before it counts as dropped.
const RECEIPT_TIME: Duration = Duration::from_secs(20);
/// How long a hook or the transcript may lag behind the status.
const LAG: Duration = Duration::from_secs(3);

pub struct Inbox {
    store: Store,
    session: Session,
    quiet: Cell<Option<Stopwatch>>,
}

/// Why the gate can't be shown to be live in that process, if it can't.
pub fn unproven(store: &Store, client: &Client) -> Option<String> {
    let proof = client.proof();
    let settings = Settings::load(&client.home, proof.as_ref().map_or(&client.cwd, |proof| &proof.project));
    let is_same = |other: &std::path::Path| {
        other == store.root()
            || other.canonicalize().is_ok_and(|other| store.root().canonicalize().is_ok_and(|ours| ours == other))
    };
    match (settings.hook_ban(), proof) {
        (Some(ban), _) => Some(format!("its settings have {ban}, so delay's hooks don't run; remove that")),
        _ if !settings.has_gate() => Some("delay's hooks are not installed; run `delay install claude`".into()),
        (_, None) => Some("delay's hooks have not run in that session; restart it".into()),
        (_, Some(proof)) if !is_same(&proof.store) => {
            Some(format!("that session uses another store, {}", proof.store.display()))
        }
        _ => None,
    }
}

/// The end of a launch whose process is gone.
pub fn post_mortem(session: &Session, task: &Task) -> Landing {
    recorded_end(session, task).unwrap_or_else(|| Landing::Lost("Claude Code ended before the turn did".into()))
}

fn recorded_end(session: &Session, task: &Task) -> Option<Landing> {
    marks::noted_stop(session, &task.launch_id()).or_else(|| transcript::landing(session, &task.launch_id()))
}

impl Inbox {
    pub fn new(store: &Store, session: &Session) -> Self {
        Self { store: store.clone(), session: session.clone(), quiet: Cell::default() }
    }

    /// Whether `is_quiet` has held at every look for `span`.
    fn stays(&self, is_quiet: bool, span: Duration) -> bool {
        self.quiet.set(is_quiet.then(|| self.quiet.get().unwrap_or_else(Stopwatch::start)));
        self.quiet.get().is_some_and(|since| since.read() >= span)
    }
}

impl Conversation for Inbox {
    fn obstacle(&self, _: &Task) -> Option<String> {
        let Some(client) = registry::client_of(&self.session) else {
            return Some("its session has just closed".into());
        };
        let why = match unproven(&self.store, &client) {
            Some(why) => format!(" to close or to prove its gate: {why}"),
            None if client.live().is_some_and(|live| hold::is_held(&self.store, &live.session, &live.activity)) => {
                " to be resumed".into()
            }
            None if client.shows_dialog() => ", which is asking its user something".into(),
            None if !client.is_idle() => " to finish its turn".into(),
            None if client.messaging_socket_path.is_none() => " to close, as it has no inbox".into(),
            None => return None,
        };
        Some(format!("waiting for its open session{why}"))
    }

    fn send(&self, _: &Task, message: String, _: &mut dyn Overseer) -> Result<Option<Landing>> {
        let client = registry::client_of(&self.session).unwrap_or_default();
        if let Some(policy) = Settings::load(&self.session.home, &client.cwd).inbox_ban() {
            return Ok(Some(Landing::Lasting(format!(
                "the session is open, and its setting crossSessionInbound is \"{policy}\""
            ))));
        }
        // "later" gives the wake a turn of its own, and the id makes a session that was just cleared drop it.
        let message = json!({ "role": "user", "content": message });
        let line = json!({ "type": "user", "from": "delay", "priority": "later", "session_id": self.session.id, "message": message });
        let posted = UnixStream::connect(client.messaging_socket_path.unwrap_or_default()).and_then(|mut inbox| {
            inbox.set_write_timeout(Some(RECEIPT_TIME))?;
            inbox.write_all(format!("{line}\n").as_bytes())
        });
        Ok(posted.err().map(|cause| Landing::Passing(format!("can't reach the session's inbox: {cause}"))))
    }

    fn fate(&self, task: &Task) -> Result<Fate> {
        let Some(client) = registry::client_of(&self.session) else {
            return Ok(Fate::Landed(post_mortem(&self.session, task)));
        };
        if task.taken().is_none() {
            let is_dropped = self.stays(client.is_idle(), RECEIPT_TIME);
            return Ok(if is_dropped {
                Fate::Landed(Landing::Lost("the session's inbox dropped the wake".into()))
            } else {
                Fate::Queued
            });
        }
        let is_over = client.woken_turn() != Some(task.launch_id());
        if !self.stays(
            is_over,
            if marks::noted_stop(&self.session, &task.launch_id()).is_some() { Duration::ZERO } else { LAG },
        ) {
            return Ok(Fate::Going);
        }
        // No hook runs after Esc. A process that has seen no prompt at all has resumed a session that crashed.
        let was_here = client.proof().is_some_and(|proof| proof.prompt.is_some());
        let stopped = || {
            if was_here {
                Landing::Stopped("the turn was stopped in Claude Code".into())
            } else {
                post_mortem(&self.session, task)
            }
        };
        Ok(Fate::Landed(recorded_end(&self.session, task).unwrap_or_else(stopped)))
    }
}
