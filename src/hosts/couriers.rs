//! Which host processes have a courier, and which sessions they have open.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{
    error::Result,
    pause::machine::Activity,
    store::Store,
    sys::{files, lock, lock::Lock},
    task::{Session, ids::Word, record::FORMAT},
    time::{clock, clock::Time},
};

/// A session that a running host has open.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LiveSession {
    pub session: Session,
    pub dir: PathBuf,
    pub activity: Activity,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CourierInfo {
    /// The newest format of record that it can read. Those of version 0.1.0 don't say.
    pub format: Option<u32>,
    pub home: PathBuf,
    /// The id of the host's process.
    pub process: Option<i32>,
    pub sessions: Vec<LiveSession>,
}

impl CourierInfo {
    pub fn has_open(&self, session: &Session) -> bool {
        self.sessions.iter().any(|live| live.session == *session)
    }

    /// It was started before an upgrade, and can't read the tasks that are stored now.
    pub fn is_outdated(&self) -> bool {
        self.format.is_none_or(|format| format < FORMAT)
    }
}

/// A courier's own entry, which counts only while the lock beside it is held.
pub struct Registration {
    lock: Lock,
    shown: Option<CourierInfo>,
}

fn folder(store: &Store) -> PathBuf {
    store.path("couriers")
}

/// The lock that each running courier of `host` made as it started.
fn locks(store: &Store, host: &str) -> Vec<PathBuf> {
    let start = format!("{host}-");
    let is_hosts_lock = |name: &str| name.starts_with(&start) && name.ends_with(".lock");
    let paths = files::paths(&folder(store));
    let locks = paths.filter(|path| {
        path.file_name()
            .and_then(OsStr::to_str)
            .is_some_and(is_hosts_lock)
    });
    locks.filter(|path| lock::is_held(path)).collect()
}

fn info_beside(lock: &Path) -> Option<CourierInfo> {
    files::read_lossy(&lock.with_extension("json"))
}

/// All of `host`'s, the outdated ones too.
pub fn all(store: &Store, host: &str) -> Vec<CourierInfo> {
    locks(store, host)
        .iter()
        .filter_map(|lock| info_beside(lock))
        .collect()
}

/// Those that can deliver.
pub fn running(store: &Store, host: &str) -> Vec<CourierInfo> {
    all(store, host)
        .into_iter()
        .filter(|courier| !courier.is_outdated())
        .collect()
}

pub fn started_since(store: &Store, host: &str, since: Time) -> Vec<CourierInfo> {
    let new_locks = locks(store, host)
        .into_iter()
        .filter(|lock| clock::has_changed(lock, since));
    new_locks.filter_map(|lock| info_beside(&lock)).collect()
}

pub fn live_sessions(store: &Store, host: &str) -> Vec<LiveSession> {
    all(store, host)
        .into_iter()
        .flat_map(|courier| courier.sessions)
        .collect()
}

impl Registration {
    pub fn new(store: &Store, host: &str) -> Result<Self> {
        let lock = Lock::wait(folder(store).join(format!("{host}-{}.lock", Word::random())))?;
        Ok(Self { lock, shown: None })
    }

    pub fn is_in_place(&self) -> bool {
        self.lock.is_in_place()
    }

    pub fn show(&mut self, info: &CourierInfo) -> Result<()> {
        if self.shown.as_ref() != Some(info) {
            files::put_json(&self.lock.path.with_extension("json"), info)?;
            self.shown = Some(info.clone());
        }
        Ok(())
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        if self.is_in_place() {
            // What is left behind is pruned.
            let _ = files::remove(&self.lock.path.with_extension("json"));
            let _ = files::remove(&self.lock.path);
        }
    }
}
