//! What a rule of a grant covers: a command's first words, and paths.

use std::os::unix::fs::symlink;

use delay::agent::{gate::Decision, shell};
use proptest::prelude::*;
use serde_json::json;

use crate::{
    properties::seeded,
    support::{
        World, assert_has,
        fake_host::{FakeHost, denial, with_context},
        rig::stored_id,
    },
};

const PLAIN: &[&str] = &[
    "x",
    "--flag=1",
    "'a; b'",
    "\"a > b\"",
    "'$(evil)'",
    r"\;",
    "2>&1",
    "'`evil`'",
    "\"it's\"",
    "*.rs",
    "''",
];
const HIDING: &[&str] = &[
    "; evil",
    "&& evil",
    "|| evil",
    "| evil",
    "|& evil",
    "& evil",
    "&",
    "\nevil",
    "$(evil)",
    "`evil`",
    "\"$(evil)\"",
    "\"`evil`\"",
    "<(evil)",
    ">(evil)",
    ">made",
    ">>made",
    "2>made",
    "&>made",
    "<made",
    "<>made",
    ">&made",
    "1>&2",
    "<<<x",
    "<<E\n$(evil)\nE",
    "${x:-$(evil)}",
    "$((x[$(evil)]))",
    "$[x[$(evil)]]",
    "$HOME",
    "$'\\x3b'",
    "2>&1>made",
    "2>&1made",
    "#'\nevil #'",
    "{x}>made",
    "\"${x@P}\"",
];
const SIGNS: &[&str] = &[
    " ", " ", "'", "\"", "\\", "\n", "\\\n", "#", ";", "&", "|", "$", "(", ")", "`", "{", "}", "<",
    ">", "2>&1", "2", "evil", "evil", "made", "=", "!", "~", "\t", "$(evil)", "[", "]",
];

fn matches(command: &str) -> bool {
    shell::begins_with(command, &["gh".into(), "pr".into()])
}

fn some(pieces: &'static [&str], most: usize) -> impl Strategy<Value = Vec<&'static str>> {
    prop::collection::vec(prop::sample::select(pieces), 0..=most)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_plain_command_matches_and_none_that_hides_more_does(
        before in some(PLAIN, 3),
        hidden in prop::sample::select(HIDING),
        after in some(PLAIN, 3),
        gap in prop::sample::select(&["", " ", "\t", " \\\n"][..]),
    ) {
        let start = format!("gh pr merge {}", before.join(" "));
        let rest = after.join(" ");
        let plain = format!("{start} {rest}");
        prop_assert!(matches(&plain), "{plain}");
        let hiding = format!("{start} x{gap}{hidden} {rest}");
        // A hash inside a word begins no comment.
        prop_assume!(!hiding.contains("x#"));
        prop_assert!(!matches(&hiding), "{hiding}");
    }
}

#[test]
fn whatever_matches_runs_just_that_command_in_the_real_shells() {
    let world = World::new();
    world.program("gh", "echo gh >>$HOME/ran");
    world.program("evil", "echo evil >>$HOME/ran");
    let mut random = fastrand::Rng::with_seed(1);
    let mut command = || {
        let signs: String = (0..random.usize(1..9))
            .map(|_| SIGNS[random.usize(..SIGNS.len())])
            .collect();
        format!("gh pr {signs}")
    };
    let mut matched: Vec<_> = (0..6000)
        .map(|_| command())
        .filter(|command| matches(command))
        .collect();
    matched.sort();
    matched.dedup();
    assert!(matched.len() > 200, "{}", matched.len());
    for command in matched {
        for program in ["bash", "sh"] {
            world.write("../home/ran", "");
            world
                .command(program)
                .args(["-c", &command])
                .output()
                .unwrap();
            assert!(
                ["gh\n", ""].contains(&world.read("../home/ran").as_str()),
                "{program}: {command:?}"
            );
            assert_eq!(
                world.dir.read_dir().unwrap().count(),
                0,
                "{program}: {command:?}"
            );
        }
    }
}

#[test]
fn only_whole_first_words_match() {
    for command in [
        "gh pr",
        " gh  pr\tview 1\n",
        "'gh' \"pr\" view",
        "gh pr view 2>&1",
    ] {
        assert!(matches(command), "{command}");
    }
    for command in [
        "gh prx",
        "gh",
        "./gh pr",
        "A=1 gh pr",
        "gh -R x pr",
        "gh p? view",
        "gh {pr,x}",
        "(gh pr)",
        "! gh pr",
        "gh pr\r",
    ] {
        assert!(!matches(command), "{command}");
    }
}

#[test]
fn a_path_rule_follows_links_and_dots_and_keeps_out_of_git() {
    let host = FakeHost::start();
    host.world.sh("mkdir -p src/deep docs src2").exits(0);
    symlink("../docs", host.world.dir.join("src/link")).unwrap();
    symlink("../docs/new", host.world.dir.join("src/dangling")).unwrap();
    host.granted("--allow 'write(src/**)' --allow 'Write(*.md),write(out/report.txt)'");
    let turn = host.next_turn();
    for file in [
        "src/a",
        "src/deep/new/b",
        "docs/../src/c",
        "notes.md",
        "out/report.txt",
    ] {
        assert_eq!(turn.write(file), Decision::Granted, "{file}");
    }
    for file in [
        "src2/a",
        "src/../a",
        "src/link/a",
        "src/dangling",
        "docs/a.md",
        "src/.git/config",
        "out/other",
        "/etc/a.md",
    ] {
        assert_has(
            denial(turn.write(file)),
            "It allows write(src/**), write(*.md), write(out/report.txt)",
        );
    }
    assert_has(
        denial(turn.gate("edit", json!({ "file_path": "src/a" }))),
        "outside the grant",
    );
}

#[test]
fn add_takes_a_grant_with_defaults_and_refuses_rules_that_it_cannot_hold_to() {
    let world = World::unwatched().with_sessions(&["a"]);
    let add = "1h --host dsh --session a --allow";
    assert_eq!(
        world.show(&world.add(&format!("{add} 'bash(git push:*)'")))["grant"]["max_calls"],
        25
    );
    let refusals = [
        ("'bash(git * main)'", "a star can only follow"),
        ("'bash(make && git push *)'", "a rule of its own"),
        ("'bash(eval *)'", "plain words"),
        ("'edit(src/*/../..)'", "after a pattern"),
        ("'web_fetch(example.test)'", "takes no command"),
        ("session --max-calls 3", "session"),
    ];
    for (rule, why) in refusals {
        world.delay(&format!("add {add} {rule}")).refuses(why);
    }
    world.delay("add 1h --allow bash").refuses("session");
    assert_eq!(world.list().len(), 1);
}

#[test]
fn a_follow_up_polls_only_with_its_chains_check_and_asks_for_no_more() {
    let host = FakeHost::start();
    host.task("--now --every 1m --for 1h -- true");
    let turn = host.next_turn();
    let poll = |input| turn.tool("delay_poll", with_context(input));
    assert_has(
        poll(json!({ "command": ["false"], "every": "1m", "for": "1h" })).unwrap_err(),
        "approved check",
    );
    assert_has(
        poll(json!({ "command": ["true"], "every": "1m", "for": "9h" })).unwrap_err(),
        "no longer",
    );
    let stored =
        poll(json!({ "command": ["true"], "every": "1m", "for": "1h", "allow": ["all"] })).unwrap();
    assert_eq!(host.world.show(&stored_id(&stored))["grant"], json!(null));
}
