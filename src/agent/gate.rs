//! Decides one action of a limited turn, the same way for every host.

use std::time::Duration;

use super::{action::Action, places::Places, rules, shell};
use crate::{
    task::grant::{Grant, Rule, Scope},
    text,
    time::clock::Time,
};

const TURN_TIME: Duration = Duration::from_secs(30 * 60);
pub const STORE_IS_CLOSED: &str =
    "delay's store is closed to a woken turn, and so is /proc; use delay_list";

pub struct Call<'a> {
    /// As the host names it, which is how a grant does.
    pub tool: &'a str,
    pub action: Action,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Decision {
    /// Within reassess-only. The host's own permissions still apply.
    Free,
    /// Allowed by the grant, which it debits, and which answers the host's permission prompt.
    Granted,
    /// `delay` has no say: the host treats it as a call of the user's own turn.
    Open,
    Denied(String),
    /// Denied, and the turn should be stopped.
    Over(String),
}

/// What a turn is held to.
pub struct Restrictions<'a> {
    pub grant: Option<&'a Grant>,
    /// When the wake's own turn began. A turn that only continues it has no time limit but the grant's.
    pub began: Option<Time>,
    pub places: &'a Places,
    /// The tool to search with.
    pub search: &'a str,
}

pub fn deadline(began: Time, grant: Option<&Grant>) -> Time {
    if grant.is_some_and(Grant::is_unlimited) {
        return Time::MAX;
    }
    let until = grant.and_then(Grant::until).unwrap_or(began);
    until.max(began + TURN_TIME)
}

fn covers(rule: &Rule, call: &Call<'_>, places: &Places) -> bool {
    if !rule.tool.eq_ignore_ascii_case(call.tool) {
        return false;
    }
    match (&rule.scope, &call.action) {
        (Scope::Any { .. }, _) => true,
        (
            Scope::Exact { command: allowed },
            Action::Run {
                command,
                is_altered: false,
            },
        ) => command.trim_matches([' ', '\n']) == allowed,
        (
            Scope::Prefix { prefix },
            Action::Run {
                command,
                is_altered: false,
            },
        ) => shell::begins_with(command, prefix),
        (Scope::Paths { under, glob, .. }, Action::Write(path)) => places
            .targets(path)
            .iter()
            .all(|file| rules::names_file(under, glob, file)),
        _ => false,
    }
}

/// So that the model can put its call right.
fn what_is_allowed(grant: &Grant) -> String {
    let mut allowed = format!("It allows {}", text::joined(grant.rules(), ", "));
    if grant
        .rules()
        .iter()
        .any(|rule| matches!(rule.scope, Scope::Prefix { .. }))
    {
        allowed += ". A * stands for the rest of one plain command: no &&, ;, |, $, backticks, or redirection but 2>&1. Quoted text may span lines";
    }
    allowed
}

pub fn decide(call: &Call<'_>, restrictions: &Restrictions<'_>, now: Time) -> Decision {
    if restrictions.grant.is_some_and(Grant::is_unlimited) {
        return Decision::Open;
    }
    if restrictions
        .began
        .is_some_and(|began| now >= deadline(began, restrictions.grant))
    {
        return Decision::Over("this woken turn has run out of time".into());
    }
    let places = restrictions.places;
    let why = match &call.action {
        Action::Read(path) | Action::Write(path) if places.is_private(path) => STORE_IS_CLOSED.into(),
        Action::Search(folders) if folders.iter().any(|folder| places.reaches_private(folder)) => {
            "this search would reach delay's store, which is closed to a woken turn; search a folder beside it".into()
        }
        Action::Harmless | Action::Read(_) | Action::Search(_) => return Decision::Free,
        Action::Own(tool) if tool.is_free() => return Decision::Free,
        Action::Own(_) => format!("a woken turn may not use {}", call.tool),
        _ => match why_not_granted(call, restrictions, now) {
            None => return Decision::Granted,
            Some(why) if matches!(call.action, Action::Run { .. }) => {
                format!("{why}; to search, use {}", restrictions.search)
            }
            Some(why) => why,
        },
    };
    Decision::Denied(why)
}

fn why_not_granted(call: &Call<'_>, restrictions: &Restrictions<'_>, now: Time) -> Option<String> {
    let tool = call.tool;
    let Some(grant) = restrictions.grant else {
        return Some(format!(
            "this woken turn is reassess-only, so {tool} is not allowed"
        ));
    };
    if let Some(why) = grant.why_over(now) {
        return Some(format!(
            "the grant is {why}, so this turn is reassess-only, and {tool} is not allowed"
        ));
    }
    let is_covered = grant
        .rules()
        .iter()
        .any(|rule| covers(rule, call, restrictions.places));
    match &call.action {
        Action::Escape(input) => Some(format!("no grant covers {input}")),
        Action::Write(path) if restrictions.places.is_setting(path) => {
            Some("no grant covers a host's own settings".into())
        }
        Action::Write(_)
        | Action::Run { .. }
        | Action::Network
        | Action::Housekeeping
        | Action::Mcp
            if is_covered =>
        {
            None
        }
        _ => Some(format!(
            "this call of {tool} is outside the grant. {}",
            what_is_allowed(grant)
        )),
    }
}

#[cfg(test)]
mod tests;
