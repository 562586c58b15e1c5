//! Finds the `claude` program, for headless wakes and as the default judge.

use std::{
    env,
    ffi::OsStr,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use nix::unistd::getppid;

use crate::{
    error::{Error, Kind, Result},
    sys::{child, files, platform},
    task::environment::{Environment, OsText},
    text,
};

const VARIABLE: &str = "DELAY_CLAUDE";
const FIRST_WITH_MODS: &str = "2.1.287";

pub const MODS_ARE_OFF: &str = "mods are off, so an open session is not woken, and a closed one can only read, whatever is granted";

/// With these, Claude Code has no tool but local read and search, whatever the user's settings allow.
pub const READ_ONLY_FLAGS: [&str; 4] = [
    "--tools",
    "Read,Grep,Glob",
    "--strict-mcp-config",
    "--disable-slash-commands",
];

/// Has `command` use the settings and sessions in `home`.
pub fn point_at(command: &mut Command, home: &Path) {
    // Setting it to its usual value would move .claude.json.
    if home != files::home().join(".claude") {
        command.env("CLAUDE_CONFIG_DIR", home);
    }
}

/// Claude Code's own words for why it loads no mod in `dir`, if it loads none.
pub fn why_mods_are_off(program: &Path, home: &Path, dir: &Path) -> Option<String> {
    let mut command = Command::new(program);
    // Given a folder with no mod in it, this runs nothing.
    command.args(["plugin", "test", "/dev"]).current_dir(dir);
    point_at(&mut command, home);
    let said = child::ask(command, Duration::from_secs(20)).ok()?.text;
    let said = said.trim().trim_start_matches("claude plugin test: ");
    if said.contains("unknown command") {
        return Some(format!(
            "this Claude Code has no mods; they came with version {FIRST_WITH_MODS}"
        ));
    }
    said.contains("turned off")
        .then(|| format!("Claude Code says that {}", text::head(said, 400)))
}

pub fn find(environment: &Environment) -> Result<PathBuf> {
    let usual = files::home().join(".local/bin/claude");
    let names = environment
        .get(VARIABLE)
        .into_iter()
        .chain([OsStr::new("claude"), usual.as_os_str()]);
    for name in names {
        if let Ok(path) = which::which_in(name, environment.get("PATH"), "/") {
            return Ok(path);
        }
    }
    let message =
        format!("`claude` is not on PATH; install Claude Code, or set {VARIABLE} to its path");
    Err(Error::new(Kind::NoHostProgram, message))
}

/// When Claude Code is not on PATH, notes the client that this process runs under.
pub fn remember(environment: &mut Environment) {
    if find(environment).is_ok() {
        return;
    }
    let client = match env::var_os("CLAUDE_CODE_EXECPATH") {
        Some(path) => Some(path.into()),
        // This is a courier.
        None if env::var_os("CLAUDE_PROJECT_DIR").is_some() => platform::program(getppid()),
        None => None,
    };
    if let Some(client) = client {
        environment
            .values
            .insert(VARIABLE.into(), OsText::new(client));
    }
}
