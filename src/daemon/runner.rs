//! Does what is due for one task, and records it: cleaning up after a crash, a check, a command or a wake.

use std::{thread, time::Duration};

use super::{
    delivery, delivery::DeliveryProgress, exec, keeper, notify, route, route::Route, supervisor,
    supervisor::TaskSupervisor,
};
use crate::{
    error::Result,
    store::{Store, lease::Lease, secrets::harmless},
    sys::child::NOT_EXECUTABLE,
    task::{
        Session, State, Task, TaskId, attempt::AttemptResult, environment::Environment, trace::Step,
    },
    time::{clock, clock::Time},
    wait::{check_result::CheckResult, schedule::Answer},
};

/// A runner is started this long before its task is due, so that its own start-up makes nothing late.
pub const HEAD_START: Duration = Duration::from_millis(300);

/// How long a wake waits before the user is told that it is stuck.
const STUCK_AFTER: Duration = Duration::from_secs(10);
const STUCK_WITH_COURIER: Duration = Duration::from_secs(30 * 60);

/// What a runner tells the watcher by its exit code: when to look at the task again, if nothing else changes it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum NextLook {
    Now = 0,
    /// The wake is another process's, or waits for something whose end nothing announces.
    Soon = 10,
    /// The wake waits for a courier, which will find it by itself.
    Later = 11,
}

impl NextLook {
    pub fn from_exit_code(code: i32) -> Option<Self> {
        [Self::Now, Self::Soon, Self::Later]
            .into_iter()
            .find(|&next_look| next_look as i32 == code)
    }
}

pub fn step(store: &Store, id: TaskId) -> Result<NextLook> {
    let task = store.get(id)?;
    if !task.is_pending() && !task.is_settled() {
        notify::send(store, id)?;
        return Ok(NextLook::Now);
    }
    if let Some(session) = task.session_to_wake()
        && !task.is_stale(clock::now())
    {
        return wake(store, &task, session, route::decide(store, &task, session));
    }
    if keeper::delegate_step(store, &task)? {
        return Ok(NextLook::Now);
    }
    let Some(lease) = store.lease(id)? else {
        return Ok(NextLook::Now);
    };
    let task = Runner { store, lease, id }.advance(task.due)?;
    let Some(session) = task.session_to_wake() else {
        return Ok(NextLook::Now);
    };
    match route::decide(store, &task, session) {
        // Running a turn is a step of its own, with its own cap.
        Route::Direct(_) => Ok(NextLook::Now),
        route => wake(store, &task, session, route),
    }
}

fn wake(store: &Store, task: &Task, session: &Session, route: Route) -> Result<NextLook> {
    let (why, next_look) = match route {
        Route::Moved(destination) => {
            store.readdress(session, &destination)?;
            return Ok(NextLook::Now);
        }
        Route::Direct(transport) => {
            let is_done_by_keeper = keeper::delegate_step(store, task)?;
            if is_done_by_keeper {
                return Ok(NextLook::Soon);
            }
            let progress = delivery::deliver(store, task.id, &*transport)?;
            return Ok(if progress == DeliveryProgress::Deferred {
                NextLook::Soon
            } else {
                NextLook::Now
            });
        }
        Route::Courier => (None, NextLook::Soon),
        Route::Blocked(why) => (Some(why), NextLook::Soon),
        Route::Away(why) => (Some(why), NextLook::Later),
    };
    let mut task = task.clone();
    // A free lease proves that nobody follows the turn.
    if task.state() == State::Running
        && let Some(_lease) = store.lease(task.id)?
    {
        task = store.amend(task.id, |task| task.unconfirm(clock::now()))?;
    }
    // A courier's wake may be waiting for nothing worse than a long turn.
    let patience = if why.is_some() {
        STUCK_AFTER
    } else {
        STUCK_WITH_COURIER
    };
    if let Some(why) = why {
        delivery::explain(store, &task, &why)?;
    }
    if clock::now().since(task.ready_since()) < patience {
        return Ok(NextLook::Soon);
    }
    notify::note_stuck(store, task.id)?;
    Ok(next_look)
}

