//! DSH's real page in Chromium: the pause button, its setting, the message queue, and the approval of `delay_poll`.
//!
//! Screenshots are left in `target/tmp/screenshots`.

use serde_json::json;

use crate::support::{
    World, assert_has,
    dsh::{Dsh, allowing_everything, http},
    model::{call, say},
    repository,
    rig::Rig,
    until,
};

pub fn with_page() -> Dsh {
    with_page_and(allowing_everything)
}

pub fn with_page_and(prepare: fn(World) -> World) -> Dsh {
    let preload = format!(
        "--require={}",
        repository()
            .join("tests/fixtures/find_picker.cjs")
            .display()
    );
    let dsh = Dsh::new(|world| prepare(world).with("NODE_OPTIONS", &preload));
    dsh.model
        .script("work", [call(Dsh::slow()), say("finished")]);
    dsh
}

#[track_caller]
pub fn browse(dsh: &Dsh, scenario: &str) {
    let mut node = dsh.world.command(which::which("node").unwrap());
    node.env_remove("NODE_OPTIONS")
        .env("CHROMIUM", which::which("chromium").unwrap());
    node.env(
        "SCREENSHOTS",
        concat!(env!("CARGO_TARGET_TMPDIR"), "/screenshots"),
    );
    dsh.world
        .spawn(
            node.arg(repository().join("tests/fixtures/page.mjs"))
                .args([&dsh.url, &dsh.session, scenario]),
        )
        .finish()
        .exits(0);
}

#[test]
#[ignore = "needs a real host and Chromium: run scripts/test"]
fn the_button_pauses_and_resumes_and_has_its_four_looks() {
    let dsh = with_page();
    browse(&dsh, "looks");
    assert_eq!(dsh.model.steps("work"), [0, 1]);
    assert_eq!(dsh.world.read("finished"), "\n");
    browse(&dsh, "hidden");
}

#[test]
#[ignore = "needs a real host and Chromium: run scripts/test"]
fn the_setting_survives_a_restart_and_the_keyboard_follows_it() {
    let mut dsh = with_page();
    dsh.world.write("../home/.dsh/dsh-pause.json", "{");
    browse(&dsh, "choose");
    dsh.stop();
    dsh.restart();
    browse(&dsh, "force");
    assert_has(
        dsh.model.saw("work", 1).prompts(),
        "Go on from where you stopped",
    );
    assert_has(
        dsh.model.saw("deploy", 0).prompts(),
        "Go on from where you stopped",
    );
    assert!(!dsh.world.exists("finished"));
}

#[test]
#[ignore = "needs a real host and Chromium: run scripts/test"]
fn the_button_follows_the_agent_over_a_slow_connection() {
    let dsh = with_page();
    browse(&dsh, "slow");
    assert_eq!(dsh.model.steps("work"), [0, 1]);
}

#[test]
#[ignore = "needs a real host and Chromium: run scripts/test"]
fn a_failed_request_is_shown_and_the_button_keeps_its_state() {
    let dsh = with_page();
    browse(&dsh, "failing");
    dsh.enters("paused");
}

#[test]
#[ignore = "needs a real host and Chromium: run scripts/test"]
fn a_double_click_is_one_action() {
    browse(&with_page(), "doubled");
}

#[test]
#[ignore = "needs a real host and Chromium: run scripts/test"]
fn the_button_works_in_a_subagents_view() {
    let dsh = with_page();
    dsh.model
        .script("parent", [call(Dsh::subagent("@@work@@"))]);
    browse(&dsh, "subagent");
    assert_eq!(dsh.model.steps("work"), [0, 1]);
}

#[test]
#[ignore = "needs a real host and Chromium: run scripts/test"]
fn a_correction_typed_into_the_paused_page_is_in_the_next_request() {
    let dsh = with_page();
    browse(&dsh, "corrected");
    assert_eq!(dsh.model.steps("work"), [0]);
}

#[test]
#[ignore = "needs a real host and Chromium: run scripts/test"]
fn messages_sent_as_a_pause_lands_are_kept_when_the_turn_is_stopped() {
    let dsh = with_page();
    browse(&dsh, "stopped");
    assert_eq!(
        dsh.model.saw("after", 0).history(),
        ["hello", "work", "steered", "queued", "after"]
    );
}

