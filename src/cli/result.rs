//! How a wait's end is reported: the Action line or the JSON object, and the exit code.

use clap::Args;
use serde::Serialize;

use super::{exit, exit::Exit, out};
use crate::{
    error::{Error, Kind},
    task::{State, Task, TaskId},
    text,
    time::clock,
    wait::{
        foreground::Report,
        schedule::{Outcome, WaitResult},
    },
};

#[derive(Args)]
pub struct OutputFlags {
    /// Leave out the Action line
    #[arg(long, help_heading = "Output")]
    pub suppress_action: bool,
    /// Print no heartbeats
    #[arg(long, short, help_heading = "Output")]
    pub quiet: bool,
    /// Print one JSON object; heartbeats go to stderr
    #[arg(long, help_heading = "Output")]
    pub json: bool,
    /// Another command will have stdout, so heartbeats go to stderr.
    #[arg(skip)]
    pub leaves_stdout: bool,
}

#[derive(Serialize)]
struct Finished<'a> {
    success: bool,
    outcome: Outcome,
    duration: f64,
    #[serde(rename = "attempts")]
    checks: u32,
    stopped_early: bool,
    action: Option<&'a str>,
    message: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a Error>,
    #[serde(flatten)]
    task: Option<FinishedTask<'a>>,
}

#[derive(Serialize)]
struct FinishedTask<'a> {
    id: TaskId,
    state: State,
    reply: Option<&'a str>,
}

fn error_in(result: &WaitResult) -> Option<Error> {
    match (result.outcome, result.unrunnable) {
        (Outcome::Error, Some(exit_code)) => Some(Error::unrunnable(exit_code, &result.message)),
        (Outcome::Error, None) => Some(Error::new(Kind::CheckBroken, &result.message)),
        _ => None,
    }
}

fn action_line(action: Option<&str>, outcome: Outcome) -> String {
    let line = format!(
        "Action: {}",
        text::one_line(action.unwrap_or("(none specified)"))
    );
    if outcome.is_success() {
        line
    } else {
        format!("{line} [{}]", outcome.words())
    }
}

impl OutputFlags {
    pub fn finish(&self, report: &Report, action: Option<&str>, task: Option<&Task>) -> Exit {
        let result = &report.result;
        let error = error_in(result);
        let action = action.filter(|action| !action.trim().is_empty());
        if !result.outcome.is_success() {
            out::complain(&result.message);
        }
        if self.json {
            out::json(&Finished {
                success: result.outcome.is_success(),
                outcome: result.outcome,
                duration: clock::seconds(report.duration),
                checks: report.checks,
                stopped_early: result.stopped_early,
                action,
                message: &result.message,
                error: error.as_ref(),
                task: task.map(|task| FinishedTask {
                    id: task.id,
                    state: task.state(),
                    reply: task.status.reply(),
                }),
            })?;
        } else if !self.suppress_action && error.is_none() {
            out::line(&action_line(action, result.outcome))?;
        }
        Ok(match &error {
            Some(error) => exit::for_error(error),
            None => exit::for_outcome(result.outcome),
        })
    }
}
