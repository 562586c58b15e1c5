//! `delay cancel`.

use serde::Serialize;

use super::{exit::Exit, out, task_flags::TaskFlags};
use crate::{
    error::{Error, Kind},
    store::Store,
    task::{State, Status, TaskId, status::End, trace::Step},
    text,
};

#[derive(Serialize)]
struct Cancelled {
    id: TaskId,
    state: State,
    cancelled: Vec<TaskId>,
}

pub fn run(store: &Store, flags: &TaskFlags) -> Exit {
    let id = flags.find(store)?.id;
    let tasks = store.cancel(id, "hand")?;
    for task in &tasks {
        store.await_stop(task.id)?;
    }
    for task in &tasks {
        if store
            .get(task.id)?
            .trace
            .time_if_last(Step::Unstopped)
            .is_some()
        {
            let message = format!(
                "task {} is cancelled, but a process that it started could not be stopped",
                task.id
            );
            return Err(Error::new(Kind::StillRunning, message));
        }
        if let Status::Ended {
            how: End::Cancelled { began: Some(_) },
            ..
        } = task.status
        {
            let now = match task.target.session() {
                Some(_) => "its turn can make no further call",
                None => "its command was stopped",
            };
            out::note(&format!(
                "the wake of {} had begun: {now}, and what it did stays done",
                task.id
            ));
        }
    }
    let cancelled: Vec<_> = tasks.iter().map(|task| task.id).collect();
    let text = format!("cancelled {}", text::joined(&cancelled, " and "));
    flags.format.report(
        &Cancelled {
            id,
            state: State::Cancelled,
            cancelled,
        },
        &text,
    )
}
