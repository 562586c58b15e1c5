//! Shows which host processes have a courier, and which sessions they have open.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::LiveSession;
use crate::{
    error::Result,
    store::Store,
    sys::{files, lock, lock::Lock},
    task::{Session, record::new_id},
    time::{clock, clock::Time},
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CourierInfo {
    pub home: PathBuf,
    /// The id of the host's process.
    pub process: Option<i32>,
    pub sessions: Vec<LiveSession>,
}

impl CourierInfo {
    pub fn has_open(&self, session: &Session) -> bool {
        self.sessions.iter().any(|live| live.session == *session)
    }
}

/// A notice counts only while the lock beside it is held.
pub struct Registration {
    lock: Lock,
    shown: Option<CourierInfo>,
}

pub fn folder(store: &Store) -> PathBuf {
    store.path("couriers")
}

/// The lock that each running courier of `host` made as it started.
fn locks(store: &Store, host: &str) -> impl Iterator<Item = PathBuf> {
    let is_hosts = move |path: &Path| {
        path.file_name()
            .is_some_and(|name| name.to_string_lossy().starts_with(&format!("{host}-")))
    };
    let locks = files::paths(&folder(store))
        .filter(move |path| is_hosts(path) && path.extension().is_some_and(|kind| kind == "lock"));
    locks.filter(|path| lock::is_held(path))
}

/// What each running courier of `host` shows.
pub fn notices(store: &Store, host: &str) -> Vec<CourierInfo> {
    locks(store, host)
        .filter_map(|lock| beside(&lock))
        .collect()
}

/// The same, for those that have started since that time.
pub fn started_since(store: &Store, host: &str, since: Time) -> impl Iterator<Item = CourierInfo> {
    locks(store, host)
        .filter(move |lock| clock::has_changed(lock, since))
        .filter_map(|lock| beside(&lock))
}

fn beside(lock: &Path) -> Option<CourierInfo> {
    files::read_lossy(&lock.with_extension("json"))
}

impl Registration {
    pub fn take(store: &Store, host: &str) -> Result<Self> {
        Ok(Self {
            lock: Lock::wait(folder(store).join(format!("{host}-{}.lock", new_id())))?,
            shown: None,
        })
    }

    pub fn is_in_place(&self) -> bool {
        self.lock.is_in_place()
    }

    pub fn show(&mut self, notice: CourierInfo) -> Result<()> {
        if self.shown.as_ref() != Some(&notice) {
            files::put_json(&self.lock.path.with_extension("json"), &notice)?;
            self.shown = Some(notice);
        }
        Ok(())
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        if self.is_in_place() {
            let _ = files::remove(&self.lock.path.with_extension("json"))
                .and(files::remove(&self.lock.path));
        }
    }
}
