//! Runs a stored task's children: in its directory, with its environment, and only while the task still wants them.

use std::{os::unix::process::CommandExt, path::Path, process::Command, time::Duration};

use nix::sys::stat::{Mode, umask};

use super::deadline;
use crate::{
    error::{Error, Kind, Result},
    hosts::{facts::Dependent, table},
    store::{
        Store,
        lease::Lease,
        secrets::{mask::Mask, placeholders},
    },
    sys::{child::Supervisor, process_limits, reaper, stopwatch::Stopwatch},
    task::{
        Task,
        environment::{Environment, TASK_VARIABLE},
        trace::Step,
    },
    time::clock,
    wait::check::Check,
};

/// How soon a cancel takes effect.
pub const POLL_INTERVAL: Duration = Duration::from_millis(100);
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
            environment: store.with_secret_values(&task.environment),
            looked: Stopwatch::start(),
        }
    }

    /// The task's check, as it was typed.
    pub fn check(&self) -> Option<Check> {
        placeholders::filled_check(self.task, &self.environment)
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
}

impl Supervisor for TaskSupervisor<'_> {
    fn command(&self, program: &str) -> Result<Command> {
        let dir = self.task.dir.as_path();
        let mut command = Command::new(program);
        reaper::attach(&mut command);
        give_environment(&mut command, &self.environment);
        command
            .current_dir(dir)
            .env(TASK_VARIABLE, self.task.id.as_str());
        // A shell's name for its directory may go through links. A host's process may have another directory altogether.
        if let Some(named) = self.environment.get("PWD")
            && Path::new(named).canonicalize().ok() != dir.canonicalize().ok()
        {
            command.env("PWD", dir);
        }
        self.lease.record_child(&mut command)?;
        Ok(command)
    }

    fn variable(&self, name: &str) -> Option<String> {
        Some(self.environment.get(name)?.to_string_lossy().into())
    }

    fn dir(&self) -> &Path {
        self.task.dir.as_path()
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
        if self.looked.read() >= POLL_INTERVAL / 2 {
            self.looked = Stopwatch::start();
            // Losing the record is no reason to cut work off halfway.
            let current = self
                .store
                .get(self.task.id)
                .unwrap_or_else(|_| self.task.clone());
            let current = deadline::enforce(self.store, current, clock::now())?;
            if !current.is_still(self.task) {
                return Err(Error::new(Kind::Withdrawn, "the task has ended"));
            }
        }
        Ok(POLL_INTERVAL)
    }

    fn masked(&self, output: String) -> String {
        Mask::of(&self.environment).apply(&output)
    }
}

/// Why none of the task's commands can be run, if so.
pub fn lost_directory(task: &Task) -> Option<String> {
    let dir = task.dir.as_path();
    (!dir.is_dir()).then(|| format!("the task's directory, {}, is gone", dir.display()))
}

/// Gives `command` these variables, umask and limits, and nothing of this process's.
pub fn give_environment(command: &mut Command, environment: &Environment) {
    command.env_clear().envs(
        environment
            .all()
            .filter(|(name, _)| !environment.host_only.contains(name)),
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
