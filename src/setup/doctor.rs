//! Answers "will my task fire, and will its limits hold?"

use std::{
    collections::BTreeSet, fs, os::unix::fs::PermissionsExt, path::Path, process::Command,
    time::Duration,
};

use super::{plan::Plan, service};
use crate::{
    daemon::route,
    error::{IoContext, Result},
    hosts::{
        couriers,
        diagnosis::{Diagnosis, Level},
        facts::Facts,
        host::Host,
        installation::{Direction, Installation},
        table,
    },
    store::{Dir, Store, secrets::harmless},
    sys::{child, files},
    task::Task,
    text,
    text::pattern,
};

pub fn examine(store: &Store) -> Vec<Diagnosis> {
    let mut found = vec![storage(store)];
    found.extend(or_problem("store", tasks(store)));
    found.push(service(store));
    for host in table::ALL {
        found.extend(or_problem(host.facts.name, examine_host(store, host)));
    }
    found
}

/// What can't be examined is a finding too, and stops no other check.
fn or_problem(check: &str, found: Result<Vec<Diagnosis>>) -> Vec<Diagnosis> {
    found.unwrap_or_else(|error| {
        vec![Diagnosis::fault(
            check,
            Level::Problem,
            error.message,
            "mend that, and ask again",
        )]
    })
}

fn storage(store: &Store) -> Diagnosis {
    let root = store.root();
    // A store that doesn't exist yet is tried where it would be made.
    let folder = root
        .ancestors()
        .find(|folder| folder.exists())
        .unwrap_or(root);
    let written = files::draft(folder, b"probe").and_then(|file| file.as_file().sync_all());
    if let Err(error) = written.at("write in", folder) {
        let fix = "make it writable or free some space, or set DELAY_HOME to another folder";
        return Diagnosis::fault("store", Level::Problem, error.message, fix);
    }
    if fs::metadata(root).is_ok_and(|folder| folder.permissions().mode() & 0o022 != 0) {
        let fix = format!(
            "run `chmod 700 {}`",
            text::shell_line([root.to_string_lossy()])
        );
        return Diagnosis::fault(
            "store",
            Level::Problem,
            format!("others can write to {}", root.display()),
            fix,
        );
    }
    Diagnosis::ok("store", format!("{} is writable", root.display()))
}

fn tasks(store: &Store) -> Result<Vec<Diagnosis>> {
    let mut found = Vec::new();
    let mut pending = 0;
    for (dir, level) in [(Dir::Pending, Level::Problem), (Dir::Ended, Level::Note)] {
        for id in store.ids(dir)? {
            match store.read_from(dir, id) {
                Ok(Some(task)) if task.is_pending() => {
                    pending += 1;
                    found.extend(faults_of(store, &task));
                }
                Ok(_) => {}
                Err(error) => found.push(Diagnosis::fault(
                    "task",
                    level,
                    error.message,
                    "mend or delete that file",
                )),
            }
        }
    }
    found.push(watcher(store, pending));
    found.extend(lost_secrets(store)?);
    Ok(found)
}

fn faults_of(store: &Store, task: &Task) -> Vec<Diagnosis> {
    let id = task.id;
    let mut found = Vec::new();
    if let Some(why) = route::awaited_login(store, task) {
        let fix = format!("mend that, and run `delay fire {id}`");
        found.push(Diagnosis::fault(
            "task",
            Level::Problem,
            format!("task {id} is {why}"),
            fix,
        ));
    }
    let runs_commands = task.plan.check.is_some() || task.target.command().is_some();
    if runs_commands && !task.dir.as_path().is_dir() {
        let message = format!(
            "the directory of task {id}, {}, is gone",
            task.dir.as_path().display()
        );
        found.push(Diagnosis::fault(
            "task",
            Level::Problem,
            message,
            format!("restore it, or run `delay cancel {id}`"),
        ));
    }
    found
}

fn watcher(store: &Store, pending: u32) -> Diagnosis {
    let tasks = text::count(pending, "pending task");
    if store.is_watched() {
        Diagnosis::ok("watcher", format!("running, with {tasks}"))
    } else if pending == 0 {
        Diagnosis::ok("watcher", "not running, and nothing is pending")
    } else {
        Diagnosis::fault(
            "watcher",
            Level::Problem,
            format!("not running, so {tasks} won't fire"),
            "run `delay watch`",
        )
    }
}

