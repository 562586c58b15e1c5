//! `delay cancel`.

use clap::Args;
use serde::Serialize;

use super::{exit::Exit, out, out::Format};
use crate::{
    daemon::autostart,
    error::{Error, Kind, Result, refuse_if},
    hosts::sessions,
    store::{Dir, Store},
    task::{Session, State, Status, Task, TaskId, record::BareTask, status::End, trace::Step},
    text,
};

const NO_ID: &str = "give a task's id, or --all; `delay list` shows them. A foreground wait has no id, and can't be \
                     cancelled from here: interrupt it where it runs";

#[derive(Args)]
pub struct Cancel {
    /// The tasks' ids, or unique starts of them
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// Every pending task with this key
    #[arg(long, value_name = "NAME", conflicts_with = "ids")]
    key: Option<String>,
    /// Every pending task
    #[arg(long, conflicts_with_all = ["ids", "key"])]
    all: bool,
    #[command(flatten)]
    format: Format,
    /// Typed in this session, `--key` and `--all` reach no further.
    #[arg(skip)]
    pub typed_in: Option<Session>,
}

#[derive(Serialize)]
struct Cancelled {
    id: Option<TaskId>,
    state: State,
    cancelled: Vec<TaskId>,
}

impl Cancel {
    fn pending(&self, store: &Store) -> Result<Vec<TaskId>> {
        let owners = match &self.typed_in {
            Some(session) => vec![session.clone()],
            None => sessions::agents(),
        };
        let pick = |task: BareTask| {
            let is_named = self.all || task.key == self.key;
            (is_named && task.is_pending() && task.is_visible_to(&owners)).then_some(task.id)
        };
        let mut ids = Vec::new();
        for id in store.read_many(Dir::Pending, &store.ids(Dir::Pending)?, pick) {
            match id {
                Ok(id) => ids.push(id),
                Err(error) => out::note(&error.message),
            }
        }
        Ok(ids)
    }

    /// All are found before any is cancelled, so that a slip in one id changes nothing.
    fn named(&self, store: &Store) -> Result<Vec<TaskId>> {
        if self.all {
            return self.pending(store);
        }
        if let Some(key) = &self.key {
            let ids = self.pending(store)?;
            if ids.is_empty() {
                return Err(Error::new(
                    Kind::NoSuchTask,
                    format!("no pending task has the key {:?}", text::head(key, 60)),
                ));
            }
            return Ok(ids);
        }
        refuse_if(self.ids.is_empty(), NO_ID)?;
        refuse_if(
            self.ids == ["all"],
            "to cancel every pending task, write --all",
        )?;
        let agents = sessions::agents();
        self.ids
            .iter()
            .map(|typed| Ok(store.find(typed, &agents)?.id))
            .collect()
    }

    pub fn run(&self, store: &Store) -> Exit {
        let named = self.named(store)?;
        let mut tasks: Vec<Task> = Vec::new();
        let mut ended = Vec::new();
        for &id in &named {
            match store.cancel(id, "hand") {
                Ok(cancelled) => tasks.extend(cancelled),
                // It was in the chain of an earlier one.
                Err(_) if tasks.iter().any(|task| task.id == id) => {}
                Err(error) if error.kind == Kind::Ended => ended.push(error),
                Err(error) => return Err(error),
            }
        }
        let failure = if tasks.is_empty() && !self.all {
            ended.pop()
        } else {
            None
        };
        for error in &ended {
            out::note(&error.message);
        }
        if let Some(error) = failure {
            return Err(error);
        }
        for task in &tasks {
            await_stop(store, task)?;
        }
        // It is the watcher that has a notifier run.
        let _ = autostart::revive_watcher(store);
        let cancelled: Vec<_> = tasks.iter().map(|task| task.id).collect();
        let text = match cancelled.len() {
            0 => "nothing is pending".into(),
            1 | 2 => format!("cancelled {}", text::joined(&cancelled, " and ")),
            count => format!(
                "cancelled {count} tasks: {}",
                text::head(&text::joined(&cancelled, ", "), 400)
            ),
        };
        self.format.report(
            &Cancelled {
                id: named.first().copied(),
                state: State::Cancelled,
                cancelled,
            },
            &text,
        )
    }
}

fn await_stop(store: &Store, task: &Task) -> Result<()> {
    store.await_stop(task.id)?;
    if store.get(task.id)?.trace.has(Step::Unstopped) {
        let message = format!(
            "task {} is cancelled, but a process that it started could not be stopped",
            task.id
        );
        return Err(Error::new(Kind::StillRunning, message));
    }
    if let Status::Ended {
        how: End::Cancelled { began: Some(_) },
        ..
    } = task.status
    {
        let now = match task.target.session() {
            Some(_) => "its turn can make no further call",
            None => "its command was stopped",
        };
        out::note(&format!(
            "the wake of {} had begun: {now}, and what it did stays done",
            task.id
        ));
    }
    Ok(())
}
