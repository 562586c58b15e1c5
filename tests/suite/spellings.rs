//! Durations and instants as people and tools write them.

use chrono::DateTime;

use crate::{
    clocks,
    support::{Ran, World, assert_has},
};

#[test]
fn durations_are_read_whole() {
    let world = World::new();
    let spellings = [
        ("90", 90.0),
        ("0", 0.0),
        ("0.5", 0.5),
        (".5s", 0.5),
        ("1e3", 1000.0),
        ("500ms", 0.5),
        ("1m", 60.0),
        ("5min", 300.0),
        ("10 minutes", 600.0),
        ("1H", 3600.0),
        ("1.5h", 5400.0),
        ("1.5 hours", 5400.0),
        ("1h30m", 5400.0),
        ("1h 30m", 5400.0),
        ("2 hours, 5 minutes", 7500.0),
        ("1d", 86400.0),
        ("PT5M", 300.0),
        ("01:30:00", 5400.0),
        (" 5m ", 300.0),
        ("1h0m0.5s", 3600.5),
        ("1500µs", 0.002),
        ("P1DT2H", 93600.0),
        ("pt1,5s", 1.5),
        ("1H30M", 5400.0),
        ("5 MINS", 300.0),
        ("an hour and 5 min", 3900.0),
        ("half an hour", 1800.0),
        ("2 Hrs", 7200.0),
        ("1 day, 0:00:05", 86405.0),
        ("try again in 20s.", 20.0),
        ("Retry-After: 120", 120.0),
        ("\u{feff}5\u{a0}m\r", 300.0),
    ];
    for (text, seconds) in spellings {
        assert_eq!(
            world
                .delay_with(&["--dry-run", "--json", text])
                .exits(0)
                .json()["due_in"],
            seconds,
            "{text}"
        );
    }
}

#[test]
fn an_unclear_duration_is_refused_with_its_likely_spelling() {
    let world = World::new();
    let refusals = [
        ("1M", "write m"),
        ("P1M", "PT1M"),
        ("1:30", "1h30m"),
        ("1h30", "1h30m"),
        ("1,500s", "comma"),
        ("-5m", "negative"),
        ("5m ago", "negative"),
        ("infinity", "must end"),
        ("99999999999999999999h", "longer than"),
        ("1798898400", "--until @1798898400"),
        ("1 month", "no fixed length"),
        ("5 parsecs", "no unit"),
        ("5m please", "write it like"),
        ("1e999", "longer than"),
        ("", "write it like"),
    ];
    for (text, hint) in refusals {
        world.delay_with(&["--dry-run", text]).refuses(hint);
    }
}

const NOON: &str = "2027-01-02T11:00:00Z";

fn until_at(now: &str, zone: &str, text: &str) -> Ran {
    let frozen = DateTime::parse_from_rfc3339(now)
        .unwrap()
        .timestamp()
        .to_string();
    let world = World::new()
        .with("TZ", zone)
        .with("FAKETIME_FMT", "%s")
        .with("FAKETIME", &frozen)
        .with("LD_PRELOAD", &clocks::library());
    world.delay_with(&["add", "--dry-run", "--json", "--until", text])
}

