//! Tells the user that a task has ended or is stuck. Whatever the notifier does, the task is not affected.

use std::time::Duration;

use super::supervisor;
use crate::{
    error::{IoContext, Result},
    store::{Store, secrets::mask::Mask},
    sys::{
        child,
        child::{Capture, ChildEnd, Job, Supervisor, Unwatched},
        desktop, detach,
    },
    task::{
        State, Task, TaskId,
        environment::{Environment, TASK_VARIABLE},
        notice::{
            NOTIFY_VARIABLE, Notice, Notifier, {self},
        },
        trace::Step,
    },
    text,
    time::{clock, duration},
};

const NOTIFIER_TIME: Duration = Duration::from_secs(30);

/// Notes that a wake is stuck, once, and has another process tell the user so that the wake doesn't wait for that.
pub fn note_stuck(store: &Store, id: TaskId) -> Result<()> {
    let mut is_first = false;
    let task = store.amend(id, |task| is_first = task.note_stuck(clock::now()))?;
    if !is_first {
        return Ok(());
    }
    store.add_news(&task)?;
    if notice::notifier_for(&task).is_some() {
        let mut command = store.command(&["notify", id.as_str()])?;
        detach::from_parent(&mut command);
        command.status().doing("start a notifier")?;
    }
    Ok(())
}

pub fn send(store: &Store, id: TaskId) -> Result<()> {
    // Marked as told before the notifier runs, so that a crash never has it run twice. That lets go of the secrets.
    let told = store.update(id, |task| {
        let before = Task {
            environment: store.with_secret_values(&task.environment),
            ..task.clone()
        };
        let is_ours = task.take_untold() || task.state() == State::Due;
        Ok(is_ours.then_some(before))
    })?;
    let Some(task) = told else { return Ok(()) };
    let Err(why) = run(&task) else { return Ok(()) };
    let why = Mask::of(&task.environment).apply(&why);
    store.update_even_if_ended(id, |task| {
        task.trace.add(clock::now(), Step::Untold, &why);
        Ok(())
    })
}

fn run(task: &Task) -> Result<(), String> {
    let notice = Notice::of(task, clock::now());
    let words = match (
        notice::notifier_for(task),
        task.environment.get(NOTIFY_VARIABLE),
    ) {
        (None, _) => return Ok(()),
        (Some(Notifier::Desktop), _) => desktop::notification("delay", &notice.summary),
        (Some(Notifier::Command), Some(line)) => {
            vec!["/bin/sh".into(), "-c".into(), line.to_string_lossy().into()]
        }
        (Some(Notifier::Command), None) => {
            return Err(format!(
                "{NOTIFY_VARIABLE} was lost from memory, as in a reboot"
            ));
        }
    };
    let mut command = Unwatched
        .command(&words[0])
        .map_err(|error| error.message)?;
    // The notifier is the user's own, so it gets what a host keeps from its agent too.
    supervisor::give_environment(
        &mut command,
        &Environment {
            host_only: Vec::new(),
            ..task.environment.clone()
        },
    );
    // Otherwise a notifier that sets a task would be called for that one too, for ever.
    command
        .args(&words[1..])
        .env(NOTIFY_VARIABLE, "off")
        .env(TASK_VARIABLE, task.id.as_str());
    command.env("DELAY_SUMMARY", &notice.summary);
    if task.dir.as_path().is_dir() {
        command.current_dir(task.dir.as_path());
    }
    let job = Job {
        command,
        input: Some(text::json(&notice) + "\n"),
        capture: Capture::Merged,
        limit: NOTIFIER_TIME,
    };
    let ran = child::run(job, &mut Unwatched).map_err(|error| error.message)?;
    match ran.end {
        ChildEnd::Exited(0) => Ok(()),
        ChildEnd::Exited(code) => Err(format!(
            "the notifier exited {code}: {}",
            child::evidence(&ran.stdout)
        )),
        ChildEnd::NotStarted(_) => Err(ran.stderr),
        ChildEnd::TimedOut | ChildEnd::Flooded => Err(format!(
            "the notifier {}",
            ran.stop_in_words(&duration::exact(NOTIFIER_TIME))
        )),
    }
}
