//! The README's exchange: approve once, leave, and come back to a merged pull request.

use serde_json::{Value, json};

use crate::{
    browser::{browse, with_page_and},
    notices::{NOTIFIER, notices},
    support::{
        World, assert_has, assert_lacks,
        claude::Open,
        model::{call, say},
        rig::Rig,
    },
};

const TOKEN: &str = "ghp_0123456789abcdefghijklmnopqrstuvwxyz";
/// CI has a verdict on what was pushed once the test has made the file `ci-` and its text.
const GH: &str = r#"
case $GH_TOKEN in ghp_0123*) ;; *) echo "gh: GH_TOKEN is not set"; exit 4 ;; esac
pushed=$(git -C remote.git show main:src/answer)
case "$1 $2" in
"pr checks") [ -e "ci-$pushed" ] || exit 8; echo "tests: $pushed"; [ "$pushed" = right ] ;;
"run view") echo "expected right, found $pushed" ;;
"pr merge") echo "$pushed" >merged ;;
esac"#;

fn with_pull_request(world: World) -> World {
    world.program("gh", GH);
    world.write("src/answer", "wrong");
    let steps = [
        "git init -q -b main",
        "git init -q --bare remote.git",
        "git config user.name tester",
        "git config user.email tester@example.test",
        "git remote add origin ./remote.git",
        "git add src",
        "git commit -qm answer",
        "git push -q origin main",
    ];
    world.sh(&steps.join(" && ")).exits(0);
    world.with("GH_TOKEN", TOKEN).with("DELAY_NOTIFY", NOTIFIER)
}

fn script<R: Rig>(host: &R, check: Value, edit: &str) {
    let poll = json!({ "command": check, "every": "1s", "for": "10m", "retry_on": [8] });
    let mut first = poll.clone();
    first["allow"] = json!([
        "bash(gh run view *)",
        "edit(src/**)",
        "bash(git commit *)",
        "bash(git push *)",
        "bash(gh pr merge *)"
    ]);
    host.model()
        .script("ship", [call(R::later("delay_poll", "red", first))]);
    let change = json!({ "file_path": host.world().dir.join("src/answer"), "old_string": "wrong", "new_string": "right" });
    let mending = [
        R::shell("gh run view --log-failed 2>&1"),
        host.read("src/answer"),
        (edit.into(), change),
        R::shell("git commit -am 'Mend the answer' && touch chained"),
        R::shell("git commit -am 'Mend the answer'"),
        R::shell("git push origin main"),
        R::later("delay_poll", "green", poll),
    ];
    host.model().script(
        "red",
        mending
            .map(call)
            .into_iter()
            .chain([say("CI was red; I pushed a fix.")]),
    );
    host.model().script(
        "green",
        [
            call(R::shell("gh pr merge --squash")),
            say("CI is green, and I merged."),
        ],
    );
}

fn finishes_alone(host: &impl Rig) {
    let world = host.world();
    world.write("ci-wrong", "");
    let results = host.model().saw("red", 7).results();
    assert_has(&results[0], "expected right, found wrong");
    assert_has(&results[3], "It allows");
    assert_has(&results[3], "(git commit *)");
    assert_has(&results[6], "Stored as task");
    let red = &notices(world, 1)[0];
    assert_eq!(red["state"], "done");
    assert_eq!(red["outcome"], "failed");
    assert_eq!(red["reply"], "CI was red; I pushed a fix.");
    assert_has(&red["denied"], "touch chained");

    world.write("ci-right", "");
    let green = &notices(world, 2)[1];
    assert_eq!(green["reply"], "CI is green, and I merged.");
    assert_eq!(green["denied"], json!([]));
    assert_eq!(world.read("merged"), "right\n");
    assert!(!world.exists("chained"));
    assert_lacks(
        world
            .sh("find ~/.local/state/delay -type f -exec cat {} +")
            .out,
        TOKEN,
    );
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn claude_code_mends_and_merges_after_its_terminal_is_closed() {
    let mut claude = Open::new(&json!({}), |world| {
        world.delay("install claude").exits(0);
        with_pull_request(world)
    });
    script(&claude, json!(["gh", "pr", "checks"]), "Edit");
    claude.send("@@ship@@");
    let dialog = claude.answer("Yes", "ship");
    for part in [
        "every 1s until",
        "gh pr checks",
        "25 calls",
        "(src/**)",
        "(gh pr merge *)",
    ] {
        assert_has(&dialog, part);
    }
    claude
        .terminal()
        .shows(&claude.world, "waiting: gh pr checks until");
    claude.enters("idle");
    claude.exit();
    finishes_alone(&claude);

    claude.session = "00000000-0000-4000-8000-000000000002".into();
    claude.open(&format!("--session-id {}", claude.session));
    claude
        .terminal()
        .shows(&claude.world, "While you were away");
    claude.terminal().shows(&claude.world, "I merged");
    assert_eq!(notices(&claude.world, 2).len(), 2);
}

#[test]
#[ignore = "needs a real host and Chromium: run scripts/test"]
fn dsh_mends_and_merges_after_its_tab_is_closed() {
    let dsh = with_page_and(|world| {
        // DSH keeps tokens in its own environment from every command, so its users set them in their shell's.
        let profile = world.home().join("profile");
        world.write(&profile, format!("export GH_TOKEN={TOKEN}"));
        with_pull_request(world).with("BASH_ENV", profile.to_str().unwrap())
    });
    script(&dsh, json!(["bash", "-c", "gh pr checks"]), "edit");
    browse(&dsh, "ship");
    finishes_alone(&dsh);
    browse(&dsh, "back");
    assert_eq!(notices(&dsh.world, 2).len(), 2);
}
