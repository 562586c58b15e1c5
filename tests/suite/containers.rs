//! `delay` as process 1, and under a parent that leaves it little: blocked signals, few files or few processes.

use nix::sys::signal::{SIGHUP, SIGINT, SIGTERM};

use crate::support::{Background, World, assert_has, assert_lacks, signal, until};

const AS_PROCESS_1: &str =
    "exec env --default-signal unshare --map-root-user --pid --fork --mount-proc delay";

/// Gives `unshare`, and the id that its child has outside.
fn start_as_process_1(world: &World, arguments: &str) -> (Background, i32) {
    let outer = world.spawn(
        world
            .command("sh")
            .args(["-c", &format!("{AS_PROCESS_1} {arguments}")]),
    );
    let child = || {
        world
            .sh(&format!("pgrep -P {}", outer.pid()))
            .out
            .trim()
            .parse()
            .ok()
    };
    let pid = until("the container runs", child);
    (outer, pid)
}

#[test]
#[ignore = "needs namespaces: run scripts/test"]
fn as_process_1_a_signal_gives_128_plus_its_number() {
    for sent in [SIGTERM, SIGINT, SIGHUP] {
        for arguments in [
            "1h",
            "watch",
            "--every 1s --for 1h --now -- sh -c 'echo >checking; sleep 300'",
        ] {
            let world = World::new();
            let (container, pid) = start_as_process_1(&world, arguments);
            until("it is at work", || match arguments {
                "1h" => container.out().contains("Waiting"),
                "watch" => container.err().contains("watching"),
                _ => world.exists("checking"),
            });
            signal(pid, sent);
            container.finish().exits(128 + sent as i32);
        }
    }
}

#[test]
#[ignore = "needs namespaces: run scripts/test"]
fn as_process_1_the_exit_code_is_the_commands() {
    let world = World::new();
    let commands = [
        ("0", 0),
        ("--now -- false", 1),
        ("soon", 2),
        ("--now -- pgrep -f 'no-such-jo[b]'", 1),
    ];
    for (arguments, code) in commands {
        world.sh(&format!("{AS_PROCESS_1} {arguments}")).exits(code);
    }
}

#[test]
#[ignore = "needs namespaces: run scripts/test"]
fn as_process_1_orphans_are_reaped() {
    let world = World::new();
    // The first attempt leaves a child. Later ones pass once that is not even a zombie.
    world.program(
        "check",
        "[ -e left ] && exec test ! -e /proc/$(cat left); sleep 0.1 & echo $! >left; exit 1",
    );
    world
        .sh(&format!(
            "{AS_PROCESS_1} --now --every 20ms --min-interval 10ms --for 30s -- check"
        ))
        .exits(0);
}

#[test]
#[ignore = "needs namespaces: run scripts/test"]
fn as_process_1_a_watcher_reaps_orphans_and_lets_its_commands_clean_up() {
    let world = World::unwatched();
    let (container, pid) = start_as_process_1(&world, "watch");
    world.reaches(
        &world.add("--now --exec 'sleep 0.1 & echo $! >left'"),
        "done",
    );
    world.program(
        "work",
        "while [ -e /proc/$(cat left) ]; do sleep 0.02; done; \
         trap 'echo >tidied; exit' TERM; echo >reaped; sleep 300 & wait",
    );
    world.add("--now --exec work");
    until("the orphan is reaped", || world.exists("reaped"));
    signal(pid, SIGTERM);
    container.finish().exits(143);
    assert!(world.exists("tidied"));
}

#[test]
fn a_parent_that_blocks_or_ignores_sigchld_holds_nothing_up() {
    let world = World::new();
    for flag in ["--block-signal", "--ignore-signal=CHLD"] {
        world
            .sh(&format!(
                "env {flag} delay --now --quiet --check-timeout 1h -- sleep 0.2"
            ))
            .exits(0);
    }
}

#[test]
fn too_few_file_descriptors_are_an_error_of_delays_own() {
    let world = World::new();
    let mut failures = 0;
    for limit in 4..16 {
        for arguments in ["10ms", "--now -- true"] {
            let ran = world.sh(&format!("ulimit -n {limit}; exec delay {arguments}"));
            assert_lacks(&ran.err, "panicked");
            if ran.code != 0 {
                assert_has(ran.exits(125).err, "Too many open files");
                failures += 1;
            }
        }
    }
    assert_ne!(failures, 0, "no limit was low enough");
}

#[test]
#[ignore = "needs root, to become a user with no other processes: run scripts/test"]
fn with_few_processes_allowed_every_task_still_runs() {
    let limited = "prlimit --nproc=200";
    for (tasks, for_watcher) in [(400, limited), (100, "")] {
        let world = World::unwatched();
        let Some(as_stranger) = world.stranger() else {
            return;
        };
        let work = "set -e; sleep 0.2 | cat | cat; echo >>runs";
        world.program(
            "burst",
            &format!("for n in $(seq {tasks}); do delay add 0 -q --exec '{work}'; done"),
        );
        world.sh(&format!("{as_stranger} {limited} burst")).exits(0);
        assert_eq!(
            world
                .sh(&format!("{as_stranger} {for_watcher} delay watch --once"))
                .exits(0)
                .err,
            ""
        );
        assert_eq!(
            world
                .list()
                .into_iter()
                .find(|task| task["state"] != "done"),
            None
        );
        assert_eq!(world.read("runs").len(), tasks);
    }
}
