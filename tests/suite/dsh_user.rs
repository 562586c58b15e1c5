//! What the random user can do in DSH.

use crate::{
    random_user::{Action, Trial, User},
    support::{dsh::Dsh, rig::Rig, until},
};

impl User for Dsh {
    const ACTIONS: &'static [Action<Self>] = &[
        ("steer a message in", steer),
        ("steer the whole queue", steer_queue),
        ("delete the queued wake", delete_wake),
        ("type a slash command", slash),
        ("edit the pause setting", edit_setting),
        ("reinstall the plugin", |trial| trial.rig.reload_plugin()),
    ];

    fn unsaved(&self, marks: &[String]) -> Vec<String> {
        for mark in marks {
            until("the message is saved", || {
                self.saved().contains(&format!("@@{mark}@@"))
            });
        }
        Vec::new()
    }
}

fn steer(trial: &mut Trial<Dsh>) {
    let text = trial.message();
    trial.rig.steer(&text);
}

fn steer_queue(trial: &mut Trial<Dsh>) {
    let dsh = &trial.rig;
    for message in dsh.inbox("next-turn") {
        if !dsh.change_queued(&message, "steer") {
            return;
        }
    }
}

fn delete_wake(trial: &mut Trial<Dsh>) {
    if let Some(wake) = trial.rig.queued_wake() {
        trial.rig.change_queued(&wake, "remove");
    }
}

fn slash(trial: &mut Trial<Dsh>) {
    let lines = [
        "/pause",
        "/resume",
        "/delay list",
        "/permission workspace-write",
        "/permission danger-full-access",
    ];
    trial.rig.slash(lines[trial.dice.usize(..lines.len())]);
}

fn edit_setting(trial: &mut Trial<Dsh>) {
    let texts = [r#"{"mode": "force"}"#, r#"{"mode": "safe",}"#, "{"];
    let world = trial.rig.world();
    world.write(
        world.home().join(".dsh/dsh-pause.json"),
        texts[trial.dice.usize(..texts.len())],
    );
}
