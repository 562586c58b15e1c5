//! Telling the user: `DELAY_NOTIFY`, the desktop, and the next session's first line.

use serde_json::{Value, json};

use crate::support::{World, assert_has, plugin::Plugin, traced, until};

pub const NOTIFIER: &str = "cat >>$HOME/notices";

/// All the notices so far, once there are that many.
#[track_caller]
pub fn notices(world: &World, count: usize) -> Vec<Value> {
    until("the user is told", || {
        let lines = world.read("../home/notices");
        let notices: Vec<Value> = lines
            .lines()
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect();
        (notices.len() >= count).then_some(notices)
    })
}

fn with_desktop() -> World {
    let world = World::new().with_sessions(&["a"]).with("DISPLAY", ":99");
    world.program("notify-send", r#"echo "$*" >>"$HOME/desktop""#);
    world
}

#[test]
fn each_end_is_told_once_with_the_notifiers_own_secret() {
    let world = World::new().with("PHONE_TOKEN", "0123456789abcdef");
    let world = world.with("DELAY_NOTIFY", &format!("[ $PHONE_TOKEN ] && {NOTIFIER}"));
    let passed = world.add("--now --action '$(touch ran)' -- true");
    assert_eq!(notices(&world, 1)[0]["task_id"], passed);
    let failed = world.add("--now -- false");
    assert_eq!(notices(&world, 2)[1]["task_id"], failed);
    until("the watcher has left", || {
        world.processes("delay watch").is_empty()
    });
    world.delay("watch --once").exits(0);
    let told = notices(&world, 2);
    assert_eq!(told.len(), 2);
    assert_eq!(told[0]["summary"], "$(touch ran): done");
    assert_eq!(told[1]["outcome"], "failed");
    assert!(!world.exists("ran"));
}

#[test]
fn a_notifier_that_fails_or_hangs_harms_no_task() {
    let world = World::new().with("DELAY_NOTIFY", "echo no phone; exit 7");
    let id = world.add("--now --exec true");
    let why = until("the failure is traced", || {
        traced(&world.show(&id), "untold").pop()
    });
    assert_has(why, "exited 7: no phone");
    assert_eq!(world.show(&id)["state"], "done");

    let world = world.with("DELAY_NOTIFY", "echo >>hanging; exec sleep 600");
    for count in 1..=3 {
        let id = world.add("--now --exec true");
        world.delay(&format!("wait {id}")).exits(0);
        until("its notifier runs", || world.read("hanging").len() == count);
    }
}

#[test]
fn a_wake_that_is_stuck_is_told_once_and_again_when_it_ends() {
    let world = World::new()
        .with_sessions(&["a"])
        .with("DELAY_NOTIFY", NOTIFIER);
    let id = world.add("--now --host dsh --session a");
    let stuck = &notices(&world, 1)[0];
    assert_eq!(stuck["state"], "due");
    assert_has(&stuck["summary"], "stuck");
    let mut plugin = Plugin::start(&world, &["a"]);
    let mut turn = plugin.claim(&world);
    turn["end"] = json!({ "end": "completed", "text": "at last" });
    plugin.call("ended", turn);
    world.reaches(&id, "done");
    assert_eq!(notices(&world, 2)[1]["reply"], "at last");
}

#[test]
fn the_desktop_shows_only_what_went_wrong_unless_it_is_off() {
    let world = with_desktop();
    world.reaches(&world.add("--now --action quiet -- true"), "done");
    let off = world
        .sh("DELAY_NOTIFY=Off delay add --now --action silenced -- false")
        .exits(0)
        .out;
    world.reaches(off.trim(), "done");
    world.add("--now --action=-build -- false");
    until("it is shown", || world.exists("../home/desktop"));
    until("the watcher has left", || {
        world.processes("delay watch").is_empty()
    });
    let shown = world.read("../home/desktop");
    assert_eq!(shown.lines().count(), 1, "{shown}");
    assert_has(shown, "-build: failed");
}

#[test]
fn news_is_given_once_and_only_in_its_project() {
    let world = World::new();
    world.sh("git init -q . && mkdir sub ../other").exits(0);
    let id = world.add("--now --action build -- false");
    world.reaches(&id, "done");
    let mut plugin = Plugin::start(&world, &["a"]);
    let mut news = |dir: &str| plugin.call("news", json!({ "dir": world.root.join(dir) }));
    assert_eq!(news("other"), Value::Null);
    let line = until("there is news", || {
        news("work/sub").as_str().map(String::from)
    });
    assert_has(&line, "While you were away, build: failed");
    assert_has(&line, &id);
    assert_eq!(news("work"), Value::Null);
}
