//! `delay wait ID`: follows a stored task to its outcome.

use std::time::Duration;

use clap::Args;

use super::{exit::Exit, out, progress::Progress, result::Output, watch};
use crate::{
    daemon::autostart,
    error::Result,
    hosts,
    hosts::{Route, sessions},
    store::{Store, records::Dir, secrets::harmless},
    sys::{dir_watch::DirWatch, wakeup},
    task::{State, Task, environment::TASK_VARIABLE},
    time::clock,
    wait::{
        foreground::{ProgressView, Report, WaitState},
        schedule::{Outcome, Progress as Attempts, WaitResult},
    },
};

/// How often it makes sure that a watcher runs.
const TICK: Duration = Duration::from_secs(10);

#[derive(Args)]
pub struct Follow {
    /// The task's id, or a unique start of it
    id: String,
    #[command(flatten)]
    output: Output,
}

/// How the task ended, once there is no more to wait for. A wake that ended badly fails a wait that went well.
fn result(store: &Store, task: &Task) -> Option<WaitResult> {
    let ending = task.ending()?;
    if task.state.is_pending() && is_wake_awaited(store, task) {
        return None;
    }
    if !matches!(task.state, State::Undelivered | State::Interrupted) {
        return Some(ending);
    }
    let why = format!(
        "the wait ended, but its wake is {}: {}",
        task.state,
        task.note.as_deref().unwrap_or_default()
    );
    Some(if ending.outcome.is_success() {
        WaitResult {
            outcome: Outcome::Failed,
            message: why,
            ..ending
        }
    } else {
        WaitResult {
            message: format!("{}\n{why}", ending.message),
            ..ending
        }
    })
}

/// A wake is waited for, unless it may be waiting for the follower: that is its own command, an agent whose turn it
/// would queue behind, or a user who must first start the host.
fn is_wake_awaited(store: &Store, task: &Task) -> bool {
    if std::env::var(TASK_VARIABLE).is_ok_and(|id| id == task.id) {
        return false;
    }
    task.target.session().is_none()
        || (sessions::agents().is_empty() && hindrance(store, task).is_none())
}

/// Why a wake that is due can't be sent to its session for now.
fn hindrance(store: &Store, task: &Task) -> Option<String> {
    let session = task.target.session().filter(|_| task.state == State::Due)?;
    match hosts::named(&session.host).ok()?.route(store, task) {
        Route::Away(why) | Route::Blocked(why) => Some(why),
        Route::Courier | Route::Direct(_) => task.wanted_login(),
    }
}

impl Follow {
    pub fn run(&self) -> Exit {
        let store = Store::locate();
        let task = store.find(&self.id, &sessions::agents())?;
        if task.state.is_pending() || store.has_pending() {
            watch::ensure(&store)
                .iter()
                .for_each(|warning| out::note(warning));
        }
        let (task, ending) = match result(&store, &task) {
            Some(ending) => (task, ending),
            None => self.follow(&store, &task.id)?,
        };
        if let Some(why) = hindrance(&store, &task) {
            out::note(&format!("the wait ended, and its wake is still due: {why}"));
        }
        if !task.without.is_empty() {
            out::note(&format!(
                "it ran without {}, lost from memory as in a reboot",
                harmless::in_short(&task.without)
            ));
        }
        let end = task
            .wake
            .as_ref()
            .map(|wake| wake.fired)
            .or(task.ended)
            .unwrap_or(task.created);
        let report = Report {
            ending,
            attempts: task.progress.attempts,
            duration: end.since(task.created),
        };
        self.output
            .finish(&report, task.context.action.as_deref(), Some(&task))
    }

    fn follow(&self, store: &Store, id: &str) -> Result<(Task, WaitResult)> {
        let feed = DirWatch::new(vec![store.path(Dir::Pending.name())], wakeup::send);
        let (mut view, mut pause) = (Progress::new(&self.output, false), None);
        loop {
            feed.take();
            let task = store.get(id)?;
            if let Some(ending) = result(store, &task) {
                return Ok((task, ending));
            }
            // A read-only store is no reason to stop following.
            let _ = autostart::revive_watcher(store);
            let (now, next) = (
                clock::now().since(task.created),
                task.due.since(task.created),
            );
            let since = pause
                .filter(|&(until, _)| until == next)
                .map_or(now, |(_, since)| since);
            pause = Some((next, since));
            let (progress, last) = (
                Attempts {
                    next,
                    ..task.progress.clone()
                },
                task.note.as_deref().unwrap_or_default(),
            );
            let moment = WaitState {
                plan: &task.plan,
                progress: &progress,
                now,
                since,
                checking: now >= next,
                last,
            };
            wakeup::sleep(Some(view.show(&moment)?.min(TICK)))?;
        }
    }
}
