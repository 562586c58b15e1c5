//! Claude Code. A mod inside each process holds the gate and the pause, and keeps a courier.
//! An open session gets a wake through its mod; one that is provably closed is resumed headless.

mod doctor;
mod headless;
mod install;
pub mod legacy;
mod login;
mod place;
pub mod program;
mod registry;
mod retention;
mod transcript;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use self::registry::{Registry, Use};
use super::{Host, LiveSession, Route, couriers, couriers::CourierInfo, diagnosis::Diagnosis};
use crate::{
    agent::action::{Effect, ToolTable},
    error::{Error, Result},
    pause::machine::{Activity, Mode},
    setup::changes::Changes,
    store::{Store, adding::Deletion},
    sys::files,
    task::{Session, Task, environment::Environment},
    time::{clock, clock::Time},
};

const NAME: &str = "claude";
const TESTED_VERSION: &str = "2.1.358";
/// A move is on record before the process that takes the conversation over has started, so that looks closed at first.
const ARRIVAL_TIME: Duration = Duration::from_secs(30);
const MANAGED_SETTINGS: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/ClaudeCode"
} else {
    "/etc/claude-code"
};

static TOOLS: ToolTable = ToolTable {
    tools: &[
        ("Read", Effect::Read("file_path")),
        (
            "Grep",
            Effect::Search {
                folder: "path",
                glob: "glob",
            },
        ),
        (
            "Glob",
            Effect::Search {
                folder: "path",
                glob: "pattern",
            },
        ),
        // It keeps out of the store by itself.
        ("mcp__delay__delay_search", Effect::Nothing),
        // It only loads the definitions of other tools.
        ("ToolSearch", Effect::Nothing),
        (
            "Bash",
            Effect::Run {
                command: "command",
                remarks: &["description", "timeout"],
            },
        ),
        ("Write", Effect::Write("file_path")),
        ("Edit", Effect::Write("file_path")),
        ("NotebookEdit", Effect::Write("notebook_path")),
        ("WebFetch", Effect::Network),
        ("WebSearch", Effect::Network),
        ("Agent", Effect::Outlive),
        ("Task", Effect::Outlive),
        ("Skill", Effect::Outlive),
        ("Workflow", Effect::Outlive),
        ("SendMessage", Effect::Outlive),
        ("Monitor", Effect::Outlive),
        ("CronCreate", Effect::Outlive),
        ("ScheduleWakeup", Effect::Outlive),
        ("RemoteTrigger", Effect::Outlive),
        ("EnterWorktree", Effect::Outlive),
    ],
    escapes: &["run_in_background", "dangerouslyDisableSandbox"],
    own_prefix: "mcp__delay__",
    search: "mcp__delay__delay_search",
};

/// After `CLAUDE_`. A name that ends in `_` stands for all that start with it.
const SESSION_VARIABLES: &[&str] = &[
    "PID",
    "PROJECT_DIR",
    "ENV_FILE",
    "EFFORT",
    "PLUGIN_",
    "CODE_SESSION_",
    "CODE_ENTRYPOINT",
    "CODE_EXECPATH",
    "CODE_MESSAGING_",
    "CODE_SIMPLE",
    "CODE_SAFE_MODE",
    "CODE_SSE_PORT",
    "CODE_LAUNCHED_BY_",
    "CODE_CHILD_",
    "CODE_PERSONS_",
];

pub struct Claude;

fn is_recent(moved: Time) -> bool {
    moved - ARRIVAL_TIME < clock::now() && clock::now() < moved + ARRIVAL_TIME
}

/// Whether a mod with a courier in this store has the session open.
fn is_served(store: &Store, session: &Session) -> bool {
    couriers::notices(store, NAME)
        .iter()
        .any(|notice| notice.has_open(session))
}

/// `Ok` if the session is provably closed. Otherwise what a wake from outside must wait for.
fn closure(store: &Store, session: &Session) -> Result<(), String> {
    let notices = couriers::notices(store, NAME);
    if notices.iter().any(|notice| notice.has_open(session)) {
        return Err("its session has just been opened".into());
    }
    let known: Vec<_> = notices
        .iter()
        .filter(|notice| !notice.sessions.is_empty())
        .filter_map(|notice| notice.process)
        .collect();
    match Registry::read(&session.home).use_of(session, &known) {
        Use::Closed => Ok(()),
        Use::Open => Err(format!(
            "waiting for its open session to close or to load delay's mod: {}",
            doctor::mod_advice(store, &session.home)
        )),
        Use::Unknown(path) => Err(format!(
            "waiting, as its session may be open: {} can't be read",
            path.display()
        )),
    }
}

