//! With the gate crashing, hanging or missing, a woken turn does nothing, and an ordinary turn goes on.

use serde_json::json;

use crate::support::{
    DELAY, World, assert_has,
    claude::{Claude, allowing_everything},
    dsh::Dsh,
    kill,
    model::{Step, call, say},
    rig::Rig,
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

fn denies_when<R: Breakable>(fault: impl FnOnce(&World)) {
    let rig = R::breakable();
    let world = rig.world();
    // A headless wake's courier is the watcher's own binary.
    let watcher = world.spawn(world.command(world.root.join("bin/delay")).arg("watch"));
    until("the watcher runs", || watcher.err().contains("watching"));
    rig.granted(
        "--allow all --max-calls 9 --valid 1h",
        "wake",
        [rig.after("broken", call(R::shell("touch woken")))],
    );
    rig.model().saw("wake", 0);
    fault(world);
    rig.release("broken");
    assert_has(&rig.model().saw("wake", 1).results()[0], "delay: ");
    until("no headless turn runs", || {
        world.processes("stream-json").is_empty()
    });
    kill(watcher.pid());

    rig.model()
        .script("after", [call(R::shell("touch ordinary"))]);
    rig.send("@@after@@");
    until("the ordinary turn has written", || world.exists("ordinary"));
    assert!(!world.exists("woken"));
}

fn replaced_by(script: &str) -> impl FnOnce(&World) {
    move |world| {
        let couriers = world.processes("delay courier");
        if script.is_empty() {
            std::fs::remove_file(world.root.join("bin/delay")).unwrap()
        } else {
            world.program("delay", script)
        }
        couriers.into_iter().for_each(kill);
    }
}

fn a_missing_gate_denies<R: Breakable>() {
    denies_when::<R>(replaced_by(""));
}

fn a_crashing_gate_denies<R: Breakable>() {
    denies_when::<R>(replaced_by("kill -SEGV $$"));
}

fn a_hanging_gate_denies<R: Breakable>() {
    denies_when::<R>(replaced_by("exec sleep 600"));
}

fn a_gate_that_talks_nonsense_denies<R: Breakable>() {
    denies_when::<R>(replaced_by("echo all is well"));
}

fn a_gate_without_its_store_denies<R: Breakable>() {
    denies_when::<R>(|world| std::fs::rename(world.store(), world.root.join("moved")).unwrap());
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
    [
        world.processes("delay watch"),
        world.processes("delay courier"),
    ]
    .concat()
    .into_iter()
    .for_each(kill);
    rig.release("killed");
    let task = world.reaches(&id, "done");
    assert_eq!(
        (&task["reply"], &task["launches"], world.exists("woken")),
        (&json!("still here"), &json!(1), false)
    );
    assert_has(rig.model().saw("wake", 1).results().join("\n"), "delay: ");
    assert!(traced(&task, "allowed").len() <= 1);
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
    claude.task(
        "--now",
        "wake",
        [call(Claude::<true>::shell("touch woken"))],
    );
    assert_has(
        &claude.model.saw("wake", 1).results()[0],
        "delay: the gate failed",
    );
    claude.assert_free();
    assert!(!claude.world.exists("woken"));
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
