//! `delay doctor`.

use clap::Args;
use console::style;
use serde_json::json;

use super::{exit::Exit, out};
use crate::{
    hosts::diagnosis::{Diagnosis, Level},
    setup::doctor,
    store::Store,
    text,
};

#[derive(Args)]
pub struct Doctor {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn lines(diagnosis: &Diagnosis) -> String {
    let level = match diagnosis.level {
        Level::Ok => style("ok").green(),
        Level::Note => style("note").yellow(),
        Level::Problem => style("problem").red(),
    };
    let fix = diagnosis
        .fix
        .as_ref()
        .map(|fix| format!("\n{:23}fix: {}", "", text::one_line(fix)))
        .unwrap_or_default();
    format!(
        "{level:7} {:14} {}{fix}",
        diagnosis.check,
        text::one_line(&diagnosis.message)
    )
}

impl Doctor {
    pub fn run(&self) -> Exit {
        let found = doctor::examine(&Store::locate());
        let is_well = found
            .iter()
            .all(|diagnosis| diagnosis.level != Level::Problem);
        if self.json {
            out::json(&json!({ "success": is_well, "checks": found }))?;
        } else {
            out::styled(&found.iter().map(lines).collect::<Vec<_>>().join("\n"))?;
        }
        Ok((!is_well).into())
    }
}
