//! `delay WAIT`: waits here, with no store.

use std::{env, path::Path};

use clap::Args;

use super::{
    exit::Exit,
    out,
    out::Format,
    plan,
    plan::DryRun,
    progress::{CheckOutput, TerminalView},
    result::OutputFlags,
    wait_flags::WaitFlags,
};
use crate::{
    error::refuse_if,
    wait::{foreground, request::WaitKind},
};

#[derive(Args)]
pub struct Foreground {
    #[command(flatten)]
    pub flags: WaitFlags,
    #[command(flatten)]
    output: OutputFlags,
    /// Show the check's output, live, on stderr
    #[arg(long, short, help_heading = "Output")]
    verbose: bool,
}

impl Foreground {
    pub fn run(&self) -> Exit {
        let planned = self.flags.plan(WaitKind::Foreground)?;
        let action = self.flags.action.as_deref();
        crate::task::new::check_size("action", action)?;
        refuse_if(
            self.verbose && planned.plan.check.is_none(),
            "--verbose shows a check's output, and needs one: add -- COMMAND",
        )?;
        let preflight = planned
            .plan
            .preflight(env::var_os("PATH").as_deref(), Path::new("."));
        if self.flags.dry_run {
            if let Err(error) = preflight {
                out::note(&error.message);
            }
            return Format {
                json: self.output.json,
            }
            .report(
                &DryRun::of(&planned, action, None),
                &plan::in_words(&planned),
            );
        }
        preflight?;
        planned.save_prompt()?;
        let check_output = if self.verbose {
            CheckOutput::Shown
        } else {
            CheckOutput::Hidden
        };
        let report = foreground::run(&planned, &mut TerminalView::new(&self.output, check_output))?;
        self.output.finish(&report, action, None)
    }
}
