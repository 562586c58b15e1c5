//! `delay WAIT`: waits here, with no store.

use std::path::Path;

use clap::Args;

use super::{
    exit::Exit,
    out,
    progress::Progress,
    result::Output,
    wait_flags::{WaitFlags, plan_json, plan_text},
};
use crate::{
    error::refuse_if,
    task::record::check_size,
    wait::{foreground, request::WaitKind},
};

#[derive(Args)]
pub struct Wait {
    #[command(flatten)]
    flags: WaitFlags,
    #[command(flatten)]
    output: Output,
    /// Show the check's output, live, on stderr
    #[arg(long, short, help_heading = "Output")]
    verbose: bool,
}

impl Wait {
    pub fn run(&self) -> Exit {
        let (planned, action) = (
            self.flags.plan(WaitKind::Foreground)?,
            self.flags.action.as_deref(),
        );
        check_size("action", action)?;
        refuse_if(
            self.verbose && planned.plan.check.is_none(),
            "--verbose shows a check's output, and needs one: add -- COMMAND",
        )?;
        let path = std::env::var_os("PATH");
        let preflight = planned
            .plan
            .check
            .iter()
            .try_for_each(|check| check.preflight(path.as_deref(), Path::new(".")));
        if self.flags.dry_run {
            preflight.unwrap_or_else(|error| out::note(&error.message));
            return out::report(
                self.output.json,
                &plan_json(&planned, action),
                &plan_text(&planned),
            );
        }
        preflight?;
        planned.save_prompt()?;
        let report = foreground::run(&planned, &mut Progress::new(&self.output, self.verbose))?;
        self.output.finish(&report, action, None)
    }
}
