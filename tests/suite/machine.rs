//! A hostile machine: full or read-only disks, things deleted or replaced underfoot, damaged records and held locks.

use delay::store::{Store, layout::Guarded};

use crate::{
    crashes::at_each_write,
    support::{DELAY, World, assert_has, assert_lacks, traced, until},
};

#[test]
#[ignore = "needs strace: run scripts/test"]
fn a_full_disk_at_any_write_stores_a_whole_task_or_none() {
    at_each_write(
        "error=ENOSPC",
        |_| "add 1h".into(),
        |world, _, ran| {
            let listed = world.delay("list --json").exits(0);
            assert_lacks(&listed.err, "damaged");
            assert_eq!(world.sh("ls -A ~/.local/state/delay/tmp").out, "");
            let is_stored = ran.code == 0 || ran.err.contains("is stored: can't write to stdout");
            assert_eq!(
                listed.json().as_array().unwrap().len(),
                usize::from(is_stored),
                "{ran:?}"
            );
            let names_the_disk = ran.code == 125 && ran.err.contains("No space left");
            assert_eq!(ran.out.is_empty(), names_the_disk, "{ran:?}");
        },
    );
}

#[test]
#[ignore = "needs strace: run scripts/test"]
fn a_full_disk_at_any_write_of_a_runner_loses_nothing() {
    at_each_write(
        "error=ENOSPC",
        |world| format!("run {}", world.add("--now --exec 'echo >>runs' -- true")),
        |world, _, _| {
            world.delay(&format!("fire {}", world.list()[0]["id"].as_str().unwrap()));
            world.delay("watch --once").exits(0);
            let state = world.list()[0]["state"].clone();
            let runs = world.read("runs").len();
            if state == "done" {
                assert_eq!(runs, 1);
            } else {
                assert_eq!(state, "interrupted");
                assert!(runs <= 1, "{runs} runs");
            }
        },
    );
}

#[test]
#[ignore = "needs bubblewrap: run scripts/test"]
fn a_read_only_store_gives_a_clear_error_and_can_still_be_read() {
    let world = World::unwatched();
    let id = world.add("1h");
    let confined =
        |arguments: &str| world.sh(&format!("bwrap --ro-bind / / --dev /dev delay {arguments}"));
    for arguments in ["add 1h".to_owned(), format!("cancel {id}")] {
        let refused = confined(&arguments).exits(125);
        assert_has(&refused.err, "Read-only file system");
        assert_has(&refused.err, world.store().to_str().unwrap());
        assert_eq!(refused.out, "");
    }
    assert_has(confined("list").exits(0).out, &id);
    assert_has(confined("doctor").exits(1).out, "problem store");
    confined("10ms -- true").exits(0);
    assert_eq!(world.list().len(), 1);
}

#[test]
fn a_store_that_cannot_be_made_gives_no_id() {
    let refused = World::new()
        .with("DELAY_HOME", "/dev/null/delay")
        .delay("add 1h --json")
        .exits(125);
    assert_has(&refused.json()["error"]["message"], "/dev/null/delay");
}

#[test]
fn a_deleted_directory_is_named() {
    let world = World::unwatched();
    let script = "mkdir gone; cd gone; \
        delay add --now --exec true; delay add --now -- true; rmdir ../gone";
    let ids = world.sh(script).exits(0).out;
    let [exec, check] = ids.lines().collect::<Vec<_>>()[..] else {
        panic!("{ids}")
    };
    assert_has(world.delay("doctor").exits(1).out, "gone, is gone");
    world.delay("watch --once").exits(0);
    assert_has(&world.reaches(exec, "undelivered")["note"], "gone, is gone");
    assert_has(
        world.delay(&format!("wait {check}")).exits(126).err,
        "gone, is gone",
    );
}

#[test]
fn a_watcher_outlives_the_removal_of_its_store() {
    for remove in [
        "rm -rf ~/.local/state/delay",
        "mv ~/.local/state/delay ~/moved",
        "rm -rf ~/.local/state/delay/pending",
    ] {
        let world = World::unwatched();
        let _watcher = world.watch();
        let waiting = world.start(&format!("wait {}", world.add("1h")));
        until("it waits", || waiting.out().contains("Waiting"));
        world.sh(remove).exits(0);
        world.reaches(&world.add("--now --exec true"), "done");
        waiting.finish().refuses("there is no task");
    }
}

