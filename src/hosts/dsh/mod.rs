//! DeepSeek Harness. A plugin in its web profile keeps a courier, and every wake happens inside the running DSH.

mod patch;
mod setting;

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use super::{
    Host, LiveSession, Route, couriers, couriers::CourierInfo, diagnosis::Diagnosis, protocol,
};
use crate::{
    agent::action::{Effect, ToolTable},
    error::{Result, refuse_if},
    pause::machine::Mode,
    setup::changes::Changes,
    store::Store,
    sys::files,
    task::{Session, Task, environment::Environment},
    time::{clock, clock::Time},
};

const NAME: &str = "dsh";
const TESTED_VERSION: &str = "0.2.1-rc.2";
const LOGIN_FILES: [&str; 2] = [".credentials.yaml", ".env"];

static TOOLS: ToolTable = ToolTable {
    tools: &[
        ("read", Effect::Read("file_path")),
        ("read_image", Effect::Read("file_path")),
        (
            "glob",
            Effect::Search {
                folder: "path",
                glob: "pattern",
            },
        ),
        (
            "grep",
            Effect::Search {
                folder: "path",
                glob: "include",
            },
        ),
        (
            "bash",
            Effect::Run {
                command: "command",
                remarks: &["description", "timeoutMs", "justification"],
            },
        ),
        ("write", Effect::Write("file_path")),
        ("edit", Effect::Write("file_path")),
        ("web_fetch", Effect::Network),
        ("web_search", Effect::Network),
        ("skill", Effect::Housekeeping),
        ("todo_write", Effect::Housekeeping),
        ("job_list", Effect::Housekeeping),
        ("job_output", Effect::Housekeeping),
        ("job_kill", Effect::Housekeeping),
        ("list_agents", Effect::Housekeeping),
        ("get_goal", Effect::Housekeeping),
        ("schedule_list", Effect::Housekeeping),
        ("subagent", Effect::Outlive),
        ("subagent_fork", Effect::Outlive),
        ("workflow", Effect::Outlive),
        ("send_message", Effect::Outlive),
        ("create_goal", Effect::Outlive),
        ("update_goal", Effect::Outlive),
        ("schedule_create", Effect::Outlive),
        ("schedule_update", Effect::Outlive),
        ("run_code", Effect::Outlive),
        ("working_directory", Effect::Outlive),
    ],
    escapes: &["run_in_background", "sandbox_permissions"],
    own_prefix: "",
    search: "grep or glob",
};

const PLUGIN: &[(&str, &str)] = &[
    ("calls.js", protocol::CALLS_JS),
    ("package.json", include_str!("plugin/package.json")),
    ("index.js", include_str!("plugin/index.js")),
    ("courier.js", include_str!("plugin/courier.js")),
    ("agents.js", include_str!("plugin/agents.js")),
    ("messages.js", include_str!("plugin/messages.js")),
    ("log.js", include_str!("plugin/log.js")),
    ("inbox.js", include_str!("plugin/inbox.js")),
    ("limits.js", include_str!("plugin/limits.js")),
    ("steps.js", include_str!("plugin/steps.js")),
    ("gate.js", include_str!("plugin/gate.js")),
    ("tools.js", include_str!("plugin/tools.js")),
    ("wakes.js", include_str!("plugin/wakes.js")),
    ("pauses.js", include_str!("plugin/pauses.js")),
    ("surface.js", include_str!("plugin/surface.js")),
    ("client.js", include_str!("plugin/client.js")),
];

pub struct Dsh;

fn profile(home: &Path) -> PathBuf {
    home.join("profiles/web")
}

fn has_session(home: &Path, id: &str) -> bool {
    files::paths(&home.join("sessions")).any(|project| project.join(id).is_dir())
}

/// The `delay` that the installed plugin starts, if it is no longer there.
fn lost_program(home: &Path) -> Option<PathBuf> {
    let setup: serde_json::Value = files::read_lossy(&profile(home).join("delay/setup.json"))?;
    Some(PathBuf::from(setup["program"].as_str()?)).filter(|program| !program.exists())
}

fn has(notice: &CourierInfo, session: &Session) -> bool {
    notice.has_open(session) || has_session(&notice.home, &session.id)
}

/// The running DSHs that should be tried for `session`: the one that has it open, else those that have it on disk.
/// If it is nowhere, any DSH can say so. If it is in a home whose DSH is not running, the wake waits.
fn serving<'a>(
    notices: &'a [CourierInfo],
    session: &'a Session,
) -> impl Iterator<Item = &'a CourierInfo> {
    let rank =
        |notice: &CourierInfo| u8::from(notice.has_open(session)) + u8::from(has(notice, session));
    let least = notices
        .iter()
        .map(rank)
        .max()
        .unwrap_or_default()
        .max(has_session(&session.home, &session.id).into());
    notices.iter().filter(move |notice| rank(notice) >= least)
}

