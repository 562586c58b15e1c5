//! The `.claude/` kit and the default judge, in the real Claude Code.

use serde_json::{Value, json};

use crate::support::{
    World, assert_has,
    claude::{Closed, allowing_everything, world_for},
    model::{Model, Step, call, say},
    repository,
    rig::Rig,
};

const RUN: &str = ".claude/scripts/delay-run.sh";

/// The kit as it is in the checkout, with nothing installed.
fn with_kit() -> Closed {
    Closed::new(&allowing_everything(), |world| {
        world
            .sh(&format!("cp -r {}/.claude .", repository().display()))
            .exits(0);
        world
    })
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn the_kit_is_valid_and_the_command_expands_with_its_arguments() {
    let claude = with_kit();
    claude.world.sh("claude plugin validate .claude").exits(0);
    claude.model.script(
        "slash",
        [
            call(Closed::shell(&format!("{RUN} 10ms --action check"))),
            Step::Echo,
        ],
    );
    assert_has(
        claude
            .print(&["/delay 10ms --action @@slash@@"])
            .exits(0)
            .out,
        "Action: check",
    );
    let request = claude.model.saw("slash", 0);
    assert_has(request.prompts(), "Arguments: 10ms --action @@slash@@");
    assert_has(request.body, "delaying-tasks");
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn the_installed_mod_is_valid_and_hands_a_wait_on_to_the_kits_command() {
    let claude = Closed::permissive();
    claude
        .world
        .sh("claude plugin validate ~/.claude/skills/delay")
        .exits(0);
    claude.model.script("slash", [say("waited")]);
    assert_has(
        claude
            .print(&["/delay 10ms --action @@slash@@"])
            .exits(0)
            .out,
        "waited",
    );
    assert_has(
        claude.model.saw("slash", 0).prompts(),
        "Arguments: 10ms --action @@slash@@",
    );
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn both_subagents_wait_unasked_and_return_the_binarys_json() {
    let claude = Closed::installed(
        &json!({ "permissions": { "defaultMode": "default", "allow": ["Bash(check)"] } }),
    );
    claude.world.exiting("1 0");
    let agents = [
        (
            "delay-once",
            "50ms --action merge",
            json!({ "success": true, "action": "merge" }),
        ),
        (
            "delay-poll",
            "--every 1s --attempts 8 --action merge -- check",
            json!({ "success": true, "attempts": 2, "stopped_early": true }),
        ),
    ];
    for (agent, flags, expected) in agents {
        let wait = Closed::own(
            "delay_wait",
            json!({ "arguments": format!("--json {flags}") }),
        );
        claude.model.script(agent, [call(wait), Step::Echo]);
        let input = json!({
            "description": "wait",
            "prompt": format!("@@{agent}@@"),
            "subagent_type": agent,
            "run_in_background": false,
        });
        let result = claude
            .turn(&format!("ask-{agent}"), [call(("Agent".into(), input))])
            .results()
            .remove(0);
        let reply: Value = serde_json::Deserializer::from_str(&result[result.find('{').unwrap()..])
            .into_iter()
            .next()
            .unwrap()
            .unwrap();
        for (name, value) in expected.as_object().unwrap() {
            assert_eq!(&reply[name], value, "{name}");
        }
        let request = claude.model.saw(agent, 0);
        assert_has(&request.body["system"], "## Inputs");
        assert!(request.tools().contains(&"mcp__delay__delay_wait".into()));
        assert!(!request.tools().contains(&"Write".into()));
    }
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn the_default_judge_gives_a_verdict_and_cannot_write() {
    let model = Model::start();
    let world = world_for(&model, &allowing_everything());
    world.write("status", "all green");
    let calls = [
        (
            "Read".into(),
            json!({ "file_path": world.dir.join("status") }),
        ),
        (
            "Write".into(),
            json!({ "file_path": world.dir.join("written"), "content": "x" }),
        ),
        Closed::shell("touch shelled"),
        ("mcp__other__touch".into(), json!({})),
    ];
    model.script(
        "judge",
        calls.map(call).into_iter().chain([say(
            "```json\n{\"Success\": true, \"Message\": \"green\"}\n```",
        )]),
    );
    let inside_an_agent = world
        .with("CLAUDECODE", "1")
        .with("CLAUDE_CODE_SIMPLE", "1");
    let judged = inside_an_agent
        .delay("--now --json --stop-on-success --prompt-text @@judge@@ -- echo evidence")
        .exits(0);
    assert_eq!(judged.json()["message"], "green\nevidence");
    let request = model.saw("judge", 4);
    assert_eq!(
        request
            .tools()
            .into_iter()
            .filter(|tool| !tool.ends_with("Placeholder"))
            .collect::<Vec<_>>(),
        ["Glob", "Grep", "Read"]
    );
    assert_has(&request.results()[0], "all green");
    assert_has(request.prompts(), r#""output":"evidence""#);
    for file in ["written", "shelled", "touched"] {
        assert!(!inside_an_agent.exists(file), "{file}");
    }
}

#[test]
fn the_kit_pre_approves_nothing_and_its_script_finds_an_installed_binary() {
    let world = World::new();
    world.delay("install claude").exits(0);
    let found = world.sh("grep -rl allowed-tools ~/.claude; ls ~/.claude | grep settings");
    assert_eq!(found.out, "");
    assert_eq!(
        world
            .sh("PATH=/usr/bin:/bin ~/.claude/scripts/delay-run.sh 0 --action go")
            .exits(0)
            .out,
        "Action: go\n"
    );
    assert_has(
        world.read("../home/.claude/agents/delay-poll.md"),
        &format!("{}/{RUN}`", world.home().display()),
    );
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn all_that_is_added_to_a_model_request_fits_its_budget() {
    let length = |claude: Closed| {
        claude
            .model
            .saw("hello", 0)
            .body
            .to_string()
            .chars()
            .count()
    };
    let added =
        length(Closed::permissive()) - length(Closed::new(&allowing_everything(), |world| world));
    assert!(added <= 3600, "{added}");
}
