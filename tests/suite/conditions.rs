//! Waiting for files, processes, ports and URLs, in the foreground and in stored tasks.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::support::{
    Background, World, assert_has, assert_lacks,
    fake_host::{FakeHost, with_context},
    kill,
    rig::stored_id,
    server::{Server, free_port},
    until,
};

/// The same wait, in the foreground and stored. Both have had their first look.
struct Both<'a> {
    world: &'a World,
    foreground: Background,
    id: String,
}

impl<'a> Both<'a> {
    #[track_caller]
    fn start(world: &'a World, flags: &str) -> Self {
        let foreground = world.start(&format!("--json --for 1h {flags}"));
        let id = world.add(&format!("--for 1h {flags}"));
        until("the foreground has looked", || {
            foreground.err().contains("Waiting")
        });
        until("the task has been looked at", || {
            world.task(&id).progress.checks > 0
        });
        Self {
            world,
            foreground,
            id,
        }
    }

    #[track_caller]
    fn succeed_with(self, part: &str) {
        assert_has(&self.foreground.finish().exits(0).json()["message"], part);
        assert_has(
            &self
                .world
                .delay(&format!("wait {} --json", self.id))
                .exits(0)
                .json()["message"],
            part,
        );
    }
}

#[test]
fn a_file_is_seen_however_it_comes() {
    let cases = [
        ("ready", "touch ready"),
        ("a/b/c/ready", "mkdir -p a/b/c && touch a/b/c/ready"),
        (
            "dist/ready",
            "mkdir -p new && touch new/ready && mv new dist",
        ),
        (
            "again/ready",
            "rmdir again && mkdir again && touch again/ready",
        ),
        ("link", "touch ../tmp/target"),
    ];
    let world = World::new();
    world.sh("mkdir again && ln -s ../tmp/target link").exits(0);
    for (path, making) in cases {
        let waits = Both::start(&world, &format!("--file {path}"));
        world.sh(making).exits(0);
        waits.succeed_with("it exists");
    }
}

#[test]
#[ignore = "needs strace: run scripts/test"]
fn what_happens_between_the_first_look_and_the_watch_is_seen_by_the_second() {
    let world = World::new();
    let job = world.spawn(world.command("sleep").arg("600"));
    let cases = [
        ("inotify_init1", "--file ready".to_owned()),
        ("pidfd_open", format!("--pid {}", job.pid())),
    ];
    for (call, flags) in cases {
        let strace = format!(
            "exec strace -f -o {call}.log -e trace={call} -e inject={call}:delay_enter=1s:when=1..2"
        );
        let wait = world.spawn(
            world
                .command("sh")
                .args(["-c", &format!("{strace} delay --json --for 1h {flags}")]),
        );
        until("the watch is about to begin", || {
            world.read(format!("{call}.log")).contains(call)
        });
        world.write("ready", "");
        if call == "pidfd_open" {
            kill(job.pid());
        }
        assert_eq!(wait.finish().exits(0).json()["attempts"], 2, "{call}");
    }
}

#[test]
fn a_log_is_followed_through_split_writes_truncation_and_rotation() {
    let cases = [
        ("printf 'listening o' >>log", "printf 'n 80\\r\\n' >>log"),
        (
            "echo starting up, which takes a while >log",
            "echo listening on 80 >log",
        ),
        (
            "echo starting >log",
            "printf 'listening on 80\\nand a good deal more\\n' >log",
        ),
        (
            "echo starting >log",
            "mv log log.1 && echo listening on 80 >log",
        ),
        (
            "echo starting >log",
            "echo listening on 80 >new && mv new log",
        ),
        (
            "true",
            r"printf '\033[32mlistening\033[0m on 80\033[0m\n' >log",
        ),
        (
            "head -c 3000000 /dev/zero >log",
            "printf '\\nlistening on 80\\n' >>log",
        ),
        ("true", "printf '\\357\\273\\277listening on 80\\n' >log"),
    ];
    for (before, after) in cases {
        let world = World::new();
        world.sh(before).exits(0);
        let waits = Both::start(&world, r"--file log --match '^listening on \d+$'");
        world.sh(after).exits(0);
        waits.succeed_with("listening on 80");
    }
}

#[test]
fn the_last_lines_of_a_rotated_log_are_read_and_no_line_twice() {
    let world = World::unwatched();
    world.write("log", format!("early\n{}", "filler\n".repeat(100)));
    let id = world.add("--file log --match ready --for 1h");
    world.delay("watch --once").exits(0);
    world.sh("printf ready | dd of=log conv=notrunc").exits(0);
    world.delay("watch --once").exits(0);
    assert_eq!(
        world.show(&id)["state"],
        "waiting",
        "what was read is not read again"
    );
    world
        .sh("mv log log.1 && touch log && delay watch --once && echo ready at last >>log.1")
        .exits(0);
    world.delay("watch --once").exits(0);
    assert_has(world.task(&id).result().unwrap().message, "ready at last");
}

