//! Sees one wake into its session and through its turn. Couriers and runners do it the same way, for every host.

use std::thread::sleep;

use super::supervisor::{LOOK, TaskSupervisor, still_wanted};
use crate::{
    error::Result,
    hosts,
    hosts::{AttemptStatus, Route, Transport, moves},
    store::{Store, lease::Lease},
    task::{Session, State, Task, lifecycle::AttemptResult},
    time::{clock, clock::Time},
};

const QUEUED: &str = "sent, and queued behind the session's own turn or dialog";

/// Returns once the wake has landed, or at once if it can't be sent now.
pub fn deliver(store: &Store, lease: &Lease, id: &str, conversation: &dyn Transport) -> Result<()> {
    let task = store.get(id)?;
    let Some(session) = task
        .target
        .session()
        .filter(|_| task.state != State::Waiting)
    else {
        return Ok(());
    };
    let Some(_turn) = store.take_turn(session)? else {
        return Ok(());
    };
    // An attempt from before a crash is settled first: its turn may have completed.
    if task.flight().is_some() {
        return follow(store, &task, conversation);
    }
    if let Some(reset) = known_reset(store, session)?
        && store.update(id, |task| Ok(task.share_limit(reset, clock::now())))?
    {
        return Ok(());
    }
    if let Some(why) = obstacle(store, &task, conversation) {
        return explain(store, &task, &why);
    }
    let attempt = |now: &mut Task| {
        Ok((now.event_id == task.event_id
            && now.start_attempt(&format!("to {session}"), clock::now()))
        .then(|| now.clone()))
    };
    let Some(task) = store.update(id, attempt)? else {
        return Ok(());
    };
    let supervisor = TaskSupervisor::new(store, lease, &task);
    match supervisor
        .run(|supervisor| conversation.send(&task, supervisor))?
        .flatten()
    {
        Some(landing) => finish_attempt(store, &task, landing),
        None => follow(store, &task, conversation),
    }
}

/// The end of a usage limit that one of the session's wakes is waiting for.
fn known_reset(store: &Store, session: &Session) -> Result<Option<Time>> {
    let wakes = store
        .wakes_for(&session.host)?
        .into_iter()
        .filter(|task| task.target.session() == Some(session));
    Ok(wakes
        .filter_map(|task| task.wake?.reset)
        .max()
        .filter(|reset| *reset > clock::now()))
}

/// Why a wake that had no login still waits. It is tried again only with a new one, as each try stays in the history.
pub fn awaited_login(store: &Store, task: &Task) -> Option<String> {
    let (session, failed) = (task.target.session()?, task.wake.as_ref()?.login_failed?);
    if hosts::named(&session.host).is_ok_and(|host| host.has_new_login(store, session, failed)) {
        return None;
    }
    let failure = task.trace.0.iter().rfind(|entry| entry.event == "failed");
    Some(failure.map_or_else(
        || "waiting for a login".into(),
        |entry| entry.detail.clone(),
    ))
}

/// Why the wake can't be sent just now.
pub fn obstacle(store: &Store, task: &Task, conversation: &dyn Transport) -> Option<String> {
    awaited_login(store, task).or_else(|| conversation.obstacle(task))
}

/// A turn that ends here without finishing may be going on in another session, whose own courier then follows it.
fn finish_attempt(store: &Store, sent: &Task, landing: AttemptResult) -> Result<()> {
    if let (AttemptResult::Stopped(_) | AttemptResult::Lost(_), Some(session)) =
        (&landing, sent.target.session())
        && moves::follow(store, session)?
    {
        return Ok(());
    }
    store.finish_attempt(&sent.attempt_id(), landing)
}

/// Notes on a due task why it waits.
pub fn explain(store: &Store, task: &Task, why: &str) -> Result<()> {
    let is_news = |task: &Task| task.state == State::Due && task.note.as_deref() != Some(why);
    if is_news(task) {
        store.amend(&task.id, |task| {
            task.note = if is_news(task) {
                Some(why.into())
            } else {
                task.note.take()
            }
        })?;
    }
    Ok(())
}

fn follow(store: &Store, sent: &Task, conversation: &dyn Transport) -> Result<()> {
    loop {
        let mut task = store.get(&sent.id)?;
        if task.target != sent.target {
            return Ok(());
        }
        if task.is_stale(clock::now()) {
            task = store.amend(&sent.id, |task| _ = task.expire_if_stale(clock::now()))?;
        }
        // The host's word comes before the time limit: after a long outage, the turn may have ended well long ago.
        let is_ours = task.state.is_pending()
            && task.attempt_id() == sent.attempt_id()
            && task.flight().is_some();
        match is_ours
            .then(|| conversation.attempt_status(&task))
            .transpose()?
        {
            Some(AttemptStatus::Ended(landing)) => return finish_attempt(store, sent, landing),
            Some(AttemptStatus::Running) if task.state == State::Due => {
                drop(store.amend(&sent.id, Task::confirm)?)
            }
            Some(AttemptStatus::Queued)
                if clock::now().since(task.flight().map_or(task.due, |flight| flight.sent))
                    > LOOK =>
            {
                explain(store, &task, QUEUED)?;
            }
            _ => {}
        }
        if !is_ours || !still_wanted(store, sent, task)? {
            conversation.withdraw(sent);
            return Ok(());
        }
        sleep(LOOK);
    }
}

/// What a pending task is waiting for at this moment, or why it ended as it did.
pub fn why(store: &Store, task: &Task) -> Option<String> {
    let session = task.target.session().filter(|_| {
        task.state == State::Due && task.ready_at() <= clock::now() && !store.is_leased(&task.id)
    });
    let present =
        session.and_then(
            |session| match hosts::named(&session.host).ok()?.route(store, task) {
                Route::Away(why) | Route::Blocked(why) => Some(why),
                _ if store.has_turn(session) => {
                    Some("waiting for another wake of its session to finish".into())
                }
                Route::Direct(conversation) => obstacle(store, task, &*conversation),
                Route::Courier => None,
            },
        );
    present.or_else(|| task.note.clone())
}
