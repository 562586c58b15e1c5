//! What `list` and `show` share.

use console::Style;
use serde::Serialize;

use crate::{
    task::{
        SessionId, State, Target, TaskId,
        record::{Context, Record},
    },
    time::clock,
    wait::schedule::Outcome,
};

/// What `list --json` says of a task, and `show --json` begins with.
#[derive(Serialize)]
pub struct Summary<'a> {
    id: TaskId,
    state: State,
    due: String,
    retry_at: Option<String>,
    outcome: Option<Outcome>,
    target: &'static str,
    session: Option<&'a SessionId>,
    host: Option<&'a str>,
    #[serde(flatten)]
    context: &'a Context,
    dir: std::borrow::Cow<'a, str>,
    key: Option<&'a str>,
    pub note: Option<&'a str>,
    reply: Option<&'a str>,
    denied: u32,
    wake: u32,
    parent: Option<TaskId>,
    lacks: &'a [String],
    ran_without: &'a [String],
}

impl<'a> Summary<'a> {
    /// `lacks` are the secrets that it has lost.
    pub fn of<T, E>(task: &'a Record<T, E>, lacks: &'a [String]) -> Self {
        Self {
            id: task.id,
            state: task.state(),
            due: clock::stamp(task.due),
            retry_at: task.retry_at().map(clock::stamp),
            outcome: task.result().map(|result| result.outcome),
            target: match task.target {
                Target::Nobody => "nobody",
                Target::Exec(_) => "exec",
                Target::Session(_) => "session",
            },
            session: task.target.session().map(|session| &session.id),
            host: task.target.session().map(|session| session.host.as_str()),
            context: &task.context,
            dir: task.dir.as_path().to_string_lossy(),
            key: task.key.as_deref(),
            note: task.note.as_deref(),
            reply: task.status.reply(),
            denied: task.status.wake().map_or(0, |wake| wake.denied),
            wake: task.chain.wake,
            parent: task.chain.parent,
            lacks,
            ran_without: &task.without,
        }
    }
}

pub fn styled(state: State) -> console::StyledObject<String> {
    let style = match state {
        State::Waiting => Style::new(),
        State::Due | State::Running => Style::new().yellow(),
        State::Done => Style::new().green(),
        State::Cancelled => Style::new().dim(),
        State::Expired | State::Undelivered | State::Interrupted => Style::new().red(),
    };
    style.apply_to(state.to_string())
}
