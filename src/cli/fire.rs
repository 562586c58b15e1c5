//! `delay fire`.

use serde::Serialize;

use super::{exit::Exit, grant_flags, out, task_flags::TaskFlags, watch};
use crate::{
    error::Result,
    hosts::table,
    store::{Store, secrets::harmless},
    task::{State, Task, TaskId},
    time::clock,
};

#[derive(Serialize)]
struct Fired {
    id: TaskId,
    state: State,
    due: String,
}

pub fn run(store: &Store, flags: &TaskFlags) -> Exit {
    let task = flags.find(store)?;
    let task = if task.state().can_be_fired_again() {
        fire_again(store, &task)?
    } else {
        store.update(task.id, |task| {
            task.fire(clock::now())?;
            Ok(task.clone())
        })?
    };
    if let Some(warning) = watch::ensure(store) {
        out::note(&warning);
    }
    let fired = Fired {
        id: task.id,
        state: task.state(),
        due: clock::stamp(task.due),
    };
    flags
        .format
        .report(&fired, &format!("{} is due now", task.id))
}

fn fire_again(store: &Store, ended: &Task) -> Result<Task> {
    // It may have acted already, and still has its grant.
    grant_flags::refuse_unless_user("try an ended task again")?;
    let task = store.fire_again(ended.id, || table::environment(ended.target.session(), &[]))?;
    if let Some(lost) = store.lost_secrets()?.remove(&task.id) {
        out::note(&format!(
            "it lacks {}, which this shell doesn't have with the same value",
            harmless::in_short(&lost)
        ));
    }
    if let Some(why) = store
        .readable_grant(&task)
        .and_then(|grant| grant.why_over(clock::now()))
    {
        out::note(&format!(
            "its grant is {why}, so the turn can only read; `delay grant {}` gives a new one",
            task.id
        ));
    }
    Ok(task)
}
