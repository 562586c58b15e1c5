//! What a conversation has missed by being opened while one of its wakes ran in another process.

use serde::Serialize;

use crate::{
    error::Result,
    store::Store,
    task::{Session, State, event},
};

#[derive(Default, Serialize)]
pub struct Missed {
    /// The attempts that have yet to end, to be asked about again.
    running: Vec<String>,
    conclusions: Vec<Conclusion>,
}

#[derive(Serialize)]
struct Conclusion {
    attempt: String,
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
pub fn missed(store: &Store, session: &Session, attempts: &[String]) -> Result<Missed> {
    let mut missed = Missed::default();
    for task in store.wakes_for(&session.host)? {
        if task.target.session() == Some(session) && task.flight().is_some() {
            missed.running.push(task.attempt_id());
        }
    }
    for attempt in attempts {
        let Some(task) = store.read(event::task_of(attempt))? else {
            continue;
        };
        if let (State::Done, Some(reply)) = (task.state, &task.reply)
            && task.attempt_id() == *attempt
        {
            let notice = format!("{}. It concluded: {reply}", event::line(&task));
            missed.conclusions.push(Conclusion {
                attempt: attempt.clone(),
                line: event::line(&task),
                excerpt: excerpt(reply),
                notice,
                text: event::conclusion(&task, reply),
            });
        }
    }
    Ok(missed)
}
