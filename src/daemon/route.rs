//! Decides how a due wake gets to its session, or why it can't for now.

use crate::{
    hosts::{couriers, host::Fallback, moves, table, transport::Transport},
    store::Store,
    task::{Session, State, Task, status::Retry},
    time::clock,
};

pub enum Route {
    /// The conversation has gone on in another session, and its tasks must follow it first.
    Moved(Session),
    /// A courier inside the running host takes it by itself.
    Courier,
    /// A runner takes it there from outside.
    Direct(Box<dyn Transport>),
    /// It waits for a courier, for this reason.
    Away(String),
    /// It waits for something whose end nothing announces.
    Blocked(String),
}

pub fn decide(store: &Store, task: &Task, session: &Session) -> Route {
    let host = match table::named(&session.host) {
        Ok(host) => host,
        Err(error) => return Route::Away(error.message),
    };
    if let Some(destination) = moves::destination(session) {
        return Route::Moved(destination);
    }
    let couriers = couriers::running(store, host.facts.name);
    let route = if host.routing.couriers_for(&couriers, session).is_empty() {
        match host.routing.without_courier(store, task, session) {
            Fallback::Direct(transport) => Route::Direct(transport),
            Fallback::Away(why) => return Route::Away(why),
            Fallback::Blocked(why) => return Route::Blocked(why),
        }
    } else {
        Route::Courier
    };
    match awaited_login(store, task) {
        Some(why) => Route::Blocked(why.into()),
        None => route,
    }
}

/// Why a wake that had no login still waits. It is tried again only with a new one, as each try stays in the history.
pub fn awaited_login<'a>(store: &Store, task: &'a Task) -> Option<&'a str> {
    let Some(Retry::Login { failed, why }) = task.status.retry() else {
        return None;
    };
    let session = task.target.session()?;
    let host = table::named(&session.host).ok()?;
    if host.routing.has_new_login(store, session, *failed) {
        None
    } else {
        Some(why)
    }
}

/// Why a wake that is due can't be sent to its session until somebody does something.
pub fn hindrance(store: &Store, task: &Task) -> Option<String> {
    let session = task
        .target
        .session()
        .filter(|_| task.state() == State::Due)?;
    match decide(store, task, session) {
        Route::Away(why) | Route::Blocked(why) => Some(why),
        Route::Moved(_) | Route::Courier | Route::Direct(_) => None,
    }
}

/// What a pending task is waiting for at this moment, or why it ended as it did.
pub fn why(store: &Store, task: &Task) -> Option<String> {
    if let Some(session) = task.target.session()
        && task.state() == State::Due
        && task.ready_at() <= clock::now()
        && !store.is_leased(task.id)
    {
        if let Some(why) = hindrance(store, task) {
            return Some(why);
        }
        if store.is_session_locked(session) {
            return Some("waiting for another wake of its session to finish".into());
        }
    }
    task.note.clone()
}
