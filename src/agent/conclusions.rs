//! What a conversation has missed by being opened while one of its wakes ran in another process.

use serde::Serialize;

use crate::{
    error::Result,
    store::Store,
    task::{AttemptId, Session, message},
};

#[derive(Default, Serialize)]
pub struct Missed {
    /// The attempts that have yet to end, to be asked about again.
    running: Vec<AttemptId>,
    conclusions: Vec<Conclusion>,
}

#[derive(Serialize)]
struct Conclusion {
    attempt: AttemptId,
    /// What began the wake's turn, and some of its last words, by which a conversation can tell that it has them.
    line: String,
    excerpt: String,
    /// For the user.
    notice: String,
    /// For the model.
    text: String,
}

/// The longest piece of a reply in which nothing was masked or cut.
fn excerpt(reply: &str) -> String {
    reply
        .split(['[', ']', '…'])
        .filter(|piece| !piece.starts_with('$'))
        .max_by_key(|piece| piece.len())
        .unwrap_or(reply)
        .into()
}

/// `attempts` are those whose end the conversation has not seen. It may not even have seen the start of one that runs.
pub fn missed(store: &Store, session: &Session, attempts: &[AttemptId]) -> Result<Missed> {
    let mut missed = Missed::default();
    for task in store.wakes_of(session)? {
        if task.status.sent().is_some() {
            missed.running.push(task.attempt_id());
        }
    }
    for &attempt in attempts {
        if let Some(task) = store.read(attempt.task())?
            && task.attempt_id() == attempt
            && let Some(reply) = task.status.reply()
        {
            let line = message::line(&task);
            let notice = format!("{line}. It concluded: {reply}");
            let text = message::conclusion(&task, reply);
            missed.conclusions.push(Conclusion {
                attempt,
                line,
                excerpt: excerpt(reply),
                notice,
                text,
            });
        }
    }
    Ok(missed)
}