#[test]
fn an_automatic_watcher_leaves_with_its_store() {
    let world = World::new();
    world.add("1h");
    world.reaches(&world.add("--now"), "done");
    until("it is removed", || {
        world.sh("rm -rf ~/.local/state/delay").code == 0
    });
    until("the watcher has left", || {
        world.processes("delay watch").is_empty()
    });
    world.reaches(&world.add("--now --exec true"), "done");
}

#[test]
fn a_watcher_outlives_its_binary() {
    let world = World::unwatched();
    world
        .sh(&format!("rm ../bin/delay; cp {DELAY} ../bin/delay"))
        .exits(0);
    let watcher = world.spawn(world.command("delay").arg("watch"));
    until("it runs", || watcher.err().contains("watching"));
    world.program("delay", "exit 1");
    world.reaches(&world.add("--now --exec true"), "done");
}

#[test]
#[ignore = "needs strace: run scripts/test"]
fn with_no_file_events_the_store_is_polled() {
    let world = World::unwatched();
    let flags =
        "-o /dev/null -e trace=inotify_init1 -e inject=inotify_init1:error=EMFILE delay watch";
    let watcher = world.spawn(world.command("strace").args(flags.split(' ')));
    until("it polls", || watcher.err().contains("no file events"));
    for _ in 0..3 {
        world.reaches(&world.add("--now --exec true"), "done");
    }
}

#[test]
fn a_damaged_or_newer_record_is_named_left_intact_and_stops_nothing() {
    let world = World::unwatched();
    let ids = [(); 4].map(|()| world.add("--now --exec 'echo >>runs'"));
    let path = |at: usize| world.store().join(format!("pending/{}.json", ids[at]));
    let broken = [
        world.read(path(0))[..300].to_owned(),
        world
            .read(path(1))
            .replace(r#""version":2"#, r#""version":3"#),
        String::new(),
    ];
    for (at, text) in broken.iter().enumerate() {
        world.write(path(at), text);
    }

    let reports = [
        world.delay("list").exits(0).err,
        world.delay("watch --once").exits(0).err,
        world.delay("doctor").exits(1).out,
    ];
    for report in &reports {
        for id in &ids[..3] {
            assert_has(report, &format!("{id}.json"));
        }
    }
    assert_has(
        world.delay(&format!("cancel {}", ids[1])).exits(125).err,
        "newer delay",
    );
    assert_eq!([0, 1, 2].map(|at| world.read(path(at))), broken);
    assert_eq!(world.read("runs").len(), 1);
}

#[test]
fn a_leftover_temporary_file_revives_nothing() {
    let world = World::unwatched();
    let id = world.add("--now --exec 'touch woken'");
    let record = world.read(world.store().join(format!("pending/{id}.json")));
    world.delay(&format!("cancel {id}")).exits(0);
    for name in [
        "tmp/.tmpAbCdEf".into(),
        format!("pending/{id}.json.tmp"),
        format!("pending/.{id}.json"),
    ] {
        world.write(world.store().join(name), &record);
    }
    world.delay("watch --once").exits(0);
    assert!(!world.exists("woken"));
    assert_eq!(world.list().len(), 1);
}

#[test]
fn fifty_parallel_updates_lose_none_and_a_held_lock_is_named() {
    let world = World::unwatched().with_sessions(&["a"]);
    let id = world.add("1h --host dsh --session a");
    let grant = format!("delay grant {id} --allow bash --max-calls $n --valid 1h");
    world.sh(&format!("for n in $(seq 50); do {grant} & done; wait"));
    assert_eq!(traced(&world.show(&id), "granted").len(), 50);

    let lock = Store::at(world.store()).lock(Guarded::Task, &id).unwrap();
    assert_has(
        world.delay(&format!("cancel {id}")).exits(125).err,
        lock.path.to_str().unwrap(),
    );
    assert_eq!(world.show(&id)["state"], "waiting");
}

#[test]
fn pruning_spares_whatever_else_is_in_the_stores_folder() {
    let world = World::unwatched();
    let files = [
        "keys/deploy.pem",
        "tmp/notes.txt",
        "sessions/mine/abcdefgh",
        "outbox/mail/abcdefgh",
        "couriers/list.json",
        "grants/2027.json",
    ];
    for file in files {
        world.write(world.store().join(file), "mine");
    }
    world.write(world.store().join("tmp/.tmpAbCdEf"), "left by a crash");
    world
        .sh("find ~/.local/state/delay -exec touch -d '40 days ago' {} +")
        .exits(0);
    world.add("--now");
    world.delay("watch --once").exits(0);
    for file in files {
        assert!(world.exists(world.store().join(file)), "{file}");
    }
    assert!(!world.exists(world.store().join("tmp/.tmpAbCdEf")));
}