fn lost_secrets(store: &Store) -> Result<Option<Diagnosis>> {
    let names: BTreeSet<_> = store.lost_secrets()?.into_values().flatten().collect();
    if names.is_empty() {
        return Ok(None);
    }
    let level = if names.iter().any(|name| harmless::is_secret_name(name)) {
        Level::Problem
    } else {
        Level::Note
    };
    let names = harmless::in_short(&Vec::from_iter(names));
    let message = format!("pending tasks have lost {names} from memory, as in a reboot");
    Ok(Some(Diagnosis::fault(
        "secrets",
        level,
        message,
        harmless::WAY_BACK,
    )))
}

fn plan_for(installation: Result<Installation>) -> Result<Plan> {
    Plan::new(installation?, Direction::Install)
}

/// Judges an installation by what installing again would change. `level` is for one that is not there at all.
fn installed(check: &str, plan: Result<Plan>, level: Level, command: &str) -> Diagnosis {
    let fix = format!("run `{command}`");
    let plan = match plan {
        Ok(plan) => plan,
        Err(error) => {
            return Diagnosis::fault(
                check,
                Level::Problem,
                error.message,
                format!("mend that file, and {fix}"),
            );
        }
    };
    match plan.changes.first() {
        None => Diagnosis::ok(check, "installed and up to date"),
        Some(change) if plan.was_installed => Diagnosis::fault(
            check,
            Level::Problem,
            format!("{} is missing or out of date", change.path.display()),
            fix,
        ),
        Some(_) => Diagnosis::fault(check, level, "not installed", fix),
    }
}

fn service(store: &Store) -> Diagnosis {
    let command = "delay install service";
    let fix = format!("run `{command}`");
    match plan_for(service::installation(store)) {
        Ok(plan) if !plan.was_installed => {
            let message = "not installed, so after a reboot tasks wait until `delay watch`, `delay add` or a host is run";
            Diagnosis::fault("service", Level::Note, message, fix)
        }
        Ok(plan) if plan.changes.is_empty() && !service::is_enabled() => {
            Diagnosis::fault("service", Level::Problem, "installed, but not enabled", fix)
        }
        plan => installed("service", plan, Level::Note, command),
    }
}

fn examine_host(store: &Store, host: &Host) -> Result<Vec<Diagnosis>> {
    let facts = host.facts;
    let environment = table::environment(None, &[])?;
    let pending = store.pending_for(facts.name)?;
    let program = host.setup.program(&environment).ok();
    let is_here =
        program.is_some() || facts.home().exists() || !couriers::all(store, facts.name).is_empty();
    if !is_here && pending.is_empty() {
        return Ok(vec![Diagnosis::ok(
            facts.name,
            "not on this machine, and no task needs it",
        )]);
    }
    let mut found = Vec::from_iter(program.map(|program| version(facts, &program)));
    found.push(plugin(store, host, Level::for_tasks(&pending))?);
    found.extend(host.setup.examine(store, &environment, &pending)?);
    Ok(found)
}

fn version(facts: &Facts, program: &Path) -> Diagnosis {
    let mut command = Command::new(program);
    command.arg("--version");
    if let Some(home) = files::folder_from(facts.home_variable) {
        command.env(facts.home_variable, home);
    }
    let reply = child::ask(command, Duration::from_secs(20)).ok();
    let version = reply
        .as_ref()
        .and_then(|reply| pattern!(r"\d+\.\d+\.\d+[\w.-]*").find(&reply.text));
    let tested = facts.tested_version;
    match version.map(|version| version.as_str()) {
        Some(version) if version == tested => {
            Diagnosis::ok(facts.name, format!("{version}, the tested version"))
        }
        Some(version) => {
            let message = format!("{version}; delay is tested with {tested}");
            Diagnosis::fault(
                facts.name,
                Level::Note,
                message,
                "try one wake before you rely on it",
            )
        }
        None => {
            let program = program.display();
            let fix = format!("see why `{program} --version` fails");
            Diagnosis::fault(
                facts.name,
                Level::Problem,
                format!("{program} gave no version"),
                fix,
            )
        }
    }
}

/// This project's own installation if it has one, and else the user's.
fn plugin(store: &Store, host: &Host, level: Level) -> Result<Diagnosis> {
    let name = host.facts.name;
    let check = format!("{name} {}", host.facts.plugin_word);
    if host.facts.has_projects
        && let Ok(plan) = plan_for(host.setup.installation(store, Some(&files::current_dir()?)))
        && plan.was_installed
    {
        return Ok(installed(
            &check,
            Ok(plan),
            level,
            &format!("delay install {name} --project"),
        ));
    }
    let plan = plan_for(host.setup.installation(store, None));
    Ok(installed(
        &check,
        plan,
        level,
        &format!("delay install {name}"),
    ))
}
