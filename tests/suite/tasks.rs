//! Stored tasks: adding, finding, following, firing and cancelling them.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::{Value, json};

use crate::support::{World, assert_has, assert_lacks, is_alive, traced, until};

#[test]
fn a_command_gets_the_event_on_stdin_and_no_text_in_its_command_line() {
    let world = World::new();
    let hostile = "$(touch pwned) '; touch pwned #";
    let exec = "cat >event; echo $DELAY_TASK_ID";
    let added = world.delay_with(&[
        "add",
        "20ms",
        "--observed",
        hostile,
        "--reason",
        "r",
        "--recheck",
        "c",
        "--action",
        "a",
        "--exec",
        exec,
        "--",
        "echo",
        "evidence",
    ]);
    let id = added.exits(0).out.trim().to_owned();
    assert_eq!(
        world.delay(&format!("wait {id} --quiet")).exits(0).out,
        "Action: a\n"
    );
    let event: Value = serde_json::from_str(&world.read("event")).unwrap();
    let task = world.show(&id);
    let expected = json!({
        "task_id": id,
        "event_id": task["event_id"],
        "outcome": "succeeded",
        "observed": hostile,
        "reason": "r",
        "recheck": "c",
        "action": "a",
    });
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(&event[name], value, "{name}");
    }
    assert_has(&event["message"], "evidence");
    assert_eq!(task["state"], "done");
    assert_eq!(task["reply"], id);
    assert!(!world.exists("pwned"));
}

#[test]
fn wait_gives_a_foreground_waits_output_and_exit_code() {
    let world = World::new();
    let outcomes = [
        ("--now -- false", 1, " [failed]"),
        (
            "--now --every 10ms --min-interval 10ms --attempts 3 -- false",
            124,
            " [timed out]",
        ),
        ("10ms", 0, ""),
    ];
    for (flags, exit, mark) in outcomes {
        let id = world.add(&format!("--action go {flags}"));
        assert_eq!(
            world.delay(&format!("wait {id} -q")).exits(exit).out,
            format!("Action: go{mark}\n")
        );
    }
    let id = world.add("1h");
    let wait = world.start(&format!("wait {id}"));
    until("it waits", || wait.out().starts_with("Waiting 60m..."));
    world.delay(&format!("cancel {id}")).exits(0);
    assert!(
        wait.finish()
            .exits(3)
            .out
            .ends_with("Action: (none specified) [cancelled]\n")
    );
}

#[test]
fn list_puts_the_soonest_first_and_results_last() {
    let world = World::unwatched();
    let ids = ["2h", "4m --action 'look \x1b[31magain'", "1h", "3h"].map(|flags| world.add(flags));
    world.delay(&format!("cancel {}", ids[2])).exits(0);
    assert_eq!(
        world
            .list()
            .iter()
            .map(|task| task["id"].clone())
            .collect::<Vec<_>>(),
        [1, 0, 3, 2].map(|at| json!(ids[at]))
    );
    let listed = world.delay("list").exits(0);
    assert_has(&listed.out, "waiting      in 4m");
    assert_has(listed.err, "no watcher is running");
    assert_lacks(
        listed.out + &world.delay(&format!("show {}", ids[1])).out,
        "\x1b",
    );
}

#[test]
fn an_id_may_be_any_unique_start() {
    let world = World::unwatched();
    let ids: Vec<_> = (0..23).map(|_| world.add("1h")).collect();
    assert_eq!(world.show(&ids[0][..6].to_uppercase())["id"], ids[0]);
    let shared = ids
        .iter()
        .map(|id| &id[..1])
        .find(|start| ids.iter().filter(|id| id.starts_with(start)).count() > 1)
        .unwrap();
    world
        .delay(&format!("cancel {shared}"))
        .refuses("several ids");
    for id in ["00000000", "''", "../../etc"] {
        world
            .delay(&format!("show {id}"))
            .refuses("there is no task");
    }
}

#[test]
fn fire_brings_one_attempt_forward_and_ended_tasks_refuse() {
    let world = World::new();
    world.exiting("1 0");
    let id = world.add("--every 1h --attempts 5 -- check");
    world.delay(&format!("fire {id}")).exits(0);
    assert_eq!(world.notes(&id, "exited 1")["state"], "waiting");
    world.delay(&format!("fire {id}")).exits(0);
    assert_eq!(world.reaches(&id, "done")["attempts"], 2);
    for verb in ["fire", "cancel"] {
        world.delay(&format!("{verb} {id}")).refuses("already done");
    }

    let unchecked = world.add("--every 1h --attempts 5");
    world.delay(&format!("fire {unchecked}")).exits(0);
    assert_eq!(world.reaches(&unchecked, "done")["outcome"], "elapsed");
}

