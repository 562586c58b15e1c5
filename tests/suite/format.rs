//! A store of each format, with a task in every status. Every later build must open them whole: never edit them.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{World, assert_has, repository};

fn with_fixtures(format: u32) -> World {
    let world = World::unwatched();
    let fixtures = repository().join(format!("tests/fixtures/v{format}"));
    world
        .sh(&format!(
            "mkdir -p ~/.local/state; cp -r '{}' ~/.local/state/delay",
            fixtures.display()
        ))
        .exits(0);
    world
}

/// Each record as it is on disk, and as this build has read it.
fn records(world: &World) -> Vec<(Value, Value)> {
    let paths = ["pending", "ended"]
        .iter()
        .flat_map(|dir| delay::sys::files::paths(&world.store().join(dir)));
    let read = |path| {
        let saved: Value = serde_json::from_str(&world.read(path)).unwrap();
        let read = json!(world.task(saved["id"].as_str().unwrap()));
        (saved, read)
    };
    paths.map(read).collect()
}

/// Whether `now` still holds all that `then` did.
fn keeps(then: &Value, now: &Value) -> bool {
    match then {
        Value::Object(members) => members.iter().all(|(name, value)| keeps(value, &now[name])),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .all(|(at, item)| keeps(item, &now[at])),
        _ => then == now,
    }
}

fn id_of(world: &World, state: &str) -> String {
    let tasks = world.delay("list --all --json").exits(0).json();
    let task = tasks
        .as_array()
        .unwrap()
        .iter()
        .find(|task| task["state"] == state)
        .unwrap();
    task["id"].as_str().unwrap().into()
}

/// A record of format 2, told in the terms of format 1.
fn as_format_1(new: &Value) -> Value {
    let mut old = new.clone();
    let (_, status) = new["status"].as_object().unwrap().iter().next().unwrap();
    old["version"] = json!(1);
    old["ended"] = status["at"].clone();
    old["cut_off"] = json!(status["cut_off"].as_u64().unwrap_or(0));
    old["reply"] = status["how"]["done"]["reply"].clone();
    old["progress"]["attempts"] = new["progress"]["checks"].clone();
    if !status["wake"].is_null() {
        old["wake"] = status["wake"].clone();
        old["wake"]["ending"] = status["wake"]["result"].clone();
        old["wake"]["spent"] = status["wake"]["granted_calls"].clone();
        old["wake"]["launches"] = status["wake"]["attempts"].clone();
        old["wake"]["retry_at"] = status["retry"]["backoff"]["until"].clone();
    }
    if !status["sent"].is_null() {
        old["wake"]["flight"] = json!({ "sent": status["sent"], "taken": status["began"] });
    }
    if !new["plan"]["schedule"]["poll"].is_null() {
        old["plan"]["schedule"]["poll"]["attempts"] =
            new["plan"]["schedule"]["poll"]["max_checks"].clone();
    }
    if let Some(condition) = new["plan"]["check"].get("condition") {
        let command = condition
            .get("command")
            .unwrap_or(&condition["prompt"]["evidence"]);
        let words = command
            .get("program")
            .into_iter()
            .chain(command["args"].as_array().into_iter().flatten());
        let check = &mut old["plan"]["check"];
        check["command"] = words.cloned().collect();
        check["retry_on"] = command["retry_on"].clone();
        check["fail_on"] = command["fail_on"].clone();
        check["prompt"] = condition["prompt"]["prompt"].clone();
    }
    if !status["at"].is_null() {
        old["environment"] = Value::Null;
    }
    old
}

#[test]
fn a_record_of_each_state_opens_whole_from_format_1() {
    let world = with_fixtures(1);
    let mut states = BTreeSet::new();
    for (saved, read) in records(&world) {
        let mut old = as_format_1(&read);
        old["state"] = world.show(saved["id"].as_str().unwrap())["state"].clone();
        assert!(keeps(&saved, &old), "{saved}\n{old}");
        states.insert(saved["state"].to_string());
    }
    assert_eq!(states.len(), 8);
    assert_has(&world.show(&id_of(&world, "due"))["grant"], "make test");
}

