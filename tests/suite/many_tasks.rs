//! Commands for a user who has many tasks, in several projects.

use serde_json::json;

use crate::support::{
    World, assert_has, assert_lacks, claude::Closed, fake_host::FakeHost, model::say, rig::Rig,
    terminal::Terminal,
};

#[test]
fn the_list_shows_each_tasks_project_and_can_keep_to_this_one() {
    let world = World::unwatched();
    world.sh("git init -q . && mkdir sub ../shop").exits(0);
    let here = world.sh("cd sub && delay add 1h").exits(0).out;
    let there = world.sh("cd ../shop && delay add 2h").exits(0).out;
    assert_has(world.delay("list").out, "shop");
    assert_eq!(world.list()[1]["dir"], json!(world.root.join("shop")));
    let listed = world.delay("list --here").exits(0).out;
    assert_has(&listed, here.trim());
    assert_lacks(&listed, there.trim());
}

#[test]
fn cancel_takes_several_ids_a_key_or_all() {
    let world = World::unwatched();
    let ids = ["1h", "2h", "3h --key ci", "4h", "5h"].map(|flags| world.add(flags));
    let states = || {
        ids.each_ref()
            .map(|id| world.show(id)["state"].as_str().unwrap().to_owned())
            .join(" ")
    };
    world.delay("cancel").exits(2);
    world
        .delay(&format!("cancel {} nosuchid", ids[0]))
        .refuses("nosuchid");
    assert_eq!(states(), "waiting waiting waiting waiting waiting");
    world
        .delay(&format!("cancel {} {}", ids[0], ids[1]))
        .exits(0);
    world.delay("cancel --key ci").exits(0);
    assert_eq!(states(), "cancelled cancelled cancelled waiting waiting");
    world.delay("cancel --all").exits(0);
    assert_eq!(
        states(),
        "cancelled cancelled cancelled cancelled cancelled"
    );
}

#[test]
fn fire_tries_an_interrupted_wake_again_and_wait_prints_its_reply() {
    let host = FakeHost::start();
    let id = host.task("--now");
    host.next_turn().fail(400);
    host.world.reaches(&id, "undelivered");
    host.world.delay(&format!("fire {id}")).exits(0);
    let waiting = host.world.start(&format!("wait {id} --turn --quiet"));
    host.next_turn().complete("second time lucky");
    assert_has(waiting.finish().exits(0).out, "second time lucky");
    host.world
        .delay(&format!("fire {id}"))
        .refuses("already done");
}

#[test]
fn a_task_that_is_fired_again_gets_only_the_same_secrets() {
    let world = World::new().with("DEPLOY_TOKEN", "staging-0123456789");
    let id = world.add("--now --exec 'echo $DEPLOY_TOKEN >>seen; [ -e ready ] || exit 127'");
    world.reaches(&id, "undelivered");
    world.delay(&format!("fire {id}")).exits(0);
    world.reaches(&id, "undelivered");
    assert_eq!(world.read("seen"), "staging-0123456789\n".repeat(2));

    world.write("ready", "");
    assert_has(
        world
            .sh(&format!("DEPLOY_TOKEN=prod-0123456789 delay fire {id}"))
            .err,
        "it lacks DEPLOY_TOKEN",
    );
    world.reaches(&id, "done");
    assert_lacks(world.read("seen"), "prod");
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn open_resumes_a_closed_session_here_and_says_where_an_open_one_is() {
    let claude = Closed::permissive();
    let world = &claude.world;
    let id = claude.task("--now", "wake", [say("all is well")]);
    world.reaches(&id, "done");
    assert_has(
        world.delay(&format!("open {id}")).exits(0).out,
        &format!("--resume {}", claude.session),
    );
    let terminal = Terminal::open(world, 120, &format!("cd / && delay open {id}"));
    terminal.shows(world, "all is well");
    claude.enters("idle");
    assert_has(world.delay(&format!("open {id}")).exits(0).out, "is open");
    world
        .delay(&format!("open {}", world.add("1h")))
        .refuses("wakes no session");
}
