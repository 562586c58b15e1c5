//! Which Claude Code processes run, and which session each has open, from the list that they keep for other programs.

use std::{
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
};

use nix::unistd::Pid;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    error::if_found,
    sys::{files, platform},
    task::Session,
};

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Client {
    pub pid: i32,
    pub session_id: String,
    pub cwd: PathBuf,
    messaging_socket_path: Option<PathBuf>,
    #[serde(default)]
    proc_start: Value,
    status: Option<String>,
    #[serde(default)]
    spare: bool,
    parked_job_id: Option<String>,
}

impl Client {
    /// A killed client leaves its file behind, and its id may since be another process's.
    fn is_alive(&self) -> bool {
        let started = self
            .proc_start
            .as_u64()
            .or_else(|| self.proc_start.as_str()?.parse().ok());
        let is_same = |process: platform::Process| {
            process
                .started
                .zip(started)
                .is_none_or(|(actual, noted)| actual == noted)
        };
        // One in a container has an id that means nothing here, but may share the socket.
        let answers = || {
            self.messaging_socket_path
                .as_ref()
                .is_some_and(|socket| UnixStream::connect(socket).is_ok())
        };
        platform::process(Pid::from_raw(self.pid)).is_some_and(is_same) || answers()
    }

    /// With a command in the background, an idle session is listed as "shell".
    pub fn is_idle(&self) -> bool {
        matches!(self.status.as_deref(), Some("idle" | "shell"))
    }

    /// It has no conversation: it was started ahead of need, or its own has moved on.
    pub fn is_vacant(&self) -> bool {
        self.spare || self.parked_job_id.is_some()
    }
}

/// The running clients of one folder of settings.
#[derive(Default)]
pub struct Registry {
    pub clients: Vec<Client>,
    /// What could not be read, though it may be about a running process: the one given, where that is known.
    unreadable: Vec<(PathBuf, Option<i32>)>,
}

pub enum Use {
    Closed,
    Open,
    /// This file may or may not say that it is open.
    Unknown(PathBuf),
}

impl Registry {
    pub fn read(home: &Path) -> Self {
        let folder = home.join("sessions");
        let mut registry = Self::default();
        if if_found(folder.read_dir()).is_err() {
            registry.unreadable.push((folder.clone(), None));
        }
        for path in files::paths(&folder) {
            let Some(pid) = pid_in(&path) else { continue };
            match files::read_json::<Client>(&path) {
                Ok(client) => registry.clients.extend(client.filter(Client::is_alive)),
                Err(_) if platform::process(Pid::from_raw(pid)).is_some() => {
                    registry.unreadable.push((path, Some(pid)))
                }
                Err(_) => {}
            }
        }
        registry
    }

    /// `known` are the processes that have said themselves which session they have open.
    pub fn use_of(&self, session: &Session, known: &[i32]) -> Use {
        if self
            .clients
            .iter()
            .any(|client| client.session_id == session.id.as_str())
        {
            return Use::Open;
        }
        let doubt = self
            .unreadable
            .iter()
            .find(|(_, pid)| pid.is_none_or(|pid| !known.contains(&pid)));
        doubt.map_or(Use::Closed, |(path, _)| Use::Unknown(path.clone()))
    }
}

fn pid_in(path: &Path) -> Option<i32> {
    path.file_name()?
        .to_str()?
        .strip_suffix(".json")?
        .parse()
        .ok()
}
