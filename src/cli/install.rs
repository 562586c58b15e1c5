//! `delay install` and `delay uninstall`.

use clap::Args;
use serde_json::json;

use super::{exit::Exit, out};
use crate::{
    daemon::autostart,
    error::{Error, Result, refuse_if},
    hosts,
    setup::{changes::Changes, service},
    store::Store,
    sys::files,
    text,
};

#[derive(Args)]
pub struct Install {
    /// dsh, claude, or service
    what: String,
    /// For claude: in this directory only, not for the user
    #[arg(long)]
    project: bool,
    /// Say what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Install {
    pub fn run(&self, wanted: bool) -> Exit {
        let store = Store::locate();
        let (changes, commands) = if self.what.eq_ignore_ascii_case("service") {
            self.service(&store, wanted)?
        } else {
            (self.host(&store, wanted)?, Vec::new())
        };
        let told = |verb: &str, past: &str| {
            if self.dry_run {
                format!("would {verb}")
            } else {
                past.into()
            }
        };
        let mut lines: Vec<_> = changes
            .list
            .iter()
            .map(|change| {
                format!(
                    "{} {}",
                    told(change.verb(), &format!("{}d", change.verb())),
                    change.path.display()
                )
            })
            .collect();
        lines.extend(
            commands
                .iter()
                .map(|command| format!("{} {command}", told("run", "ran"))),
        );
        if lines.is_empty() {
            lines.push(format!(
                "nothing to change: {} is {}",
                self.what,
                if wanted {
                    "installed and up to date"
                } else {
                    "not installed"
                }
            ));
        }
        lines.extend(changes.notes.iter().cloned());
        let listed: Vec<_> = changes
            .list
            .iter()
            .map(|change| json!({ "action": change.verb(), "path": change.path.to_string_lossy() }))
            .collect();
        let report = json!({ "success": true, "dry_run": self.dry_run, "changes": listed, "commands": commands, "notes": changes.notes });
        out::report(self.json, &report, &lines.join("\n"))
    }

    fn host(&self, store: &Store, wanted: bool) -> Result<Changes> {
        let host = hosts::named(&self.what).map_err(|_| {
            Error::usage(format!(
                "can't install {:?}; choose dsh, claude or service",
                text::head(&self.what, 40)
            ))
        })?;
        let mut changes = host.install(
            store,
            self.project
                .then(files::current_dir)
                .transpose()?
                .as_deref(),
            wanted,
        )?;
        changes.foresee()?;
        if !self.dry_run {
            changes.apply()?;
            if wanted && let Err(error) = autostart::renew_watcher(store) {
                changes.notes.push(format!(
                    "the watcher at work may be of an older version: {error}"
                ));
            }
        }
        Ok(changes)
    }

    /// Also returns the commands that were run.
    fn service(&self, store: &Store, wanted: bool) -> Result<(Changes, Vec<String>)> {
        refuse_if(
            self.project,
            "--project is for claude: the service is the user's",
        )?;
        let mut changes = service::plan(store, wanted)?;
        changes.foresee()?;
        let is_needed = if wanted {
            !changes.list.is_empty() || (!self.dry_run && !service::is_enabled())
        } else {
            changes.was_installed
        };
        let mut commands: Vec<_> = [service::switch(wanted)]
            .into_iter()
            .chain(service::nudges(wanted))
            .filter(|_| is_needed)
            .collect();
        if !self.dry_run {
            // The service manager needs the file in order to enable it, and in order to disable it.
            if wanted {
                changes.apply()?;
            }
            let failure = commands
                .iter()
                .enumerate()
                .find_map(|(at, command)| Some((at, service::run(command).err()?)));
            if let Some((at, error)) = failure {
                if wanted && at == 0 {
                    return Err(changes.take_back(error.within("the service is not enabled")));
                }
                commands.truncate(at);
                changes.notes.push(format!(
                    "{error}\n{}",
                    if wanted {
                        "the service will start at your next login"
                    } else {
                        "if the service still runs, stop it yourself"
                    }
                ));
            }
            if !wanted {
                changes.apply()?;
            }
        }
        Ok((changes, commands.iter().map(text::shell_line).collect()))
    }
}
