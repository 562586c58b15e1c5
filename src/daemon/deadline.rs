//! A woken turn's time limit.

use crate::{
    agent::gate,
    error::Result,
    pause::hold,
    store::Store,
    task::{Task, attempt::AttemptResult},
    time::clock::Time,
};

/// Ends the task if its woken turn has had its time, and returns it as it then is.
pub fn enforce(store: &Store, task: Task, now: Time) -> Result<Task> {
    let is_overdue = |task: &Task| match task.status.began() {
        Some(began) => now >= gate::deadline(began, store.readable_grant(task).as_ref()),
        None => false,
    };
    let Some(session) = task.target.session() else {
        return Ok(task);
    };
    if !is_overdue(&task) || hold::is_halted(store, session) {
        return Ok(task);
    }
    // Asked again under the lock, since a resume may just have extended it.
    store.amend(task.id, |task| {
        if is_overdue(task) {
            let result = AttemptResult::Stopped("the woken turn ran out of time".into());
            task.finish_attempt(task.attempt_id(), result, now);
        }
    })
}
