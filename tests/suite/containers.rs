//! `delay` as process 1, and under a parent that leaves it little: blocked signals, few files or few processes.

use nix::sys::signal::{SIGHUP, SIGINT, SIGTERM};

use crate::support::{Background, World, assert_has, assert_lacks, signal, until};

const AS_PROCESS_1: &str =
    "exec env --default-signal unshare --map-root-user --pid --fork --mount-proc delay";

/// Gives `unshare`, and the id that its child has outside.
fn start_as_process_1(world: &World, arguments: &str) -> (Background, i32) {
    let outer = world.spawn(
        world
            .command("sh")
            .args(["-c", &format!("{AS_PROCESS_1} {arguments}")]),
    );
    let child = || {
        world
            .sh(&format!("pgrep -P {}", outer.pid()))
            .out
            .trim()
            .parse()
            .ok()
    };
    let pid = until("the container runs", child);
    (outer, pid)
}

#[test]
#[ignore = "needs namespaces: run scripts/test"]
fn as_process_1_a_signal_gives_128_plus_its_number() {
    for sent in [SIGTERM, SIGINT, SIGHUP] {
        for arguments in [
            "1h",
            "watch",
            "--every 1s --for 1h --now -- sh -c 'echo >checking; sleep 300'",
        ] {
            let world = World::new();
            let (container, pid) = start_as_process_1(&world, arguments);
            until("it is at work", || match arguments {
                "1h" => container.out().contains("Waiting"),
                "watch" => container.err().contains("watching"),
                _ => world.exists("checking"),
            });
            signal(pid, sent);
            container.finish().exits(128 + sent as i32);
        }
    }
}

#[test]
#[ignore = "needs namespaces: run scripts/test"]
fn as_process_1_the_exit_code_is_the_commands() {
    let world = World::new();
    let commands = [
        ("0", 0),
        ("--now -- false", 1),
        ("soon", 2),
        ("--now -- pgrep -f 'no-such-jo[b]'", 1),
    ];
    for (arguments, code) in commands {
        world.sh(&format!("{AS_PROCESS_1} {arguments}")).exits(code);
    }
}

#[test]
#[ignore = "needs namespaces: run scripts/test"]
fn as_process_1_orphans_are_reaped() {
    let world = World::new();
    // The first attempt leaves a child. Later ones pass once that is not even a zombie.
    world.program(
        "check",
        "[ -e left ] && exec test ! -e /proc/$(cat left); sleep 0.1 & echo $! >left; exit 1",
    );
    world
        .sh(&format!(
            "{AS_PROCESS_1} --now --every 20ms --min-interval 10ms --for 30s -- check"
        ))
        .exits(0);
}

#[test]
#[ignore = "needs namespaces: run scripts/test"]
fn as_process_1_a_watcher_reaps_orphans_and_lets_its_commands_clean_up() {
    let world = World::unwatched();
    let (container, pid) = start_as_process_1(&world, "watch");
    world.reaches(
        &world.add("--now --exec 'sleep 0.1 & echo $! >left'"),
        "done",
    );
    world.program(
        "work",
        "while [ -e /proc/$(cat left) ]; do sleep 0.02; done; \
         trap 'echo >tidied; exit' TERM; echo >reaped; sleep 300 & wait",
    );
    world.add("--now --exec work");
    until("the orphan is reaped", || world.exists("reaped"));
    signal(pid, SIGTERM);
    container.finish().exits(143);
    assert!(world.exists("tidied"));
}

#[test]
fn a_parent_that_blocks_or_ignores_sigchld_holds_nothing_up() {
    let world = World::new();
    for flag in ["--block-signal", "--ignore-signal=CHLD"] {
        world
            .sh(&format!(
                "env {flag} delay --now --quiet --check-timeout 1h -- sleep 0.2"
            ))
            .exits(0);
    }
}

#[test]
fn too_few_file_descriptors_are_an_error_of_delays_own() {
    let world = World::new();
    let mut failures = 0;
    for limit in 4..16 {
        for arguments in ["10ms", "--now -- true"] {
            let ran = world.sh(&format!("ulimit -n {limit}; exec delay {arguments}"));
            assert_lacks(&ran.err, "panicked");
            if ran.code != 0 {
                assert_has(ran.exits(125).err, "Too many open files");
                failures += 1;
            }
        }
    }
    assert_ne!(failures, 0, "no limit was low enough");
}

