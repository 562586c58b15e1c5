//! Which Claude Code processes run, and which session each has open, from the files that they keep.

use std::{
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
};

use nix::unistd::Pid;
use serde::Deserialize;
use serde_json::Value;

use super::{
    NAME,
    marks::{Marker, Proof},
};
use crate::{
    agent::pause::Activity,
    files,
    hosts::Live,
    task::Session,
    wait::{
        clock::{self, Time},
        platform,
    },
};

const START_UP_MILLIS: i64 = 15_000;

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Client {
    pub pid: i32,
    pub session_id: String,
    pub cwd: PathBuf,
    pub messaging_socket_path: Option<PathBuf>,
    proc_start: Value,
    status: Option<String>,
    status_updated_at: Option<i64>,
    started_at: Option<i64>,
    #[serde(skip)]
    pub home: PathBuf,
}

impl Client {
    /// A killed client leaves its file behind, and its id may since be another process's.
    fn is_alive(&self) -> bool {
        let started = self.proc_start.as_u64().or_else(|| self.proc_start.as_str()?.parse().ok());
        let is_same =
            |process: platform::Process| process.started.zip(started).is_none_or(|(actual, noted)| actual == noted);
        // One in a container has an id that means nothing here, but may share the socket.
        let answers = || self.messaging_socket_path.as_ref().is_some_and(|socket| UnixStream::connect(socket).is_ok());
        platform::process(Pid::from_raw(self.pid)).is_some_and(is_same) || answers()
    }

    /// With a command in the background, an idle session is listed as "shell".
    pub fn is_idle(&self) -> bool {
        matches!(self.status.as_deref(), Some("idle" | "shell"))
    }

    /// Whether it may not have started its MCP servers yet.
    pub fn is_starting(&self) -> bool {
        self.started_at
            .is_some_and(|started| (0..START_UP_MILLIS).contains(&(clock::now().timestamp_millis() - started)))
    }

    pub fn shows_dialog(&self) -> bool {
        self.status.as_deref() == Some("waiting")
    }

    /// Whether it has been at work, with no break, since before `time`.
    pub fn is_busy_since(&self, time: Time) -> bool {
        !self.is_idle() && self.status_updated_at.is_some_and(|changed| changed < time.timestamp_millis())
    }

    /// The launch whose woken turn is running in it.
    pub fn woken_turn(&self) -> Option<String> {
        let marker = Marker::read(&self.live()?.session).ok()??;
        (!self.is_idle() && self.proof()?.prompt == Some(marker.prompt)).then_some(marker.launch)
    }

    pub fn proof(&self) -> Option<Proof> {
        Proof::read(&self.home, self.pid).filter(|proof| proof.session == self.session_id)
    }

    pub fn live(&self) -> Option<Live> {
        let run = self.proof().and_then(|proof| proof.run).unwrap_or_default();
        let activity = Activity { run: format!("{}/{run}", self.pid), busy: !self.is_idle() };
        Some(Live {
            session: Session::new(NAME, &self.session_id, self.home.clone()).ok()?,
            dir: self.cwd.clone(),
            activity,
        })
    }
}

pub fn client(home: &Path, pid: i32) -> Option<Client> {
    let listed = files::glance::<Client>(&home.join(format!("sessions/{pid}.json"))).filter(Client::is_alive);
    // Its hooks run before it lists itself, and while it rewrites that file.
    let starting = || {
        Proof::read(home, pid).map(|proof| Client {
            pid,
            session_id: proof.session,
            cwd: proof.project,
            ..Client::default()
        })
    };
    listed.or_else(starting).map(|client| Client { home: home.into(), ..client })
}

pub fn clients(home: &Path) -> Vec<Client> {
    let listed = files::paths(&home.join("sessions"))
        .filter_map(|path| path.file_name()?.to_str()?.strip_suffix(".json")?.parse().ok());
    let pids: std::collections::BTreeSet<i32> = listed.chain(Proof::all(home).map(|proof| proof.pid)).collect();
    pids.into_iter().filter_map(|pid| client(home, pid)).collect()
}

/// `None` proves that the session is closed.
pub fn client_of(session: &Session) -> Option<Client> {
    clients(&session.home).into_iter().find(|client| client.session_id == session.id)
}
