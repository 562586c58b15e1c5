//! Gives a chain its grant, and takes it back.

use std::{path::Path, time::Duration};

use super::{action::ToolTable, rules};
use crate::{
    error::{Error, Kind, Result, refuse_if},
    store::Store,
    syntax::Syntax,
    task::{
        Task, TaskId,
        grant::{Grant, NewGrant},
        trace::{MAX_CALLS, Step},
    },
    text,
    time::{clock, clock::HOUR},
    wait::kind::WaitKind,
};

const DEFAULT_MAX_CALLS: u32 = 25;
const DEFAULT_VALID: Duration = HOUR;

/// A grant as it was asked for; `None` means not given.
pub struct GrantRequest {
    pub syntax: Syntax,
    pub allow: Vec<String>,
    pub max_calls: Option<u32>,
    pub valid: Option<Duration>,
}

impl GrantRequest {
    pub fn is_empty(&self) -> bool {
        self.allow.is_empty() && self.max_calls.is_none() && self.valid.is_none()
    }

    /// For a host with these tools, and a session that works in `dir`.
    pub fn resolve(&self, tools: &ToolTable, dir: &Path) -> Result<NewGrant> {
        let allow = self.syntax.name("allow");
        let max_calls = self.syntax.name("max-calls");
        refuse_if(
            self.allow.is_empty(),
            format_args!("a grant needs {allow}, such as 'bash(git push *)'"),
        )?;
        if self
            .allow
            .iter()
            .any(|typed| text::pasted(typed).eq_ignore_ascii_case("session"))
        {
            refuse_if(
                self.allow.len() > 1 || self.max_calls.is_some() || self.valid.is_some(),
                format_args!(
                    "{allow} session sets no limits of delay's own, so it takes no other rule, count or time"
                ),
            )?;
            return Ok(NewGrant::Session);
        }
        let count = self.max_calls.unwrap_or(DEFAULT_MAX_CALLS);
        let valid = self.valid.unwrap_or(DEFAULT_VALID);
        refuse_if(
            !(1..=MAX_CALLS).contains(&(count as usize)),
            format_args!("{max_calls} runs from 1 to {MAX_CALLS}"),
        )?;
        refuse_if(
            valid.is_zero() || valid > WaitKind::Stored.ceiling(),
            "--valid must be more than 0, and at most 366 days",
        )?;
        let mut allow = Vec::new();
        for typed in &self.allow {
            for rule in rules::parse(typed, tools, dir)? {
                if !allow.contains(&rule) {
                    allow.push(rule);
                }
            }
        }
        Ok(NewGrant::Rules {
            allow,
            max_calls: count,
            valid,
        })
    }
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

/// It takes the place of any earlier grant of the chain.
pub fn give(store: &Store, id: TaskId, new: &NewGrant) -> Result<Grant> {
    change(store, id, Step::Granted, |task, _| {
        if !task.is_pending() && !task.state().can_be_fired_again() {
            let message = format!(
                "task {id} is already {}, so there is no wake left to allow more",
                task.state()
            );
            return Err(Error::new(Kind::Ended, message));
        }
        let due = if task.is_waiting() {
            task.last_due()
        } else {
            task.ready_at()
        };
        Ok(new.for_wake_by(due.max(clock::now())))
    })
}

/// An ended task's grant can be taken back too: a turn that continues its wake could still spend it.
pub fn revoke(store: &Store, id: TaskId) -> Result<Grant> {
    change(store, id, Step::Revoked, |_, grant| match grant {
        Some(grant) => Ok(Grant {
            revoked: true,
            ..grant
        }),
        None => Err(Error::new(
            Kind::NoGrant,
            format!("task {id} has no grant; it is reassess-only already"),
        )),
    })
}
