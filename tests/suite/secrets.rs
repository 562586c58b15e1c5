//! A stored task has all of its shell's environment, and none of another's, with no secret on disk.

use std::collections::BTreeMap;

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::{
    properties::seeded,
    support::{
        World, assert_has, assert_lacks,
        claude::{Closed, allowing_everything},
        dsh::Dsh,
        model::call,
        rig::Rig,
        traced, until,
    },
};

const TOKEN: &str = "ghp_16C7e42F292c6912E7710c838347Ae178B4a";

/// Stores a task from a shell with these assignments.
fn add_with(world: &World, variables: &str, arguments: &str) -> String {
    let added = world
        .sh(&format!("{variables} delay add {arguments}"))
        .exits(0);
    assert_lacks(&added.err, "not stored");
    added.out.trim().into()
}

fn fired(world: &World, id: &str) -> Value {
    world.delay(&format!("fire {id}")).exits(0);
    world.reaches(id, "done")
}

fn keepers(world: &World) -> usize {
    world.processes("delay keep").len()
}

#[track_caller]
fn assert_not_on_disk(world: &World, secrets: &[&str]) {
    let patterns = secrets.iter().flat_map(|secret| ["-e", secret]);
    let folders = ["home", "tmp", "run"].map(|folder| world.root.join(folder));
    assert_eq!(
        world
            .spawn(
                world
                    .command("grep")
                    .arg("-rlF")
                    .args(patterns)
                    .args(folders)
            )
            .finish()
            .out,
        ""
    );
}

fn variables(printed: &str) -> BTreeMap<&str, &str> {
    let all = printed
        .split('\0')
        .filter_map(|entry| entry.split_once('='));
    all.filter(|(name, _)| !["DELAY_TASK_ID", "DSH_SESSION_ID", "CLAUDECODE"].contains(name))
        .collect()
}

fn variable() -> impl Strategy<Value = (String, String, bool)> {
    let plain_name = "X_[A-Z]{1,3}[0-9]?";
    let secret_name = "X_[A-Z]{1,3}_(TOKEN|key|PASS2|SESSION|Password|PWD)";
    let token = "(ghp_|sk-|xoxb-|)[a-z]{3}[0-9][A-Za-z0-9+/]{12,40}={0,2}";
    let address = "(postgres://app:[a-z]{10}@db/app|https://example\\.test/a\\?sig=[a-f0-9]{16})";
    prop_oneof![
        (secret_name, "[a-z]{10,12}", Just(true)),
        (plain_name, token, Just(true)),
        (plain_name, address, Just(true)),
        (plain_name, "[^\\x00]{0,30}", Just(false)),
        (
            plain_name,
            "(/usr/bin|[0-9]{1,5}|a\nb| |=|\\$HOME|'\")",
            Just(false)
        ),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 16, ..seeded() })]

    #[test]
    fn a_stored_command_sees_what_one_in_the_foreground_does(
        made_up in prop::collection::vec(variable(), 0..12),
    ) {
        let mut world = World::unwatched().with("CLAUDECODE", "1");
        let plain = world.env.clone();
        let mut secrets = vec![TOKEN];
        for (name, value, is_secret) in &made_up {
            world.env.insert(name.clone(), value.clone());
            if *is_secret {
                secrets.push(value);
            }
        }
        let script = "env -0 >foreground; \
            delay add --now --exec 'env -0 >exec' -- sh -c 'env -0 >check'";
        world.sh(script).exits(0);
        assert_not_on_disk(&world, &secrets);

        world.env = plain;
        world.sh("cd /; STRAY=1 delay watch --once").exits(0);
        let foreground = world.read("foreground");
        let check = world.read("check");
        let exec = world.read("exec");
        prop_assert_eq!(variables(&check), variables(&foreground));
        prop_assert_eq!(variables(&exec), variables(&foreground));
    }
}

#[test]
fn only_what_env_names_is_stored_and_all_is_erased_at_the_end() {
    let world = World::unwatched();
    let variables = format!(
        "KUBECONFIG=mine BW_SESSION=s3cret DB_PASS2=letmein PLAIN={TOKEN} \
         KEPT_KEY=kept DSH_PERMISSION_MODE=x RAW=$(printf '\\377')"
    );
    let id = add_with(
        &world,
        &variables,
        "--now --env KEPT_KEY --exec 'env >seen'",
    );
    assert_not_on_disk(&world, &["s3cret", "letmein", TOKEN]);
    assert_lacks(
        world.delay(&format!("show {id} --json")).out + &world.delay(&format!("show {id}")).out,
        "mine",
    );
    world.reboot();

    world.delay("watch --once").exits(0);
    let seen = world.read("seen");
    assert_has(&seen, "KUBECONFIG=mine");
    assert_has(&seen, "KEPT_KEY=kept");
    assert_lacks(&seen, "BW_SESSION");
    assert_lacks(&seen, "DSH_");
    assert_not_on_disk(&world, &["mine", "\"kept\""]);
    assert_eq!(world.sh("ls ~/.local/state/delay/vaults").out, "");
}

