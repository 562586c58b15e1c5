//! Hands a call to its tool.

use serde_json::Value;

use super::{
    arguments::{CancelArguments, PollArguments, ScheduleArguments},
    caller::{Caller, Reply},
    definition::Definition,
    list, schedule,
};
use crate::{
    agent::action::OwnTool,
    error::{Result, refuse_if},
    store::Store,
    task::Session,
    text,
};

pub fn call(store: &Store, caller: &Caller, tool: OwnTool, input: &Value) -> Result<Reply> {
    refuse_if(
        !tool.is_free() && caller.limited_by(store)?.is_some(),
        format_args!("a woken turn may not use {}", tool.name()),
    )?;
    let input = Definition::of(tool).input(input)?;
    match tool {
        OwnTool::Schedule => schedule::add(store, caller, PollArguments::default(), input.read()?),
        OwnTool::Poll => {
            let poll: PollArguments = input.read()?;
            refuse_if(
                !poll.has_condition(),
                "say what to wait for: command, file, pid, tcp or http",
            )?;
            let later: ScheduleArguments = input.read()?;
            schedule::add(store, caller, poll, later)
        }
        OwnTool::List => Ok(Reply::Text(list::tasks_of(store, &caller.session)?)),
        OwnTool::Cancel => Ok(Reply::Text(cancel(store, &caller.session, &input.read()?)?)),
    }
}

fn cancel(store: &Store, session: &Session, arguments: &CancelArguments) -> Result<String> {
    let task = store.find(&arguments.id.0, std::slice::from_ref(session))?;
    let cancelled = store.cancel(task.id, "the agent")?;
    for task in &cancelled {
        store.await_stop(task.id)?;
    }
    Ok(format!(
        "Cancelled task {}.",
        text::joined(cancelled.iter().map(|task| task.id), " and ")
    ))
}
