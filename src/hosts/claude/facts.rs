//! What there is to know about Claude Code without asking it.

use std::path::{Path, PathBuf};

use crate::{
    agent::action::{Effect, ToolTable},
    hosts::facts::{Dependent, Facts},
    sys::files,
};

/// Has the mod claim this attempt as it starts.
pub const ATTEMPT_VARIABLE: &str = "DELAY_ATTEMPT";
pub const MANAGED_SETTINGS: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/ClaudeCode"
} else {
    "/etc/claude-code"
};

pub static FACTS: Facts = Facts {
    name: "claude",
    aliases: &["claude-code"],
    title: "Claude Code",
    plugin_word: "mod",
    tested_version: "2.1.358",
    home_variable: "CLAUDE_CONFIG_DIR",
    default_home: ".claude",
    session_variable: "CLAUDE_CODE_SESSION_ID",
    shell_variable: "CLAUDECODE",
    run_variables: &[
        "AI_AGENT",
        ATTEMPT_VARIABLE,
        "CLAUDECODE",
        "CLAUDE_PID",
        "CLAUDE_PROJECT_DIR",
        "CLAUDE_ENV_FILE",
        "CLAUDE_EFFORT",
        "CLAUDE_PLUGIN_",
        "CLAUDE_CODE_SESSION_",
        "CLAUDE_CODE_ENTRYPOINT",
        "CLAUDE_CODE_EXECPATH",
        "CLAUDE_CODE_MESSAGING_",
        "CLAUDE_CODE_SIMPLE",
        "CLAUDE_CODE_SAFE_MODE",
        "CLAUDE_CODE_SSE_PORT",
        "CLAUDE_CODE_LAUNCHED_BY_",
        "CLAUDE_CODE_CHILD_",
        "CLAUDE_CODE_PERSONS_",
    ],
    // Without its key, Claude Code sends the user's subscription to the address.
    dependents: &[Dependent {
        name: "ANTHROPIC_BASE_URL",
        family: "ANTHROPIC_",
    }],
    id_prefix: "",
    has_projects: true,
    tools: TOOLS,
    settings,
    is_setting,
};

const TOOLS: ToolTable = ToolTable {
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
        ("mcp__delay__delay_wait", Effect::Outlive),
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

/// `.claude.json`, which is beside the usual home, but inside one that was moved.
pub fn state_file(home: &Path) -> PathBuf {
    match files::folder_from(FACTS.home_variable) {
        Some(_) => home.join(".claude.json"),
        None => files::home().join(".claude.json"),
    }
}

fn settings(dir: &Path) -> Vec<PathBuf> {
    let home = FACTS.home();
    let mut paths = vec![state_file(&home), home, MANAGED_SETTINGS.into()];
    for folder in dir.ancestors() {
        let settings = folder.join(".claude");
        paths.push(folder.join(".mcp.json"));
        paths.extend(files::paths(&settings).filter(|path| !path.ends_with("worktrees")));
        // New files in the folder that it leads to would count too.
        if settings.is_symlink() {
            paths.push(settings);
        }
    }
    paths
}

/// Hooks, mods, servers and scheduled jobs can all be set up in a `.claude` folder. Its worktrees are projects.
fn is_setting(path: &Path) -> bool {
    let parts: Vec<_> = path.iter().collect();
    let is_inside = parts
        .windows(2)
        .any(|pair| pair[0] == ".claude" && pair[1] != "worktrees");
    is_inside || path.ends_with(".mcp.json")
}
