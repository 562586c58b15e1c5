//! Pause, resume and status for one live session, as a terminal, a slash command and the button all ask for them.

use std::{fmt, str::FromStr, time::Duration};

use serde::Serialize;

use super::{
    hold, machine,
    machine::{Input, Mode, Pause, Phase, Stage},
};
use crate::{
    error::{Error, Kind, Result, refuse_if},
    hosts::{LiveSession, named},
    store::Store,
    text,
    time::clock,
    wait::request::WaitKind,
};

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
pub struct Status {
    pub host: String,
    pub session: String,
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

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mode = self
            .mode
            .map(|mode| format!("mode {mode}, "))
            .unwrap_or_default();
        write!(
            f,
            "{} ({mode}default mode {}): {}",
            self.phase, self.default_mode, self.message
        )
    }
}

fn words(pause: Option<&Pause>, busy: bool) -> String {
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
        None if busy => "the agent is at work",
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

pub fn act(
    store: &Store,
    live: &LiveSession,
    verb: Verb,
    length: Option<Duration>,
) -> Result<Status> {
    let (
        LiveSession {
            session, activity, ..
        },
        host,
    ) = (live, named(&live.session.host)?);
    refuse_if(
        length.is_some() && !matches!(verb, Verb::Pause(_)),
        "--for needs a pause to end",
    )?;
    refuse_if(
        length.is_some_and(|length| length.is_zero() || length > WaitKind::Stored.ceiling()),
        "--for must be more than 0, and at most 366 days",
    )?;
    let setting = host.default_mode(&session.home);
    let default_mode = *setting.as_ref().unwrap_or(&Mode::Safe);
    let pause = match verb {
        Verb::Status => hold::read(store, session, activity),
        Verb::Resume => hold::apply(store, session, activity, Input::Resume)?,
        Verb::Pause(mode) => {
            let mode = mode.unwrap_or(default_mode);
            if let Some(why) = host.pause_refusal(store, session) {
                return Err(Error::new(Kind::CannotPause, why));
            }
            hold::apply(
                store,
                session,
                activity,
                Input::Ask {
                    mode,
                    until: length.map(|length| clock::now() + length),
                },
            )?
        }
    };
    let held = pause.as_ref().filter(|pause| pause.holds());
    Ok(Status {
        host: session.host.clone(),
        session: session.id.clone(),
        phase: machine::phase(pause.as_ref(), activity),
        mode: held.map(|pause| pause.mode),
        default_mode,
        until: held.and_then(|pause| pause.until).map(clock::stamp),
        missed: pause.is_some() && held.is_none(),
        message: words(pause.as_ref(), activity.busy),
        warning: setting
            .err()
            .map(|error| format!("{error}; using the safe mode")),
    })
}
