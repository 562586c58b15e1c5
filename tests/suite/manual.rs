//! Runs the examples in the README and the docs, and keeps the docs and the code in step.

use std::{env, fs, path::PathBuf};

use chrono::{Timelike, Utc};
use delay::{
    syntax::Syntax,
    sys::files,
    time::{clock::Time, duration, notice},
};

use crate::{
    clocks,
    pauses::start_slow_turn,
    support::{
        World, assert_has,
        dsh::Dsh,
        model::{call, say},
        repository,
        rig::Rig,
    },
};

fn read(path: PathBuf) -> String {
    fs::read_to_string(path).unwrap()
}

fn page(name: &str) -> String {
    read(repository().join("docs").join(name))
}

fn examples(text: &str) -> impl Iterator<Item = &str> {
    text.split("```sh\n")
        .skip(1)
        .filter_map(|rest| rest.split("```").next())
}

/// The one `sh` block of a page that holds `part`.
pub fn example(name: &str, part: &str) -> String {
    let text = page(name);
    let [block] = examples(&text)
        .filter(|block| block.contains(part))
        .collect::<Vec<_>>()[..]
    else {
        panic!("{name} needs one example with {part:?}")
    };
    block.into()
}

/// What stands in backticks in the second column of the tables in `text`.
#[track_caller]
fn quoted_in_tables(text: &str) -> Vec<&str> {
    let quoted: Vec<_> = text
        .lines()
        .filter(|line| line.starts_with('|'))
        .flat_map(|row| row.split('|').nth(2).unwrap().split('`').skip(1).step_by(2))
        .collect();
    assert!(!quoted.is_empty(), "no table quotes anything in:\n{text}");
    quoted
}

/// Recipes wait for minutes, so their clock runs fast.
fn hurried(times: u32) -> World {
    World::new()
        .with("LD_PRELOAD", &clocks::library())
        .with("FAKETIME", &format!("+0 x{times}"))
        .with("URL", "http://localhost/")
}

#[test]
#[ignore = "needs libfaketime: run scripts/test"]
fn the_recipes_for_a_server_and_a_rate_limit_work() {
    let recipes = [
        ("--successes 2", "7 0 7 0", 5),
        ("--backoff 2", "22 22 0", 3),
        ("headers.txt", "22 0", 2),
    ];
    for (part, codes, tries) in recipes {
        let world = hurried(2);
        world.exiting(codes);
        world.program(
            "curl",
            r"printf 'HTTP/1.1 429\r\nRetry-After: 3\r\n' >headers.txt; exec check",
        );
        world.sh(&example("recipes.md", part)).exits(0);
        assert_eq!(world.read("tries").len(), tries, "{part}");
    }
}

#[test]
#[ignore = "needs libfaketime: run scripts/test"]
fn the_recipe_for_a_pull_request_tells_pending_from_failed() {
    let row = |state: &str, code: u8| {
        format!(r"printf 'fail\tpass\t1s\turl\t\nbuild\t{state}\t1s\turl\t\n'; exit {code}")
    };
    let error = |words: &str, code: u8| format!("echo '{words}' >&2; exit {code}");
    let answers = [
        (row("pending", 8), "succeeded", 2),
        (
            error("no checks reported on the fix branch", 1),
            "succeeded",
            2,
        ),
        (
            error("HTTP 502: Bad Gateway (https://api.github.com/graphql)", 1),
            "succeeded",
            2,
        ),
        (
            error("error connecting to api.github.com", 1),
            "succeeded",
            2,
        ),
        (row("fail", 1), "failed", 1),
        // A cancelled check, alone and beside one that is pending.
        (row("fail", 0), "failed", 1),
        (row("fail", 8), "failed", 1),
        (
            error("no pull requests found for branch fix", 1),
            "failed",
            1,
        ),
        (error("HTTP 401: Bad credentials", 1), "failed", 1),
        (
            error(
                "To get started with GitHub CLI, please run: gh auth login",
                4,
            ),
            "failed",
            1,
        ),
    ];
    for (first, outcome, tries) in answers {
        let world = hurried(30);
        world.program(
            "gh",
            &format!(
                "echo >>tries; if [ $(wc -l <tries) = 1 ]; then {first}; fi; {}",
                row("pass", 0)
            ),
        );
        let ran =
            world.sh(&example("recipes.md", "gh pr checks").replacen("--now", "--now --json", 1));
        assert_eq!(ran.json()["outcome"], outcome, "{first}");
        assert_eq!(world.read("tries").len(), tries, "{first}");
    }
}

#[test]
fn the_recipe_for_a_process_works() {
    World::new().sh(&example("recipes.md", "pgrep")).exits(0);
}

