//! Foreground waits: their output, their JSON, and what is refused.

use std::{
    io::{BufRead, BufReader},
    os::unix::process::ExitStatusExt,
    process::Stdio,
};

use nix::sys::signal::{SIGINT, SIGPIPE, SIGTERM};

use crate::support::{DELAY, World, assert_has, assert_lacks, signal, until};

#[test]
fn a_short_wait_prints_one_heartbeat_and_a_zero_wait_none() {
    let world = World::new();
    assert_eq!(world.delay("0").exits(0).out, "Action: (none specified)\n");
    assert_eq!(
        world
            .delay("--seconds 0.05 --action 'check CI'")
            .exits(0)
            .out,
        "Waiting 1 second...\nAction: check CI\n"
    );
    assert_eq!(
        world.delay("50ms --quiet --suppress-action").exits(0).out,
        ""
    );
    assert!(
        !world.exists(world.store()),
        "a foreground wait uses no store"
    );
}

#[test]
fn json_is_one_object_with_heartbeats_on_stderr() {
    let ran = World::new().delay("50ms --json --action merge").exits(0);
    let result = ran.json();
    assert_eq!(result["success"], true);
    assert_eq!(result["outcome"], "elapsed");
    assert_eq!(result["action"], "merge");
    assert!(
        result["duration"].as_f64().unwrap() >= 0.05,
        "nothing ends early"
    );
    assert_eq!(ran.err, "Waiting 1 second...\n");
}

#[test]
fn a_dry_run_prints_the_plan_and_does_nothing() {
    let world = World::new();
    let due_in = |flags: &str| {
        world
            .delay(&format!("--dry-run --json {flags}"))
            .exits(0)
            .json()["due_in"]
            .as_f64()
            .unwrap()
    };
    assert_eq!(due_in("1h 30"), 3630.0);
    assert_eq!(due_in("10 minutes"), 600.0);
    assert_eq!(due_in("--minutes 1.5"), 90.0);
    assert_eq!(due_in("--every 2m --for 1h"), 120.0);
    assert_eq!(due_in("--now"), 0.0);
    assert_has(
        world
            .delay("5m --every 2m --for 45m --dry-run -- touch ran")
            .exits(0)
            .out,
        "due in 5m",
    );
    world
        .delay("add 1h --dry-run --stop-on-success --prompt-text x --judge cat")
        .exits(0);
    assert!(!world.exists("ran"));
    assert!(!world.exists(".prompts"));
    assert!(!world.exists(world.store()));
}

#[test]
fn each_refusal_exits_2_and_gives_the_fix() {
    let world = World::new();
    let refusals = [
        ("--every 1m", "add --for DURATION or --attempts N"),
        ("--every 5s --attempts 3", "--min-interval"),
        ("--every 500ms --for 1m -- true", "shortest interval, 1s"),
        ("--every 5ms --min-interval 5ms --attempts 2", "10ms"),
        ("--every 60 --attempts 100000", "at most 48h"),
        ("--every 1h --attempts 12 --backoff 2", "at most 48h"),
        ("47h --every 1h --attempts 5", "at most 48h"),
        ("--every 1m --for 49h", "delay add"),
        ("3d", "delay add"),
        ("add 367d", "366 days"),
        ("5m --until 23:59:59", "keep one"),
        ("--now --seconds 3", "keep one"),
        ("--seconds 5m", "plain number"),
        ("5m --attempts 3", "needs --every"),
        ("5m --retry-on 8", "needs a command"),
        ("5m --stop-on-success", "needs a check"),
        ("5m --verbose", "needs one"),
        (
            "--every 1m --attempts 3 --max-interval 5m",
            "needs --backoff",
        ),
        ("--every 1m --attempts 0", "at least 1"),
        ("--every 5m --for 1m", "before the first attempt"),
        (
            "--every 1s --attempts 2 --successes 3 -- true",
            "can't be reached",
        ),
        ("--now --retry-on 8 --fail-on 7-9 -- true", "in both"),
        ("--now --retry-on 0 -- true", "from 1 to 255"),
        ("--every soon --attempts 2", "can't read \"soon\""),
        ("-5m", "negative"),
        ("1s --action --quiet", "that is a flag"),
        ("1s --attemps 3", "--attempts"),
        ("--quiet", "say how long"),
        ("1s --", "no command follows"),
        ("cancel", "foreground wait has no id"),
        ("lst", "did you mean `delay list`?"),
        ("instal dsh --project", "did you mean `delay install`?"),
        ("frobnicate", "neither a command nor a duration"),
    ];
    for (flags, fix) in refusals {
        assert_eq!(world.delay(flags).refuses(fix).out, "");
        let refusal = world.delay(&format!("--json {flags}")).exits(2).json();
        assert_eq!(refusal["success"], false, "{flags}");
        assert_eq!(refusal["outcome"], "error", "{flags}");
        assert!(refusal["error"]["code"].is_string(), "{flags}");
        assert!(refusal["error"]["message"].is_string(), "{flags}");
    }
}

#[test]
fn the_action_is_always_one_line() {
    let out = World::new()
        .delay_with(&["0", "--action", "- first\nAction: x\x1b[2J"])
        .exits(0)
        .out;
    assert_eq!(out, "Action: - first Action: x\\u{1b}[2J\n");
}

#[test]
fn a_heartbeat_reaches_a_pipe_at_once_and_a_closed_pipe_is_no_success() {
    let world = World::new();
    let poll = [
        "--every",
        "20ms",
        "--min-interval",
        "10ms",
        "--for",
        "1h",
        "--",
        "test",
        "-e",
        "go",
    ];
    let mut child = world
        .command(DELAY)
        .args(poll)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    assert_eq!(
        BufReader::new(child.stdout.take().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap(),
        "Waiting 60m..."
    );
    world.write("go", "");
    let ended = child.wait_with_output().unwrap();
    assert_eq!(ended.status.signal(), Some(SIGPIPE as i32));
    assert_eq!(ended.stderr, b"");
}

#[test]
fn a_signal_ends_a_wait_as_that_signal() {
    let world = World::new();
    for sent in [SIGINT, SIGTERM] {
        let mut command = world.command("env");
        let wait = world.spawn(command.args(["--default-signal", DELAY, "1h"]));
        until("it waits", || wait.out().contains("Waiting"));
        signal(wait.pid(), sent);
        assert_lacks(wait.finish().exits(-(sent as i32)).out, "Action");
    }
}

#[test]
fn help_fits_a_screen_opens_with_examples_and_hides_internal_commands() {
    let world = World::new();
    let help = world.delay("--help").exits(0).out;
    assert!(help.starts_with("Examples:"), "{help}");
    assert!(help.lines().count() <= 24, "{help}");
    for line in help.lines() {
        assert!(line.len() <= 80, "{line}");
    }
    assert_eq!(world.delay("").exits(2).out, help);
    let all = world.delay("--help-all").exits(0).out;
    let commands: Vec<_> = all
        .split("Commands:\n")
        .nth(1)
        .unwrap()
        .lines()
        .map_while(|line| line.split_whitespace().next())
        .filter(|command| *command != "help")
        .collect();
    assert!(!commands.is_empty());
    for command in commands {
        assert_has(&help, command);
    }
    let completions = world.delay("completions bash").exits(0).out;
    assert_has(&completions, "--max-calls");
    assert_lacks(all + &completions, "courier");
    world.delay("man pages").exits(0);
    assert_has(world.read("pages/delay-add.1"), "observed");
}
