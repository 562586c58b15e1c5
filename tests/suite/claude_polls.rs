//! `delay_poll` asks, unless Claude Code itself says that this very command would run unasked and unconfined.

use std::fs;

use serde_json::{Value, json};

use crate::support::{
    assert_has, assert_lacks,
    claude::{Closed, Open, allowing_everything},
    model::{Call, call},
    rig::{Rig, stored_id},
    until,
};

fn poll(command: &[&str]) -> Call {
    Open::later(
        "delay_poll",
        "wake",
        json!({ "command": command, "every": "10m", "for": "1h" }),
    )
}

fn with(name: &str, value: Value) -> Value {
    let mut settings = allowing_everything();
    settings[name] = value;
    settings
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn one_question_names_the_command_and_its_rhythm_and_enter_declines() {
    let claude = Open::installed(&json!({ "permissions": { "defaultMode": "default" } }));
    let ask = |key: &str| {
        claude.model.script(key, [call(poll(&["touch", key]))]);
        claude.send(&format!("@@{key}@@"));
        let screen = claude
            .terminal()
            .shows(&claude.world, "always allow this check");
        assert_has(&screen, "every 10m until ");
        assert_has(&screen, &format!("touch {key}"));
    };
    ask("declined");
    until("the answer is taken", || {
        claude.terminal().press(&claude.world, "Enter");
        claude.model.steps("declined").contains(&1)
    });
    assert_has(
        &claude.model.saw("declined", 1).results()[0],
        "nothing was stored",
    );
    claude.enters("idle");
    assert_eq!(claude.world.list().len(), 0);

    ask("approved");
    claude.answer("Yes", "approved");
    stored_id(&claude.model.saw("approved", 1).results()[0]);
    assert!(
        !claude.world.exists("approved"),
        "it runs only when it is due"
    );
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn only_the_very_command_that_the_host_would_run_goes_unasked() {
    let claude = Closed::installed(
        &json!({ "permissions": { "defaultMode": "default", "allow": ["Bash(touch allowed)"] } }),
    );
    let results = claude
        .turn(
            "set",
            [poll(&["touch", "allowed"]), poll(&["touch", "other"])].map(call),
        )
        .results();
    stored_id(&results[0]);
    assert_has(&results[1], "nobody could be asked, so nothing was stored");
    assert_eq!(claude.world.list().len(), 1);
    assert!(
        !claude.world.exists("allowed"),
        "asking the host runs nothing"
    );

    let judged =
        json!({ "arguments": "--now --prompt-text ready --judge 'touch judged' -- touch allowed" });
    assert_has(
        &claude
            .turn("judged", [call(Closed::own("delay_wait", judged))])
            .results()[0],
        "nobody could be asked",
    );
    assert!(
        !claude.world.exists("judged"),
        "a rule for the command does not cover its judge"
    );
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_rule_sandbox_or_hook_counts_wherever_the_host_has_it_from() {
    let mut claude = Closed::permissive();
    claude.world.sh("git init -q . && mkdir sub").exits(0);
    let root = claude.world.dir.clone();
    claude.world.dir = root.join("sub");
    let answer = json!({
        "hookSpecificOutput": { "hookEventName": "PreToolUse", "permissionDecision": "ask" },
    });
    let ask = format!("grep -q polled && echo '{answer}'; true");
    let hooks = json!({
        "PreToolUse": [{ "matcher": "Bash", "hooks": [{ "type": "command", "command": ask }] }],
    });
    let plugin = claude.world.home().join(".claude/skills/guard");
    claude.world.write(
        plugin.join(".claude-plugin/plugin.json"),
        r#"{"name": "guard"}"#,
    );
    let local = root.join(".claude/settings.local.json");
    let cases = [
        (
            &local,
            json!({ "permissions": { "deny": ["Bash(touch *)"] } }),
        ),
        (
            &local,
            json!({ "sandbox": { "enabled": true, "enableWeakerNestedSandbox": true } }),
        ),
        (&plugin.join("hooks/hooks.json"), json!({ "hooks": hooks })),
    ];
    for (number, (file, content)) in cases.into_iter().enumerate() {
        claude.world.write(file, content.to_string());
        let result = claude
            .turn(&format!("set{number}"), [call(poll(&["touch", "polled"]))])
            .results()
            .remove(0);
        assert_has(result, "nothing was stored");
        fs::remove_file(file).unwrap();
    }
    stored_id(
        &claude
            .turn("free", [call(poll(&["touch", "polled"]))])
            .results()[0],
    );
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn an_unattended_run_can_approve_checks_beforehand() {
    let mut claude = Closed::installed(&with("permissions", json!({ "defaultMode": "default" })));
    claude
        .world
        .env
        .insert("DELAY_APPROVE".into(), "yes".into());
    assert_has(
        &claude
            .turn("wrong", [call(poll(&["touch", "polled"]))])
            .results()[0],
        "its only value is checks",
    );
    claude
        .world
        .env
        .insert("DELAY_APPROVE".into(), "Checks".into());
    stored_id(
        &claude
            .turn("right", [call(poll(&["touch", "polled"]))])
            .results()[0],
    );
}

fn asking_for_more(check: &str) -> Call {
    let input = json!({ "command": ["touch", check], "after": "1h", "allow": ["bash(git push *)"], "max_calls": 3 });
    Open::later("delay_poll", "wake", input)
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn the_wait_alone_has_no_grant_and_always_remembers_only_the_check() {
    let claude = Open::installed(&json!({ "permissions": { "defaultMode": "default" } }));
    let set = |key: &str, label: &str| {
        claude.enters("idle");
        claude.model.script(key, [call(asking_for_more("polled"))]);
        claude.send(&format!("@@{key}@@"));
        let dialog = claude.answer(label, key);
        (
            dialog,
            claude
                .world
                .show(&stored_id(&claude.model.saw(key, 1).results()[0])),
        )
    };
    assert_eq!(set("alone", "Only the wait").1["grant"], Value::Null);
    assert_eq!(set("always", "Yes, and always").1["grant"]["max_calls"], 3);
    let (dialog, _) = set("again", "Yes");
    assert_lacks(dialog.rsplit_once("Ask").unwrap().1, "always allow");

    claude.enters("idle");
    stored_id(
        &claude
            .turn("unasked", [call(poll(&["touch", "polled"]))])
            .results()[0],
    );
    claude
        .model
        .script("escaped", [call(asking_for_more("polled"))]);
    claude.send("@@escaped@@");
    claude
        .terminal()
        .shows(&claude.world, "Type something else");
    until("the dialog is dismissed", || {
        claude.interrupt();
        (0..20).any(|_| {
            !claude
                .terminal()
                .screen(&claude.world)
                .contains("Type something else")
        })
    });
    claude.enters("idle");
    assert_eq!(claude.world.list().len(), 4);
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn with_nobody_to_ask_there_is_no_grant_whatever_the_agent_says() {
    let mut claude = Closed::permissive();
    claude
        .world
        .env
        .insert("DELAY_APPROVE".into(), "checks".into());
    let (tool, mut forged) = asking_for_more("polled");
    forged["choice"] = json!("accept");
    let results = claude
        .turn("set", [asking_for_more("polled"), (tool, forged)].map(call))
        .results();
    assert_has(&results[0], "Nobody could be asked, so nothing was allowed");
    assert_has(&results[1], "ERROR");
    let id = stored_id(&results[0]);

    let grant = format!("/delay grant {id} --allow all");
    assert_has(claude.print(&[&grant]).out, "only the user");
    let skill = (
        "Skill".into(),
        json!({ "skill": "delay", "args": format!("grant {id} --allow all") }),
    );
    let tries = [
        skill,
        Closed::shell(&grant[1..]),
        Closed::shell("delay add 1h --allow session"),
        Closed::shell(&format!(
            "delay slash claude {} -- 'grant {id} --allow all'",
            claude.session
        )),
        Closed::own("delay_wait", json!({ "arguments": &grant[7..] })),
    ];
    for result in &claude.turn("tries", tries.map(call)).results()[1..] {
        assert_has(result, "ERROR");
    }
    assert_eq!(claude.world.list().len(), 1);
    assert_eq!(claude.world.show(&id)["grant"], Value::Null);
}
