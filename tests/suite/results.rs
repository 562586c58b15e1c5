//! What `delay` reports is what happened.

use delay::{
    syntax::Syntax,
    time::{clock::Time, notice},
};

use crate::support::{World, assert_has, assert_lacks, dsh::Dsh, kill, model::Step, rig::Rig};

/// A word that no other process on the machine shows.
fn unique_name() -> String {
    format!("job{}", fastrand::u64(..))
}

#[test]
fn a_search_for_a_process_does_not_find_delay() {
    let world = World::new();
    let job = unique_name();
    world.program("is-running", &format!("ps aux | grep {job} | grep -v grep"));
    let checks = [
        format!("pgrep -f {job}"),
        format!("pkill -0 -f {job}"),
        "is-running".into(),
    ];
    for check in &checks {
        world
            .delay(&format!("--now --action {job} -- {check}"))
            .exits(1);
        world
            .delay(&format!("wait {}", world.add(&format!("--now -- {check}"))))
            .exits(1);
    }
    world.program(&job, "echo $$ >started; sleep 300");
    let _running = world.spawn(&mut world.command(&job));
    world.pid_in("started");
    for check in &checks {
        world.delay(&format!("--now -- {check}")).exits(0);
    }
}

#[test]
fn a_search_that_would_find_itself_is_refused_with_a_pattern_that_works() {
    let world = World::new();
    let job = unique_name();
    let better = job.replacen('j', "[j]", 1);
    let checks = [
        ("sh -c '! pgrep -f JOB'", 0),
        ("sh -c 'pkill -0 -f JOB 2>/dev/null || exit 1'", 1),
        ("bash -ec 'test -z \"$(pgrep -af JOB)\"'", 0),
        ("sh -c 'ps aux | grep -q JOB'", 1),
        ("sh -c '! ps -ef 2>&1 | grep \"$1\" >/dev/null' sh JOB", 0),
        ("sh -c 'ps aux | grep JOB | grep -q .'", 1),
        ("sh -c 'ps aux | awk \"/JOB/ { print }\" | grep -q .'", 1),
        ("sh -c 'name=\"JOB\"; ! pgrep -f \"$name\"'", 0),
        ("timeout 60 pgrep -f JOB", 1),
    ];
    for (check, truth) in checks {
        for place in ["--now", "add --now"] {
            world
                .delay(&format!("{place} -- {}", check.replace("JOB", &job)))
                .refuses(&better);
        }
        world
            .delay(&format!("--now -- {}", check.replace("JOB", &better)))
            .exits(truth);
    }
    // The shell that starts `delay` shows the pattern too.
    world
        .sh(&format!("delay --now -- pgrep -f {job}; exit $?"))
        .refuses(&better);
}

#[test]
fn a_search_that_cannot_find_itself_is_not_refused() {
    let world = World::new();
    world.program("ssh", "exit 1");
    let checks = [
        "ssh host pgrep -f JOB",
        "sh -c 'pgrep JOB; exit 1'",
        "sh -c 'ps -e | grep JOB'",
        "sh -c 'ps aux | grep JOB | grep -v grep'",
        "sh -c 'pgrep -f ^JOB || exit 1'",
    ];
    for check in checks {
        world
            .delay(&format!(
                "--now -- {}",
                check.replace("JOB", &unique_name())
            ))
            .exits(1);
    }
}

#[test]
fn wait_fails_when_the_command_does() {
    let world = World::new();
    let commands = [
        ("exit 7", "exited 7"),
        ("no-such-tool", "exited 127"),
        ("kill $$", "exited 143"),
    ];
    for (command, why) in commands {
        let id = world.add(&format!("0 --action go --exec '{command}'"));
        let result = world.delay(&format!("wait {id} --json")).exits(1).json();
        assert_eq!(result["success"], false);
        assert_has(&result["message"], why);
        assert_eq!(
            world.delay(&format!("wait {id}")).exits(1).out,
            "Action: go [failed]\n"
        );
    }
    let id = world.add("0 --exec 'echo $$ >started; sleep 300'");
    world.pid_in("started");
    kill(world.processes("delay run")[0]);
    assert_has(
        world.delay(&format!("wait {id}")).exits(1).err,
        "its wake is interrupted",
    );
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn wait_follows_a_woken_turn_and_fails_when_that_does() {
    let dsh = Dsh::permissive();
    let world = dsh.world();
    let lost = dsh.task("0", "refused", [Step::Fail(400)]);
    assert_has(
        world.delay(&format!("wait {lost}")).exits(1).err,
        "its wake is undelivered",
    );
    let woken = dsh.task("0", "woken", []);
    assert_eq!(
        world.delay(&format!("wait {woken} --json")).exits(0).json()["state"],
        "done"
    );
}

#[test]
fn wait_returns_when_the_wake_needs_its_host_to_be_started() {
    let world = World::new().with_sessions(&["a"]);
    let id = world.add("0 --host dsh --session a");
    assert_has(
        world.delay(&format!("wait {id}")).exits(0).err,
        "its wake is still due: waiting for DSH",
    );
}

#[test]
fn the_hint_for_a_time_just_past_means_the_same_time() {
    let now = Time::from_rfc3339("2027-01-03T03:19:00Z").unwrap();
    let next = Time::from_rfc3339("2027-01-04T03:00:00Z").unwrap();
    for text in [
        "resets 10pm (America/New_York)",
        "10pm EST",
        "22:00-0500",
        "12:00 Asia/Tokyo",
        "3:00Z",
    ] {
        let refusal = notice::parse(text, now, Syntax::Flags)
            .err()
            .unwrap()
            .message;
        let hint = refusal.rsplit('\'').nth(1).unwrap();
        assert_eq!(
            notice::parse(hint, now, Syntax::Flags).unwrap().time,
            next,
            "{refusal}"
        );
    }
}

#[test]
fn list_in_an_agents_shell_says_whose_tasks_it_shows() {
    let world = World::unwatched();
    world.add("1h");
    let said = world.sh("DSH_SESSION_ID=a delay list").exits(0).err;
    assert_has(said, "only this session's tasks");
    assert_lacks(world.delay("list").exits(0).err, "session");
}

#[test]
fn a_search_in_exec_that_would_find_itself_is_refused() {
    World::unwatched()
        .delay("add 1h --exec 'pgrep -f no-such-job'")
        .refuses("'[n]o-such-job'");
}
