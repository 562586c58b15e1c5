//! Pausing and resuming a running agent from a terminal, on both real hosts.
//! The rules that need no real host are in `pause_rules`.

use serde_json::json;

use crate::support::{
    assert_has,
    model::{call, say},
    rig::Rig,
    until,
};

crate::on!(dsh: crate::support::dsh::Dsh, claude: crate::support::claude::Open; [
    a_safe_pause_lets_the_tool_finish_and_the_same_turn_goes_on,
    a_subagent_is_held_with_its_parent,
    a_turn_that_ends_first_reaches_no_pause_point,
    stopping_a_held_turn_releases_it,
    a_host_that_dies_paused_leaves_no_hold,
    a_paused_woken_turn_keeps_its_limits,
]);

/// Pauses during a slow tool call, and lets that finish.
pub fn held(rig: &impl Rig, flags: &str) {
    until("the tool runs", || rig.world().exists("started"));
    assert_has(
        rig.world().delay(&format!("pause {flags}")).exits(0).out,
        "pausing",
    );
    rig.release("go");
    rig.enters("paused");
}

pub fn start_slow_turn<R: Rig>(rig: &R) {
    rig.model()
        .script("work", [call(R::slow()), say("finished")]);
    rig.send("@@work@@");
    until("the tool runs", || rig.world().exists("started"));
}

fn a_safe_pause_lets_the_tool_finish_and_the_same_turn_goes_on<R: Rig>() {
    let rig = R::permissive();
    rig.enters("idle");
    start_slow_turn(&rig);
    held(&rig, "WAIT");
    assert_eq!(rig.world().read("finished"), "\n");
    assert_eq!(rig.model().steps("work"), [0]);
    assert_has(
        rig.world().delay("pause status").out,
        "paused (mode safe, default mode safe)",
    );

    rig.world().delay("resume").exits(0);
    let before = rig.model().saw("work", 0);
    let after = rig.model().saw("work", 1);
    rig.enters("idle");
    let said_by_users = |request: &crate::support::model::Request| {
        request.body["messages"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|message| message["role"] == "user")
            .count()
    };
    assert_eq!(
        said_by_users(&after),
        said_by_users(&before) + 1,
        "only the tool's result was added"
    );
    assert!(!after.prompts().contains("paused"));
    assert_eq!(rig.world().read("started"), "\n");
    assert_eq!(rig.model().steps("work"), [0, 1]);
}

fn a_subagent_is_held_with_its_parent<R: Rig>() {
    let rig = R::permissive();
    rig.model().script("child", [call(R::slow())]);
    rig.model()
        .script("parent", [call(R::subagent("@@child@@"))]);
    rig.send("@@parent@@");
    held(&rig, "--all");
    until("the child's tool has finished", || {
        rig.world().exists("finished")
    });
    rig.enters("paused");
    assert_eq!(rig.model().steps("child"), [0]);
    rig.world().delay("resume --all").exits(0);
    rig.model().saw("child", 1);
}

fn a_turn_that_ends_first_reaches_no_pause_point<R: Rig>() {
    let rig = R::permissive();
    rig.model()
        .script("work", [rig.after("go", say("the last step"))]);
    rig.send("@@work@@");
    rig.model().saw("work", 0);
    let waiting = rig.world().start("pause --wait");
    rig.enters("pausing");
    rig.release("go");
    assert_has(waiting.finish().exits(1).out, "no pause point was reached");
    assert_eq!(rig.enters("idle")["missed"], true);
    rig.turn("after", [call(R::shell("true"))]);
}

fn stopping_a_held_turn_releases_it<R: Rig>() {
    let rig = R::permissive();
    start_slow_turn(&rig);
    held(&rig, "");
    rig.interrupt();
    rig.enters("idle");
    rig.turn("after", [call(R::shell("true"))]);
    assert_eq!(rig.model().steps("work"), [0]);
}

fn a_host_that_dies_paused_leaves_no_hold<R: Rig>() {
    let mut rig = R::permissive();
    start_slow_turn(&rig);
    held(&rig, "");
    rig.crash();
    rig.restart();
    rig.turn("after", [call(R::shell("true"))]);
    assert_eq!(rig.enters("idle")["mode"], json!(null));
}

fn a_paused_woken_turn_keeps_its_limits<R: Rig>() {
    let rig = R::permissive();
    let id = rig.granted(
        "--allow bash --max-calls 1 --valid 1h",
        "wake",
        [call(R::slow()), call(R::shell("touch more"))],
    );
    held(&rig, "");
    rig.world().delay("resume").exits(0);
    assert_eq!(rig.world().reaches(&id, "done")["denied"], 1);
    assert!(!rig.world().exists("more"));
}
