//! How a wait's end is reported: the Action line or the JSON object, and the exit code.

use clap::Args;
use serde_json::json;

use super::{exit, exit::Exit, out};
use crate::{
    error::{Error, Kind},
    task::Task,
    text,
    time::clock,
    wait::{foreground::Report, schedule::Outcome},
};

#[derive(Args)]
pub struct Output {
    /// Leave out the Action line
    #[arg(long, help_heading = "Output")]
    suppress_action: bool,
    /// Print no heartbeats
    #[arg(long, short, help_heading = "Output")]
    pub quiet: bool,
    /// Print one JSON object; heartbeats go to stderr
    #[arg(long, help_heading = "Output")]
    pub json: bool,
}

impl Output {
    pub fn finish(&self, report: &Report, action: Option<&str>, task: Option<&Task>) -> Exit {
        let (ending, outcome) = (&report.ending, report.ending.outcome);
        let error = match ending.unrunnable {
            Some(code) => Error::unrunnable(code, &ending.message),
            None => Error::new(Kind::CheckBroken, &ending.message),
        };
        if !outcome.is_success() {
            out::complain(&ending.message);
        }
        let action = action.filter(|action| !action.trim().is_empty());
        if self.json {
            let mut object = json!({
                "success": outcome.is_success(),
                "outcome": outcome,
                "duration": clock::seconds(report.duration),
                "attempts": report.attempts,
                "stopped_early": ending.stopped_early,
                "action": action,
                "message": ending.message,
            });
            if outcome == Outcome::Error {
                object["error"] = json!(error);
            }
            if let Some(task) = task {
                (object["id"], object["state"], object["reply"]) =
                    (json!(task.id), json!(task.state), json!(task.reply));
            }
            out::json(&object)?;
        } else if !self.suppress_action && outcome != Outcome::Error {
            let mark = if outcome.is_success() {
                String::new()
            } else {
                format!(" [{}]", outcome.words())
            };
            out::line(&format!(
                "Action: {}{mark}",
                text::one_line(action.unwrap_or("(none specified)"))
            ))?;
        }
        Ok(match outcome {
            Outcome::Elapsed | Outcome::Succeeded => 0,
            Outcome::Failed => 1,
            Outcome::Cancelled => 3,
            Outcome::TimedOut => 124,
            Outcome::Error => exit::for_error(&error),
        })
    }
}
