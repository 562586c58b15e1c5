//! The calls that a courier makes to its plugin.

use std::sync::Mutex;

use super::blocking::BlockingWaits;
use crate::{
    error::Result,
    hosts::{
        couriers::{CourierInfo, LiveSession},
        host::Host,
        protocol::{
            messages::{AttemptEnd, AttemptReport, ToPlugin},
            rpc,
            rpc::Rpc,
        },
        transport::{AttemptStatus, Transport},
    },
    pause::{
        driver::Agents,
        hold,
        machine::{Activity, Stop},
    },
    store::Store,
    sys::child::Supervisor,
    task::{AttemptId, Session, SessionId, Task, attempt::AttemptResult, message, record::FORMAT},
};

const CONTINUATION: &str = "You were paused in the middle of a step, and that step was cancelled. Go on from where you \
                            stopped. Do not redo work that is finished, and check what the cancelled step left behind \
                            before you repeat it.";

pub struct Plugin {
    pub store: Store,
    pub host: &'static Host,
    pub rpc: Rpc,
    pub waits: BlockingWaits,
    sessions: Mutex<Vec<LiveSession>>,
}

impl Plugin {
    pub fn new(store: Store, host: &'static Host) -> Self {
        Self {
            store,
            host,
            rpc: Rpc::default(),
            waits: BlockingWaits::default(),
            sessions: Mutex::default(),
        }
    }

    fn live_sessions(&self) -> Vec<LiveSession> {
        self.sessions.lock().expect("no holder panics").clone()
    }

    pub fn set_live_sessions(&self, sessions: Vec<LiveSession>) {
        *self.sessions.lock().expect("no holder panics") = sessions;
    }

    pub fn info(&self) -> CourierInfo {
        CourierInfo {
            format: Some(FORMAT),
            home: self.host.facts.home(),
            process: Some(nix::unistd::getppid().as_raw()),
            sessions: self.live_sessions(),
        }
    }
}

impl Agents for Plugin {
    fn sessions(&self) -> Vec<Session> {
        self.live_sessions()
            .into_iter()
            .map(|live| live.session)
            .collect()
    }

    fn activity(&self, session: &Session) -> Option<Activity> {
        let sessions = self.sessions.lock().expect("no holder panics");
        Some(
            sessions
                .iter()
                .find(|live| live.session == *session)?
                .activity
                .clone(),
        )
    }

    fn force(&self, session: &Session) -> Result<Stop> {
        self.rpc.call(&ToPlugin::Force {
            session: &session.id,
        })
    }

    fn go_on(&self, session: &Session) -> Result<()> {
        self.rpc.call(&ToPlugin::GoOn {
            session: &session.id,
            text: CONTINUATION,
        })
    }

    fn show_pause(&self, session: &SessionId, text: Option<&str>) {
        rpc::tell(&ToPlugin::Status { session, text });
    }
}

impl Transport for Plugin {
    fn obstacle(&self, session: &Session) -> Option<String> {
        if self
            .activity(session)
            .is_some_and(|activity| hold::is_held(&self.store, session, &activity))
        {
            return Some("waiting for its session to be resumed".into());
        }
        // A plugin that fails here fails at the wake too, which is then counted.
        self.rpc
            .call(&ToPlugin::Open {
                session: &session.id,
            })
            .unwrap_or(None)
    }

    fn send(
        &self,
        task: &Task,
        session: &Session,
        _: &mut dyn Supervisor,
    ) -> Result<Option<AttemptResult>> {
        let wake = ToPlugin::Wake {
            session: &session.id,
            attempt: task.attempt_id(),
            line: message::line(task),
        };
        let end: Option<AttemptEnd> = self.rpc.call(&wake)?;
        Ok(end.map(AttemptResult::from))
    }

    fn attempt_status(&self, attempt: AttemptId, session: &Session) -> Result<AttemptStatus> {
        let stage: AttemptReport = self.rpc.call(&ToPlugin::AttemptStatus {
            session: &session.id,
            attempt,
        })?;
        Ok(stage.into())
    }

    fn withdraw(&self, attempt: AttemptId, session: &Session) {
        // Should this fail, the claim and the gate still turn the wake away.
        let _ = self.rpc.call::<()>(&ToPlugin::Withdraw {
            session: &session.id,
            attempt,
        });
    }
}
