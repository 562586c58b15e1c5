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
    then::Successor,
    wait_flags::WaitFlags,
};
use crate::{
    error::{Result, refuse_if},
    wait::{condition::Cost, foreground, kind::WaitKind},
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
    /// On success, become this command. No shell reads it
    #[arg(long, value_name = "COMMAND", help_heading = "Output")]
    then: Option<String>,
}

impl Foreground {
    pub fn successor(&self) -> Result<Option<Successor>> {
        let Some(successor) = self.then.as_deref().map(Successor::new).transpose()? else {
            return Ok(None);
        };
        successor.preflight()?;
        Ok((!self.flags.dry_run).then_some(successor))
    }

    pub fn run(&self) -> Exit {
        let planned = self.flags.plan(WaitKind::Foreground)?;
        let action = self.flags.action.as_deref();
        crate::task::new::check_size("action", action)?;
        refuse_if(
            self.verbose
                && planned
                    .plan
                    .condition()
                    .is_none_or(|condition| condition.cost() != Cost::Process),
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
                &DryRun::of(&planned, action, None).then(self.then.as_deref()),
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
        let output = OutputFlags {
            leaves_stdout: self.then.is_some(),
            suppress_action: self.output.suppress_action
                || (self.then.is_some() && action.is_none()),
            ..self.output
        };
        let report = foreground::run(&planned, &mut TerminalView::new(&output, check_output))?;
        output.finish(&report, action, None)
    }
}
