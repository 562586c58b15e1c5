//! `delay grant ID`.

use std::{env, time::Duration};

use clap::Args;
use serde::Serialize;

use super::{exit::Exit, out::Format};
use crate::{
    agent::{granting, granting::GrantRequest},
    error::{Error, Kind},
    hosts::table,
    store::Store,
    task::{TaskId, environment::TASK_VARIABLE, grant::Grant},
    time::{clock, duration},
};

#[derive(Args)]
#[command(
    after_help = "Example:\n  delay grant ID --allow 'bash(kubectl rollout undo deploy/web)' --max-calls 1 --valid 30m"
)]
pub struct GrantFlags {
    /// The task's id, or a unique start of it
    id: String,
    /// A tool's name, 'bash(EXACT COMMAND)', or all; may be repeated
    #[arg(long, value_name = "TOOL", required_unless_present = "revoke")]
    allow: Vec<String>,
    /// How many calls it allows in all, follow-ups included
    #[arg(long, value_name = "N", required_unless_present = "revoke")]
    max_calls: Option<u32>,
    /// How long it lasts after the task's last possible due time
    #[arg(long, value_name = "DUR", value_parser = duration::parse, required_unless_present = "revoke")]
    valid: Option<Duration>,
    /// Take the grant back, in the middle of a turn too
    #[arg(long, conflicts_with_all = ["allow", "max_calls", "valid"])]
    revoke: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Granted<'a> {
    id: TaskId,
    grant: &'a Grant,
}

impl GrantFlags {
    pub fn run(&self, store: &Store) -> Exit {
        if table::is_in_an_agent() || env::var_os(TASK_VARIABLE).is_some() {
            return Err(Error::new(
                Kind::NotTheUser,
                "only the user can grant: from their own terminal, or by typing /delay grant",
            ));
        }
        // A chain has one grant, so any of its ids will do.
        let task = store.latest(store.find(&self.id, &[])?)?;
        let id = task.id;
        let Some(session) = task.target.session() else {
            return Err(Error::usage(format!(
                "task {id} wakes no agent, so there is nothing to grant"
            )));
        };
        let (Some(max_calls), Some(valid)) = (self.max_calls, self.valid) else {
            let grant = granting::revoke(store, id)?;
            return self.format.report(
                &Granted { id, grant: &grant },
                &format!("{id} is reassess-only again"),
            );
        };
        let request = GrantRequest {
            allow: self.allow.clone(),
            max_calls,
            valid,
        };
        let grant = request.give(store, id, &table::named(&session.host)?.facts.tools)?;
        self.format.report(
            &Granted { id, grant: &grant },
            &format!("{id} may use {}", grant.describe(clock::now())),
        )
    }
}
