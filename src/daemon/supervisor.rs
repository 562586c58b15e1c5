//! Runs a stored task's children: in its directory, with its environment, and only while the task still wants them.

use std::{os::unix::process::CommandExt, path::Path, process::Command, time::Duration};

use nix::sys::stat::{Mode, umask};

use crate::{
    agent::gate,
    error::{Error, Kind, Result},
    hosts::{facts::Dependent, table},
    pause::hold,
    store::{
        Store,
        lease::Lease,
        secrets::{mask::Mask, quoting},
    },
    sys::{child::Supervisor, process_limits, reaper, stopwatch::Stopwatch},
    task::{
        Task,
        attempt::AttemptResult,
        environment::{Environment, TASK_VARIABLE},
        trace::Step,
    },
    time::{clock, clock::Time},
};

/// How soon a cancel takes effect.
pub const LOOK: Duration = Duration::from_millis(100);
/// git refuses to run if a setting that it counts is missing.
const GIT: Dependent = Dependent {
    name: "GIT_CONFIG_COUNT",
    family: "GIT_CONFIG_",
};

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
        Self {
            store,
            lease,
            task,
            environment: store.recall(&task.environment),
            looked: Stopwatch::start(),
        }
    }

    /// The task, with its commands as they were typed.
    pub fn as_typed(&self) -> Task {
        quoting::with_secrets(self.task, &self.environment)
    }

    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    /// Runs `work`, and gives `None` if the task withdrew it.
    pub fn run<T>(mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        let result = work(&mut self);
        // With its reaper lost, the lease must still name the child, for the next runner to stop.
        if !result.as_ref().is_err_and(|error| error.kind == Kind::Lost) {
            // Failing to tidy up must not hide what the child did.
            let _ = self.lease.forget_child();
        }
        match result {
            Ok(value) => Ok(Some(value)),
            Err(error) if error.kind == Kind::Withdrawn => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Gives `command` the task's variables, umask and limits, and nothing of this process's.
    fn give_environment(&self, command: &mut Command) {
        let environment = &self.environment;
        command.env_clear().envs(
            environment
                .all()
                .filter(|(name, _)| !environment.reserved.contains(name)),
        );
        let missing = environment.missing();
        for dependent in table::ALL
            .iter()
            .flat_map(|host| host.facts.dependents)
            .chain([&GIT])
        {
            if missing
                .iter()
                .any(|name| name.starts_with(dependent.family))
            {
                command.env_remove(dependent.name);
            }
        }
        if let Some(mask) = environment.umask.map(Mode::from_bits_truncate) {
            let set_umask = move || {
                umask(mask);
                Ok(())
            };
            // SAFETY: umask is safe to call between fork and exec.
            unsafe { command.pre_exec(set_umask) };
        }
        process_limits::reset(command);
        if let Some(limits) = &environment.limits {
            limits.apply(command);
        }
    }
}

/// Whether what was begun for `begun` should go on, now that the task stands as `current`.
pub fn is_still_wanted(store: &Store, begun: &Task, current: Task, now: Time) -> Result<bool> {
    let current = enforce_deadline(store, current, now)?;
    Ok(current.is_pending() && current.event_id == begun.event_id)
}

/// Ends the task if its woken turn has had its time, and returns it as it then is.
fn enforce_deadline(store: &Store, task: Task, now: Time) -> Result<Task> {
    let is_overdue = |task: &Task| match task.status.began() {
        Some(began) => now >= gate::deadline(began, store.readable_grant(task).as_ref()),
        None => false,
    };
    let Some(session) = task.target.session() else {
        return Ok(task);
    };
    if !is_overdue(&task) || hold::is_halted(store, session) {
        return Ok(task);
    }
    // Asked again under the lock, since a resume may just have extended it.
    store.amend(task.id, |task| {
        if is_overdue(task) {
            let result = AttemptResult::Stopped("the woken turn ran out of time".into());
            task.finish_attempt(task.attempt_id(), result, now);
        }
    })
}

impl Supervisor for TaskSupervisor<'_> {
    fn command(&self, program: &str) -> Result<Command> {
        let dir = self.task.dir.as_path();
        let mut command = Command::new(program);
        reaper::attach(&mut command);
        self.give_environment(&mut command);
        command
            .current_dir(dir)
            .env(TASK_VARIABLE, self.task.id.as_str());
        // A shell's name for its directory may go through links. A host's process may have another directory altogether.
        if let Some(named) = self.environment.get("PWD")
            && Path::new(named).canonicalize().ok() != dir.canonicalize().ok()
        {
            command.env("PWD", dir);
        }
        self.lease.cover(&mut command)?;
        Ok(command)
    }

    fn left_running(&mut self) {
        let _ = self.store.update_even_if_ended(self.task.id, |task| {
            task.trace.add(
                clock::now(),
                Step::Unstopped,
                "a process that it started could not be stopped",
            );
            Ok(())
        });
    }

    fn look(&mut self) -> Result<Duration> {
        if self.looked.read() >= LOOK / 2 {
            self.looked = Stopwatch::start();
            // Losing the record is no reason to cut work off halfway.
            let current = self
                .store
                .get(self.task.id)
                .unwrap_or_else(|_| self.task.clone());
            if !is_still_wanted(self.store, self.task, current, clock::now())? {
                return Err(Error::new(Kind::Withdrawn, "the task has ended"));
            }
        }
        Ok(LOOK)
    }

    fn masked(&self, output: String) -> String {
        Mask::of(&self.environment).apply(&output)
    }
}
