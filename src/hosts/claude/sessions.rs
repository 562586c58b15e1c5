//! Claude Code's sessions: which are open, and where the closed ones went.

use std::{path::PathBuf, process::Command, time::Duration};

use super::{
    facts::FACTS,
    install, program,
    registry::{Registry, Use},
    retention, transcript, working_dirs,
};
use crate::{
    error::{Error, Kind, Result},
    hosts::{
        couriers,
        couriers::LiveSession,
        host::{Opening, Sessions},
    },
    pause::machine::Activity,
    store::{Store, secrets::capture, stalls::Stall},
    task::{Session, SessionId, Task, new::Deletion},
    time::{clock, clock::Time},
};

/// A move is on record before the process that takes the conversation over has started, so the new session looks closed at first.
const ARRIVAL_TIME: Duration = Duration::from_secs(30);

pub struct ClaudeSessions;

pub fn may_be_arriving(moved: Time) -> bool {
    let now = clock::now();
    moved - ARRIVAL_TIME < now && now < moved + ARRIVAL_TIME
}

/// Whether a mod with a courier in this store has the session open.
pub fn has_courier(store: &Store, session: &Session) -> bool {
    couriers::running(store, FACTS.name)
        .iter()
        .any(|courier| courier.has_open(session))
}

pub fn is_listed_as_open(session: &Session) -> bool {
    matches!(
        Registry::read(&session.home).use_of(session, &[]),
        Use::Open
    )
}

/// What a wake from outside must wait for, unless the session is provably closed.
pub fn why_not_closed(store: &Store, session: &Session) -> Option<String> {
    let couriers = couriers::running(store, FACTS.name);
    if couriers.iter().any(|courier| courier.has_open(session)) {
        return Some("its session has just been opened".into());
    }
    let with_sessions = couriers
        .iter()
        .filter(|courier| !courier.sessions.is_empty());
    let known: Vec<_> = with_sessions
        .filter_map(|courier| courier.process)
        .collect();
    match Registry::read(&session.home).use_of(session, &known) {
        Use::Closed => None,
        Use::Open => {
            let advice = install::mod_advice(store, &session.home);
            Some(format!(
                "waiting for its open session to close or to load delay's mod: {advice}"
            ))
        }
        Use::Unknown(path) => Some(format!(
            "waiting, as its session may be open: {} can't be read",
            path.display()
        )),
    }
}

impl Sessions for ClaudeSessions {
    /// A session without the mod is live too: a task can be set for it, and a pause is refused with the reason.
    fn live(&self, store: &Store) -> Vec<LiveSession> {
        let mut live = couriers::live_sessions(store, FACTS.name);
        for client in Registry::read(&FACTS.home()).clients {
            let Ok(id) = SessionId::parse(&client.session_id) else {
                continue;
            };
            let session = FACTS.session(id);
            if client.is_vacant() {
                live.retain(|live| live.session != session);
            } else if !live.iter().any(|live| live.session == session) {
                let activity = Activity {
                    run: String::new(),
                    busy: !client.is_idle(),
                };
                live.push(LiveSession {
                    session,
                    dir: client.cwd,
                    activity,
                });
            }
        }
        live
    }

    fn saved(&self, _: &Store) -> Vec<SessionId> {
        transcript::ids(&FACTS.home())
    }

    fn open(&self, store: &Store, task: &Task, session: &Session) -> Result<Opening> {
        let is_headless = |wake: &Task| {
            wake.status.began().is_some() && wake.status.wake().is_some_and(|wake| wake.unattended)
        };
        if let Some(wake) = store.wakes_of(session)?.into_iter().find(is_headless) {
            return Ok(Opening::Elsewhere(format!(
                "a wake is running in it; `delay wait {} --turn` returns when that has ended",
                wake.id
            )));
        }
        let clients = Registry::read(&session.home).clients;
        if let Some(client) = clients
            .iter()
            .find(|client| client.session_id == session.id.as_str())
        {
            return Ok(Opening::Elsewhere(format!(
                "it is open already, as process {}, in {}",
                client.pid,
                client.cwd.display()
            )));
        }
        let Some(last) = working_dirs::last(session) else {
            return Err(Error::new(
                Kind::NoSession,
                format!("Claude Code no longer has the session of task {}", task.id),
            ));
        };
        let mut command = Command::new(program::find(&capture::environment(&[], |_| false)?)?);
        command
            .args(["--resume", session.id.as_str()])
            .current_dir(last.usable_dir().map_err(Error::usage)?);
        program::point_at(&mut command, &session.home);
        Ok(Opening::Here(command))
    }

    fn stalls(&self) -> Vec<Stall> {
        transcript::stalls(&FACTS.home())
    }

    fn has_replied(&self, session: &Session, since: Time) -> bool {
        transcript::has_reply(session, since)
    }

    fn last_dir(&self, session: &Session) -> Option<PathBuf> {
        Some(working_dirs::last(session)?.dir)
    }

    fn deletion(&self, session: &Session) -> Option<Deletion> {
        Some(retention::deletion(session))
    }

    fn successor(&self, session: &Session) -> Option<Session> {
        let (successor, since) = transcript::successor(session)?;
        // Without the mod, a session that was moved while idle is on disk only once somebody speaks in it.
        let exists = may_be_arriving(since)
            || transcript::path(&successor).is_some()
            || is_listed_as_open(&successor);
        exists.then_some(successor)
    }
}
