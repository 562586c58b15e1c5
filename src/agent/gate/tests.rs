use std::path::Path;

use super::{Call, Decision, Restrictions, decide};
use crate::{
    agent::{
        action::{Action, OwnTool},
        places::{Places, Settings},
    },
    task::{
        grant::{Grant, Rule},
        samples::at,
    },
};

/// `bash(make)` stands for a rule with a command. It lasts until minute 60.
fn grant(rules: &[&str]) -> Grant {
    let rule = |text: &&str| match text.split_once('(') {
        Some((tool, command)) => Rule {
            tool: tool.into(),
            command: Some(command.trim_end_matches(')').into()),
        },
        None => Rule {
            tool: (*text).into(),
            command: None,
        },
    };
    Grant {
        allow: rules.iter().map(rule).collect(),
        max_calls: 2,
        used: 0,
        until: at(60),
        revoked: false,
    }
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
                until: at(1),
                ..fresh()
            }),
            "expired, so this turn is reassess-only, and tool is not allowed",
        ),
        (
            Action::Network,
            Some(grant(&["other"])),
            "is outside the grant",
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
