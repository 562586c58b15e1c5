//! A courier's part in its sessions' pauses: it has the host show them, and sees forced ones through.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use super::{
    commands, hold,
    machine::{Activity, Input, Mode, Pause, Stage, Stop},
};
use crate::{
    error::Result,
    store::Store,
    sys::wakeup,
    task::{Session, SessionId},
    time::clock::Time,
};

/// How long a session is left alone after its host has failed at a call.
const REST: Duration = Duration::from_secs(1);

/// The agents of one running host.
pub trait Agents: Send + Sync {
    fn sessions(&self) -> Vec<Session>;
    /// `None` once the session has closed.
    fn activity(&self, session: &Session) -> Option<Activity>;
    /// Cancels the running step.
    fn force(&self, session: &Session) -> Result<Stop>;
    /// Sends the continuation after `force`, at most once.
    fn go_on(&self, session: &Session) -> Result<()>;
    /// Shows how a session's pause stands, or with `None` that it has none.
    fn show_pause(&self, session: &SessionId, text: Option<&str>);
}

pub struct Driver {
    store: Store,
    agents: Arc<dyn Agents>,
    log: fn(&str),
    /// The sessions about which a thread is calling the host. One that hangs or fails holds up nothing else.
    calling: Arc<Mutex<HashSet<SessionId>>>,
    /// What the host shows.
    shown: HashMap<SessionId, String>,
}

/// A call to the host, with what it means for the state machine.
type HostCall = fn(&dyn Agents, &Session) -> Result<Input>;

fn force(agents: &dyn Agents, session: &Session) -> Result<Input> {
    Ok(Input::Forced(agents.force(session)?))
}

fn go_on(agents: &dyn Agents, session: &Session) -> Result<Input> {
    agents.go_on(session)?;
    Ok(Input::Continued)
}

impl Driver {
    pub fn new(store: Store, agents: Arc<dyn Agents>, log: fn(&str)) -> Self {
        Self {
            store,
            agents,
            log,
            calling: Arc::default(),
            shown: HashMap::new(),
        }
    }

    /// Does what each pause needs now. Returns when the first one ends by itself.
    pub fn advance(&mut self) -> Option<Time> {
        let mut ends = Vec::new();
        let mut banners = HashMap::new();
        for session in self.agents.sessions() {
            let Some(activity) = self.agents.activity(&session) else {
                continue;
            };
            let Some(pause) = self.look(&session, &activity) else {
                continue;
            };
            if let Some(banner) = commands::banner(&pause) {
                banners.insert(session.id.clone(), banner);
            }
            match (pause.mode, pause.stage) {
                (Mode::Force, Stage::Pausing) => self.call(session, activity, force),
                (_, Stage::Resuming) => self.call(session, activity, go_on),
                (_, Stage::Missed) => {}
                _ => ends.push(pause.until),
            }
        }
        self.show(banners);
        ends.into_iter().flatten().min()
    }

    fn look(&self, session: &Session, activity: &Activity) -> Option<Pause> {
        hold::apply(&self.store, session, activity, Input::Look).unwrap_or_else(|error| {
            (self.log)(&format!("{session}: {error}"));
            None
        })
    }

    fn show(&mut self, banners: HashMap<SessionId, String>) {
        for session in self
            .shown
            .keys()
            .filter(|session| !banners.contains_key(*session))
        {
            self.agents.show_pause(session, None);
        }
        for (session, banner) in &banners {
            if self.shown.get(session) != Some(banner) {
                self.agents.show_pause(session, Some(banner));
            }
        }
        self.shown = banners;
    }

    fn call(&self, session: Session, activity: Activity, ask: HostCall) {
        let is_first = self
            .calling
            .lock()
            .expect("no holder panics")
            .insert(session.id.clone());
        if !is_first {
            return;
        }
        let store = self.store.clone();
        let agents = Arc::clone(&self.agents);
        let calling = Arc::clone(&self.calling);
        let log = self.log;
        thread::spawn(move || {
            let applied = ask(&*agents, &session).and_then(|input| {
                let activity = agents.activity(&session).unwrap_or(activity);
                hold::apply(&store, &session, &activity, input)
            });
            if let Err(error) = applied {
                log(&format!("{session}: {error}"));
                thread::sleep(REST);
            }
            calling
                .lock()
                .expect("no holder panics")
                .remove(&session.id);
            wakeup::send();
        });
    }
}
