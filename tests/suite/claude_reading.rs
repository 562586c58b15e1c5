//! What a wake can read and search in Claude Code, under the mod and where mods are off.

use std::os::unix::fs::symlink;

use delay::sys::files;
use serde_json::{Value, json};

use crate::support::{
    World, assert_has, assert_lacks,
    claude::{Claude, Closed, Open, allowing_everything},
    model::{Step, call},
    rig::Rig,
    traced,
};

const SECRET: &str = "the-value-of-another-task";

fn search(input: Value) -> Step {
    call(Open::own("delay_search", input))
}

fn host_search(input: Value) -> Step {
    call(("Grep".into(), input))
}

/// Installed, with HOME as the session's directory and another task's secret in the store.
fn at_home(mut world: World) -> World {
    world.dir = world.home();
    world.change_json("../home/.claude.json", |state| {
        state["projects"][world.dir.to_str().unwrap()] = json!({ "hasTrustDialogAccepted": true })
    });
    world.delay("install claude").exits(0);
    world
        .sh(&format!(
            "GH_TOKEN={SECRET} delay add 1h --env GH_TOKEN --exec true"
        ))
        .exits(0);
    world.write("project/notes", "a TOKEN in plain sight");
    world
}

/// As Claude Code notes it when its makers have switched mods off.
fn mods_off(mut world: World) -> World {
    world.change_json("../home/.claude.json", |state| {
        state["cachedGrowthBookFeatures"] = json!({ "tengu_plugin_hooks_modules": false })
    });
    // The switch counts only where Claude Code may ask for it. Its questions then go to a port where nothing listens.
    world.env.remove("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC");
    world
        .with("HTTPS_PROXY", "http://127.0.0.1:1")
        .with("NO_PROXY", "127.0.0.1")
}

fn no_search_reaches_a_secret<const OPEN: bool>() {
    let claude = Claude::<OPEN>::new(&allowing_everything(), at_home);
    symlink(claude.world.store(), claude.world.dir.join("project/link")).unwrap();
    let steps = [
        search(json!({ "pattern": "TOKEN (in|x)|GH_TOKEN\":" })),
        search(json!({ "pattern": "GH_TOKEN", "path": "project/link" })),
        search(json!({ "pattern": "GH_TOKEN", "path": "~/.local", "glob": "**/*.json" })),
        host_search(json!({ "pattern": "GH_TOKEN", "output_mode": "content" })),
        host_search(json!({ "pattern": "GH_TOKEN", "output_mode": "content", "path": "project" })),
        call(Open::shell("grep -r GH_TOKEN .")),
    ];
    claude
        .world
        .reaches(&claude.task("--now", "wake", steps), "done");
    let results = claude.model.saw("wake", 6).results();
    assert_has(&results[0], "project/notes:1:a TOKEN in plain sight");
    assert_has(&results[1], "store is closed");
    assert_eq!(results[2], "Nothing was found.");
    assert_has(&results[5], "to search, use mcp__delay__delay_search");
    assert_lacks(results.join("\n"), SECRET);
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn no_search_reaches_a_secret_in_an_open_session() {
    no_search_reaches_a_secret::<true>();
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn no_search_reaches_a_secret_in_a_closed_session() {
    no_search_reaches_a_secret::<false>();
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_search_keeps_to_what_the_user_lets_the_agent_read() {
    let claude = Open::installed(
        &json!({ "permissions": { "defaultMode": "default", "deny": ["Read(./.env)"] } }),
    );
    for file in [".env", "src/a.rs", "src/b.md", "../home/outside"] {
        claude.world.write(file, "first\r\nNeedle\r\n");
    }
    let steps = [
        search(json!({ "pattern": "(?i)^needle$" })),
        search(json!({ "glob": "*.rs" })),
        search(json!({ "pattern": "Needle", "path": "../home" })),
        search(json!({ "pattern": "(" })),
    ];
    let task = claude
        .world
        .reaches(&claude.task("--now", "wake", steps), "done");
    let results = claude.model.saw("wake", 4).results();
    assert_eq!(results[0], "src/a.rs:2:Needle\nsrc/b.md:2:Needle");
    assert_eq!(results[1], "src/a.rs");
    assert_has(&results[2], "does not let this turn read");
    assert_has(&results[3], "bad pattern");
    assert_eq!(traced(&task, "allowed").len(), 4);
    assert!(
        !claude
            .model
            .saw("hello", 0)
            .tools()
            .iter()
            .any(|tool| tool.ends_with("delay_search"))
    );
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn output_that_mentions_a_file_stays_text_with_and_without_the_mod() {
    let mods_on: fn(World) -> World = |world| world;
    for (prepare, turns_without_mod) in [(mods_on, 0), (mods_off, 1)] {
        let claude = Closed::new(&allowing_everything(), prepare);
        claude
            .world
            .write("private", "contents of a mentioned file");
        let file = claude.world.dir.join("private");
        let mentions = [
            "。", "、", "！", "？", "\u{feff}", "\u{a0}", " ", " @/..", "(",
        ]
        .map(|before| format!("log{before}@{} ", file.display()));
        claude.world.write("output", mentions.concat());
        let task = claude
            .world
            .reaches(&claude.task("--now -- cat output", "wake", []), "done");
        assert_eq!(traced(&task, "no mod").len(), turns_without_mod);
        let request = claude.model.saw("wake", 0);
        assert_lacks(&request.body, "contents of a mentioned file");
        let prompts = request.prompts();
        let event: Value = serde_json::from_str(
            prompts
                .lines()
                .find(|line| line.starts_with(r#"{"event_id""#))
                .unwrap(),
        )
        .unwrap();
        assert_has(
            event["message"].as_str().unwrap(),
            mentions.concat().trim_end(),
        );
    }
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn with_mods_off_an_open_session_waits_and_a_closed_one_can_only_read() {
    let claude = Open::new(&allowing_everything(), |world| mods_off(at_home(world)));
    let pending = claude.world.store().join("pending");
    let record = files::paths(&pending).next().unwrap();
    let steps = [
        host_search(json!({ "pattern": "TOKEN (in|x)|GH_TOKEN\":", "output_mode": "content" })),
        call(claude.read(record.to_str().unwrap())),
        call(Open::shell("touch shelled")),
        call(claude.write("written")),
        call(("mcp__other__touch".into(), json!({}))),
    ];
    claude.model.script("wake", steps);
    let added = claude
        .world
        .delay(&format!(
            "add --now {} --observed @@wake@@",
            claude.target()
        ))
        .exits(0);
    assert_has(&added.err, "mods are off");
    assert_has(&added.err, "turned off remotely");
    let id = added.out.trim();
    claude
        .world
        .delay(&format!("grant {id} --allow all --max-calls 9 --valid 1h"))
        .exits(0);
    assert_eq!(claude.world.notes(id, "to load delay's mod")["launches"], 0);
    assert_has(
        claude.world.delay("doctor").exits(1).out,
        "turned off remotely",
    );

    claude.type_line("/exit");
    let task = claude.world.reaches(id, "done");
    assert_eq!(traced(&task, "no mod").len(), 1);
    let request = claude.model.saw("wake", 5);
    assert_has(request.prompts(), "reassess-only");
    assert_has(&request.results()[0], "in plain sight");
    assert_lacks(request.results().join("\n"), SECRET);
    for file in ["shelled", "written", "../work/touched"] {
        assert!(!claude.world.exists(file), "{file}");
    }
}