impl Host for Dsh {
    fn name(&self) -> &'static str {
        NAME
    }

    fn session_variable(&self) -> &'static str {
        "DSH_SESSION_ID"
    }

    fn owns_variable(&self, name: &str) -> bool {
        matches!(
            name.strip_prefix("DSH_"),
            Some(
                "SESSION_ID" | "PROFILE" | "PROFILE_DIR" | "WEB_URL" | "SHELL" | "PERMISSION_MODE"
            )
        )
    }

    fn home(&self) -> PathBuf {
        files::folder_from("DSH_HOME").unwrap_or_else(|| files::home().join(".dsh"))
    }

    fn tool_table(&self) -> &'static ToolTable {
        &TOOLS
    }

    fn saved(&self, store: &Store) -> Vec<String> {
        let homes = couriers::notices(store, NAME)
            .into_iter()
            .map(|notice| notice.home)
            .chain([self.home()]);
        let projects = homes.flat_map(|home| files::paths(&home.join("sessions")));
        projects
            .flat_map(|project| files::names(&project).unwrap_or_default())
            .collect()
    }

    /// A key is saved in its home, or is a variable of a DSH that has been started anew. A session that has gone on has one.
    fn has_new_login(&self, store: &Store, session: &Session, since: Time) -> bool {
        let is_saved = LOGIN_FILES
            .iter()
            .any(|name| clock::has_changed(&session.home.join(name), since));
        let mut logs = files::paths(&session.home.join("sessions"))
            .flat_map(|project| files::paths(&project.join(&session.id)));
        is_saved
            || logs.any(|log| clock::has_changed(&log, since))
            || couriers::started_since(store, NAME, since).next().is_some()
    }

    fn live(&self, store: &Store) -> Vec<LiveSession> {
        couriers::notices(store, NAME)
            .into_iter()
            .flat_map(|notice| notice.sessions)
            .collect()
    }

    fn route(&self, store: &Store, task: &Task) -> Route {
        let notices = couriers::notices(store, NAME);
        match task.target.session() {
            Some(session) if serving(&notices, session).next().is_some() => Route::Courier,
            Some(session) if !profile(&session.home).join("delay/index.js").exists() => {
                Route::Away("waiting for DSH, whose plugin is not installed: run `delay install dsh`, and start `dsh --profile web`".into())
            }
            Some(session) if lost_program(&session.home).is_some() => Route::Away(
                "waiting for DSH, whose plugin can't find `delay` since that was moved: run `delay install dsh`, and restart DSH".into(),
            ),
            _ => Route::Away("waiting for DSH, which is not running: start `dsh --profile web`".into()),
        }
    }

    fn warnings(&self, store: &Store, task: &Task) -> Vec<String> {
        match self.route(store, task) {
            Route::Away(why) => vec![format!("once due, it will be {why}")],
            _ => Vec::new(),
        }
    }

    fn carries(&self, store: &Store, own: &CourierInfo, session: &Session) -> bool {
        let mut notices = couriers::notices(store, NAME);
        notices.push(own.clone());
        serving(&notices, session).any(|notice| notice == own)
    }

    fn settings(&self, _: &Path) -> Vec<PathBuf> {
        vec![self.home()]
    }

    fn default_mode(&self, home: &Path) -> Result<Mode> {
        setting::read(home)
    }

    fn set_default_mode(&self, home: &Path, mode: Mode) -> Result<()> {
        setting::write(home, mode)
    }

    fn pause_refusal(&self, _: &Store, _: &Session) -> Option<String> {
        None
    }

    fn confine(&self, environment: &mut Environment) {
        environment.remove(|name| {
            ["KEY", "PASSWORD", "SECRET", "TOKEN"]
                .iter()
                .any(|part| name.to_uppercase().contains(part))
        });
    }

    fn install(&self, store: &Store, project: Option<&Path>, wanted: bool) -> Result<Changes> {
        refuse_if(
            project.is_some(),
            "--project is for claude: DSH has no plugins per project",
        )?;
        let profile = profile(&self.home());
        let folder = profile.join("delay");
        let mut changes = Changes::new(folder.join("receipt.json"), wanted);
        changes.own(
            &folder.join("setup.json"),
            &format!("{:#}\n", protocol::setup(store)?),
        )?;
        PLUGIN
            .iter()
            .try_for_each(|(name, text)| changes.own(&folder.join(name), text))?;
        changes.share(&profile.join("cordis.patch.yml"), "[]\n", |text| {
            patch::edit(text, wanted)
        })?;
        if !wanted {
            let attempt_status =
                "Their checks go on, but their wakes stay due until the plugin is installed again";
            changes.note_pending(
                store.pending_for(NAME).into_iter().map(|task| task.id),
                attempt_status,
            );
        }
        if wanted && !changes.list.is_empty() {
            let next = if changes.was_installed {
                "restart DSH to load the new plugin"
            } else {
                "start `dsh --profile web`; if it runs already, reload its page"
            };
            changes.notes.push(next.into());
        }
        Ok(changes)
    }

    fn examine(&self, store: &Store) -> Vec<Diagnosis> {
        let is_needed = !store.pending_for(NAME).is_empty();
        let version = which::which(NAME).map(|program| {
            let mut command = Command::new(program);
            command.arg("--version").env("DSH_HOME", self.home());
            Diagnosis::version("dsh", command, TESTED_VERSION)
        });
        let running = !couriers::notices(store, NAME).is_empty();
        if version.is_err() && !is_needed && !running && !self.home().exists() {
            return vec![Diagnosis::ok(
                "dsh",
                "not on this machine, and no task needs it",
            )];
        }
        let unknown = |_| {
            Diagnosis::fault(
                "dsh",
                false,
                "not on PATH, so its version is unknown",
                format!("compare it with {TESTED_VERSION}"),
            )
        };
        let courier = match running {
            true => Diagnosis::ok("dsh courier", "DSH is running with the plugin"),
            false => Diagnosis::fault(
                "dsh courier",
                is_needed,
                "no DSH with the plugin is running, so its wakes wait",
                "start `dsh --profile web`",
            ),
        };
        let setting = setting::read(&self.home()).err();
        let setting = setting.map(|error| {
            Diagnosis::fault(
                "dsh pause",
                false,
                error.message,
                "choose a pause granularity in DSH's settings",
            )
        });
        let plugin = Diagnosis::installation(
            "dsh plugin",
            self.install(store, None, true),
            is_needed,
            "delay install dsh",
        );
        [version.unwrap_or_else(unknown), plugin, courier]
            .into_iter()
            .chain(setting)
            .collect()
    }
}