#[test]
#[ignore = "needs libfaketime: run scripts/test"]
fn instants_are_read_whole() {
    let spellings = [
        ("15:00", "02T14:00:00"),
        ("9:05", "03T08:05:00"),
        ("15:00:30", "02T14:00:30"),
        ("11:58", "02T11:00:00"),
        ("3pm", "02T14:00:00"),
        ("12am", "02T23:00:00"),
        ("3:30 PM", "02T14:30:00"),
        ("tomorrow 9am", "03T08:00:00"),
        ("2027-01-02T15:00:00Z", "02T15:00:00"),
        ("2027-01-02T18:00+0300", "02T15:00:00"),
        ("2027-01-02T15:00:00", "02T14:00:00"),
        ("2027-01-03 18:03", "03T17:03:00"),
        ("2027-01-03", "02T23:00:00"),
        ("Sat, 02 Jan 2027 14:00:00 GMT", "02T14:00:00"),
        ("Sat Jan  2 15:00:00 UTC 2027", "02T15:00:00"),
        ("@1798898400", "02T14:00:00"),
        ("1798898400", "02T14:00:00"),
        ("Jan 3rd, 2027 8:19 PM", "03T19:19:00"),
        ("15:00 UTC", "02T15:00:00"),
        ("1798898400000", "02T14:00:00"),
        ("20270102T150000Z", "02T15:00:00"),
        ("2027-01-02t15:00:00.000z", "02T15:00:00"),
        ("Sat Jan  2 03:00:00 PM CET 2027", "02T14:00:00"),
        ("Saturday, 02-Jan-27 14:00:00 GMT", "02T14:00:00"),
        ("Sat, 02 Jan 2027 09:00:00 -0500", "02T14:00:00"),
        ("2027-01-02 15:00:00 +0100 CET", "02T14:00:00"),
        (
            "Sat Jan 02 2027 15:00:00 GMT+0100 (Central European Standard Time)",
            "02T14:00:00",
        ),
        ("2027-01-02T15:00:00+01:00[Europe/Berlin]", "02T14:00:00"),
        ("3 p.m. PST", "02T23:00:00"),
        ("9am tomorrow", "03T08:00:00"),
        ("Monday at noon", "04T11:00:00"),
        ("resets Jan 5, 9am (Asia/Tokyo)", "05T00:00:00"),
        ("3.1.2027 10:00", "03T09:00:00"),
        (
            "You've hit your limit · resets 3pm (america/new_york)",
            "02T20:00:00",
        ),
        ("in 90 minutes", "02T12:30:00"),
        ("24:00", "02T23:00:00"),
    ];
    for (text, due) in spellings {
        assert_eq!(
            until_at(NOON, "Europe/Berlin", text).exits(0).json()["due"],
            format!("2027-01-{due}Z"),
            "{text}"
        );
    }
    assert_eq!(
        until_at(NOON, "America/New_York", "resets 3pm (Europe/Berlin)").json()["due"],
        "2027-01-02T14:00:00Z"
    );
}

#[test]
#[ignore = "needs libfaketime: run scripts/test"]
fn both_clock_changes_are_handled() {
    let due = |now, text| until_at(now, "Europe/Berlin", text).exits(0);
    assert_eq!(
        due("2027-03-28T00:00:00Z", "04:00").json()["due"],
        "2027-03-28T02:00:00Z"
    );
    let skipped = due("2027-03-28T00:00:00Z", "02:30");
    assert_eq!(skipped.json()["due"], "2027-03-28T01:30:00Z");
    assert_has(skipped.err, "03:30");
    assert_eq!(
        due("2027-10-30T23:00:00Z", "02:30").json()["due"],
        "2027-10-31T00:30:00Z"
    );
    assert_eq!(
        due("2027-10-31T01:10:00Z", "02:30").json()["due"],
        "2027-10-31T01:30:00Z"
    );
}

#[test]
#[ignore = "needs libfaketime: run scripts/test"]
fn an_unclear_or_past_instant_is_refused() {
    let refusals = [
        ("2027-01-02T15:00+05:30", "it is now 2027-01-02 12:00:00"),
        ("2023-02-01T17:00:00Z", "has passed"),
        ("11:40", "'tomorrow 11:40'"),
        ("3", "write it like"),
        ("04/01/27 10:00", "day or the month"),
        ("15:00 IST", "several zones"),
        ("3pm (Europe/Berln)", "no known time zone"),
        ("25:00", "no such time"),
        ("Friday 2027-01-03", "is a Sunday"),
        ("2027-02-30", "write it like"),
        ("15:00 or so", "write it like"),
        ("5m", "a duration"),
        ("9:00-10:00", "a range"),
    ];
    for (text, hint) in refusals {
        until_at(NOON, "Europe/Berlin", text).refuses(hint);
    }
}
