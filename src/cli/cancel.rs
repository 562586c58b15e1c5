//! `delay cancel` and `delay fire`.

use serde_json::json;

use super::{args::TaskId, exit::Exit, out, watch};
use crate::{
    daemon::supervisor::UNSTOPPED,
    error::{Error, Kind},
    store::Store,
    time::clock,
};

pub fn cancel(args: &TaskId) -> Exit {
    let store = Store::locate();
    let id = args.find(&store)?.id;
    let cancelled = store.cancel(&id, "hand")?;
    cancelled
        .iter()
        .try_for_each(|task| store.await_stop(&task.id))?;
    for task in &cancelled {
        if store
            .get(&task.id)?
            .trace
            .0
            .last()
            .is_some_and(|entry| entry.event == UNSTOPPED)
        {
            let message = format!(
                "task {} is cancelled, but a process that it started could not be stopped",
                task.id
            );
            return Err(Error::new(Kind::StillRunning, message));
        }
    }
    for task in cancelled
        .iter()
        .filter(|task| task.flight().is_some_and(|flight| flight.taken.is_some()))
    {
        let now = if task.target.session().is_some() {
            "its turn can make no further call"
        } else {
            "its command was stopped"
        };
        out::note(&format!(
            "the wake of {} had begun: {now}, and what it did stays done",
            task.id
        ));
    }
    let ids: Vec<_> = cancelled.iter().map(|task| task.id.as_str()).collect();
    out::report(
        args.json,
        &json!({ "success": true, "id": id, "state": "cancelled", "cancelled": ids }),
        &format!("cancelled {}", ids.join(" and ")),
    )
}

pub fn fire(args: &TaskId) -> Exit {
    let store = Store::locate();
    let task = store.update(&args.find(&store)?.id, |task| {
        task.fire(clock::now()).map(|()| task.clone())
    })?;
    watch::ensure(&store)
        .iter()
        .for_each(|warning| out::note(warning));
    let fired = json!({ "success": true, "id": task.id, "state": task.state, "due": clock::stamp(task.due) });
    out::report(args.json, &fired, &format!("{} is due now", task.id))
}
