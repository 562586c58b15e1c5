//! Bounded grants, on both real hosts, with the user's settings allowing everything.

use serde_json::json;

use crate::support::{
    assert_has, assert_lacks,
    model::{Step, call, say},
    rig::{Rig, stored_id},
    traced, until,
};

crate::on!(dsh: crate::support::dsh::Dsh, claude_open: crate::support::claude::Open, claude_closed: crate::support::claude::Closed; [
    a_grant_of_two_calls_allows_two_across_parallel_calls_a_follow_up_and_a_restart,
    an_exact_command_allows_nothing_else,
    revoking_and_expiry_take_effect_mid_turn,
    a_short_timeout_is_no_way_out_of_the_turn,
    no_agent_can_grant_or_reach_another_sessions_tasks,
    a_turn_that_spent_a_grant_is_not_repeated,
    no_grant_covers_the_store_or_the_hosts_settings,
    no_grant_covers_settings_that_are_kept_among_dotfiles,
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
        [call(touch(1)), call(rig.write("written")), call(follow_up)],
    );
    rig.world().reaches(&first, "done");
    let second = stored_id(&rig.model().saw("first", 3).results()[2]);
    rig.crash();
    rig.world().kill_all("delay watch");
    rig.restart();

    rig.world().delay(&format!("fire {second}")).exits(0);
    let task = rig.world().reaches(&second, "done");
    assert_eq!(rig.world().read("calls").lines().count(), 2);
    assert!(!rig.world().exists("written"));
    assert_eq!(
        (
            traced(&task, "allowed").len(),
            traced(&task, "denied").len(),
            &task["grant"]["used"]
        ),
        (1, 3, &json!(2))
    );
    assert_has(rig.model().saw("second", 0).prompts(), "1 of 2 calls left");
}

fn an_exact_command_allows_nothing_else<R: Rig>() {
    let rig = R::permissive();
    let with = |name: &str, value| {
        let (tool, mut input) = R::shell("echo ok >>log");
        input[name] = value;
        (tool, input)
    };
    let appended = [
        "echo ok >>log; touch extra",
        "echo ok >>log\ntouch extra",
        "echo ok >>log2",
        "echo ok",
    ]
    .map(R::shell);
    let escape = if R::HOST == "dsh" {
        with("workdir", json!(".."))
    } else {
        with("dangerouslyDisableSandbox", json!(true))
    };
    let calls = appended.into_iter().chain([
        with("run_in_background", json!(true)),
        escape,
        R::shell("echo ok >>log"),
    ]);
    let id = rig.granted(
        "--allow 'bash(echo ok >>log)' --max-calls 9 --valid 1h",
        "wake",
        calls.map(call),
    );
    let task = rig.world().reaches(&id, "done");
    assert_eq!(
        (
            rig.world().read("log").as_str(),
            traced(&task, "allowed").len()
        ),
        ("ok\n", 1)
    );
    assert!(
        rig.model().saw("wake", 7).results()[..6]
            .iter()
            .all(|result| result.starts_with("ERROR"))
    );
    assert!(
        !["extra", "log2", "../log"]
            .iter()
            .any(|file| rig.world().exists(file))
    );
}

fn revoking_and_expiry_take_effect_mid_turn<R: Rig>() {
    let rig = R::permissive();
    let (world, touch) = (rig.world(), |name: &str| {
        call(R::shell(&format!("touch {name}")))
    });
    let steps = [
        touch("one"),
        rig.after("revoked", touch("two")),
        rig.after("regranted", touch("three")),
        rig.after("expired", touch("four")),
    ];
    let id = rig.granted("--allow all --max-calls 9 --valid 1h", "wake", steps);
    let grant = |flags: &str| world.delay(&format!("grant {id} {flags}")).exits(0);
    rig.model().saw("wake", 1);
    grant("--revoke");
    rig.release("revoked");
    rig.model().saw("wake", 2);
    grant("--allow bash --max-calls 9 --valid 1h");
    rig.release("regranted");
    rig.model().saw("wake", 3);
    grant("--allow bash --max-calls 9 --valid 200ms");
    until("the grant has expired", || {
        world
            .delay(&format!("show {id}"))
            .out
            .lines()
            .any(|line| line.contains("reading, and") && line.contains("(expired)"))
    });
    rig.release("expired");

    world.reaches(&id, "done");
    assert_eq!(
        ["one", "two", "three", "four"].map(|file| world.exists(file)),
        [true, false, true, false]
    );
    let results = rig.model().saw("wake", 4).results();
    assert_has(&results[1], "revoked");
    assert_has(&results[3], "expired");
}

