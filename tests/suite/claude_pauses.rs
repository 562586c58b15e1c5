//! Pausing Claude Code from inside, by force, and with messages typed meanwhile.

use crate::{
    pauses::{held, start_slow_turn},
    support::{
        assert_has, assert_lacks,
        claude::Open,
        kill,
        model::{Step, call, say},
        rig::Rig,
        until,
    },
};

const GO_ON: &str = "Go on from where you stopped";

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn the_commands_work_during_a_turn_and_the_pause_is_shown() {
    let claude = Open::permissive();
    claude.type_line("/delay pause");
    claude.terminal().shows(&claude.world, "the agent is idle");
    start_slow_turn(&claude);
    claude.type_line("/delay Pause");
    claude
        .terminal()
        .shows(&claude.world, "pausing; type /delay resume");
    claude.release("go");
    claude
        .terminal()
        .shows(&claude.world, "paused; type /delay resume");
    assert_eq!(claude.model.steps("work"), [0]);
    claude.type_line("/delay resume");
    claude.model.saw("work", 1);
    until("the row is gone", || {
        !claude
            .terminal()
            .screen(&claude.world)
            .contains("type /delay resume")
    });
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn what_is_typed_during_a_pause_is_in_the_next_request_in_order() {
    let claude = Open::permissive();
    start_slow_turn(&claude);
    held(&claude, "");
    claude.send("@@one@@");
    claude.send("@@two@@");
    assert_eq!(claude.status().unwrap()["phase"], "paused");
    claude.world.delay("resume").exits(0);
    assert_eq!(
        claude.model.saw("two", 0).history(),
        ["hello", "work", "one", "two"]
    );
    assert_eq!(claude.model.steps("work"), [0]);
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn force_stops_the_tool_and_resuming_adds_one_message() {
    let claude = Open::permissive();
    start_slow_turn(&claude);
    claude.type_line("/delay pause force");
    assert_eq!(claude.enters("paused")["mode"], "force");
    until("the tool is gone", || {
        claude.world.processes("until [ -e go ]").is_empty()
    });
    assert_eq!(claude.model.steps("work"), [0]);

    claude.world.delay("resume").exits(0);
    let request = claude.model.saw("work", 1);
    assert_has(&request.results()[0], "cancelled this call");
    assert_eq!(request.body.to_string().matches(GO_ON).count(), 1);
    claude.enters("idle");
    assert_eq!(claude.model.steps("work"), [0, 1]);
    assert!(!claude.world.exists("finished"));
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn force_cuts_off_a_request_and_the_wake_goes_on_limited() {
    let claude = Open::permissive();
    let id = claude.task(
        "--now",
        "wake",
        [Step::Begin("half a thought\n\nand".into())],
    );
    claude.terminal().shows(&claude.world, "half a thought");
    assert_eq!(
        claude.world.delay("pause force --json").exits(0).json()["phase"],
        "paused"
    );
    until("the request is given up", || claude.model.hang_ups() == 1);
    let write = call(Open::shell("touch escaped"));
    claude
        .model
        .script("wake", [write.clone(), write, say("went on")]);
    assert_eq!(claude.world.show(&id)["state"], "running");

    claude.world.delay("resume").exits(0);
    let task = claude.world.reaches(&id, "done");
    assert_eq!(task["reply"], "went on");
    assert_ne!(task["denied"], 0);
    assert!(!claude.world.exists("escaped"));
    assert_eq!(
        claude
            .model
            .saw("wake", 2)
            .body
            .to_string()
            .matches(GO_ON)
            .count(),
        1
    );
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn typing_releases_a_forced_pause_and_a_subagent_is_not_ended_by_it() {
    let claude = Open::permissive();
    claude.model.script("child", [call(Open::slow())]);
    claude
        .model
        .script("parent", [call(Open::subagent("@@child@@"))]);
    claude.send("@@parent@@");
    until("the tool runs", || claude.world.exists("started"));
    assert_eq!(
        claude.world.delay("pause force --json").exits(0).json()["phase"],
        "paused"
    );
    until("the tool is gone", || {
        claude.world.processes("until [ -e go ]").is_empty()
    });
    claude.send("@@typed@@");
    claude.model.saw("typed", 0);
    assert_has(&claude.model.saw("child", 1).body, GO_ON);
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_hold_outlasts_a_hooks_time_and_its_courier() {
    let claude = Open::permissive();
    start_slow_turn(&claude);
    held(&claude, "--for 50s");
    kill(claude.world.processes("delay courier")[0]);
    until("another courier runs", || {
        !claude.world.processes("delay courier").is_empty()
    });
    claude.enters("paused");
    let request = claude.model.saw("work", 1);
    assert!(
        !claude.world.delay("pause status").out.contains("paused"),
        "it went on before the pause had ended"
    );
    assert_lacks(request.body, GO_ON);
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_correction_typed_after_force_has_cut_off_a_request_is_in_the_next_one() {
    let claude = Open::permissive();
    claude.model.script(
        "work",
        [claude.after("never", call(Open::shell("touch unwanted")))],
    );
    claude.send("@@work@@");
    claude.model.saw("work", 0);
    assert_eq!(
        claude.world.delay("pause force --json").exits(0).json()["phase"],
        "paused"
    );
    claude.send("@@correction@@");
    assert_has(claude.model.saw("correction", 0).body, GO_ON);
    assert_eq!(claude.model.steps("work"), [0]);
}
