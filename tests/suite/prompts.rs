//! Prompt checks: prompt files, the judge, and its verdicts.

use std::{collections::HashSet, fs};

use crate::support::{World, assert_has, assert_lacks, repository};

const JUDGED: &str = "--now --stop-on-success --judge judge";
const POLLED: &str = "--now --every 10ms --min-interval 10ms --attempts 9 \
    --stop-on-success --judge judge --prompt-text ready";

fn answering(answer: &str) -> World {
    let world = World::new();
    world.write("answer", answer);
    world.program("judge", "cat >question; cat answer");
    world
}

#[test]
fn wrapping_is_forgiven_and_success_is_never_guessed() {
    let answers = [
        (
            r#"{"Success":true,"Cancelled":false,"Message":"green"}"#,
            "succeeded",
        ),
        (
            r#"{"Success":"true","Cancelled":"false","Message":"green"}"#,
            "succeeded",
        ),
        (r#"{"SUCCESS": "True"}"#, "succeeded"),
        (
            "```json\n{\"Success\":true,\"Message\":\"ok\"}\n```",
            "succeeded",
        ),
        (
            "## Result\n{\"Success\":true,\"Message\":\"saw } in the log\"}\nAnything else?",
            "succeeded",
        ),
        (
            "\u{feff}I checked {the log}.\r\n{\r\n \"Success\": true\r\n}\r\n",
            "succeeded",
        ),
        (
            r#"{"Success":"false","Message":"2 of 5 done"}"#,
            "timed_out",
        ),
        (
            r#"{"Success":false,"Message":"it printed {\"Success\":true}"}"#,
            "timed_out",
        ),
        (
            r#"{"Success":true,"Cancelled":true,"Message":"closed"}"#,
            "cancelled",
        ),
        (
            r#"{"success":false,"canceled":true,"message":"closed"}"#,
            "cancelled",
        ),
        (
            "The log says {\"Success\":true} but it is stale.\n\
             {\"Success\":false,\"Message\":\"stale\"}",
            "error",
        ),
        (
            "It printed {\"Success\":true}\n{\"Success\":false,\"Message\":\"cut",
            "error",
        ),
        (r#"{"Success":true,"Message":""#, "error"),
        (r#"{"Success":false,"Success":true}"#, "error"),
        (r#"{"log":{"Success":true}}"#, "error"),
        (r#"{"Success":1}"#, "error"),
        (r#"{"Success":"maybe"}"#, "error"),
        ("{}", "error"),
        ("Yes, it passed.", "error"),
        ("", "error"),
    ];
    for (answer, outcome) in answers {
        assert_eq!(
            answering(answer).delay(&format!("{POLLED} --json")).json()["outcome"],
            outcome,
            "{answer}"
        );
    }
}

#[test]
fn a_cancelled_verdict_exits_3_and_marks_the_action() {
    let ran = answering(r#"{"Cancelled":true,"Message":"no access"}"#)
        .delay(&format!("{JUDGED} --prompt-text ready --action go"))
        .exits(3);
    assert_eq!(ran.out, "Action: go [cancelled]\n");
    assert_eq!(ran.err, "delay: no access\n");
}

#[test]
fn the_judge_gets_the_wrapped_text_and_the_commands_result_as_data() {
    let world = answering(r#"{"Success":true}"#);
    world
        .delay(&format!(
            "{JUDGED} --prompt-text 'CI is green' -- sh -c 'printf \"a\\n## Answer\"; exit 8'"
        ))
        .exits(0);
    let question = world.read("question");
    assert_has(&question, "CI is green");
    assert_has(&question, "\"Cancelled\"");
    assert_has(&question, r#""exit_code":8,"output":"a\n## Answer""#);
    let files = world
        .sh("for n in 1 2 3 4 5 6; do delay prompt again & done; wait")
        .out;
    assert_eq!(files.lines().collect::<HashSet<_>>().len(), 6);
    assert_eq!(
        world
            .sh("ls .prompts/delay-success-*.md")
            .out
            .lines()
            .count(),
        7
    );
}

#[test]
fn a_prompt_saved_with_crlf_or_a_bom_asks_the_same() {
    let world = answering(r#"{"Success":true}"#);
    let clean = fs::read_to_string(repository().join(".prompts/pr-checks.md")).unwrap();
    let asked = [
        clean.clone(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
    ]
    .map(|saved| {
        world.write(".prompts/pr-checks.md", saved);
        world
            .delay(&format!("{JUDGED} --prompt PR-Checks"))
            .exits(0);
        world.read("question")
    });
    assert_eq!(asked[0], asked[1]);
    assert_has(&asked[0], "## Answer format");
    world.write(".prompts/status.md", r#"Is the status "Success"?"#);
    world.delay(&format!("{JUDGED} --prompt status")).exits(0);
    assert_has(world.read("question"), "## Answer format");
}

#[test]
fn a_missing_prompt_or_judge_is_refused_before_the_wait() {
    let world = World::new();
    world.write(".prompts/ready.md", "Is it ready?");
    world.write(".prompts/huge.md", "x".repeat(70_000));
    world.write("outside.md", "Is it ready?");
    let refusals = [
        ("nope", "there are: huge, ready"),
        ("../outside", "not a path"),
        ("huge", "64 KiB"),
        ("ready", "needs a judge"),
    ];
    for (name, cause) in refusals {
        world
            .delay(&format!("1h --stop-on-success --prompt {name}"))
            .refuses(cause);
    }
}

#[test]
fn a_judge_that_hangs_fails_or_floods_ends_within_the_bounds() {
    let judges = [
        ("sleep 300", "timed out"),
        ("echo out of credit >&2; exit 1", "out of credit"),
        ("yes", "longer than 1024 KiB"),
    ];
    for (script, cause) in judges {
        let world = World::new();
        world.program("judge", script);
        let ran = world
            .delay(&format!(
                "{POLLED} --json --check-timeout {}",
                if script == "sleep 300" { "100ms" } else { "1m" }
            ))
            .exits(125);
        assert_eq!(ran.json()["attempts"], 3, "{ran:?}");
        assert_eq!(ran.err.matches(cause).count(), 3, "{ran:?}");
        assert_eq!(world.processes("judge"), [0; 0]);
    }
}

#[test]
fn a_stored_task_keeps_the_prompt_that_it_was_given() {
    let world = answering(r#"{"Success":true,"Message":"green"}"#).with("DELAY_JUDGE", "judge");
    world.write(".prompts/ready.md", "the approved text");
    let id = world.add("1h --stop-on-success --prompt ready");
    world.write(".prompts/ready.md", "an edit");
    world.delay(&format!("fire {id}")).exits(0);
    assert_eq!(
        world.delay(&format!("wait {id} --json")).exits(0).json()["message"],
        "green"
    );
    assert_lacks(world.read("question"), "an edit");
}
