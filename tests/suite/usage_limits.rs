//! A usage limit is a time to wait for: one try, and the next just after the reset.

use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::{Value, json};

use crate::{
    clocks::{set_clock, steered},
    support::{
        World, assert_has,
        claude::{Closed, Open},
        dsh::Dsh,
        model::{Step, say},
        plugin::Plugin,
        rig::Rig,
        traced, until_within,
    },
};

const WAITING: &str = "waiting for a usage limit to reset";

fn next_try(task: &Value) -> DateTime<Utc> {
    task["retry_at"].as_str().unwrap().parse().unwrap()
}

#[track_caller]
fn assert_is_tried_just_after(task: &Value, reset: i64) {
    assert!(
        (reset..reset + 60).contains(&next_try(task).timestamp()),
        "{task:#}"
    );
}

/// Claude Code tries to go on by itself up to a minute and a half after the reset.
#[track_caller]
pub fn await_dropped_continuation(claude: &Open) {
    until_within(
        Duration::from_secs(150),
        "the host tries to continue",
        || {
            claude
                .terminal()
                .screen(&claude.world)
                .contains("delay has taken this up")
        },
    );
}

/// Has the next wake meet a limit that resets at this time.
fn meet_limit(world: &World, plugin: &mut Plugin, reset: DateTime<Utc>) {
    let mut turn = plugin.claim(world);
    turn["end"] = json!({ "end": "model_error", "text": "no more", "status": 429, "reset": reset.timestamp_millis() });
    plugin.call("ended", turn);
}

#[test]
fn a_limit_spends_no_retry_but_one_that_never_lifts_still_ends() {
    let world = World::new();
    let mut plugin = Plugin::start(&world, &["a"]);
    let id = world.add("--now --host dsh --session a");
    for attempt in 1..=36 {
        if attempt > 1 {
            world.delay(&format!("fire {id}")).exits(0);
        }
        meet_limit(&world, &mut plugin, Utc::now() + TimeDelta::hours(5));
    }
    assert_has(
        &world.reaches(&id, "undelivered")["note"],
        "gave up after 36 attempts",
    );
}

#[test]
fn the_hosts_notice_gives_the_reset_where_nothing_else_does() {
    let world = World::new();
    let mut plugin = Plugin::start(&world, &["a"]);
    let id = world.add("--now --host dsh --session a");
    let reset = Utc::now() + TimeDelta::days(3);
    let notice = format!(
        "You've hit your Opus limit · resets {} (UTC)",
        reset.format("%b %-d, %-I:%M%P")
    );
    let mut turn = plugin.claim(&world);
    turn["end"] = json!({ "end": "model_error", "text": notice, "status": 429 });
    plugin.call("ended", turn);
    let next_try = next_try(&world.notes(&id, WAITING));
    assert!(next_try > reset, "{next_try}");
    assert!(next_try < reset + TimeDelta::minutes(2), "{next_try}");
}

#[test]
fn a_reset_in_the_past_or_years_away_is_an_ordinary_failure() {
    for offset in [TimeDelta::hours(-1), TimeDelta::days(900)] {
        let world = World::new();
        let mut plugin = Plugin::start(&world, &["a"]);
        let id = world.add("--now --host dsh --session a");
        meet_limit(&world, &mut plugin, Utc::now() + offset);
        assert_has(
            &traced(&world.show(&id), "failed")[0],
            "it will be tried again",
        );
        plugin.claim(&world);
    }
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn a_closed_session_is_woken_after_a_weekly_limit_with_two_attempts_in_all() {
    let claude = Closed::subscribed_in(steered);
    let world = &claude.world;
    let reset = (Utc::now() + TimeDelta::hours(6 * 24 + 1)).timestamp();
    let first = claude.task("--now", "wake", [Step::WeeklyLimit(reset)]);
    assert_is_tried_just_after(&world.notes(&first, WAITING), reset);
    assert_has(world.delay("list").out, "in 6d");
    assert_is_tried_just_after(&world.list()[0], reset);

    set_clock(world, "+6d");
    let second = claude.task("--now", "other", []);
    assert_is_tried_just_after(&world.notes(&second, WAITING), reset);
    claude.model.script("wake", [say("at last")]);
    set_clock(world, "+7d");
    delay::daemon::autostart::nudge(&delay::store::Store::at(world.store())).unwrap();
    assert_eq!(world.reaches(&first, "done")["launches"], 2);
    assert_eq!(world.reaches(&second, "done")["launches"], 1);
    assert_eq!(claude.model.steps("wake"), [0, 0]);
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn the_weekly_limits_menu_does_not_hold_the_wake() {
    // With this setting the menu opens for a reset that is near, as it always does for one that is days away.
    let claude = Open::subscribed_in(|world| {
        world.change_json("../home/.claude/settings.json", |settings| {
            settings["autoContinueAtUsageLimit"] = false.into()
        });
        world
    });
    let reset = Utc::now().timestamp() + 20;
    let id = claude.task("--now", "wake", [Step::WeeklyLimit(reset)]);
    assert_is_tried_just_after(&claude.world.notes(&id, WAITING), reset);
    claude
        .terminal()
        .shows(&claude.world, "What do you want to do?");
    claude.model.script("wake", [say("at last")]);
    assert_eq!(claude.world.reaches(&id, "done")["launches"], 2);
    claude.assert_free();
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn claude_codes_own_continuation_does_not_repeat_a_wake() {
    let claude = Open::subscribed();
    let reset = Utc::now().timestamp() + 15;
    let id = claude.task(
        "--now",
        "wake",
        [Step::Limit(reset, Box::new(say("at last")))],
    );
    assert_is_tried_just_after(&claude.world.notes(&id, WAITING), reset);
    assert_eq!(claude.world.reaches(&id, "done")["launches"], 2);
    await_dropped_continuation(&claude);
    assert_eq!(claude.model.steps("wake"), [0, 0]);
}

#[test]
#[ignore = "needs a real host: run scripts/test"]
fn dsh_waits_for_a_long_retry_after() {
    let dsh = Dsh::permissive();
    let before = Utc::now();
    let id = dsh.task("--now", "wake", [Step::RetryAfter(3 * 3600)]);
    let refused_at = next_try(&dsh.world.notes(&id, WAITING)) - TimeDelta::hours(3);
    assert!(refused_at > before, "{refused_at}");
    assert!(
        refused_at < Utc::now() + TimeDelta::minutes(1),
        "{refused_at}"
    );
    dsh.model.script("wake", [say("at last")]);
    dsh.world.delay(&format!("fire {id}")).exits(0);
    assert_eq!(dsh.world.reaches(&id, "done")["launches"], 2);
}
