//! Does one step of one task, and records it: a check, a command, a wake, or cleaning up after a crash.

use std::{thread, time::Duration};

use super::{delivery, delivery::Stand, keeper, route, route::Route, supervisor::TaskSupervisor};
use crate::{
    error::Result,
    store::{Store, lease::Lease, secrets::harmless},
    sys::{
        child,
        child::{Capture, End, Job, KEPT_OUTPUT, NOT_EXECUTABLE, Ran, Supervisor},
    },
    task::{
        Session, State, Task, TaskId, attempt::AttemptResult, environment::Environment,
        event::Event, trace::Step,
    },
    text,
    time::{clock, clock::Time, duration},
    wait::{condition::CheckResult, schedule::Answer},
};

/// A runner is started this long before its task is due, so that its own start-up makes nothing late.
pub const HEAD_START: Duration = Duration::from_millis(300);
const EXEC_TIME: Duration = Duration::from_secs(30 * 60);
/// `EX_TEMPFAIL`.
const TRY_AGAIN: i32 = 75;

/// What a runner tells the watcher by its exit code: when to look at the task again, if nothing else changes it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Recheck {
    Now = 0,
    /// The wake is another process's, or waits for something whose end nothing announces.
    Soon = 10,
    /// The wake waits for a courier, which will find it by itself.
    Later = 11,
}

impl Recheck {
    pub fn from_exit_code(code: i32) -> Option<Self> {
        [Self::Now, Self::Soon, Self::Later]
            .into_iter()
            .find(|&recheck| recheck as i32 == code)
    }
}

pub fn step(store: &Store, id: TaskId) -> Result<Recheck> {
    let task = store.get(id)?;
    if let Some(session) = task.session_to_wake()
        && !task.is_stale(clock::now())
    {
        return wake(store, &task, session, route::decide(store, &task, session));
    }
    if keeper::hand_over(store, &task)? {
        return Ok(Recheck::Now);
    }
    let Some(lease) = store.lease(id)? else {
        return Ok(Recheck::Now);
    };
    let task = Runner { store, lease, id }.advance(task.due)?;
    let Some(session) = task.session_to_wake() else {
        return Ok(Recheck::Now);
    };
    match route::decide(store, &task, session) {
        // Running a turn is a step of its own, with its own cap.
        Route::Direct(_) => Ok(Recheck::Now),
        route => wake(store, &task, session, route),
    }
}

fn wake(store: &Store, task: &Task, session: &Session, route: Route) -> Result<Recheck> {
    let (why, recheck) = match route {
        Route::Moved(destination) => {
            store.readdress(session, &destination)?;
            return Ok(Recheck::Now);
        }
        Route::Direct(_) if keeper::hand_over(store, task)? => return Ok(Recheck::Soon),
        Route::Direct(transport) => {
            let stand = delivery::deliver(store, task.id, &*transport)?;
            return Ok(if stand == Stand::Held {
                Recheck::Soon
            } else {
                Recheck::Now
            });
        }
        Route::Courier => (None, Recheck::Soon),
        Route::Blocked(why) => (Some(why), Recheck::Soon),
        Route::Away(why) => (Some(why), Recheck::Later),
    };
    let mut task = task.clone();
    // A free lease proves that nobody follows the turn.
    if task.state() == State::Running
        && let Some(_lease) = store.lease(task.id)?
    {
        task = store.amend(task.id, |task| task.unconfirm(clock::now()))?;
    }
    if let Some(why) = why {
        delivery::explain(store, &task, &why)?;
    }
    Ok(recheck)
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
        .filter(|name| !environment.reserved.contains(name))
        .collect()
}

fn lost_directory(task: &Task) -> Option<String> {
    let dir = task.dir.as_path();
    (!dir.is_dir()).then(|| format!("the task's directory, {}, is gone", dir.display()))
}

