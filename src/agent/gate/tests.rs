use std::path::Path;

use super::{Call, Decision, Restrictions, decide};
use crate::{
    agent::{
        action::{Action, Effect, OwnTool, ToolTable},
        places::{Places, Settings},
        rules,
    },
    task::{
        grant::{Grant, NewGrant, Rule, Scope, Terms},
        samples::at,
    },
    time::clock::{HOUR, Time},
};

/// It lasts until minute 60.
fn grant(rules: &[&str]) -> Grant {
    const TOOLS: ToolTable = ToolTable {
        tools: &[
            (
                "tool",
                Effect::Run {
                    command: "",
                    remarks: &[],
                },
            ),
            ("other", Effect::Network),
        ],
        escapes: &[],
        own_prefix: "",
        search: "",
    };
    let allow = rules
        .iter()
        .flat_map(|typed| rules::parse(typed, &TOOLS, Path::new("/")).unwrap())
        .collect();
    NewGrant::Rules {
        allow,
        max_calls: 2,
        valid: HOUR,
    }
    .for_wake_by(at(0))
}

fn run(command: &str) -> Action {
    Action::Run {
        command: command.into(),
        is_altered: false,
    }
}

/// For a call of the tool named `tool`, in a turn that began at minute `began`.
fn decision(action: &Action, grant: Option<&Grant>, began: Option<u32>, now: u32) -> Decision {
    let settings = Settings {
        is_named: |path| path.ends_with("settings.json"),
        paths: Vec::new(),
    };
    let places = Places::new(
        Path::new("/made-up/work"),
        Path::new("/made-up/store"),
        settings,
    );
    let restrictions = Restrictions {
        grant,
        began: began.map(at),
        places: &places,
        search: "grep",
    };
    decide(
        &Call {
            tool: "tool",
            action: action.clone(),
        },
        &restrictions,
        at(now),
    )
}

fn word(decision: &Decision) -> &'static str {
    match decision {
        Decision::Free => "free",
        Decision::Granted => "granted",
        Decision::Open => "open",
        Decision::Denied(_) => "denied",
        Decision::Over(_) => "over",
    }
}

#[test]
fn each_action_is_decided_by_its_kind_and_the_grant() {
    // With: no grant, a grant of this tool, a grant of another.
    let table = [
        (Action::Harmless, "free free free"),
        (Action::Read("notes".into()), "free free free"),
        (Action::Read("settings.json".into()), "free free free"),
        (
            Action::Read("../store/pending".into()),
            "denied denied denied",
        ),
        (Action::Search(vec!["src".into()]), "free free free"),
        (
            Action::Search(vec!["src".into(), "..".into()]),
            "denied denied denied",
        ),
        (Action::Write("notes".into()), "denied granted denied"),
        (
            Action::Write("settings.json".into()),
            "denied denied denied",
        ),
        (
            Action::Write("../store/grants".into()),
            "denied denied denied",
        ),
        (run("make"), "denied granted denied"),
        (Action::Network, "denied granted denied"),
        (Action::Housekeeping, "denied granted denied"),
        (Action::Mcp, "denied granted denied"),
        (Action::Own(OwnTool::Schedule), "free free free"),
        (Action::Own(OwnTool::List), "free free free"),
        (Action::Own(OwnTool::Cancel), "denied denied denied"),
        (Action::Outlive, "denied denied denied"),
        (Action::Escape("run_in_background"), "denied denied denied"),
        (Action::Unknown, "denied denied denied"),
    ];
    for (action, expected) in table {
        let grants = [None, Some(grant(&["Tool"])), Some(grant(&["other"]))];
        let words = grants.map(|grant| word(&decision(&action, grant.as_ref(), Some(0), 1)));
        assert_eq!(words.join(" "), expected, "{action:?}");
    }
}

#[test]
fn a_rule_with_a_command_covers_only_that_command() {
    let table = [
        (run("make test"), "granted"),
        (run(" make test\n"), "granted"),
        (run("make test; rm x"), "denied"),
        (run("make"), "denied"),
        (
            Action::Run {
                command: "make test".into(),
                is_altered: true,
            },
            "denied",
        ),
        (Action::Network, "denied"),
    ];
    for (action, expected) in table {
        assert_eq!(
            word(&decision(
                &action,
                Some(&grant(&["tool(make test)"])),
                Some(0),
                1
            )),
            expected,
            "{action:?}"
        );
    }
}