#[test]
fn the_end_of_a_line_counts_only_once_it_is_known() {
    let world = World::new();
    let once = "--now --file log --match '^done$'";
    world.sh("printf done >log; touch -d '1 hour' log").exits(0);
    world.delay(once).exits(1);
    world.delay("--now --file log --match don").exits(0);
    world.sh("touch -d '1 minute ago' log").exits(0);
    world.delay(once).exits(0);
    world.write("log", "a\nb\n");
    world.delay(r"--now --file log --match 'a\sb'").exits(1);
}

#[test]
fn a_process_has_ended_as_a_zombie_and_when_its_id_is_anothers() {
    let world = World::new();
    let job = world.spawn(world.command("sleep").arg("600"));
    let pid = job.pid();
    let reused = world.add(&format!("1h --for 2h --pid {pid}"));
    let record = format!("../home/.local/state/delay/pending/{reused}.json");
    world.change_json(&record, |task| {
        task["plan"]["check"]["condition"]["process"]["started"] = json!(1)
    });
    world.delay(&format!("fire {reused}")).exits(0);
    assert_eq!(world.reaches(&reused, "done")["outcome"], "succeeded");

    let waits = Both::start(&world, &format!("--pid {pid}"));
    kill(pid);
    waits.succeed_with("(sleep): it has ended");
}

#[test]
fn all_conditions_must_hold_and_the_bound_names_those_that_do_not() {
    let world = World::new();
    let [open, closed] = [Server::start().port, free_port()];
    let flags = format!("--file ready --tcp localhost:{open} --tcp {closed}");
    assert_has(
        world.delay(&format!("{flags} --for 100ms")).exits(124).err,
        "ready: it doesn't exist",
    );
    world.write("ready", "");
    let said = world.delay(&format!("{flags} --for 100ms")).exits(124).err;
    assert_has(
        &said,
        &format!("port localhost:{closed}: the connection was refused"),
    );
    assert_lacks(&said, &open.to_string());
    world.delay(&format!("{flags} --now -- touch ran")).exits(1);
    assert!(!world.exists("ran"));

    let waits = Both::start(&world, &flags);
    let _listener = TcpListener::bind(("127.0.0.1", closed)).unwrap();
    waits.succeed_with("it is open");
}

#[test]
fn a_url_needs_2xx_and_its_match_and_its_password_stays_secret() {
    let world = World::new();
    let server = Server::start();
    server.answers("503 Busy", "status: up");
    let waits = Both::start(
        &world,
        &format!(
            "--http {} --match 'status: up'",
            server.url().replace("://", "://admin:p%40ssw@")
        ),
    );
    world.notes(&waits.id, "status 503");
    server.answers("200 OK", "status: down");
    world.notes(&waits.id, "status 200, but no line matches");
    let seen = world
        .sh(&format!(
            "delay show {}; ps -eo args; find ~/.local -type f -exec cat {{}} +",
            waits.id
        ))
        .out;
    assert_lacks(seen.replace("p%40", "p@"), "p@ssw");
    server.answers("200 OK", "status: up");
    waits.succeed_with("://***@127.0.0.1");
    for request in server.requests() {
        assert_has(request, "Basic YWRtaW46cEBzc3c=");
    }
}

#[test]
fn a_server_that_hangs_floods_or_redirects_away_ends_at_the_bound() {
    let world = World::new();
    let server = Server::start();
    let wait = |flags: &str| world.delay(&format!("--http {} --for 200ms {flags}", server.url()));
    assert_has(wait("").exits(124).err, "it did not answer in time");
    server.answers("200 OK", "endless");
    wait("").exits(0);
    wait("--match never").exits(124);
    server.answers("302 Found\r\nlocation: moved", "");
    wait("--match moved").exits(0);
    server.answers(
        &format!(
            "302 Found\r\nlocation: http://localhost:{}/moved",
            server.port
        ),
        "",
    );
    assert_has(wait("").exits(124).err, "redirects to another host");
}

#[test]
fn a_command_must_pass_and_match_anywhere_in_its_output() {
    let world = World::new();
    world
        .delay("--now --match ^ready -- sh -c 'echo ready; seq 100000'")
        .exits(0);
    world
        .delay("--now --match ^ready -- sh -c 'echo ready; exit 1'")
        .exits(1);
    assert_has(
        world
            .delay("--now --match ^ready -- echo unready")
            .exits(1)
            .err,
        "no line of the check's output matches",
    );
}

#[test]
fn bad_conditions_are_refused_before_the_wait() {
    let world = World::new();
    let refusals = [
        ("--tcp db:65536", "1 to 65535"),
        ("--tcp db:0", "1 to 65535"),
        ("--tcp db", "not HOST:PORT"),
        ("--http localhost:80/x", "must begin with http"),
        ("--http http://a:hunter2@localhost:99999/", "1 to 65535"),
        (
            "--http http://a:12/hunter2@localhost/",
            "where the password ends",
        ),
        ("--file a --match '('", "unclosed group"),
        ("--file . --match a", "is a folder"),
        ("--file a --file b --match a", "exactly one"),
        ("--tcp 80 --match a", "exactly one"),
        ("--pid 2147483646", "no process"),
        ("--pid 0", "no process id"),
        ("--file a --insecure", "needs --http"),
        ("--file a --failures 2", "needs --stop-on-failure"),
        ("--file a --stop-on-failure --stop-on-success", "keep one"),
        ("--file a -- true", "needs --every"),
    ];
    for (flags, why) in refusals {
        for command in ["", "add"] {
            assert_lacks(
                world
                    .delay(&format!("{command} --for 1h {flags}"))
                    .refuses(why)
                    .err,
                "hunter2",
            );
        }
    }
    for unbounded in ["--file a", "5m --file a"] {
        world.delay(unbounded).refuses("needs a bound");
    }
    assert_eq!(world.list(), Vec::<Value>::new());
}

