//! Has a session go on with its work once the usage limit that stopped it has reset.

use std::{cmp::Reverse, env, time::Duration};

use crate::{
    error::{Error, Result},
    hosts::{moves, sessions, table},
    store::{Dir, Store, stalls::Stall},
    sys::files,
    task::{
        Session, Target, Task, TaskId, environment::Environment, grant::NewGrant, new::NewTask,
        record::Context, status::AFTER_RESET,
    },
    text,
    time::{
        clock,
        clock::{DAY, Time},
    },
    wait::{
        kind::WaitKind,
        request::{First, Request},
    },
};

const AUTOMATIC_VARIABLE: &str = "DELAY_CONTINUE";
/// The longest usage limits go by the month.
const OLDEST: Duration = DAY.saturating_mul(32);

fn has_replied(session: &Session, since: Time) -> bool {
    table::named(&session.host).is_ok_and(|host| host.sessions.has_replied(session, since))
}

/// The sessions that a usage limit has stopped, and that have not gone on since. The latest comes first.
pub fn stalls(store: &Store) -> Vec<Stall> {
    let mut stalls = store.stalls();
    stalls.extend(table::ALL.iter().flat_map(|host| host.sessions.stalls()));
    stalls.retain(|stall| clock::now().since(stall.at) < OLDEST);
    // A host's own record may have the time of the reset where its plugin had none.
    stalls.sort_by_key(|stall| (stall.reset.is_none(), Reverse(stall.at)));
    let mut current: Vec<Stall> = Vec::new();
    for mut stall in stalls {
        stall.session = moves::destination(&stall.session).unwrap_or(stall.session);
        if !has_replied(&stall.session, stall.at)
            && !current.iter().any(|known| known.session == stall.session)
        {
            current.push(stall);
        }
    }
    current
}

fn pending_for(store: &Store, session: &Session) -> Result<Option<Task>> {
    let tasks = store.read_all(&store.ids_of(session, Dir::Pending)?);
    Ok(tasks
        .into_iter()
        .find(|task| task.is_pending() && task.continues.is_some()))
}

/// Stores the wake for `due`, or finds that it is stored already.
pub fn add(store: &Store, stall: &Stall, due: Time, environment: Environment) -> Result<Task> {
    let session = &stall.session;
    if let Some(task) = pending_for(store, session)?.filter(|task| !task.is_waiting()) {
        return Ok(task);
    }
    let request = Request {
        first: Some(First::After(due.since(clock::now()))),
        ..Request::default()
    };
    let planned = request.plan(WaitKind::Stored, || Err(Error::usage("it takes no prompt")))?;
    let dir = if stall.dir.as_path().is_dir() {
        stall.dir.as_path().into()
    } else {
        files::home()
    };
    let new = NewTask {
        context: Context {
            action: Some("go on after the usage limit".into()),
            ..Context::default()
        },
        session: sessions::facts(store, session)?,
        key: Some("delay continue".into()),
        grant: Some(NewGrant::Session),
        continues: Some(stall.at),
        ..NewTask::new(planned, Target::Session(session.clone()), dir, environment)
    };
    // By this, a reply in the session is known to matter.
    store.note_stall(stall)?;
    Ok(store.add(&new)?.task)
}

fn is_automatic() -> bool {
    env::var(AUTOMATIC_VARIABLE).is_ok_and(|value| {
        matches!(
            text::pasted(&value).to_lowercase().as_str(),
            "1" | "true" | "yes" | "on"
        )
    })
}

/// A plugin says that a turn has met a limit. `woken_by` is the task whose limits that turn had.
pub fn note_stall(
    store: &Store,
    stall: &Stall,
    woken_by: Option<TaskId>,
    environment: Environment,
) -> Result<()> {
    store.note_stall(stall)?;
    // A wake is tried again by itself, or had only what was granted. Going on with all of the session's permissions is for the user to ask.
    let is_users_work = match woken_by {
        Some(id) => store
            .read(id)?
            .is_some_and(|task| !task.is_pending() && store.is_unlimited(&task)),
        None => true,
    };
    if let Some(reset) = stall.reset
        && is_users_work
        && is_automatic()
    {
        add(store, stall, reset + AFTER_RESET, environment)?;
    }
    Ok(())
}

/// A plugin says that the model has replied in the session, so the limit is over.
pub fn note_reply(store: &Store, session: &Session) -> Result<()> {
    if store.clear_stall(session)?
        && let Some(task) = pending_for(store, session)?
    {
        store.amend(task.id, |task| task.stand_down(clock::now()))?;
    }
    Ok(())
}

/// Ends a task that was to continue a session whose own record shows that it has gone on. Returns whether it did.
pub fn stand_down_if_needless(store: &Store, task: &Task) -> Result<bool> {
    let (Some(since), Some(session)) = (task.stalled_since(), task.target.session()) else {
        return Ok(false);
    };
    if !has_replied(session, since) {
        return Ok(false);
    }
    Ok(!store
        .amend(task.id, |task| task.stand_down(clock::now()))?
        .is_pending())
}
