//! Decides one tool call of a woken turn. Pure, and the same for every host: a host only names its tools.

use std::{path::Path, time::Duration};

use serde_json::Value;

use super::tools::Tool;
use crate::{
    task::grant::{Grant, Rule},
    wait::clock::{self, Time},
};

const TURN_TIME: Duration = Duration::from_secs(30 * 60);

/// A host's tools, by what they can do. A tool that is in no list is denied.
pub struct Toolbox {
    /// Local read and search.
    pub reading: &'static [&'static str],
    pub grantable: &'static [&'static str],
    /// They start work that outlives the turn, and so the gate.
    pub outliving: &'static [&'static str],
    pub shell: &'static str,
    /// Inputs that leave the sandbox or the turn.
    pub escapes: &'static [&'static str],
    /// Inputs of the shell tool that can't change what its command does.
    pub remarks: &'static [&'static str],
    /// What the host puts before the names of `delay`'s own tools.
    pub own_prefix: &'static str,
}

pub struct Call<'a> {
    pub tool: &'a str,
    pub input: &'a Value,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Decision {
    /// Within reassess-only. The host's own permissions still apply.
    Free,
    /// Allowed by the grant, which it debits, and which answers the host's permission prompt.
    Granted,
    Denied(String),
    /// Denied, and the turn should be stopped.
    Over(String),
}

/// What a turn is held to.
pub struct Limits<'a> {
    pub toolbox: &'a Toolbox,
    pub grant: Option<&'a Grant>,
    pub began: Time,
    /// Whether a path, as a tool got it, is inside the store.
    pub is_private: &'a dyn Fn(&Path) -> bool,
    /// Whether a path is part of what sets up the gate.
    pub is_setting: &'a dyn Fn(&Path) -> bool,
}

pub fn deadline(began: Time, grant: Option<&Grant>) -> Time {
    clock::after(began, TURN_TIME).max(grant.map_or(began, |grant| grant.until))
}

fn is_set(value: &Value) -> bool {
    !matches!(value, Value::Null | Value::Bool(false)) && value != "false" && value != ""
}

impl Toolbox {
    pub fn own(&self, tool: &str) -> Option<Tool> {
        Tool::named(tool.strip_prefix(self.own_prefix)?)
    }

    fn covers(&self, rule: &Rule, call: &Call<'_>) -> bool {
        let is_plain = |(name, value): (&String, &Value)| {
            name == "command" || self.remarks.contains(&name.as_str()) || !is_set(value)
        };
        let is_exactly = |command: &String| {
            call.input["command"].as_str().is_some_and(|asked| asked.trim_matches([' ', '\n']) == command)
                && call.input.as_object().is_some_and(|input| input.iter().all(is_plain))
        };
        rule.tool.eq_ignore_ascii_case(call.tool) && rule.command.as_ref().is_none_or(is_exactly)
    }
}

pub fn decide(call: &Call<'_>, limits: &Limits<'_>, now: Time) -> Decision {
    let Limits { toolbox, grant, .. } = *limits;
    let (tool, deny) = (call.tool, Decision::Denied);
    let paths = || {
        ["path", "file_path", "notebook_path"].into_iter().filter_map(|name| call.input[name].as_str()).map(Path::new)
    };
    if now >= deadline(limits.began, grant) {
        return Decision::Over("this woken turn has run out of time".into());
    }
    if paths().any(limits.is_private) {
        return deny("delay's store is closed to a woken turn; use delay_list".into());
    }
    match toolbox.own(tool) {
        Some(own) if own.is_free() => return Decision::Free,
        Some(_) => return deny(format!("a woken turn may not use {tool}")),
        None if toolbox.reading.contains(&tool) => return Decision::Free,
        None => {}
    }
    let Some(grant) = grant else { return deny(format!("this woken turn is reassess-only, so {tool} is not allowed")) };
    if let Some(lapse) = grant.lapse(now) {
        deny(format!("the grant is {lapse}, so this turn is reassess-only, and {tool} is not allowed"))
    } else if toolbox.outliving.contains(&tool) || !grant.allow.iter().any(|rule| toolbox.covers(rule, call)) {
        deny(format!("this call of {tool} is outside the grant"))
    } else if let Some(escape) = toolbox.escapes.iter().find(|escape| is_set(&call.input[**escape])) {
        deny(format!("no grant covers {escape}"))
    } else if paths().any(limits.is_setting) {
        deny("no grant covers the host's own settings".into())
    } else {
        Decision::Granted
    }
}