#[test]
fn what_format_1_kept_beside_the_state_becomes_the_status() {
    let time = "2027-01-02T08:42:00Z";
    let prompt = json!({ "text": "is it up?", "judge": "judge" });
    let check = |command| json!({ "command": command, "retry_on": [], "fail_on": [], "prompt": prompt, "timeout": "1m" });
    let cases = [
        (
            "/wake/retry_at",
            json!(time),
            "/status/due/retry/backoff/until",
            json!(time),
        ),
        (
            "/wake/flight",
            json!({ "sent": time, "taken": null }),
            "/status/sent/sent",
            json!(time),
        ),
        (
            "/wake/flight",
            json!({ "sent": time, "taken": time }),
            "/status/unconfirmed/began",
            json!(time),
        ),
        (
            "/wake/spent",
            json!(2),
            "/status/due/wake/granted_calls",
            json!(2),
        ),
        (
            "/plan/check",
            check(json!([])),
            "/plan/check/condition/prompt",
            json!({ "prompt": prompt, "evidence": null }),
        ),
        (
            "/plan/check",
            check(json!(["ls", "-l"])),
            "/plan/check/condition/prompt/evidence/args",
            json!(["-l"]),
        ),
    ];
    for (from, old, to, new) in cases {
        let world = with_fixtures(1);
        let id = id_of(&world, "due");
        let path = world.store().join(format!("pending/{id}.json"));
        world.change_json(path.to_str().unwrap(), |record| {
            *record.pointer_mut(from).unwrap() = old
        });
        assert_eq!(json!(world.task(&id)).pointer(to), Some(&new), "{from}");
    }
}

#[test]
fn a_record_of_each_status_opens_whole_from_format_2() {
    let mut statuses = BTreeSet::new();
    let world = with_fixtures(2);
    for (saved, read) in records(&world) {
        assert!(keeps(&saved, &read), "{saved}\n{read}");
        let status = saved["status"].as_object().unwrap().keys().next().unwrap();
        statuses.insert(format!(
            "{status} {}",
            world.show(saved["id"].as_str().unwrap())["state"]
        ));
    }
    assert_eq!(statuses.len(), 10, "{statuses:?}");
}

#[test]
fn old_pending_records_still_run_even_as_an_editor_saved_them() {
    for format in [1, 2] {
        let world = with_fixtures(format);
        let waiting = id_of(&world, "waiting");
        let running = id_of(&world, "running");
        let path = world.store().join(format!("pending/{waiting}.json"));
        let mut record: Value = serde_json::from_str(&world.read(&path)).unwrap();
        record["a_later_field"] = true.into();
        world.write(&path, format!("\u{feff}{record:#}\n").replace('\n', "\r\n"));
        world.delay(&format!("fire {waiting}")).exits(0);
        world.delay("watch --once").exits(0);
        assert_eq!(world.reaches(&waiting, "done")["reply"], "kept");
        assert_eq!(world.show(&running)["state"], "interrupted");
    }
}

#[test]
fn a_due_wake_of_format_1_is_delivered_with_its_grant() {
    let world = with_fixtures(1);
    let id = id_of(&world, "due");
    let grant = world
        .store()
        .join(format!("grants/{}.json", world.task(&id).chain.id));
    world.change_json(grant.to_str().unwrap(), |grant| {
        grant["until"] = json!("2999-01-01T00:00:00Z")
    });
    // The watcher puts the index back.
    world.delay("watch --once").exits(0);
    let mut plugin = crate::support::plugin::Plugin::start(&world, &["session-1"]);
    let mut call = plugin.claim(&world);
    call["tool"] = json!("bash");
    call["input"] = json!({ "command": "make test" });
    assert_eq!(plugin.call("gate", call)["granted"], true);
    plugin.end("completed");
    world.reaches(&id, "done");
}

#[test]
fn a_watcher_that_can_read_only_format_1_keeps_no_task_from_firing() {
    let world = World::new();
    let _locks = ["watcher.lock", "watcher.claim"]
        .map(|name| delay::sys::lock::Lock::wait(world.store().join(name)).unwrap());
    let id = world.add("--now --exec 'echo fired'");

    assert_eq!(world.reaches(&id, "done")["reply"], "fired");
}
