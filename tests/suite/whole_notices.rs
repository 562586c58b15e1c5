//! `--until` with a whole message.

use chrono::DateTime;

use crate::{clocks, support::World};

#[test]
#[ignore = "needs libfaketime: run scripts/test"]
fn a_message_means_the_one_time_that_follows_its_cue() {
    let mut world = World::new()
        .with("LD_PRELOAD", &clocks::library())
        .with("FAKETIME_FMT", "%s")
        .with("FAKETIME", "1798887600");
    let mut wrong = Vec::new();
    for row in include_str!("../fixtures/notices.tsv").lines().skip(1) {
        let [zone, text, meaning] = row.split('\t').collect::<Vec<_>>()[..] else {
            panic!("{row}")
        };
        let text = text
            .replace(r"\n", "\n")
            .replace(r"\r", "\r")
            .replace(r"\e", "\x1b");
        world.env.insert("TZ".into(), zone.into());
        let plan = world
            .delay_with(&[
                "add",
                "--no-wake",
                "--dry-run",
                "--json",
                &format!("--until={text}"),
            ])
            .json();
        let read = plan["due"]
            .as_str()
            .map(|due| DateTime::parse_from_rfc3339(due).unwrap());
        if read != DateTime::parse_from_rfc3339(meaning).ok()
            || (read.is_none() && plan["error"]["code"] != "bad_time")
        {
            wrong.push(format!(
                "{row}\n    {} {}",
                plan["due"], plan["error"]["message"]
            ));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
