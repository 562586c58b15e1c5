//! Starts a watcher that outlives its starter.

use std::{env, path::PathBuf};

use crate::{
    error::{IoContext, Result},
    store::Store,
    sys::{detach, files, lock::Lock, process_limits::ProcessLimits},
    task::record::FORMAT,
};

pub const AUTOSTART_VARIABLE: &str = "DELAY_AUTOSTART";

/// Held by a watcher that the user started. The other kinds make way for whoever holds it.
pub fn priority_lock(store: &Store) -> PathBuf {
    store.path(&format!("watcher-{FORMAT}.claim"))
}

/// Has the watcher at work look at the priority, as it does after any change.
pub fn nudge(store: &Store) -> Result<()> {
    let path = store.path("watcher.nudge");
    files::put(&path, b"")?;
    files::remove(&path)
}

/// Says what the watcher is allowed, as this process is about to be it or to start it.
pub fn publish_limits(store: &Store) -> Result<()> {
    files::put_json(&store.watcher_limits(), &ProcessLimits::current())
}

fn may_autostart() -> bool {
    !env::var(AUTOSTART_VARIABLE).is_ok_and(|value| {
        matches!(
            value.trim().to_lowercase().as_str(),
            "0" | "false" | "no" | "off"
        )
    })
}

/// Starts a watcher if none runs and that is allowed. Returns whether one runs now.
pub fn ensure_watcher(store: &Store) -> Result<bool> {
    if store.is_watched() {
        return Ok(true);
    }
    if !may_autostart() {
        return Ok(false);
    }
    if let Some(lock) = Lock::hold(store.watcher_lock())? {
        start_watcher(store, lock)?;
    }
    Ok(true)
}

/// The watcher gets the lock as its stdin, so it counts as running from this instant, and only one is started.
fn start_watcher(store: &Store, lock: Lock) -> Result<()> {
    publish_limits(store)?;
    let mut command = store.helper(&["watch", "--auto"])?;
    detach::from_parent(&mut command);
    command.stdin(lock.file).status().doing("start a watcher")?;
    Ok(())
}

/// Brings back a watcher that was killed while tasks are pending.
pub fn revive_watcher(store: &Store) -> Result<()> {
    if !store.is_watched() && may_autostart() && store.has_pending() {
        ensure_watcher(store)?;
    }
    Ok(())
}

/// Has a watcher of this build take the place of the one at work, which may be older than what was just installed.
/// The user's own `delay watch` stays.
pub fn renew_watcher(store: &Store) -> Result<()> {
    if !store.is_watched() || !may_autostart() {
        return Ok(());
    }
    let Some(priority) = Lock::hold(priority_lock(store))? else {
        return Ok(());
    };
    nudge(store)?;
    let lock = Lock::wait(store.watcher_lock())?;
    drop(priority);
    start_watcher(store, lock)
}
