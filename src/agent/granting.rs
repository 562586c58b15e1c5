//! Turns what the user typed into a grant, or says why it can't be one.

use std::time::Duration;

use super::action::{Effect, OwnTool, ToolTable, is_mcp_tool};
use crate::{
    error::{Error, Kind, Result, refuse_if},
    store::Store,
    task::{
        Task, TaskId,
        grant::{Grant, Rule},
        new::check_size,
        trace::{MAX_CALLS, Step},
    },
    text,
    time::clock,
    wait::request::WaitKind,
};

pub struct GrantRequest {
    pub allow: Vec<String>,
    pub max_calls: u32,
    pub valid: Duration,
}

fn tool_named(typed: &str, tools: &ToolTable) -> Result<String> {
    const NEEDLESS: &str = "needs no grant: every woken turn may use it";
    const OUTSIDE: &str =
        "can't be granted: it acts outside the woken turn, where the limits don't reach";
    let lower = typed.to_lowercase();
    let spelled = |name: &str| name.to_lowercase().replace(['_', '-'], "");
    let listed = tools
        .tools
        .iter()
        .find(|(name, _)| spelled(name) == spelled(typed));
    let why = match (listed, tools.own(&lower).or(OwnTool::named(&lower))) {
        (Some((name, effect)), _) if effect.is_grantable() => return Ok((*name).into()),
        (Some((_, effect)), _) if effect.is_free() => NEEDLESS.into(),
        (None, Some(own)) if own.is_free() => NEEDLESS.into(),
        (Some(_), _) | (None, Some(_)) => OUTSIDE.into(),
        (None, None) if is_mcp_tool(&lower) => return Ok(typed.into()),
        (None, None) => {
            let tools = Vec::from_iter(tools.grantable()).join(", ");
            format!("is no tool that can be granted; these can: {tools}, and mcp__SERVER__TOOL")
        }
    };
    Err(Error::new(
        Kind::BadTool,
        format!("{:?} {why}", text::head(typed, 80)),
    ))
}

/// Whether `command` is written as the hosts write their own rules. As an exact command it would match nothing meant.
fn is_pattern(command: &str) -> bool {
    let last = command.rsplit(' ').next().unwrap_or(command);
    let ends_open =
        last.ends_with(":*") || (last.ends_with('*') && !last.contains(['/', '.', '$']));
    let is_quoted = command.contains(['"', '\'']);
    ends_open || command.starts_with('*') || (!is_quoted && command.contains(" * "))
}

/// `all`, `write`, `write,edit` or `bash(exact command)`.
fn rules(typed: &str, tools: &ToolTable) -> Result<Vec<Rule>> {
    check_size("--allow", Some(typed))?;
    let typed = typed.trim();
    if let Some((tool, command)) = typed
        .strip_suffix(')')
        .and_then(|typed| typed.split_once('('))
    {
        let tool = tool_named(tool.trim(), tools)?;
        let command = command.trim();
        if let Some((shell, _)) = tools
            .tools
            .iter()
            .find(|(_, effect)| matches!(effect, Effect::Run { .. }))
        {
            refuse_if(
                tool != *shell,
                format_args!("only {shell} takes an exact command; write --allow {tool}"),
            )?;
        }
        refuse_if(
            command.is_empty(),
            format_args!("{tool}() names no command; write --allow {tool} for any command"),
        )?;
        refuse_if(
            is_pattern(command),
            "a grant takes no patterns: write the exact command, with ./* where the shell is to expand a star",
        )?;
        return Ok(vec![Rule {
            tool,
            command: Some(command.into()),
        }]);
    }
    let names = if typed.eq_ignore_ascii_case("all") {
        tools.grantable().map(String::from).collect()
    } else {
        typed
            .split(',')
            .map(|tool| tool_named(tool.trim(), tools))
            .collect::<Result<Vec<_>>>()?
    };
    Ok(names
        .into_iter()
        .map(|tool| Rule {
            tool,
            command: None,
        })
        .collect())
}

/// Changes the grant of a task, and traces it.
fn change(
    store: &Store,
    id: TaskId,
    step: Step,
    change: impl FnOnce(&Task, Option<Grant>) -> Result<Grant>,
) -> Result<Grant> {
    store.update_even_if_ended(id, |task| {
        let grant = store.update_grant(task, |stored| {
            let grant = change(task, stored.clone())?;
            *stored = Some(grant.clone());
            Ok(grant)
        })?;
        task.trace
            .add(clock::now(), step, &grant.describe(clock::now()));
        Ok(grant)
    })
}

impl GrantRequest {
    /// Takes the place of any earlier grant of the chain.
    pub fn give(&self, store: &Store, id: TaskId, tools: &ToolTable) -> Result<Grant> {
        refuse_if(
            !(1..=MAX_CALLS).contains(&(self.max_calls as usize)),
            format_args!("--max-calls runs from 1 to {MAX_CALLS}"),
        )?;
        refuse_if(
            self.valid.is_zero() || self.valid > WaitKind::Stored.ceiling(),
            "--valid must be more than 0, and at most 366 days",
        )?;
        let mut allow = Vec::new();
        for typed in &self.allow {
            for rule in rules(typed, tools)? {
                if !allow.contains(&rule) {
                    allow.push(rule);
                }
            }
        }
        change(store, id, Step::Granted, |task, _| {
            if !task.is_pending() {
                let message = format!(
                    "task {id} is already {}, so there is no wake left to allow more",
                    task.state()
                );
                return Err(Error::new(Kind::Ended, message));
            }
            let from = if task.is_waiting() {
                task.last_due().max(clock::now())
            } else {
                clock::now()
            };
            Ok(Grant {
                allow,
                max_calls: self.max_calls,
                used: 0,
                until: from + self.valid,
                revoked: false,
            })
        })
    }
}

/// An ended task's grant can be taken back too: a turn that continues its wake could still spend it.
pub fn revoke(store: &Store, id: TaskId) -> Result<Grant> {
    let none = || {
        Error::new(
            Kind::NoGrant,
            format!("task {id} has no grant; it is reassess-only already"),
        )
    };
    change(store, id, Step::Revoked, |_, grant| {
        Ok(Grant {
            revoked: true,
            ..grant.ok_or_else(none)?
        })
    })
}
