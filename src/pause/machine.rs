//! The pause state machine. Pure, and the same for every host.
//!
//! A pause belongs to one run of a session, so a host that dies, or a turn that is stopped, leaves no hold on the next.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{
    error::{Error, Kind, Result},
    text,
    time::clock::Time,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// The running step finishes, and the turn is held before the next model request.
    Safe,
    /// The running step is cancelled.
    Force,
}

impl FromStr for Mode {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        match text::pasted(word).to_lowercase().as_str() {
            "safe" | "wait" => Ok(Self::Safe),
            "force" | "stop" => Ok(Self::Force),
            _ => Err(Error::usage(format!(
                "{:?} is no pause mode; use safe (or wait), or force (or stop)",
                text::head(word, 40)
            ))),
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What a live session is doing, as its host tells it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Activity {
    /// Names the present stretch of work, or the last one. A forced stop does not end it.
    pub run: String,
    /// The agent, or one of its subagents, is at work.
    pub busy: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Pausing,
    Paused,
    /// After a forced stop, until the host has sent the continuation.
    Resuming,
    /// The turn ended before a pause point. Holds nothing.
    Missed,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    pub run: String,
    pub mode: Mode,
    pub stage: Stage,
    /// When the agent came to a halt.
    pub since: Option<Time>,
    /// When it resumes by itself.
    pub until: Option<Time>,
}

/// What came of a forced stop.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    Cancelled,
    /// Only a subagent in the background is at work. Cancelling would end it for good, so it is held as in a safe pause.
    Unstoppable,
    Nothing,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Input {
    /// Nothing but the passing of time, and whatever the session has done.
    Look,
    Ask {
        mode: Mode,
        until: Option<Time>,
    },
    Resume,
    /// The agent is about to call the model.
    Boundary,
    /// The host tried a forced stop.
    Forced(Stop),
    /// The host sent the continuation.
    Continued,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Idle,
    Running,
    Pausing,
    Paused,
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

pub fn phase(pause: Option<&Pause>, activity: &Activity) -> Phase {
    match pause.map(|pause| pause.stage) {
        Some(Stage::Pausing) => Phase::Pausing,
        Some(Stage::Paused) => Phase::Paused,
        Some(Stage::Resuming) => Phase::Running,
        _ if activity.busy => Phase::Running,
        _ => Phase::Idle,
    }
}

impl Pause {
    pub fn holds(&self) -> bool {
        self.stage != Stage::Missed
    }

    fn at(self, stage: Stage) -> Self {
        Self { stage, ..self }
    }

    fn halted(self, now: Time) -> Self {
        Self {
            since: self.since.or(Some(now)),
            ..self.at(Stage::Paused)
        }
    }

    fn resumed(self) -> Option<Self> {
        (self.mode == Mode::Force).then(|| self.at(Stage::Resuming))
    }

    /// What is left of it, given what the session does now.
    pub fn current(self, activity: &Activity, now: Time) -> Option<Self> {
        let run_is_over = self.run != activity.run || (self.mode == Mode::Safe && !activity.busy);
        match self.stage {
            Stage::Missed => (!activity.busy).then_some(self),
            Stage::Pausing if run_is_over && !activity.busy => Some(self.at(Stage::Missed)),
            _ if run_is_over => None,
            _ if self.until.is_some_and(|until| now >= until) => self.resumed(),
            _ => Some(self),
        }
    }
}

pub fn next(
    pause: Option<Pause>,
    activity: &Activity,
    input: Input,
    now: Time,
) -> Result<Option<Pause>> {
    use Stage::{Missed, Paused, Pausing, Resuming};
    let pause = pause.and_then(|pause| pause.current(activity, now));
    let state = pause.as_ref().map(|pause| (pause.mode, pause.stage));
    Ok(match (input, state) {
        (Input::Ask { .. }, None | Some((_, Missed))) if !activity.busy => {
            return Err(Error::new(
                Kind::Idle,
                "the agent is idle, so there is nothing to pause",
            ));
        }
        (Input::Ask { mode, until }, None | Some((_, Missed))) => Some(Pause {
            run: activity.run.clone(),
            mode,
            stage: Pausing,
            since: None,
            until,
        }),
        (Input::Ask { .. }, Some((_, Resuming))) => {
            return Err(Error::new(
                Kind::Resuming,
                "the agent is just resuming; try again",
            ));
        }
        (
            Input::Ask {
                mode: Mode::Force,
                until,
            },
            Some((Mode::Safe, _)),
        ) => pause.map(|pause| Pause {
            mode: Mode::Force,
            until,
            ..pause.at(Pausing)
        }),
        (Input::Ask { until, .. }, Some(_)) => pause.map(|pause| Pause { until, ..pause }),
        (Input::Resume, Some((_, Pausing | Paused | Resuming))) => pause.and_then(Pause::resumed),
        (Input::Resume, Some((_, Missed))) => {
            return Err(Error::new(
                Kind::NotPaused,
                "the agent is not paused: its turn ended, and no pause point was reached",
            ));
        }
        (Input::Resume, None) => {
            return Err(Error::new(Kind::NotPaused, "the agent is not paused"));
        }
        (Input::Boundary, Some((Mode::Safe, Pausing))) => pause.map(|pause| pause.halted(now)),
        (Input::Forced(stop), Some((Mode::Force, Pausing))) => pause.map(|pause| match stop {
            Stop::Cancelled => pause.halted(now),
            Stop::Unstoppable => Pause {
                mode: Mode::Safe,
                ..pause
            },
            Stop::Nothing => pause.at(Missed),
        }),
        (Input::Continued, Some((_, Resuming))) => None,
        _ => pause,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Time = Time::UNIX_EPOCH;
    const SAFE: Input = Input::Ask {
        mode: Mode::Safe,
        until: None,
    };
    const FORCE: Input = Input::Ask {
        mode: Mode::Force,
        until: None,
    };

    fn after(steps: &[(&str, bool, Input)]) -> Result<Option<(Mode, Stage)>> {
        let step = |pause, &(run, busy, input): &(&str, bool, Input)| {
            next(
                pause,
                &Activity {
                    run: run.into(),
                    busy,
                },
                input,
                NOW,
            )
        };
        Ok(steps
            .iter()
            .try_fold(None, step)?
            .map(|pause| (pause.mode, pause.stage)))
    }

    #[test]
    fn a_safe_pause_waits_for_a_boundary_and_ends_on_resume() {
        assert_eq!(
            after(&[("a", true, SAFE)]).unwrap(),
            Some((Mode::Safe, Stage::Pausing))
        );
        assert_eq!(
            after(&[("a", true, SAFE), ("a", true, Input::Boundary)]).unwrap(),
            Some((Mode::Safe, Stage::Paused))
        );
        assert_eq!(
            after(&[
                ("a", true, SAFE),
                ("a", true, Input::Boundary),
                ("a", true, Input::Resume)
            ])
            .unwrap(),
            None
        );
    }

    #[test]
    fn force_escalates_and_is_never_softened() {
        let stopped = ("a", false, Input::Forced(Stop::Cancelled));
        let steps = [
            ("a", true, SAFE),
            ("a", true, Input::Boundary),
            ("a", true, FORCE),
            stopped,
            ("a", false, SAFE),
        ];
        assert_eq!(after(&steps).unwrap(), Some((Mode::Force, Stage::Paused)));
        assert_eq!(
            after(&[("a", true, FORCE), stopped, ("a", false, Input::Resume)]).unwrap(),
            Some((Mode::Force, Stage::Resuming))
        );
    }

    #[test]
    fn what_cannot_be_stopped_is_held_and_needs_no_continuation() {
        let forced = [
            ("a", true, FORCE),
            ("a", true, Input::Forced(Stop::Unstoppable)),
        ];
        assert_eq!(after(&forced).unwrap(), Some((Mode::Safe, Stage::Pausing)));
        assert_eq!(
            after(&[&forced[..], &[("a", true, Input::Resume)]].concat()).unwrap(),
            None
        );
    }

    #[test]
    fn a_pause_never_outlives_its_run() {
        assert_eq!(
            after(&[("a", true, SAFE), ("a", false, Input::Look)]).unwrap(),
            Some((Mode::Safe, Stage::Missed))
        );
        assert_eq!(
            after(&[("a", true, SAFE), ("b", true, Input::Boundary)]).unwrap(),
            None
        );
        assert_eq!(
            after(&[
                ("a", true, FORCE),
                ("a", false, Input::Forced(Stop::Cancelled)),
                ("b", false, Input::Look)
            ])
            .unwrap(),
            None
        );
    }

    #[test]
    fn pausing_an_idle_agent_and_resuming_a_running_one_are_refused() {
        assert_eq!(after(&[("a", false, SAFE)]).unwrap_err().kind, Kind::Idle);
        assert_eq!(
            after(&[("a", true, Input::Resume)]).unwrap_err().kind,
            Kind::NotPaused
        );
    }
}
