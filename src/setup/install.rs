//! Installs or removes a host's plugin, or the service.

use std::path::Path;

use super::{plan::Plan, service};
use crate::{
    daemon::autostart,
    error::{Result, refuse_if},
    hosts::{host::Host, installation::Direction, table},
    store::{Dir, Store},
    task::Task,
    text,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Run {
    Dry,
    Real,
}

/// What was done, or in a dry run would be.
pub struct Done {
    pub plan: Plan,
    pub commands: Vec<String>,
}

/// For the user, or else for one project.
pub fn host(
    store: &Store,
    host: &Host,
    project: Option<&Path>,
    direction: Direction,
    run: Run,
) -> Result<Done> {
    refuse_if(
        project.is_some() && !host.facts.has_projects,
        format_args!(
            "--project is for {}: {} has no plugins per project",
            table::names_with_projects(),
            host.facts.title
        ),
    )?;
    let mut plan = Plan::new(host.setup.installation(store, project)?, direction)?;
    if direction == Direction::Uninstall {
        let is_served =
            |task: &Task| project.is_none_or(|project| task.dir.as_path().starts_with(project));
        let tasks = store.pending_for(host.facts.name)?;
        plan.note_pending(tasks.into_iter().filter(is_served).map(|task| task.id));
    }
    plan.foresee()?;
    if run == Run::Real {
        plan.apply()?;
        if direction == Direction::Install
            && let Err(error) = autostart::renew_watcher(store)
        {
            plan.notes.push(format!(
                "the watcher at work may be of an older version: {error}"
            ));
        }
    }
    Ok(Done {
        plan,
        commands: Vec::new(),
    })
}

pub fn add_service(store: &Store, run: Run) -> Result<Done> {
    service::refuse_unwritable_paths(store)?;
    let mut plan = Plan::new(service::installation(store)?, Direction::Install)?;
    plan.foresee()?;
    let is_needed = !plan.changes.is_empty() || (run == Run::Real && !service::is_enabled());
    let mut commands = if is_needed {
        service::commands(Direction::Install)
    } else {
        Vec::new()
    };
    if run == Run::Real {
        // The service manager needs the file in order to enable it.
        plan.apply()?;
        if let Err(error) = run_all(&mut commands) {
            if commands.is_empty() {
                return Err(plan.take_back(error.within("the service is not enabled")));
            }
            plan.notes.push(format!(
                "{error}\nthe service will start at your next login"
            ));
        }
    }
    Ok(Done {
        plan,
        commands: commands.iter().map(text::shell_line).collect(),
    })
}

pub fn remove_service(store: &Store, run: Run) -> Result<Done> {
    let mut plan = Plan::new(service::installation(store)?, Direction::Uninstall)?;
    let mut commands = Vec::new();
    if plan.was_installed {
        plan.note_pending(store.ids(Dir::Pending)?);
        commands = service::commands(Direction::Uninstall);
    }
    plan.foresee()?;
    if run == Run::Real {
        // The service manager needs the file in order to disable it.
        if let Err(error) = run_all(&mut commands) {
            plan.notes.push(format!(
                "{error}\nif the service still runs, stop it yourself"
            ));
        }
        plan.apply()?;
    }
    Ok(Done {
        plan,
        commands: commands.iter().map(text::shell_line).collect(),
    })
}

/// Stops at the first that fails, and leaves in `commands` only those that worked.
fn run_all(commands: &mut Vec<Vec<String>>) -> Result<()> {
    for at in 0..commands.len() {
        if let Err(error) = service::run(&commands[at]) {
            commands.truncate(at);
            return Err(error);
        }
    }
    Ok(())
}
