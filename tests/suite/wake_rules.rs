//! The rules of waking that all hosts share, on the fake host.

use delay::{
    agent::gate::Decision,
    task::{Status, Task},
    time::clock::MINUTE,
};
use serde_json::json;

use crate::support::{
    assert_has, assert_lacks,
    fake_host::{FakeHost, denial, with_context},
    rig::stored_id,
    traced,
};

#[test]
fn sixty_checks_cost_one_turn() {
    let host = FakeHost::start();
    host.world.exiting(&format!("{} 0", "1 ".repeat(59)));
    let poll = with_context(json!({ "command": ["check"], "every": "20ms", "attempts": 100 }));
    let id = stored_id(&host.tool("delay_poll", poll).unwrap());

    let turn = host.next_turn();
    assert_has(&turn.message, "try 60");
    turn.complete("it passed");
    let task = host.world.reaches(&id, "done");
    assert_eq!(task["outcome"], "succeeded");
    assert_eq!(task["attempts"], 60);
    assert_eq!(host.wakes(), 1);
}

#[test]
fn a_chain_ends_at_its_limit_and_reruns_its_command() {
    let host = FakeHost::start();
    let world = &host.world;
    world.exiting("1");
    let first = host.task("--now --max-wakes 3 -- check");
    for _ in 0..2 {
        let turn = host.next_turn();
        assert_lacks(&turn.message, "last wake of its chain");
        turn.follow_up("50ms").unwrap();
        denial(turn.shell("true"));
        turn.complete("not yet");
    }

    let turn = host.next_turn();
    assert_has(&turn.message, "try 3");
    assert_has(&turn.message, "last wake of its chain");
    assert_has(turn.follow_up("50ms").unwrap_err(), "limit of 3 wakes");
    denial(turn.shell("true"));
    let last = turn.event()["task_id"].as_str().unwrap().to_owned();
    turn.complete("not yet");
    world.reaches(&last, "done");

    let task = world.show(&first);
    assert_eq!(task["chain"].as_array().unwrap().len(), 3);
    assert_eq!(task["chain"][2]["state"], "done");
    assert_eq!(world.list().len(), 3);
    let shown = world.delay(&format!("show {first}")).out;
    // The first reply is shown for the task, and again for its chain.
    assert_eq!(shown.matches("not yet").count(), 4, "{shown}");
    assert_eq!(shown.matches("denied: ").count(), 3, "{shown}");
    assert_has(world.delay("list").out, &format!("[wake 2, after {first}]"));
}

#[test]
fn a_wake_sets_one_follow_up_and_not_too_soon() {
    let host = FakeHost::start();
    host.task("--now");
    let turn = host.next_turn();
    assert_has(turn.follow_up("1ms").unwrap_err(), "at least 10ms");
    turn.follow_up("1h").unwrap();
    assert_has(turn.follow_up("1h").unwrap_err(), "one follow-up");
    assert_eq!(host.world.list().len(), 2);
}

#[test]
fn a_retry_is_the_same_event_and_says_so() {
    let host = FakeHost::start();
    let id = host.task("--now");
    let first = host.next_turn();
    let event = first.event();
    assert_eq!(event["attempt"], 1);
    assert_lacks(&first.message, "An earlier attempt");
    first.fail(503);

    let second = host.next_turn();
    assert_eq!(second.event()["event_id"], event["event_id"]);
    assert_eq!(second.event()["attempt"], 2);
    assert_has(&second.message, "An earlier attempt");
    second.complete("at last");
    let task = host.world.reaches(&id, "done");
    assert_eq!(task["reply"], "at last");
    assert_has(&traced(&task, "failed")[0], "HTTP 503");
}

#[test]
fn a_session_gets_one_wake_at_a_time() {
    let host = FakeHost::start();
    let first = host.task("--now");
    let turn = host.next_turn();
    let second = host.task("--now");
    assert_eq!(host.world.reaches(&second, "due")["launches"], 0);
    assert_eq!(host.wakes(), 1);
    turn.complete("one");

    let turn = host.next_turn();
    assert_eq!(turn.event()["task_id"], second);
    assert_eq!(host.world.show(&first)["state"], "done");
}

/// Moves the start of a task's running turn back to before its time limit.
pub fn use_up_time(task: &mut Task) {
    let Status::Running { began, .. } = &mut task.status else {
        panic!("not running")
    };
    *began = *began - 31 * MINUTE;
}

#[test]
fn a_turn_that_has_had_its_time_is_stopped() {
    let host = FakeHost::start();
    let id = host.task("--now");
    let turn = host.next_turn();
    assert_eq!(turn.read("notes"), Decision::Free);
    host.world.change_task(&id, use_up_time);

    let task = host.world.reaches(&id, "interrupted");
    assert_has(&task["note"], "ran out of time");
    turn.awaits_withdrawal();
    let late = turn.read("notes");
    assert!(matches!(late, Decision::Over(_)), "{late:?}");
}