#[test]
fn a_value_that_is_no_text_arrives_as_it_was() {
    let world = World::new();
    let id = add_with(
        &world,
        r"RAW_KEY=$(printf '\377a') RAW=$(printf '\376')",
        "--now --exec 'echo $RAW_KEY$RAW | od -An -tx1'",
    );
    assert_eq!(world.reaches(&id, "done")["reply"], "ff 61 fe 0a");
}

#[test]
fn a_task_never_gets_the_value_of_the_watcher_or_of_another_task() {
    let world = World::unwatched();
    let _watcher = world.spawn(
        world
            .command("delay")
            .arg("watch")
            .env("DEPLOY_TOKEN", "prod"),
    );
    let add = |variables: &str, file: &str| {
        add_with(
            &world,
            variables,
            &format!("1h --exec 'echo $DEPLOY_TOKEN >{file}'"),
        )
    };
    let ids = [
        add("DEPLOY_TOKEN=staging", "a"),
        add("DEPLOY_TOKEN=test", "b"),
        add("", "c"),
    ];
    let late = add("DEPLOY_TOKEN=staging", "d");
    for id in &ids {
        fired(&world, id);
    }
    world.kill_all("delay keep");
    world
        .sh(&format!("DEPLOY_TOKEN=prod delay fire {late}"))
        .exits(0);
    assert_eq!(
        world.reaches(&late, "done")["ran_without"],
        json!(["DEPLOY_TOKEN"])
    );
    assert_eq!(world.read("a"), "staging\n");
    assert_eq!(world.read("b"), "test\n");
    assert_eq!(world.read("c"), "\n");
    assert_eq!(world.read("d"), "\n");
}

#[test]
fn settings_that_only_look_secret_outlast_a_reboot() {
    let world = World::unwatched();
    let variables = "GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=user.name GIT_CONFIG_VALUE_0=robot \
        MAX_THINKING_TOKENS=8000 AUTH_URL=https://login.example.test";
    let kept = add_with(
        &world,
        variables,
        "--now --exec 'echo $(git config user.name) $MAX_THINKING_TOKENS $AUTH_URL'",
    );
    assert_eq!(keepers(&world), 0);
    let lost = add_with(
        &world,
        &format!("{variables} GIT_CONFIG_VALUE_0={TOKEN}"),
        "--now --exec 'git config --list'",
    );
    world.reboot();
    world.delay("watch --once").exits(0);
    assert_eq!(
        world.reaches(&kept, "done")["reply"],
        "robot 8000 https://login.example.test"
    );
    world.reaches(&lost, "done");
}

#[test]
fn secrets_outlast_the_watcher_and_the_program_that_took_them() {
    let world = World::new();
    world.sh("cp \"$(command -v delay)\" old").exits(0);
    let id = world
        .sh(&format!(
            "GH_TOKEN={TOKEN} ./old add 1h --exec 'echo $GH_TOKEN >seen'"
        ))
        .exits(0)
        .out;
    world.kill_all("delay watch");
    world.sh("rm old").exits(0);
    fired(&world, id.trim());
    assert_eq!(world.read("seen").trim(), TOKEN);
    until("the keeper has left", || keepers(&world) == 0);
}

#[test]
fn many_tasks_from_one_shell_share_one_keeper() {
    let world = World::new().with("GH_TOKEN", TOKEN);
    world
        .sh("for n in $(seq 40); do delay add 1h --exec true & done; wait")
        .exits(0);
    assert_eq!(world.list().len(), 40);
    assert_eq!(keepers(&world), 1);
    for task in world.list() {
        world.delay(&format!("cancel {}", task["id"])).exits(0);
    }
    until("the keeper has left", || keepers(&world) == 0);
}

