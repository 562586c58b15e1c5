//! `delay wait ID`: follows a stored task to its outcome.

use std::{env, time::Duration};

use clap::Args;

use super::{
    exit,
    exit::Exit,
    out,
    progress::{CheckOutput, TerminalView},
    result::OutputFlags,
    watch,
};
use crate::{
    daemon::{autostart, route},
    error::{Result, refuse_if},
    hosts::sessions,
    store::{Dir, Store, secrets::harmless},
    sys::{dir_watch::DirWatch, wakeup},
    task::{Task, TaskId, environment::TASK_VARIABLE},
    time::clock,
    wait::{
        foreground::{ProgressView, Report, WaitState},
        kind::WaitKind,
        schedule::{Outcome, Progress, WaitResult},
    },
};

/// How often it makes sure that a watcher runs.
const TICK: Duration = Duration::from_secs(10);

#[derive(Args)]
pub struct Wait {
    /// The task's id, or a unique start of it
    id: String,
    /// Wait for the wake even while it can't be sent, and print its reply
    #[arg(long)]
    turn: bool,
    #[command(flatten)]
    output: OutputFlags,
}

/// A wake is waited for, unless it may be waiting for the follower: that is its own command, an agent whose turn it
/// would queue behind, or a user who must first start the host.
fn is_wake_awaited(store: &Store, task: &Task) -> bool {
    if env::var(TASK_VARIABLE).is_ok_and(|id| id == task.id.as_str()) {
        return false;
    }
    task.target.session().is_none()
        || (sessions::agents().is_empty() && hindrance(store, task).is_none())
}

/// While someone is delivering the wake, their own doings would look like a hindrance.
fn hindrance(store: &Store, task: &Task) -> Option<String> {
    route::hindrance(store, task)
        .filter(|_| task.status.sent().is_none() || !store.is_leased(task.id))
}

impl Wait {
    /// How the task ended, once there is no more to wait for. A wake that ended badly fails a wait that went well.
    fn final_result(&self, store: &Store, task: &Task) -> Option<WaitResult> {
        let result = task.result()?;
        if task.is_pending() && (self.awaits_turn(task) || is_wake_awaited(store, task)) {
            return None;
        }
        if !task.state().is_failed_wake() {
            return Some(result);
        }
        let why = format!(
            "the wait ended, but its wake is {}: {}",
            task.state(),
            task.note.as_deref().unwrap_or("")
        );
        Some(if result.outcome.is_success() {
            WaitResult {
                outcome: Outcome::Failed,
                message: why,
                ..result
            }
        } else {
            WaitResult {
                message: format!("{}\n{why}", result.message),
                ..result
            }
        })
    }

    /// No longer than any other wait in the foreground.
    fn awaits_turn(&self, task: &Task) -> bool {
        self.turn && clock::now().since(task.ready_since()) < WaitKind::Foreground.ceiling()
    }

    fn refuse_to_await_itself(&self, task: &Task) -> Result<()> {
        let is_own = task
            .target
            .session()
            .is_some_and(|session| sessions::agents().contains(session))
            || env::var(TASK_VARIABLE).is_ok_and(|id| id == task.id.as_str());
        refuse_if(
            self.turn && is_own && task.is_pending(),
            "--turn would wait for ever here: the wake can't end before this command does",
        )
    }

    pub fn run(&self, store: &Store) -> Exit {
        let task = store.find(&self.id, &sessions::agents())?;
        self.refuse_to_await_itself(&task)?;
        if store.has_pending()
            && let Some(warning) = watch::ensure(store)
        {
            out::note(&warning);
        }
        let (task, result) = match self.final_result(store, &task) {
            Some(result) => (task, result),
            None => self.follow(store, task.id)?,
        };
        if let Some(why) = hindrance(store, &task) {
            out::note(&format!("the wait ended, and its wake is still due: {why}"));
        }
        if !task.without.is_empty() {
            out::note(&format!(
                "it ran without {}, lost from memory as in a reboot",
                harmless::in_short(&task.without)
            ));
        }
        let end = task
            .status
            .wake()
            .map(|wake| wake.fired)
            .or(task.status.ended())
            .unwrap_or(task.created);
        let report = Report {
            result,
            checks: task.progress.checks,
            duration: end.since(task.created),
        };
        let code = self
            .output
            .finish(&report, task.context.action.as_deref(), Some(&task))?;
        if self.turn
            && !self.output.json
            && let Some(reply) = task.status.reply()
        {
            out::line(reply)?;
        }
        Ok(if self.turn && task.is_pending() {
            exit::for_outcome(Outcome::TimedOut)
        } else {
            code
        })
    }

    fn follow(&self, store: &Store, id: TaskId) -> Result<(Task, WaitResult)> {
        let changes = DirWatch::new(vec![store.dir_path(Dir::Pending)], wakeup::send);
        let mut view = TerminalView::new(&self.output, CheckOutput::Hidden);
        let mut due = None;
        let mut since = Duration::ZERO;
        loop {
            changes.take();
            let task = store.get(id)?;
            if let Some(result) = self.final_result(store, &task) {
                return Ok((task, result));
            }
            // A read-only store is no reason to stop following.
            let _ = autostart::revive_watcher(store);
            let now = clock::now().since(task.created);
            if due != Some(task.due) {
                due = Some(task.due);
                since = now;
            }
            let progress = Progress {
                next: task.due.since(task.created),
                ..task.progress.clone()
            };
            let last = task.note.as_deref().unwrap_or("");
            let state = WaitState {
                plan: &task.plan,
                progress: &progress,
                now,
                since,
                checking: now >= progress.next,
                last,
            };
            wakeup::sleep(Some(view.show(&state)?.min(TICK)))?;
        }
    }
}
