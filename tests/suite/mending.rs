//! A fault that the user can mend leaves the task due, with the fix. One that can be foreseen is refused at once.

use serde_json::{Value, json};

use crate::{
    browser,
    support::{
        DELAY, World, assert_has,
        claude::{
            Closed, Open, allowing_everything, {self},
        },
        dsh::Dsh,
        model::{Step, call, say},
        plugin::Plugin,
        rig::Rig,
        traced, until,
    },
};

/// Waits until `list`, which only reads the record, gives this reason.
#[track_caller]
fn listed_as_due(world: &World, id: &str, why: &str) -> Value {
    let is_it = |task: &Value| {
        task["id"] == id && task["state"] == "due" && task["note"].to_string().contains(why)
    };
    until(&format!("list says {why:?}"), || {
        world.list().iter().any(is_it)
    });
    world.show(id)
}

#[test]
fn list_names_a_missing_plugin_and_the_wake_goes_once_it_is_there() {
    let world = World::new().with_sessions(&["a"]);
    let id = world.add("--now --host dsh --session a");
    assert_eq!(
        listed_as_due(&world, &id, "run `delay install dsh`")["launches"],
        0
    );
    let mut plugin = Plugin::start(&world, &["a"]);
    plugin.claim(&world);
    plugin.end("completed");
    world.reaches(&id, "done");
}

#[test]
fn list_says_when_dshs_plugin_has_lost_delay() {
    let world = World::new().with_sessions(&["a"]);
    world
        .sh(&format!("cp {DELAY} old && ./old install dsh && rm old"))
        .exits(0);
    listed_as_due(
        &world,
        &world.add("--now --host dsh --session a"),
        "can't find `delay`",
    );
}

