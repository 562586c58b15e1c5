//! `delay grant ID`.

use std::time::Duration;

use clap::Args;
use serde_json::json;

use super::{exit::Exit, out};
use crate::{
    agent::{granting, granting::Request},
    error::{Error, Kind, refuse_if},
    hosts,
    hosts::sessions,
    store::Store,
    task::environment::TASK_VARIABLE,
    time::{clock, duration},
};

#[derive(Args)]
#[command(
    after_help = "Example:\n  delay grant ID --allow 'bash(kubectl rollout undo deploy/web)' --max-calls 1 --valid 30m"
)]
pub struct Grant {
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
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Grant {
    pub fn run(&self) -> Exit {
        if !sessions::agents().is_empty()
            || [TASK_VARIABLE, "CLAUDECODE", "DSH_SHELL"]
                .iter()
                .any(|name| std::env::var_os(name).is_some())
        {
            return Err(Error::new(
                Kind::NotTheUser,
                "only the user can grant: from their own terminal, or with /delay grant in DSH",
            ));
        }
        let store = Store::locate();
        // A chain has one grant, so any of its ids will do.
        let task = store.latest(store.find(&self.id, &[])?)?;
        let host = task
            .target
            .session()
            .map(|session| hosts::named(&session.host))
            .transpose()?;
        refuse_if(
            host.is_none(),
            format_args!(
                "task {} wakes no agent, so there is nothing to grant",
                task.id
            ),
        )?;
        let grant = match (host, self.max_calls, self.valid) {
            (Some(host), Some(max_calls), Some(valid)) => Request {
                allow: self.allow.clone(),
                max_calls,
                valid,
            }
            .give(&store, &task.id, host.tool_table())?,
            _ => granting::revoke(&store, &task.id)?,
        };
        let said = if self.revoke {
            "is reassess-only again".into()
        } else {
            format!("may use {}", grant.describe(clock::now()))
        };
        out::report(
            self.json,
            &json!({ "success": true, "id": task.id, "grant": grant }),
            &format!("{} {said}", task.id),
        )
    }
}
