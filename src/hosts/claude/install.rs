//! Puts the mod and the kit into Claude Code's folder, and takes them out again. No file of the user's is needed.

use std::path::{Path, PathBuf};

use super::legacy;
use crate::{
    agent::tools::definition::Definition,
    error::Result,
    hosts::{
        installation::{Installation, Part},
        protocol::setup::{CALLS_JS, PluginSetup},
    },
    store::Store,
    sys::{executable, files},
    text,
};

const SCRIPT: &str = "scripts/delay-run.sh";
const KIT: [(&str, &str); 4] = [
    (
        SCRIPT,
        include_str!("../../../.claude/scripts/delay-run.sh"),
    ),
    (
        "skills/delaying-tasks/SKILL.md",
        include_str!("../../../.claude/skills/delaying-tasks/SKILL.md"),
    ),
    (
        "agents/delay-once.md",
        include_str!("../../../.claude/agents/delay-once.md"),
    ),
    (
        "agents/delay-poll.md",
        include_str!("../../../.claude/agents/delay-poll.md"),
    ),
];
const RECEIPT: &str = "delay-receipt.json";

const MOD_FOLDER: &str = "skills/delay";
const MOD: &[(&str, &str)] = &[
    // It names this machine's paths, so a project's copy must not be committed.
    (".gitignore", "*\n"),
    ("hooks/approval.js", include_str!("mod/approval.js")),
    ("hooks/calls.js", CALLS_JS),
    ("hooks/command.js", include_str!("mod/command.js")),
    ("hooks/conclusions.js", include_str!("mod/conclusions.js")),
    ("hooks/conversation.js", include_str!("mod/conversation.js")),
    ("hooks/courier.js", include_str!("mod/courier.js")),
    ("hooks/gate.js", include_str!("mod/gate.js")),
    ("hooks/limits.js", include_str!("mod/limits.js")),
    ("hooks/patience.js", include_str!("mod/patience.js")),
    ("hooks/pauses.js", include_str!("mod/pauses.js")),
    ("hooks/place.js", include_str!("mod/place.js")),
    ("hooks/status.js", include_str!("mod/status.js")),
    ("hooks/tools.js", include_str!("mod/tools.js")),
    ("hooks/usage.js", include_str!("mod/usage.js")),
    ("hooks/wakes.js", include_str!("mod/wakes.js")),
    ("hooks/register.js", include_str!("mod/register.js")),
    ("hooks/hooks.json", r#"{ "modules": ["./register.js"] }"#),
];
/// `/delay` is the mod's command, which hands a wait on to this one.
const COMMAND: &str = include_str!("../../../.claude/commands/delay.md");

/// The mod's files, by their names in its folder. The manifest comes last, so that it never names a mod in part.
fn mod_files(store: &Store) -> Result<Vec<(&'static str, String)>> {
    let mut setup = PluginSetup::new(store)?;
    setup.search = Some(Definition::of_search());
    setup.wait = Some(Definition::of_wait());
    let manifest = serde_json::json!({
        "name": "delay",
        "version": env!("CARGO_PKG_VERSION"),
        "description": "Wakes, limits and pauses sessions for delay. Written by `delay install claude`.",
        "author": { "name": "delay" },
    });
    let mut files = vec![(
        "hooks/setup.js",
        format!("export default {}\n", setup.to_json()),
    )];
    files.extend(MOD.iter().map(|(name, text)| (*name, (*text).into())));
    files.push((".claude-plugin/plugin.json", format!("{manifest:#}\n")));
    Ok(files)
}

fn holds_mod(folder: &Path, files: &[(&str, String)]) -> bool {
    files.iter().all(|(name, text)| {
        std::fs::read(folder.join(name)).is_ok_and(|bytes| bytes == text.as_bytes())
    })
}

/// Whether the user's installation has this version's mod, for this store.
fn is_current(store: &Store, home: &Path) -> bool {
    mod_files(store).is_ok_and(|files| holds_mod(&home.join(MOD_FOLDER), &files))
}

/// A copy of the mod for a headless wake to load, unless the installed one will do.
pub fn loose_mod(store: &Store, home: &Path) -> Result<Option<PathBuf>> {
    if is_current(store, home) {
        return Ok(None);
    }
    let folder = store.path("claude-mod");
    let files = mod_files(store)?;
    if !holds_mod(&folder, &files) {
        for (name, text) in &files {
            files::put(&folder.join(name), text.as_bytes())?;
        }
    }
    Ok(Some(folder))
}

/// What to do about an open session that has no courier in this store.
pub fn mod_advice(store: &Store, home: &Path) -> &'static str {
    if is_current(store, home) {
        "restart it, or type /reload-plugins there, unless mods are off"
    } else {
        "run `delay install claude`, and type /reload-plugins there"
    }
}

pub fn installation(store: &Store, home: &Path, project: Option<&Path>) -> Result<Installation> {
    let (folder, receipt) = match project {
        Some(project) => (
            project.join(".claude"),
            format!(
                "delay-receipt-{:.12}.json",
                text::digest(&project.to_string_lossy())
            ),
        ),
        None => (home.into(), RECEIPT.into()),
    };
    let script = text::shell_line([folder.join(SCRIPT).to_string_lossy()]);
    let installed = format!(
        "installed={}",
        text::shell_line([executable::lasting_path()?])
    );
    let offered = |path: PathBuf, text: &str| {
        let mut text = text.replace("installed=''", &installed);
        if project.is_none() {
            text = text.replace(&format!(".claude/{SCRIPT}"), &script);
        }
        Part::Offered { path, text }
    };
    let mod_folder = folder.join(MOD_FOLDER);
    let mut parts = Vec::from(KIT.map(|(name, text)| offered(folder.join(name), text)));
    parts.push(offered(mod_folder.join("commands/delay.md"), COMMAND));
    for (name, text) in mod_files(store)? {
        parts.push(Part::Own {
            path: mod_folder.join(name),
            text,
        });
    }
    parts.push(Part::Scratch(mod_folder.join(".claude-plugin/types")));
    parts.extend(legacy::removals(
        store,
        home,
        &folder,
        project.map(files::project_root),
    )?);
    let restart = Some("restart any open Claude Code session, so that it loads the mod");
    Ok(Installation {
        receipt: home.join(receipt),
        parts,
        after_install: restart,
        after_update: restart,
        after_uninstall: "Each still resumes its session once that is closed, which calls the model. \
                          A session that is open without the mod is not woken",
    })
}
