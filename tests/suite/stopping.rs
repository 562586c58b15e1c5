//! A child that must stop is stopped with all that it started, or `delay` says that it wasn't.

use crate::support::{World, assert_has, assert_lacks, is_alive, kill, until};

/// Leaves processes in another group, in another session, and with no parent, and then hangs.
const SCATTER: &str = "(timeout 300 sleep 300 &); \
    (setsid env -i HOME=$HOME sleep 300 >/dev/null 2>&1 &); \
    setsid sleep 300 & echo $$ >scattered; sleep 300";

fn scattering() -> World {
    let world = World::new();
    world.program("scatter", SCATTER);
    world
}

#[test]
fn a_timed_out_check_is_stopped_whole_wherever_its_children_went() {
    let world = scattering();
    assert_has(
        world
            .delay("--now --check-timeout 1s -- scatter")
            .exits(1)
            .err,
        "was stopped",
    );
    assert_eq!(world.processes("sleep 300"), [0; 0]);
    let id = world.add("--now --check-timeout 1s -- scatter");
    assert_has(
        world.delay(&format!("wait {id}")).exits(1).err,
        "was stopped",
    );
    assert_eq!(world.processes("sleep 300"), [0; 0]);
}

#[test]
fn a_cancelled_command_is_stopped_whole_wherever_its_children_went() {
    let world = scattering();
    let id = world.add("--now --exec scatter");
    world.pid_in("scattered");
    world.delay(&format!("cancel {id}")).exits(0);
    assert_eq!(world.processes("sleep 300"), [0; 0]);
}

#[test]
fn killing_a_foreground_wait_stops_its_check_whole() {
    let world = scattering();
    let wait = world.start("--now -- scatter");
    world.pid_in("scattered");
    kill(wait.pid());
    until("the check is gone", || {
        world.processes("sleep 300").is_empty()
    });
}

#[test]
fn stopping_a_check_spares_an_earlier_checks_server_and_the_watcher() {
    let world = World::new();
    world.program(
        "check",
        "[ -e server ] && delay add 1h && exec sleep 300; \
         setsid sleep 400 & echo $! >server; exit 1",
    );
    world
        .delay("--now --every 10ms --min-interval 10ms --attempts 2 --check-timeout 2s -- check")
        .exits(124);
    assert!(is_alive(world.pid_in("server")));
    assert_eq!(world.processes("delay watch").len(), 1);
}

#[test]
#[ignore = "needs root, to start a process that can't be signalled: run scripts/test"]
fn a_check_that_cannot_be_stopped_is_said_to_run_on() {
    let world = World::new();
    let Some(as_stranger) = world.stranger() else {
        return;
    };
    // Root without this capability may not signal another user's process.
    let powerless = "setpriv --bounding-set -kill";
    let ran = world
        .sh(&format!(
            "{powerless} delay --now --check-timeout 1s -- {as_stranger} sleep 300"
        ))
        .exits(1);
    assert_has(
        &ran.err,
        "could not be stopped whole after 1s, and still runs",
    );
    assert_lacks(&ran.err, "was stopped");

    let id = world
        .sh(&format!(
            "{powerless} delay add 0 --exec '{as_stranger} sh -c \"echo >began; sleep 300\"'"
        ))
        .out;
    until("it runs", || world.exists("began"));
    assert_has(
        world.delay(&format!("cancel {id}")).exits(125).err,
        "could not be stopped",
    );
}
