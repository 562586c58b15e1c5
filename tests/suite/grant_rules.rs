//! The rules of grants that all hosts share, on the fake host.

use std::thread;

use delay::agent::gate::Decision;
use serde_json::json;

use crate::support::{
    World, assert_has, assert_lacks,
    fake_host::{FakeHost, denial, with_context},
    rig::stored_id,
    traced, until,
};

#[test]
fn a_grant_of_two_calls_allows_two_of_twenty_at_once_and_none_in_a_follow_up() {
    let host = FakeHost::start();
    let id = host.granted("--allow bash --max-calls 2 --valid 3h");
    let turn = host.next_turn();
    let decisions: Vec<_> = thread::scope(|scope| {
        let calls: Vec<_> = (0..20)
            .map(|_| scope.spawn(|| turn.shell("make")))
            .collect();
        calls.into_iter().map(|call| call.join().unwrap()).collect()
    });
    let granted = decisions.iter().filter(|one| **one == Decision::Granted);
    assert_eq!(granted.count(), 2, "{decisions:?}");
    let task = host.world.show(&id);
    assert_eq!(task["grant"]["used"], 2);
    assert_eq!(traced(&task, "denied").len(), 18);

    turn.follow_up("50ms").unwrap();
    turn.complete("not yet");
    let follow_up = host.next_turn();
    assert_has(&follow_up.message, "reassess-only");
    assert_has(denial(follow_up.shell("make")), "the grant is");
}

#[test]
fn an_exact_command_allows_nothing_else() {
    let host = FakeHost::start();
    let id = host.granted("--allow 'bash(echo ok >>log)' --max-calls 9 --valid 1h");
    let turn = host.next_turn();
    for command in [
        "echo ok >>log; touch extra",
        "echo ok >>log\ntouch extra",
        "echo ok >>log2",
        "echo ok",
    ] {
        assert_has(denial(turn.shell(command)), "outside the grant");
    }
    assert_eq!(turn.shell("echo ok >>log"), Decision::Granted);
    assert_eq!(traced(&host.world.show(&id), "allowed"), ["bash"]);
}

#[test]
fn revoking_and_expiry_take_effect_mid_turn() {
    let host = FakeHost::start();
    let world = &host.world;
    let id = host.granted("--allow all --max-calls 9 --valid 1h");
    let grant = |flags: &str| world.delay(&format!("grant {id} {flags}")).exits(0);
    let turn = host.next_turn();
    assert_eq!(turn.shell("make"), Decision::Granted);

    grant("--revoke");
    assert_has(denial(turn.shell("make")), "revoked");

    grant("--allow bash --max-calls 9 --valid 1h");
    assert_eq!(turn.shell("make"), Decision::Granted);

    grant("--allow bash --max-calls 9 --valid 200ms");
    until("the grant has expired", || {
        let shown = world.delay(&format!("show {id}")).out;
        shown
            .lines()
            .any(|line| line.contains("reading, and") && line.contains("(expired)"))
    });
    assert_has(denial(turn.shell("make")), "expired");
    turn.complete("over");
    world.reaches(&id, "done");
}

#[test]
fn no_agent_can_grant_or_reach_another_sessions_tasks_with_its_tools() {
    let host = FakeHost::start();
    let world = &host.world;
    world.make_session("someone-else");
    let theirs = world.add("1h --host dsh --session someone-else --observed private");
    let later = with_context(json!({ "after": "1h" }));
    let own = stored_id(&host.tool("delay_schedule", later).unwrap());

    let list = host.tool("delay_list", json!({})).unwrap();
    assert_has(&list, &own);
    assert_lacks(&list, &theirs);
    assert_lacks(&list, "private");

    let cancel = host.tool("delay_cancel", json!({ "id": theirs }));
    assert_has(cancel.unwrap_err(), "there is no task");
    assert_eq!(world.show(&theirs)["state"], "waiting");

    let granting = with_context(json!({ "after": "1h", "allow": "all" }));
    let asked = host
        .ask(
            "tool",
            json!({ "tool": "delay_schedule", "input": granting }),
        )
        .answer()
        .unwrap();
    assert_has(&asked["question"], "Allow that?");
    assert_eq!(world.list().len(), 2);

    host.granted("--allow all --max-calls 9 --valid 1h");
    let cancel = host.next_turn().tool("delay_cancel", json!({ "id": own }));
    assert_has(cancel.unwrap_err(), "may not use");
    assert_eq!(world.show(&own)["state"], "waiting");
}

#[test]
fn no_grant_covers_settings_that_are_kept_among_dotfiles() {
    let host = FakeHost::start();
    let keep = "mkdir -p ~/.claude ~/.dsh dotfiles
        for file in .claude/settings.json .claude.json .dsh/dsh-pause.json; do
            echo {} >dotfiles/${file##*/}
            ln -s $PWD/dotfiles/${file##*/} ~/$file
        done";
    host.world.sh(keep).exits(0);
    host.granted("--allow write --max-calls 9 --valid 1h");
    let turn = host.next_turn();
    for file in [
        "dotfiles/settings.json",
        "../home/.claude/settings.json",
        "dotfiles/.claude.json",
        "../home/.claude.json",
        "dotfiles/dsh-pause.json",
        ".claude/scheduled_tasks.json",
    ] {
        let refusal = Decision::Denied("no grant covers a host's own settings".into());
        assert_eq!(turn.write(file), refusal, "{file}");
    }
    assert_eq!(turn.write("dotfiles/vimrc"), Decision::Granted);
}

#[test]
fn a_call_that_does_not_say_what_it_touches_is_denied() {
    let host = FakeHost::start();
    host.granted("--allow all --max-calls 9 --valid 1h");
    let turn = host.next_turn();
    assert_eq!(turn.write("notes"), Decision::Granted);
    assert_eq!(turn.gate("grep", json!({ "pattern": "x" })), Decision::Free);

    denial(turn.gate("write", json!({ "target": "notes" })));
    denial(turn.gate("read", json!({ "file_path": ["notes"] })));
    denial(turn.read("/proc/self/environ"));
    denial(turn.gate("grep", json!({ "pattern": "x", "path": "~" })));
    denial(turn.gate("glob", json!({ "pattern": "../home/**/*.json" })));
    denial(turn.gate("new_tool", json!({})));
}

#[test]
fn a_star_that_is_no_prefix_rule_is_refused() {
    let world = World::unwatched().with_sessions(&["a"]);
    let id = world.add("1h --host dsh --session a");
    let grant = |rule: &str| {
        world.delay_with(&[
            "grant",
            &id,
            "--allow",
            rule,
            "--max-calls",
            "1",
            "--valid",
            "1h",
        ])
    };
    for pattern in [
        "Bash(npm run test*)",
        "bash(git * main)",
        "bash(* --version)",
        "bash(*)",
    ] {
        grant(pattern).refuses("a star can only follow");
    }
    for exact in [
        "bash(rm -f build/*)",
        "bash(rm *.o)",
        "bash(echo '2 * 3')",
        "bash(ls ./*)",
    ] {
        grant(exact).exits(0);
    }
}
