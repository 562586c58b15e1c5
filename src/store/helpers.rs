//! Starts `delay` again on this store, as a process that is tied to no terminal and no directory.

use std::{
    env,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Command, Stdio},
};

use super::{Store, records::HOME_VARIABLE};
use crate::{
    error::Result,
    sys::{files, lock, process_limits},
};

const MAX_LOG_BYTES: u64 = 1024 * 1024;

impl Store {
    /// Held by the one watcher that is at work.
    pub fn watcher_lock(&self) -> PathBuf {
        self.path("watcher.lock")
    }

    pub fn is_watched(&self) -> bool {
        lock::is_held(&self.watcher_lock())
    }

    pub fn log_path(&self) -> PathBuf {
        self.path("watcher.log")
    }

    /// `delay ARGS`, with this process's environment.
    pub fn command(&self, args: &[&str]) -> Result<Command> {
        let log = files::open(&self.log_path()).inspect(|log| {
            if log.metadata().is_ok_and(|log| log.len() > MAX_LOG_BYTES) {
                let _ = log.set_len(0);
            }
        });
        let mut command = Command::new(crate::sys::program::this_build()?);
        command
            .arg0("delay")
            .args(args)
            .env(HOME_VARIABLE, self.root())
            .current_dir("/");
        command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(log.map_or_else(|_| Stdio::null(), Stdio::from));
        Ok(command)
    }

    /// The same for a process that serves other shells too, and so takes nothing along that it does not need.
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
