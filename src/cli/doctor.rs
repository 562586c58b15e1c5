//! `delay doctor`.

use clap::Args;
use console::style;
use serde::Serialize;

use super::{
    exit::{Exit, FAILURE, SUCCESS},
    out,
};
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

#[derive(Serialize)]
struct Examined<'a> {
    success: bool,
    checks: &'a [Diagnosis],
}

fn lines(diagnosis: &Diagnosis) -> String {
    let level = match diagnosis.level {
        Level::Ok => style("ok").green(),
        Level::Note => style("note").yellow(),
        Level::Problem => style("problem").red(),
    };
    let mut lines = format!(
        "{level:7} {:14} {}",
        diagnosis.check,
        text::one_line(&diagnosis.message)
    );
    if let Some(fix) = &diagnosis.fix {
        lines += &format!("\n{:23}fix: {}", "", text::one_line(fix));
    }
    lines
}

impl Doctor {
    pub fn run(&self, store: &Store) -> Exit {
        let found = doctor::examine(store);
        let is_well = found
            .iter()
            .all(|diagnosis| diagnosis.level != Level::Problem);
        if self.json {
            out::json(&Examined {
                success: is_well,
                checks: &found,
            })?;
        } else {
            out::styled(&text::joined(found.iter().map(lines), "\n"))?;
        }
        Ok(if is_well { SUCCESS } else { FAILURE })
    }
}
