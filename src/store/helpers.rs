//! Starts `delay` again on this store, as a process that is tied to no terminal and no directory.

use std::{
    env,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Command, Stdio},
};

use super::layout::{HOME_VARIABLE, Store};
use crate::{
    error::Result,
    sys::{executable, files, lock, process_limits},
    task::record::FORMAT,
};

const MAX_LOG_BYTES: u64 = 1024 * 1024;

impl Store {
    /// Held by the one watcher that is at work. One from before an upgrade can't read new tasks, so it doesn't count;
    /// leases keep the two out of each other's way.
    pub fn watcher_lock(&self) -> PathBuf {
        self.path(&format!("watcher-{FORMAT}.lock"))
    }

    pub fn is_watched(&self) -> bool {
        lock::is_held(&self.watcher_lock())
    }

    pub fn log_path(&self) -> PathBuf {
        self.path("watcher.log")
    }

    /// `delay ARGS`, with this process's environment.
    pub fn command(&self, args: &[&str]) -> Result<Command> {
        let mut command = Command::new(executable::this_build()?);
        command
            .arg0("delay")
            .args(args)
            .env(HOME_VARIABLE, self.root())
            .current_dir("/");
        command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(self.log());
        Ok(command)
    }

    /// Having no log is no reason not to start.
    fn log(&self) -> Stdio {
        let Ok(log) = files::open(&self.log_path()) else {
            return Stdio::null();
        };
        if log.metadata().is_ok_and(|log| log.len() > MAX_LOG_BYTES) {
            let _ = log.set_len(0);
        }
        log.into()
    }

    /// Like `command`, for a process that serves other shells too, and so takes nothing along that it does not need.
    pub fn helper(&self, args: &[&str]) -> Result<Command> {
        let mut command = self.command(args)?;
        let is_needed = |name: &str| {
            ["HOME", "PATH", "TZ"].contains(&name)
                || name.starts_with("LD_")
                || name.starts_with("FAKETIME")
        };
        let needed = env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_needed));
        command
            .env_clear()
            .envs(needed)
            .env(HOME_VARIABLE, self.root());
        process_limits::reset(&mut command);
        Ok(command)
    }
}
