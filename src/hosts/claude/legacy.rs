//! Takes the hooks, the MCP server and the command that version 0.1.0 installed out of the user's files.

use std::path::{Path, PathBuf};

use jsonc_parser::{
    ParseOptions,
    cst::{CstNode, CstObject, CstRootNode},
};
use serde_json::Value;

use crate::{
    error::{Error, Kind, Result},
    setup::changes::Changes,
    store::Store,
    sys::files,
    task::{Task, environment::TASK_VARIABLE, event, lifecycle::AttemptResult},
};

/// By this, our hooks are told from the user's.
const SIGNATURE: &str = ": delay-hook;";

/// What to say to one of those hooks until it is removed. They block whatever gets no such answer.
///
/// Only a wake that a courier of 0.1.0 has just sent is blocked, since nothing would gate it.
pub fn answer(store: &Store, input: &str) -> &'static str {
    let input: Value = serde_json::from_str(input).unwrap_or_default();
    let announced = input["prompt"]
        .as_str()
        .and_then(|prompt| prompt.strip_prefix(event::OPENING)?.split_once(']'));
    let is_on_its_way = |attempt: &str| {
        store
            .get(event::task_of(attempt))
            .is_ok_and(|task| task.state.is_pending() && task.attempt_id() == attempt)
    };
    let is_own_tool = input["tool_name"]
        .as_str()
        .is_none_or(|tool| super::TOOLS.own(tool).is_some());
    if !is_own_tool || announced.is_some_and(|(attempt, _)| is_on_its_way(attempt)) {
        // The gate's hook is called only in a turn that 0.1.0 woke.
        ""
    } else {
        r#"{"suppressOutput":true}"#
    }
}

/// A watcher of 0.1.0 that is still running resumes a closed session with those hooks, and would give its wake up for
/// good when they don't answer as they did. Returns whether this process is such a hook, and has saved the wake for a retry.
pub fn take_back_wake(store: &Store) -> Result<bool> {
    let Ok(id) = std::env::var(TASK_VARIABLE) else {
        return Ok(false);
    };
    let is_ours = std::env::var_os(super::headless::ATTEMPT_VARIABLE).is_some();
    let Some(task) = store
        .read(&id)?
        .filter(|task| !is_ours && task.flight().is_some_and(|flight| flight.taken.is_none()))
    else {
        return Ok(false);
    };
    store
        .finish_attempt(
            &task.attempt_id(),
            AttemptResult::Transient("it was sent by a watcher of an older version".into()),
        )
        .map(|()| true)
}

pub fn state_file(home: &Path) -> PathBuf {
    files::folder_from("CLAUDE_CONFIG_DIR")
        .map_or_else(files::home, |_| home.into())
        .join(".claude.json")
}

/// Edits the object at `path` in a JSON text, keeping comments and layout. What the edit leaves empty is removed.
fn edit_json(text: &str, path: &[&str], edit: fn(&CstObject) -> bool) -> Result<String, String> {
    let strict = ParseOptions {
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        ..ParseOptions::default()
    };
    let root = CstRootNode::parse(text, &strict).map_err(|cause| cause.to_string())?;
    let mut objects = Vec::from_iter(root.object_value());
    for name in path {
        let Some(inner) = objects.last().and_then(|object| object.object_value(name)) else {
            return Ok(text.into());
        };
        objects.push(inner);
    }
    if !edit(&objects[path.len()]) {
        return Ok(text.into());
    }
    for (depth, name) in path.iter().enumerate().rev() {
        if let Some(member) = objects[depth]
            .get(name)
            .filter(|_| objects[depth + 1].properties().is_empty())
        {
            member.remove();
        }
    }
    Ok(root.to_string())
}

fn is_our_hook(hook: &CstNode) -> bool {
    hook.to_serde_value().is_some_and(|hook| {
        hook["command"]
            .as_str()
            .is_some_and(|command| command.starts_with(SIGNATURE))
    })
}

/// Returns whether there were any.
fn remove_hooks(events: &CstObject) -> bool {
    let mut changed = false;
    for event in events.properties() {
        let Some(groups) = event.array_value() else {
            continue;
        };
        let mut removed = false;
        for group in groups.elements() {
            let Some(hooks) = group
                .as_object()
                .and_then(|group| group.array_value("hooks"))
            else {
                continue;
            };
            let (ours, theirs): (Vec<_>, Vec<_>) =
                hooks.elements().into_iter().partition(is_our_hook);
            removed |= !ours.is_empty();
            if !ours.is_empty() && theirs.is_empty() {
                group.remove();
            } else {
                ours.into_iter().for_each(CstNode::remove);
            }
        }
        if removed && groups.elements().is_empty() {
            event.remove();
        }
        changed |= removed;
    }
    changed
}

/// Returns whether it was there.
fn remove_server(servers: &CstObject) -> bool {
    let is_ours = |server: Value| server["args"][0] == "courier";
    let member = servers.get("delay").filter(|member| {
        member
            .value()
            .and_then(|server| server.to_serde_value())
            .is_some_and(is_ours)
    });
    member.map(|member| member.remove()).is_some()
}

fn mentions(path: &Path, part: &str) -> Result<bool> {
    Ok(files::read(path)?.is_some_and(|bytes| String::from_utf8_lossy(&bytes).contains(part)))
}

/// Claude Code drops a hook the moment that it leaves the settings.
fn refuse_during_a_wake(store: &Store, home: &Path) -> Result<()> {
    let is_gated_by_hooks = |task: &&Task| {
        task.taken().is_some()
            && task
                .target
                .session()
                .is_some_and(|session| home.join(format!("delay/{}.turn", session.id)).exists())
    };
    let Some(task) = store
        .wakes_for(super::NAME)?
        .iter()
        .find(is_gated_by_hooks)
        .cloned()
    else {
        return Ok(());
    };
    let message = format!(
        "task {} is in its woken turn, which would lose its limits; let it end, or cancel it",
        task.id
    );
    Err(Error::new(Kind::Running, message))
}

/// `folder` is where the kit goes, and `project` the root of the project that it is for, if any.
pub fn remove(
    changes: &mut Changes,
    store: &Store,
    home: &Path,
    folder: &Path,
    project: Option<&Path>,
) -> Result<()> {
    let settings = folder.join(if project.is_some() {
        "settings.local.json"
    } else {
        "settings.json"
    });
    if mentions(&settings, SIGNATURE)? {
        refuse_during_a_wake(store, home)?;
        changes.share(&settings, "{}\n", |text| {
            edit_json(text, &["hooks"], remove_hooks)
        })?;
    }
    let root = project.map(Path::to_string_lossy);
    let path = root.as_deref().map_or(vec!["mcpServers"], |root| {
        vec!["projects", root, "mcpServers"]
    });
    if mentions(&state_file(home), "\"courier\"")? {
        changes.share(&state_file(home), "{}\n", |text| {
            edit_json(text, &path, remove_server)
        })?;
    }
    let command = folder.join("commands/delay.md");
    if changes.retire(&command)? {
        let effect =
            "while it is there, `/delay pause` and `/delay resume` wait for the turn to end";
        changes
            .notes
            .push(format!("kept your own {}; {effect}", command.display()));
    }
    if project.is_none() {
        changes.scratch(home.join("delay"));
    }
    Ok(())
}
