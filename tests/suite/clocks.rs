//! The real binary under libfaketime: hours in a moment, clock changes, and the clock stepped either way.

use delay::sys::files;
use serde_json::Value;

use crate::support::{World, assert_has, assert_lacks, is_alive, traced, until};

pub fn library() -> String {
    let found = files::paths("/usr/lib".as_ref())
        .map(|folder| folder.join("faketime/libfaketimeMT.so.1"))
        .find(|path| path.exists());
    found
        .expect("libfaketime is missing: run scripts/setup")
        .display()
        .to_string()
}

fn racing(faketime: &str) -> World {
    World::new()
        .with("LD_PRELOAD", &library())
        .with("FAKETIME", faketime)
}

/// A world whose wall clock follows a file. Timers run on, as they do when the clock is set or the machine wakes.
fn steerable() -> World {
    steered(World::unwatched())
}

pub fn steered(world: World) -> World {
    let world = world
        .with("LD_PRELOAD", &library())
        .with("FAKETIME_NO_CACHE", "1")
        .with("FAKETIME_DONT_FAKE_MONOTONIC", "1");
    set_clock(&world, "+0");
    let file = world.dir.join("clock");
    world.with("FAKETIME_TIMESTAMP_FILE", file.to_str().unwrap())
}

pub fn set_clock(world: &World, offset: &str) {
    files::put(&world.dir.join("clock"), offset.as_bytes()).unwrap();
}

#[test]
#[ignore = "needs libfaketime: run scripts/test"]
fn heartbeats_come_once_a_minute() {
    let cases = [
        ("--every 1m --attempts 10", "Waiting 1m...\n".repeat(10)),
        (
            "--seconds 150",
            "Waiting 3m...\nWaiting 2m...\nWaiting 30 seconds...\n".into(),
        ),
        (
            "--every 2m --attempts 2",
            "Waiting 2m...\nWaiting 1m...\n".repeat(2),
        ),
        (
            "--every 20s --for 3m --min-interval 1s",
            "Waiting 3m...\nWaiting 2m...\nWaiting 1m...\n".into(),
        ),
    ];
    let world = racing("+0 x30");
    let waits = cases.map(|(flags, beats)| (world.start(flags), beats));
    for (wait, beats) in waits {
        assert_eq!(
            wait.finish().exits(0).out,
            beats + "Action: (none specified)\n"
        );
    }
}

#[test]
#[ignore = "needs libfaketime: run scripts/test"]
fn a_minutely_poll_does_not_go_silent_in_the_repeated_hour() {
    // Two minutes before the clocks go back in Berlin.
    let world = racing("@1824944280 x30")
        .with("FAKETIME_FMT", "%s")
        .with("TZ", "Europe/Berlin");
    let result = world.delay("--every 1m --for 4m --json").exits(0);
    assert_eq!(result.json()["attempts"], 4);
    assert_eq!(result.err, "Waiting 1m...\n".repeat(4));
}

#[test]
#[ignore = "needs libfaketime: run scripts/test"]
fn a_duration_ignores_the_clock_and_until_follows_it() {
    let world = steerable();
    let duration = world.start("1h");
    let instant = world.start("--until 'in 1 hour'");
    until("both wait", || {
        duration.out().contains("Waiting") && instant.out().contains("Waiting")
    });
    set_clock(&world, "+2h");
    instant.finish().exits(0);
    assert!(is_alive(duration.pid()));
    assert_lacks(duration.out(), "Action");
}

#[test]
#[ignore = "needs libfaketime: run scripts/test"]
fn the_watcher_notices_a_suspend_by_itself_and_nothing_fires_early() {
    let world = steerable();
    let soon = world.add("1h --exec 'cat >event'");
    let later = world.add("3h --exec true");
    let _watcher = world.watch();
    set_clock(&world, "-5h");
    let after_step_back = world.add("--now --exec true");
    world.reaches(&after_step_back, "done");
    assert_eq!(world.show(&soon)["state"], "waiting");
    set_clock(&world, "+2h");
    assert_has(
        &traced(&world.reaches(&soon, "done"), "due")[0],
        "after it was due",
    );
    let event: Value = serde_json::from_str(&world.read("event")).unwrap();
    assert!(event["late_by"].as_f64().unwrap() >= 3600.0);
    assert_eq!(world.show(&later)["state"], "waiting");
}

#[test]
#[ignore = "needs libfaketime: run scripts/test"]
fn after_downtime_a_task_fires_expires_or_gets_one_last_check() {
    let world = steerable();
    world.exiting("1");
    let late = world.add("1m --exec 'echo >>fired'");
    let stale = world.add("1m --expires 30m --exec 'touch stale'");
    let poll = world.add("--every 1m --attempts 50 -- check");
    set_clock(&world, "+11h");
    world.delay("watch --once").exits(0);
    assert_eq!(world.show(&late)["state"], "done");
    assert_eq!(world.show(&stale)["state"], "expired");
    assert_eq!(world.show(&poll)["state"], "done");
    assert_eq!(world.read("fired").len(), 1);
    assert_eq!(world.read("tries").len(), 1);
    assert!(!world.exists("stale"));
    world.delay(&format!("wait {poll}")).exits(124);

    set_clock(&world, "+2d");
    assert_eq!(world.list().len(), 0);
    assert_eq!(world.delay("list --all").out.lines().count(), 4);
    set_clock(&world, "+32d");
    world.delay("watch --once").exits(0);
    assert_eq!(world.delay("list --all --json").out, "[]\n");
}

#[test]
#[ignore = "needs libfaketime: run scripts/test"]
fn retries_are_spaced_and_capped() {
    let world = steerable();
    let id = world.add("--now --exec 'echo >>tries; exit 75'");
    for hours in 1..=12 {
        world.delay("watch --once").exits(0);
        assert_eq!(world.read("tries").len(), hours);
        set_clock(&world, &format!("+{}h", 2 * hours));
    }
    assert_has(
        &world.reaches(&id, "undelivered")["note"],
        "gave up after 12 attempts",
    );
}
