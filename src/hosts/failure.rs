//! What a failed model request means for an attempt.

use crate::{
    task::attempt::AttemptResult,
    text,
    time::{
        clock,
        clock::{MINUTE, Time},
        notice,
    },
};

/// `status` is the HTTP status, if there was an answer at all. `reset` is when the service said to come back.
pub fn of_model_request(status: Option<u64>, detail: &str, reset: Option<Time>) -> AttemptResult {
    let said = text::head(detail.trim(), 300);
    let why = match status {
        Some(status) => format!("the model request failed with HTTP {status}: {said}"),
        None => format!("the model request failed: {said}"),
    };
    match (status, reset.or_else(|| reset_in_notice(detail))) {
        (Some(401), _) => no_login(detail),
        (None | Some(429 | 500..), Some(reset)) => AttemptResult::UsageLimit { why, reset },
        (None | Some(408 | 409 | 425 | 429 | 500..), _) => AttemptResult::Transient(why),
        _ => AttemptResult::Permanent(why),
    }
}

/// A host may have no exact time for some kinds of limit. Its notice has one, without the seconds.
fn reset_in_notice(said: &str) -> Option<Time> {
    let (_, rest) = said.split_once("· resets ")?;
    Some(notice::read(&format!("resets {rest}"), clock::now()).ok()?? + MINUTE)
}

pub fn no_login(detail: &str) -> AttemptResult {
    AttemptResult::NoLogin(format!("its host said: {}", text::head(detail.trim(), 300)))
}
