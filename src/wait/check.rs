//! A check: one look at a condition, within a time limit.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    check_result::CheckResult,
    condition::Condition,
    log_position::LogPosition,
    schedule::{Answer, MAX_UNREADABLE, Outcome, Progress, Schedule, WaitResult},
};
use crate::{error::Result, sys::child::Supervisor, text};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub condition: Condition,
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
}

impl Check {
    /// Runs for at most `time`, or its own timeout if that is shorter.
    pub fn run(
        &self,
        time: Duration,
        log: &mut LogPosition,
        supervisor: &mut dyn Supervisor,
    ) -> Result<CheckResult> {
        self.condition
            .probe(time.min(self.timeout), log, supervisor)
    }
}

/// Puts the reason, and the output of the `last` check, into the result that it led to.
pub fn explain(
    result: WaitResult,
    last: &CheckResult,
    schedule: &Schedule,
    progress: &Progress,
) -> WaitResult {
    let summary = &last.summary;
    let is_watch = schedule
        .poll
        .as_ref()
        .is_some_and(|poll| poll.failures.is_some());
    let checks = text::count(progress.checks, "attempt");
    let mut message = match (result.outcome, last.answer) {
        (Outcome::Succeeded, _) if is_watch => {
            format!("it lasted through {checks}; at the end, {summary}")
        }
        (Outcome::Failed, _) if is_watch => {
            format!("it broke at attempt {}: {summary}", progress.checks)
        }
        (Outcome::TimedOut, _) if schedule.is_eager() => format!("timed out: {summary}"),
        (Outcome::TimedOut, Answer::Passed) => {
            format!(
                "timed out with only {} in a row",
                text::count(progress.passes, "good check")
            )
        }
        (Outcome::TimedOut, _) => format!("timed out after {checks}: {summary}"),
        (Outcome::Error, Answer::Unreadable) => {
            format!("no verdict {MAX_UNREADABLE} times in a row: {summary}")
        }
        _ => summary.clone(),
    };
    if !last.output.is_empty() {
        message = format!("{message}\n{}", last.output);
    }
    WaitResult { message, ..result }
}
