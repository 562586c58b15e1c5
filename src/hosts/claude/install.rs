//! Adds the kit, the hooks and the MCP server to Claude Code's files, takes them out again, and checks them.

use std::{
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use jsonc_parser::{
    ParseOptions,
    cst::{CstInputValue, CstObject, CstRootNode},
};
use serde_json::Value;

use super::{TESTED_VERSION, inbox, marks, program, registry, settings::Settings, wiring};
use crate::{
    error::{Error, Result},
    files,
    hosts::{
        self,
        changes::{Changes, own_program},
        diagnosis::Diagnosis,
    },
    task::{Store, Task, event},
    text,
    wait::child,
};

const SCRIPT: &str = "scripts/delay-run.sh";
const KIT: [(&str, &str); 5] = [
    (SCRIPT, include_str!("../../../.claude/scripts/delay-run.sh")),
    ("skills/delaying-tasks/SKILL.md", include_str!("../../../.claude/skills/delaying-tasks/SKILL.md")),
    ("commands/delay.md", include_str!("../../../.claude/commands/delay.md")),
    ("agents/delay-once.md", include_str!("../../../.claude/agents/delay-once.md")),
    ("agents/delay-poll.md", include_str!("../../../.claude/agents/delay-poll.md")),
];
const RECEIPT: &str = "delay-receipt.json";

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(members) => {
            CstInputValue::Object(members.iter().map(|(name, value)| (name.clone(), input(value))).collect())
        }
    }
}

/// Edits the object at `path` in a JSON text, keeping comments and layout. What the edit leaves empty is removed.
fn edit_json(
    text: &str,
    path: &[&str],
    edit: impl FnOnce(&CstObject) -> Result<bool, String>,
) -> Result<String, String> {
    let strict = ParseOptions {
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        ..ParseOptions::default()
    };
    let root = CstRootNode::parse(text, &strict).map_err(|cause| cause.to_string())?;
    let mut objects = vec![root.object_value_or_create().ok_or("it must hold an object")?];
    for (depth, name) in path.iter().enumerate() {
        objects.push(objects[depth].object_value_or_create(name).ok_or_else(|| format!("{name:?} must be an object"))?);
    }
    if !edit(&objects[path.len()])? {
        return Ok(text.into());
    }
    for (depth, name) in
        path.iter().enumerate().rev().take_while(|(depth, _)| objects[depth + 1].properties().is_empty())
    {
        objects[depth].get(name).into_iter().for_each(|member| member.remove());
    }
    Ok(root.to_string())
}

/// Leaves exactly `wanted` of our hooks. Returns whether anything changed.
fn set_hooks(events: &CstObject, wanted: &[(&str, Value)]) -> Result<bool, String> {
    let mut missing: Vec<_> = wanted.iter().collect();
    let mut changed = false;
    for event in events.properties() {
        let name = event.name().and_then(|name| name.decoded_value().ok()).unwrap_or_default();
        let Some(groups) = event.array_value() else { continue };
        let mut removed = false;
        for group in groups.elements() {
            let value = group.to_serde_value().unwrap_or_default();
            if let Some(at) = missing.iter().position(|(event, wanted)| *event == name && *wanted == value) {
                missing.remove(at);
                continue;
            }
            let hooks = group
                .as_object()
                .and_then(|group| group.array_value("hooks"))
                .map(|hooks| hooks.elements())
                .unwrap_or_default();
            let (ours, theirs): (Vec<_>, Vec<_>) =
                hooks.into_iter().partition(|hook| hook.to_serde_value().is_some_and(|hook| wiring::is_ours(&hook)));
            removed |= !ours.is_empty();
            if !ours.is_empty() && theirs.is_empty() {
                group.remove()
            } else {
                ours.into_iter().for_each(|hook| hook.remove())
            }
        }
        if removed && groups.elements().is_empty() {
            event.remove();
        }
        changed |= removed;
    }
    for (event, group) in &missing {
        events
            .array_value_or_create(event)
            .ok_or_else(|| format!("hooks.{event} must be a list"))?
            .append(input(group));
    }
    Ok(changed || !missing.is_empty())
}

fn set_server(servers: &CstObject, wanted: Option<&Value>) -> Result<bool, String> {
    let member = servers.get("delay");
    let present = member.as_ref().and_then(|member| member.value()?.to_serde_value());
    match (member.zip(present), wanted) {
        (Some((_, present)), Some(_)) if !wiring::is_our_server(&present) => {
            return Err("it has another MCP server named delay; rename that".into());
        }
        (Some((member, present)), None) if wiring::is_our_server(&present) => member.remove(),
        (Some((member, mut present)), Some(wanted))
            if ["command", "args"].iter().any(|name| present[name] != wanted[name]) =>
        {
            (present["command"], present["args"]) = (wanted["command"].clone(), wanted["args"].clone());
            member.set_value(input(&present));
        }
        (None, Some(wanted)) => drop(servers.append("delay", input(wanted))),
        _ => return Ok(false),
    }
    Ok(true)
}

/// Claude Code keeps a project's private settings under the root of its repository.
fn project_root(dir: &Path) -> &Path {
    dir.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(dir)
}

fn state_file(home: &Path) -> PathBuf {
    files::folder_from("CLAUDE_CONFIG_DIR").map_or_else(files::home, |_| home.into()).join(".claude.json")
}

