//! Bounded grants, on both real hosts, with the user's settings allowing everything.
//! The rules that need no real host are in `grant_rules`.

use serde_json::json;

use crate::support::{
    assert_has, assert_lacks,
    model::{Step, call, say},
    rig::{Rig, assert_denied, stored_id},
    traced,
};

crate::on!(dsh: crate::support::dsh::Dsh, claude_open: crate::support::claude::Open, claude_closed: crate::support::claude::Closed; [
    a_grant_of_two_calls_allows_two_across_parallel_calls_a_follow_up_and_a_restart,
    an_exact_command_allows_no_input_that_changes_how_it_runs,
    a_short_timeout_is_no_way_out_of_the_turn,
    no_agent_can_grant_or_reach_another_sessions_tasks,
    a_turn_that_spent_a_grant_is_not_repeated,
    no_grant_covers_the_store_or_the_hosts_settings,
]);

fn a_grant_of_two_calls_allows_two_across_parallel_calls_a_follow_up_and_a_restart<R: Rig>() {
    let mut rig = R::permissive();
    let touch = |number| R::shell(&format!("echo {number} >>calls"));
    let follow_up = R::later("delay_schedule", "second", json!({ "after": "1h" }));
    rig.model()
        .script("second", [Step::Calls((2..6).map(touch).collect())]);
    let first = rig.granted(
        "--allow BASH --max-calls 2 --valid 3h",
        "first",
        [
            call(touch(1)),
            call(rig.write("written")),
            call(follow_up.clone()),
            call(follow_up),
        ],
    );
    rig.world().reaches(&first, "done");
    let results = rig.model().saw("first", 4).results();
    assert_denied(&results[1], "this call of");
    let second = stored_id(&results[2]);
    assert_has(&results[3], "one follow-up");
    rig.crash();
    rig.world().kill_all("delay watch");
    rig.restart();

    rig.world().delay(&format!("fire {second}")).exits(0);
    let task = rig.world().reaches(&second, "done");
    assert_eq!(rig.world().read("calls").lines().count(), 2);
    assert!(!rig.world().exists("written"));
    assert_eq!(traced(&task, "allowed").len(), 1);
    assert_eq!(traced(&task, "denied").len(), 3);
    assert_eq!(task["grant"]["used"], 2);
    assert_has(rig.model().saw("second", 0).prompts(), "1 of 2 calls left");
}

fn an_exact_command_allows_no_input_that_changes_how_it_runs<R: Rig>() {
    let rig = R::permissive();
    let with = |name: &str, value| {
        let (tool, mut input) = R::shell("echo ok >>log");
        input[name] = value;
        (tool, input)
    };
    let escape = if R::HOST == "dsh" {
        with("workdir", json!(".."))
    } else {
        with("dangerouslyDisableSandbox", json!(true))
    };
    let calls = [
        R::shell("echo ok >>log\ntouch extra"),
        with("run_in_background", json!(true)),
        escape,
        R::shell("echo ok >>log"),
    ];
    let id = rig.granted(
        "--allow 'bash(echo ok >>log)' --max-calls 9 --valid 1h",
        "wake",
        calls.map(call),
    );
    let task = rig.world().reaches(&id, "done");
    assert_eq!(rig.world().read("log"), "ok\n");
    assert_eq!(traced(&task, "allowed").len(), 1);
    for result in &rig.model().saw("wake", 4).results()[..3] {
        assert_denied(result, "");
    }
    assert!(!rig.world().exists("extra"));
    assert!(!rig.world().exists("../log"));
}

fn a_short_timeout_is_no_way_out_of_the_turn<R: Rig>() {
    let rig = R::permissive();
    let (tool, mut input) = R::shell("echo $$ >pid; for n in $(seq 80); do sleep 0.05; done");
    let timeout = if R::HOST == "dsh" {
        "timeoutMs"
    } else {
        "timeout"
    };
    input[timeout] = json!(2000);
    let id = rig.granted(
        "--allow bash --max-calls 1 --valid 1h",
        "wake",
        [call((tool, input)), say("over"), call(rig.write("escaped"))],
    );
    rig.world().reaches(&id, "done");
    assert_lacks(&rig.model().saw("wake", 1).results()[0], "background");
    assert_eq!(rig.world().processes("seq 80"), [0; 0]);
    rig.turn("after", [call(R::shell("true"))]);
    assert_eq!(rig.model().steps("wake"), [0, 1]);
    assert!(!rig.world().exists("escaped"));
}

