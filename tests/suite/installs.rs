//! `delay install` and `uninstall`: they keep what is the user's, and undo each other.

use crate::support::{DELAY, World, assert_has};

const PATCH: &str = "../home/.dsh/profiles/web/cordis.patch.yml";
const SETTINGS: &str = "../home/.claude/settings.json";
const MINE: &str = concat!(
    "\u{feff}{\r\n",
    "  // mine\r\n",
    "  \"model\": \"opus\",\r\n",
    "  \"hooks\": {\r\n",
    "    \"Stop\": [\r\n",
    "      { \"hooks\": [{ \"type\": \"command\", \"command\": \"say done\" }] }\r\n",
    "    ]\r\n",
    "  }\r\n",
    "}\r\n",
);

/// A world whose `systemctl` only keeps a log, since no user manager runs in a test.
fn world() -> World {
    let world = World::new();
    world.program(
        "systemctl",
        r#"[ "$2" = is-enabled ] || echo "$@" >>"$TMPDIR/systemctl""#,
    );
    world
}

fn snapshot(world: &World) -> String {
    world
        .sh("cd ..; find home work | sort; find home work -type f -exec cksum {} + | sort")
        .out
}

#[test]
fn each_install_says_what_it_does_is_idempotent_and_is_undone() {
    for has_files in [false, true] {
        for what in ["dsh", "claude", "claude --project", "service"] {
            let world = world();
            if has_files {
                world.write(PATCH, "# mine\n- id: hmr # off\n  disabled: true\n");
                world.write(SETTINGS, MINE);
                world.write(".claude/settings.local.json", "{}");
                world.write(
                    "../home/.claude.json",
                    "{\n  \"mcpServers\": {\n    \"other\": { \"command\": \"x\" }\n  }\n}",
                );
            }
            let before = snapshot(&world);
            assert_has(
                world
                    .delay(&format!("install {what} --dry-run"))
                    .exits(0)
                    .out,
                "would create",
            );
            assert_eq!(snapshot(&world), before);
            assert_has(
                world.delay(&format!("install {what}")).exits(0).out,
                "created",
            );
            let installed = snapshot(&world);
            assert_has(
                world.delay(&format!("install {what}")).exits(0).out,
                "nothing to change",
            );
            assert_has(
                world
                    .delay(&format!("uninstall {what} --dry-run"))
                    .exits(0)
                    .out,
                "would remove",
            );
            assert_eq!(snapshot(&world), installed);
            assert_eq!(world.read(SETTINGS).contains("// mine\r\n"), has_files);
            assert_eq!(world.read(PATCH).contains("# off"), has_files);
            assert_has(
                world.delay(&format!("uninstall {what}")).exits(0).out,
                "removed",
            );
            assert_eq!(snapshot(&world), before, "{what}");
            assert_has(
                world.delay(&format!("uninstall {what}")).exits(0).out,
                "nothing to change",
            );
        }
    }
}

#[test]
fn a_file_that_cannot_be_parsed_is_refused_and_nothing_changes() {
    let broken = [("dsh", PATCH, "- [unclosed"), ("dsh", PATCH, "a: b")];
    for (what, path, text) in broken {
        let world = world();
        world.write(path, text);
        let before = snapshot(&world);
        world
            .delay(&format!("install {what}"))
            .refuses(path.rsplit('/').next().unwrap());
        assert_eq!(snapshot(&world), before);
    }
}

#[test]
fn an_upgrade_refreshes_our_files_and_keeps_the_users_edits() {
    let world = world();
    world.sh(&format!("cp {DELAY} 'old delay'")).exits(0);
    world.sh("'./old delay' install claude").exits(0);
    world.sh("'./old delay' install dsh").exits(0);
    world.sh("~/.claude/scripts/delay-run.sh 0").exits(0);
    world.write("../home/.claude/agents/delay-once.md", "my own");
    world.write("../home/.dsh/profiles/web/delay/index.js", "stale");
    assert_has(world.delay("doctor").exits(1).out, "out of date");

    assert_has(world.delay("install claude").exits(0).out, "kept your own");
    world.delay("install dsh").exits(0);
    assert_eq!(world.sh("grep -rl -e 'old delay' -e '^stale' ~").out, "");
    world.delay("doctor").exits(0);
    world.delay("uninstall claude").exits(0);
    assert_eq!(world.read("../home/.claude/agents/delay-once.md"), "my own");
    assert!(!world.exists("../home/.claude/skills"));
}

