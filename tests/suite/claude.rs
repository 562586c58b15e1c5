//! What is particular to Claude Code: open and closed sessions, its permission prompt, and settings that fight the gate.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::{
    pauses::{held, start_slow_turn},
    support::{
        assert_has,
        claude::{Closed, Open, allowing_everything},
        is_alive, kill,
        model::{call, say},
        rig::{Rig, stored_id},
        traced, until,
    },
};

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_closed_session_is_woken_in_its_own_directory_with_nothing_installed() {
    let mut settings = allowing_everything();
    settings["disableAllHooks"] = true.into();
    let claude = Closed::new(&settings, |world| world);
    let world = &claude.world;
    world.write("sub/notes", "needle");
    let search = ("Grep".into(), json!({ "pattern": "needle" }));
    claude.model.script(
        "wake",
        [
            call(search),
            call(Closed::shell("pwd >where")),
            call(claude.write("written")),
        ],
    );
    let id = world
        .sh(&format!(
            "cd sub && CLAUDE_CODE_SIMPLE=1 delay add 1h {} --observed @@wake@@",
            claude.target()
        ))
        .exits(0)
        .out;
    world
        .delay(&format!("grant {id} --allow bash --max-calls 1 --valid 1h"))
        .exits(0);
    world.delay(&format!("fire {id}")).exits(0);
    assert_eq!(traced(&world.reaches(&id, "done"), "denied"), ["Write"]);
    assert_has(&claude.model.saw("wake", 1).results()[0], "sub/notes");
    assert_eq!(world.read("where").trim(), world.dir.to_str().unwrap());
    assert!(!world.exists("written"));
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn an_open_session_is_never_resumed_from_outside() {
    let mut claude = Open::new(&allowing_everything(), |world| world);
    claude.model.script("wake", [say("woken")]);
    let added = claude.world.delay("add --now --observed @@wake@@").exits(0);
    assert_has(&added.err, "run `delay install claude`");
    let id = added.out.trim();
    assert_eq!(
        claude.world.notes(id, "run `delay install claude`")["launches"],
        0
    );
    assert_has(
        claude.world.delay("doctor").exits(1).out,
        "is open, and can't be woken",
    );
    claude.type_line("/exit");
    claude.world.reaches(id, "done");
    claude.restart();
    assert_eq!(
        claude.turn("after", []).history(),
        ["hello", "wake", "after"]
    );
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_busy_session_finishes_first_and_the_history_stays_one_line() {
    let claude = Open::permissive();
    start_slow_turn(&claude);
    let ids = [
        claude.task("--now", "one", []),
        claude.task("--now", "two", []),
    ];
    claude.world.notes(&ids[0], "to finish its turn");
    claude.release("go");
    for id in &ids {
        claude.world.reaches(id, "done");
    }
    assert_eq!(
        claude.turn("after", []).history(),
        ["hello", "work", "one", "two", "after"]
    );
    let parents: Vec<_> = claude
        .transcript()
        .into_iter()
        .filter(|entry| entry["type"] == "user" || entry["type"] == "assistant")
        .map(|entry| entry["parentUuid"].to_string())
        .collect();
    assert!(!parents.is_empty());
    assert_eq!(
        parents.iter().collect::<HashSet<_>>().len(),
        parents.len(),
        "no message has two children"
    );
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn after_clear_each_wake_lands_in_its_own_conversation() {
    let mut claude = Open::permissive();
    let set = |claude: &Open, key: &str| {
        stored_id(
            &claude
                .turn(
                    &format!("set-{key}"),
                    [call(Open::later(
                        "delay_schedule",
                        key,
                        json!({ "after": "1h" }),
                    ))],
                )
                .results()[0],
        )
    };
    let old = set(&claude, "old");
    claude.type_line("/clear");
    claude.session = until("the session has a new id", || {
        let status =
            serde_json::from_str::<Value>(&claude.world.delay("pause status --json").out).ok()?;
        status["session"]
            .as_str()
            .filter(|id| *id != claude.session)
            .map(String::from)
    });
    let new = set(&claude, "new");
    for id in [&old, &new] {
        claude.world.delay(&format!("fire {id}")).exits(0);
        claude.world.reaches(id, "done");
    }
    assert_eq!(
        claude.model.saw("old", 0).history(),
        ["hello", "set-old", "old"]
    );
    assert_eq!(
        claude.turn("after", []).history(),
        ["set-new", "new", "after"]
    );
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_grant_answers_the_prompt_but_not_the_users_deny_rules() {
    let settings =
        json!({ "permissions": { "deny": ["Bash(touch forbidden)"], "defaultMode": "default" } });
    fn run(rig: impl Rig) {
        let calls = ["touch allowed", "touch forbidden"].map(|command| call(Open::shell(command)));
        rig.world().reaches(
            &rig.granted("--allow Bash --max-calls 5 --valid 1h", "wake", calls),
            "done",
        );
        assert!(rig.world().exists("allowed"));
        assert!(!rig.world().exists("forbidden"));
    }
    run(Open::installed(&settings));
    run(Closed::installed(&settings));
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn in_the_sandbox_the_tool_works_and_delay_add_names_it() {
    let mut settings = allowing_everything();
    settings["sandbox"] = json!({ "enabled": true, "enableWeakerNestedSandbox": true });
    let claude = Closed::installed(&settings);
    let poll = Closed::later(
        "delay_poll",
        "wake",
        json!({ "command": ["true"], "after": "1h" }),
    );
    let calls = [
        Closed::shell("delay add 1h"),
        Closed::later("delay_schedule", "wake", json!({ "after": "1h" })),
        poll,
    ];
    let results = claude.turn("set", calls.map(call)).results();
    assert_has(&results[0], "use the delay_schedule tool");
    stored_id(&results[1]);
    assert!(
        results[2].starts_with("ERROR"),
        "nobody is there to approve it: {}",
        results[2]
    );
    assert_eq!(claude.world.list().len(), 1);
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_project_install_serves_that_project() {
    let claude = Open::new(&json!({}), |world| {
        world.delay("install claude --project").exits(0);
        world
    });
    claude.model.script("wake", [call(claude.write("written"))]);
    let id = stored_id(
        &claude
            .turn(
                "set",
                [call(Open::later(
                    "delay_schedule",
                    "wake",
                    json!({ "after": "0" }),
                ))],
            )
            .results()[0],
    );
    assert_eq!(claude.world.reaches(&id, "done")["denied"], 1);
    assert!(!claude.world.exists("../home/.claude/skills"));
    assert_eq!(
        claude
            .world
            .sh("git init -q . && git status --porcelain -uall | grep skills/delay/")
            .out,
        ""
    );
    assert_has(
        claude.world.delay("doctor").exits(0).out,
        "the tested version",
    );
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn escape_interrupts_a_woken_turn_and_lifts_its_gate() {
    let claude = Open::permissive();
    let id = claude.task("--now", "wake", [claude.after("never", say(""))]);
    claude.model.saw("wake", 0);
    claude.interrupt();
    assert_has(
        &claude.world.reaches(&id, "interrupted")["note"],
        "stopped in Claude Code",
    );
    claude.turn("after", [call(Open::shell("touch after"))]);
    assert!(claude.world.exists("after"));
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_courier_that_is_killed_comes_back() {
    let claude = Open::installed(&json!({}));
    kill(until("the courier runs", || {
        claude.world.processes("delay courier").pop()
    }));
    let id = claude.task(
        "--now",
        "wake",
        [call(claude.write("written")), say("woken")],
    );
    assert_eq!(claude.world.reaches(&id, "done")["denied"], 1);
    claude.terminal().shows(&claude.world, "woken");
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_killed_runner_has_its_headless_turn_stopped_before_the_retry() {
    let claude = Closed::permissive();
    let id = claude.task("--now", "wake", [claude.after("never", say(""))]);
    claude.model.saw("wake", 0);
    let orphan = claude.world.processes("stream-json")[0];
    claude
        .model
        .script("wake", [claude.after("go", say("second time"))]);
    kill(claude.world.processes("delay run")[0]);
    until("the wake is sent again", || {
        claude.model.steps("wake") == [0, 0]
    });
    assert!(!is_alive(orphan));
    claude.release("go");
    assert_eq!(claude.world.reaches(&id, "done")["reply"], "second time");
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_huge_ordinary_call_is_never_blocked() {
    let claude = Open::permissive();
    let huge = (
        "Write".into(),
        json!({
            "file_path": claude.world.dir.join("huge"),
            "content": "line of text\n".repeat(1_400_000),
        }),
    );
    claude.model.script("huge", [call(huge)]);
    claude.send("@@huge@@");
    until("the file is written", || {
        claude.world.read("huge").len() > 17 * 1024 * 1024
    });
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_command_in_the_background_neither_blocks_a_wake_nor_ends_a_pause() {
    let claude = Open::permissive();
    let server = (
        "Bash".into(),
        json!({ "command": "until [ -e stop ]; do sleep 0.05; done", "run_in_background": true }),
    );
    claude.turn("serve", [call(server)]);
    claude
        .world
        .reaches(&claude.task("--now", "wake", []), "done");

    claude.model.script("child", [call(Open::slow())]);
    claude
        .model
        .script("parent", [call(Open::subagent("@@child@@"))]);
    claude.send("@@parent@@");
    claude.model.saw("parent", 1);
    held(&claude, "");
    claude.release("stop");
    until("the notification is held too", || {
        claude
            .terminal()
            .screen(&claude.world)
            .contains("completed (exit code 0)")
    });
    assert_eq!(claude.status().unwrap()["phase"], "paused");
    assert_eq!(claude.model.steps("parent"), [0, 1]);
    claude.world.delay("resume").exits(0);
    claude.model.saw("child", 1);
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_woken_turn_opens_no_dialog_and_is_done_only_at_its_real_end() {
    let again =
        r#"[ -e armed ] && rm armed && echo '{"decision":"block","reason":"look again"}'; exit 0"#;
    let settings = json!({
        "permissions": { "defaultMode": "default" },
        "hooks": { "Stop": [{ "hooks": [{ "type": "command", "command": again }] }] },
    });
    let claude = Open::installed(&settings);
    for file in ["armed", "notes", "../home/outside"] {
        claude.world.write(file, "text");
    }
    let steps = [
        call(claude.read("../home/outside")),
        say("too early"),
        claude.after("go", call(claude.read("notes"))),
        say("final"),
    ];
    let id = claude.task("--now", "wake", steps);
    assert_has(&claude.model.saw("wake", 2).results()[0], "can't ask");
    claude.release("go");
    assert_eq!(claude.world.reaches(&id, "done")["reply"], "final");
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_granted_command_is_stopped_at_the_hosts_own_timeout() {
    let claude = Open::new(&allowing_everything(), |world| {
        world.delay("install claude").exits(0);
        world
            .with("BASH_DEFAULT_TIMEOUT_MS", "3000")
            .with("BASH_MAX_TIMEOUT_MS", "3000")
    });
    let id = claude.granted(
        "--allow bash --max-calls 1 --valid 1h",
        "wake",
        [
            call(Open::slow()),
            say("over"),
            call(claude.write("escaped")),
        ],
    );
    claude.world.reaches(&id, "done");
    assert_has(
        &claude.model.saw("wake", 1).results()[0],
        "stopped at its timeout",
    );
    until("the command is gone", || {
        claude.world.processes("until [ -e go ]").is_empty()
    });
    claude.turn("after", []);
    assert_eq!(claude.model.steps("wake"), [0, 1]);
    assert!(!claude.world.exists("escaped"));
}