#[test]
fn a_watch_succeeds_by_lasting_and_fails_at_enough_failures_in_a_row() {
    let cases = [
        ("0", "", 0, 5),
        ("0 0 1", "", 1, 3),
        ("1 0 1 0 0", "--failures 2", 0, 5),
        ("1 0 1 1", "--failures 2", 1, 4),
    ];
    for (codes, flags, code, attempts) in cases {
        let world = World::new().with("DELAY_MIN_INTERVAL", "10ms");
        world.exiting(codes);
        let watch = world.delay(&format!(
            "--json --every 50ms --attempts 5 --stop-on-failure {flags} -- check"
        ));
        let result = watch.exits(code).json();
        assert_eq!(result["attempts"], attempts, "{codes}");
        assert_eq!(result["outcome"], ["succeeded", "failed"][code as usize]);
    }
    let world = World::new();
    let server = Server::start();
    server.answers("200 OK", "");
    let id = world.add(&format!(
        "--http {} --for 1h --stop-on-failure",
        server.url()
    ));
    world.notes(&id, "status 200");
    server.answers("500 Broken", "");
    assert_has(
        world.delay(&format!("wait {id}")).exits(1).err,
        "it broke at attempt",
    );
}

#[test]
fn stored_conditions_cost_no_process_and_outlive_their_watcher() {
    let world = World::new();
    let ids: Vec<_> = (0..20)
        .map(|number| world.add(&format!("--file f{number} --for 1h")))
        .collect();
    until("all have been looked at", || {
        ids.iter().all(|id| world.task(id).progress.checks > 0)
    });
    until("only the watcher runs", || {
        world.processes("delay").len() == 1
    });
    world.write("f0", "");
    world.reaches(&ids[0], "done");
    world.kill_all("delay watch");
    world.write("f1", "");
    world.delay(&format!("wait {}", ids[1])).exits(0);
    assert_has(
        world
            .delay(&format!("wait {}", world.add("--file never --for 1s")))
            .exits(124)
            .err,
        "never: it doesn't exist",
    );
}

#[test]
fn a_poll_whose_answer_stays_leaves_its_record_alone_and_still_counts() {
    let world = World::new().with("DELAY_MIN_INTERVAL", "10ms");
    let id = world.add("--every 20ms --for 1h -- test -e ready");
    world.notes(&id, "exited 1");
    let record = world.store().join(format!("pending/{id}.json"));
    let before = world.read(&record);
    until("it has checked again and again", || {
        world.task(&id).progress.checks > 10
    });
    assert_eq!(world.read(&record), before);

    // As after a power cut.
    world.write(world.store().join("tallies").join(&id), "{\"record\":\0\0");
    world.write("ready", "");
    assert_eq!(world.reaches(&id, "done")["outcome"], "succeeded");
    let counted = world.add("--every 20ms --attempts 7 -- sh -c 'echo >>ran; false'");
    world.reaches(&counted, "done");
    assert_eq!(world.read("ran").len(), 7);
}

#[test]
fn an_agent_is_asked_about_the_network_and_about_reading_outside_its_project() {
    let host = FakeHost::start();
    let poll = |mut input: Value| {
        input["for"] = json!("1h");
        host.ask(
            "tool",
            json!({ "tool": "delay_poll", "input": with_context(input) }),
        )
        .answer()
        .unwrap()
    };
    host.world.write("../tmp/private", "secret");
    for input in [
        json!({ "tcp": 80 }),
        json!({ "http": "http://localhost/" }),
        json!({ "file": "../tmp/private", "match": "s" }),
    ] {
        let reply = poll(input);
        assert_has(&reply["question"], "as often as needed");
        assert_eq!(
            reply["command"],
            Value::Null,
            "no rule for a command covers it"
        );
    }
    for input in [
        json!({ "file": ["../tmp/later", "b"] }),
        json!({ "pid": std::process::id() }),
    ] {
        stored_id(poll(input)["text"].as_str().unwrap());
    }
    let id = stored_id(
        poll(json!({ "file": "log", "match": "s" }))["text"]
            .as_str()
            .unwrap(),
    );
    host.world.sh("ln -s ../tmp/private log").exits(0);
    host.world.notes(&id, "it leads out of the project");
    host.world.sh("rm log; echo started >log").exits(0);
    assert_has(&host.next_turn().event()["message"], "started");
}
