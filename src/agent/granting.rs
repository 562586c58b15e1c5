//! Turns what the user typed into a grant, or says why it can't be one.

use std::time::Duration;

use super::{gate::Toolbox, tools::Tool};
use crate::{
    error::{Error, Result, refuse_if},
    task::{
        State, Store, Task,
        grant::{Grant, Rule},
        record::check_size,
        trace::MAX_CALLS,
    },
    text,
    wait::{clock, request::Place},
};

pub struct Request {
    pub allow: Vec<String>,
    pub max_calls: u32,
    pub valid: Duration,
}

/// `mcp__SERVER__TOOL`, in full: a whole server's tools can change under a grant.
fn is_foreign_tool(name: &str) -> bool {
    let parts = name.strip_prefix("mcp__").and_then(|rest| rest.split_once("__"));
    parts.is_some_and(|(server, tool)| !server.is_empty() && !tool.is_empty())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
}

fn tool_named(typed: &str, toolbox: &Toolbox) -> Result<String> {
    let lower = typed.to_lowercase();
    let spelled = |name: &str| name.to_lowercase().replace(['_', '-'], "");
    let among = |tools: &[&'static str]| tools.iter().copied().find(|tool| spelled(tool) == spelled(typed));
    let own = toolbox.own(&lower).or(Tool::named(&lower));
    let why = if let Some(tool) = among(toolbox.grantable) {
        return Ok(tool.into());
    } else if among(toolbox.reading).is_some() || own.is_some_and(Tool::is_free) {
        "needs no grant: every woken turn may use it".to_owned()
    } else if among(toolbox.outliving).is_some() || own.is_some() {
        "can't be granted: it acts outside the woken turn, where the limits don't reach".to_owned()
    } else if is_foreign_tool(&lower) {
        return Ok(typed.into());
    } else {
        format!("is no tool that can be granted; these can: {}, and mcp__SERVER__TOOL", toolbox.grantable.join(", "))
    };
    Err(Error::refused("bad_tool", format!("{:?} {why}", text::head(typed, 80))))
}

/// `all`, `write`, `write,edit` or `bash(exact command)`.
fn rules(typed: &str, toolbox: &Toolbox) -> Result<Vec<Rule>> {
    check_size("--allow", Some(typed))?;
    let typed = typed.trim();
    if let Some((tool, command)) = typed.strip_suffix(')').and_then(|typed| typed.split_once('(')) {
        let (tool, command) = (tool_named(tool.trim(), toolbox)?, command.trim());
        refuse_if(
            tool != toolbox.shell,
            format_args!("only {} takes an exact command; write --allow {tool}", toolbox.shell),
        )?;
        refuse_if(command.is_empty(), format_args!("{tool}() names no command; write --allow {tool} for any command"))?;
        refuse_if(command == "*" || command.ends_with(":*"), "a grant takes no patterns: write the exact command")?;
        return Ok(vec![Rule { tool, command: Some(command.into()) }]);
    }
    let tools = match typed.eq_ignore_ascii_case("all") {
        true => toolbox.grantable.iter().map(|&tool| tool.into()).collect(),
        false => typed.split(',').map(|tool| tool_named(tool.trim(), toolbox)).collect::<Result<Vec<_>>>()?,
    };
    Ok(tools.into_iter().map(|tool| Rule { tool, command: None }).collect())
}

/// Changes the grant of a pending task, and traces it.
fn change(
    store: &Store,
    id: &str,
    event: &str,
    change: impl FnOnce(&Task, Option<Grant>) -> Result<Grant>,
) -> Result<Grant> {
    store.update(id, |task| {
        if !task.state.is_pending() {
            return Err(Error::refused(
                "ended",
                format!("task {id} is already {}, so there is no turn left to limit", task.state),
            ));
        }
        let grant = store.update_grant(task, |grant| Ok(grant.insert(change(task, grant.clone())?).clone()))?;
        task.trace.add(clock::now(), event, &grant.describe(clock::now()));
        Ok(grant)
    })
}

impl Request {
    /// Takes the place of any earlier grant of the chain.
    pub fn give(&self, store: &Store, id: &str, toolbox: &Toolbox) -> Result<Grant> {
        refuse_if(
            !(1..=MAX_CALLS).contains(&(self.max_calls as usize)),
            format_args!("--max-calls runs from 1 to {MAX_CALLS}"),
        )?;
        refuse_if(
            self.valid.is_zero() || self.valid > Place::Stored.ceiling(),
            "--valid must be more than 0, and at most 366 days",
        )?;
        let mut allow = Vec::new();
        for rule in self.allow.iter().map(|typed| rules(typed, toolbox)).collect::<Result<Vec<_>>>()?.concat() {
            if !allow.contains(&rule) {
                allow.push(rule);
            }
        }
        change(store, id, "granted", |task, _| {
            let from = if task.state == State::Waiting { task.last_due().max(clock::now()) } else { clock::now() };
            Ok(Grant {
                allow,
                max_calls: self.max_calls,
                used: 0,
                until: clock::after(from, self.valid),
                revoked: false,
            })
        })
    }
}

pub fn revoke(store: &Store, id: &str) -> Result<Grant> {
    let none = || Error::refused("no_grant", format!("task {id} has no grant; it is reassess-only already"));
    change(store, id, "revoked", |_, grant| Ok(Grant { revoked: true, ..grant.ok_or_else(none)? }))
}
