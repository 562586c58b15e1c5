//! What `install` and `doctor` need to know of Claude Code.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{
    facts::FACTS,
    install, login, program,
    sessions::{
        ClaudeSessions, {self},
    },
};
use crate::{
    error::Result,
    hosts::{
        couriers::LiveSession,
        diagnosis::{Diagnosis, Level},
        host::{Sessions, Setup},
        installation::Installation,
    },
    store::Store,
    sys::files,
    task::{Task, environment::Environment},
};

pub struct ClaudeSetup;

fn logged_in(claude: &Path, here: &Path, environment: &Environment, level: Level) -> Diagnosis {
    if login::status(claude, &FACTS.home(), here, environment).logged_in {
        return Diagnosis::ok("claude login", "a closed session can be resumed");
    }
    let message =
        "not logged in, so a closed session can't be resumed with a task that is set here";
    Diagnosis::fault("claude login", level, message, "run `claude auth login`")
}

/// Claude Code skips the whole of a settings file that is not strict JSON, with the user's deny rules in it.
fn skipped_settings(here: &Path) -> Vec<Diagnosis> {
    let project = files::project_root(here).join(".claude");
    let mut paths = vec![
        FACTS.home().join("settings.json"),
        project.join("settings.json"),
        project.join("settings.local.json"),
    ];
    paths.dedup();
    let mut found = Vec::new();
    for path in paths {
        if let Ok(Some(bytes)) = files::read(&path)
            && !bytes.trim_ascii().is_empty()
            && let Err(cause) = files::parse_json::<Value>(&bytes)
        {
            let message = format!(
                "Claude Code skips {}, with any rules in it: {cause}",
                path.display()
            );
            let fix = "mend that file: it takes no comments or trailing commas";
            found.push(Diagnosis::fault(
                "claude settings",
                Level::Problem,
                message,
                fix,
            ));
        }
    }
    found
}

impl Setup for ClaudeSetup {
    fn installation(&self, store: &Store, project: Option<&Path>) -> Result<Installation> {
        install::installation(store, &FACTS.home(), project)
    }

    fn program(&self, environment: &Environment) -> Result<PathBuf> {
        program::find(environment)
    }

    fn examine(
        &self,
        store: &Store,
        environment: &Environment,
        pending: &[Task],
    ) -> Result<Vec<Diagnosis>> {
        let here = files::current_dir()?;
        let level = Level::for_tasks(pending);
        let mut found = Vec::new();
        match program::find(environment) {
            Ok(claude) => {
                found.push(logged_in(&claude, &here, environment, level));
                if let Some(why) = program::why_mods_are_off(&claude, &FACTS.home(), &here) {
                    found.push(Diagnosis::fault(
                        "claude mods",
                        Level::Problem,
                        program::MODS_ARE_OFF,
                        why,
                    ));
                }
            }
            Err(error) => found.push(Diagnosis::fault(
                "claude",
                level,
                "no closed session can be resumed",
                error.message,
            )),
        }
        found.extend(skipped_settings(&here));
        for LiveSession { session, .. } in ClaudeSessions.live(store) {
            if !sessions::has_courier(store, &session) {
                let level = Level::for_tasks(
                    pending
                        .iter()
                        .filter(|task| task.target.session() == Some(&session)),
                );
                let message = format!("{} is open, and can't be woken", session.id);
                found.push(Diagnosis::fault(
                    "claude session",
                    level,
                    message,
                    install::mod_advice(store, &FACTS.home()),
                ));
            }
        }
        Ok(found)
    }
}
