//! Hands a call to its tool.

use serde_json::Value;

use super::{
    arguments::{CancelArguments, PollArguments},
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
        caller.woken_by.is_some() && !tool.is_free(),
        format_args!("a woken turn may not use {}", tool.name()),
    )?;
    let input = Definition::of(tool).input(input)?;
    match tool {
        OwnTool::Schedule => schedule::add(store, caller, PollArguments::default(), input.read()?),
        OwnTool::Poll => schedule::add(store, caller, input.read()?, input.read()?),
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
