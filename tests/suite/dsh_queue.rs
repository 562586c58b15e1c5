//! In DSH, pauses and wakes keep every typed message, and its place.

use serde_json::{Value, json};

use crate::{
    pauses::{held, start_slow_turn},
    support::{
        assert_has, assert_lacks,
        dsh::Dsh,
        model::{call, say},
        rig::Rig,
        until,
    },
};

fn texts(messages: &[Value]) -> Vec<&str> {
    messages
        .iter()
        .map(|message| message["content"][0]["text"].as_str().unwrap())
        .collect()
}

/// Starts a turn whose last reply waits for `release("go")`.
fn start_last_step(dsh: &Dsh) {
    dsh.model.script("work", [dsh.after("go", say("finished"))]);
    dsh.send("@@work@@");
    dsh.model.saw("work", 0);
}

/// Lets that turn end, so that the pause lands as the next one begins.
fn hold_next_turn(dsh: &Dsh) {
    dsh.world.delay("pause").exits(0);
    dsh.release("go");
    dsh.enters("paused");
}

fn force(dsh: &Dsh) {
    dsh.world.delay("pause force --wait").exits(0);
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn what_is_steered_in_before_and_during_a_pause_is_in_the_next_request() {
    let dsh = Dsh::permissive();
    start_slow_turn(&dsh);
    dsh.steer("@@before@@");
    held(&dsh, "");
    dsh.steer("@@during@@");
    dsh.world.delay("resume").exits(0);
    assert_eq!(
        dsh.model.saw("during", 0).history(),
        ["hello", "work", "before", "during"]
    );
    assert_eq!(dsh.model.steps("work"), [0]);
    assert!(dsh.model.steps("before").is_empty());
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_message_steered_in_as_a_pause_lands_is_kept_through_a_stop_and_a_crash() {
    let mut dsh = Dsh::permissive();
    start_slow_turn(&dsh);
    dsh.steer("@@steered@@");
    dsh.send("@@queued@@");
    held(&dsh, "");
    dsh.interrupt();
    dsh.enters("idle");
    assert_eq!(texts(&dsh.inbox("next-step")), ["@@steered@@"]);
    until("the stop is saved", || dsh.saved().contains("aborted"));
    dsh.crash();
    dsh.restart();
    assert_eq!(
        dsh.turn("after", []).history(),
        ["hello", "work", "steered", "queued", "after"]
    );
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_queued_message_at_which_a_pause_lands_stays_in_the_queue_through_a_stop() {
    let dsh = Dsh::permissive();
    start_last_step(&dsh);
    dsh.send("@@first@@");
    dsh.send("@@second@@");
    hold_next_turn(&dsh);
    assert_eq!(texts(&dsh.inbox("next-turn")), ["@@first@@", "@@second@@"]);
    dsh.interrupt();
    dsh.enters("idle");
    assert_eq!(
        dsh.turn("after", []).history(),
        ["hello", "work", "first", "second", "after"]
    );
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn after_a_forced_pause_the_interrupted_work_comes_before_the_queue() {
    let dsh = Dsh::permissive();
    start_slow_turn(&dsh);
    dsh.send("@@deploy@@");
    dsh.send("@@announce@@");
    force(&dsh);
    dsh.world.delay("resume").exits(0);
    assert_eq!(
        dsh.model.saw("announce", 0).history(),
        ["hello", "work", "deploy", "announce"]
    );
    assert_has(dsh.model.saw("work", 1).prompts(), "Go on from");
    assert_has(
        &dsh.model.saw("deploy", 0).body["messages"],
        r#""finished""#,
    );
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_forced_pause_between_two_turns_needs_no_continuation() {
    let dsh = Dsh::permissive();
    start_last_step(&dsh);
    dsh.send("@@next@@");
    hold_next_turn(&dsh);
    force(&dsh);
    dsh.world.delay("resume").exits(0);
    assert_lacks(dsh.model.saw("next", 0).prompts(), "Go on from");
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_message_steered_in_ahead_of_a_held_wake_is_a_free_turn_of_its_own() {
    let dsh = Dsh::permissive();
    start_last_step(&dsh);
    let id = dsh.task("--now", "wake", [call(dsh.write("woken"))]);
    until("the wake is queued", || dsh.queued_wake());
    hold_next_turn(&dsh);
    dsh.model.script("own", [call(dsh.write("own"))]);
    dsh.steer("@@own@@");
    dsh.world.delay("resume").exits(0);
    assert_eq!(dsh.world.reaches(&id, "done")["launches"], 1);
    assert_eq!(
        dsh.model.saw("wake", 1).history(),
        ["hello", "work", "own", "wake"]
    );
    assert!(dsh.world.exists("own"));
    assert!(!dsh.world.exists("woken"));
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn forcing_a_background_subagent_holds_it_and_resuming_adds_no_turn() {
    let dsh = Dsh::permissive();
    dsh.model.script("child", [call(Dsh::slow())]);
    dsh.model
        .script("parent", [call(Dsh::subagent("@@child@@"))]);
    dsh.send("@@parent@@");
    until("the child's tool runs", || dsh.world.exists("started"));
    dsh.ends_turn(2);
    dsh.world.delay("pause force").exits(0);
    until("the pause is a safe one", || {
        dsh.status().is_some_and(|status| status["mode"] == "safe")
    });
    dsh.release("go");
    assert_lacks(dsh.enters("paused"), "cancelled");
    assert!(dsh.world.exists("finished"));

    dsh.world.delay("resume").exits(0);
    assert_lacks(dsh.model.saw("parent", 2).prompts(), "Go on from");
    assert_eq!(dsh.model.steps("child"), [0, 1]);
}

/// Leaves the session force-paused, with a turn for its job's end held.
fn job_ends_in_a_forced_pause() -> Dsh {
    let dsh = Dsh::permissive();
    dsh.turn("job", [call(Dsh::job("job-ends"))]);
    start_slow_turn(&dsh);
    force(&dsh);
    dsh.ends_turn(3);
    dsh.release("job-ends");
    until("the job's end is queued", || {
        json!(dsh.inbox("next-turn"))
            .to_string()
            .contains("tool-jobs")
    });
    assert_eq!(dsh.enters("paused")["mode"], "force");
    dsh
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn typing_releases_a_forced_pause_in_which_a_job_has_ended() {
    let dsh = job_ends_in_a_forced_pause();
    let prompts = dsh.turn("typed", []).prompts();
    assert_has(&prompts, "background job");
    assert_lacks(&prompts, "Go on from");
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn stopping_releases_a_forced_pause_in_which_a_job_has_ended() {
    let dsh = job_ends_in_a_forced_pause();
    dsh.interrupt();
    dsh.enters("idle");
    assert_has(dsh.turn("typed", []).prompts(), "background job");
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn the_interrupted_work_comes_before_a_job_that_ended_in_the_pause() {
    let dsh = job_ends_in_a_forced_pause();
    dsh.world.delay("resume").exits(0);
    let prompts = dsh.model.saw("work", 2).prompts();
    assert_has(prompts.split_once("Go on from").unwrap().1, "finished");
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_held_message_goes_on_when_the_plugin_is_taken_out() {
    let dsh = Dsh::permissive();
    start_last_step(&dsh);
    dsh.send("@@next@@");
    hold_next_turn(&dsh);
    dsh.world.delay("uninstall dsh").exits(0);
    dsh.model.saw("next", 0);
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_turn_that_began_before_the_plugin_was_loaded_goes_on_after_a_forced_pause() {
    let dsh = Dsh::permissive();
    start_slow_turn(&dsh);
    dsh.reload_plugin();
    dsh.enters("running");
    force(&dsh);
    dsh.world.delay("resume").exits(0);
    assert_has(dsh.model.saw("work", 1).prompts(), "Go on from");
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn deleting_the_wake_at_which_a_pause_has_landed_cancels_it_and_calls_no_model() {
    let dsh = Dsh::permissive();
    start_last_step(&dsh);
    let id = dsh.task("--now", "wake", []);
    let wake = until("the wake is queued", || dsh.queued_wake());
    hold_next_turn(&dsh);
    assert!(dsh.change_queued(&wake, "remove"));
    dsh.world.reaches(&id, "cancelled");
    dsh.world.delay("resume").exits(0);
    dsh.enters("idle");
    assert_eq!(dsh.model.steps("work"), [0]);
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_wake_that_dsh_drops_as_it_shuts_down_in_a_forced_pause_is_sent_again() {
    let mut dsh = Dsh::permissive();
    start_slow_turn(&dsh);
    let id = dsh.task("--now", "wake", []);
    until("the wake is queued", || dsh.queued_wake());
    force(&dsh);
    dsh.stop();
    dsh.restart();
    dsh.world.reaches(&id, "done");
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_message_between_the_inbox_and_the_history_is_kept_through_two_crashes() {
    let mut dsh = Dsh::with_other_plugin();
    dsh.other_stalls();
    dsh.send("@@taken@@");
    dsh.send("@@queued@@");
    until("both are saved", || dsh.saved().contains("@@queued@@"));
    assert_eq!(texts(&dsh.inbox("next-turn")), ["@@queued@@"]);
    dsh.crash();
    dsh.restart();
    dsh.slash("/pause status");
    assert_eq!(texts(&dsh.inbox("next-turn")), ["@@taken@@", "@@queued@@"]);
    until("its return is saved", || {
        dsh.saved().matches("@@taken@@").count() == 2
    });
    dsh.crash();
    dsh.restart();
    assert_eq!(
        dsh.turn("after", []).history(),
        ["hello", "taken", "queued", "after"]
    );
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_wake_does_not_set_off_a_message_that_the_user_has_stopped() {
    let dsh = Dsh::permissive();
    start_slow_turn(&dsh);
    dsh.send("@@parked@@");
    let id = dsh.task("--now", "wake", []);
    until("the wake is queued", || dsh.queued_wake());
    dsh.interrupt();
    dsh.world.notes(&id, "send or delete the messages");
    assert_eq!(dsh.model.requests("parked").len(), 0);
    assert!(dsh.change_queued(&dsh.inbox("next-turn")[0], "remove"));
    dsh.world.reaches(&id, "done");
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_wake_that_was_paused_by_force_when_dsh_shut_down_is_sent_again() {
    let mut dsh = Dsh::permissive();
    let id = dsh.task("--now", "wake", [dsh.after("go", say("woken"))]);
    dsh.model.saw("wake", 0);
    force(&dsh);
    dsh.stop();
    dsh.release("go");
    dsh.restart();
    assert_eq!(dsh.world.reaches(&id, "done")["reply"], "woken");
}
