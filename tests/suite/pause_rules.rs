//! The rules of pausing that all hosts share, on the fake host.

use crate::support::{
    assert_has,
    fake_host::{FakeHost, Pending},
};

/// Pauses the running turn, and takes it to the boundary where it is held.
#[track_caller]
fn hold<'a>(host: &'a FakeHost, flags: &str) -> Pending<'a> {
    let pause = host.world.delay(&format!("pause {flags}")).exits(0);
    assert_has(pause.out, "pausing");
    let boundary = host.boundary();
    host.enters("paused");
    boundary
}

#[test]
fn only_a_running_agent_is_paused_and_only_a_paused_one_resumed() {
    let host = FakeHost::start();
    host.world.delay("pause").refuses("idle");
    host.world.delay("resume").refuses("not paused");

    host.begin_work();
    host.world.delay("resume").refuses("not paused");
    host.boundary().answer().unwrap();

    let boundary = hold(&host, "");
    assert!(!boundary.is_answered());
    host.world.delay("resume").exits(0);
    boundary.answer().unwrap();
}

#[test]
fn a_task_that_falls_due_fires_on_resume() {
    let host = FakeHost::start();
    host.begin_work();
    let boundary = hold(&host, "--host dsh --session main");
    let id = host.task("--now");
    assert_eq!(host.world.notes(&id, "resumed")["state"], "due");
    assert_eq!(host.wakes(), 0);

    host.world.delay("resume").exits(0);
    boundary.answer().unwrap();
    host.end_work();
    host.next_turn().complete("awake");
    host.world.reaches(&id, "done");
}

#[test]
fn a_timed_pause_resumes_by_itself() {
    let host = FakeHost::start();
    host.begin_work();
    let boundary = hold(&host, "--for 1h");
    assert!(!boundary.is_answered());
    let shortened = host.world.delay("pause --for 1s").exits(0);
    assert_has(shortened.out, "resumes by itself");
    boundary.answer().unwrap();
    host.enters("running");
}
