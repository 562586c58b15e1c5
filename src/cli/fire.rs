//! `delay fire`.

use serde::Serialize;

use super::{exit::Exit, out, task_flags::TaskFlags, watch};
use crate::{
    store::Store,
    task::{State, TaskId},
    time::clock,
};

#[derive(Serialize)]
struct Fired {
    id: TaskId,
    state: State,
    due: String,
}

pub fn run(store: &Store, flags: &TaskFlags) -> Exit {
    let fired = store.update(flags.find(store)?.id, |task| {
        task.fire(clock::now())?;
        Ok(Fired {
            id: task.id,
            state: task.state(),
            due: clock::stamp(task.due),
        })
    })?;
    if let Some(warning) = watch::ensure(store) {
        out::note(&warning);
    }
    flags
        .format
        .report(&fired, &format!("{} is due now", fired.id))
}