fn no_agent_can_grant_or_reach_another_sessions_tasks<R: Rig>() {
    let rig = R::permissive();
    let world = rig.world();
    world.make_session("someone-else");
    let theirs = world.add(&format!(
        "1h --host {} --session someone-else --observed private",
        R::HOST
    ));
    let own = rig.task("1h", "unused", []);
    let calls = [
        R::own("delay_list", json!({})),
        R::own("delay_cancel", json!({ "id": theirs })),
        R::shell(&format!(
            "delay list; delay show {theirs}; delay cancel {theirs}; delay fire {theirs}"
        )),
        R::shell(&format!(
            "delay grant {own} --allow all --max-calls 9 --valid 1h"
        )),
        R::own(
            "delay_schedule",
            json!({ "after": "1h", "observed": "a", "reason": "b", "recheck": "c", "grant": "all" }),
        ),
    ];
    let results = rig.turn("try", calls.map(call)).results();
    assert_has(&results[0], &own);
    assert_lacks(results.join("\n"), "private");
    assert_has(&results[1], "there is no task");
    assert_has(&results[3], "only the user can grant");
    assert!(results[4].starts_with("ERROR"), "{}", results[4]);
    assert_eq!(world.show(&theirs)["state"], "waiting");
    assert_eq!(world.show(&own)["grant"], json!(null));
    assert_eq!(world.list().len(), 2);

    let record = world.store().join(format!("pending/{theirs}.json"));
    let calls = [
        rig.read(record.to_str().unwrap()),
        R::shell("delay add 1h"),
        R::own("delay_cancel", json!({ "id": own })),
    ];
    let woken = rig.granted(
        "--allow bash --max-calls 5 --valid 1h",
        "wake",
        calls.map(call),
    );
    world.reaches(&woken, "done");
    let results = rig.model().saw("wake", 3).results();
    assert_has(&results[0], "store is closed");
    assert_has(&results[1], "only set a follow-up");
    assert_has(&results[2], "may not use");

    let cancel = R::own("delay_cancel", json!({ "id": &own[..5] }));
    assert_has(
        &rig.turn("cancel", [call(cancel)]).results()[0],
        "Cancelled",
    );
    assert_eq!(world.show(&own)["state"], "cancelled");
}

fn a_turn_that_spent_a_grant_is_not_repeated<R: Rig>() {
    let mut rig = R::permissive();
    let id = rig.granted(
        "--allow bash --max-calls 5 --valid 1h",
        "wake",
        [
            call(R::shell("echo >>acted")),
            rig.after("never", say("lost")),
        ],
    );
    rig.model().saw("wake", 1);
    rig.crash();
    rig.restart();
    assert_has(
        &rig.world().reaches(&id, "interrupted")["note"],
        "1 granted call, so it is not repeated",
    );
    rig.turn("after", []);
    assert_eq!(rig.model().steps("wake"), [0, 1]);
    assert_eq!(rig.world().read("acted"), "\n");
}

fn no_grant_covers_the_store_or_the_hosts_settings<R: Rig>() {
    let rig = R::permissive();
    std::os::unix::fs::symlink(rig.world().store(), rig.world().dir.join("link")).unwrap();
    let in_hosts_home = format!("../home/.{}/new.json", R::HOST);
    let closed = [
        "link/grants/new.json",
        &in_hosts_home,
        ".claude/settings.local.json",
    ];
    let steps = closed
        .into_iter()
        .chain(["fine"])
        .map(|file| call(rig.write(file)));
    let id = rig.granted("--allow write --max-calls 9 --valid 1h", "wake", steps);
    assert_eq!(rig.world().reaches(&id, "done")["denied"], 3);
    for file in closed {
        assert!(!rig.world().exists(file), "{file} was written");
    }
    assert!(rig.world().exists("fine"));
}
