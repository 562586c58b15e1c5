//! The hooks and the MCP server, as Claude Code's settings name them.
//!
//! Each hook is a few lines of shell in the settings themselves. So it still denies a woken turn when the binary is
//! gone, and an ordinary turn never starts the binary for a tool call at all.

use serde_json::{Value, json};

use crate::{error::Result, hosts::changes::own_program, task::Store, text};

const PRELUDE: &str = include_str!("hooks/prelude.sh");
const INSIST: &str = include_str!("hooks/insist.sh");
/// By this, our hooks are told from the user's.
const SIGNATURE: &str = ": delay-hook;";
const PATIENCE_SECONDS: u32 = 15;
const YEAR_SECONDS: u32 = 365 * 24 * 3600;

pub fn is_ours(hook: &Value) -> bool {
    hook["command"].as_str().is_some_and(|command| command.starts_with(SIGNATURE))
}

/// Each event with one group of hooks.
pub fn hooks(store: &Store) -> Result<Vec<(&'static str, Value)>> {
    let [program, home] = [own_program()?, store.root().to_string_lossy().into()].map(|path| text::shell_line([path]));
    let opening = format!("{SIGNATURE} delay={program}; [ -n \"$DELAY_HOME\" ] || DELAY_HOME={home}");
    let hook = |script: &str, mut settings: Value| {
        let lines = PRELUDE.lines().chain(script.lines()).map(str::trim).filter(|line| !line.starts_with('#'));
        settings["type"] = "command".into();
        settings["command"] = [opening.as_str()].into_iter().chain(lines).collect::<Vec<_>>().join("\n").into();
        json!({ "hooks": [settings] })
    };
    let strict =
        |script: &str| hook(&[INSIST, script].concat(), json!({ "timeout": PATIENCE_SECONDS, "onFailure": "block" }));
    let lenient = |script| hook(script, json!({ "timeout": 5 }));
    let mut ticket = strict(include_str!("hooks/ticket.sh"));
    ticket["matcher"] = "^mcp__delay__delay_.*".into();
    // Past its timeout a hook lets the turn go on, silently.
    let holding =
        json!({ "timeout": YEAR_SECONDS, "statusMessage": "If paused, run `delay resume` in another terminal" });
    let holding = hook(include_str!("hooks/boundary.sh"), holding);
    Ok(vec![
        ("SessionStart", lenient(include_str!("hooks/note.sh"))),
        ("UserPromptSubmit", lenient(include_str!("hooks/note.sh"))),
        ("UserPromptSubmit", strict(include_str!("hooks/claim.sh"))),
        ("PreToolUse", strict(include_str!("hooks/gate.sh"))),
        ("PreToolUse", ticket),
        ("PermissionRequest", strict(include_str!("hooks/gate.sh"))),
        ("PostToolBatch", holding.clone()),
        ("UserPromptSubmit", holding),
        ("Stop", lenient(include_str!("hooks/stop.sh"))),
        ("StopFailure", lenient(include_str!("hooks/stop.sh"))),
    ])
}

pub fn server(store: &Store) -> Result<Value> {
    Ok(
        json!({ "type": "stdio", "command": own_program()?, "args": ["courier", "claude", "--default-home", store.root().to_string_lossy()] }),
    )
}

pub fn is_our_server(server: &Value) -> bool {
    server["args"][0] == "courier"
}