#[test]
fn a_denial_says_why() {
    let fresh = || grant(&["tool"]);
    let table = [
        (
            run("make"),
            None,
            "reassess-only, so tool is not allowed; to search, use grep",
        ),
        (
            Action::Network,
            Some(Grant { used: 2, ..fresh() }),
            "the grant is spent, so this turn is reassess-only, and tool is not allowed",
        ),
        (
            Action::Network,
            Some(Grant {
                revoked: true,
                ..fresh()
            }),
            "revoked, so this turn is reassess-only, and tool is not allowed",
        ),
        (
            Action::Network,
            Some(Grant {
                terms: Terms::Rules {
                    allow: Vec::new(),
                    max_calls: 2,
                    until: at(1),
                },
                ..fresh()
            }),
            "expired, so this turn is reassess-only, and tool is not allowed",
        ),
        (
            Action::Network,
            Some(grant(&["other"])),
            "is outside the grant. It allows other",
        ),
        (
            Action::Escape("sandbox"),
            Some(fresh()),
            "no grant covers sandbox",
        ),
        (
            Action::Write("settings.json".into()),
            Some(fresh()),
            "a host's own settings",
        ),
        (
            Action::Own(OwnTool::Cancel),
            Some(fresh()),
            "may not use tool",
        ),
    ];
    for (action, grant, end) in table {
        let decision = decision(&action, grant.as_ref(), Some(0), 1);
        assert!(
            matches!(&decision, Decision::Denied(why) if why.ends_with(end)),
            "{decision:?}"
        );
    }
}

#[test]
fn a_turn_has_half_an_hour_or_as_long_as_its_grant() {
    let grant = grant(&["tool"]);
    let table = [
        (None, Some(0), 29, "free"),
        (None, Some(0), 30, "over"),
        (Some(&grant), Some(0), 59, "free"),
        (Some(&grant), Some(0), 60, "over"),
        (Some(&grant), Some(50), 79, "free"),
        // A turn that only continues the wake.
        (None, None, 999, "free"),
    ];
    for (grant, began, now, expected) in table {
        assert_eq!(
            word(&decision(&Action::Harmless, grant, began, now)),
            expected,
            "from {began:?} to {now}"
        );
    }
}

#[test]
fn a_prefix_covers_one_plain_command_that_begins_with_its_words() {
    let grant = grant(&["tool(gh pr merge *)"]);
    let covered = [
        "gh pr merge",
        "gh  pr 'merge' 7 --squash",
        "gh pr merge 2>&1",
        "gh pr merge -b 'a; $(b) > c'",
        "gh pr merge -b \"a\nb (c) \\$d\"\n",
        "gh pr merge ~/a *.rs",
    ];
    let not_covered = [
        "gh pr",
        "gh pr merged",
        "gh pr m*",
        "A=1 gh pr merge",
        "gh pr merge; ls",
        "gh pr merge && ls",
        "gh pr merge &",
        "gh pr merge | ls",
        "gh pr merge\nls",
        "gh pr merge # a\nls",
        "gh pr merge $(ls)",
        "gh pr merge \"`ls`\"",
        "gh pr merge $A",
        "gh pr merge $'a'",
        "gh pr merge <(ls)",
        "gh pr merge >a",
        "gh pr merge 2 >&1",
        "gh pr merge 2>&1a",
        "gh pr merge <<a",
        "gh pr merge *(e:ls:)",
        "gh pr merge 'a",
    ];
    for (commands, expected) in [(&covered[..], "granted"), (&not_covered[..], "denied")] {
        for command in commands {
            assert_eq!(
                word(&decision(&run(command), Some(&grant), Some(0), 1)),
                expected,
                "{command}"
            );
        }
    }
    let Decision::Denied(why) = decision(&run("ls"), Some(&grant), Some(0), 1) else {
        panic!("it was allowed")
    };
    assert!(
        why.contains("It allows tool(gh pr merge *). A * stands for"),
        "{why}"
    );
}

#[test]
fn a_session_grant_leaves_every_call_to_the_host_until_it_is_revoked() {
    let grant = NewGrant::Session.for_wake_by(at(0));
    for action in [run("make"), Action::Outlive, Action::Unknown] {
        assert_eq!(
            decision(&action, Some(&grant), Some(0), 9999),
            Decision::Open
        );
        assert_eq!(
            word(&decision(
                &action,
                Some(&Grant {
                    revoked: true,
                    ..grant.clone()
                }),
                Some(0),
                1
            )),
            "denied"
        );
    }
    assert_eq!(super::deadline(at(0), Some(&grant)), Time::MAX);
}

#[test]
fn a_path_rule_covers_only_its_files() {
    let scope = Scope::Paths {
        path: "src/*".into(),
        under: "/made-up/work/src".into(),
        glob: "*".into(),
    };
    let allow = vec![Rule {
        tool: "tool".into(),
        scope,
    }];
    let grant = NewGrant::Rules {
        allow,
        max_calls: 2,
        valid: HOUR,
    }
    .for_wake_by(at(0));
    let words = ["src/a", "src/a/b", "b"].map(|file| {
        word(&decision(
            &Action::Write(file.into()),
            Some(&grant),
            None,
            1,
        ))
    });
    assert_eq!(words, ["granted", "denied", "denied"]);
}
