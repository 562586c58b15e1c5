//! Has tasks and pauses follow a conversation that its host has moved to a new session id.

use std::collections::BTreeSet;

use super::{couriers::LiveSession, table};
use crate::{error::Result, pause::hold, store::Store, task::Session};

/// A bound, should a host's records ever lead in a circle.
const MAX_MOVES: usize = 100;

/// The session in which the conversation of `session` now goes on, if that is another.
pub fn destination(session: &Session) -> Option<Session> {
    let sessions = table::named(&session.host).ok()?.sessions;
    let way = std::iter::successors(sessions.successor(session), |session| {
        sessions.successor(session)
    });
    way.take(MAX_MOVES).last().filter(|last| last != session)
}

/// Sends the session's pending tasks after it, if it has moved. Returns whether it has.
pub fn follow(store: &Store, session: &Session) -> Result<bool> {
    let Some(destination) = destination(session) else {
        return Ok(false);
    };
    store.readdress(session, &destination)?;
    Ok(true)
}

/// Brings over what belongs to a conversation that has just arrived in `live`. A pause needs a run to hold.
pub fn gather(store: &Store, live: &LiveSession) -> Result<()> {
    let mut ids = BTreeSet::from_iter(store.sessions_with_tasks(&live.session.host)?);
    ids.extend(hold::sessions(store, &live.session.host)?);
    for id in ids {
        let session = Session {
            id,
            ..live.session.clone()
        };
        if destination(&session).as_ref() == Some(&live.session) {
            store.readdress(&session, &live.session)?;
            if live.activity.busy {
                hold::hand_over(store, &session, &live.session, &live.activity.run)?;
            }
        }
    }
    Ok(())
}
