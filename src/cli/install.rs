//! `delay install` and `delay uninstall`.

use clap::Args;
use serde::Serialize;

use super::{exit::Exit, out::Format};
use crate::{
    error::{Error, Result, refuse_if},
    hosts::{installation::Direction, table},
    setup::{
        change::Change,
        install::{
            Done, Run, {self},
        },
    },
    store::Store,
    sys::files,
    text,
};

#[derive(Args)]
pub struct Install {
    #[arg(help = format!("{}, or service", table::names(", ")))]
    what: String,
    #[arg(long, help = format!("For {}: in this directory only, not for the user", table::names_with_projects()))]
    project: bool,
    /// Say what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Installed<'a> {
    dry_run: bool,
    changes: Vec<Changed>,
    commands: &'a [String],
    notes: &'a [String],
}

#[derive(Serialize)]
struct Changed {
    action: &'static str,
    path: String,
}

impl Install {
    pub fn run(&self, store: &Store, direction: Direction) -> Exit {
        let done = self.apply(store, direction)?;
        let changed = |change: &Change| Changed {
            action: change.verb(),
            path: change.path.to_string_lossy().into(),
        };
        let installed = Installed {
            dry_run: self.dry_run,
            changes: done.plan.changes.iter().map(changed).collect(),
            commands: &done.commands,
            notes: &done.plan.notes,
        };
        self.format
            .report(&installed, &self.text(&installed, direction))
    }

    fn apply(&self, store: &Store, direction: Direction) -> Result<Done> {
        let run = if self.dry_run { Run::Dry } else { Run::Real };
        if self.what.eq_ignore_ascii_case("service") {
            let hosts = table::names_with_projects();
            refuse_if(
                self.project,
                format_args!("--project is for {hosts}: the service is the user's"),
            )?;
            return match direction {
                Direction::Install => install::add_service(store, run),
                Direction::Uninstall => install::remove_service(store, run),
            };
        }
        let Ok(host) = table::named(&self.what) else {
            let what = text::head(&self.what, 40);
            return Err(Error::usage(format!(
                "can't install {what:?}; choose {} or service",
                table::names(", ")
            )));
        };
        let project = if self.project {
            Some(files::current_dir()?)
        } else {
            None
        };
        install::host(store, host, project.as_deref(), direction, run)
    }

    fn text(&self, installed: &Installed<'_>, direction: Direction) -> String {
        let mut lines = Vec::new();
        for Changed { action, path } in &installed.changes {
            lines.push(if self.dry_run {
                format!("would {action} {path}")
            } else {
                format!("{action}d {path}")
            });
        }
        for command in installed.commands {
            lines.push(if self.dry_run {
                format!("would run {command}")
            } else {
                format!("ran {command}")
            });
        }
        if lines.is_empty() {
            let state = match direction {
                Direction::Install => "installed and up to date",
                Direction::Uninstall => "not installed",
            };
            lines.push(format!("nothing to change: {} is {state}", self.what));
        }
        lines.extend_from_slice(installed.notes);
        lines.join("\n")
    }
}
