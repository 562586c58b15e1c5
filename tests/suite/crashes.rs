//! Crash trials: `kill -9` at random moments, and at each step between two durable writes.
//!
//! `DELAY_TRIAL_SEED` picks other moments; `scripts/crash-trials` runs many seeds.

use std::collections::HashMap;

use nix::sys::signal::SIGKILL;

use crate::support::{DELAY, World, assert_has, is_alive, kill, signal, until};

const RECORD: &str = "--exec 'echo $DELAY_TASK_ID >>runs'";

pub fn dice() -> fastrand::Rng {
    fastrand::Rng::with_seed(
        std::env::var("DELAY_TRIAL_SEED").map_or(1, |seed| seed.parse().unwrap()),
    )
}

fn runs(world: &World) -> HashMap<String, usize> {
    world
        .read("runs")
        .lines()
        .fold(HashMap::new(), |mut runs, id| {
            *runs.entry(id.into()).or_default() += 1;
            runs
        })
}

fn add_burst(world: &World) {
    world
        .sh(&format!(
            "for n in $(seq 200); do DELAY_AUTOSTART=0 delay add --now {RECORD} || exit; done"
        ))
        .exits(0);
}

fn all_ended(world: &World) -> Vec<serde_json::Value> {
    until("no task is pending", || {
        !delay::store::Store::at(world.store()).has_pending()
    });
    world.list()
}

#[test]
fn killing_the_watcher_in_five_bursts_loses_and_repeats_nothing() {
    let (world, mut dice) = (World::new(), dice());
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
        assert!(all_ended(&world).iter().all(|task| task["state"] == "done"));
        world.kill_all("delay watch");
    }
    assert_eq!(
        (runs(&world).len(), runs(&world).into_values().max()),
        (1000, Some(1))
    );
}

#[test]
fn killing_every_process_repeats_nothing_and_hides_nothing() {
    let (world, mut dice) = (World::unwatched(), dice());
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
    let (tasks, runs) = (all_ended(&world), runs(&world));
    assert_eq!(tasks.len(), 200);
    for task in tasks {
        let count = runs.get(task["id"].as_str().unwrap()).copied().unwrap_or(0);
        assert!(
            (task["state"] == "done" && count == 1)
                || (task["state"] == "interrupted" && count <= 1),
            "{task} ran {count} times"
        );
    }
}

#[test]
fn a_retry_never_overlaps_a_child_that_ignores_term() {
    let world = World::new();
    world.program("check", "[ -e pid ] && { ps -o stat= -p $(cat pid) | grep -v Z >overlap; exit 0; }; trap '' TERM; echo $$ >pid; while :; do sleep 1; done");
    let id = world.add("--now -- check");
    world.pid_in("pid");
    kill(world.processes("delay run")[0]);
    assert_eq!(
        (
            world.reaches(&id, "done")["outcome"].as_str(),
            world.read("overlap").as_str()
        ),
        (Some("succeeded"), "")
    );
}

#[test]
fn work_that_kills_its_own_runner_does_not_loop() {
    let world = World::new();
    let exec = world.add("--now --exec 'echo >>execs; kill -9 $PPID'");
    let check = world.add("--now -- sh -c 'echo >>checks; kill -9 $PPID'");
    assert_has(&world.reaches(&exec, "interrupted")["note"], "not repeated");
    assert_eq!(world.reaches(&check, "done")["outcome"], "error");
    assert_eq!(
        (world.read("execs").len(), world.read("checks").len()),
        (1, 3)
    );
}

/// Runs `delay ARGS` once for each file-changing system call that it makes, and injects `fault` at that call.
/// `prepare` gives the arguments, and `judge` gets them back with the result.
pub fn at_each_write(
    fault: &str,
    prepare: impl Fn(&World) -> String,
    judge: impl Fn(&World, &str, &crate::support::Ran),
) {
    at_each_write_under("", fault, prepare, judge);
}

/// The same, with more `flags` for strace.
fn at_each_write_under(
    flags: &str,
    fault: &str,
    prepare: impl Fn(&World) -> String,
    judge: impl Fn(&World, &str, &crate::support::Ran),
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
            assert_eq!(
                (world.list().len(), world.read("runs").lines().count()),
                (1, 1)
            );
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
            let (task, count) = (&all_ended(world)[0], world.read("runs").lines().count());
            assert!(
                (task["state"] == "done" && count == 1)
                    || (task["state"] == "interrupted" && count <= 1),
                "{task} ran {count} times"
            );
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
            assert_eq!(
                (all_ended(world).len(), world.exists("runs")),
                (1, !was_cancelled)
            );
        },
    );
}

/// Takes a task as far as the start of its woken turn, with no host. Returns the attempt.
pub fn start_turn(world: &World, id: &str) -> String {
    let now = delay::time::clock::now();
    let start = |task: &mut delay::task::Task| {
        task.checked(&delay::wait::condition::CheckResult::none(), now, now);
        assert!(
            task.start_attempt("by the test", now) && task.claim(task.attempt_id(), now).is_ok()
        );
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
        let params = serde_json::json!({ "session": "s", "dir": world.dir, "attempt": start_turn(world, &id), "tool": "Bash", "input": { "command": "make" } });
        world.write(
            "call",
            format!(
                "{}\n",
                serde_json::json!({ "id": 1, "method": "gate", "params": params })
            ),
        );
        ask(world, "one")
    };
    let allowed = std::cell::Cell::new(0);
    at_each_write_under("--follow-forks", "signal=KILL", prepare, |world, _, _| {
        world.sh(&format!("delay {}", ask(world, "two"))).exits(0);
        let answers = world.read("one.out") + &world.read("two.out");
        let count = answers.matches(r#""granted":true"#).count();
        assert!(count <= 1, "{answers}");
        allowed.set(allowed.get() + count);
    });
    assert!(allowed.get() > 0, "the gate never allowed anything");
}
