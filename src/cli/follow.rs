//! `delay wait ID`: follows a stored task to its outcome.

use std::time::Duration;

use clap::Args;

use super::{Exit, out, progress::Progress, result::Output, watch};
use crate::{
    error::Result,
    hosts::sessions,
    service::launch,
    task::{State, Store, Task, environment::TASK_VARIABLE, feed::Feed, store::Shelf},
    wait::{
        bell, clock,
        foreground::{Moment, Observer, Report},
        schedule::{Ending, Progress as Attempts},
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

/// A command's wake is waited for. A session's is not: the follower may be that very session.
fn result(task: &Task) -> Option<Ending> {
    let is_inside = || std::env::var(TASK_VARIABLE).is_ok_and(|id| id == task.id);
    task.ending().filter(|_| !task.state.is_pending() || task.target.session().is_some() || is_inside())
}

impl Follow {
    pub fn run(&self) -> Exit {
        let store = Store::locate();
        let task = store.find(&self.id, &sessions::agents())?;
        if task.state.is_pending() || store.has_pending() {
            watch::ensure(&store).iter().for_each(|warning| out::note(warning));
        }
        let (task, ending) = match result(&task) {
            Some(ending) => (task, ending),
            None => self.follow(&store, &task.id)?,
        };
        if matches!(task.state, State::Undelivered | State::Interrupted) {
            out::note(&format!(
                "the wait ended, but its wake is {}: {}",
                task.state,
                task.note.as_deref().unwrap_or_default()
            ));
        }
        let end = task.wake.as_ref().map(|wake| wake.fired).or(task.ended).unwrap_or(task.created);
        let report = Report { ending, attempts: task.progress.attempts, duration: clock::between(task.created, end) };
        self.output.finish(&report, task.context.action.as_deref(), Some(&task))
    }

    fn follow(&self, store: &Store, id: &str) -> Result<(Task, Ending)> {
        let feed = Feed::new(vec![store.path(Shelf::Pending.name())], bell::ring);
        let (mut observer, mut pause) = (Progress::new(&self.output, false), None);
        loop {
            feed.take();
            let task = store.get(id)?;
            if let Some(ending) = result(&task) {
                return Ok((task, ending));
            }
            // A read-only store is no reason to stop following.
            let _ = launch::revive_watcher(store);
            let (now, next) = (clock::between(task.created, clock::now()), clock::between(task.created, task.due));
            let since = pause.filter(|&(until, _)| until == next).map_or(now, |(_, since)| since);
            pause = Some((next, since));
            let (progress, last) =
                (Attempts { next, ..task.progress.clone() }, task.note.as_deref().unwrap_or_default());
            let moment = Moment { plan: &task.plan, progress: &progress, now, since, checking: now >= next, last };
            bell::sleep(Some(observer.show(&moment)?.min(TICK)))?;
        }
    }
}
