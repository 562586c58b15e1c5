//! Everything that a courier and a plugin say to each other.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    agent::{
        conclusions::Missed,
        gate::Decision,
        tools::{
            approval::{Consent, Question},
            caller::Reply,
        },
        turn::{Audience, Claim},
        waits::Waits,
    },
    hosts::{failure, transport::AttemptStatus},
    pause::{commands::PauseReport, machine::Mode},
    task::{AttemptId, SessionId, attempt::AttemptResult},
    time::clock::Time,
};

/// What a courier asks of its plugin, each with what it gets back.
#[derive(Serialize)]
#[serde(tag = "method", content = "params", rename_all = "camelCase")]
pub enum ToPlugin<'a> {
    /// Before each wake: null, or why none can be sent just now.
    Open { session: &'a SessionId },
    /// Starts a turn with `line`: null once that is queued, or an `AttemptEnd`.
    Wake {
        session: &'a SessionId,
        attempt: AttemptId,
        line: String,
    },
    /// How an attempt stands: an `AttemptReport`.
    AttemptStatus {
        session: &'a SessionId,
        attempt: AttemptId,
    },
    Withdraw {
        session: &'a SessionId,
        attempt: AttemptId,
    },
    /// Cancels the running step. A `Stop`.
    Force { session: &'a SessionId },
    GoOn {
        session: &'a SessionId,
        text: &'a str,
    },
    /// Whether the host's own rules let the agent read this file unasked.
    MayRead { path: &'a str },
    /// No answer. A plugin looks for its session's file there first, so an agent that nobody pauses pays nothing.
    Pauses { folder: &'a str },
    /// No answer. Some task has changed, so `Waits` may have a new answer.
    Changed {},
    /// No answer. How a session's pause stands.
    Status {
        session: &'a SessionId,
        text: Option<&'a str>,
    },
}

/// What a plugin asks of its courier. `dir` is always the host's current directory.
#[derive(Deserialize)]
#[serde(tag = "method", content = "params", rename_all = "camelCase")]
pub enum ToCourier {
    /// No answer. All the sessions that it has open.
    Sessions(Vec<SessionReport>),
    /// A conversation has come from another session id.
    Arrived(SessionReport),
    /// Before the model sees a wake.
    Claim {
        session: SessionId,
        attempt: AttemptId,
        #[serde(default)]
        audience: Audience,
    },
    /// Before each call of a limited turn.
    Gate(ToolCall),
    /// A call that the gate let through, but that the host would only run after asking.
    NeededApproval {
        attempt: AttemptId,
        tool: String,
        #[serde(default)]
        input: Value,
    },
    /// The wake's own turn has ended.
    Ended {
        attempt: AttemptId,
        end: AttemptEnd,
    },
    /// Something other than the user has started a turn after that.
    Continued {
        attempt: AttemptId,
        cause: String,
    },
    /// Whether the host may take a wake up again by itself after a usage limit.
    MayContinue {
        attempt: AttemptId,
    },
    /// What became of these attempts, whose end the conversation has not seen.
    Missed {
        session: SessionId,
        attempts: Vec<AttemptId>,
    },
    /// A call of one of `delay`'s own tools.
    Tool(OwnToolCall),
    /// A call of `delay_wait`, which blocks for at most so many seconds. The wait belongs to the turn of `owner`.
    Wait {
        #[serde(flatten)]
        call: OwnToolCall,
        owner: String,
        seconds: f64,
    },
    /// No answer. That turn has ended.
    StopWaits {
        owner: String,
    },
    /// What to show of a session's pending tasks.
    Waits {
        session: SessionId,
    },
    /// Null, or a line on what happened in that project while the user was away.
    News {
        dir: PathBuf,
    },
    /// A turn has failed for the lack of a model. `attempt` is there if the turn was limited.
    Stalled {
        session: SessionId,
        dir: PathBuf,
        attempt: Option<AttemptId>,
        end: AttemptEnd,
    },
    /// No answer. The model has replied in the session.
    Replied {
        session: SessionId,
    },
    Search {
        dir: PathBuf,
        #[serde(default)]
        input: Value,
    },
    /// Before a model request of a paused session. The answer comes when it may go on.
    Boundary {
        session: SessionId,
    },
    /// What the user typed after `/pause`.
    Pause {
        #[serde(flatten)]
        session: SessionReport,
        word: String,
    },
    /// Sets the default pause mode, unless `word` is empty, and gives it.
    Setting {
        word: String,
    },
    Slash(SlashCommand),
}

#[derive(Deserialize)]
pub struct SessionReport {
    /// Not parsed yet, so that one bad id doesn't spoil a whole list.
    pub session: String,
    #[serde(default)]
    pub dir: PathBuf,
    #[serde(default)]
    pub run: String,
    #[serde(default)]
    pub busy: bool,
}

/// What follows `/delay`.
#[derive(Deserialize)]
pub struct SlashCommand {
    pub session: SessionId,
    pub dir: PathBuf,
    pub line: String,
    /// The user provably typed it. Otherwise it can do no more than the agent's own shell.
    #[serde(default)]
    pub typed: bool,
    /// The user's time zone, where that may not be the host's.
    pub zone: Option<String>,
}

#[derive(Deserialize)]
pub struct ToolCall {
    pub attempt: AttemptId,
    /// The turn is not the wake's own.
    #[serde(default)]
    pub continued: bool,
    pub dir: PathBuf,
    pub tool: String,
    #[serde(default)]
    pub input: Value,
}

#[derive(Deserialize)]
pub struct OwnToolCall {
    pub session: SessionId,
    /// Only in a limited turn.
    pub attempt: Option<AttemptId>,
    pub dir: PathBuf,
    pub tool: String,
    #[serde(default)]
    pub input: Value,
    #[serde(flatten)]
    pub consent: Consent,
}

#[derive(Deserialize)]
#[serde(tag = "end", rename_all = "snake_case")]
pub enum AttemptEnd {
    Completed {
        text: String,
    },
    Stopped {
        text: String,
    },
    Lost {
        text: String,
    },
    Deleted,
    /// `reset` is a Unix time in milliseconds.
    ModelError {
        text: String,
        status: Option<u64>,
        reset: Option<f64>,
    },
    NoLogin {
        text: String,
    },
    Transient {
        text: String,
    },
    Permanent {
        text: String,
    },
}

impl AttemptEnd {
    /// Whether the service has refused to go on, whether or not it said until when.
    pub fn is_refusal_to_serve(&self) -> bool {
        matches!(
            self,
            Self::ModelError {
                status: Some(402 | 429),
                ..
            }
        )
    }
}

impl From<AttemptEnd> for AttemptResult {
    fn from(end: AttemptEnd) -> Self {
        match end {
            AttemptEnd::Completed { text } => Self::Completed(text),
            AttemptEnd::Stopped { text } => Self::Stopped(text),
            AttemptEnd::Lost { text } => Self::Lost(text),
            AttemptEnd::Deleted => Self::Deleted,
            AttemptEnd::ModelError {
                text,
                status,
                reset,
            } => {
                let reset = reset.and_then(|reset| Time::from_unix_millis(reset as i64));
                failure::of_model_request(status, &text, reset)
            }
            AttemptEnd::NoLogin { text } => failure::no_login(&text),
            AttemptEnd::Transient { text } => Self::Transient(text),
            AttemptEnd::Permanent { text } => Self::Permanent(text),
        }
    }
}

#[derive(Deserialize)]
#[serde(tag = "stage", rename_all = "snake_case")]
pub enum AttemptReport {
    Queued,
    Running,
    Ended(AttemptEnd),
}

impl From<AttemptReport> for AttemptStatus {
    fn from(stage: AttemptReport) -> Self {
        match stage {
            AttemptReport::Queued => Self::Queued,
            AttemptReport::Running => Self::Running,
            AttemptReport::Ended(end) => Self::Ended(end.into()),
        }
    }
}

/// What a courier answers.
#[derive(Serialize)]
#[serde(untagged)]
pub enum FromCourier {
    Nothing,
    Flag(bool),
    Claim(Claim),
    Missed(Missed),
    Gate {
        allowed: bool,
        /// The grant answers the host's permission prompt.
        granted: bool,
        reason: Option<String>,
        /// The call is the host's to decide, as in the user's own turn.
        open: bool,
        /// The turn should be stopped.
        stop: bool,
    },
    Text {
        text: String,
    },
    Question(Question),
    Waits(Waits),
    News(Option<String>),
    Pause {
        #[serde(flatten)]
        report: PauseReport,
        text: String,
    },
    Setting {
        mode: Mode,
        #[serde(skip_serializing_if = "Option::is_none")]
        warning: Option<String>,
    },
    Slash {
        ok: bool,
        text: String,
    },
}

impl From<Reply> for FromCourier {
    fn from(reply: Reply) -> Self {
        match reply {
            Reply::Text(text) | Reply::Added { text, .. } => Self::Text { text },
            Reply::Ask(question) => Self::Question(question),
        }
    }
}

impl From<Decision> for FromCourier {
    fn from(decision: Decision) -> Self {
        let granted = decision == Decision::Granted;
        let open = decision == Decision::Open;
        let stop = matches!(decision, Decision::Over(_));
        let reason = match decision {
            Decision::Free | Decision::Granted | Decision::Open => None,
            Decision::Denied(reason) | Decision::Over(reason) => Some(reason),
        };
        Self::Gate {
            allowed: reason.is_none(),
            granted,
            open,
            reason,
            stop,
        }
    }
}