#[test]
#[ignore = "needs root, to become a user with no other processes: run scripts/test"]
fn with_few_processes_allowed_every_task_still_runs() {
    let limited = "prlimit --nproc=200";
    for (tasks, for_watcher) in [(400, limited), (100, "")] {
        let world = World::unwatched();
        let Some(as_stranger) = world.stranger() else {
            return;
        };
        let work = "set -e; sleep 0.2 | cat | cat; echo >>runs";
        world.program(
            "burst",
            &format!("for n in $(seq {tasks}); do delay add 0 -q --exec '{work}'; done"),
        );
        world.sh(&format!("{as_stranger} {limited} burst")).exits(0);
        assert_eq!(
            world
                .sh(&format!("{as_stranger} {for_watcher} delay watch --once"))
                .exits(0)
                .err,
            ""
        );
        assert_eq!(
            world
                .list()
                .into_iter()
                .find(|task| task["state"] != "done"),
            None
        );
        assert_eq!(world.read("runs").len(), tasks);
    }
}

#[test]
fn then_takes_delays_place_only_on_success() {
    let world = World::new();
    let ran = world
        .sh(r#"echo $$; echo input | cat >in; exec delay 10ms --then "sh -c 'echo \$\$; cat; exit 9'" <in"#)
        .exits(9);
    let [outer, inner, input] = ran.out.lines().collect::<Vec<_>>()[..] else {
        panic!("{}", ran.out)
    };
    assert_eq!((outer, input), (inner, "input"));
    world
        .delay("--now --file never --then 'touch ran'")
        .exits(1);
    world.delay("0 --dry-run --then 'touch ran'").exits(0);
    world
        .delay("1h --then 'true && touch ran'")
        .refuses("no shell reads --then");
    world.delay("1h --then no-such-program").exits(127);
    assert!(!world.exists("ran"));
}

#[test]
#[ignore = "needs namespaces: run scripts/test"]
fn as_process_1_the_successor_is_process_1_and_its_siblings_live() {
    let world = World::new();
    world.program("app", "echo $$; pgrep -c sleep; grep SigBlk /proc/1/status");
    let entry = AS_PROCESS_1.replace(
        " delay",
        " sh -c 'sleep 600 & exec delay --every 1s --for 1m --now --then app -- pgrep sleep'",
    );
    assert_has(world.sh(&entry).exits(0).out, "1\n1\n");
}

/// `STATIC_DELAY` may name the binary of `scripts/package`. Otherwise the root also gets the libraries of this one.
#[test]
#[ignore = "needs namespaces and nginx: run scripts/test"]
fn alone_in_an_empty_root_it_waits_for_nginx_by_port_and_https_and_hands_over() {
    let world = World::new();
    let port = crate::support::server::free_port();
    let binary = std::env::var("STATIC_DELAY").unwrap_or(env!("CARGO_BIN_EXE_delay").into());
    let certificate = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout key.pem \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE -out root/cert.pem";
    let libraries =
        format!("for file in $(ldd {binary} | grep -o '/[^ ]*'); do cp --parents $file root; done");
    world
        .sh(&format!(
            "mkdir root && cp {binary} root/delay && {certificate} && {libraries}"
        ))
        .exits(0);
    let temporaries = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path temp;"))
        .concat();
    let server = format!(
        "listen 127.0.0.1:{port} ssl; ssl_certificate root/cert.pem; ssl_certificate_key key.pem; return 200 healthy;"
    );
    world.write("nginx.conf", format!("daemon off; master_process off; pid nginx.pid; events {{}} http {{ access_log off; {temporaries} server {{ {server} }} }}"));

    let url = format!("https://127.0.0.1:{port}/");
    let entry = format!(
        "SSL_CERT_FILE=/cert.pem exec unshare --map-root-user --pid --fork --root=root /delay --for 1h \
         --tcp 127.0.0.1:{port} --http {url} --match healthy --then '/delay 0 --action handed-over'"
    );
    let container = world.spawn(world.command("sh").args(["-c", &entry]));
    until("it waits", || container.err().contains("Waiting"));
    let _nginx = world.spawn(
        world
            .command("/usr/sbin/nginx")
            .args(["-e", "stderr", "-c", "nginx.conf", "-p"])
            .arg(&world.dir),
    );
    assert_eq!(container.finish().exits(0).out, "Action: handed-over\n");

    assert_has(
        world.delay(&format!("--now --http {url}")).exits(1).err,
        "certificate",
    );
    world
        .delay(&format!("--now --insecure --http {url}"))
        .exits(0);
    world
        .sh(&format!(
            "delay wait $(SSL_CERT_FILE=root/cert.pem delay add --for 1m --http {url})"
        ))
        .exits(0);
}
