//! Kills a host, or its courier, at a random step of a wake.

use crate::support::{
    kill,
    model::{call, say},
    rig::Rig,
    until,
};

crate::on!(dsh: crate::support::dsh::Dsh, claude_open: crate::support::claude::Open, claude_closed: crate::support::claude::Closed; [
    a_wake_ends_with_one_completed_turn_or_says_why_not,
]);

fn a_wake_ends_with_one_completed_turn_or_says_why_not<R: Rig>() {
    let (mut rig, mut dice) = (R::permissive(), crate::crashes::dice());
    rig.world().write("notes", "");

    for round in 0..4 {
        let key = format!("wake{round}");
        let id = rig.task("1h", &key, [call(rig.read("notes")), say("finished")]);
        // Added, fired, due, sent, running, allowed, done.
        let entries = dice.usize(2..=7);
        rig.world().delay(&format!("fire {id}")).exits(0);
        until("the wake is that far", || {
            rig.world().task(&id).trace.entries().len() >= entries
        });
        if round == 3 {
            rig.world()
                .processes("delay courier")
                .into_iter()
                .chain(rig.world().processes("delay run"))
                .for_each(kill);
        }
        rig.crash();
        rig.restart();
        assert_eq!(
            rig.world().reaches(&id, "done")["reply"],
            "finished",
            "killed after {entries} entries"
        );
        let history = rig.turn(&format!("after{round}"), []).body["messages"].to_string();
        // The reply of a turn that had ended may itself have been lost with the host, but none is there twice.
        assert!(
            history.matches(r#""finished""#).count() <= round + 1,
            "{history}"
        );
    }
}
