//! What stands between a task and its wake in Claude Code, for `add` and `doctor`.

use std::{path::Path, process::Command};

use super::{
    Claude, TESTED_VERSION, install, is_served, login, program,
    registry::{Registry, Use},
};
use crate::{
    hosts,
    hosts::{Host, diagnosis::Diagnosis},
    store::Store,
    sys::files,
    task::Task,
};

const WITHOUT_MODS: &str =
    "an open session is not woken, and a closed one can only read, whatever is granted";

/// What to do about an open session that has no courier in this store.
pub fn mod_advice(store: &Store, home: &Path) -> &'static str {
    if install::is_current(store, home) {
        "restart it, or type /reload-plugins there, unless mods are off"
    } else {
        "run `delay install claude`, and type /reload-plugins there"
    }
}

pub fn warnings(store: &Store, task: &Task) -> Vec<String> {
    let (Some(session), Some(environment)) = (task.target.session(), &task.environment) else {
        return Vec::new();
    };
    let mut warnings = Vec::new();
    let program = program::find(environment);
    if !is_served(store, session) {
        let ask =
            |program: &Path| program::why_mods_are_off(program, &session.home, task.dir.as_path());
        let is_open = matches!(
            Registry::read(&session.home).use_of(session, &[]),
            Use::Open
        );
        if let Some(why) = program.as_deref().ok().and_then(ask) {
            warnings.push(format!("mods are off, so {WITHOUT_MODS}: {why}"));
        } else if is_open {
            let advice = mod_advice(store, &session.home);
            warnings
                .push(format!("the session has not loaded delay's mod, so the wake waits while it is open: {advice}"));
        }
    }
    if let Err(error) = program {
        warnings.push(format!(
            "once the session is closed, it can't be resumed: {error}"
        ));
    }
    let dir = task.session_dir.as_ref().unwrap_or(&task.dir).as_path();
    if let Err(why) = login::for_wake(session, dir, store.recall(environment)) {
        warnings.push(format!(
            "while the session is closed, its wake will wait, as {why}"
        ));
    }
    warnings
}

fn logged_in(program: &Path, home: &Path, here: &Path, is_needed: bool) -> Diagnosis {
    let environment = hosts::environment(None, &[]).unwrap_or_default();
    if login::status(program, home, here, &environment)["loggedIn"] == true {
        return Diagnosis::ok("claude login", "a closed session can be resumed");
    }
    let message =
        "not logged in, so a closed session can't be resumed with a task that is set here";
    Diagnosis::fault(
        "claude login",
        is_needed,
        message,
        "run `claude auth login`",
    )
}

/// Claude Code skips the whole of a settings file that is not strict JSON, with the user's deny rules in it.
fn skipped_settings(home: &Path, here: &Path) -> impl Iterator<Item = Diagnosis> {
    let project = install::project_root(here).join(".claude");
    let mut paths = vec![
        home.join("settings.json"),
        project.join("settings.json"),
        project.join("settings.local.json"),
    ];
    paths.dedup();
    paths.into_iter().filter_map(|path| {
        let bytes = files::read(&path)
            .ok()?
            .filter(|bytes| !bytes.trim_ascii().is_empty())?;
        let cause = files::parse_json::<serde_json::Value>(&bytes).err()?;
        let message = format!(
            "Claude Code skips {}, with any rules in it: {cause}",
            path.display()
        );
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
        return vec![Diagnosis::ok(
            "claude",
            "not on this machine, and no task needs it",
        )];
    }
    let here = files::current_dir().unwrap_or_default();
    let mut found = Vec::new();
    match program {
        Ok(program) => {
            let mut command = Command::new(&program);
            command.arg("--version");
            found.push(Diagnosis::version("claude", command, TESTED_VERSION));
            found.push(logged_in(&program, home, &here, is_needed));
            if let Some(why) = program::why_mods_are_off(&program, home, &here) {
                found.push(Diagnosis::fault(
                    "claude mods",
                    true,
                    format!("mods are off, so {WITHOUT_MODS}"),
                    why,
                ));
            }
        }
        Err(error) => found.push(Diagnosis::fault(
            "claude",
            is_needed,
            "no closed session can be resumed",
            error.message,
        )),
    }
    found.push(match install::plan(store, home, Some(&here), true) {
        Ok(project) if project.was_installed => Diagnosis::installation(
            "claude mod",
            Ok(project),
            is_needed,
            "delay install claude --project",
        ),
        _ => Diagnosis::installation(
            "claude mod",
            install::plan(store, home, None, true),
            is_needed,
            "delay install claude",
        ),
    });
    found.extend(skipped_settings(home, &here));
    for live in Claude
        .live(store)
        .iter()
        .filter(|live| !is_served(store, &live.session))
    {
        let has_tasks = tasks
            .iter()
            .any(|task| task.target.session() == Some(&live.session));
        let message = format!("{} is open, and can't be woken", live.session.id);
        found.push(Diagnosis::fault(
            "claude session",
            has_tasks,
            message,
            mod_advice(store, home),
        ));
    }
    found
}
