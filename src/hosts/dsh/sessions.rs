//! DSH's sessions: each is a folder under its project's.

use std::path::{Path, PathBuf};

use super::facts::FACTS;
use crate::{
    error::Result,
    hosts::{
        couriers,
        couriers::LiveSession,
        host::{Opening, Sessions},
    },
    store::Store,
    sys::files,
    task::{Session, SessionId, Task},
};

pub struct DshSessions;

/// Where the session's folder would be in each project of `home`.
pub fn folders(home: &Path, id: &SessionId) -> Vec<PathBuf> {
    files::paths(&home.join("sessions"))
        .map(|project| project.join(id.as_str()))
        .collect()
}

pub fn is_saved_in(home: &Path, id: &SessionId) -> bool {
    folders(home, id).iter().any(|folder| folder.is_dir())
}

impl Sessions for DshSessions {
    fn live(&self, store: &Store) -> Vec<LiveSession> {
        couriers::live_sessions(store, FACTS.name)
    }

    fn open(&self, store: &Store, task: &Task, _: &Session) -> Result<Opening> {
        let place = format!("in DSH's page, under {}", task.work_dir().display());
        Ok(Opening::Elsewhere(
            if couriers::all(store, FACTS.name).is_empty() {
                format!("start `dsh --profile web`, and find it {place}")
            } else {
                format!("it is {place}")
            },
        ))
    }

    fn saved(&self, store: &Store) -> Vec<SessionId> {
        let homes = couriers::all(store, FACTS.name)
            .into_iter()
            .map(|courier| courier.home)
            .chain([FACTS.home()]);
        let projects = homes.flat_map(|home| files::paths(&home.join("sessions")));
        let folders = projects.flat_map(|project| files::paths(&project));
        folders
            .filter_map(|folder| SessionId::parse(folder.file_name()?.to_str()?).ok())
            .collect()
    }
}
