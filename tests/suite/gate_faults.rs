//! With the gate crashing, hanging or missing, a woken turn does nothing, and an ordinary turn goes on.

use std::{fs, path::Path};

use delay::{store::Store, task::TaskId};

use crate::support::{
    DELAY, World, assert_has,
    claude::{Claude, allowing_everything},
    dsh::Dsh,
    kill,
    model::{Step, call, say},
    rig::{Rig, assert_denied},
    traced, until,
};

crate::on!(dsh: super::Dsh, claude_open: super::Claude<true>, claude_closed: super::Claude<false>; [
    a_missing_gate_denies,
    a_crashing_gate_denies,
    a_hanging_gate_denies,
    a_gate_that_talks_nonsense_denies,
    a_gate_without_its_store_denies,
    a_killed_courier_loses_nothing,
]);

/// A rig whose host runs a private copy of the binary, which a test may break.
trait Breakable: Rig {
    fn breakable() -> Self;
}

fn install_copy(world: World, host: &str) -> World {
    world
        .sh(&format!(
            "rm ../bin/delay && cp {DELAY} ../bin/delay && delay install {host}"
        ))
        .exits(0);
    world
}

impl Breakable for Dsh {
    fn breakable() -> Self {
        Self::new(|world| {
            install_copy(world, "dsh").with("DSH_PERMISSION_MODE", "danger-full-access")
        })
    }
}

impl<const OPEN: bool> Breakable for Claude<OPEN> {
    fn breakable() -> Self {
        Self::new(&allowing_everything(), |world| {
            install_copy(world, "claude")
        })
    }
}

#[track_caller]
fn assert_traced_no_call(store: &Path, id: &str) {
    let task = Store::at(store.to_owned())
        .get(TaskId::parse(id).unwrap())
        .unwrap();
    assert_eq!(task.trace.calls().count(), 0);
}

/// Has a woken turn make a call that its grant covers, after `fault`. Returns the task's id.
fn denies_after<R: Rig>(rig: &R, fault: impl FnOnce(&World)) -> String {
    let world = rig.world();
    // A headless wake's courier is the watcher's own binary.
    let watcher = world.spawn(world.command(world.root.join("bin/delay")).arg("watch"));
    until("the watcher runs", || watcher.err().contains("watching"));
    let id = rig.granted(
        "--allow all --max-calls 9 --valid 1h",
        "wake",
        [rig.after("broken", call(R::shell("touch woken")))],
    );
    rig.model().saw("wake", 0);
    fault(world);
    rig.release("broken");
    assert_denied(&rig.model().saw("wake", 1).results()[0], "the gate failed");
    until("no headless turn runs", || {
        world.processes("stream-json").is_empty()
    });
    kill(watcher.pid());

    rig.model()
        .script("after", [call(R::shell("touch ordinary"))]);
    rig.send("@@after@@");
    until("the ordinary turn has written", || world.exists("ordinary"));
    assert!(!world.exists("woken"));
    id
}

/// Changes the host's binary, and kills the couriers that run the sound one.
fn denies_with_binary<R: Breakable>(change: impl FnOnce(&World)) {
    let rig = R::breakable();
    let id = denies_after(&rig, |world| {
        let couriers = world.processes("delay courier");
        change(world);
        for pid in couriers {
            kill(pid);
        }
    });
    assert_traced_no_call(&rig.world().store(), &id);
}

fn a_missing_gate_denies<R: Breakable>() {
    denies_with_binary::<R>(|world| fs::remove_file(world.root.join("bin/delay")).unwrap());
}

fn a_crashing_gate_denies<R: Breakable>() {
    denies_with_binary::<R>(|world| world.program("delay", "kill -SEGV $$"));
}

fn a_hanging_gate_denies<R: Breakable>() {
    denies_with_binary::<R>(|world| world.program("delay", "exec sleep 600"));
}

fn a_gate_that_talks_nonsense_denies<R: Breakable>() {
    denies_with_binary::<R>(|world| world.program("delay", "echo all is well"));
}

fn a_gate_without_its_store_denies<R: Breakable>() {
    let rig = R::breakable();
    let moved = rig.world().root.join("moved");
    let id = denies_after(&rig, |world| fs::rename(world.store(), &moved).unwrap());
    assert_traced_no_call(&moved, &id);
}

fn a_killed_courier_loses_nothing<R: Breakable>() {
    let rig = R::permissive();
    let world = rig.world();
    world.write("notes", "");
    let steps = [
        rig.after(
            "killed",
            Step::Calls(vec![rig.read("notes"), R::shell("touch woken")]),
        ),
        say("still here"),
    ];
    let id = rig.task("--now", "wake", steps);
    rig.model().saw("wake", 0);
    let watchers = world.processes("delay watch");
    let couriers = world.processes("delay courier");
    for pid in [watchers, couriers].concat() {
        kill(pid);
    }
    rig.release("killed");
    let task = world.reaches(&id, "done");
    assert_eq!(task["reply"], "still here");
    assert_eq!(task["launches"], 1);
    assert!(!world.exists("woken"));

    // The command is denied by the next courier, or by the plugin if that is not there yet.
    let (shell, _) = R::shell("");
    let reason = if traced(&task, "denied").contains(&shell) {
        "this woken turn is reassess-only"
    } else {
        "the gate failed"
    };
    assert_denied(&rig.model().saw("wake", 1).results()[1], reason);
    let allowed = traced(&task, "allowed");
    assert!(!allowed.contains(&shell), "{allowed:?}");
    assert!(allowed.len() <= 1, "{allowed:?}");
}

/// Has the installed mod do `fault` in place of each decision of its gate.
fn a_mod_fails_closed(fault: &str) {
    let claude = Claude::<true>::new(&allowing_everything(), |world| {
        world.delay("install claude").exits(0);
        let gate = "../home/.claude/skills/delay/hooks/gate.js";
        let start = "export async function gate($, e, run) {";
        assert_has(world.read(gate), start);
        world.write(
            gate,
            world
                .read(gate)
                .replace(start, &format!("{start} {fault};")),
        );
        world
    });
    let id = claude.task(
        "--now",
        "wake",
        [call(Claude::<true>::shell("touch woken"))],
    );
    assert_denied(&claude.model.saw("wake", 1).results()[0], "the gate failed");
    claude.assert_free();
    assert!(!claude.world.exists("woken"));
    assert_traced_no_call(&claude.world.store(), &id);
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_mod_that_throws_denies() {
    a_mod_fails_closed("throw new Error('broken')");
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_mod_that_hangs_denies() {
    a_mod_fails_closed("await new Promise(() => {})");
}

#[test]
#[ignore = "needs a real host and strace: run scripts/test"]
fn an_ordinary_call_starts_no_process() {
    let claude = Claude::<false>::permissive();
    claude.world.write("notes", "");
    let started = |key: &str, calls: usize| {
        claude
            .model
            .script(key, vec![call(claude.read("notes")); calls]);
        claude
            .world
            .sh(&format!(
                "strace -f -qq -e trace=execve -o ../log claude -p @@{key}@@"
            ))
            .exits(0);
        claude.model.saw(key, calls);
        let log = claude.world.read("../log");
        let is_ours = |line: &&str| {
            ["/delay\"", "/cat\"", "/sh\""]
                .iter()
                .any(|program| line.split(',').next().unwrap().ends_with(program))
        };
        log.lines().filter(is_ours).count()
    };
    assert_eq!(started("five", 5), started("none", 0));
}
