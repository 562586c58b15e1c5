//! Shows which host processes have a courier, and which sessions they have open.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Live;
use crate::{
    error::Result,
    files,
    task::{
        Store,
        lock::{self, Lock},
    },
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    pub home: PathBuf,
    pub sessions: Vec<Live>,
}

/// A notice counts only while the lock beside it is held.
pub struct Presence {
    lock: Lock,
    shown: Option<Notice>,
}

pub fn folder(store: &Store) -> PathBuf {
    store.path("couriers")
}

fn lock_path(store: &Store, host: &str, name: &str) -> PathBuf {
    folder(store).join(format!("{host}-{name}.lock"))
}

pub fn is_present(store: &Store, host: &str, name: &str) -> bool {
    lock::is_held(&lock_path(store, host, name))
}

/// What each running courier of `host` shows.
pub fn notices(store: &Store, host: &str) -> Vec<Notice> {
    let is_hosts =
        |path: &Path| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&format!("{host}-")));
    let locks = files::paths(&folder(store))
        .filter(|path| is_hosts(path) && path.extension().is_some_and(|kind| kind == "lock"));
    locks.filter(|path| lock::is_held(path)).filter_map(|path| files::glance(&path.with_extension("json"))).collect()
}

impl Presence {
    /// `None` if that host process has a courier already.
    pub fn take(store: &Store, host: &str, name: &str) -> Result<Option<Self>> {
        Ok(Lock::hold(lock_path(store, host, name))?.map(|lock| Self { lock, shown: None }))
    }

    pub fn is_in_place(&self) -> bool {
        self.lock.is_in_place()
    }

    pub fn show(&mut self, notice: Notice) -> Result<()> {
        if self.shown.as_ref() != Some(&notice) {
            files::put_json(&self.lock.path.with_extension("json"), &notice)?;
            self.shown = Some(notice);
        }
        Ok(())
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        if self.is_in_place() {
            let _ = files::remove(&self.lock.path.with_extension("json")).and(files::remove(&self.lock.path));
        }
    }
}
