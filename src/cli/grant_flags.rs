//! The flags that describe a grant, shared by `add` and `grant`.

use std::{env, path::Path, time::Duration};

use clap::Args;

use crate::{
    agent::granting::GrantRequest,
    error::{Error, Kind, Result},
    hosts::table,
    syntax::Syntax,
    task::{Target, environment::TASK_VARIABLE, grant::NewGrant},
    time::duration,
};

#[derive(Args)]
#[command(next_help_heading = "Grant")]
pub struct GrantFlags {
    /// What the woken turn may do: a tool, 'bash(git push *)', 'edit(src/**)', all, or session; may be repeated
    #[arg(long, value_name = "RULE")]
    allow: Vec<String>,
    /// How many calls it allows in all, follow-ups included [default: 25]
    #[arg(long, value_name = "N")]
    max_calls: Option<u32>,
    /// How long it lasts after the task's last possible due time [default: 1h]
    #[arg(long, value_name = "DUR", value_parser = duration::parse)]
    valid: Option<Duration>,
}

/// `what` is what only the user can do.
pub fn refuse_unless_user(what: &str) -> Result<()> {
    if table::is_in_an_agent() || env::var_os(TASK_VARIABLE).is_some() {
        let message = format!(
            "only the user can {what}: from their own terminal, or by typing it after /delay"
        );
        return Err(Error::new(Kind::NotTheUser, message));
    }
    Ok(())
}

impl GrantFlags {
    pub fn request(&self) -> GrantRequest {
        GrantRequest {
            syntax: Syntax::Flags,
            allow: self.allow.clone(),
            max_calls: self.max_calls,
            valid: self.valid,
        }
    }

    /// For a task with this target, whose session works in `dir`.
    pub fn resolve(&self, target: &Target, dir: &Path) -> Result<NewGrant> {
        refuse_unless_user("grant")?;
        let Some(session) = target.session() else {
            return Err(Error::usage(
                "the task wakes no agent, so there is nothing to grant",
            ));
        };
        self.request()
            .resolve(&table::named(&session.host)?.facts.tools, dir)
    }
}
