//! Kills a host, or its courier, at a random step of a wake.

use crate::support::{
    assert_has, kill,
    model::{call, say},
    rig::Rig,
    until,
};

crate::on!(dsh: crate::support::dsh::Dsh, claude_open: crate::support::claude::Open, claude_closed: crate::support::claude::Closed; [
    a_wake_ends_with_one_completed_turn_or_says_why_not,
]);

/// The conversation as the model sees it in a new turn, as JSON.
fn history(rig: &impl Rig, key: &str) -> String {
    rig.turn(key, []).body["messages"].to_string()
}

/// How often the agent said just this.
fn times_said(history: &str, reply: &str) -> usize {
    history.matches(&format!(r#""{reply}""#)).count()
}

fn a_wake_ends_with_one_completed_turn_or_says_why_not<R: Rig>() {
    let mut rig = R::permissive();
    let mut dice = crate::crashes::dice();
    rig.world().write("notes", "");

    let mut replies = Vec::new();
    for round in 0..4 {
        let key = format!("wake{round}");
        let reply = format!("finished round {round}");
        let id = rig.task("1h", &key, [call(rig.read("notes")), say(&reply)]);
        // Added, fired, due, sent, running, allowed, done.
        let entries = dice.usize(2..=7);
        rig.world().delay(&format!("fire {id}")).exits(0);
        until("the wake is that far", || {
            rig.world().task(&id).trace.entries().len() >= entries
        });
        if round == 3 {
            let couriers = rig.world().processes("delay courier");
            let runners = rig.world().processes("delay run");
            for pid in [couriers, runners].concat() {
                kill(pid);
            }
        }
        rig.crash();
        let launches_at_crash = rig.world().show(&id)["launches"].clone();
        rig.restart();

        let task = rig.world().reaches(&id, "done");
        assert_eq!(task["reply"], reply, "killed after {entries} entries");
        let history = history(&rig, &format!("after{round}"));
        // The reply of a turn that had ended may have been lost with the host, but not that of one sent since.
        if task["launches"] != launches_at_crash {
            assert_has(&history, &reply);
        }
        replies.push(reply);
        for reply in &replies {
            assert!(times_said(&history, reply) <= 1, "{history}");
        }
    }

    // Whatever the dice chose, the session must still take a wake and keep its reply.
    let id = rig.task("--now", "unharmed", [say("finished unharmed")]);
    rig.world().reaches(&id, "done");
    let history = history(&rig, "last");
    assert_eq!(times_said(&history, "finished unharmed"), 1, "{history}");
}
