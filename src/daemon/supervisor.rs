//! Runs a stored task's children: in its directory, with its environment, and only while the task still wants them.

use std::{path::Path, process::Command, time::Duration};

use crate::{
    agent::turn,
    error::{Error, Kind, Result},
    store::{Store, lease::Lease},
    sys::{child::Supervisor, reaper, stopwatch::Stopwatch},
    task::{
        Task,
        environment::{Environment, TASK_VARIABLE},
    },
    time::clock,
};

/// How soon a cancel takes effect.
pub const LOOK: Duration = Duration::from_millis(100);
/// The event in a task's trace that says that a child outlived the order to stop.
pub const UNSTOPPED: &str = "unstopped";

pub struct TaskSupervisor<'a> {
    store: &'a Store,
    lease: &'a Lease,
    task: &'a Task,
    /// The task's, with its secrets.
    environment: Environment,
    looked: Stopwatch,
}

impl<'a> TaskSupervisor<'a> {
    pub fn new(store: &'a Store, lease: &'a Lease, task: &'a Task) -> Self {
        let environment = task
            .environment
            .as_ref()
            .map_or_else(Environment::default, |stored| store.recall(stored));
        Self {
            store,
            lease,
            task,
            environment,
            looked: Stopwatch::start(),
        }
    }

    /// The secrets that its children will have to do without.
    pub fn missing(&self) -> Vec<String> {
        self.environment
            .missing()
            .into_iter()
            .filter(|name| !self.environment.reserved.contains(name))
            .collect()
    }

    /// The task, with its commands as they were typed.
    pub fn as_typed(&self) -> Task {
        self.task.with_secrets(&self.environment)
    }

    /// Runs `work`, and gives `None` if the task withdrew it.
    pub fn run<T>(mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        let result = work(&mut self);
        if result.as_ref().is_err_and(|error| error.kind == Kind::Lost) {
            // As if this runner had died: the lease still names the child, for the next one to stop.
            return result.map(Some);
        }
        // Failing to tidy up must not hide what the child did.
        let _ = self.lease.forget_child();
        match result {
            Err(error) if error.kind == Kind::Withdrawn => Ok(None),
            result => result.map(Some),
        }
    }
}

/// Whether what was begun for `task` should go on, now that it stands at `now`.
pub fn still_wanted(store: &Store, task: &Task, now: Task) -> Result<bool> {
    let now = turn::enforce_deadline(store, now)?;
    Ok(now.state.is_pending() && now.event_id == task.event_id)
}

impl Supervisor for TaskSupervisor<'_> {
    fn command(&self, program: &str) -> Result<Command> {
        let (mut command, dir) = (Command::new(program), self.task.dir.as_path());
        reaper::attach(&mut command);
        self.environment.apply(&mut command);
        command.current_dir(dir).env(TASK_VARIABLE, &self.task.id);
        // A shell's name for its directory may go through links. A host's process may have another directory altogether.
        if self
            .environment
            .get("PWD")
            .is_some_and(|named| Path::new(named).canonicalize().ok() != dir.canonicalize().ok())
        {
            command.env("PWD", dir);
        }
        self.lease.cover(&mut command).map(|()| command)
    }

    fn left_running(&mut self) {
        let _ = self.store.update_even_if_ended(&self.task.id, |task| {
            task.trace.add(
                clock::now(),
                UNSTOPPED,
                "a process that it started could not be stopped",
            );
            Ok(())
        });
    }

    fn look(&mut self) -> Result<Duration> {
        if self.looked.read() >= LOOK / 2 {
            self.looked = Stopwatch::start();
            // Losing the record is no reason to cut work off halfway.
            let now = self
                .store
                .get(&self.task.id)
                .unwrap_or_else(|_| self.task.clone());
            if !still_wanted(self.store, self.task, now)? {
                return Err(Error::new(Kind::Withdrawn, "the task has ended"));
            }
        }
        Ok(LOOK)
    }

    fn masked(&self, output: String) -> String {
        self.environment.mask().apply(&output)
    }
}
