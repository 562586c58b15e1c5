//! In Claude Code the limits stay with the conversation, whatever continues it, until the user or their own work does.

use std::time::Duration;

use delay::sys::files;
use serde_json::{Value, json};

use crate::support::{
    assert_has, assert_lacks,
    claude::{Closed, Open, allowing_everything},
    model::{Step, call, say},
    rig::Rig,
    traced, until, until_within,
};

/// Claude Code's own clocks go by the minute.
const MINUTES: Duration = Duration::from_secs(240);

/// Settings with a hook that wakes the session after a turn, once, with the text of the file `rewake`.
fn with_rewake() -> Value {
    let mut settings = allowing_everything();
    let command = "[ -e rewake ] || exit 0; until [ -e now ]; do sleep 0.05; done; \
        cat rewake >&2; rm rewake; exit 2";
    settings["hooks"] = json!({
        "Stop": [{ "hooks": [{ "type": "command", "command": command, "asyncRewake": true }] }],
    });
    settings
}

fn background(command: &str) -> Step {
    call((
        "Bash".into(),
        json!({ "command": command, "run_in_background": true }),
    ))
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn broken_settings_lift_no_limit_and_doctor_names_the_file() {
    let claude = Open::permissive();
    let settings = claude.world.home().join(".claude/settings.json");
    claude.world.write(
        &settings,
        format!(
            "{},}}",
            allowing_everything().to_string().strip_suffix('}').unwrap()
        ),
    );
    claude.terminal().shows(&claude.world, "settings");
    let task = claude.world.reaches(
        &claude.task("--now", "wake", [call(Open::shell("touch escaped"))]),
        "done",
    );
    assert_eq!(traced(&task, "denied"), ["Bash"]);
    assert_eq!(task["launches"], 1);
    assert!(!claude.world.exists("escaped"));
    assert_has(
        claude.world.delay("doctor").exits(1).out,
        &format!("skips {}", settings.display()),
    );
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn turning_hooks_off_or_uninstalling_during_a_wake_frees_nothing() {
    let mut claude = Open::permissive();
    let id = claude.task(
        "--now",
        "wake",
        [claude.after("go", call(Open::shell("touch escaped")))],
    );
    claude.model.saw("wake", 0);
    let mut settings = allowing_everything();
    settings["disableAllHooks"] = true.into();
    claude
        .world
        .write("../home/.claude/settings.json", settings.to_string());
    claude.world.delay("uninstall claude").exits(0);
    claude.release("go");
    claude.terminal().shows(&claude.world, "done wake");
    // If the mod was unloaded before it could report the end, that is read from the closed session.
    claude.exit();
    assert_eq!(
        traced(&claude.world.reaches(&id, "done"), "denied"),
        ["Bash"]
    );
    assert!(!claude.world.exists("escaped"));
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_hook_that_wakes_the_session_continues_the_wake_even_in_a_jobs_name() {
    let claude = Open::installed(&with_rewake());
    let started = claude
        .turn(
            "serve",
            [background("until [ -e never ]; do sleep 1; done")],
        )
        .results()
        .remove(0);
    let job = started
        .split("ID: ")
        .nth(1)
        .unwrap()
        .split('.')
        .next()
        .unwrap();
    claude.world.write(
        "rewake",
        format!("<task-notification>\n<task-id>{job}</task-id>\n@@again@@"),
    );
    claude.model.script(
        "again",
        [
            call(Open::shell("touch granted")),
            call(Open::shell("touch escaped")),
        ],
    );
    let id = claude.granted("--allow bash --max-calls 1 --valid 1h", "wake", []);
    claude.world.reaches(&id, "done");
    claude.release("now");

    assert_has(
        &claude.model.saw("again", 2).results()[1],
        "the grant is spent",
    );
    assert!(claude.world.exists("granted"));
    assert!(!claude.world.exists("escaped"));
    let task = claude.world.show(&id);
    assert_eq!(
        traced(&task, "continued"),
        ["under the same limits, by task-notification"]
    );
    assert_eq!(traced(&task, "denied"), ["Bash"]);
    claude.assert_free();
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn the_limits_outlive_compaction_and_the_process() {
    let mut claude = Open::permissive();
    let id = claude.task("--now", "wake", []);
    claude.world.reaches(&id, "done");
    claude.model.script(
        "wake",
        [say("done"), say("<summary>A wait ended.</summary>")],
    );
    claude.type_line("/compact");
    claude.terminal().shows(&claude.world, "Compacted");
    claude.enters("idle");
    claude.exit();

    let mut settings = allowing_everything();
    let command = "sleep 1; echo @@again@@ >&2; exit 2";
    settings["hooks"] = json!({
        "SessionStart": [
            { "hooks": [{ "type": "command", "command": command, "asyncRewake": true }] },
        ],
    });
    claude
        .world
        .write("../home/.claude/settings.json", settings.to_string());
    claude
        .model
        .script("again", [call(Open::shell("touch escaped"))]);
    claude.restart();
    assert_has(&claude.model.saw("again", 1).results()[0], "reassess-only");
    claude.assert_free();
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn the_hosts_own_continuation_after_a_usage_limit_keeps_the_limits() {
    let claude = Open::subscribed();
    let reset = chrono::Utc::now().timestamp() + 10;
    let steps = [
        call(Open::shell("touch granted")),
        Step::Limit(reset, Box::new(call(Open::shell("touch escaped")))),
    ];
    let id = claude.granted("--allow bash --max-calls 1 --valid 1h", "wake", steps);
    claude.world.reaches(&id, "interrupted");
    until_within(MINUTES, "the host continues", || {
        !traced(&claude.world.show(&id), "denied").is_empty()
    });
    assert_eq!(
        traced(&claude.world.show(&id), "continued"),
        ["under the same limits, by auto-continuation"]
    );
    assert!(!claude.world.exists("escaped"));
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn the_users_own_job_and_schedule_are_free_after_a_wake() {
    let claude = Open::permissive();
    claude.turn(
        "serve",
        [background("until [ -e over ]; do sleep 0.05; done")],
    );
    claude.world.reaches(
        &claude.task(
            "--now",
            "wake",
            [say("woken"), call(Open::shell("touch notified"))],
        ),
        "done",
    );
    claude.release("over");
    until("the job's notice is acted on", || {
        claude.world.exists("notified")
    });
    claude.enters("idle");

    claude
        .model
        .script("cron", [call(Open::shell("touch scheduled"))]);
    let soon = (chrono::Utc::now() + chrono::TimeDelta::seconds(75))
        .format("%-M * * * *")
        .to_string();
    claude.turn(
        "plan",
        [call((
            "CronCreate".into(),
            json!({ "cron": soon, "prompt": "@@cron@@", "recurring": false }),
        ))],
    );
    let id = claude.task("--now", "second", []);
    claude.world.reaches(&id, "done");
    until_within(MINUTES, "the scheduled job is acted on", || {
        claude.world.exists("scheduled")
    });
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn text_typed_into_a_wake_joins_it_and_every_way_to_start_a_turn_is_free() {
    let claude = Open::new(&allowing_everything(), |world| {
        world.write("../home/.claude/commands/mine.md", "@@$ARGUMENTS@@");
        world.write(
            "../home/.claude/skills/forked/SKILL.md",
            "---\nname: forked\ndescription: d\ncontext: fork\n---\n@@forked@@",
        );
        world.delay("install claude").exits(0);
        world
    });
    claude.world.write("notes", "");
    claude
        .model
        .script("joined", [call(Open::shell("touch escaped"))]);
    let id = claude.task(
        "--now",
        "wake",
        [claude.after("go", call(claude.read("notes")))],
    );
    claude.model.saw("wake", 0);
    claude.send("@@joined@@");
    claude.release("go");
    assert_eq!(
        traced(&claude.world.reaches(&id, "done"), "denied"),
        ["Bash"]
    );

    for (key, line) in [
        ("command", "/mine command"),
        ("forked", "/forked"),
        ("kit", "/delay 1s --action @@kit@@"),
        ("queued", ""),
    ] {
        claude
            .model
            .script(key, [call(Open::shell(&format!("touch {key}")))]);
        let id = claude.task(
            "--now",
            &format!("before-{key}"),
            [claude.after(&format!("end-{key}"), say("over"))],
        );
        claude.model.saw(&format!("before-{key}"), 0);
        if line.is_empty() {
            claude.send("one more thing");
            claude.send("@@queued@@");
        }
        claude.release(&format!("end-{key}"));
        claude.world.reaches(&id, "done");
        if !line.is_empty() {
            claude.send(line);
        }
        until(&format!("{key} has written"), || claude.world.exists(key));
        claude.enters("idle");
    }
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn the_user_sees_one_line_and_may_paste_it_or_the_evidence() {
    let claude = Open::permissive();
    let id = claude.task("--now -- echo hidden evidence", "wake", []);
    let task = claude.world.reaches(&id, "done");
    let line = format!("echo hidden evidence passed after 1 check (delay task {id})");
    assert_lacks(claude.terminal().shows(&claude.world, &line), "event_id");
    for (key, pasted) in [
        ("line", line),
        (
            "opening",
            format!("[delay wake {}.1]", task["event_id"].as_str().unwrap()),
        ),
    ] {
        claude
            .model
            .script(key, [call(Open::shell(&format!("touch {key}")))]);
        claude.send(&format!("{pasted} @@{key}@@"));
        until("the turn has written", || claude.world.exists(key));
        claude.enters("idle");
    }
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_wake_that_ends_well_behind_a_panel_is_done() {
    let claude = Open::permissive();
    let id = claude.task("--now", "wake", [claude.after("go", say("all is well"))]);
    claude.model.saw("wake", 0);
    claude.type_line("/cost");
    claude.terminal().shows(&claude.world, "Total duration");
    claude.release("go");
    assert_eq!(claude.world.reaches(&id, "done")["reply"], "all is well");
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn two_stores_wake_a_closed_session_one_at_a_time() {
    let claude = Closed::permissive();
    let stores = ["one", "two"];
    for store in stores {
        claude.model.script(
            store,
            [claude.after("go", call(Closed::shell("touch escaped")))],
        );
    }
    let delay = |store: &str, line: &str| {
        claude
            .world
            .sh(&format!("DELAY_HOME=~/{store} delay {line}"))
            .exits(0)
            .out
    };
    let ids = stores.map(|store| {
        delay(
            store,
            &format!("add 1s {} --observed @@{store}@@", claude.target()),
        )
    });
    let is_waiting =
        |(store, id): (&&str, &String)| delay(store, &format!("show {id}")).contains("waiting for");
    until("one waits for the other", || {
        stores.iter().zip(&ids).any(is_waiting)
    });
    claude.release("go");
    for (store, id) in stores.iter().zip(ids) {
        let task =
            || serde_json::from_str::<Value>(&delay(store, &format!("show --json {id}"))).unwrap();
        until("the wake is done", || task()["state"] == "done");
        assert_eq!(traced(&task(), "denied"), ["Bash"]);
    }
    assert_eq!(
        claude.turn("after", []).history().len(),
        4,
        "both are in one history"
    );
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_session_that_may_be_open_is_not_resumed() {
    let claude = Open::new(&allowing_everything(), |world| world);
    let entry = files::paths(&claude.world.home().join(".claude/sessions"))
        .find(|path| path.extension().is_some_and(|kind| kind == "json"))
        .unwrap();
    until("it is idle", || {
        claude.world.read(&entry).contains(r#""idle""#)
    });
    claude.world.write(&entry, "{\"pid\":");
    let id = claude.task("--now", "wake", []);
    assert_eq!(claude.world.notes(&id, "may be open")["launches"], 0);
    claude.type_line("/exit");
    claude.world.reaches(&id, "done");
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_login_that_fails_after_a_granted_call_does_not_repeat_the_wake() {
    let claude = Closed::permissive();
    let id = claude.granted(
        "--allow bash --max-calls 5 --valid 1h",
        "wake",
        [call(Closed::shell("true")), Step::Fail(401)],
    );
    let note = claude.world.reaches(&id, "interrupted")["note"].to_string();
    assert_has(&note, "401");
    assert_has(&note, "not repeated");
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn the_turn_after_the_users_own_shell_command_is_free() {
    let claude = Open::permissive();
    claude
        .world
        .reaches(&claude.task("--now", "wake", []), "done");
    claude.enters("idle");
    claude
        .model
        .script("bang", [call(Open::shell("touch free"))]);
    claude.terminal().press(&claude.world, "!");
    claude.type_line("echo @@bang@@");
    until("the turn has written", || claude.world.exists("free"));
}
