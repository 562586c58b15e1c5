//! What a wake says, as data: a command gets it on stdin, and an agent inside a message.

use serde::Serialize;

use super::{
    ids::{EventId, TaskId},
    record::{Context, Task},
};
use crate::{
    time::{clock, clock::Time},
    wait::{condition::Condition, schedule::Outcome},
};

#[derive(Serialize)]
pub struct Event<'a> {
    event_id: EventId,
    task_id: TaskId,
    attempt: u32,
    set_at: String,
    due_at: String,
    fired_at: String,
    late_by: f64,
    outcome: Option<Outcome>,
    #[serde(flatten)]
    context: &'a Context,
    check: Option<String>,
    checks_run: u32,
    message: Option<&'a str>,
    wake: u32,
    max_wakes: u32,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    ran_without: &'a [String],
}

impl<'a> Event<'a> {
    pub fn of(task: &'a Task, now: Time) -> Self {
        let result = task.status.wake().map(|wake| &wake.result);
        Self {
            event_id: task.event_id,
            task_id: task.id,
            attempt: task.attempts(),
            set_at: clock::stamp(task.created),
            due_at: clock::stamp(task.due),
            fired_at: clock::stamp(now),
            late_by: clock::seconds(now.since(task.due)),
            outcome: result.map(|result| result.outcome),
            context: &task.context,
            check: task.plan.condition().map(Condition::describe),
            checks_run: task.progress.checks,
            message: result.map(|result| result.message.as_str()),
            wake: task.chain.wake,
            max_wakes: task.chain.max_wakes,
            ran_without: &task.without,
        }
    }
}
