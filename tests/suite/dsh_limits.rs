//! In DSH, limits stay with a conversation that took a wake, until the user or the user's work begins a turn.

use delay::store::Store;
use nix::sys::signal::SIGSTOP;
use serde_json::json;

use crate::{
    pauses::held,
    support::{
        assert_has, assert_lacks,
        dsh::Dsh,
        kill,
        model::{Call, call, say},
        rig::Rig,
        signal, traced, until,
    },
};

fn finished_wake(dsh: &Dsh) -> String {
    let id = dsh.task("--now", "wake", []);
    dsh.world.reaches(&id, "done");
    id
}

/// Whether a turn that another plugin begins, with a source of this kind, can write.
#[track_caller]
fn other_can_write(dsh: &Dsh, kind: &str, key: &str) -> bool {
    dsh.model.script(key, [call(dsh.write(key))]);
    dsh.other_sends(kind, &format!("@@{key}@@"));
    dsh.model.saw(key, 1);
    dsh.enters("idle");
    dsh.world.exists(key)
}

#[track_caller]
fn assert_user_is_free(dsh: &Dsh) {
    dsh.turn("own", [call(dsh.write("own"))]);
    assert!(dsh.world.exists("own"));
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_turn_from_another_plugin_spends_the_wakes_grant_until_the_user_types() {
    let dsh = Dsh::with_other_plugin();
    assert!(other_can_write(&dsh, "plugin:other", "before"));
    let id = dsh.granted("--allow write --max-calls 1 --valid 1h", "wake", []);
    dsh.world.reaches(&id, "done");

    assert!(other_can_write(&dsh, "plugin:other", "granted"));
    for kind in ["plugin:other", "webhook", "user", "never-heard-of"] {
        assert!(
            !other_can_write(&dsh, kind, &format!("from-{}", kind.replace(':', "-"))),
            "{kind}"
        );
    }
    let task = dsh.world.show(&id);
    assert_eq!(traced(&task, "allowed"), ["write"]);
    assert_eq!(traced(&task, "denied").len(), 4);
    assert_eq!(traced(&task, "continued").len(), 5);

    assert_user_is_free(&dsh);
    assert!(other_can_write(&dsh, "plugin:other", "afterwards"));
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn limits_outlive_a_reload_and_a_crash_and_follow_a_fork() {
    let mut dsh = Dsh::with_other_plugin();
    let id = finished_wake(&dsh);
    dsh.reload_plugin();
    assert!(!other_can_write(&dsh, "plugin:other", "reloaded"));
    dsh.crash();
    dsh.restart();
    assert!(!other_can_write(&dsh, "plugin:other", "restarted"));

    let fork = dsh.rpc(
        "session/fork",
        json!({ "request": { "sessionId": dsh.session } }),
    );
    dsh.session = fork["sessionId"].as_str().unwrap().into();
    assert!(!other_can_write(&dsh, "plugin:other", "forked"));
    assert_eq!(traced(&dsh.world.show(&id), "denied").len(), 3);
    assert_user_is_free(&dsh);
    dsh.crash();
    dsh.restart();
    assert!(other_can_write(&dsh, "plugin:other", "freed"));
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_subagent_or_job_that_a_hook_starts_under_limits_has_them_and_brings_them_back() {
    let dsh = Dsh::with_other_plugin();
    finished_wake(&dsh);
    dsh.model.script(
        "child",
        [dsh.after("child-goes", call(dsh.write("by-child")))],
    );
    dsh.other_runs(Dsh::subagent("@@child@@"));
    dsh.other_runs(Dsh::job("job-ends"));
    dsh.model.saw("child", 0);

    let write = |file| call(dsh.write(file));
    dsh.model.script(
        "own",
        [
            write("own"),
            say("mine"),
            write("after-job"),
            say("job"),
            write("after-child"),
        ],
    );
    dsh.send("@@own@@");
    dsh.ends_turn(3);
    dsh.release("job-ends");
    dsh.ends_turn(4);
    dsh.release("child-goes");
    dsh.model.saw("own", 5);
    assert!(dsh.world.exists("own"));
    for file in ["by-child", "after-job", "after-child"] {
        assert!(!dsh.world.exists(file), "{file}");
    }
}

/// The user's turn makes `begin`, a wake comes and goes, and `finish` lets that work start a turn, which writes.
fn assert_frees(dsh: &Dsh, begin: Call, finish: impl FnOnce()) {
    dsh.model.script("begin", [call(begin)]);
    dsh.send("@@begin@@");
    dsh.model.saw("begin", 1);
    let id = dsh.task("--now", "wake", [say("woke"), call(dsh.write("freed"))]);
    dsh.world.reaches(&id, "done");
    finish();
    dsh.model.saw("wake", 2);
    assert!(dsh.world.exists("freed"));
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn the_end_of_the_users_own_job_begins_a_free_turn() {
    let dsh = Dsh::permissive();
    assert_frees(&dsh, Dsh::job("go"), || dsh.release("go"));
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn the_users_own_subagent_stays_free_and_its_end_begins_a_free_turn() {
    let dsh = Dsh::permissive();
    dsh.model
        .script("child", [dsh.after("go", call(dsh.write("by-child")))]);
    assert_frees(&dsh, Dsh::subagent("@@child@@"), || dsh.release("go"));
    assert!(dsh.world.exists("by-child"));
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn the_users_own_schedule_goal_and_slash_command_begin_free_turns() {
    let dsh = Dsh::permissive();
    let reminder = json!({ "title": "mine", "prompt": "@@reminded@@", "after_seconds": 1 });
    for key in ["reminded", "goal", "planned"] {
        dsh.model
            .script(key, [call(dsh.write(key)), dsh.after("never", say(""))]);
    }
    dsh.model.script(
        "begin",
        [dsh.after("queued", call(("schedule_create".into(), reminder)))],
    );
    dsh.send("@@begin@@");
    dsh.model.saw("begin", 0);
    dsh.task("--now", "wake", []);
    until("the wake is queued", || dsh.queued_wake());
    dsh.release("queued");
    assert_eq!(
        dsh.model.saw("reminded", 1).history(),
        ["hello", "begin", "wake", "reminded"]
    );

    for line in ["/goal @@goal@@", "/plan @@planned@@"] {
        dsh.interrupt();
        finished_wake(&dsh);
        dsh.slash(line);
        dsh.model.saw(line.split("@@").nth(1).unwrap(), 1);
    }
    for file in ["reminded", "goal", "planned"] {
        assert!(dsh.world.exists(file), "{file}");
    }
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_subagent_that_the_user_forks_just_after_a_wake_is_free() {
    let dsh = Dsh::permissive();
    finished_wake(&dsh);
    dsh.model.script("child", [call(dsh.write("by-child"))]);
    dsh.model.script(
        "begin",
        [call(("subagent_fork".into(), Dsh::subagent("@@child@@").1))],
    );
    dsh.send("@@begin@@");
    dsh.model.saw("child", 1);
    assert!(dsh.world.exists("by-child"));
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_forced_wake_goes_on_first_and_limited_and_the_queued_message_is_then_free() {
    let dsh = Dsh::permissive();
    let steps = [call(Dsh::slow()), call(dsh.write("woken")), say("went on")];
    let id = dsh.granted("--allow bash --max-calls 1 --valid 1h", "wake", steps);
    until("the tool runs", || dsh.world.exists("started"));
    dsh.model.script("own", [call(dsh.write("own"))]);
    dsh.send("@@own@@");
    dsh.world.delay("pause force --wait").exits(0);
    dsh.world.delay("resume").exits(0);

    assert_eq!(dsh.world.reaches(&id, "done")["reply"], "went on");
    dsh.model.saw("own", 1);
    assert!(dsh.world.exists("own"));
    assert!(!dsh.world.exists("woken"));
    assert_eq!(traced(&dsh.world.show(&id), "denied"), ["write"]);
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_wake_that_is_cancelled_in_a_forced_pause_is_not_taken_up_again() {
    let dsh = Dsh::permissive();
    let id = dsh.granted(
        "--allow bash --max-calls 5 --valid 1h",
        "wake",
        [call(Dsh::slow())],
    );
    held(&dsh, "");
    dsh.send("@@own@@");
    dsh.world.delay("pause force --wait").exits(0);
    dsh.world.delay(&format!("cancel {id}")).exits(0);
    let store = Store::at(dsh.world.store());
    until("the wake is withdrawn", || {
        !store.is_leased(dsh.world.task(&id).id)
    });
    dsh.world.delay("resume").exits(0);
    assert_lacks(dsh.model.saw("own", 0).prompts(), "Go on from");
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn only_a_harmless_line_is_queued_and_it_is_all_that_a_dsh_without_the_plugin_shows() {
    let mut dsh = Dsh::permissive();
    dsh.model.script("work", [dsh.after("go", say("finished"))]);
    dsh.send("@@work@@");
    dsh.model.saw("work", 0);
    let id = dsh.task("--now", "wake", []);
    let queued = until("the wake is queued", || dsh.queued_wake());
    assert_has(&queued, &id);
    assert_lacks(&queued, "@@wake@@");
    until("it is saved", || dsh.saved().contains(&id));

    dsh.crash();
    dsh.world.delay("uninstall dsh").exits(0);
    dsh.release("go");
    dsh.start();
    dsh.send("@@own@@");
    let seen = dsh.model.saw("own", 0);
    assert_has(seen.prompts(), &id);
    assert_eq!(seen.history(), ["hello", "work", "own"]);
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn the_users_turn_after_a_wake_needs_no_courier() {
    let dsh = Dsh::permissive();
    finished_wake(&dsh);
    let courier = dsh.world.processes("delay courier")[0];
    signal(courier, SIGSTOP);
    dsh.model.script("own", [call(dsh.write("own"))]);
    dsh.send("@@own@@");
    dsh.model.saw("own", 1);
    assert!(dsh.world.exists("own"));
    assert_eq!(dsh.world.processes("delay courier"), [courier]);
    kill(courier);
}
