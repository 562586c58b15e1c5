//! Records in format 1, one of each state. Every later build must open them whole: never edit or regenerate them.

use serde_json::Value;

use crate::support::{World, assert_has, repository};

fn with_fixtures() -> World {
    let world = World::unwatched();
    world
        .sh(&format!(
            "mkdir -p ~/.local/state; cp -r {} ~/.local/state/delay",
            repository().join("tests/fixtures/v1").display()
        ))
        .exits(0);
    world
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

#[test]
fn a_record_of_each_state_opens_whole() {
    let world = with_fixtures();
    let store = delay::store::Store::at(world.store());
    let mut states = std::collections::BTreeSet::new();
    for path in ["pending", "ended"]
        .iter()
        .flat_map(|dir| delay::sys::files::paths(&world.store().join(dir)))
    {
        let saved: Value = serde_json::from_str(&world.read(path)).unwrap();
        let id = saved["id"].as_str().unwrap();
        assert!(
            keeps(&saved, &serde_json::json!(store.get(id).unwrap())),
            "{saved}"
        );
        assert_eq!(world.show(id)["state"], saved["state"]);
        states.insert(saved["state"].to_string());
    }
    assert_eq!(states.len(), 8);
    let granted = world
        .list()
        .into_iter()
        .find(|task| task["state"] == "due")
        .unwrap();
    assert_has(
        &world.show(granted["id"].as_str().unwrap())["grant"],
        "make test",
    );
}

#[test]
fn old_pending_records_still_run_even_as_an_editor_saved_them() {
    let world = with_fixtures();
    let pending: Vec<_> = ["waiting", "running"]
        .map(|state| {
            world
                .list()
                .into_iter()
                .find(|task| task["state"] == state)
                .unwrap()["id"]
                .as_str()
                .unwrap()
                .to_owned()
        })
        .into();
    let path = world.store().join(format!("pending/{}.json", pending[0]));
    let mut record: Value = serde_json::from_str(&world.read(&path)).unwrap();
    record["a_later_field"] = true.into();
    world.write(&path, format!("\u{feff}{record:#}\n").replace('\n', "\r\n"));
    world.delay(&format!("fire {}", pending[0])).exits(0);
    world.delay("watch --once").exits(0);
    assert_eq!(
        (
            world.reaches(&pending[0], "done")["reply"].as_str(),
            &world.show(&pending[1])["state"]
        ),
        (Some("kept"), &Value::from("interrupted"))
    );
}