#[test]
#[ignore = "needs systemd-analyze: run scripts/test"]
fn the_service_is_a_valid_unit_that_spares_running_wakes() {
    let world = world().with("DELAY_HOME", "/var/tmp/100% \"odd\" name");
    world.delay("install service").exits(0);
    assert_has(
        world.read("../tmp/systemctl"),
        "--user enable delay.service",
    );
    assert_has(
        world.read("../home/.config/systemd/user/delay.service"),
        "KillMode=process",
    );
    assert_eq!(
        world
            .sh("systemd-analyze verify --user ~/.config/systemd/user/delay.service")
            .exits(0)
            .err,
        ""
    );
    world.program("systemctl", "echo broken; exit 1");
    assert_has(
        world.delay("install service").exits(125).err,
        "is not enabled",
    );
    assert_has(
        world.delay("doctor").exits(1).out,
        "installed, but not enabled",
    );

    // The real systemctl, which finds no manager in this world.
    let world = World::new();
    assert_has(
        world.delay("install service").exits(0).out,
        "will start at your next login",
    );
    assert_eq!(
        world
            .sh("find ~ -type l -name delay.service")
            .out
            .lines()
            .count(),
        1
    );
    assert_has(
        world.delay("install service").exits(0).out,
        "nothing to change",
    );
    world.delay("uninstall service").exits(0);
    assert_eq!(world.sh("find ~ -name delay.service").out, "");
}

#[test]
fn doctor_gives_each_problem_its_fix() {
    let world = World::unwatched().with_sessions(&["a"]);
    world.delay("doctor").exits(0);
    world.add("1h --host dsh --session a");
    let report = world.delay("doctor --json").exits(1).json();
    let problems = report["checks"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|check| check["level"] == "problem");
    let fixes: Vec<_> = problems
        .map(|check| check["fix"].as_str().unwrap())
        .collect();
    assert_eq!(
        fixes,
        [
            "run `delay watch`",
            "run `delay install dsh`",
            "start `dsh --profile web`"
        ]
    );
}

#[test]
#[ignore = "needs bubblewrap: run scripts/test"]
fn a_file_that_cannot_be_changed_stops_all_of_an_install_and_its_dry_run() {
    let world = world();
    world.write(PATCH, "# mine\n[]\n");
    world.write("../home/.claude/agents/mine.md", "");
    let confined = |mount: &str, path: &str, arguments: &str| {
        let path = world.dir.join(path).canonicalize().unwrap();
        world.sh(&format!(
            "bwrap --dev-bind / / {mount} {0} {0} delay {arguments}",
            path.display()
        ))
    };
    let refuses = |mount: &str, path: &str, arguments: &str| {
        let before = snapshot(&world);
        for flag in ["--dry-run", ""] {
            assert_has(
                confined(mount, path, &format!("{arguments} {flag}"))
                    .exits(125)
                    .err,
                "nothing was changed",
            );
            assert_eq!(snapshot(&world), before);
        }
    };
    refuses("--ro-bind", PATCH, "install dsh");
    refuses("--ro-bind", "../home/.claude/agents", "install claude");
    confined("--bind", PATCH, "install dsh").exits(0);
    assert_has(world.read(PATCH), "delay");
    refuses(
        "--bind",
        "../home/.dsh/profiles/web/delay/index.js",
        "uninstall dsh",
    );
}

#[test]
#[ignore = "needs strace: run scripts/test"]
fn an_install_that_fails_halfway_is_taken_back() {
    let world = world();
    world.write(PATCH, "# mine\n[]\n");
    for (arguments, calls) in [("install dsh", "/^rename"), ("uninstall dsh", "/^unlink")] {
        let before = snapshot(&world);
        let strace = format!("strace -o /dev/null -e inject={calls}:error=EIO:when=5");
        assert_has(
            world
                .sh(&format!("{strace} delay {arguments}"))
                .exits(125)
                .err,
            "nothing was changed",
        );
        assert_eq!(snapshot(&world), before);
        world.delay(arguments).exits(0);
    }
    let before = snapshot(&world);
    world.program("systemctl", "exit 1");
    world.delay("install service").exits(125);
    assert_eq!(snapshot(&world), before);
}

#[test]
#[ignore = "needs systemd-analyze: run scripts/test"]
fn the_service_is_valid_or_refused_whatever_the_programs_path() {
    let world = world();
    let install_from = |folder: &str| {
        let script = r#"mkdir "$1" && cp "$0" "$1" && exec "./$1/delay" install service"#;
        world
            .spawn(world.command("sh").args(["-c", script, DELAY, folder]))
            .finish()
    };
    for folder in ["it's", "a \"b\"", "back\\slash", "$HOME 100% a=b; *é"] {
        install_from(folder).exits(0);
        let unit = "SYSTEMD_LOG_LEVEL=info \
            systemd-analyze verify --user ~/.config/systemd/user/delay.service";
        assert_eq!(world.sh(unit).exits(0).err, "", "{folder}");
    }
    install_from("two\nlines").refuses("move it");
}

#[test]
fn uninstall_names_the_pending_tasks_and_what_becomes_of_them() {
    for (what, fate) in [
        ("claude", "calls the model"),
        ("dsh", "stay due"),
        ("service", "after a reboot"),
    ] {
        let world = world().with("DELAY_AUTOSTART", "0").with_sessions(&["a"]);
        world.delay(&format!("install {what}")).exits(0);
        let host = if what == "dsh" { "dsh" } else { "claude" };
        let id = world.add(&format!("1h --host {host} --session a"));
        for flag in ["--dry-run", "--json"] {
            let said = world
                .delay(&format!("uninstall {what} {flag}"))
                .exits(0)
                .out;
            assert_has(&said, &id);
            assert_has(&said, fate);
        }
    }
}
