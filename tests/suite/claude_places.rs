//! A wake goes to where its Claude Code session is now, and its conclusion reaches whoever has the session open.

use serde_json::json;

use crate::support::{
    World, assert_has, assert_lacks,
    claude::{Closed, Open, allowing_everything},
    model::{call, say},
    rig::{Rig, stored_id},
    traced, until,
};

fn trust(world: &World, folder: &str) {
    let folder = world.root.join(folder).display().to_string();
    let trusted = json!({ "hasTrustDialogAccepted": true });
    world.change_json("../home/.claude.json", |state| {
        state["projects"][folder] = trusted
    });
}

/// Opens the session while its wake runs headless, and has a turn there. The wake concludes on `release("go")`.
fn type_during_a_wake(claude: &mut Closed) -> String {
    let id = claude.task(
        "--now",
        "wake",
        [claude.after("go", say("the build is broken"))],
    );
    claude.model.saw("wake", 0);
    claude.open(&format!("--resume {}", claude.session));
    claude.send("@@meanwhile@@");
    claude.terminal().shows(&claude.world, "done meanwhile");
    id
}

fn set_task(claude: &Open) -> String {
    let set = call(Open::later(
        "delay_schedule",
        "wake",
        json!({ "after": "1h" }),
    ));
    stored_id(&claude.turn("set", [set]).results()[0])
}

fn fire_with_a_grant(claude: &Open, id: &str) {
    claude
        .world
        .delay(&format!("grant {id} --allow bash --max-calls 1 --valid 1h"))
        .exits(0);
    claude.world.delay(&format!("fire {id}")).exits(0);
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_closed_session_is_woken_where_cd_took_it() {
    let mut claude = Open::new(&allowing_everything(), |world| {
        world.write("../other/notes", "");
        trust(&world, "other");
        world.delay("install claude").exits(0);
        world
    });
    let id = set_task(&claude);
    claude.type_line("/cd ../other");
    claude.terminal().shows(&claude.world, "Moved to");
    claude.exit();
    claude
        .model
        .script("wake", [call(Open::shell("touch here"))]);
    fire_with_a_grant(&claude, &id);
    claude.world.reaches(&id, "done");
    assert!(claude.world.exists("../other/here"));
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_closed_session_keeps_its_added_directories() {
    let mut claude = Open::installed(&json!({ "permissions": { "defaultMode": "default" } }));
    let files = ["../flag/notes", "../typed/notes", "../never/notes"];
    for file in files {
        claude.world.write(file, "needle");
    }
    claude.exit();
    // It rewrites the same file as it leaves.
    until("the process has gone", || {
        claude.world.processes("claude --session-id").is_empty()
    });
    trust(&claude.world, "flag");
    trust(&claude.world, "typed");
    claude.open(&format!("--add-dir ../flag --resume {}", claude.session));
    claude.type_line("/add-dir ../typed");
    claude
        .terminal()
        .shows(&claude.world, "Yes, for this session");
    until("the folder is added", || {
        claude.terminal().press(&claude.world, "Enter");
        claude.terminal().screen(&claude.world).contains("Added ")
    });
    claude.exit();
    for key in ["first", "second"] {
        claude.world.reaches(
            &claude.task("--now", key, files.map(|file| call(claude.read(file)))),
            "done",
        );
        let results = claude.model.saw(key, 3).results();
        assert_eq!(results.len(), 3);
        assert_has(&results[0], "needle");
        assert_has(&results[1], "needle");
        assert_lacks(&results[2], "needle");
    }
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_session_whose_worktree_was_removed_is_woken_in_the_repository_with_no_grant() {
    let mut claude = Open::permissive();
    claude.exit();
    let commit = "git -c user.name=u -c user.email=u@example.test commit -q -m start";
    claude
        .world
        .sh(&format!(
            "git init -q . && echo needle >notes && git add notes && {commit}"
        ))
        .exits(0);
    claude.session = "22222222-0000-4000-8000-000000000000".into();
    claude.open(&format!("-w one --session-id {}", claude.session));
    let id = set_task(&claude);
    claude.exit();
    until("the worktree is removed", || {
        !claude.world.exists(".claude/worktrees/one")
    });

    let search = Open::own("delay_search", json!({ "pattern": "needle" }));
    claude
        .model
        .script("wake", [call(search), call(Open::shell("touch escaped"))]);
    fire_with_a_grant(&claude, &id);
    assert_eq!(
        traced(&claude.world.reaches(&id, "done"), "denied"),
        ["Bash"]
    );
    let request = claude.model.saw("wake", 2);
    assert_has(request.prompts(), "worktrees/one\", is gone");
    assert_has(&request.results()[0], "notes");
    assert_has(&request.results()[1], "revoked");
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_conclusion_reaches_a_session_that_was_opened_during_its_headless_turn() {
    let mut claude = Closed::permissive();
    let id = type_during_a_wake(&mut claude);
    claude.release("go");
    claude.world.reaches(&id, "done");
    claude
        .terminal()
        .shows(&claude.world, "the build is broken");
    assert_has(claude.turn("after", []).prompts(), "the build is broken");

    claude.exit();
    let later = claude.turn("later", []);
    assert_eq!(
        later
            .body
            .to_string()
            .matches("the build is broken")
            .count(),
        1
    );
    assert!(later.history().contains(&"meanwhile".into()));
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_conclusion_reaches_a_session_that_was_closed_again_before_it_was_said() {
    let mut claude = Closed::permissive();
    let id = type_during_a_wake(&mut claude);
    claude.type_line("/exit");
    until("the terminal has closed", || {
        claude.terminal().screen(&claude.world).is_empty()
    });
    claude.release("go");
    claude.world.reaches(&id, "done");
    claude
        .print(&["--resume", &claude.session, "@@later@@"])
        .exits(0);
    assert_has(&claude.model.saw("later", 0).body, "the build is broken");
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_conclusion_that_the_model_has_not_seen_outlives_the_process() {
    let mut claude = Closed::permissive();
    type_during_a_wake(&mut claude);
    claude.release("go");
    claude
        .terminal()
        .shows(&claude.world, "the build is broken");
    claude.exit();
    let later = claude.turn("later", []);
    assert_has(&later.body, "the build is broken");
    assert!(later.history().contains(&"meanwhile".into()));
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_conclusion_that_the_conversation_has_is_not_told_again() {
    let mut claude = Closed::permissive();
    for reply in ["first finding", "second finding"] {
        claude
            .world
            .reaches(&claude.task("--now", "wake", [say(reply)]), "done");
    }
    claude.open(&format!("--resume {}", claude.session));
    let told = claude.turn("after", []).body.to_string();
    assert_eq!(told.matches("first finding").count(), 1);
    assert_eq!(told.matches("second finding").count(), 1);
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_wake_waits_for_a_directory_that_is_gone() {
    let claude = Closed::permissive();
    let id = claude.task("1h", "wake", []);
    let until_back =
        format!("delay fire {id}; until delay list | grep -q 'put it back'; do sleep 0.05; done");
    claude
        .world
        .sh(&format!(
            "cd .. && mv work away; {until_back}; mv away work"
        ))
        .exits(0);
    assert_eq!(claude.world.reaches(&id, "done")["launches"], 1);
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_read_outside_the_sessions_directories_is_traced_as_denied() {
    let claude = Closed::installed(&json!({}));
    claude.world.write("../out/notes", "text");
    let id = claude.task("--now", "wake", [call(claude.read("../out/notes"))]);
    let task = claude.world.reaches(&id, "done");
    assert_eq!(traced(&task, "allowed").len(), 0);
    assert_eq!(task["denied"], 1);
}
