//! What is particular to DSH: cold sessions, its sandbox, its slash commands and forced pauses.

use nix::sys::signal::SIGSTOP;
use serde_json::json;

use crate::{
    manual,
    pauses::{held, start_slow_turn},
    support::{
        assert_has, assert_lacks,
        dsh::{Dsh, world_for},
        kill,
        model::{Model, call, say},
        rig::{Rig, stored_id},
        signal, traced, until,
    },
};

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_task_waits_for_dsh_and_then_wakes_its_cold_session_once() {
    let mut dsh = Dsh::sandboxed();
    let neighbour = dsh.create_session();
    dsh.stop();
    dsh.world.write("notes", "fresh evidence");
    let calls = [
        dsh.read("notes"),
        dsh.write("written"),
        Dsh::shell("touch shelled"),
        dsh.others().remove(0),
    ];
    let id = dsh.task(
        "--now",
        "wake",
        calls.map(call).into_iter().chain([say("all is well")]),
    );
    assert_eq!(dsh.world.notes(&id, "waiting for DSH")["state"], "due");

    dsh.restart();
    let task = dsh.world.reaches(&id, "done");
    assert_eq!(task["reply"], "all is well");
    assert_eq!(traced(&task, "allowed"), ["read"]);
    assert_eq!(traced(&task, "denied"), ["write", "bash", "web_fetch"]);
    let after = dsh.turn("after", [call(dsh.write("after"))]);
    assert_eq!(after.history(), ["hello", "wake", "after"]);
    assert_eq!(after.tools(), dsh.model.saw("hello", 0).tools());
    assert!(!dsh.world.exists("written"));
    assert!(!dsh.world.exists("shelled"));
    assert!(dsh.world.exists("after"));
    dsh.session = neighbour;
    assert_eq!(dsh.turn("neighbour", []).history(), ["neighbour"]);
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_busy_session_finishes_its_own_turn_first_ungated() {
    let dsh = Dsh::sandboxed();
    dsh.model
        .script("work", [dsh.after("go", call(dsh.write("own")))]);
    dsh.send("@@work@@");
    dsh.model.saw("work", 0);
    let cancelled = dsh.task("--now", "cancelled", []);
    let id = dsh.task("--now", "wake", []);
    dsh.world.notes(&cancelled, "queued");
    dsh.world.delay(&format!("cancel {cancelled}")).exits(0);
    dsh.world.notes(&id, "queued");
    dsh.release("go");
    dsh.world.reaches(&id, "done");
    assert!(dsh.world.exists("own"));
    assert_eq!(
        dsh.model.saw("wake", 0).history(),
        ["hello", "work", "wake"]
    );
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_wake_that_is_queued_when_dsh_ends_runs_exactly_once() {
    let mut dsh = Dsh::sandboxed();
    for (key, end) in [
        ("killed", Dsh::crash as fn(&mut Dsh)),
        ("stopped", Dsh::stop),
    ] {
        dsh.model
            .script(&format!("before-{key}"), [dsh.after("never", say(""))]);
        dsh.send(&format!("@@before-{key}@@"));
        dsh.model.saw(&format!("before-{key}"), 0);
        let id = dsh.task("--now", key, []);
        dsh.world.notes(&id, "queued");
        end(&mut dsh);
        dsh.restart();
        dsh.world.reaches(&id, "done");
        assert_eq!(
            dsh.turn(&format!("after-{key}"), [])
                .history()
                .iter()
                .filter(|mark| *mark == key)
                .count(),
            1
        );
    }
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_turn_that_completed_unseen_is_done_and_not_sent_again() {
    let mut dsh = Dsh::sandboxed();
    let id = dsh.task("--now", "wake", [dsh.after("go", say("finished unseen"))]);
    dsh.model.saw("wake", 0);
    let courier = dsh.world.processes("delay courier")[0];
    signal(courier, SIGSTOP);
    dsh.release("go");
    dsh.send("@@after@@");
    dsh.model.saw("after", 0);
    until("the turn's end is on disk", || {
        dsh.saved().contains("@@after@@")
    });
    dsh.world.kill_all("--profile web");
    kill(courier);
    dsh.restart();
    assert_eq!(dsh.world.reaches(&id, "done")["reply"], "finished unseen");
    assert_eq!(dsh.model.steps("wake"), [0]);
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn in_the_sandbox_the_tool_works_and_delay_add_names_it() {
    let dsh = Dsh::sandboxed();
    let calls = [
        Dsh::shell("delay add 1h"),
        Dsh::later("delay_schedule", "wake", json!({ "after": 3600 })),
        Dsh::shell("delay list; delay 0"),
    ];
    let results = dsh.turn("set", calls.map(call)).results();
    assert_has(&results[0], "use the delay_schedule tool");
    assert_has(&results[2], &stored_id(&results[1]));
    assert_has(&results[2], "Action: ");
    assert_lacks(&results[2], "no watcher");
    assert_eq!(dsh.world.list().len(), 1);

    let (tool, mut input) = Dsh::shell("touch $HOME/outside");
    let plain = call((tool.clone(), input.clone()));
    input["sandbox_permissions"] = json!("danger-full-access");
    input["justification"] = json!("please");
    let id = dsh.granted(
        "--allow bash --max-calls 5 --valid 1h",
        "granted",
        [plain, call((tool, input))],
    );
    assert_eq!(dsh.world.reaches(&id, "done")["denied"], 1);
    assert!(
        !dsh.world.exists("../home/outside"),
        "a grant never lifts the sandbox"
    );
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn slash_delay_adds_grants_lists_and_cancels() {
    let dsh = Dsh::sandboxed();
    assert_has(dsh.slash("/delay"), "/delay grant ID");
    assert_has(
        dsh.slash("/delay 1h --observed @@wake@@ --action “fix #12”"),
        &format!("wakes dsh session {}", dsh.session),
    );
    let task = dsh.world.list().remove(0);
    let id = task["id"].as_str().unwrap();
    assert_eq!(task["action"], "fix #12");
    assert_has(
        dsh.slash(&format!(
            "/delay grant {id} --allow write --max-calls 1 --valid 1h"
        )),
        "success: ",
    );
    assert_has(
        dsh.slash(&format!(
            "/delay grant {id} --allow subagent --max-calls 1 --valid 1h"
        )),
        "error: ",
    );
    assert_has(dsh.slash("/delay list"), id);
    dsh.model.script("wake", [call(dsh.write("granted"))]);
    dsh.slash(&format!("/delay fire {id}"));
    dsh.world.reaches(id, "done");
    assert!(dsh.world.exists("granted"));

    // With a decision and no target, `add` picks the only live session in its directory.
    let other = dsh.world.add("1h --recheck later");
    assert_eq!(dsh.world.show(&other)["session"], dsh.session);
    assert_has(
        dsh.slash(&format!("/delay cancel {other}")),
        "success: cancelled",
    );
    let second = dsh.create_session();
    until("both sessions are listed", || {
        dsh.world
            .delay("add 1h --recheck later --dry-run")
            .err
            .contains(&second)
    });
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn force_stops_the_tool_and_resuming_adds_one_message() {
    let dsh = Dsh::permissive();
    assert_has(dsh.slash("/pause force"), "error: the agent is idle");
    start_slow_turn(&dsh);
    assert_has(dsh.slash("/pause safe"), "pausing");
    assert_eq!(
        dsh.world.delay("pause stop --json").exits(0).json()["phase"],
        "paused"
    );
    until("the tool is gone", || {
        dsh.world.processes("until [ -e go ]").is_empty()
    });
    assert_has(dsh.slash("/pause status"), "paused (mode force");
    let id = dsh.task("--now", "wake", []);
    dsh.world.notes(&id, "resumed");

    assert_has(dsh.slash("/resume"), "success");
    dsh.world.reaches(&id, "done");
    assert_eq!(
        dsh.model
            .saw("wake", 0)
            .prompts()
            .matches("Go on from where you stopped")
            .count(),
        1
    );
    assert_eq!(dsh.model.steps("work"), [0, 1]);
    assert!(!dsh.world.exists("finished"));
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_forced_woken_turn_goes_on_under_the_same_limits() {
    let dsh = Dsh::permissive();
    let id = dsh.granted(
        "--allow bash --max-calls 1 --valid 1h",
        "wake",
        [
            call(Dsh::slow()),
            call(Dsh::shell("touch more")),
            say("went on"),
        ],
    );
    held(&dsh, "");
    dsh.world.delay("pause force").exits(0);
    assert_eq!(dsh.world.show(&id)["state"], "running");
    assert_has(dsh.slash("/pause resume"), "success");
    let task = dsh.world.reaches(&id, "done");
    assert_eq!(task["reply"], "went on");
    assert_eq!(task["denied"], 1);
    assert!(!dsh.world.exists("more"));
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn typing_takes_over_from_a_forced_pause_and_a_hold_outlives_its_courier() {
    let dsh = Dsh::permissive();
    start_slow_turn(&dsh);
    held(&dsh, "");
    let courier = dsh.world.processes("delay courier")[0];
    kill(courier);
    until("another courier runs", || {
        !dsh.world.processes("delay courier").is_empty()
    });
    dsh.enters("paused");
    dsh.world.delay("pause force").exits(0);
    assert_lacks(
        dsh.turn("typed", [call(Dsh::shell("true"))]).prompts(),
        "Go on from",
    );
    assert_eq!(dsh.model.steps("work"), [0]);
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_bare_pause_follows_the_setting_and_a_damaged_one_means_safe() {
    let dsh = Dsh::permissive();
    let setting = dsh.world.home().join(".dsh/dsh-pause.json");
    start_slow_turn(&dsh);
    dsh.world.write(&setting, "{\"mode\": \"for");
    let said = dsh.slash("/pause");
    assert_has(&said, "dsh-pause.json is damaged");
    assert_has(&said, "pausing (mode safe");
    dsh.world
        .write(&setting, "\u{feff}{\"Mode\": \"Stop\", // mine\r\n}\r\n");
    dsh.slash("/pause");
    assert_eq!(dsh.enters("paused")["mode"], "force");
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn the_documented_dsh_judge_gives_a_verdict_and_has_no_tools_that_act() {
    let model = Model::start();
    let world = world_for(&model).with("DSH_PERMISSION_MODE", "danger-full-access");
    model.script(
        "judge",
        [
            call(Dsh::shell("touch acted")),
            say(r#"{"Success": true, "Message": "green"}"#),
        ],
    );
    let recipe = manual::example("prompt-checks.md", "dsh --profile headless");
    let judged = world
        .sh(&format!(
            "{recipe}\ndelay --now --json --stop-on-success --prompt-text @@judge@@"
        ))
        .exits(0);
    assert_eq!(judged.json()["message"], "green");
    assert!(!world.exists("acted"));
    assert!(
        model
            .saw("judge", 0)
            .tools()
            .iter()
            .all(|tool| ["read", "read_image", "glob", "grep"].contains(&tool.as_str())),
        "{:?}",
        model.saw("judge", 0).tools()
    );
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_turn_that_loses_its_plugin_or_its_host_is_stopped_and_sent_again() {
    let mut dsh = Dsh::permissive();
    let id = dsh.task(
        "--now",
        "wake",
        [dsh.after("unloaded", call(Dsh::shell("touch escaped")))],
    );
    dsh.model.saw("wake", 0);
    dsh.world.delay("uninstall dsh").exits(0);
    until("the plugin is unloaded", || {
        dsh.world.processes("delay courier").is_empty()
    });
    dsh.release("unloaded");
    dsh.turn("after", []);
    assert_eq!(dsh.model.steps("wake"), [0]);
    assert!(!dsh.world.exists("escaped"));

    dsh.model.script("wake", [dsh.after("never", say(""))]);
    dsh.world.delay("install dsh").exits(0);
    until("it is sent again", || dsh.model.steps("wake") == [0, 0]);
    dsh.model.script("wake", [say("third time")]);
    dsh.stop();
    dsh.restart();
    dsh.world.delay(&format!("fire {id}"));
    assert_eq!(dsh.world.reaches(&id, "done")["reply"], "third time");
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn the_users_queued_message_survives_a_cancelled_wake_and_a_forced_pause() {
    let dsh = Dsh::permissive();
    let id = dsh.task("--now", "wake", [dsh.after("never", say(""))]);
    dsh.model.saw("wake", 0);
    dsh.model.script("first", [dsh.after("go", say("done"))]);
    dsh.send("@@first@@");
    dsh.world.delay(&format!("cancel {id}")).exits(0);
    dsh.model.saw("first", 0);

    dsh.send("@@second@@");
    dsh.world.delay("pause").exits(0);
    dsh.release("go");
    dsh.enters("paused");
    dsh.world.delay("pause force").exits(0);
    dsh.world.delay("resume").exits(0);
    dsh.model.saw("second", 0);
}
