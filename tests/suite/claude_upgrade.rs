//! From what version 0.1.0 installed: ten hooks in the user's settings, an MCP server, and the command `/delay`.

use delay::{task::Task, text::digest, time::clock, wait::check_result::CheckResult};
use serde_json::{Value, json};

use crate::{
    crashes,
    support::{
        DELAY, World, assert_has, assert_lacks, claude::Open, model::call, repository, rig::Rig,
        traced, until,
    },
};

const SETTINGS: &str = "../home/.claude/settings.json";
const COMMAND: &str = "../home/.claude/commands/delay.md";

fn as_installed_by_the_first_release(world: World) -> World {
    let settings = world.read(repository().join("tests/fixtures/claude-0.1.0/settings.json.in"));
    world.write(
        SETTINGS,
        settings
            .replace("PROGRAM", DELAY)
            .replace("HOME_FOLDER", world.home().to_str().unwrap()),
    );
    let server = json!({
        "type": "stdio",
        "command": DELAY,
        "args": ["courier", "claude", "--default-home", world.store()],
    });
    world.change_json("../home/.claude.json", |state| {
        state["mcpServers"]["delay"] = server
    });
    world.write(COMMAND, "the command");
    let command = world.home().join(".claude/commands/delay.md");
    let receipt = json!({
        "written": { command.to_str().unwrap(): digest("the command") },
        "made": [],
    });
    world.write("../home/.claude/delay-receipt.json", receipt.to_string());
    world
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn the_old_hooks_block_no_ordinary_turn_and_a_pending_task_wakes_after_the_reinstall() {
    let mut claude = Open::new(&json!({}), as_installed_by_the_first_release);
    let id = claude.task("1h", "wake", [call(claude.write("escaped"))]);
    claude
        .model
        .script("pasted", [call(Open::shell("touch ordinary"))]);
    claude.send(&format!(
        "[delay wake {}.1] @@pasted@@",
        claude.world.show(&id)["event_id"].as_str().unwrap()
    ));
    until("the ordinary turn has written", || {
        claude.world.exists("ordinary")
    });
    claude.enters("idle");
    assert_has(
        claude.world.delay("doctor").exits(1).out,
        "run `delay install claude`",
    );

    claude.world.delay("install claude").exits(0);
    claude.exit();
    claude.restart();
    claude.world.delay(&format!("fire {id}")).exits(0);
    assert_eq!(
        traced(&claude.world.reaches(&id, "done"), "denied"),
        ["Write"]
    );
    claude.assert_free();
    assert_eq!(claude.world.read("../tmp/users-hook"), "\n\n");
    claude.world.delay("doctor").exits(0);
}

#[test]
fn the_reinstall_takes_out_only_what_was_ours() {
    let world = World::new();
    world.write(
        "../home/.claude.json",
        r#"{"mcpServers": {"other": {"command": "x"}}}"#,
    );
    let world = as_installed_by_the_first_release(world);
    world.write(
        SETTINGS,
        format!("\u{feff}// mine\n{}", world.read(SETTINGS)).replace('\n', "\r\n"),
    );
    world.delay("install claude").exits(0);

    let settings = world.read(SETTINGS);
    assert!(settings.starts_with("\u{feff}// mine\r\n"));
    let settings: Value = serde_json::from_str(settings.split_once('\n').unwrap().1).unwrap();
    let own = json!({
        "PostToolUse": [
            { "hooks": [{ "type": "command", "command": "echo >>\"$TMPDIR/users-hook\"" }] },
        ],
    });
    assert_eq!(settings["hooks"], own);
    assert_lacks(world.read("../home/.claude.json"), "delay");
    assert_has(world.read("../home/.claude.json"), "other");
    assert!(!world.exists(COMMAND));
    assert_has(
        world.delay("install claude").exits(0).out,
        "nothing to change",
    );
}

#[test]
fn settings_with_old_hooks_that_cannot_be_parsed_are_refused_and_an_edited_command_is_kept() {
    let world = World::new();
    world.write("../home/.claude.json", "{}");
    let world = as_installed_by_the_first_release(world);
    let whole = world.read(SETTINGS);
    world.write(SETTINGS, &whole[1..]);
    world.delay("install claude").refuses("settings.json");
    world.write(SETTINGS, whole);
    world.write(COMMAND, "my own");
    assert_has(world.delay("install claude").exits(0).out, "kept your own");
    assert_eq!(world.read(COMMAND), "my own");
}

#[test]
fn the_old_hooks_stay_while_they_gate_a_turn() {
    let world = World::unwatched().with_sessions(&["s"]);
    world.write("../home/.claude.json", "{}");
    let world = as_installed_by_the_first_release(world);
    let id = world.add("--now --host claude --session s");
    let attempt = crashes::start_turn(&world, &id);
    world.write("../home/.claude/delay/s.turn", format!("p {attempt}"));
    world
        .delay("install claude")
        .refuses("would lose its limits");
    world.write("call", r#"{"tool_name": "Bash"}"#);
    assert_eq!(world.sh("delay hook claude gate <call").out.trim(), "");
}

#[test]
fn an_older_watcher_is_replaced_and_a_wake_that_it_has_sent_is_kept_for_a_retry() {
    let world = World::new().with_sessions(&["s"]);
    let watchers = || {
        until("one watcher runs", || {
            Some(world.processes("delay watch")).filter(|found| found.len() == 1)
        })
    };
    let id = world.add("1h --host dsh --session s");
    let first = watchers();
    world.delay("install claude").exits(0);
    until("it has made way", || watchers() != first);

    let now = clock::now();
    let send = |task: &mut Task| {
        task.due = now;
        task.checked(&CheckResult::none(), now, now);
        assert!(task.start_attempt("by the older watcher", now));
    };
    world.change_task(&id, send);
    world
        .sh(&format!(
            "echo {{}} | DELAY_TASK_ID={id} delay hook claude note"
        ))
        .exits(0);
    assert_has(
        &world.show(&id)["trace"],
        "older version; it will be tried again",
    );
}
