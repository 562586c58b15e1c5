//! Crash trials: `kill -9` at random moments, and at each step between two durable writes.
//!
//! `DELAY_TRIAL_SEED` picks other moments; `scripts/crash-trials` runs many seeds.

use std::{cell::Cell, collections::HashMap};

use nix::sys::signal::SIGKILL;
use serde_json::{Value, json};

use crate::support::{DELAY, Ran, World, assert_has, assert_lacks, is_alive, kill, signal, until};

const RECORD: &str = "--exec 'echo $DELAY_TASK_ID >>runs'";

pub fn dice() -> fastrand::Rng {
    fastrand::Rng::with_seed(
        std::env::var("DELAY_TRIAL_SEED").map_or(1, |seed| seed.parse().unwrap()),
    )
}

fn runs(world: &World) -> HashMap<String, usize> {
    let mut runs = HashMap::new();
    for id in world.read("runs").lines() {
        *runs.entry(id.into()).or_default() += 1;
    }
    runs
}

#[track_caller]
fn assert_ran_once_or_says_so(task: &Value, runs: usize) {
    if task["state"] == "done" {
        assert_eq!(runs, 1, "{task}");
    } else {
        assert_eq!(task["state"], "interrupted", "{task}");
        assert!(runs <= 1, "{task} ran {runs} times");
    }
}

fn add_burst(world: &World) {
    world
        .sh(&format!(
            "for n in $(seq 200); do DELAY_AUTOSTART=0 delay add --now {RECORD} || exit; done"
        ))
        .exits(0);
}

fn all_ended(world: &World) -> Vec<Value> {
    until("no task is pending", || {
        !delay::store::Store::at(world.store()).has_pending()
    });
    world.list()
}

#[test]
fn killing_the_watcher_in_five_bursts_loses_and_repeats_nothing() {
    let world = World::new();
    let mut dice = dice();
    for burst in 0..5 {
        add_burst(&world);
        let watcher = world.start("watch");
        let moment = 200 * burst + dice.usize(1..150);
        until("the burst is under way", || {
            world.read("runs").lines().count() >= moment
        });
        kill(watcher.pid());
        // As the service manager would. A runner may have started one already, which then makes way.
        let _restarted = world.watch();
        for task in all_ended(&world) {
            assert_eq!(task["state"], "done", "{task}");
        }
        world.kill_all("delay watch");
    }
    let runs = runs(&world);
    assert_eq!(runs.len(), 1000);
    assert_eq!(runs.into_values().max(), Some(1));
}

#[test]
fn killing_every_process_repeats_nothing_and_hides_nothing() {
    let world = World::unwatched();
    let mut dice = dice();
    add_burst(&world);
    for _ in 0..8 {
        let moment = world.read("runs").lines().count() + dice.usize(1..15);
        let watcher = world.start("watch --once");
        until("some more have run", || {
            world.read("runs").lines().count() >= moment || !is_alive(watcher.pid())
        });
        signal(watcher.pid(), SIGKILL);
        world.kill_all("delay run");
    }
    world.delay("watch --once").exits(0);
    let tasks = all_ended(&world);
    let runs = runs(&world);
    assert!(!runs.is_empty(), "nothing ran");
    assert_eq!(tasks.len(), 200);
    for task in tasks {
        let count = runs.get(task["id"].as_str().unwrap()).copied().unwrap_or(0);
        assert_ran_once_or_says_so(&task, count);
    }
}

#[test]
fn a_retry_never_overlaps_a_child_that_ignores_term() {
    let world = World::new();
    world.program("check", "[ -e pid ] && { ps -o stat= -p $(cat pid) | grep -v Z >overlap; exit 0; }; trap '' TERM; echo $$ >pid; while :; do sleep 1; done");
    let id = world.add("--now -- check");
    world.pid_in("pid");
    kill(world.processes("delay run")[0]);
    assert_eq!(world.reaches(&id, "done")["outcome"], "succeeded");
    assert_eq!(world.read("overlap"), "");
}

#[test]
fn work_that_kills_its_own_runner_does_not_loop() {
    let world = World::new();
    let exec = world.add("--now --exec 'echo >>execs; kill -9 $PPID'");
    let check = world.add("--now -- sh -c 'echo >>checks; kill -9 $PPID'");
    assert_has(&world.reaches(&exec, "interrupted")["note"], "not repeated");
    assert_eq!(world.reaches(&check, "done")["outcome"], "error");
    assert_eq!(world.read("execs").lines().count(), 1);
    assert_eq!(world.read("checks").lines().count(), 3);
}

/// Runs `delay ARGS` once for each file-changing system call that it makes, and injects `fault` at that call.
/// `prepare` gives the arguments, and `judge` gets them back with the result.
pub fn at_each_write(
    fault: &str,
    prepare: impl Fn(&World) -> String,
    judge: impl Fn(&World, &str, &Ran),
) {
    at_each_write_under("", fault, prepare, judge);
}

