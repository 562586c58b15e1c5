//! `delay retry`: a script sees only the last attempt.

use nix::sys::signal::SIGTERM;

use crate::support::{World, assert_has, is_alive, signal, until};

const RETRY: &str = "delay retry --every 10ms";

#[test]
fn stdout_is_the_last_attempts_stderr_is_everyones_and_the_exit_code_is_the_commands() {
    for (codes, code, attempts) in [("7 7 0", 0, 3), ("9", 9, 5), ("127", 127, 1)] {
        let world = World::new();
        world.exiting(codes);
        world.program(
            "job",
            r"check >/dev/null; code=$?; printf 'out '; wc -c <tries >/dev/stdout; printf '\0end'; echo err >&2; exit $code",
        );
        let ran = world.sh(&format!("{RETRY} --quiet -- job")).exits(code);
        assert_eq!(ran.out, format!("out {attempts}\n\0end"));
        assert_eq!(ran.err, "err\n".repeat(attempts));
    }
}

#[test]
fn every_attempt_gets_the_same_stdin_and_large_output_comes_whole() {
    for feed in ["cat input | RETRY", "RETRY <input"] {
        let world = World::new();
        world.exiting("1 1 1 0");
        world.sh("head -c 5000000 /dev/urandom >input").exits(0);
        world.program("job", "check >/dev/null; code=$?; case $(wc -c <tries) in 1) ;; 2) head -c 10 ;; 3) head -c 2000000 ;; *) cat ;; esac; exit $code");
        world
            .sh(&format!(
                "{} | cmp - input",
                feed.replace("RETRY", &format!("{RETRY} -- job"))
            ))
            .exits(0);
    }
}

#[test]
fn stdin_that_the_command_does_not_read_is_left_and_need_never_end() {
    let world = World::new();
    let looped = world.sh(&format!(
        "printf 'a\\nb\\n' | while read -r x; do {RETRY} echo $x; done"
    ));
    assert_eq!(looped.out, "a\nb\n");
    let shared = world.sh(&format!(
        "printf 'a\\nb\\n' | {{ {RETRY} -- sh -c 'read -r x; echo got $x'; cat; }}"
    ));
    assert_eq!(shared.out, "got a\nb\n");
    world.exiting("1 0");
    let again = world.sh(&format!(
        "printf 'a\\nb\\n' | {{ {RETRY} -- sh -c 'read -r x; echo got $x; check >&2'; cat; }}"
    ));
    assert_eq!(again.out, "got a\nb\n");
    assert_eq!(
        world.sh(&format!("yes | {RETRY} -- head -1")).exits(0).out,
        "y\n"
    );
    world
        .sh(&format!("mkfifo silent; {RETRY} -- true <>silent"))
        .exits(0);
}

#[test]
fn it_waits_as_the_attempt_asks_within_its_bound() {
    let world = World::new();
    world.program(
        "job",
        "echo >>tries; echo 'Too many requests. Try again in 2 hours.' >&2; exit 22",
    );
    assert_has(
        world.delay("retry --for 1h -- job").exits(22).err,
        "past the bound",
    );
    assert_eq!(world.read("tries").len(), 1);
    world.program(
        "test-run",
        r#"echo 'FAIL: expected the message "try again in 2 hours"'; exit 1"#,
    );
    assert_has(
        world
            .sh(&format!("{RETRY} --for 1h --attempts 2 -- test-run"))
            .exits(1)
            .err,
        "attempt 2",
    );
    let waiting = world.start("retry -- job");
    until("it says so", || {
        waiting.err().contains("trying again in 2h, as it asks")
    });
}

#[test]
fn codes_and_a_time_limit_decide_what_is_tried_again() {
    let world = World::new();
    world.exiting("8 8 3 4");
    world.sh(&format!("{RETRY} --retry-on 8 -- check")).exits(3);
    world.sh(&format!("{RETRY} --fail-on 4 -- check")).exits(4);
    assert_eq!(world.read("tries").len(), 4);
    world
        .sh(&format!(
            "{RETRY} --attempts 2 --check-timeout 1s -- sh -c 'echo $$ >pid; exec sleep 600'"
        ))
        .exits(124);
    assert!(!is_alive(world.pid_in("pid")));
    assert_has(
        world.delay("retry -- no-such-program").exits(127).err,
        "can't run no-such-program",
    );
    world
        .delay("retry --attempts 0 -- true")
        .refuses("at least 1");
}

#[test]
fn a_signal_reaches_the_command_and_ends_the_retries() {
    let world = World::new();
    world.program(
        "job",
        "trap 'echo tidied; exit 5' TERM; echo >>tries; while :; do sleep 0.05; done",
    );
    let retry = world.start("retry -- job");
    until("it runs", || world.exists("tries"));
    signal(retry.pid(), SIGTERM);
    assert_eq!(retry.finish().exits(5).out, "tidied\n");
    assert_eq!(world.read("tries").len(), 1);
}

#[test]
fn a_server_that_the_command_leaves_keeps_its_stdout() {
    let world = World::new();
    world
        .sh("delay retry -- sh -c '(until [ -e go ]; do sleep 0.05; done; echo late) & echo early' >out 2>&1")
        .exits(0);
    world.write("go", "");
    until("the rest has come", || world.read("out") == "early\nlate\n");
}
