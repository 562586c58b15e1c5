//! What the user is told of a task that has ended or is stuck.

use serde::Serialize;

use super::{event::Event, record::Task, session::SessionId, status::State};
use crate::{sys::desktop, text, time::clock::Time};

pub const NOTIFY_VARIABLE: &str = "DELAY_NOTIFY";

/// How a task's user wants to be told.
#[derive(Debug, PartialEq)]
pub enum Notifier {
    /// The command in `DELAY_NOTIFY`.
    Command,
    Desktop,
}

/// What a notifier gets on stdin.
#[derive(Serialize)]
pub struct Notice<'a> {
    #[serde(flatten)]
    event: Event<'a>,
    state: State,
    /// One line, fit for a phone.
    pub summary: String,
    reply: Option<&'a str>,
    note: Option<&'a str>,
    denied: Vec<DeniedCall<'a>>,
    dir: String,
    host: Option<&'a str>,
    session: Option<&'a SessionId>,
}

#[derive(Serialize)]
struct DeniedCall<'a> {
    tool: Option<&'a str>,
    detail: &'a str,
}

impl<'a> Notice<'a> {
    pub fn of(task: &'a Task, now: Time) -> Self {
        let denied = task.trace.denied_calls();
        Self {
            event: Event::of(task, now),
            state: task.state(),
            summary: summary(task),
            reply: task.status.reply(),
            note: task.note.as_deref(),
            denied: denied
                .map(|call| DeniedCall {
                    tool: call.tool.as_deref(),
                    detail: &call.detail,
                })
                .collect(),
            dir: task.work_dir().to_string_lossy().into(),
            host: task.target.session().map(|session| session.host.as_str()),
            session: task.target.session().map(|session| &session.id),
        }
    }
}

/// Whether the user would want to hear of it unasked: it is stuck, it failed, or it ended with nobody there.
pub fn is_news(task: &Task) -> bool {
    let wake = task.status.wake();
    match task.state() {
        State::Waiting | State::Running | State::Cancelled => false,
        State::Due | State::Expired | State::Undelivered | State::Interrupted => true,
        // A woken agent deals with a check that failed.
        State::Done if task.target.session().is_some() => wake.is_some_and(|wake| wake.unattended),
        State::Done => wake.is_some_and(|wake| !wake.result.outcome.is_success()),
    }
}

pub fn notifier_for(task: &Task) -> Option<Notifier> {
    let environment = &task.environment;
    let setting = environment
        .values
        .get(NOTIFY_VARIABLE)
        .map(|value| value.as_os_str().to_string_lossy());
    match setting
        .map(|setting| text::pasted(&setting).to_lowercase())
        .as_deref()
    {
        Some("off" | "0" | "no" | "false" | "none") => None,
        Some(command) if !command.is_empty() => Some(Notifier::Command),
        None if environment
            .secrets
            .iter()
            .any(|name| name == NOTIFY_VARIABLE) =>
        {
            Some(Notifier::Command)
        }
        _ => (is_news(task) && desktop::is_present(|name| environment.get(name)))
            .then_some(Notifier::Desktop),
    }
}

/// What it was about, how it stands, and what came of it.
pub fn summary(task: &Task) -> String {
    let state = match task.result() {
        _ if task.is_pending() => "stuck".into(),
        Some(result)
            if task.state() == State::Done
                && !result.outcome.is_success()
                && task.target.session().is_none() =>
        {
            result.outcome.words().into()
        }
        _ => task.state().to_string(),
    };
    let mut summary = match task.subject().as_str() {
        "" => format!("task {}: {state}", task.id),
        subject => format!("{}: {state}", text::head(subject, 60)),
    };
    match task.status.wake().map_or(0, |wake| wake.denied) {
        0 => {}
        denied => summary += &format!(", with {} denied", text::count(denied, "call")),
    }
    if let Some(said) = task
        .status
        .reply()
        .or(task.note.as_deref())
        .filter(|said| !said.is_empty() && *said != "cancelled by hand")
    {
        summary += &format!(". {}", text::head(said, 300));
    }
    text::one_line(&summary).into_owned()
}
