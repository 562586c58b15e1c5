//! What Claude Code's user sees and types: the status row, and `/delay` with no model call.

use serde_json::json;

use crate::support::{assert_has, claude::Open, model::call, rig::Rig, until};

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn slash_delay_manages_tasks_with_no_model_and_no_prompt() {
    let mut claude = Open::installed(&json!({ "permissions": { "defaultMode": "default" } }));
    let shows = |part: &str| claude.terminal().shows(&claude.world, part);
    let id = claude.task(
        "1h --action deploy",
        "wake",
        [call(Open::shell("touch granted"))],
    );
    shows("waiting: deploy at ");
    claude.type_line("/delay List");
    shows(&id);
    claude.type_line(&format!("/delay grant {id} --allow bash(touch *)"));
    until("it is granted", || {
        claude.world.show(&id)["grant"]["max_calls"] == 25
    });
    claude.type_line(&format!("/delay show {id}"));
    shows("25 calls");
    assert_eq!(claude.model.steps("hello"), [0]);

    claude.type_line(&format!("/delay fire {id}"));
    claude.world.reaches(&id, "done");
    assert!(claude.world.exists("granted"));
    claude.type_line("/delay 2h --recheck later");
    shows("waiting: later at ");
    claude.type_line("/delay cancel --all");
    until("the row is gone", || {
        !claude
            .terminal()
            .screen(&claude.world)
            .contains("waiting: later")
    });
    assert_eq!(claude.model.steps("wake"), [0, 1]);

    claude.exit();
    claude.session = "00000000-0000-4000-8000-000000000002".into();
    claude.open(&format!("--session-id {}", claude.session));
    claude.type_line("/delay help");
    claude
        .terminal()
        .shows(&claude.world, "go on after the usage limit");
    claude.type_line("/delay show nosuchid");
    assert_has(
        claude.terminal().shows(&claude.world, "no task"),
        "nosuchid",
    );
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_blocking_wait_asks_only_about_a_command_and_ends_with_its_turn() {
    let claude = Open::installed(&json!({ "permissions": { "defaultMode": "default" } }));
    let wait = |arguments: &str| call(Open::own("delay_wait", json!({ "arguments": arguments })));
    claude.model.script("slash", [wait("12s --action check")]);
    claude.type_line("/delay 12s --action @@slash@@");
    assert_eq!(claude.model.saw("slash", 1).results(), ["Action: check"]);
    claude.enters("idle");

    claude.world.exiting("1 1 0");
    claude.model.script(
        "poll",
        [
            wait("--every 1s --for 2h --json -- check"),
            wait("5h --action endless"),
        ],
    );
    claude.send("@@poll@@");
    assert_has(claude.answer("Yes", "poll"), "every 1s until");
    assert_has(&claude.model.saw("poll", 1).results()[0], r#""attempts":3"#);
    until("it waits", || {
        !claude.world.processes("--action endless").is_empty()
    });
    claude.interrupt();
    until("the wait has ended", || {
        claude.world.processes("--action endless").is_empty()
    });
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn cancelling_a_wake_kills_the_command_that_it_is_running() {
    let claude = Open::permissive();
    let id = claude.granted(
        "--allow bash",
        "wake",
        [call(Open::shell("echo $$ >pid; sleep 600"))],
    );
    let pid = claude.world.pid_in("pid");
    claude.world.delay(&format!("cancel {id}")).exits(0);
    until("the command has ended", || !crate::support::is_alive(pid));
    claude.assert_free();
}
