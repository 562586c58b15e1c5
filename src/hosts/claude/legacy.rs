//! Takes the hooks, the MCP server and the command that version 0.1.0 installed out of the user's files.

use std::{env, path::Path};

use jsonc_parser::{
    ParseOptions,
    cst::{CstNode, CstObject, CstRootNode},
};
use serde::Deserialize;
use serde_json::Value;

use super::facts::{
    FACTS, {self},
};
use crate::{
    error::{Error, Kind, Result},
    hosts::{host::OldHooks, installation::Part},
    store::Store,
    sys::files,
    task::{
        AttemptId, Status, TaskId, attempt::AttemptResult, environment::TASK_VARIABLE, message,
    },
    time::clock,
};

/// By this, our hooks are told from the user's.
const SIGNATURE: &str = ": delay-hook;";

pub struct ClaudeOldHooks;

#[derive(Default, Deserialize)]
struct HookInput {
    prompt: Option<String>,
    tool_name: Option<String>,
}

impl OldHooks for ClaudeOldHooks {
    /// Those hooks block whatever does not get the usual answer. That is only what version 0.1.0 has woken, since
    /// nothing would gate it.
    fn answer(&self, store: &Store, input: &str) -> Result<&'static str> {
        let input: HookInput = serde_json::from_str(input).unwrap_or_default();
        let is_wake = input
            .prompt
            .is_some_and(|prompt| is_pending_wake(store, &prompt));
        // The gate's hook is called only in a woken turn.
        let is_gate = input
            .tool_name
            .is_some_and(|tool| FACTS.tools.own(&tool).is_none());
        take_back_wake(store)?;
        Ok(if is_wake || is_gate {
            ""
        } else {
            r#"{"suppressOutput":true}"#
        })
    }
}

fn is_pending_wake(store: &Store, prompt: &str) -> bool {
    let announced = prompt
        .strip_prefix(message::OPENING)
        .and_then(|rest| rest.split_once(']'));
    let Some(attempt) = announced.and_then(|(id, _)| AttemptId::parse(id)) else {
        return false;
    };
    store
        .get(attempt.task())
        .is_ok_and(|task| task.is_pending() && task.attempt_id() == attempt)
}

/// A watcher of 0.1.0 that is still running resumes a closed session with those hooks, and would give its wake up for
/// good when they don't answer as they did. If this process is such a hook, it saves the wake for a retry.
fn take_back_wake(store: &Store) -> Result<()> {
    let Some(id) = env::var(TASK_VARIABLE)
        .ok()
        .and_then(|id| TaskId::parse(&id))
    else {
        return Ok(());
    };
    let is_ours = env::var_os(facts::ATTEMPT_VARIABLE).is_some();
    match store.read(id)? {
        Some(task) if !is_ours && matches!(task.status, Status::Sent { .. }) => {
            let result =
                AttemptResult::Transient("it was sent by a watcher of an older version".into());
            store.finish_attempt(task.attempt_id(), result, clock::now())
        }
        _ => Ok(()),
    }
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
    let Some(member) = member else { return false };
    member.remove();
    true
}

fn mentions(path: &Path, part: &str) -> Result<bool> {
    Ok(files::read(path)?.is_some_and(|bytes| String::from_utf8_lossy(&bytes).contains(part)))
}

/// Claude Code drops a hook the moment that it leaves the settings.
fn refuse_during_a_wake(store: &Store, home: &Path) -> Result<()> {
    for task in store.wakes_for(FACTS.name)? {
        let Some(session) = task.target.session() else {
            continue;
        };
        if task.status.began().is_some() && home.join(format!("delay/{}.turn", session.id)).exists()
        {
            let message = format!(
                "task {} is in its woken turn, which would lose its limits; let it end, or cancel it",
                task.id
            );
            return Err(Error::new(Kind::Running, message));
        }
    }
    Ok(())
}

/// `folder` is where the kit goes, and `project` the root of the project that it is for, if any.
pub fn removals(
    store: &Store,
    home: &Path,
    folder: &Path,
    project: Option<&Path>,
) -> Result<Vec<Part>> {
    let mut parts = Vec::new();
    let settings = folder.join(if project.is_some() {
        "settings.local.json"
    } else {
        "settings.json"
    });
    if mentions(&settings, SIGNATURE)? {
        refuse_during_a_wake(store, home)?;
        let edit = Box::new(|text: &str, _| edit_json(text, &["hooks"], remove_hooks));
        parts.push(Part::Shared {
            path: settings,
            blank: "{}\n",
            edit,
        });
    }
    let state_file = facts::state_file(home);
    if mentions(&state_file, "\"courier\"")? {
        let root = project.map(|root| root.to_string_lossy().into_owned());
        let edit = Box::new(move |text: &str, _| match &root {
            Some(root) => edit_json(text, &["projects", root, "mcpServers"], remove_server),
            None => edit_json(text, &["mcpServers"], remove_server),
        });
        parts.push(Part::Shared {
            path: state_file,
            blank: "{}\n",
            edit,
        });
    }
    parts.push(Part::Retired {
        path: folder.join("commands/delay.md"),
        effect: "while it is there, `/delay pause` and `/delay resume` wait for the turn to end",
    });
    if project.is_none() {
        parts.push(Part::Scratch(home.join("delay")));
    }
    Ok(parts)
}
