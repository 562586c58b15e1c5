//! The watcher's life: how it starts, hands over and leaves, and that it is fair.

use nix::{
    sys::signal::SIGINT,
    unistd::{Pid, getsid},
};

use crate::support::{World, assert_has, assert_lacks, is_alive, kill, signal, until};

#[test]
fn add_starts_one_watcher_that_holds_nothing_and_leaves_when_idle() {
    let world = World::new().with("API_TOKEN", "s3cret");
    // The pipe would never close if the watcher kept any descriptor of it.
    let ids = world
        .sh("for n in $(seq 10); do delay add 1h 7>&1 & done | cat")
        .exits(0)
        .out;
    let [watcher] = world.processes("delay watch")[..] else {
        panic!("{:?}", world.processes("delay watch"))
    };
    assert_lacks(world.read(format!("/proc/{watcher}/environ")), "s3cret");
    assert_eq!(
        getsid(Some(Pid::from_raw(watcher))).unwrap().as_raw(),
        watcher
    );
    assert_lacks(world.delay("list").err, "no watcher");
    for id in ids.lines() {
        world.delay(&format!("cancel {id}")).exits(0);
    }
    until("the watcher has left", || !is_alive(watcher));
}

#[test]
fn a_task_added_as_the_watcher_leaves_still_fires() {
    let world = World::new();
    for _ in 0..60 {
        world.add("--now --exec 'echo >>fired'");
        until("it has fired", || {
            world.list().iter().all(|task| task["state"] == "done")
        });
    }
    assert_eq!(world.read("fired").len(), 60);
}

#[test]
fn the_users_watcher_takes_over_and_a_second_is_refused() {
    let world = World::new();
    let id = world.add("1h --exec 'echo fresh'");
    let automatic = world.processes("delay watch")[0];
    let _watcher = world.watch();
    until("the automatic watcher has left", || !is_alive(automatic));
    world.delay("watch").refuses("already serves");
    world.delay(&format!("fire {id}")).exits(0);
    assert_eq!(world.reaches(&id, "done")["reply"], "fresh");
}

#[test]
fn ending_the_watcher_harms_no_running_wake() {
    let world = World::unwatched();
    let watcher =
        world.spawn(
            world
                .command("setsid")
                .args(["env", "--default-signal", "delay", "watch"]),
        );
    let id = world
        .add("--now --exec 'echo $$ >pid; until [ -e go ]; do sleep 0.02; done; echo finished'");
    world.pid_in("pid");
    signal(-watcher.pid(), SIGINT);
    watcher.finish().exits(-(SIGINT as i32));
    let once = world.start("watch --once");
    world.write("go", "");
    once.finish().exits(0);
    assert_eq!(world.show(&id)["reply"], "finished");
    assert_eq!(world.read("pid").lines().count(), 1);
}

#[test]
fn once_fires_only_what_is_due() {
    let world = World::unwatched().with_sessions(&["a"]);
    let ids = [
        "--now --exec true",
        "1h",
        "--now --every 10ms --min-interval 10ms --for 1h -- false",
        "--now --host dsh --session a",
    ]
    .map(|flags| world.add(flags));
    world.delay("watch --once").exits(0);
    let tasks = ids.map(|id| world.show(&id));
    assert_eq!(tasks[0]["state"], "done");
    assert_eq!(tasks[1]["state"], "waiting");
    assert_eq!(tasks[2]["state"], "waiting");
    assert_eq!(tasks[3]["state"], "due");
    assert_eq!(tasks[2]["attempts"], 1);
    assert_has(&tasks[3]["note"], "waiting for DSH");
}

#[test]
fn a_wake_that_nobody_takes_expires() {
    let world = World::new().with_sessions(&["a"]);
    let id = world.add("--now --expires 2s --host dsh --session a");
    assert_has(&world.reaches(&id, "expired")["note"], "expires after 2s");
}

#[test]
fn a_hundred_slow_checks_do_not_hold_up_a_prompt_task() {
    let world = World::new();
    world
        .sh("for n in $(seq 100); do delay add --now -- sh -c 'echo >>slow; exec sleep 600'; done")
        .exits(0);
    until("all are running", || world.read("slow").len() == 100);
    for flags in ["--exec true", "--exec true -- true"] {
        world.reaches(&world.add(&format!("--now {flags}")), "done");
    }
}

#[test]
fn a_running_task_brings_a_killed_watcher_back() {
    let world = World::new();
    let later = world.add("1h");
    world.add("--now --exec 'echo $$ >pid; until [ -e go ]; do sleep 0.02; done'");
    world.pid_in("pid");
    kill(world.processes("delay watch")[0]);
    world.write("go", "");
    until("a watcher runs again", || {
        !world
            .delay(&format!("show {later}"))
            .err
            .contains("no watcher")
    });
}

#[test]
fn an_idle_watcher_has_no_tick() {
    let world = World::new();
    let watcher = world.watch();
    // The third argument of the poll in which it sleeps is its timeout.
    let timeout = || {
        let syscall = world.read(format!("/proc/{}/syscall", watcher.pid()));
        let digits = syscall.split(' ').nth(3)?.strip_prefix("0x")?;
        Some(u64::from_str_radix(digits, 16).ok()? as i32)
    };
    let forever = if cfg!(target_arch = "x86_64") { -1 } else { 0 };
    until("it sleeps with no timeout", || timeout() == Some(forever));
}

#[test]
fn the_service_makes_way_for_the_users_watcher_and_then_comes_back() {
    let world = World::unwatched();
    let _service = world.spawn(
        world
            .command("delay")
            .args(["watch", "--service"])
            .env("STARTED_BY", "service"),
    );
    let starter = "--now --exec 'grep -ao STARTED_BY=service /proc/$PPID/environ || echo user'";
    let reply = || world.reaches(&world.add(starter), "done")["reply"].clone();
    assert_eq!(reply(), "STARTED_BY=service");
    let watcher = world.watch();
    assert_eq!(reply(), "user");
    kill(watcher.pid());
    assert_eq!(reply(), "STARTED_BY=service");
}
