//! Keeps each session's pause in a file, and holds an agent at a step boundary while that file says so.

use std::{path::PathBuf, sync::mpsc};

use super::{
    machine,
    machine::{Activity, Input, Pause},
};
use crate::{
    error::Result,
    store::Store,
    sys::{dir_watch::DirWatch, files, wakeup::LONGEST_SLEEP},
    task::Session,
    time::clock,
};

pub fn folder(store: &Store) -> PathBuf {
    store.path("pauses")
}

fn path(store: &Store, session: &Session) -> PathBuf {
    folder(store).join(format!("{}.json", session.file_name()))
}

pub fn read(store: &Store, session: &Session, activity: &Activity) -> Option<Pause> {
    files::read_lossy::<Pause>(&path(store, session))?.current(activity, clock::now())
}

pub fn is_held(store: &Store, session: &Session, activity: &Activity) -> bool {
    read(store, session, activity).is_some_and(|pause| pause.holds())
}

/// Whether the agent has come to a halt that is not yet credited to its turn. The file goes only after that.
pub fn is_halted(store: &Store, session: &Session) -> bool {
    files::read_lossy::<Pause>(&path(store, session))
        .is_some_and(|pause| pause.since.is_some() && pause.holds())
}

/// The ids of `host`'s sessions that have a pause on file.
pub fn sessions(store: &Store, host: &str) -> Vec<String> {
    let id_in = |name: &String| {
        Some(
            name.strip_prefix(host)?
                .strip_prefix('-')?
                .strip_suffix(".json")?
                .to_owned(),
        )
    };
    files::names(&folder(store))
        .unwrap_or_default()
        .iter()
        .filter_map(id_in)
        .collect()
}

/// Hands the pause of a conversation that has moved to the run with which it goes on.
pub fn hand_over(store: &Store, from: &Session, to: &Session, run: &str) -> Result<()> {
    let _lock = store.lock("pause", &from.host)?;
    if let Some(pause) = files::read_lossy::<Pause>(&path(store, from)).filter(Pause::holds) {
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
    let _lock = store.lock("pause", &session.host)?;
    let (before, now) = (files::read_lossy::<Pause>(&path), clock::now());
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
                store.amend(&task.id, |task| task.extend_turn(now.since(since)))?;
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
    let (on_change, rung) = mpsc::channel();
    let mut feed = None;
    while let Some(activity) = activity()
        && let Some(pause) = apply(store, session, &activity, Input::Boundary)?.filter(Pause::holds)
    {
        if feed.is_none() {
            let on_change = on_change.clone();
            feed = Some(DirWatch::new(vec![folder(store)], move || {
                on_change.send(()).unwrap_or_default()
            }));
            continue;
        }
        let left = pause
            .until
            .filter(|&until| until > clock::now())
            .map_or(LONGEST_SLEEP, |until| until.since(clock::now()));
        let _ = rung.recv_timeout(left.min(LONGEST_SLEEP));
        feed.iter().for_each(|feed| drop(feed.take()));
    }
    Ok(())
}
