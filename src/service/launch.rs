//! Starts `delay` again, as a runner or as a watcher that outlives its starter.

use std::{
    env, fs,
    os::unix::{fs::MetadataExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use crate::{
    error::{Doing, Result},
    files,
    task::{
        Store,
        lock::{self, Lock},
        store::HOME_VARIABLE,
    },
    wait::{child, platform},
};

pub const AUTOSTART_VARIABLE: &str = "DELAY_AUTOSTART";
const MAX_LOG_BYTES: u64 = 1024 * 1024;

/// Held by the one watcher that is at work.
pub fn watcher_lock(store: &Store) -> PathBuf {
    store.path("watcher.lock")
}

/// Held by a watcher that the user started. The other kinds make way for whoever holds it.
pub fn claim_lock(store: &Store) -> PathBuf {
    store.path("watcher.claim")
}

/// Has the watcher at work look at the claim, as it does after any change.
pub fn nudge(store: &Store) -> Result<()> {
    let path = store.path("watcher.nudge");
    files::put(&path, b"").and_then(|()| files::remove(&path))
}

pub fn log_path(store: &Store) -> PathBuf {
    store.path("watcher.log")
}

pub fn is_watched(store: &Store) -> bool {
    lock::is_held(&watcher_lock(store))
}

/// This very build, even after its file was replaced or deleted, where the system allows that.
fn own_program() -> Result<PathBuf> {
    let path = env::current_exe().doing("find this program")?;
    let inode = |path: &Path| fs::metadata(path).ok().map(|file| file.ino());
    Ok(platform::own_image().filter(|image| inode(image) != inode(&path)).unwrap_or(path))
}

/// `delay ARGS`, tied to no terminal and no directory.
pub fn command(store: &Store, args: &[&str]) -> Result<Command> {
    let log = files::open(&log_path(store)).inspect(|log| {
        if log.metadata().is_ok_and(|log| log.len() > MAX_LOG_BYTES) {
            let _ = log.set_len(0);
        }
    });
    let mut command = Command::new(own_program()?);
    command.arg0("delay").args(args).env(HOME_VARIABLE, store.root()).current_dir("/");
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log.map_or_else(|_| Stdio::null(), Stdio::from));
    Ok(command)
}

fn may_autostart() -> bool {
    !env::var(AUTOSTART_VARIABLE)
        .is_ok_and(|value| matches!(value.trim().to_lowercase().as_str(), "0" | "false" | "no" | "off"))
}

/// Starts a watcher if none runs and that is allowed. Returns whether one runs now.
pub fn ensure_watcher(store: &Store) -> Result<bool> {
    if is_watched(store) {
        return Ok(true);
    }
    if !may_autostart() {
        return Ok(false);
    }
    Lock::hold(watcher_lock(store))?.map_or(Ok(()), |lock| start_watcher(store, lock)).map(|()| true)
}

/// The watcher gets the lock as its stdin, so it counts as running from this instant, and only one is started.
fn start_watcher(store: &Store, lock: Lock) -> Result<()> {
    let mut command = command(store, &["watch", "--auto"])?;
    // Whatever else it held could be filled in for another caller's secret of the same name.
    let is_needed =
        |name: &str| ["HOME", "PATH", "TZ"].contains(&name) || name.starts_with("LD_") || name.starts_with("FAKETIME");
    let needed = env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_needed));
    command.env_clear().envs(needed).env(HOME_VARIABLE, store.root());
    child::disown(&mut command);
    command.stdin(lock.file).status().map(drop).doing("start a watcher")
}

/// Brings back a watcher that was killed while tasks are pending.
pub fn revive_watcher(store: &Store) -> Result<()> {
    if !is_watched(store) && may_autostart() && store.has_pending() {
        ensure_watcher(store)?;
    }
    Ok(())
}

/// Has a watcher of this build take the place of the one at work, which may be older than what was just installed.
/// The user's own `delay watch` stays.
pub fn renew_watcher(store: &Store) -> Result<()> {
    if !is_watched(store) || !may_autostart() {
        return Ok(());
    }
    let Some(claim) = Lock::hold(claim_lock(store))? else { return Ok(()) };
    nudge(store)?;
    let lock = Lock::wait(watcher_lock(store))?;
    drop(claim);
    start_watcher(store, lock)
}