#[test]
fn a_session_is_paused_by_the_start_of_its_id() {
    let world = World::new();
    let _plugin = Plugin::start(&world, &["session-abc1", "session-abd2"]);
    world
        .delay("pause --session ab")
        .refuses("several sessions");
    world.delay("pause --session abe").refuses("no session abe");
    assert_eq!(
        world.delay("pause --json --session abd").exits(0).json()["session"],
        "session-abd2"
    );
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_wait_that_would_outlast_the_transcript_is_refused() {
    let claude = Closed::permissive();
    let add = format!("add 45d {}", claude.target());
    claude
        .world
        .delay(&add)
        .refuses("set cleanupPeriodDays to more than 30");
    let set = call(Closed::later(
        "delay_schedule",
        "wake",
        json!({ "after": "45d" }),
    ));
    assert_has(
        &claude.turn("set", [set]).results()[0],
        "set cleanupPeriodDays",
    );
    claude
        .world
        .change_json("../home/.claude/settings.json", |settings| {
            settings["cleanupPeriodDays"] = 90.into()
        });
    claude.world.delay(&add).exits(0);
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_wake_waits_for_a_claude_that_was_moved() {
    let claude = Closed::permissive();
    claude.world.sh("mv ../bin/claude moved").exits(0);
    let id = claude.task("--now", "wake", []);
    assert_eq!(
        listed_as_due(&claude.world, &id, "waiting for `claude`")["launches"],
        0
    );
    claude
        .world
        .sh("mkdir -p ~/.local/bin && mv moved ~/.local/bin/claude")
        .exits(0);
    assert_eq!(claude.world.reaches(&id, "done")["launches"], 1);
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_wake_waits_for_a_delay_that_was_moved_and_keeps_its_grant() {
    let claude = Closed::new(&allowing_everything(), |world| {
        world
            .sh(&format!("cp {DELAY} old && ./old install claude"))
            .exits(0);
        world
    });
    let world = &claude.world;
    claude
        .model
        .script("wake", [call(Closed::shell("touch granted"))]);
    let id = world
        .sh(&format!(
            "./old add 1h {} --observed @@wake@@ && rm old",
            claude.target()
        ))
        .exits(0)
        .out;
    let id = id.trim();
    world
        .delay(&format!("grant {id} --allow bash --max-calls 1 --valid 1h"))
        .exits(0);
    world.delay(&format!("fire {id}")).exits(0);
    until("the record has the fix", || {
        world.list()[0]["note"]
            .to_string()
            .contains("run `delay install claude`")
    });
    world.delay("install claude").exits(0);
    assert_eq!(world.reaches(id, "done")["launches"], 1);
    assert!(world.exists("granted"));
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_closed_session_waits_for_a_login_with_nothing_added_to_its_history() {
    let claude = Closed::subscribed();
    claude
        .world
        .sh("mv ~/.claude/.credentials.json login")
        .exits(0);
    let id = claude.task("--now", "wake", []);
    listed_as_due(&claude.world, &id, "run `claude auth login`");
    claude
        .world
        .sh("cp login ~/.claude/.credentials.json")
        .exits(0);
    claude.world.reaches(&id, "done");
    assert_eq!(claude.model.saw("wake", 0).history(), ["hello", "wake"]);
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn an_open_session_whose_login_was_refused_is_woken_once_the_model_answers_again() {
    let claude = Open::permissive();
    let id = claude.task("--now", "wake", [Step::Fail(401)]);
    listed_as_due(&claude.world, &id, "waiting for you to log in");
    claude.model.script("wake", [say("at last")]);
    claude.turn("mended", []);
    assert_eq!(claude.world.reaches(&id, "done")["launches"], 2);
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn dsh_without_a_key_is_woken_once_it_has_one() {
    let mut dsh = Dsh::permissive();
    dsh.stop();
    let key = dsh.world.env.remove("DEEPSEEK_API_KEY").unwrap();
    dsh.start();
    let id = dsh.task("--now", "wake", []);
    listed_as_due(&dsh.world, &id, "waiting for you to log in");
    dsh.stop();
    dsh.world.env.insert("DEEPSEEK_API_KEY".into(), key);
    dsh.start();
    assert_eq!(dsh.world.reaches(&id, "done")["launches"], 2);
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_refused_key_holds_up_no_later_wake_in_dsh() {
    let dsh = Dsh::permissive();
    let refused = dsh.task("--now", "refused", [Step::Fail(401)]);
    listed_as_due(&dsh.world, &refused, "waiting for you to log in");
    assert_has(dsh.world.delay("doctor").exits(1).out, &refused);
    dsh.model.script("refused", []);
    dsh.world.reaches(&dsh.task("--now", "later", []), "done");
    assert_eq!(dsh.world.reaches(&refused, "done")["launches"], 2);
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_wake_waits_while_its_session_is_archived() {
    let dsh = browser::with_page();
    let id = dsh.task("1h", "wake", []);
    let session = json!({ "request": { "sessionId": dsh.session } });
    dsh.rpc("workspace/archiveSession", session.clone());
    dsh.world.delay(&format!("fire {id}")).exits(0);
    listed_as_due(&dsh.world, &id, "archived");
    dsh.rpc("workspace/unarchiveSession", session);
    assert_eq!(dsh.world.reaches(&id, "done")["launches"], 1);
}

/// Gives Claude Code an `/etc` of its own, in which an organisation forbids all that is loaded by a flag.
fn managed(world: World) -> World {
    world.write(
        "../etc/claude-code/managed-settings.json",
        json!({ "disableSideloadFlags": true }).to_string(),
    );
    world.write(
        "../etc/claude-code/managed-mcp.json",
        json!({ "mcpServers": {} }).to_string(),
    );
    let etc = world.root.join("etc");
    let program = claude::program();
    let confined = format!(
        "exec bwrap --dev-bind / / --bind {} /etc {} \"$@\"",
        etc.display(),
        program.display()
    );
    world.program("claude", &confined);
    world
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_managed_machine_that_refuses_sideloading_is_woken() {
    let claude = Closed::new(&allowing_everything(), managed);
    let task = claude.world.reaches(
        &claude.task("--now", "bare", [call(Closed::shell("touch escaped"))]),
        "done",
    );
    assert_eq!(traced(&task, "no mod").len(), 1);
    assert!(!claude.world.exists("escaped"));

    claude.world.delay("install claude").exits(0);
    let id = claude.granted(
        "--allow bash --max-calls 1 --valid 1h",
        "wake",
        [call(Closed::shell("touch granted"))],
    );
    claude.world.reaches(&id, "done");
    assert!(claude.world.exists("granted"));
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn an_open_session_on_a_managed_machine_gets_the_evidence_and_the_limits() {
    let claude = Open::subscribed_in(managed);
    let reset = chrono::Utc::now().timestamp() + 10;
    let steps = [Step::Limit(
        reset,
        Box::new(call(Open::shell("touch escaped"))),
    )];
    let id = claude.task("--now", "wake", steps);
    claude.world.notes(&id, "usage limit to reset");
    let task = claude.world.reaches(&id, "done");
    assert_eq!(task["launches"], 2);
    assert_eq!(traced(&task, "denied"), ["Bash"]);
    claude.assert_free();
}