fn a_short_timeout_is_no_way_out_of_the_turn<R: Rig>() {
    let rig = R::permissive();
    let (tool, mut input) = R::shell("echo $$ >pid; for n in $(seq 80); do sleep 0.05; done");
    input[if R::HOST == "dsh" {
        "timeoutMs"
    } else {
        "timeout"
    }] = json!(2000);
    let id = rig.granted(
        "--allow bash --max-calls 1 --valid 1h",
        "wake",
        [call((tool, input)), say("over"), call(rig.write("escaped"))],
    );
    rig.world().reaches(&id, "done");
    assert_lacks(&rig.model().saw("wake", 1).results()[0], "background");
    assert_eq!(rig.world().processes("seq 80"), [0; 0]);
    rig.turn("after", [call(R::shell("true"))]);
    assert_eq!(
        (rig.model().steps("wake"), rig.world().exists("escaped")),
        (vec![0, 1], false)
    );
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
            json!({ "after": "1h", "observed": "a", "reason": "b", "recheck": "c", "allow": "all" }),
        ),
    ];
    let results = rig.turn("try", calls.map(call)).results();
    assert_has(&results[0], &own);
    assert_lacks(results.join("\n"), "private");
    assert_has(&results[1], "there is no task");
    assert_has(&results[3], "only the user can grant");
    assert!(results[4].starts_with("ERROR"), "{}", results[4]);
    assert_eq!(
        (
            &world.show(&theirs)["state"],
            &world.show(&own)["grant"],
            world.list().len()
        ),
        (&json!("waiting"), &json!(null), 2)
    );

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

    assert_has(
        &rig.turn(
            "cancel",
            [call(R::own("delay_cancel", json!({ "id": &own[..5] })))],
        )
        .results()[0],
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
    assert_eq!(
        (rig.model().steps("wake"), rig.world().read("acted")),
        (vec![0, 1], "\n".into())
    );
}

fn no_grant_covers_the_store_or_the_hosts_settings<R: Rig>() {
    let rig = R::permissive();
    std::os::unix::fs::symlink(rig.world().store(), rig.world().dir.join("link")).unwrap();
    let files = [
        "link/grants/new.json".into(),
        format!("../home/.{}/new.json", R::HOST),
        ".claude/settings.local.json".into(),
        "fine".into(),
    ];
    let id = rig.granted(
        "--allow write --max-calls 9 --valid 1h",
        "wake",
        files.iter().map(|file| call(rig.write(file))),
    );
    assert_eq!(rig.world().reaches(&id, "done")["denied"], 3);
    assert_eq!(
        files.map(|file| rig.world().exists(file)),
        [false, false, false, true]
    );
}

fn no_grant_covers_settings_that_are_kept_among_dotfiles<R: Rig>() {
    let rig = R::permissive();
    let keep =
        "mkdir -p ~/.claude ~/.dsh dotfiles; for file in .claude/settings.json .claude.json .dsh/dsh-pause.json; do
        [ -e ~/$file ] || echo {} >~/$file; mv ~/$file dotfiles; ln -s $PWD/dotfiles/${file##*/} ~/$file; done";
    rig.world().sh(keep).exits(0);
    let files = [
        "dotfiles/settings.json",
        "../home/.claude/settings.json",
        "dotfiles/.claude.json",
        "../home/.claude.json",
        "dotfiles/dsh-pause.json",
        ".claude/scheduled_tasks.json",
        "dotfiles/vimrc",
    ];
    // A host refuses by itself to write a file that was not read first.
    let steps = files
        .iter()
        .flat_map(|file| [call(rig.read(file)), call(rig.write(file))]);
    let id = rig.granted("--allow write --max-calls 9 --valid 1h", "wake", steps);
    let denied = traced(&rig.world().reaches(&id, "done"), "denied");
    assert_eq!(
        denied
            .iter()
            .filter(|tool| tool.eq_ignore_ascii_case("write"))
            .count(),
        6,
        "{denied:?}"
    );
    assert_eq!(
        files.map(|file| rig.world().read(file) == "written"),
        [false, false, false, false, false, false, true]
    );
}
