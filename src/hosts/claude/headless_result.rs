//! How a headless run ended. Exit codes mislead, so its result object counts first.

use serde::Deserialize;
use serde_json::Value;

use super::transcript;
use crate::{
    hosts::failure,
    sys::{
        child,
        child::{ChildEnd, NOT_EXECUTABLE, NOT_FOUND, Ran},
    },
    task::{AttemptId, Session, attempt::AttemptResult},
    text,
    time::clock::Time,
};

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResultLine {
    result: Option<String>,
    is_error: bool,
    num_turns: Option<u32>,
    api_error_status: Option<u64>,
    terminal_reason: Option<String>,
}

fn last_line(ran: &Ran, kind: &str) -> Option<Value> {
    ran.stdout
        .lines()
        .rev()
        .filter_map(transcript::parsed)
        .find(|line| line["type"] == kind)
}

/// When the usage limit that the run has met resets.
fn reset_in(ran: &Ran) -> Option<Time> {
    let limit = &last_line(ran, "rate_limit_event")?["rate_limit_info"];
    transcript::reset_of(limit).filter(|_| limit["status"] == "rejected")
}

pub fn read(ran: &Ran, attempt: AttemptId, session: &Session) -> AttemptResult {
    let Some(line) = last_line(ran, "result").and_then(|line| ResultLine::deserialize(line).ok())
    else {
        return without_result(ran, attempt, session);
    };
    let said = line.result.as_deref().unwrap_or("");
    let status = line.api_error_status;
    let is_login =
        matches!(status, Some(401 | 403)) || (status.is_none() && said.contains("/login"));
    match (
        line.is_error,
        line.terminal_reason.as_deref().unwrap_or("no reason given"),
    ) {
        // A prompt that a hook blocked also "completes".
        (false, _) if line.num_turns == Some(0) => {
            AttemptResult::Transient(format!("Claude Code did not take the wake: {said}"))
        }
        (false, "completed") => AttemptResult::Completed(said.into()),
        (true, _) if is_login => failure::no_login(said),
        (_, "api_error") => failure::of_model_request(status, said, reset_in(ran)),
        (_, reason @ ("hook_stopped" | "aborted_tools" | "aborted_streaming")) => {
            AttemptResult::Stopped(format!("the turn was stopped ({reason})"))
        }
        (_, reason) => AttemptResult::Permanent(format!(
            "the turn did not complete ({reason}): {}",
            text::head(said, 300)
        )),
    }
}

fn without_result(ran: &Ran, attempt: AttemptId, session: &Session) -> AttemptResult {
    // It counts a process that has died as running until that is reaped.
    if ran.stderr.contains("running in the background") {
        return AttemptResult::Transient(
            "Claude Code says that the session is running in the background".into(),
        );
    }
    let said = text::tail(&child::evidence(&ran.stderr), 300);
    match ran.end {
        // It is being replaced, say, or is a script whose interpreter is.
        ChildEnd::Exited(NOT_EXECUTABLE | NOT_FOUND) | ChildEnd::NotStarted(_) => {
            AttemptResult::Transient(format!(
                "`claude` could not be started; install it again: {said}"
            ))
        }
        ChildEnd::Exited(code @ 1..128) => {
            AttemptResult::Permanent(format!("Claude Code exited {code}: {said}"))
        }
        _ => transcript::result_of(session, attempt),
    }
}
