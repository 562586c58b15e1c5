//! Keeps each session's pause in a file, and holds an agent at a step boundary while that file says so.

use std::{path::PathBuf, sync::mpsc};

use super::machine::{
    Activity, Input, Pause, {self},
};
use crate::{
    error::Result,
    store::{Store, layout::Guarded},
    sys::{dir_watch::DirWatch, files, wakeup::LONGEST_SLEEP},
    task::{Session, SessionId},
    time::clock,
};

pub fn folder(store: &Store) -> PathBuf {
    store.path("pauses")
}

fn path(store: &Store, session: &Session) -> PathBuf {
    folder(store).join(format!("{}.json", session.file_name()))
}

fn on_file(store: &Store, session: &Session) -> Option<Pause> {
    files::read_lossy(&path(store, session))
}

pub fn read(store: &Store, session: &Session, activity: &Activity) -> Option<Pause> {
    on_file(store, session)?.current(activity, clock::now())
}

pub fn is_held(store: &Store, session: &Session, activity: &Activity) -> bool {
    read(store, session, activity).is_some_and(|pause| pause.holds())
}

/// Whether the agent has come to a halt that is not yet credited to its turn. The file goes only after that.
pub fn is_halted(store: &Store, session: &Session) -> bool {
    on_file(store, session).is_some_and(|pause| pause.since.is_some() && pause.holds())
}

/// The ids of `host`'s sessions that have a pause on file.
pub fn sessions(store: &Store, host: &str) -> Result<Vec<SessionId>> {
    let names = files::names(&folder(store))?;
    Ok(names
        .iter()
        .filter_map(|name| Session::id_in(name.strip_suffix(".json")?, host))
        .collect())
}

/// Hands the pause of a conversation that has moved to the run with which it goes on.
pub fn hand_over(store: &Store, from: &Session, to: &Session, run: &str) -> Result<()> {
    let _lock = store.lock(Guarded::Pause, &from.host)?;
    if let Some(pause) = on_file(store, from).filter(Pause::holds) {
        files::put_json(
            &path(store, to),
            &Pause {
                run: run.into(),
                ..pause
            },
        )?;
    }
    files::remove(&path(store, from))
}

/// Feeds `input` to the session's state machine, and returns the new state.
pub fn apply(
    store: &Store,
    session: &Session,
    activity: &Activity,
    input: Input,
) -> Result<Option<Pause>> {
    let path = path(store, session);
    if !path.exists() && machine::next(None, activity, input, clock::now())?.is_none() {
        return Ok(None);
    }
    let _lock = store.lock(Guarded::Pause, &session.host)?;
    let before = on_file(store, session);
    let now = clock::now();
    let after = machine::next(before.clone(), activity, input, now)?;
    match &after {
        Some(pause) if after != before => files::put_json(&path, pause)?,
        Some(_) => {}
        None => {
            // Before the release, or the woken turn's next call could find its time used up.
            if let Some(since) = before
                .filter(|pause| pause.run == activity.run)
                .and_then(|pause| pause.since)
                && let Some(task) = store.woken_task(session)?
            {
                store.amend(task.id, |task| task.extend_turn(now.since(since)))?;
            }
            files::remove(&path)?;
        }
    }
    Ok(after)
}

/// Blocks for as long as the session is paused. `activity` gives `None` once the agent has gone.
pub fn at_boundary(
    store: &Store,
    session: &Session,
    activity: impl Fn() -> Option<Activity>,
) -> Result<()> {
    let holding = || -> Result<Option<Pause>> {
        let Some(activity) = activity() else {
            return Ok(None);
        };
        Ok(apply(store, session, &activity, Input::Boundary)?.filter(Pause::holds))
    };
    if holding()?.is_none() {
        return Ok(());
    }
    let (sender, changes) = mpsc::channel();
    let watch = DirWatch::new(vec![folder(store)], move || {
        let _ = sender.send(());
    });
    while let Some(pause) = holding()? {
        let now = clock::now();
        let left = match pause.until {
            Some(until) if until > now => until.since(now).min(LONGEST_SLEEP),
            _ => LONGEST_SLEEP,
        };
        let _ = changes.recv_timeout(left);
        watch.take();
    }
    Ok(())
}
