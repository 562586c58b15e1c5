//! What stands between a task and its wake in Claude Code, for `add` and `doctor`.

use std::{path::Path, process::Command, time::Duration};

use super::{
    Claude, TESTED_VERSION, install, is_served, program,
    registry::{Registry, Use},
};
use crate::{
    files,
    hosts::{self, Host, diagnosis::Diagnosis},
    task::{Store, Task},
    wait::child,
};

const WITHOUT_MODS: &str = "an open session is not woken, and a closed one can only read, whatever is granted";

/// What to do about an open session that has no courier in this store.
pub fn mod_advice(store: &Store, home: &Path) -> &'static str {
    if install::is_current(store, home) {
        "restart it, or type /reload-plugins there, unless mods are off"
    } else {
        "run `delay install claude`, and type /reload-plugins there"
    }
}

pub fn warnings(store: &Store, task: &Task) -> Vec<String> {
    let (Some(session), Some(environment)) = (task.target.session(), &task.environment) else { return Vec::new() };
    let mut warnings = Vec::new();
    let program = program::find(environment);
    if !is_served(store, session) {
        let ask = |program: &Path| program::why_mods_are_off(program, &session.home, task.dir.as_path());
        let is_open = matches!(Registry::read(&session.home).use_of(session, &[]), Use::Open);
        if !is_open && !Claude.knows(session) {
            let home = session.home.display();
            warnings.push(format!("there is no session {} in {home}, so the wake will be undelivered", session.id));
        } else if let Some(why) = program.as_deref().ok().and_then(ask) {
            warnings.push(format!("mods are off, so {WITHOUT_MODS}: {why}"));
        } else if is_open {
            let advice = mod_advice(store, &session.home);
            warnings
                .push(format!("the session has not loaded delay's mod, so the wake waits while it is open: {advice}"));
        }
    }
    if let Err(error) = program {
        warnings.push(format!("once the session is closed, it can't be resumed: {error}"));
    }
    if let Some(name) = program::withheld_logins(environment).first() {
        warnings.push(format!(
            "{name} is not stored, so a closed session is resumed only if Claude Code has another login, or `delay watch` runs where it is set"
        ));
    }
    warnings
}

fn login(program: &Path, tasks: &[Task]) -> Diagnosis {
    // As a watcher that was started automatically would run it: with no secrets.
    let mut command = Command::new(program);
    let mut environment = hosts::environment(None, &[]).unwrap_or_default();
    let withheld = program::withheld_logins(&environment);
    environment.secrets.clear();
    environment.apply(command.args(["auth", "status"]));
    let is_logged_in = child::ask(command, Duration::from_secs(20)).is_ok_and(|(succeeded, _)| succeeded);
    match withheld.first() {
        _ if is_logged_in => Diagnosis::ok("claude login", "a closed session can be resumed"),
        Some(name) => {
            let fix = format!(
                "run `delay watch` in this shell, or set DELAY_ENV={name} to store it with each task, or run `claude auth login`"
            );
            Diagnosis::fault(
                "claude login",
                false,
                format!("resuming a closed session needs {name}, which an automatic watcher does not hold"),
                fix,
            )
        }
        None => Diagnosis::fault(
            "claude login",
            !tasks.is_empty(),
            "not logged in, so a closed session can't be resumed",
            "run `claude auth login`",
        ),
    }
}

/// Claude Code skips the whole of a settings file that is not strict JSON, with the user's deny rules in it.
fn skipped_settings(home: &Path, here: &Path) -> impl Iterator<Item = Diagnosis> {
    let project = install::project_root(here).join(".claude");
    let mut paths =
        vec![home.join("settings.json"), project.join("settings.json"), project.join("settings.local.json")];
    paths.dedup();
    paths.into_iter().filter_map(|path| {
        let bytes = files::read(&path).ok()?.filter(|bytes| !bytes.trim_ascii().is_empty())?;
        let cause = files::parse_json::<serde_json::Value>(&bytes).err()?;
        let message = format!("Claude Code skips {}, with any rules in it: {cause}", path.display());
        Some(Diagnosis::fault(
            "claude settings",
            true,
            message,
            "mend that file: it takes no comments or trailing commas",
        ))
    })
}

pub fn examine(store: &Store, home: &Path, tasks: &[Task]) -> Vec<Diagnosis> {
    let program = hosts::environment(None, &[]).and_then(|environment| program::find(&environment));
    let is_needed = !tasks.is_empty();
    if program.is_err() && !is_needed && !home.exists() {
        return vec![Diagnosis::ok("claude", "not on this machine, and no task needs it")];
    }
    let here = files::current_dir().unwrap_or_default();
    let mut found = Vec::new();
    match program {
        Ok(program) => {
            let mut command = Command::new(&program);
            command.arg("--version");
            found.push(Diagnosis::version("claude", command, TESTED_VERSION));
            found.push(login(&program, tasks));
            if let Some(why) = program::why_mods_are_off(&program, home, &here) {
                found.push(Diagnosis::fault("claude mods", true, format!("mods are off, so {WITHOUT_MODS}"), why));
            }
        }
        Err(error) => {
            found.push(Diagnosis::fault("claude", is_needed, "no closed session can be resumed", error.message))
        }
    }
    found.push(match install::plan(store, home, Some(&here), true) {
        Ok(project) if project.was_installed => {
            Diagnosis::installation("claude mod", Ok(project), is_needed, "delay install claude --project")
        }
        _ => Diagnosis::installation(
            "claude mod",
            install::plan(store, home, None, true),
            is_needed,
            "delay install claude",
        ),
    });
    found.extend(skipped_settings(home, &here));
    for live in Claude.live(store).iter().filter(|live| !is_served(store, &live.session)) {
        let has_tasks = tasks.iter().any(|task| task.target.session() == Some(&live.session));
        let message = format!("{} is open, and can't be woken", live.session.id);
        found.push(Diagnosis::fault("claude session", has_tasks, message, mod_advice(store, home)));
    }
    found
}