#[test]
fn after_a_reboot_a_task_says_what_it_lacks_and_takes_back_only_the_same_values() {
    let world = World::new();
    let set = || {
        add_with(
            &world,
            "A_TOKEN=first B_TOKEN=second",
            "1h --exec 'cat >event; echo $A_TOKEN,$B_TOKEN >seen'",
        )
    };
    let early = set();
    let late = set();
    world.reboot();
    assert_has(world.delay("list").out, "[lacks A_TOKEN, B_TOKEN]");
    assert_has(
        world.delay("doctor").exits(1).out,
        "have lost A_TOKEN, B_TOKEN",
    );
    assert_has(
        world.sh("A_TOKEN=first B_TOKEN=other delay list").out,
        "[lacks B_TOKEN]",
    );

    assert_has(&traced(&fired(&world, &early), "without")[0], "B_TOKEN");
    assert_eq!(world.read("seen"), "first,\n");
    assert_has(world.read("event"), r#""ran_without":["B_TOKEN"]"#);
    assert_has(world.delay("list").out, "[ran without B_TOKEN]");
    assert_has(
        world.delay(&format!("wait {early}")).err,
        "it ran without B_TOKEN",
    );

    world.sh("B_TOKEN=second delay add 1h --no-wake").exits(0);
    assert_eq!(fired(&world, &late)["ran_without"], json!([]));
    assert_eq!(world.read("seen"), "first,second\n");
}

#[test]
fn a_poll_that_has_lost_a_secret_says_so_and_passes_once_it_is_back() {
    let world = World::unwatched();
    let id = add_with(
        &world,
        "GH_TOKEN=s3cret",
        "--now --every 10ms --min-interval 10ms --for 1h -- printenv GH_TOKEN",
    );
    world.reboot();
    let _watcher = world.watch();
    world.notes(&id, "it ran without GH_TOKEN");
    world.sh("GH_TOKEN=s3cret delay list").exits(0);
    assert_eq!(world.reaches(&id, "done")["outcome"], "succeeded");
}

#[test]
fn a_secret_that_a_command_prints_is_masked() {
    let world = World::new()
        .with("GH_TOKEN", TOKEN)
        .with("DB", "postgres://app:letmein@db/app")
        .with("KEPT_KEY", "on-purpose");
    let check = r#"sh -xc 'test -n "$GH_TOKEN" -a -n "$DB$KEPT_KEY"'"#;
    let id = world.add(&format!(
        "--now --env KEPT_KEY --exec 'cat >event; echo $GH_TOKEN' -- {check}"
    ));
    assert_eq!(world.reaches(&id, "done")["reply"], "[$GH_TOKEN]");
    assert_has(
        world.read("event"),
        "test -n [$GH_TOKEN] -a -n [$DB][$KEPT_KEY]",
    );
    assert_not_on_disk(&world, &[TOKEN, "letmein", "on-purpose"]);
}

#[test]
fn a_secret_that_the_shell_has_put_into_a_command_is_not_stored_either() {
    let world = World::new().with("GH_TOKEN", TOKEN);
    let line = concat!(
        r#"delay add 1h --exec "echo $GH_TOKEN >exec" "#,
        r#"-- sh -c 'echo "$0" >check' "Bearer $GH_TOKEN""#
    );
    let added = world.sh(line).exits(0);
    assert_lacks(added.err + &world.delay("list").out, TOKEN);
    assert_not_on_disk(&world, &[TOKEN]);
    fired(&world, added.out.trim());
    assert_eq!(world.read("exec"), format!("{TOKEN}\n"));
    assert_eq!(world.read("check"), format!("Bearer {TOKEN}\n"));
    assert_not_on_disk(&world, &[TOKEN]);
}

#[test]
fn masking_changes_no_verdict() {
    let world = World::new()
        .with("DB_PASSWORD", "Success")
        .with("GH_TOKEN", TOKEN);
    world.program(
        "judge",
        r#"echo "{\"Success\":true,\"Message\":\"saw $GH_TOKEN\"}""#,
    );
    let task = world.reaches(
        &world.add("--now --stop-on-success --prompt-text ready --judge judge"),
        "done",
    );
    assert_eq!(task["outcome"], "succeeded");
    assert_has(&task["message"], "saw [$GH_TOKEN]");
}

#[test]
fn a_task_has_the_limits_and_niceness_of_its_own_shell() {
    let world = World::new();
    // Root could take back what the first shell gave up.
    let user = if world.sh("id -u").out == "0\n" {
        "setpriv --bounding-set -all --inh-caps -all"
    } else {
        ""
    };
    let report = "echo $(ulimit -f) $(nice) $(env --list-signal-handling true 2>&1)";
    let add = |setup: &str, nice: &str| {
        let line = format!("{setup} {user} {nice} delay add 1h --exec '{report}'");
        world.sh(&line).exits(0).out.trim().to_owned()
    };
    let base: i32 = world.sh("nice").out.trim().parse().unwrap();
    let tight = add("ulimit -f 5000; trap '' TERM;", "nice -n 3");
    let plain = add("", "");
    assert_eq!(fired(&world, &plain)["reply"], format!("unlimited {base}"));
    assert_eq!(
        fired(&world, &tight)["reply"],
        format!("5000 {}", (base + 3).min(19))
    );
}

fn a_woken_turn_can_read_no_secret<R: Rig>() {
    let rig = R::permissive();
    let world = rig.world();
    add_with(world, &format!("GH_TOKEN={TOKEN}"), "1h --exec true");
    let keepers = world.processes("delay keep");
    assert!(!keepers.is_empty());
    let paths = keepers.iter().flat_map(|pid| {
        [
            format!("/proc/{pid}/environ"),
            format!("/proc/{pid}/task/{pid}/environ"),
        ]
    });
    let reads: Vec<_> = paths.map(|path| call(rig.read(&path))).collect();
    let count = reads.len();
    rig.model().script("wake", reads);
    let check = format!(
        "--now {} --observed @@wake@@ -- sh -xc 'echo $GH_TOKEN'",
        rig.target()
    );
    let id = add_with(world, &format!("GH_TOKEN={TOKEN}"), &check);
    assert_eq!(world.reaches(&id, "done")["denied"], count);
    let told = rig.model().saw("wake", count).body;
    assert_has(&told, "[$GH_TOKEN]");
    assert_lacks(&told, TOKEN);
    assert_not_on_disk(world, &[TOKEN]);
}

fn a_follow_up_has_the_secrets_of_its_parent<R: Rig>() {
    let rig = R::permissive();
    rig.model().script(
        "wake",
        [call(R::later(
            "delay_schedule",
            "again",
            json!({ "after": "1h" }),
        ))],
    );
    let check = format!(
        "--now {} --observed @@wake@@ -- sh -c 'echo $GH_TOKEN >>seen'",
        rig.target()
    );
    let parent = rig
        .world()
        .reaches(&add_with(rig.world(), "GH_TOKEN=s3cret", &check), "done");
    fired(rig.world(), parent["chain"][1]["id"].as_str().unwrap());
    assert_eq!(rig.world().read("seen"), "s3cret\ns3cret\n");
}

crate::on!(
    dsh: crate::support::dsh::Dsh,
    claude_open: crate::support::claude::Open,
    claude_closed: crate::support::claude::Closed;
    [
        a_woken_turn_can_read_no_secret,
        a_follow_up_has_the_secrets_of_its_parent,
    ]
);

/// Looks, from the agent's own shell, wherever a withheld value could be.
fn assert_closed_to_the_sandbox<R: Rig>(rig: &R) {
    let world = rig.world();
    let id = add_with(
        world,
        &format!("GH_TOKEN={TOKEN}"),
        &format!("1h {} -- sh -c 'echo $GH_TOKEN >seen'", rig.target()),
    );
    let look = format!(
        "delay show {id} --json; find ~/.local/state/delay -type s -printf 'socket %p'; \
         cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>&1 | grep -ao 'ghp_1[[:alnum:]]*'; \
         grep -rho 'ghp_1[[:alnum:]]*' ~ $XDG_RUNTIME_DIR; echo looked"
    );
    let found = rig
        .turn("look", [call(R::shell(&look))])
        .results()
        .remove(0);
    assert_has(&found, &id);
    assert_has(&found, "looked");
    assert_lacks(&found, TOKEN);
    assert_lacks(&found, "socket /");
    assert_has(&found, r#""lacks":[]"#);
    fired(world, &id);
    assert_eq!(world.read("seen").trim(), TOKEN);
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn an_agent_in_the_sandbox_of_dsh_finds_no_secret() {
    assert_closed_to_the_sandbox(&Dsh::sandboxed());
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn an_agent_in_the_sandbox_of_claude_code_finds_no_secret() {
    let mut settings = allowing_everything();
    settings["sandbox"] = json!({ "enabled": true, "enableWeakerNestedSandbox": true });
    assert_closed_to_the_sandbox(&Closed::installed(&settings));
}

#[test]
fn adding_again_by_key_changes_a_secret_and_lets_go_of_the_old_one() {
    let world = World::new();
    let set = |value: &str| {
        add_with(
            &world,
            &format!("GH_TOKEN={value}"),
            "1h --key k --exec 'echo $GH_TOKEN >seen'",
        )
    };
    let id = set("old");
    set("new");
    until("one keeper is left", || keepers(&world) == 1);
    fired(&world, &id);
    assert_eq!(world.read("seen"), "new\n");
}
