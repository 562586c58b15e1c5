//! Claude Code. Hooks hold the gate and the pause, and an MCP server is the courier.
//! An open session gets a wake through its inbox; one that is provably closed is resumed headless.

mod headless;
mod hook;
mod inbox;
mod install;
mod marks;
mod mcp;
pub mod program;
mod registry;
mod settings;
mod transcript;
mod wiring;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{Host, Link, Live, Route, changes::Changes, diagnosis::Diagnosis, presence};
use crate::{
    agent::{gate::Toolbox, pause::Mode},
    error::Result,
    files,
    task::{Session, Store, Task, environment::Environment},
};

const NAME: &str = "claude";
const TESTED_VERSION: &str = "2.1.358";

static TOOLBOX: Toolbox = Toolbox {
    // ToolSearch only loads the definitions of other tools, delay's own among them.
    reading: &["Read", "Grep", "Glob", "ToolSearch"],
    grantable: &["Bash", "Write", "Edit", "NotebookEdit", "WebFetch", "WebSearch"],
    outliving: &[
        "Agent",
        "Task",
        "Skill",
        "Workflow",
        "SendMessage",
        "Monitor",
        "CronCreate",
        "ScheduleWakeup",
        "RemoteTrigger",
        "EnterWorktree",
    ],
    shell: "Bash",
    escapes: &["run_in_background", "dangerouslyDisableSandbox"],
    remarks: &["description", "timeout"],
    own_prefix: "mcp__delay__",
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

impl Host for Claude {
    fn name(&self) -> &'static str {
        NAME
    }

    fn session_variable(&self) -> &'static str {
        "CLAUDE_CODE_SESSION_ID"
    }

    fn owns_variable(&self, name: &str) -> bool {
        let is_listed = |rest: &str| {
            SESSION_VARIABLES
                .iter()
                .any(|listed| rest == *listed || (listed.ends_with('_') && rest.starts_with(listed)))
        };
        name == "CLAUDECODE" || name.strip_prefix("CLAUDE_").is_some_and(is_listed)
    }

    fn home(&self) -> PathBuf {
        files::folder_from("CLAUDE_CONFIG_DIR").unwrap_or_else(|| files::home().join(".claude"))
    }

    fn toolbox(&self) -> &'static Toolbox {
        &TOOLBOX
    }

    fn knows(&self, session: &Session) -> bool {
        transcript::path(session).is_some()
    }

    fn live(&self, _: &Store) -> Vec<Live> {
        registry::clients(&self.home()).iter().filter_map(registry::Client::live).collect()
    }

    fn route(&self, store: &Store, task: &Task) -> Route {
        let Some(session) = task.target.session() else { return Route::Away(String::new()) };
        let needs = task.wake.as_ref().map_or(&[][..], |wake| &wake.needs);
        match registry::client_of(session) {
            Some(client) if presence::is_present(store, NAME, &client.pid.to_string()) => Route::Courier,
            // A session in bypass mode holds what comes from outside behind a dialog, so its own courier is worth waiting for.
            Some(client) if client.is_starting() && task.flight().is_none() => Route::Courier,
            // Claude Code does not restart an MCP server that has died, so the wake is posted from outside.
            Some(_) => Route::Direct(Box::new(inbox::Inbox::new(store, session))),
            None if !needs.is_empty() && needs.iter().all(|name| std::env::var_os(name).is_none()) => {
                Route::Away(task.note.clone().unwrap_or_default())
            }
            None => Route::Direct(Box::new(headless::Headless { store: store.clone(), session: session.clone() })),
        }
    }

    fn warnings(&self, store: &Store, task: &Task) -> Vec<String> {
        let (Some(session), Some(environment)) = (task.target.session(), &task.environment) else { return Vec::new() };
        let open = registry::client_of(session);
        let unknown = (open.is_none() && !self.knows(session)).then(|| {
            format!("there is no session {} in {}, so the wake will be undelivered", session.id, session.home.display())
        });
        let ungated = open
            .and_then(|client| inbox::unproven(store, &client))
            .map(|why| format!("while the session is open, the wake will wait: {why}"));
        let no_program = program::find(environment)
            .err()
            .map(|error| format!("once the session is closed, it can't be resumed: {error}"));
        let login = program::withheld_logins(environment).first().map(|name| {
            format!("{name} is not stored, so a closed session is resumed only if Claude Code has another login, or `delay watch` runs where it is set")
        });
        [unknown, ungated, no_program, login].into_iter().flatten().collect()
    }

    fn connect(&self, store: &Store) -> Result<Arc<dyn Link>> {
        mcp::start(store.clone())
    }

    fn default_mode(&self, _: &Path) -> Result<Mode> {
        Ok(Mode::Safe)
    }

    fn pause_refusal(&self, store: &Store, session: &Session, mode: Mode) -> Option<String> {
        match mode {
            Mode::Force => Some("Claude Code has no way to cancel a running step from outside; use `delay pause safe`, or press Esc in the session".into()),
            Mode::Safe => inbox::unproven(store, &registry::client_of(session)?).map(|why| format!("the turn can't be held: {why}")),
        }
    }

    fn install(&self, store: &Store, project: Option<&Path>, wanted: bool) -> Result<Changes> {
        install::plan(store, &self.home(), project, wanted)
    }

    fn examine(&self, store: &Store) -> Vec<Diagnosis> {
        install::examine(store, &self.home(), &store.pending_for(NAME))
    }

    fn prepare(&self, environment: &mut Environment) {
        program::remember(environment);
    }

    fn hook(&self, store: &Store, event: &str, input: &[u8]) -> Result<String> {
        hook::answer(store, event, input)
    }
}
