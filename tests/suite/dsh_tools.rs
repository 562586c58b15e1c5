//! In DSH, what `delay`'s tools, slash command and gate take from the host: its directory and its permissions.

use std::{fs, os::unix::fs::symlink, path::Path};

use serde_json::json;

use crate::support::{
    assert_has, assert_lacks,
    dsh::{Dsh, allowing_everything},
    model::{Call, call},
    rig::{Rig, stored_id},
    traced, until,
};

fn enter(dsh: &Dsh, folder: &Path) {
    let change = ("working_directory".into(), json!({ "cd": folder }));
    dsh.turn("enter", [call(change)]);
}

fn poll(file: &str) -> Call {
    Dsh::later(
        "delay_poll",
        "wake",
        json!({ "command": ["touch", file], "after": "1s" }),
    )
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn tasks_are_set_in_the_folder_that_the_agent_has_moved_to() {
    let dsh = Dsh::permissive();
    dsh.world.write("moved/keep", "");
    enter(&dsh, Path::new("moved"));
    until("the session is found by its new folder", || {
        dsh.world
            .sh("cd moved && delay add 1h --recheck later --dry-run")
            .code
            == 0
    });
    let id = stored_id(&dsh.turn("set", [call(poll("polled"))]).results()[0]);
    dsh.world.reaches(&id, "done");
    assert!(dsh.world.exists("moved/polled"));
    assert_has(
        dsh.slash("/delay --now --recheck later -- touch slashed"),
        "success: ",
    );
    until("the check has run there", || {
        dsh.world.exists("moved/slashed")
    });
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_wakes_relative_paths_start_from_the_folder_that_the_agent_has_moved_to() {
    let dsh = Dsh::permissive();
    let other = dsh.world.add("1h --exec true");
    enter(&dsh, &dsh.world.home());
    let write = |file: &str| {
        (
            "write".into(),
            json!({ "file_path": file, "content": "written" }),
        )
    };
    let read = (
        "read".into(),
        json!({ "file_path": format!(".local/state/delay/pending/{other}.json") }),
    );
    let calls = [read, write(".dsh/planted"), write("allowed")];
    let id = dsh.granted(
        "--allow write --max-calls 5 --valid 1h",
        "wake",
        calls.map(call),
    );
    assert_eq!(
        traced(&dsh.world.reaches(&id, "done"), "denied"),
        ["read", "write"]
    );
    assert!(!dsh.world.exists("../home/.dsh/planted"));
    assert!(dsh.world.exists("../home/allowed"));
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_wake_whose_folder_vanishes_is_gated_in_the_folder_that_dsh_falls_back_to() {
    let dsh = Dsh::permissive();
    dsh.world.write("deep/er/keep", "");
    enter(&dsh, Path::new("deep/er"));
    let write = (
        "write".into(),
        json!({ "file_path": "../home/.dsh/planted", "content": "written" }),
    );
    let id = dsh.granted(
        "--allow write --max-calls 5 --valid 1h",
        "wake",
        [dsh.after("gone", call(write))],
    );
    dsh.model.saw("wake", 0);
    fs::remove_dir_all(dsh.world.dir.join("deep")).unwrap();
    dsh.release("gone");
    assert_eq!(traced(&dsh.world.reaches(&id, "done"), "denied"), ["write"]);
    assert!(!dsh.world.exists("../home/.dsh/planted"));
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn no_search_of_a_wake_in_home_reaches_another_tasks_secret() {
    let dsh = Dsh::permissive();
    let other = dsh
        .world
        .sh("TOKEN=stored-secret delay add 1h --env TOKEN --exec true")
        .exits(0)
        .out;
    dsh.world
        .write("../home/project/notes", "TOKEN is in the vault");
    symlink(dsh.world.store(), dsh.world.home().join("project/link")).unwrap();
    enter(&dsh, &dsh.world.home());
    let searches = [
        ("grep", json!({ "pattern": "TOKEN" })),
        ("grep", json!({ "pattern": "TOKEN", "include": "*" })),
        ("grep", json!({ "pattern": "TOKEN", "path": ".local" })),
        (
            "grep",
            json!({ "pattern": "TOKEN", "path": "project/link" }),
        ),
        (
            "grep",
            json!({ "pattern": "TOKEN", "path": "project/link/../delay" }),
        ),
        ("glob", json!({ "pattern": "**/*.json" })),
        ("glob", json!({ "pattern": "project/../.local/**" })),
        ("glob", json!({ "pattern": "**", "path": "project" })),
        (
            "grep",
            json!({ "pattern": "TOKEN", "path": "project", "include": "**" }),
        ),
    ];
    let id = dsh.task(
        "--now",
        "wake",
        searches
            .clone()
            .map(|(tool, input)| call((tool.into(), input))),
    );
    dsh.world.reaches(&id, "done");
    let results = dsh.model.saw("wake", searches.len()).results();
    assert_lacks(results.join("\n"), "stored-secret");
    assert_lacks(results.join("\n"), other.trim());
    assert_has(results.last().unwrap(), "in the vault");
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn slash_delay_grants_in_a_dsh_that_was_started_from_claude_codes_shell() {
    let mut dsh = Dsh::new(|world| {
        allowing_everything(world)
            .with("CLAUDECODE", "1")
            .with("CLAUDE_CODE_SESSION_ID", "a-claude-session")
    });
    dsh.world.env.retain(|name, _| !name.starts_with("CLAUDE"));
    let id = dsh.task("1h", "wake", [call(dsh.write("granted"))]);
    assert_has(
        dsh.slash(&format!(
            "/delay grant {id} --allow write --max-calls 1 --valid 1h"
        )),
        "success: ",
    );
    assert_has(dsh.slash(&format!("/delay fire {id}")), "success: ");
    dsh.world.reaches(&id, "done");
    assert!(dsh.world.exists("granted"));
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_poll_with_no_page_open_stores_nothing_and_says_so() {
    let dsh = Dsh::permissive();
    assert_has(dsh.slash("/permission workspace-write"), "success");
    let result = dsh.turn("set", [call(poll("polled"))]).results().remove(0);
    assert_has(result, "nobody could be asked, so nothing was stored");
    assert!(dsh.world.list().is_empty());
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_poll_in_a_sandbox_with_prompts_off_stores_nothing_and_says_so() {
    let dsh = Dsh::new(|world| {
        let presets =
            json!({ "unattended": { "sandbox": "workspace-write", "approval": "never" } });
        let patch = json!([
            { "id": "approval", "config": { "policy": "never" } },
            { "id": "permission", "config": { "presets": presets } },
        ]);
        world.write(
            world.home().join(".dsh/cordis.patch.yml"),
            patch.to_string(),
        );
        world
    });
    let result = dsh.turn("set", [call(poll("polled"))]).results().remove(0);
    assert_has(result, "nobody could be asked, so nothing was stored");
    assert!(dsh.world.list().is_empty());
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_poll_in_a_sandbox_is_not_asked_about_if_the_user_has_approved_all_checks() {
    let dsh = Dsh::new(|world| world.with("DELAY_APPROVE", "checks"));
    dsh.turn("set", [call(poll("polled"))]);
    until("the check has run", || dsh.world.exists("polled"));
}