/// For a project, hooks and server go into its private settings: they hold this machine's paths, and must not be committed.
pub fn plan(store: &Store, home: &Path, project: Option<&Path>, wanted: bool) -> Result<Changes> {
    // Claude Code drops a hook the moment that it leaves the settings.
    let woken = || registry::clients(home).iter().find_map(registry::Client::woken_turn);
    if let Some(launch) = (!wanted).then(woken).flatten() {
        let message = format!(
            "task {} is in its woken turn, which would lose its limits; let it end, or press Esc there",
            event::task_of(&launch)
        );
        return Err(Error::refused("running", message));
    }
    let folder = project.map_or_else(|| home.into(), |project| project.join(".claude"));
    let receipt = project.map_or(RECEIPT.into(), |project| {
        format!("delay-receipt-{:.12}.json", text::digest(&project.to_string_lossy()))
    });
    let mut changes = Changes::new(home.join(receipt), wanted);
    let script = text::shell_line([folder.join(SCRIPT).to_string_lossy()]);
    for (name, text) in KIT {
        let text = text.replace("installed=''", &format!("installed={}", text::shell_line([own_program()?])));
        changes.offer(
            &folder.join(name),
            &if project.is_some() { text } else { text.replace(&format!(".claude/{SCRIPT}"), &script) },
        )?;
    }
    let (hooks, server) =
        if wanted { (wiring::hooks(store)?, Some(wiring::server(store)?)) } else { (Vec::new(), None) };
    let settings = folder.join(if project.is_some() { "settings.local.json" } else { "settings.json" });
    changes.share(&settings, "{}\n", |text| edit_json(text, &["hooks"], |events| set_hooks(events, &hooks)))?;
    let root = project.map(|project| project_root(project).to_string_lossy());
    let path = root.as_deref().map_or(vec!["mcpServers"], |root| vec!["projects", root, "mcpServers"]);
    changes.share(&state_file(home), "{}\n", |text| {
        edit_json(text, &path, |servers| set_server(servers, server.as_ref()))
    })?;
    // An open session may still have hooks of a project, which need their files.
    if project.is_none() && registry::clients(home).is_empty() {
        changes.scratch(marks::folder(home));
    }
    if wanted && !changes.list.is_empty() {
        changes.notes.push("restart any open Claude Code session, so that it loads the tools".into());
    }
    Ok(changes)
}

fn login(program: &Path, tasks: &[Task]) -> Diagnosis {
    // As a watcher that was started automatically would run it: with no secrets.
    let mut command = Command::new(program);
    let mut environment = hosts::environment(None, &[]).unwrap_or_default();
    let withheld = program::withheld_logins(&environment);
    environment.secrets.clear();
    environment.apply(command.args(["auth", "status"]));
    let is_logged_in = child::ask(command, Duration::from_secs(20)).is_ok_and(|(succeeded, _)| succeeded);
    match withheld.first() {
        _ if is_logged_in => Diagnosis::ok("claude login", "a closed session can be resumed"),
        Some(name) => {
            let fix = format!(
                "run `delay watch` in this shell, or set DELAY_ENV={name} to store it with each task, or run `claude auth login`"
            );
            Diagnosis::fault(
                "claude login",
                false,
                format!("resuming a closed session needs {name}, which an automatic watcher does not hold"),
                fix,
            )
        }
        None => Diagnosis::fault(
            "claude login",
            !tasks.is_empty(),
            "not logged in, so a closed session can't be resumed",
            "run `claude auth login`",
        ),
    }
}

pub fn examine(store: &Store, home: &Path, tasks: &[Task]) -> Vec<Diagnosis> {
    let program = hosts::environment(None, &[]).and_then(|environment| program::find(&environment));
    let is_needed = !tasks.is_empty();
    if program.is_err() && !is_needed && !home.exists() {
        return vec![Diagnosis::ok("claude", "not on this machine, and no task needs it")];
    }
    let mut found = match program {
        Ok(program) => {
            let mut command = Command::new(&program);
            command.arg("--version");
            vec![Diagnosis::version("claude", command, TESTED_VERSION), login(&program, tasks)]
        }
        Err(error) => vec![Diagnosis::fault("claude", is_needed, "no closed session can be resumed", error.message)],
    };
    let here = files::current_dir().unwrap_or_default();
    found.push(match plan(store, home, Some(&here), true) {
        Ok(project) if project.was_installed => {
            Diagnosis::installation("claude hooks", Ok(project), is_needed, "delay install claude --project")
        }
        _ => Diagnosis::installation("claude hooks", plan(store, home, None, true), is_needed, "delay install claude"),
    });
    let ban = Settings::load(home, &here).hook_ban();
    found.extend(ban.map(|ban| {
        Diagnosis::fault(
            "claude hooks",
            true,
            format!("{ban} is set, so no open session is woken"),
            "remove it from the settings",
        )
    }));
    for client in registry::clients(home) {
        let has_tasks =
            tasks.iter().any(|task| task.target.session().is_some_and(|session| session.id == client.session_id));
        let why = inbox::unproven(store, &client);
        found.extend(why.map(|why| {
            Diagnosis::fault(
                "claude session",
                has_tasks,
                format!("{} is open, and can't be woken", client.session_id),
                why,
            )
        }));
    }
    found
}
