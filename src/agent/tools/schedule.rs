//! `delay_schedule` and `delay_poll`: a new task, or in a woken turn a follow-up.

use std::time::Duration;

use super::{
    approval::{
        Verdict, Wish, {self},
    },
    arguments::{Loose, PollArguments, ScheduleArguments, Several},
    caller::{Caller, Reply},
    follow_up,
};
use crate::{
    agent::granting::GrantRequest,
    error::{Error, Result},
    store::{Store, adding},
    syntax::Syntax,
    task::{Target, Task, grant::Grant, new::NewTask, record::Context},
    time::{clock, duration},
    wait::{
        condition::Condition,
        http_client::Trust,
        kind::WaitKind,
        request::{First, Request},
        subjects::Subjects,
    },
};

pub fn add(
    store: &Store,
    caller: &Caller,
    poll: PollArguments,
    later: ScheduleArguments,
) -> Result<Reply> {
    let mut new = new_task(store, caller, poll, later)?;
    let mut notes = Vec::from_iter(new.planned.note.clone());
    let task = match parent_for(store, caller, &new)? {
        Some(parent) => {
            if new.grant.is_some() {
                notes.push("A follow-up can't ask for more than its chain has.".into());
            }
            follow_up::add(store, new, parent)?
        }
        None => {
            new.validate()?;
            adding::preflight(&new)?;
            match wish(&new).decide(store, caller.consent)? {
                Verdict::Ask(question) => return Ok(Reply::Ask(question)),
                Verdict::WithoutGrant(why) => {
                    new.grant = None;
                    notes.push(why.into());
                }
                Verdict::Whole => {}
            }
            store.add(&new)?.task
        }
    };
    let text = receipt(&task, store.grant(&task)?, notes);
    Ok(Reply::Added {
        text,
        task: task.into(),
    })
}

/// The task that `new` is to follow up. A turn with no limits may also begin a new chain, as any other turn.
fn parent_for(store: &Store, caller: &Caller, new: &NewTask) -> Result<Option<Task>> {
    let Some(id) = caller.woken_by else {
        return Ok(None);
    };
    let parent = store.get(id)?;
    let can_follow = parent.continues.is_none()
        && parent.status.began().is_some()
        && parent.chain.follow_up.is_none()
        && follow_up::fits(new, &parent);
    Ok((can_follow || !store.is_unlimited(&parent)).then_some(parent))
}

fn wish(new: &NewTask) -> Wish<'_> {
    let planned = &new.planned;
    let condition = planned.plan.condition();
    let mut timing = approval::timing(
        planned.plan.schedule.interval(),
        planned.due(),
        planned.last_due(),
    );
    if !planned.plan.overrun().is_zero() {
        timing += &format!(", for up to {}", duration::exact(planned.plan.overrun()));
    }
    Wish {
        dir: &new.dir,
        check: condition
            .filter(|condition| condition.reaches_out())
            .map(Condition::describe),
        command: condition.and_then(Condition::as_shell_line),
        timing,
        grant: new
            .grant
            .as_ref()
            .map(|grant| grant.for_wake_by(planned.latest_wake())),
    }
}

fn duration_in(field: &str, text: Option<&Loose<String>>) -> Result<Option<Duration>> {
    let Some(Loose(text)) = text else {
        return Ok(None);
    };
    duration::parse_in(text, Syntax::Fields)
        .map(Some)
        .map_err(|error| error.within(field))
}

fn request(
    store: &Store,
    caller: &Caller,
    poll: PollArguments,
    later: &ScheduleArguments,
) -> Result<Request> {
    let subjects = Subjects {
        files: Several::list(poll.file),
        pids: Several::list(poll.pid),
        ports: Several::list(poll.tcp),
        urls: Several::list(poll.http),
        pattern: poll.pattern,
        trust: Trust::Verified,
        dir: caller.dir.clone(),
        project: caller.project(store),
    };
    let retry_on = Several::list(poll.retry_on)
        .join(",")
        .replace(['[', ']'], "");
    let every = duration_in("every", poll.every.as_ref())?;
    let first = match (duration_in("after", later.after.as_ref())?, &later.until) {
        (Some(_), Some(_)) => return Err(Error::usage("give after or until, not both")),
        (Some(after), None) => Some(First::After(after)),
        (None, Some(Loose(until))) => Some(First::Until(until.clone())),
        (None, None) if every.is_some() || !subjects.is_empty() => None,
        (None, None) if !poll.command.is_empty() => Some(First::After(Duration::ZERO)),
        (None, None) => {
            return Err(Error::usage(
                "say when: give after (such as 10m) or until (such as 15:00)",
            ));
        }
    };
    Ok(Request {
        syntax: Syntax::Fields,
        first,
        every,
        within: duration_in("for", poll.within.as_ref())?,
        attempts: poll.attempts.map(|attempts| attempts.0),
        check_timeout: duration_in("timeout", poll.timeout.as_ref())?,
        command: poll.command,
        retry_on: (!retry_on.is_empty()).then_some(retry_on),
        stop_on_failure: poll.stop_on_failure == Some(true),
        subjects,
        ..Request::default()
    })
}

fn new_task(
    store: &Store,
    caller: &Caller,
    poll: PollArguments,
    later: ScheduleArguments,
) -> Result<NewTask> {
    let planned = request(store, caller, poll, &later)?.plan(WaitKind::Stored, || {
        Err(Error::usage("a tool takes no prompt"))
    })?;
    let wanted = GrantRequest {
        syntax: Syntax::Fields,
        allow: Several::list(later.allow),
        max_calls: later.max_calls.map(|count| count.0),
        valid: None,
    };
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
        // Models fill in a count even where they ask for nothing.
        grant: if wanted.allow.is_empty() {
            None
        } else {
            Some(wanted.resolve(caller.tools, &caller.dir)?)
        },
        ..NewTask::new(
            planned,
            target,
            caller.dir.clone(),
            caller.environment.clone(),
        )
    })
}

/// Tells the model what was stored.
fn receipt(task: &Task, grant: Option<Grant>, notes: Vec<String>) -> String {
    let now = clock::now();
    let id = task.id;
    let when = format!(
        "{} ({})",
        clock::relative(task.due, now),
        clock::stamp(task.due)
    );
    let mut lines = vec![match (&task.plan.schedule.poll, &task.plan.check) {
        (Some(_), Some(check)) if task.plan.schedule.is_eager() => {
            let last = clock::stamp(task.last_due());
            format!(
                "Stored as task {id}. It waits for {}; you will be woken by {last}.",
                check.condition.describe()
            )
        }
        (Some(_), _) => {
            let last = clock::stamp(task.last_due());
            format!("Stored as task {id}. The first check is {when}; you will be woken by {last}.")
        }
        (None, Some(_)) => {
            format!("Stored as task {id}. The command runs {when}; you will be woken when it ends.")
        }
        (None, None) => format!("Stored as task {id}. You will be woken {when}."),
    }];
    lines.extend(notes);
    lines.push(match grant {
        Some(grant) if grant.why_over(task.due).is_none() => {
            format!("The woken turn can read and search, and has this chain's grant: {}.", grant.describe(now))
        }
        _ => format!(
            "The woken turn can only read and search: it can't write, run commands, use the network or start agents. \
             Only the user can allow more, by typing: /delay grant {id} --allow RULE"
        ),
    });
    lines.push("End your turn when you have nothing else to do.".into());
    lines.join("\n")
}
