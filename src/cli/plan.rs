//! A plan as `--dry-run` and `add` print it.

use serde::Serialize;

use crate::{
    task::Target,
    text,
    time::{clock, duration},
    wait::{command::CheckCommand, condition::Condition, plan::Planned},
};

#[derive(Serialize)]
pub struct DryRun<'a> {
    dry_run: bool,
    due: String,
    due_in: f64,
    last_due: String,
    every: Option<f64>,
    max_attempts: Option<u32>,
    command: Option<Vec<&'a str>>,
    judge: Option<&'a str>,
    /// All that is waited for, in words.
    check: Option<String>,
    /// Whether an agent would have to ask first.
    reaches_out: bool,
    /// The shell line that does all that the check does, if there is one.
    shell_line: Option<String>,
    then: Option<&'a str>,
    action: Option<&'a str>,
    note: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    target: Option<String>,
}

impl<'a> DryRun<'a> {
    /// Only a stored wait has a target.
    pub fn of(planned: &'a Planned, action: Option<&'a str>, target: Option<&Target>) -> Self {
        let schedule = &planned.plan.schedule;
        let condition = planned.plan.condition();
        Self {
            dry_run: true,
            due: clock::stamp(planned.due()),
            due_in: clock::seconds(schedule.first),
            last_due: clock::stamp(planned.last_due()),
            every: schedule.interval().map(clock::seconds),
            check: condition.map(Condition::describe),
            reaches_out: condition.is_some_and(Condition::reaches_out),
            shell_line: condition.and_then(Condition::as_shell_line),
            then: None,
            max_attempts: schedule.poll.as_ref().and_then(|poll| poll.max_checks),
            command: condition.map(command_words),
            judge: condition
                .and_then(Condition::prompt)
                .map(|prompt| prompt.judge.as_str()),
            action,
            note: planned.note.as_deref(),
            target: target.map(Target::to_string),
        }
    }

    pub fn then(self, then: Option<&'a str>) -> Self {
        Self { then, ..self }
    }
}

/// In JSON, a condition without a command has an empty one.
pub fn command_words(condition: &Condition) -> Vec<&str> {
    condition.command().map_or(Vec::new(), CheckCommand::words)
}

/// When the wait is due and how it goes on, in a line or two.
pub fn in_words(planned: &Planned) -> String {
    let due = planned.due();
    let mut words = format!(
        "due {} ({})",
        clock::relative(due, planned.start),
        clock::local(due)
    );
    if planned.plan.schedule.is_eager() {
        words += &format!(", then watched until {}", clock::local(planned.last_due()));
    } else if let Some(poll) = &planned.plan.schedule.poll {
        words += &format!(", then every {}", duration::exact(poll.every));
        if poll.backoff != 1.0 {
            words += &format!(" (growing by {}x)", poll.backoff);
        }
        words += &format!(" until {}", clock::local(planned.last_due()));
        if let Some(most) = poll.max_checks {
            words += &format!(", at most {}", text::count(most, "attempt"));
        }
        if poll.failures.is_some() {
            words += ", for as long as it passes";
        }
    }
    if let Some(condition) = planned.plan.condition() {
        words += &format!("\ncheck: {}", text::one_line(&condition.describe()));
    }
    words
}