#[test]
fn the_recipe_for_another_agent_works() {
    let world = World::new();
    world.program("my-agent", "cat");
    world.write("export.done", "");
    let id = world.sh(&example("recipes.md", "my-agent")).exits(0).out;
    world.delay(&format!("fire {id}")).exits(0);
    assert_has(
        world.reaches(&id, "done")["reply"].as_str().unwrap(),
        r#""recheck":"did the export finish?""#,
    );
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn the_recipe_for_a_rollback_and_the_examples_for_agents_work() {
    let dsh = Dsh::permissive();
    let world = dsh.world();
    world.program(
        "kubectl",
        r#"echo "$@" >>kubectl.log; echo "web-1 CrashLoopBackOff @@wake@@""#,
    );
    let undo = call(Dsh::shell("kubectl rollout undo deploy/web"));
    dsh.model
        .script("wake", [undo.clone(), undo, say("rolled back")]);
    world
        .sh(&format!(
            "delay fire $({})",
            example("recipes.md", "kubectl get pods")
        ))
        .exits(0);
    assert_eq!(
        world.reaches(world.list()[0]["id"].as_str().unwrap(), "done")["reply"],
        "rolled back"
    );
    assert_eq!(
        world.read("kubectl.log"),
        "get pods -l app=web\nrollout undo deploy/web\n"
    );

    let readme = read(repository().join("README.md"));
    let [_, wake] = examples(&readme).collect::<Vec<_>>()[..] else {
        panic!("the README has other examples")
    };
    let id = world.sh(&format!("set -e\n{wake}")).exits(0).out[..8].to_owned();
    world
        .sh(&format!("set -e\n{}", example("grants.md", "--revoke"))
            .replace(" ID ", &format!(" {id} ")))
        .exits(0);
    world.reaches(&id, "done");
    start_slow_turn(&dsh);
    world
        .sh(&format!("set -e\n{}", example("pause.md", "delay resume")))
        .exits(0);
}

#[test]
fn the_other_examples_are_valid_as_they_stand() {
    // `--until 15:00` is refused for an hour each day, so the examples run in a zone where it is about noon.
    let hours_behind = i64::from(Utc::now().hour()) - 12;
    let world = World::unwatched()
        .with("DELAY_JUDGE", "true")
        .with("TZ", &format!("NOON{hours_behind:+}"));
    let readme = read(repository().join("README.md"));
    let help = world.delay("--help").out;
    let help_examples: Vec<_> = help
        .lines()
        .filter_map(|line| {
            line.strip_prefix("  ")
                .filter(|line| line.starts_with("delay "))?
                .split("  ")
                .next()
        })
        .collect();
    assert!(!help_examples.is_empty());
    let prompt = example("prompt-checks.md", "kubectl");
    for line in examples(&readme)
        .next()
        .unwrap()
        .lines()
        .chain(help_examples)
        .chain([prompt.trim()])
    {
        let mut words = shlex::split(line).unwrap().split_off(1);
        words.insert(
            words
                .iter()
                .position(|word| word == "--")
                .unwrap_or(words.len()),
            "--dry-run".into(),
        );
        world
            .spawn(
                world
                    .command("delay")
                    .args(words)
                    .env("DSH_SESSION_ID", "s"),
            )
            .finish()
            .exits(0);
    }
}

#[test]
fn every_spelling_in_the_manual_is_read() {
    let text = page("times.md");
    let now = Time::from_unix_seconds(1_798_864_000).unwrap();
    let (durations, instants) = text
        .split("| When the time is")
        .next()
        .unwrap()
        .split_once("## Instants")
        .unwrap();
    for spelling in quoted_in_tables(durations) {
        assert!(duration::parse(spelling).is_ok(), "{spelling}");
    }
    for spelling in quoted_in_tables(instants) {
        let read = notice::parse(spelling, now, Syntax::Flags);
        assert!(read.is_ok(), "{spelling}");
    }
}

#[test]
fn every_flag_is_in_the_manual_and_every_guarantee_names_a_test() {
    let world = World::new();
    let manual: String = files::paths(&repository().join("docs"))
        .filter(|path| path.extension().is_some_and(|kind| kind == "md"))
        .map(read)
        .collect();
    let script = "delay --help-all; \
        for command in add list wait grant pause watch install; do delay $command --help; done";
    let help = world.sh(script).exits(0).out;
    let pattern = regex_lite::Regex::new("--[a-z][a-z-]+").unwrap();
    let flags: Vec<_> = pattern
        .find_iter(&help)
        .map(|flag| flag.as_str())
        .filter(|flag| !["--help", "--version"].contains(flag))
        .collect();
    assert!(!flags.is_empty());
    for flag in flags {
        assert!(manual.contains(flag), "{flag}");
    }

    let tests = world
        .spawn(world.command(env::current_exe().unwrap()).arg("--list"))
        .finish()
        .out;
    let guarantees = page("guarantees.md");
    let table = guarantees.split("## The trust boundary").next().unwrap();
    for name in quoted_in_tables(table) {
        assert!(tests.contains(name), "{name}");
    }
}

#[test]
fn the_translations_of_other_tools_and_the_recipe_for_a_long_job_work() {
    let world = World::new().with("DELAY_JUDGE", "true");
    world.program("npm", "true");
    let recipes = page("recipes.md");
    let lines = quoted_in_tables(&recipes);
    for line in lines {
        let mut words = shlex::split(line).unwrap().split_off(1);
        if words[0] == "retry" {
            world.program(words.last().unwrap(), "true");
        } else {
            words.insert(0, "--dry-run".into());
        }
        world
            .spawn(world.command("delay").args(words))
            .finish()
            .exits(0);
    }
    world.program("make", "echo built");
    world
        .sh(&format!(
            "delay wait $({})",
            example("recipes.md", "make release")
        ))
        .exits(0);
}
