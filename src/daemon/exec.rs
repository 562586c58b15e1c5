//! Delivers a wake to an `--exec` command.

use std::time::Duration;

use super::supervisor::{TaskSupervisor, lost_directory};
use crate::{
    error::Result,
    store::{Store, lease::Lease, secrets::placeholders},
    sys::{
        child,
        child::{Capture, ChildEnd, Job, KEPT_OUTPUT, Ran, Supervisor},
    },
    task::{Task, attempt::AttemptResult, event::Event},
    text,
    time::{clock, duration},
};

const EXEC_TIME: Duration = Duration::from_secs(30 * 60);
/// `EX_TEMPFAIL`.
const TRY_AGAIN: i32 = 75;

/// For a task whose attempt has been claimed.
pub fn run(store: &Store, lease: &Lease, task: &Task, command_line: &str) -> Result<()> {
    let supervisor = TaskSupervisor::new(store, lease, task);
    let command_line = placeholders::fill(command_line, supervisor.environment());
    let result =
        supervisor.run(
            |supervisor| match run_command(task, &command_line, supervisor) {
                Ok(ran) => Ok(result_of(task, &ran)),
                // Out of processes or descriptors, so it can safely be tried again.
                Err(error) if !lease.is_signed() => Ok(AttemptResult::Transient(error.message)),
                Err(error) => Err(error),
            },
        )?;
    match result {
        Some(result) => store.finish_attempt(task.attempt_id(), result, clock::now()),
        None => Ok(()),
    }
}

fn run_command(
    task: &Task,
    command_line: &str,
    supervisor: &mut TaskSupervisor<'_>,
) -> Result<Ran> {
    let mut command = supervisor.command("/bin/sh")?;
    command.args(["-c", command_line]);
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
        ChildEnd::Exited(0) => AttemptResult::Completed(child::evidence(&ran.stdout)),
        ChildEnd::Exited(TRY_AGAIN) => {
            AttemptResult::Transient(why(&format!("exited {TRY_AGAIN}")))
        }
        ChildEnd::Exited(code) => AttemptResult::Permanent(why(&format!("exited {code}"))),
        ChildEnd::NotStarted(_) => {
            AttemptResult::Permanent(lost_directory(task).unwrap_or_else(|| ran.stderr.clone()))
        }
        ChildEnd::TimedOut | ChildEnd::Flooded => {
            AttemptResult::Stopped(why(&ran.stop_in_words(&duration::exact(EXEC_TIME))))
        }
    }
}
