//! Does one step of one task, and records it: a check, a wake, or cleaning up after a crash.

use std::time::Duration;

use super::{delivery, keeper, supervisor::TaskSupervisor};
use crate::{
    error::Result,
    hosts,
    hosts::{Route, moves},
    store::{Store, lease::Lease, secrets::harmless},
    sys::{
        child,
        child::{Capture, End, Job, KEPT_OUTPUT, Ran, Supervisor},
    },
    task::{State, Target, Task, event, lifecycle::AttemptResult},
    text,
    time::{clock, duration},
    wait::{check::CheckResult, schedule::Answer},
};

/// A runner is started this long before its task is due, so that its own start-up makes nothing late.
pub const HEAD_START: Duration = Duration::from_millis(300);
const EXEC_TIME: Duration = Duration::from_secs(30 * 60);
/// `EX_TEMPFAIL`.
const TRY_AGAIN: i32 = 75;

struct Runner<'a> {
    store: &'a Store,
    lease: Lease,
}

pub fn step(store: &Store, id: &str) -> Result<()> {
    if keeper::hand_over(store, &store.get(id)?)? {
        return Ok(());
    }
    let Some(lease) = store.lease(id)? else {
        return Ok(());
    };
    let runner = Runner { store, lease };
    let found = store.get(id)?;
    // Waking a session is a step of its own, with its own cap.
    let was_waiting = found.state == State::Waiting;
    while let Some(left) = Some(found.due.since(clock::now()))
        .filter(|left| was_waiting && !left.is_zero() && *left <= HEAD_START)
    {
        std::thread::sleep(left);
    }
    let (mut task, mut launched) = runner.advance(id, |task| {
        if task.state == State::Waiting && runner.lease.follows_crash {
            task.check_was_cut_off(clock::now());
        } else if task.flight().is_some() && task.target.session().is_none() {
            task.finish_attempt(
                &task.attempt_id(),
                AttemptResult::Lost("its runner died".into()),
                clock::now(),
            );
        }
        // With no check to run, the end of the wait and the start of the command are one write.
        if !task.expire_if_stale(clock::now()) && is_attempt_due(task) && task.plan.check.is_none()
        {
            task.checked(&CheckResult::none(), clock::now(), clock::now());
        }
    })?;
    if is_attempt_due(&task) {
        let started = clock::now();
        let Some((finding, missing)) = runner.check(&task)? else {
            return Ok(());
        };
        (task, launched) = runner.advance(id, |now| {
            if now.state == State::Waiting && now.event_id == task.event_id {
                note_missing(now, missing);
                now.checked(&finding, started, clock::now());
            }
        })?;
    }
    match &task.target {
        Target::Exec(_) if launched => runner.exec(&task),
        Target::Session(session)
            if !was_waiting && matches!(task.state, State::Due | State::Running) =>
        {
            if moves::follow(store, session)? {
                return Ok(());
            }
            match hosts::named(&session.host)?.route(store, &task) {
                Route::Direct(conversation) => {
                    delivery::deliver(store, &runner.lease, id, &*conversation)
                }
                Route::Courier => store
                    .amend(id, |task| task.unconfirm(clock::now()))
                    .map(drop),
                Route::Away(why) | Route::Blocked(why) => {
                    let task = store.amend(id, |task| task.unconfirm(clock::now()))?;
                    delivery::explain(store, &task, &why)
                }
            }
        }
        _ => Ok(()),
    }
}

fn is_attempt_due(task: &Task) -> bool {
    task.state == State::Waiting && task.due <= clock::now()
}

fn note_missing(task: &mut Task, missing: Vec<String>) {
    if !missing.is_empty() && missing != task.without {
        task.trace.add(
            clock::now(),
            "without",
            &format!("{}: lost from memory, as in a reboot", missing.join(", ")),
        );
    }
    task.without = missing;
}

fn lost_directory(task: &Task) -> Option<String> {
    let dir = task.dir.as_path();
    (!dir.is_dir()).then(|| format!("the task's directory, {}, is gone", dir.display()))
}

