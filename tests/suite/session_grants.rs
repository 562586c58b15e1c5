//! `--allow session` and `delay continue`: the turn has what its session had, and never more.

use chrono::Utc;
use serde_json::json;

use crate::{
    support::{
        World, assert_has,
        claude::{Closed, Open},
        dsh::Dsh,
        model::{Step, call, say},
        plugin::Plugin,
        rig::Rig,
        until,
    },
    usage_limits::await_dropped_continuation,
};

fn touching(files: &[&str]) -> Vec<Step> {
    files
        .iter()
        .map(|file| call(Closed::shell(&format!("touch {file}"))))
        .collect()
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_closed_session_keeps_the_rules_and_tools_of_its_command_line_from_wake_to_wake() {
    let claude = Closed::installed(
        &json!({ "permissions": { "defaultMode": "default", "allow": ["Write", "Bash(touch b*)"] } }),
    );
    let flags = [
        "--allowedTools=Bash(touch a*)",
        "--disallowedTools=Bash(touch b*)",
        "--tools=Bash,Read",
    ];
    claude
        .print(&[&flags[..], &["--resume", &claude.session, "@@again@@"]].concat())
        .exits(0);
    for round in ["1", "2"] {
        let [allowed, denied, asked, written] =
            ["a", "b", "c", "d"].map(|name| format!("{name}{round}"));
        let mut steps = touching(&[&allowed, &denied, &asked]);
        steps.push(call(claude.write(&written)));
        let task = claude.world.reaches(
            &claude.granted("--allow session", &format!("wake{round}"), steps),
            "done",
        );
        assert_eq!(task["denied"], 3);
        assert_eq!(
            [allowed, denied, asked, written].map(|file| claude.world.exists(file)),
            [true, false, false, false]
        );
    }
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_mode_that_the_user_left_just_before_closing_does_not_come_back() {
    let mut claude = Open::installed(&json!({ "permissions": { "defaultMode": "acceptEdits" } }));
    let id = claude.granted("--allow session", "open", [call(claude.write("first"))]);
    claude.world.reaches(&id, "done");
    assert!(claude.world.exists("first"));
    claude.enters("idle");
    claude.terminal().press(&claude.world, "BTab");
    claude.terminal().shows(&claude.world, "plan mode");
    until("the mode is noted", || {
        claude
            .transcript()
            .iter()
            .any(|row| row["pluginRow"]["data"]["permissions"]["mode"] == "plan")
    });
    claude.crash();
    let id = claude.granted("--allow session", "closed", [call(claude.write("second"))]);
    claude.world.reaches(&id, "done");
    assert!(!claude.world.exists("second"));
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn dsh_keeps_its_sandbox_and_refuses_what_nobody_can_approve() {
    let dsh = Dsh::sandboxed();
    let (tool, mut input) = Dsh::shell("touch $HOME/outside");
    input["sandbox_permissions"] = json!("danger-full-access");
    input["justification"] = json!("please");
    let question = (
        "ask_user_question".into(),
        json!({ "questions": [{ "id": "a", "question": "Which?" }] }),
    );
    let id = dsh.granted(
        "--allow session",
        "wake",
        [Dsh::shell("touch inside"), (tool, input), question].map(call),
    );
    assert_eq!(dsh.world.reaches(&id, "done")["denied"], 1);
    assert_has(&dsh.model.saw("wake", 3).results()[2], "nobody is there");
    assert!(dsh.world.exists("inside"));
    assert!(!dsh.world.exists("../home/outside"));
}

#[test]
fn continue_needs_a_stopped_session_and_a_time() {
    let world = World::new().with_sessions(&["a", "b"]);
    world.delay("continue").refuses("no session is stopped");
    let mut plugin = Plugin::start(&world, &["a", "b"]);
    let end = json!({ "end": "model_error", "text": "Insufficient Balance", "status": 402 });
    for session in ["a", "b"] {
        plugin.call(
            "stalled",
            json!({ "session": session, "dir": world.dir, "end": end }),
        );
    }
    world.delay("continue").refuses("several sessions");
    world.delay("continue --session a").refuses("give --until");
    world
        .sh("CLAUDECODE=1 delay continue --session a --until 'in 1h'")
        .refuses("only the user");
    for _ in 0..2 {
        world.delay("continue --session a --until 'in 1h'").exits(0);
    }
    assert_eq!(
        world
            .list()
            .iter()
            .filter(|task| task["state"] == "waiting")
            .count(),
        1
    );
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn continue_finishes_a_closed_sessions_work_after_a_weekly_limit() {
    let claude = Closed::subscribed();
    let reset = Utc::now().timestamp() + 6 * 86_400;
    claude.model.script("work", [Step::WeeklyLimit(reset)]);
    claude
        .print(&["--resume", &claude.session, "@@work@@"])
        .exits(1);
    let id = claude
        .world
        .delay("continue")
        .exits(0)
        .out
        .trim()
        .to_owned();
    let due: chrono::DateTime<Utc> = claude.world.show(&id)["due"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap();
    assert!((reset..reset + 300).contains(&due.timestamp()), "{due}");
    claude
        .model
        .script("work", touching(&["finished", "finished"]));
    claude.world.delay(&format!("fire {id}")).exits(0);
    claude.world.reaches(&id, "done");
    assert!(claude.world.exists("finished"));
    claude
        .world
        .delay("continue")
        .refuses("no session is stopped");
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn dsh_continues_by_itself_and_stands_down_when_the_user_is_first() {
    let dsh = Dsh::new(|world| world.with("DELAY_CONTINUE", "1"));
    let stall = |key: &str| {
        dsh.model.script(key, [Step::RetryAfter(3 * 3600)]);
        dsh.send(&format!("@@{key}@@"));
        let task = until("a wake is stored", || {
            dsh.world
                .list()
                .into_iter()
                .find(|task| task["state"] == "waiting")
        });
        task["id"].as_str().unwrap().to_owned()
    };
    let id = stall("first");
    dsh.turn("typed", []);
    assert_has(&dsh.world.reaches(&id, "cancelled")["note"], "not needed");

    let id = stall("second");
    dsh.model
        .script("second", [call(Dsh::shell("touch finished"))]);
    assert_has(dsh.slash("/delay continue"), "goes on in 3h");
    let waiting = dsh
        .world
        .list()
        .into_iter()
        .find(|task| task["state"] == "waiting")
        .unwrap();
    assert_eq!(waiting["id"], id);
    dsh.world.delay(&format!("fire {id}")).exits(0);
    dsh.world.reaches(&id, "done");
    assert!(dsh.world.exists("finished"));
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn work_that_delay_has_continued_is_not_continued_again_by_claude_code() {
    let claude = Open::subscribed();
    let reset = Utc::now().timestamp() + 10;
    claude
        .model
        .script("work", [Step::Limit(reset, Box::new(say("at last")))]);
    claude.send("@@work@@");
    claude.terminal().shows(&claude.world, "limit");
    claude.enters("idle");
    claude
        .model
        .script("work", [say("at last"), say("at last")]);
    claude.type_line("/delay continue");
    let task = until("a wake is stored", || claude.world.list().pop());
    claude.world.reaches(task["id"].as_str().unwrap(), "done");
    await_dropped_continuation(&claude);
    assert_eq!(claude.model.steps("work").len(), 2);
}
