//! Pause, resume and status for one live session, as a terminal, a slash command and the button all ask for them.

use std::{fmt, path::Path, str::FromStr, time::Duration};

use serde::Serialize;

use super::{
    hold, machine,
    machine::{Activity, Input, Mode, Pause, Phase, Stage},
};
use crate::{
    error::{Error, Kind, Result, refuse_if},
    store::Store,
    task::{Session, SessionId},
    text,
    time::clock,
    wait::kind::WaitKind,
};

/// What a host has to say about pausing, beyond what its plugin does.
pub trait Pausing: Sync {
    /// Why that session can't be paused, if it can't.
    fn refusal(&self, _store: &Store, _session: &Session) -> Option<String> {
        None
    }

    fn default_mode(&self, _home: &Path) -> Result<Mode> {
        Ok(Mode::Safe)
    }

    fn set_default_mode(&self, _home: &Path, _mode: Mode) -> Result<()> {
        Err(Error::usage("this host has no setting for the pause mode"))
    }
}

/// A live session, as the commands need it.
pub struct Agent<'a> {
    pub session: &'a Session,
    pub activity: &'a Activity,
    /// `None` if its host can't pause.
    pub pausing: Option<&'a dyn Pausing>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Verb {
    /// In this mode, or else the default one.
    Pause(Option<Mode>),
    Resume,
    Status,
}

impl FromStr for Verb {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        let unknown = |_| {
            Error::usage(format!(
                "{:?} is not one of safe (or wait), force (or stop), status and resume",
                text::head(word.trim(), 40)
            ))
        };
        Ok(match text::pasted(word).to_lowercase().as_str() {
            "" => Self::Pause(None),
            "resume" => Self::Resume,
            "status" => Self::Status,
            mode => Self::Pause(Some(mode.parse().map_err(unknown)?)),
        })
    }
}

#[derive(Debug, Serialize)]
pub struct PauseReport {
    pub host: String,
    pub session: SessionId,
    pub phase: Phase,
    pub mode: Option<Mode>,
    pub default_mode: Mode,
    /// When it resumes by itself.
    pub until: Option<String>,
    /// The last pause came to nothing, since the turn ended first.
    pub missed: bool,
    pub message: String,
    /// What is wrong with the settings file.
    pub warning: Option<String>,
}

impl fmt::Display for PauseReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (", self.phase)?;
        if let Some(mode) = self.mode {
            write!(f, "mode {mode}, ")?;
        }
        write!(f, "default mode {}): {}", self.default_mode, self.message)
    }
}

fn words(pause: Option<&Pause>, activity: &Activity) -> String {
    let words = match pause.map(|pause| (pause.mode, pause.stage)) {
        Some((Mode::Safe, Stage::Pausing)) => {
            "the running step will finish, and the turn is then held"
        }
        Some((Mode::Force, Stage::Pausing)) => "the running step is being cancelled",
        Some((Mode::Safe, Stage::Paused)) => "the turn is held before its next model request",
        Some((Mode::Force, Stage::Paused)) => {
            "the step was cancelled; resuming sends one continuation message"
        }
        Some((_, Stage::Resuming)) => "a continuation message is on its way",
        Some((_, Stage::Missed)) => "the turn ended first, so no pause point was reached",
        None if activity.busy => "the agent is at work",
        None => "nothing is running",
    };
    match pause
        .filter(|pause| matches!(pause.stage, Stage::Pausing | Stage::Paused))
        .and_then(|pause| pause.until)
    {
        Some(until) => format!(
            "{words}; it resumes by itself {}",
            clock::relative(until, clock::now())
        ),
        None => words.into(),
    }
}

/// What a host shows while a pause is pending or holds.
pub fn banner(pause: &Pause) -> Option<String> {
    let phase = match pause.stage {
        Stage::Pausing => Phase::Pausing,
        Stage::Paused => Phase::Paused,
        Stage::Resuming | Stage::Missed => return None,
    };
    Some(match pause.until {
        Some(until) => format!("{phase} until {}", clock::local(until)),
        None => phase.to_string(),
    })
}

/// The host's default mode, and what is wrong with its setting if that had to be passed over.
pub fn default_mode(pausing: Option<&dyn Pausing>, home: &Path) -> (Mode, Option<Error>) {
    match pausing.map(|pausing| pausing.default_mode(home)) {
        Some(Ok(mode)) => (mode, None),
        Some(Err(error)) => (Mode::Safe, Some(error)),
        None => (Mode::Safe, None),
    }
}

pub fn act(
    store: &Store,
    agent: &Agent<'_>,
    verb: Verb,
    length: Option<Duration>,
) -> Result<PauseReport> {
    let Agent {
        session,
        activity,
        pausing,
    } = *agent;
    refuse_if(
        length.is_some() && !matches!(verb, Verb::Pause(_)),
        "--for needs a pause to end",
    )?;
    refuse_if(
        length.is_some_and(|length| length.is_zero() || length > WaitKind::Stored.ceiling()),
        "--for must be more than 0, and at most 366 days",
    )?;
    let (default_mode, fault) = default_mode(pausing, &session.home);
    let pause = match verb {
        Verb::Status => hold::read(store, session, activity),
        Verb::Resume => hold::apply(store, session, activity, Input::Resume)?,
        Verb::Pause(mode) => {
            let refusal = match pausing {
                Some(pausing) => pausing.refusal(store, session),
                None => Some("its host can't be paused".into()),
            };
            if let Some(why) = refusal {
                return Err(Error::new(Kind::CannotPause, why));
            }
            let until = length.map(|length| clock::now() + length);
            hold::apply(
                store,
                session,
                activity,
                Input::Ask {
                    mode: mode.unwrap_or(default_mode),
                    until,
                },
            )?
        }
    };
    let held = pause.as_ref().filter(|pause| pause.holds());
    Ok(PauseReport {
        host: session.host.clone(),
        session: session.id.clone(),
        phase: machine::phase(pause.as_ref(), activity),
        mode: held.map(|pause| pause.mode),
        default_mode,
        until: held.and_then(|pause| pause.until).map(clock::stamp),
        missed: pause.is_some() && held.is_none(),
        message: words(pause.as_ref(), activity),
        warning: fault.map(|error| format!("{error}; using the safe mode")),
    })
}