struct Runner<'a> {
    store: &'a Store,
    lease: Lease,
    id: TaskId,
}

/// Sleeps off the head start.
fn await_due(due: Time) {
    loop {
        let left = due.since(clock::now());
        if left.is_zero() || left > HEAD_START {
            return;
        }
        thread::sleep(left);
    }
}

/// Notes the secrets that the task's children have to do without.
fn note_missing(task: &mut Task, missing: Vec<String>) {
    if !missing.is_empty() && missing != task.without {
        let detail = format!("{}: lost from memory, as in a reboot", missing.join(", "));
        task.trace.add(clock::now(), Step::Without, &detail);
    }
    task.without = missing;
}

fn missing_for_commands(environment: &Environment) -> Vec<String> {
    environment
        .missing()
        .into_iter()
        .filter(|name| !environment.host_only.contains(name))
        .collect()
}

impl Runner<'_> {
    /// Runs the task's check and its command, as far as they are due. Returns the task as its wait has left it.
    fn advance(self, due: Time) -> Result<Task> {
        await_due(due);
        let mut task = self.save(|task| self.recover(task))?;
        if task.is_check_due(clock::now()) {
            task = self.check(task)?;
        }
        if let Some(command) = task.target.command()
            && task.state() == State::Running
        {
            exec::run(self.store, &self.lease, &task, command)?;
        }
        Ok(task)
    }

    /// Settles what a crash or the passing of time has left.
    fn recover(&self, task: &mut Task) {
        let now = clock::now();
        if self.lease.follows_crash {
            task.check_was_cut_off(now);
        }
        if task.target.command().is_some() {
            task.finish_attempt(
                task.attempt_id(),
                AttemptResult::Lost("its runner died".into()),
                now,
            );
        }
        task.expire_if_stale(now);
        // With no check to run, the end of the wait and the start of the command are one write.
        if task.is_check_due(now) && task.plan.check.is_none() {
            task.checked(&CheckResult::none(), now, now);
        }
    }

    /// Applies `change`, and in the same write starts the attempt of a command that has fallen due.
    fn save(&self, change: impl FnOnce(&mut Task)) -> Result<Task> {
        self.store.amend(self.id, |task| {
            change(task);
            let now = clock::now();
            if task.target.command().is_none() {
                return;
            }
            let has_started = task.start_attempt("the command", now);
            // No host stands in between, so the runner claims it.
            if has_started && task.claim(task.attempt_id(), now).is_ok() {
                note_missing(
                    task,
                    missing_for_commands(&self.store.with_secret_values(&task.environment)),
                );
            }
        })
    }

    fn check(&self, task: Task) -> Result<Task> {
        let started = clock::now();
        let supervisor = TaskSupervisor::new(self.store, &self.lease, &task);
        let Some(check) = supervisor.check() else {
            return Ok(task);
        };
        let mut missing = Vec::new();
        let mut log = task.progress.log.clone();
        let mut found = match supervisor::lost_directory(&task) {
            Some(why) => CheckResult::new(Answer::Unrunnable(NOT_EXECUTABLE as u8), why, ""),
            None => {
                missing = missing_for_commands(supervisor.environment());
                let time = task
                    .plan
                    .schedule
                    .time_for_check(started.since(task.created));
                let Some(found) =
                    supervisor.run(|supervisor| check.run(time, &mut log, supervisor))?
                else {
                    return Ok(task);
                };
                found
            }
        };
        if !missing.is_empty() {
            found.summary += &format!(" (it ran without {})", harmless::in_short(&missing));
        }
        self.save(|current| {
            if current.is_waiting() && current.event_id == task.event_id {
                note_missing(current, missing);
                current.progress.log = log;
                current.checked(&found, started, clock::now());
            }
        })
    }
}