#[test]
#[ignore = "needs a real host and Chromium: run scripts/test"]
fn steering_a_queue_with_a_wake_in_it_keeps_the_message_and_the_wake_reads_as_one_line() {
    let dsh = with_page();
    dsh.model.script("typed", [call(dsh.write("own"))]);
    dsh.model.script("wake", [call(dsh.write("woken"))]);
    browse(&dsh, "steered");
    let id = dsh.world.list()[0]["id"].as_str().unwrap().to_owned();
    assert_eq!(dsh.world.reaches(&id, "done")["launches"], 1);
    assert_eq!(
        dsh.model.steps("work"),
        [0],
        "the message joined the running turn"
    );
    assert_eq!(
        dsh.model.saw("wake", 1).history(),
        ["hello", "work", "typed", "wake"]
    );
    assert!(dsh.world.exists("own"));
    assert!(!dsh.world.exists("woken"));
}

#[test]
#[ignore = "needs a real host and Chromium: run scripts/test"]
fn deleting_a_queued_wake_cancels_its_task() {
    let dsh = with_page();
    browse(&dsh, "deleted");
    let id = dsh.world.list()[0]["id"].as_str().unwrap().to_owned();
    dsh.world.reaches(&id, "cancelled");
    assert_eq!(dsh.turn("after", []).history(), ["hello", "work", "after"]);
}

#[test]
#[ignore = "needs a real host and Chromium: run scripts/test"]
fn a_poll_whose_page_is_closed_unanswered_stores_nothing() {
    let dsh = with_page_and(|world| world);
    dsh.model.script(
        "asked",
        [call(Dsh::later(
            "delay_poll",
            "wake",
            json!({ "command": ["true"], "after": "1s" }),
        ))],
    );
    browse(&dsh, "abandoned");
    assert_has(
        &dsh.model.saw("asked", 1).results()[0],
        "nobody could be asked, so nothing was stored",
    );
    assert!(dsh.world.list().is_empty());
}

#[test]
#[ignore = "needs a real host and Chromium: run scripts/test"]
fn a_declined_poll_stores_nothing_and_an_approved_one_runs() {
    let dsh = with_page_and(|world| world);
    for key in ["declined", "approved"] {
        dsh.model.script(
            key,
            [call(Dsh::later(
                "delay_poll",
                "wake",
                json!({ "command": ["touch", key], "after": "1s" }),
            ))],
        );
    }
    browse(&dsh, "approve");
    until("the approved command has run", || {
        dsh.world.exists("approved")
    });
    assert_has(
        &dsh.model.saw("declined", 1).results()[0],
        "nothing was stored",
    );
    assert_eq!(dsh.world.list().len(), 1);
    assert!(!dsh.world.exists("declined"));
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn the_routes_refuse_a_request_with_no_cookie_or_from_another_origin() {
    let dsh = Dsh::sandboxed();
    for (method, route, allowed) in [
        ("GET", "state", 200),
        ("POST", "pause", 400),
        ("POST", "resume", 400),
        ("POST", "setting", 200),
        ("GET", "waits", 200),
        ("POST", "cancel", 503),
        ("POST", "news", 400),
    ] {
        let status = |cookie: &str, origin: &str| {
            let address = format!(
                "{}/api/delay/{route}?session={}&mode=safe",
                dsh.origin(),
                dsh.session
            );
            let request = ureq::http::Request::builder()
                .method(method)
                .uri(address)
                .header("cookie", cookie)
                .header("origin", origin);
            http()
                .run(request.body(()).unwrap())
                .unwrap()
                .status()
                .as_u16()
        };
        assert_eq!(status("", dsh.origin()), 401);
        assert_eq!(status(&dsh.cookie, "http://elsewhere.test"), 403);
        assert_eq!(status(&dsh.cookie, dsh.origin()), allowed);
    }
}

#[test]
#[ignore = "needs a real host and Chromium: run scripts/test"]
fn a_chip_shows_and_cancels_a_wait_and_slash_delay_answers_in_the_pages_zone() {
    let dsh = with_page();
    let id = dsh.world.add(&format!(
        "{} --until '2:30pm tomorrow' --action '<b>deploy</b>'",
        dsh.target()
    ));
    let next = dsh.task("3d", "unused", []);
    browse(&dsh, "chip");
    assert_eq!(dsh.world.show(&next)["state"], "waiting");
    assert_eq!(dsh.world.show(&id)["state"], "cancelled");
    browse(&dsh, "empty");
    assert_eq!(dsh.model.steps("hello"), [0]);
}
