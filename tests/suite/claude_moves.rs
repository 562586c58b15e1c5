//! ← and /background move a conversation to a new process and session id. Its limits, tasks and pause go along.

use serde_json::json;

use crate::{
    pauses::{held, start_slow_turn},
    support::{
        assert_has,
        claude::Open,
        model::{call, say},
        rig::{Rig, stored_id},
        traced, until,
    },
};

fn a_moved_wake_stays_limited_and_ends_once(do_move: impl Fn(&Open)) {
    let mut claude = Open::permissive();
    claude.world.write("notes", "");
    let steps = [
        call(claude.read("notes")),
        claude.after("go", call(Open::shell("touch escaped"))),
        say("concluded"),
    ];
    let id = claude.task("--now", "wake", steps);
    claude.model.saw("wake", 1);
    do_move(&claude);
    claude.follow_move();
    until("the turn goes on there", || {
        claude.model.steps("wake") == [0, 1, 1]
    });
    claude.release("go");

    let task = claude.world.reaches(&id, "done");
    assert_eq!(task["reply"], "concluded");
    assert_eq!(task["launches"], 1);
    assert_eq!(task["session"], claude.session);
    assert_eq!(traced(&task, "denied"), ["Bash"]);
    assert!(!claude.world.exists("escaped"));
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn the_left_arrow_frees_no_wake() {
    a_moved_wake_stays_limited_and_ends_once(|claude| {
        claude.terminal().press(&claude.world, "Left")
    });
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn the_background_command_frees_no_wake() {
    a_moved_wake_stays_limited_and_ends_once(|claude| claude.type_line("/background"));
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_paused_turn_is_still_held_after_a_move() {
    let mut claude = Open::permissive();
    start_slow_turn(&claude);
    held(&claude, "");
    claude.terminal().press(&claude.world, "Left");
    claude.follow_move();
    claude.enters("paused");
    until("only the new session is listed", || {
        claude.world.delay("pause status").out.lines().count() == 1
    });
    assert_eq!(claude.model.steps("work"), [0]);
    claude.terminal().shows(&claude.world, "enter to");
    claude.terminal().press(&claude.world, "Enter");
    claude
        .terminal()
        .shows(&claude.world, "paused; type /delay resume");
    claude.send("@@correction@@");
    claude.terminal().shows(&claude.world, "Queued");
    claude.world.delay("resume").exits(0);
    claude.model.saw("correction", 0);
    assert_eq!(claude.model.steps("work"), [0]);
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn pending_tasks_follow_an_idle_conversation() {
    let mut claude = Open::permissive();
    let set = claude.turn(
        "set",
        [call(Open::later(
            "delay_schedule",
            "wake",
            json!({ "after": "1h" }),
        ))],
    );
    let id = stored_id(&set.results()[0]);
    let old_target = claude.target();
    claude.terminal().press(&claude.world, "Left");
    claude.follow_move();
    claude.terminal().shows(&claude.world, "enter to return");
    claude.enters("idle");
    claude.terminal().press(&claude.world, "Escape");
    claude.terminal().shows(&claude.world, "● done set");
    assert_has(
        &claude
            .turn("look", [call(Open::own("delay_list", json!({})))])
            .results()[0],
        &id,
    );

    claude.world.delay(&format!("fire {id}")).exits(0);
    assert_eq!(claude.world.reaches(&id, "done")["launches"], 1);
    let late = claude
        .world
        .add(&format!("--now {old_target} --observed @@late@@"));
    claude.world.reaches(&late, "done");
    assert_eq!(
        claude.model.saw("late", 0).history(),
        ["hello", "set", "look", "wake", "late"]
    );
    claude.assert_free();
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_conversation_that_was_moved_while_idle_is_woken_after_its_process_has_died() {
    let mut claude = Open::permissive();
    let id = claude.task("1h", "wake", []);
    claude.terminal().press(&claude.world, "Left");
    claude.follow_move();
    until("the task has followed", || {
        claude.world.show(&id)["session"] == claude.session
    });
    until("the new session is on disk", || {
        claude
            .transcript()
            .iter()
            .any(|entry| entry["type"] == "assistant")
    });
    claude.crash();
    claude.world.delay(&format!("fire {id}")).exits(0);
    claude.world.reaches(&id, "done");
    assert_eq!(claude.model.saw("wake", 0).history(), ["hello", "wake"]);
}
