//! Where a closed session was last working, and so where it is resumed.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::transcript;
use crate::task::Session;

/// The name of the hidden row in which the mod notes what Claude Code told it.
const ROW: &str = "delay.place";
const RELOCATED: &str = "relocatedCwd";

#[derive(Deserialize)]
pub struct WorkingDirs {
    pub dir: PathBuf,
    /// From `--add-dir` and `/add-dir`, which a resume does not restore.
    pub added: Vec<PathBuf>,
    /// `None` if the mod could not tell.
    pub permissions: Option<Permissions>,
}

/// What the session was last allowed, which a resume does not restore either.
#[derive(Deserialize)]
pub struct Permissions {
    pub mode: String,
    pub rules: Rules,
    pub sandbox: Option<Value>,
    /// All of one MCP server's go by one name.
    pub tools: Vec<String>,
}

/// As in a settings file. It has every rule that restricts, and those that allow only if no file has them.
#[derive(Serialize, Deserialize)]
pub struct Rules {
    allow: Vec<String>,
    ask: Vec<String>,
    deny: Vec<String>,
}

impl WorkingDirs {
    fn at(dir: &str) -> Self {
        Self {
            dir: dir.into(),
            added: Vec::new(),
            permissions: None,
        }
    }

    /// Its directory, or the repository if that was a worktree which has been removed. Or else what the user must mend.
    pub fn usable_dir(&self) -> Result<&Path, String> {
        let worktrees = self
            .dir
            .ancestors()
            .find(|folder| folder.ends_with(".claude/worktrees"));
        let repository = worktrees.and_then(|folder| folder.parent()?.parent());
        [self.dir.as_path()].into_iter().chain(repository).find(|dir| dir.is_dir()).ok_or_else(|| {
            let dir = self.dir.display();
            format!("waiting for the session's directory, {dir}, which is gone: put it back, or open the session")
        })
    }
}

/// The process of a wake notes no permissions, and leaves them as they were.
fn updated(earlier: Option<WorkingDirs>, row: &Value) -> Option<WorkingDirs> {
    let Ok(mut later) = WorkingDirs::deserialize(row) else {
        return earlier;
    };
    if row.get("permissions").is_none() {
        later.permissions = earlier.and_then(|earlier| earlier.permissions);
    }
    Some(later)
}

/// What the mod last noted. For a session without it: where `/cd` last took it, or else where it was started.
pub fn last(session: &Session) -> Option<WorkingDirs> {
    let mut noted = None;
    let mut guessed = None;
    for line in transcript::lines(session) {
        if guessed.is_some() && !line.contains(ROW) && !line.contains(RELOCATED) {
            continue;
        }
        let Some(entry) = transcript::parsed(&line) else {
            continue;
        };
        if entry["pluginRow"]["name"] == ROW {
            noted = updated(noted, &entry["pluginRow"]["data"]);
        }
        if let Some(dir) = entry[RELOCATED].as_str() {
            guessed = Some(WorkingDirs::at(dir));
        }
        guessed = guessed.or_else(|| entry["cwd"].as_str().map(WorkingDirs::at));
    }
    noted.or(guessed)
}
