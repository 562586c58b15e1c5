//! A closed session is resumed under its own login or not at all, and its commands have their secrets.

use serde_json::json;

use crate::support::{
    assert_has, assert_lacks,
    claude::{Closed, allowing_everything},
    model::call,
    rig::{Rig, stored_id},
};

/// A session that has a subscription on disk, and last ran with these variables.
fn logged_in_by(variables: &[(&str, &str)]) -> Closed {
    let mut claude = Closed::subscribed();
    claude.world.env.extend(
        variables
            .iter()
            .map(|&(name, value)| (name.into(), value.into())),
    );
    claude.turn("switch", []);
    claude.model.take_logins();
    claude
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn the_gateway_sees_only_its_own_token_before_and_after_a_reboot() {
    let mut claude = logged_in_by(&[("ANTHROPIC_AUTH_TOKEN", "gateway")]);
    let before = claude.task("1h", "before", []);
    let after = claude.task("1h", "after", []);
    let script = claude
        .world
        .add("1h --exec 'echo ${ANTHROPIC_BASE_URL-no address}'");
    claude.world.env.remove("ANTHROPIC_AUTH_TOKEN");
    let world = &claude.world;
    world.delay(&format!("fire {before}")).exits(0);
    world.reaches(&before, "done");

    world.reboot();
    world
        .sh(&format!(
            "export ANTHROPIC_AUTH_TOKEN=another; delay fire {after}; delay fire {script}"
        ))
        .exits(0);
    assert_eq!(world.reaches(&script, "done")["reply"], "no address");
    assert_eq!(
        world.notes(&after, "ANTHROPIC_AUTH_TOKEN is no longer in memory")["launches"],
        0
    );
    assert_has(world.delay("list").out, "[lacks ANTHROPIC_AUTH_TOKEN]");

    world
        .sh("ANTHROPIC_AUTH_TOKEN=gateway claude -p hello")
        .exits(0);
    assert_eq!(world.reaches(&after, "done")["launches"], 1);
    assert_eq!(claude.model.take_logins(), ["Bearer gateway"]);
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_task_from_a_shell_without_the_sessions_token_does_not_fall_back_to_the_subscription() {
    let mut claude = logged_in_by(&[("ANTHROPIC_AUTH_TOKEN", "gateway")]);
    claude.world.env.remove("ANTHROPIC_AUTH_TOKEN");
    let added = claude
        .world
        .delay(&format!("add --now {}", claude.target()))
        .exits(0);
    assert_has(&added.err, "the session logs in with a token");
    assert_eq!(
        claude
            .world
            .notes(added.out.trim(), "the session logs in with a token")["state"],
        "due"
    );
    assert_has(
        claude.world.delay(&format!("wait {}", added.out)).err,
        "its wake is still due",
    );
    assert_has(
        claude.world.delay("doctor").exits(1).out,
        "the session logs in with a token",
    );
    assert_eq!(claude.model.take_logins(), [""; 0]);
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_key_that_the_user_has_declined_is_not_used() {
    let claude = Closed::subscribed();
    let subscription = claude.model.take_logins();
    assert!(!subscription.is_empty());
    let declined = json!({ "rejected": ["end-of-the-other-key"] });
    claude.world.change_json("../home/.claude.json", |state| {
        state["customApiKeyResponses"] = declined
    });
    let add = format!(
        "ANTHROPIC_API_KEY=sk-end-of-the-other-key delay add --now {}",
        claude.target()
    );
    claude
        .world
        .reaches(claude.world.sh(&add).exits(0).out.trim(), "done");
    assert_eq!(claude.model.take_logins(), subscription);
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_token_from_the_settings_needs_none_in_the_shell() {
    let claude = Closed::subscribed();
    for source in [
        json!({ "apiKeyHelper": "echo gateway" }),
        json!({ "env": { "ANTHROPIC_AUTH_TOKEN": "gateway" } }),
    ] {
        claude
            .world
            .write("../home/.claude/settings.json", source.to_string());
        claude
            .print(&["--resume", &claude.session, "hello"])
            .exits(0);
        claude.model.take_logins();
        claude
            .world
            .reaches(&claude.task("--now", "wake", []), "done");
        let logins = claude.model.take_logins();
        assert!(!logins.is_empty());
        for login in logins {
            assert_has(login, "gateway");
        }
    }
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn the_token_that_the_host_keeps_to_itself_resumes_the_session_and_reaches_no_check() {
    let mut claude = logged_in_by(&[
        ("CLAUDE_CODE_OAUTH_TOKEN", "long-lived"),
        ("GH_TOKEN", "s3cret"),
    ]);
    let command = ["sh", "-c", "test -e go && env >checked"];
    let poll = Closed::later(
        "delay_poll",
        "wake",
        json!({ "command": command, "every": 0.05, "for": "1h" }),
    );
    let id = stored_id(&claude.turn("set", [call(poll)]).results()[0]);
    claude.world.env.retain(|name, _| !name.ends_with("_TOKEN"));
    claude.release("go");
    claude.world.reaches(&id, "done");
    assert_has(claude.world.read("checked"), "GH_TOKEN=s3cret");
    assert_lacks(claude.world.read("checked"), "long-lived");
    assert_eq!(claude.model.take_logins(), ["Bearer long-lived"]);
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_granted_command_has_the_secrets_of_the_shell_that_set_the_task() {
    let mut claude = Closed::installed(&allowing_everything());
    claude
        .model
        .script("wake", [call(Closed::shell("echo $GH_TOKEN >seen"))]);
    claude.world.env.insert("GH_TOKEN".into(), "s3cret".into());
    let id = claude
        .world
        .add(&format!("1h {} --observed @@wake@@", claude.target()));
    claude.world.env.remove("GH_TOKEN");
    claude
        .world
        .sh(&format!(
            "delay grant {id} --allow bash --max-calls 1 --valid 1h; delay fire {id}"
        ))
        .exits(0);
    claude.world.reaches(&id, "done");
    assert_eq!(claude.world.read("seen"), "s3cret\n");
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_session_on_bedrock_has_its_keys_and_waits_for_them_after_a_reboot() {
    let mut claude = Closed::subscribed();
    let address = claude.world.env.remove("ANTHROPIC_BASE_URL").unwrap();
    let variables = [
        ("CLAUDE_CODE_USE_BEDROCK", "1"),
        ("ANTHROPIC_BEDROCK_BASE_URL", &address),
        ("AWS_ENDPOINT_URL", &address),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_REGION", "us-east-1"),
        ("AWS_ACCESS_KEY_ID", "AKIAMADEUP"),
        ("AWS_SECRET_ACCESS_KEY", "made-up"),
    ];
    claude
        .world
        .env
        .extend(variables.map(|(name, value)| (name.into(), value.into())));
    claude.turn("switch", []);
    let before = claude.task("1h", "before", []);
    let after = claude.task("1h", "after", []);
    claude
        .world
        .env
        .retain(|name, _| !name.contains("ACCESS_KEY"));
    let world = &claude.world;
    claude.model.take_logins();
    world.delay(&format!("fire {before}")).exits(0);
    world.reaches(&before, "done");
    assert_has(&claude.model.take_logins()[0], "Credential=AKIAMADEUP");

    world.reboot();
    world.delay(&format!("fire {after}")).exits(0);
    assert_eq!(
        world.notes(&after, "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY")["launches"],
        0
    );
    assert_has(
        world.delay("doctor").exits(1).out,
        "have lost AWS_ACCESS_KEY_ID",
    );
    world
        .sh("AWS_ACCESS_KEY_ID=AKIAMADEUP AWS_SECRET_ACCESS_KEY=made-up delay list")
        .exits(0);
    world.reaches(&after, "done");
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn the_default_judge_does_not_run_without_its_login() {
    let mut claude = logged_in_by(&[("ANTHROPIC_AUTH_TOKEN", "gateway")]);
    let id = claude
        .world
        .add("1h --no-wake --prompt-text 'Is it done?' --stop-on-success");
    claude.world.env.remove("ANTHROPIC_AUTH_TOKEN");
    claude.world.reboot();
    claude.world.delay(&format!("fire {id}")).exits(0);
    assert_has(claude.world.reaches(&id, "done"), "is needed to log in");
}
