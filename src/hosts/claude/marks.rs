//! The small files by which hooks, the courier and runners tell each other about a Claude Code process.
//!
//! They live beside Claude Code's settings, not in the store, so that losing the store can't lift a gate.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use nix::unistd::Pid;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    error::{Doing, Result},
    files,
    task::{Session, lifecycle::Landing},
    text,
    wait::{clock::DAY, platform},
};

pub fn folder(home: &Path) -> PathBuf {
    home.join("delay")
}

/// Written by a hook at a session's start and at each prompt: the proof that hooks run in that process.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Proof {
    pub pid: i32,
    pub started: Option<u64>,
    pub space: String,
    pub session: String,
    pub project: PathBuf,
    /// The store that its hooks use.
    pub store: PathBuf,
    pub prompt: Option<String>,
    /// The prompt with which the present stretch of work began, to which a pause belongs.
    pub run: Option<String>,
    /// The task for which it was started headless.
    pub task: Option<String>,
}

impl Proof {
    pub fn read(home: &Path, pid: i32) -> Option<Self> {
        files::glance::<Self>(&folder(home).join(format!("{pid}.proof"))).filter(Self::is_alive)
    }

    pub fn all(home: &Path) -> impl Iterator<Item = Self> {
        files::paths(&folder(home))
            .filter_map(move |path| Self::read(home, path.file_name()?.to_str()?.strip_suffix(".proof")?.parse().ok()?))
    }

    pub fn write(&self, home: &Path) -> Result<()> {
        files::put_json(&folder(home).join(format!("{}.proof", self.pid)), self)
    }

    fn is_alive(&self) -> bool {
        platform::process(Pid::from_raw(self.pid)).is_some_and(|process| process.started == self.started)
            && self.space == platform::process_space()
    }
}

/// Says which prompt of a session is a woken turn. `hooks/gate.sh` reads its first word.
#[derive(Debug, PartialEq)]
pub struct Marker {
    pub prompt: String,
    pub launch: String,
}

fn session_file(session: &Session, kind: &str) -> PathBuf {
    folder(&session.home).join(format!("{}.{kind}", session.id))
}

impl Marker {
    pub fn read(session: &Session) -> Result<Option<Self>> {
        let path = session_file(session, "turn");
        let parse = |bytes: Vec<u8>| {
            let line = String::from_utf8_lossy(&bytes);
            let (prompt, launch) = line
                .trim()
                .split_once(' ')
                .ok_or_else(|| files::damaged(&path, "it must name a prompt and a launch"))?;
            Ok(Self { prompt: prompt.into(), launch: launch.into() })
        };
        files::read(&path)?.map(parse).transpose()
    }

    pub fn write(&self, session: &Session) -> Result<()> {
        files::put(&session_file(session, "turn"), format!("{} {}\n", self.prompt, self.launch).as_bytes())
    }

    pub fn remove(session: &Session) -> Result<()> {
        files::remove(&session_file(session, "turn"))
    }
}

/// Notes how a woken turn means to end. Another hook may still send it back to work, which takes the note away.
pub fn note_stop(session: &Session, launch: &str, landing: Option<&Landing>) -> Result<()> {
    let path = session_file(session, "stop");
    landing.map_or_else(|| files::remove(&path), |landing| files::put_json(&path, &(launch, landing)))
}

pub fn noted_stop(session: &Session, launch: &str) -> Option<Landing> {
    files::glance::<(String, Landing)>(&session_file(session, "stop"))
        .filter(|(noted, _)| noted == launch)
        .map(|(_, landing)| landing)
}

/// Remembers a granted call, in case Claude Code moves it to the background.
pub fn note_granted(session: &Session, call_id: &str) -> Result<()> {
    let path = session_file(session, "calls");
    files::open(&path)?.write_all(format!("{call_id}\n").as_bytes()).at("write", &path)
}

pub fn mentions_granted(session: &Session, prompt: &str) -> Result<bool> {
    let calls = files::read(&session_file(session, "calls"))?.unwrap_or_default();
    Ok(String::from_utf8_lossy(&calls)
        .lines()
        .any(|call| prompt.contains(&format!("<tool-use-id>{call}</tool-use-id>"))))
}

/// What a hook tells the MCP server about one call, which the server can't know: its session goes stale on `/clear`.
#[derive(Serialize, Deserialize)]
pub struct Ticket {
    pub session: Session,
    pub dir: PathBuf,
    pub woken_by: Option<String>,
    /// The input that the user was asked about, or need not be.
    pub input: Value,
}

impl Ticket {
    fn path(home: &Path, call_id: &str) -> PathBuf {
        folder(home).join(format!("{}.ticket", text::digest(call_id)))
    }

    pub fn write(&self, call_id: &str) -> Result<()> {
        files::put_json(&Self::path(&self.session.home, call_id), self)
    }

    /// A ticket is good for one call.
    pub fn take(home: &Path, call_id: &str) -> Option<Self> {
        let path = Self::path(home, call_id);
        files::glance(&path).filter(|_| files::remove(&path).is_ok())
    }
}

/// Removes what sessions that are long gone left behind.
pub fn sweep(home: &Path) {
    let old: Vec<_> = files::paths(&folder(home)).filter(|path| files::is_older(path, DAY)).collect();
    let in_use: Vec<_> = Proof::all(home)
        .take_while(|_| !old.is_empty())
        .flat_map(|proof| [proof.pid.to_string(), proof.session])
        .collect();
    for path in old.iter().filter(|path| !in_use.iter().any(|name| path.file_stem() == Some(name.as_ref()))) {
        let _ = files::remove(path);
    }
}
