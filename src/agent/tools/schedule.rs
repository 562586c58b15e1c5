//! `delay_schedule` and `delay_poll`: a new task, or in a woken turn a follow-up.

use std::{env, time::Duration};

use super::{
    arguments::{ExitCodes, Loose, PollArguments, ScheduleArguments},
    caller::{Caller, Reply},
};
use crate::{
    error::{Error, Kind, Result, refuse_if},
    store::{Store, adding},
    syntax::Syntax,
    task::{Target, Task, grant::Grant, new::NewTask, record::Context},
    text,
    time::{clock, clock::MINUTE, duration},
    wait::{
        check::Check,
        plan::Planned,
        request::{
            First, Request, WaitKind, {self},
        },
    },
};

const APPROVE_VARIABLE: &str = "DELAY_APPROVE";

pub fn add(
    store: &Store,
    caller: &Caller,
    poll: PollArguments,
    later: ScheduleArguments,
) -> Result<Reply> {
    let mut new = new_task(caller, poll, later)?;
    let task = if let Some(parent) = caller.woken_by {
        inherit(&mut new, store.get(parent)?)?;
        store.follow_up(parent, &new)?
    } else if let Some(condition) = new.planned.plan.condition()
        && !caller.approved
        && !are_checks_approved()?
    {
        new.validate()?;
        adding::preflight(&new)?;
        let command = condition.describe();
        return Ok(Reply::Ask {
            question: question(&command, &new.planned),
            command,
        });
    } else {
        store.add(&new)?.task
    };
    let text = receipt(&task, store.grant(&task)?, new.planned.note);
    Ok(Reply::Added {
        text,
        task: task.into(),
    })
}

fn duration_in(field: &str, text: Option<&Loose<String>>) -> Result<Option<Duration>> {
    let Some(Loose(text)) = text else {
        return Ok(None);
    };
    duration::parse_in(text, Syntax::Fields)
        .map(Some)
        .map_err(|error| error.within(field))
}

fn request(poll: PollArguments, later: &ScheduleArguments) -> Result<Request> {
    let first = match (duration_in("after", later.after.as_ref())?, &later.until) {
        (Some(_), Some(_)) => return Err(Error::usage("give after or until, not both")),
        (Some(after), None) => Some(First::After(after)),
        (None, Some(Loose(until))) => Some(First::Until(until.clone())),
        (None, None) => None,
    };
    let every = duration_in("every", poll.every.as_ref())?;
    refuse_if(
        first.is_none() && every.is_none(),
        "say when: give after (such as 10m) or until (such as 15:00)",
    )?;
    Ok(Request {
        syntax: Syntax::Fields,
        first,
        every,
        within: duration_in("for", poll.within.as_ref())?,
        attempts: poll.attempts.map(|attempts| attempts.0),
        command: poll.command,
        retry_on: poll.retry_on.as_ref().map(ExitCodes::to_text),
        ..Request::default()
    })
}

fn new_task(caller: &Caller, poll: PollArguments, later: ScheduleArguments) -> Result<NewTask> {
    let planned = request(poll, &later)?.plan(WaitKind::Stored, || {
        Err(Error::usage("a tool takes no prompt"))
    })?;
    let target = Target::Session(caller.session.clone());
    Ok(NewTask {
        context: Context {
            action: later.action.map(|action| action.0),
            observed: Some(later.observed.0),
            reason: Some(later.reason.0),
            recheck: Some(later.recheck.0),
        },
        session: caller.facts.clone(),
        set_by: Some(caller.session.clone()),
        ..NewTask::new(
            planned,
            target,
            caller.dir.clone(),
            caller.environment.clone(),
        )
    })
}

/// A follow-up runs what was approved for its parent, where and as its parent did, and nothing else.
fn inherit(new: &mut NewTask, parent: Task) -> Result<()> {
    let shortest = request::min_interval(None)?.unwrap_or(MINUTE);
    if new.planned.plan.schedule.first < shortest {
        let message = format!(
            "a follow-up must be at least {} away",
            duration::exact(shortest)
        );
        return Err(Error::new(Kind::IntervalTooShort, message));
    }
    if let Some(check) = &parent.plan.check
        && let Some(condition) = check.condition.for_follow_up()
    {
        new.planned.plan.check = Some(Check {
            condition,
            timeout: check.timeout,
        });
    }
    new.dir = parent.dir.as_path().into();
    new.expires = parent.expires;
    new.environment = parent.environment;
    Ok(())
}

/// Whether the user has approved every check beforehand, for runs that nobody attends.
fn are_checks_approved() -> Result<bool> {
    let Ok(value) = env::var(APPROVE_VARIABLE) else {
        return Ok(false);
    };
    match text::pasted(&value).to_lowercase().as_str() {
        "" => Ok(false),
        "checks" => Ok(true),
        other => Err(Error::usage(format!(
            "{APPROVE_VARIABLE} is {:?}, but its only value is checks; nothing was stored",
            text::head(other, 40)
        ))),
    }
}

/// What the user is asked before a check is stored. A line break is spelled out, since it changes what a shell does.
fn question(command: &str, planned: &Planned) -> String {
    let last = clock::local(planned.last_due());
    let rhythm = match &planned.plan.schedule.poll {
        Some(poll) => format!("every {} until {last}", duration::exact(poll.every)),
        None => format!("once, at {last}"),
    };
    let command = command.replace('\n', "\\n");
    let command = text::one_line(&command);
    format!(
        "delay will run this {rhythm}, unattended and outside the sandbox, in follow-ups too: {command}"
    )
}

/// Tells the model what was stored.
fn receipt(task: &Task, grant: Option<Grant>, note: Option<String>) -> String {
    let now = clock::now();
    let id = task.id;
    let when = format!(
        "{} ({})",
        clock::relative(task.due, now),
        clock::stamp(task.due)
    );
    let mut lines = vec![match &task.plan.schedule.poll {
        Some(_) => {
            let last = clock::stamp(task.last_due());
            format!("Stored as task {id}. The first check is {when}; you will be woken by {last}.")
        }
        None => format!("Stored as task {id}. You will be woken {when}."),
    }];
    lines.extend(note);
    lines.push(match grant {
        Some(grant) if grant.why_over(task.due).is_none() => {
            format!("The woken turn can read and search, and shares this chain's grant: {}.", grant.describe(now))
        }
        _ => "The woken turn can only read and search: it can't write, run commands, use the network or start agents."
            .into(),
    });
    lines.push(format!(
        "Only the user can allow more. If that is needed, pass on this line for their own terminal: \
         delay grant {id} --allow TOOL --max-calls N --valid 30m"
    ));
    lines.join("\n")
}