impl Runner<'_> {
    /// Applies `change`, and in the same write launches a command that has fallen due. Says whether it did.
    fn advance(&self, id: &str, change: impl FnOnce(&mut Task)) -> Result<(Task, bool)> {
        self.store.update(id, |task| {
            change(task);
            let now = clock::now();
            let launched = matches!(task.target, Target::Exec(_))
                && task.start_attempt("to the command", now)
                && task.claim(&task.attempt_id(), now).is_ok();
            if launched {
                let missing = TaskSupervisor::new(self.store, &self.lease, task).missing();
                note_missing(task, missing);
            }
            Ok((task.clone(), launched))
        })
    }

    /// Also gives the secrets that the check ran without.
    fn check(&self, task: &Task) -> Result<Option<(CheckResult, Vec<String>)>> {
        let supervisor = TaskSupervisor::new(self.store, &self.lease, task);
        let Some(check) = supervisor.as_typed().plan.check else {
            return Ok(None);
        };
        if let Some(why) = lost_directory(task) {
            return Ok(Some((
                CheckResult::new(Answer::Unrunnable(126), why, ""),
                Vec::new(),
            )));
        }
        let time = task
            .plan
            .schedule
            .time_for_check(clock::now().since(task.created));
        let missing = supervisor.missing();
        let Some(mut finding) = supervisor.run(|supervisor| check.run(time, supervisor))? else {
            return Ok(None);
        };
        if !missing.is_empty() {
            finding.summary += &format!(" (it ran without {})", harmless::in_short(&missing));
        }
        Ok(Some((finding, missing)))
    }

    fn exec(&self, task: &Task) -> Result<()> {
        let supervisor = TaskSupervisor::new(self.store, &self.lease, task);
        let Target::Exec(command_line) = supervisor.as_typed().target else {
            return Ok(());
        };
        let run = |supervisor: &mut TaskSupervisor<'_>| {
            let mut command = supervisor.command("/bin/sh")?;
            command.args(["-c", &command_line]);
            let input = Some(text::json(&event::json(task, clock::now())) + "\n");
            child::run(
                Job {
                    command,
                    input,
                    capture: Capture::Tail(KEPT_OUTPUT),
                    limit: EXEC_TIME,
                },
                supervisor,
            )
        };
        let attempt = |supervisor: &mut TaskSupervisor<'_>| match run(supervisor) {
            // Out of processes or descriptors, so it can safely be tried again.
            Err(error) if !self.lease.is_signed() => Ok(AttemptResult::Transient(error.message)),
            ran => ran.map(|ran| {
                landing(
                    task,
                    Ran {
                        stdout: supervisor.masked(ran.stdout),
                        ..ran
                    },
                )
            }),
        };
        let landing = supervisor.run(attempt)?;
        landing.map_or(Ok(()), |landing| {
            self.store.finish_attempt(&task.attempt_id(), landing)
        })
    }
}

fn landing(task: &Task, ran: Ran) -> AttemptResult {
    let said = child::evidence(&format!("{}\n{}", ran.stdout.trim_end(), ran.stderr));
    let ending = |words: String| {
        [words.as_str(), text::tail(said.trim(), 1000).as_str()]
            .join(": ")
            .trim_end_matches([':', ' '])
            .to_owned()
    };
    match ran.end {
        End::Exited(0) => AttemptResult::Completed(child::evidence(&ran.stdout)),
        End::Exited(TRY_AGAIN) => {
            AttemptResult::Transient(ending(format!("the command exited {TRY_AGAIN}")))
        }
        End::Exited(code) => AttemptResult::Permanent(ending(format!("the command exited {code}"))),
        End::NotStarted(_) => AttemptResult::Permanent(lost_directory(task).unwrap_or(ran.stderr)),
        End::TimedOut | End::Flooded => AttemptResult::Stopped(ending(format!(
            "the command {}",
            ran.stop_in_words(&duration::exact(EXEC_TIME))
        ))),
    }
}