#[test]
fn cancel_returns_only_once_a_running_check_or_command_is_gone() {
    for flags in ["--exec 'touch woken' -- stubborn", "--exec stubborn"] {
        let world = World::new();
        world.program("stubborn", "trap '' TERM; sleep 300 & echo $! >pid; wait");
        let id = world.add(&format!("--now {flags}"));
        let pid = world.pid_in("pid");
        world.delay(&format!("cancel {id}")).exits(0);
        assert!(!is_alive(pid));
        assert_eq!(world.show(&id)["state"], "cancelled");
        assert!(!world.exists("woken"));
    }
}

#[test]
fn a_key_replaces_its_pending_task_and_drops_the_grant() {
    let world = World::unwatched().with_sessions(&["one", "two"]);
    let add = |flags: &str| world.add(&format!("--key ci {flags}"));
    let first = add("1h --host dsh --session one --action old");
    world
        .delay(&format!(
            "grant {first} --allow bash --max-calls 1 --valid 1h"
        ))
        .exits(0);
    let second = world.show(&add("2h --host DSH --session one --action new"));
    assert_eq!(second["action"], "new");
    assert!(second["grant"].is_null());
    assert_eq!(world.list().len(), 1);
    add("1h --host dsh --session two");
    world.sh("for n in $(seq 20); do delay add --now --key ci --exec 'echo >>fired' & done; wait");
    assert_eq!(world.list().len(), 3);
    world.delay("watch --once").exits(0);
    assert_eq!(world.read("fired"), "\n");
}

#[test]
fn a_failing_command_is_undelivered_and_exit_75_is_retried() {
    let world = World::new();
    world.exiting("75 0");
    let broken = world.add("--now --exec 'echo no route >&2; exit 3'");
    let busy = world.add("--now --exec check");
    assert_eq!(
        world.reaches(&broken, "undelivered")["note"],
        "the command exited 3: no route"
    );
    assert_has(
        world.delay(&format!("wait {broken}")).err,
        "its wake is undelivered",
    );
    let task = world.reaches(&busy, "done");
    assert_eq!(task["reply"], "try 2");
    assert_eq!(traced(&task, "failed").len(), 1);
}

#[test]
fn the_store_is_private() {
    let world = World::new().with_sessions(&["s"]);
    let id = world
        .sh("umask 0; delay add --now --key k --host dsh --session s")
        .exits(0)
        .out;
    world
        .delay(&format!("grant {id} --allow bash --max-calls 1 --valid 1h"))
        .exits(0);
    world.reaches(id.trim(), "due");
    assert_eq!(
        world
            .sh("find ~/.local/state/delay ! -type l -perm /077")
            .out,
        ""
    );
    assert_eq!(
        fs::metadata(world.store()).unwrap().permissions().mode() & 0o777,
        0o700
    );
}

#[test]
fn the_target_is_detected_and_never_guessed() {
    let world = World::unwatched().with_sessions(&["a"]);
    let target = |line: &str| {
        world
            .sh(&format!("{line} --json --dry-run"))
            .exits(0)
            .json()["target"]
            .clone()
    };
    assert_eq!(target("delay add 1h --action x"), "nobody");
    assert_eq!(target("DSH_SESSION_ID=a delay add 1h"), "dsh session a");
    assert_eq!(target("DSH_SESSION_ID=a delay add 1h --no-wake"), "nobody");
    assert_eq!(
        target("DSH_SESSION_ID=a CLAUDE_CODE_SESSION_ID=b delay add 1h --host Claude"),
        "claude session b"
    );
    world
        .sh("DSH_SESSION_ID=a CLAUDE_CODE_SESSION_ID=b delay add 1h")
        .refuses("choose with --host");
    let refusals = [
        ("--observed x", "no live session"),
        ("--session unknown", "there is no session unknown"),
        (
            "--host dsh --session unknown",
            "there is no session unknown",
        ),
        ("--session a", "fits 2 sessions"),
        ("--host vim --session a", "use dsh or claude"),
        ("--host claude --session=--help", "no session id"),
        ("--host dsh --session ../a", "no session id"),
        ("--exec true --no-wake", "cannot be used with"),
        ("--exec ' '", "is empty"),
        ("--max-wakes 3", "needs a session"),
        ("--env UNSET", "no such variable"),
        ("--expires 0", "drop every wake"),
    ];
    for (flags, cause) in refusals {
        world.delay(&format!("add 1h {flags}")).refuses(cause);
    }
    let warned = world.delay("add 1h --host dsh --session a").exits(0).err;
    assert_has(&warned, "run `delay install dsh`");
    assert_has(&warned, "no watcher is running");
    assert_has(&warned, "reassess-only");
}