impl Runner<'_> {
    /// Runs the task's check and its command, as far as they are due. Returns the task as it was before the command.
    fn advance(self, due: Time) -> Result<Task> {
        await_due(due);
        let mut task = self.record(|task| self.recover(task))?;
        if task.is_check_due(clock::now()) {
            task = self.check(task)?;
        }
        if task.target.command().is_some() && task.state() == State::Running {
            self.exec(&task)?;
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
    fn record(&self, change: impl FnOnce(&mut Task)) -> Result<Task> {
        self.store.amend(self.id, |task| {
            change(task);
            let now = clock::now();
            if task.target.command().is_some()
                && task.start_attempt("the command", now)
                && task.claim(task.attempt_id(), now).is_ok()
            {
                note_missing(
                    task,
                    missing_for_commands(&self.store.recall(&task.environment)),
                );
            }
        })
    }

    fn check(&self, task: Task) -> Result<Task> {
        let started = clock::now();
        let supervisor = TaskSupervisor::new(self.store, &self.lease, &task);
        let Some(check) = supervisor.as_typed().plan.check else {
            return Ok(task);
        };
        let mut missing = Vec::new();
        let mut found = match lost_directory(&task) {
            Some(why) => CheckResult::new(Answer::Unrunnable(NOT_EXECUTABLE as u8), why, ""),
            None => {
                missing = missing_for_commands(supervisor.environment());
                let time = task
                    .plan
                    .schedule
                    .time_for_check(started.since(task.created));
                let Some(found) = supervisor.run(|supervisor| check.run(time, supervisor))? else {
                    return Ok(task);
                };
                found
            }
        };
        if !missing.is_empty() {
            found.summary += &format!(" (it ran without {})", harmless::in_short(&missing));
        }
        self.record(|current| {
            if current.is_waiting() && current.event_id == task.event_id {
                note_missing(current, missing);
                current.checked(&found, started, clock::now());
            }
        })
    }

    fn exec(&self, task: &Task) -> Result<()> {
        let supervisor = TaskSupervisor::new(self.store, &self.lease, task);
        let result = supervisor.run(|supervisor| match run_command(task, supervisor) {
            Ok(ran) => Ok(result_of(task, &ran)),
            // Out of processes or descriptors, so it can safely be tried again.
            Err(error) if !self.lease.is_signed() => Ok(AttemptResult::Transient(error.message)),
            Err(error) => Err(error),
        })?;
        match result {
            Some(result) => self
                .store
                .finish_attempt(task.attempt_id(), result, clock::now()),
            None => Ok(()),
        }
    }
}

fn run_command(task: &Task, supervisor: &mut TaskSupervisor<'_>) -> Result<Ran> {
    let mut command = supervisor.command("/bin/sh")?;
    command
        .arg("-c")
        .args(supervisor.as_typed().target.command());
    let input = Some(text::json(&Event::of(task, clock::now())) + "\n");
    let ran = child::run(
        Job {
            command,
            input,
            capture: Capture::Tail(KEPT_OUTPUT),
            limit: EXEC_TIME,
        },
        supervisor,
    )?;
    // Before any of it is cut off, which could leave half a secret.
    Ok(Ran {
        stdout: supervisor.masked(ran.stdout),
        ..ran
    })
}

fn result_of(task: &Task, ran: &Ran) -> AttemptResult {
    let said = child::evidence(&format!("{}\n{}", ran.stdout.trim_end(), ran.stderr));
    let why = |what: &str| match said.trim() {
        "" => format!("the command {what}"),
        said => format!("the command {what}: {}", text::tail(said, 1000)),
    };
    match ran.end {
        End::Exited(0) => AttemptResult::Completed(child::evidence(&ran.stdout)),
        End::Exited(TRY_AGAIN) => AttemptResult::Transient(why(&format!("exited {TRY_AGAIN}"))),
        End::Exited(code) => AttemptResult::Permanent(why(&format!("exited {code}"))),
        End::NotStarted(_) => {
            AttemptResult::Permanent(lost_directory(task).unwrap_or_else(|| ran.stderr.clone()))
        }
        End::TimedOut | End::Flooded => {
            AttemptResult::Stopped(why(&ran.stop_in_words(&duration::exact(EXEC_TIME))))
        }
    }
}