/// The same, with more `flags` for strace.
fn at_each_write_under(
    flags: &str,
    fault: &str,
    prepare: impl Fn(&World) -> String,
    judge: impl Fn(&World, &str, &Ran),
) {
    let mut injected = 0;
    for call in [
        "fsync",
        "?rename,?renameat",
        "renameat2",
        "write",
        "?mkdir,?mkdirat",
        "?symlink,?symlinkat",
        "ftruncate",
    ] {
        for nth in 1.. {
            let world = World::unwatched();
            let arguments = prepare(&world);
            let ran = world.sh(&format!(
                "exec strace {flags} -o ../log -e 'trace={call}' -e 'inject={call}:{fault}:when={nth}' {DELAY} {arguments}"
            ));
            if !["INJECTED", "SIGKILL"]
                .iter()
                .any(|mark| world.read("../log").contains(mark))
            {
                break;
            }
            injected += 1;
            judge(&world, &arguments, &ran);
        }
    }
    assert!(injected >= 3, "only {injected} faults were injected");
}

#[test]
#[ignore = "needs strace: run scripts/test"]
fn a_crash_at_any_write_of_add_leaves_a_whole_task_or_none() {
    let add = format!("add --now --key k {RECORD}");
    at_each_write(
        "signal=KILL",
        |_| add.clone(),
        |world, _, ran| {
            assert!(
                world.list().len() >= ran.out.lines().count(),
                "a printed id is a stored task"
            );
            world.delay(&add).exits(0);
            assert_eq!(world.delay("watch --once").exits(0).err, "");
            assert_eq!(world.list().len(), 1);
            assert_eq!(world.read("runs").lines().count(), 1);
        },
    );
}

#[test]
#[ignore = "needs strace: run scripts/test"]
fn a_crash_at_any_write_of_a_runner_runs_the_command_at_most_once() {
    at_each_write(
        "signal=KILL",
        |world| format!("run {}", world.add(&format!("--now {RECORD} -- true"))),
        |world, _, _| {
            world.delay("watch --once").exits(0);
            let task = &all_ended(world)[0];
            assert_ran_once_or_says_so(task, world.read("runs").lines().count());
        },
    );
}

#[test]
#[ignore = "needs strace: run scripts/test"]
fn a_crash_at_any_write_of_cancel_either_cancels_or_does_not() {
    at_each_write(
        "signal=KILL",
        |world| format!("cancel {}", world.add(&format!("--now {RECORD}"))),
        |world, _, _| {
            let was_cancelled = world.list()[0]["state"] == "cancelled";
            world.delay("watch --once").exits(0);
            assert_eq!(all_ended(world).len(), 1);
            assert_eq!(world.exists("runs"), !was_cancelled);
        },
    );
}

/// Takes a task as far as the start of its woken turn, with no host. Returns the attempt.
pub fn start_turn(world: &World, id: &str) -> String {
    let now = delay::time::clock::now();
    let start = |task: &mut delay::task::Task| {
        task.checked(&delay::wait::check_result::CheckResult::none(), now, now);
        assert!(task.start_attempt("by the test", now));
        task.claim(task.attempt_id(), now).unwrap();
    };
    world.change_task(id, start).attempt_id().to_string()
}

#[test]
#[ignore = "needs strace: run scripts/test"]
fn a_crash_at_any_write_of_the_gate_never_overspends() {
    // Puts one call to the next courier that reads the pipe NAME, and closes it once NAME.out has the answer.
    let ask = |world: &World, name: &str| {
        let writer = format!(
            "{{ cat call; until grep -qs result {name}.out; do sleep 0.01; done; }} >{name} &"
        );
        world.sh(&format!("mkfifo {name}; {writer}")).exits(0);
        format!("courier claude <{name} >{name}.out")
    };
    let prepare = |world: &World| {
        world.make_session("s");
        let id = world.add("--now --host claude --session s");
        world
            .delay(&format!("grant {id} --allow bash --max-calls 1 --valid 1h"))
            .exits(0);
        let params = json!({ "session": "s", "dir": world.dir, "attempt": start_turn(world, &id), "tool": "Bash", "input": { "command": "make" } });
        world.write(
            "call",
            format!(
                "{}\n",
                json!({ "id": 1, "method": "gate", "params": params })
            ),
        );
        ask(world, "one")
    };
    let used = |world: &World| {
        let tasks = world.list();
        let task = world.show(tasks[0]["id"].as_str().unwrap());
        task["grant"]["used"].as_u64().unwrap()
    };
    let crashes_before_debit = Cell::new(0);
    at_each_write_under("--follow-forks", "signal=KILL", prepare, |world, _, _| {
        let is_debited = used(world) > 0;
        world.sh(&format!("delay {}", ask(world, "two"))).exits(0);
        let second = world.read("two.out");
        if is_debited {
            // The first answer may have been lost, and the call with it.
            assert_has(&second, r#""allowed":false"#);
            assert_has(&second, "the grant is");
        } else {
            assert_lacks(world.read("one.out"), r#""allowed":true"#);
            assert_has(&second, r#""granted":true"#);
            crashes_before_debit.set(crashes_before_debit.get() + 1);
        }
        assert_eq!(used(world), 1);
    });
    assert!(
        crashes_before_debit.get() > 0,
        "no trial saw a call granted"
    );
}