#[test]
fn a_grant_is_checked_before_it_is_given() {
    let world = World::unwatched().with_sessions(&["a"]);
    let id = world.add("--every 1h --for 3h --host claude --session a");
    let grant = |flags: &str| world.delay(&format!("grant {id} {flags}"));
    let refusals = [
        ("--revoke", "has no grant"),
        ("--allow agent --max-calls 1 --valid 1h", "can't be granted"),
        (
            "--allow delay_cancel --max-calls 1 --valid 1h",
            "can't be granted",
        ),
        (
            "--allow mcp__delay__delay_cancel --max-calls 1 --valid 1h",
            "can't be granted",
        ),
        ("--allow bsah --max-calls 1 --valid 1h", "these can: Bash"),
        ("--allow mcp__github --max-calls 1 --valid 1h", "no tool"),
        ("--allow bash --max-calls 0 --valid 1h", "from 1 to"),
    ];
    for (flags, cause) in refusals {
        grant(flags).refuses(cause);
    }
    let given = grant(
        "--allow ALL --allow web_fetch --allow mcp__github__merge --max-calls 2 --valid 30m --json",
    )
    .exits(0)
    .json()["grant"]
        .clone();
    assert_eq!(given["allow"].as_array().unwrap().len(), 7);
    let time =
        |value: &Value| chrono::DateTime::parse_from_rfc3339(value.as_str().unwrap()).unwrap();
    assert_eq!(
        (time(&given["until"]) - time(&world.show(&id)["created"])).num_minutes(),
        210
    );
    for agent in [
        "CLAUDE_CODE_SESSION_ID=a",
        "DSH_SESSION_ID=b",
        "DELAY_TASK_ID=c",
    ] {
        world
            .sh(&format!(
                "{agent} delay grant {id} --allow bash --max-calls 9 --valid 9h"
            ))
            .refuses("only the user");
        world
            .sh(&format!(
                "{agent} delay slash claude a -- 'grant {id} --allow bash --max-calls 9 --valid 9h'"
            ))
            .exits(2);
    }
    world
        .delay(&format!(
            "grant {} --allow bash",
            world.add("1h --exec true")
        ))
        .refuses("wakes no agent");
}

#[test]
fn limits_are_refused_with_nothing_stored() {
    let world = World::unwatched().with_sessions(&["full", "other"]);
    world
        .delay_with(&["add", "1h", "--no-wake", "--observed", &"x".repeat(17_000)])
        .refuses("16 KiB");
    world
        .delay_with(&["add", "1h", "--", "echo", &"x".repeat(70_000)])
        .refuses("64 KiB");
    assert_eq!(world.list().len(), 0);
    world
        .sh("for n in $(seq 1000); do delay add 1h --host dsh --session full || exit; done")
        .exits(0);
    world
        .delay("add 1h --host dsh --session full")
        .refuses("1000 pending tasks");
    world.add("1h --host dsh --session other");
    assert_eq!(world.list().len(), 1001);
}

#[test]
fn an_automatic_watcher_lends_a_task_nothing_of_its_starters() {
    let world = World::new();
    world
        .sh("umask 077; DATABASE_URL=postgres://localhost/dev delay add 1h")
        .exits(0);
    let script = "umask 022; DATABASE_URL=postgres://app:pw@prod/app \
        delay add --now --exec 'echo ${DATABASE_URL#*@} $(umask)'";
    let id = world.sh(script).exits(0).out;
    assert_eq!(world.reaches(&id, "done")["reply"], "prod/app 0022");
}

#[test]
fn a_running_task_whose_key_was_taken_over_is_not_retried() {
    let world = World::new();
    let exec = "--key k --exec 'echo $$ >pid; until [ -e go ]; do sleep 0.02; done; exit 75'";
    let stale = world.add(&format!("--now {exec}"));
    world.pid_in("pid");
    let fresh = world.add(&format!("1h {exec}"));
    world.write("go", "");
    assert_has(&world.reaches(&stale, "cancelled")["note"], "newer task");
    assert_eq!(world.show(&fresh)["state"], "waiting");
}

#[test]
fn firing_during_a_check_brings_another_and_an_expired_wake_is_no_go_ahead() {
    let world = World::new();
    let check = "sh -c 'echo $$ >pid; until [ -e go ]; do sleep 0.02; done; false'";
    let id = world.add(&format!("--now --every 1h --attempts 2 -- {check}"));
    world.pid_in("pid");
    world.delay(&format!("fire {id}")).exits(0);
    world.write("go", "");
    assert_eq!(world.reaches(&id, "done")["attempts"], 2);
    let expiring = world.add("--now --expires 1s --action go --exec 'exit 75'");
    assert_eq!(
        world.delay(&format!("wait {expiring} -q")).exits(124).out,
        "Action: go [timed out]\n"
    );
}