impl Host for Claude {
    fn name(&self) -> &'static str {
        NAME
    }

    fn session_variable(&self) -> &'static str {
        "CLAUDE_CODE_SESSION_ID"
    }

    fn owns_variable(&self, name: &str) -> bool {
        let is_listed = |rest: &str| {
            SESSION_VARIABLES.iter().any(|listed| {
                rest == *listed || (listed.ends_with('_') && rest.starts_with(listed))
            })
        };
        name == "CLAUDECODE"
            || name == headless::ATTEMPT_VARIABLE
            || name.strip_prefix("CLAUDE_").is_some_and(is_listed)
    }

    fn home(&self) -> PathBuf {
        files::folder_from("CLAUDE_CONFIG_DIR").unwrap_or_else(|| files::home().join(".claude"))
    }

    fn tool_table(&self) -> &'static ToolTable {
        &TOOLS
    }

    fn saved(&self, _: &Store) -> Vec<String> {
        transcript::ids(&self.home())
    }

    /// Only the times of the files are looked at. A login that is kept anywhere else shows when the session is opened
    /// anew, or gets a reply.
    fn has_new_login(&self, store: &Store, session: &Session, since: Time) -> bool {
        let keychain = files::home().join("Library/Keychains/login.keychain-db");
        let places = [
            session.home.join(".credentials.json"),
            session.home.join("settings.json"),
            keychain,
        ];
        places.iter().any(|path| clock::has_changed(path, since))
            || couriers::started_since(store, NAME, since).any(|notice| notice.has_open(session))
            || transcript::has_reply(session, since)
    }

    fn last_dir(&self, session: &Session) -> Option<PathBuf> {
        place::last(session).map(|place| place.dir)
    }

    fn deletion(&self, session: &Session) -> Option<Deletion> {
        Some(retention::deletion(session))
    }

    /// A session without the mod is live too: a task can be set for it, and a pause is refused with the reason.
    fn live(&self, store: &Store) -> Vec<LiveSession> {
        let mut live: Vec<_> = couriers::notices(store, NAME)
            .into_iter()
            .flat_map(|notice| notice.sessions)
            .collect();
        for client in Registry::read(&self.home()).clients {
            let Ok(session) = self.session(&client.session_id) else {
                continue;
            };
            if client.is_vacant() {
                live.retain(|live| live.session != session);
            } else if !live.iter().any(|live| live.session == session) {
                let activity = Activity {
                    run: String::new(),
                    busy: !client.is_idle(),
                };
                live.push(LiveSession {
                    session,
                    dir: client.cwd,
                    activity,
                });
            }
        }
        live
    }

    fn route(&self, store: &Store, task: &Task) -> Route {
        let Some(session) = task.target.session() else {
            return Route::Away(String::new());
        };
        if is_served(store, session) {
            return Route::Courier;
        }
        if task.moved_at().is_some_and(is_recent) {
            return Route::Blocked(
                "waiting for the session that its conversation has moved to".into(),
            );
        }
        let lost_login = || login::lost(&store.recall(task.environment.as_ref()?));
        match closure(store, session).err().or_else(lost_login) {
            Some(why) => Route::Blocked(why),
            None => Route::Direct(Box::new(headless::Headless::new(store, session))),
        }
    }

    fn warnings(&self, store: &Store, task: &Task) -> Vec<String> {
        doctor::warnings(store, task)
    }

    fn carries(&self, _: &Store, own: &CourierInfo, session: &Session) -> bool {
        own.has_open(session)
    }

    fn settings(&self, dir: &Path) -> Vec<PathBuf> {
        let home = self.home();
        let mut paths = vec![legacy::state_file(&home), home, MANAGED_SETTINGS.into()];
        for folder in dir.ancestors() {
            paths.push(folder.join(".mcp.json"));
            paths.extend(
                files::paths(&folder.join(".claude")).filter(|path| !path.ends_with("worktrees")),
            );
            // The folder may be a link, to one in which new files would count too.
            paths.extend(Some(folder.join(".claude")).filter(|path| path.is_symlink()));
        }
        paths
    }

    /// Hooks, mods, servers and scheduled jobs can all be set up in a `.claude` folder. Its worktrees are projects.
    fn is_setting(&self, path: &Path) -> bool {
        let parts: Vec<_> = path.iter().collect();
        let is_inside = parts
            .windows(2)
            .any(|pair| pair[0] == ".claude" && pair[1] != "worktrees");
        is_inside || path.ends_with(".mcp.json")
    }

    fn successor(&self, session: &Session) -> Option<Session> {
        let (successor, since) = transcript::successor(session)?;
        // Without the mod, a session that was moved while idle is on disk only once somebody speaks in it.
        let is_open = || {
            matches!(
                Registry::read(&session.home).use_of(&successor, &[]),
                Use::Open
            )
        };
        (is_recent(since) || transcript::path(&successor).is_some() || is_open())
            .then_some(successor)
    }

    fn default_mode(&self, _: &Path) -> Result<Mode> {
        Ok(Mode::Safe)
    }

    fn set_default_mode(&self, _: &Path, _: Mode) -> Result<()> {
        Err(Error::usage(
            "Claude Code has no setting for the pause mode",
        ))
    }

    fn pause_refusal(&self, store: &Store, session: &Session) -> Option<String> {
        let advice = || doctor::mod_advice(store, &session.home);
        (!is_served(store, session))
            .then(|| format!("the turn can't be held without delay's mod: {}", advice()))
    }

    fn install(&self, store: &Store, project: Option<&Path>, wanted: bool) -> Result<Changes> {
        install::plan(store, &self.home(), project, wanted)
    }

    fn examine(&self, store: &Store) -> Vec<Diagnosis> {
        doctor::examine(store, &self.home(), &store.pending_for(NAME))
    }

    fn confine(&self, environment: &mut Environment) {
        environment.reserved.extend(
            environment
                .get(login::OWN_TOKEN)
                .map(|_| login::OWN_TOKEN.into()),
        );
    }

    fn prepare(&self, environment: &mut Environment) {
        program::remember(environment);
    }
}
