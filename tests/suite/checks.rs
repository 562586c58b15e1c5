//! Command checks in the foreground: what their exit codes mean, and how they are supervised.

use nix::sys::signal::SIGTERM;

use crate::support::{World, assert_has, is_alive, signal};

const POLL: &str = "--now --every 10ms --min-interval 10ms";

#[test]
fn exit_codes_decide_the_outcome() {
    let cases = [
        (
            "8 8 0",
            "--attempts 9 --retry-on 8",
            0,
            "succeeded",
            3,
            true,
        ),
        ("8 8 1", "--attempts 9 --retry-on 8", 1, "failed", 3, true),
        ("1 7", "--attempts 9 --fail-on 5-7,9", 1, "failed", 2, true),
        (
            "0 8 0 0",
            "--attempts 4 --successes 2",
            0,
            "succeeded",
            4,
            false,
        ),
        ("1", "--attempts 3", 124, "timed_out", 3, false),
        ("1 127", "--attempts 9", 127, "error", 2, true),
    ];
    for (codes, flags, exit, outcome, attempts, stopped_early) in cases {
        let world = World::new();
        world.exiting(codes);
        let ran = world
            .delay(&format!("{POLL} {flags} --json -- check"))
            .exits(exit);
        let result = ran.json();
        assert_eq!(result["outcome"], outcome);
        assert_eq!(result["attempts"], attempts);
        assert_eq!(result["stopped_early"], stopped_early);
        assert_has(&result["message"], &format!("try {attempts}"));
        assert_eq!(ran.err.contains(&format!("try {attempts}")), exit != 0);
    }
}

#[test]
fn the_action_line_says_when_not_to_act() {
    let world = World::new();
    assert_eq!(
        world.delay("--now --action go -- false").exits(1).out,
        "Action: go [failed]\n"
    );
    let timed_out = world
        .delay(&format!(
            "{POLL} --for 100ms --quiet --action go -- sh -c 'echo refused >&2; exit 7'"
        ))
        .exits(124);
    assert_eq!(timed_out.out, "Action: go [timed out]\n");
    assert_has(timed_out.err, "exited 7\nrefused");
}

#[test]
fn a_check_that_cannot_run_is_an_error_at_once() {
    let world = World::new();
    world.write("plain", "");
    for (check, exit) in [
        ("no-such-tool", 127),
        ("./plain", 126),
        ("'true && true'", 127),
    ] {
        let ran = world
            .delay(&format!("1h --every 1m --for 2h -- {check}"))
            .exits(exit);
        assert_has(ran.err, check.trim_matches('\''));
        assert_eq!(ran.out, "");
    }
}

#[test]
fn quiet_prints_one_line_and_verbose_shows_the_checks_output() {
    let world = World::new();
    world.exiting(&format!("{} 0", "1 ".repeat(30)));
    let ran = world
        .delay(&format!("{POLL} --attempts 99 --quiet --verbose -- check"))
        .exits(0);
    assert_eq!(ran.out.lines().count(), 1);
    assert_eq!(ran.err.lines().count(), 31);
}

#[test]
fn a_check_gets_no_shell_and_no_stdin() {
    let ran = World::new()
        .sh("echo secret | delay --now --json -- sh -c 'cat; echo \"$0\"' '$HOME; *'")
        .exits(0);
    assert_eq!(ran.json()["message"], "the check passed\n$HOME; *");
}

const STUBBORN: &str = "sh -c 'trap \"\" TERM; sleep 300 & echo $! >child; \
    timeout 300 sh -c \"echo \\$\\$ >grandchild; exec sleep 300\" & wait'";

#[test]
fn a_check_that_times_out_is_stopped_whole() {
    let world = World::new();
    assert_has(
        world
            .delay(&format!("--now --check-timeout 1s -- {STUBBORN}"))
            .exits(1)
            .err,
        "stopped after 1s",
    );
    assert_eq!(world.processes("sleep 300"), [0; 0]);
    world
        .delay(&format!("{POLL} --for 50ms --grace 50ms -- sleep 300"))
        .exits(124);
    assert_eq!(world.processes("sleep 300"), [0; 0]);
}

#[test]
fn an_interrupted_wait_stops_its_check_whole() {
    let world = World::new();
    let wait = world.start(&format!("--now -- {STUBBORN}"));
    let child = world.pid_in("child");
    let grandchild = world.pid_in("grandchild");
    signal(wait.pid(), SIGTERM);
    wait.finish().exits(-(SIGTERM as i32));
    assert!(!is_alive(child));
    assert!(!is_alive(grandchild));
}

#[test]
fn a_server_that_a_finished_check_left_is_left_alone() {
    let world = World::new();
    world.program(
        "serve",
        "until [ -e go ]; do sleep 0.02; done; echo still talking; echo $$ >spoke; exec sleep 300",
    );
    world.delay("--now -- sh -c 'serve &'").exits(0);
    world.write("go", "");
    assert!(is_alive(world.pid_in("spoke")));
}

#[test]
fn a_gigabyte_of_output_keeps_delay_small() {
    let check =
        "head -c 1000000000 /dev/zero; echo; grep VmHWM /proc/$(($(ps -o ppid= $PPID)))/status";
    let result = World::new()
        .delay_with(&["--now", "--json", "--", "sh", "-c", check])
        .exits(0)
        .json();
    let message = result["message"].as_str().unwrap();
    let peak_kib: u32 = message
        .split_whitespace()
        .rev()
        .nth(1)
        .unwrap()
        .parse()
        .unwrap();
    assert!(peak_kib < 20 * 1024, "{peak_kib} KiB");
    assert!(message.len() < 17 * 1024, "{} bytes", message.len());
}

#[test]
fn a_script_with_no_first_line_runs_and_one_saved_with_crlf_is_explained() {
    let world = World::new();
    world
        .sh(r"echo true >plain; printf '#!/bin/sh\r\ntrue\r\n' >crlf; chmod +x plain crlf")
        .exits(0);
    world.delay("--now -- ./plain").exits(0);
    assert_has(world.delay("--now -- ./crlf").exits(127).err, "CRLF");
    assert_has(
        world
            .delay("1h --stop-on-success --prompt-text x --judge no-such-judge")
            .exits(127)
            .err,
        "no-such-judge",
    );
}
