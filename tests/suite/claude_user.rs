//! What the random user can do in Claude Code's terminal.

use std::fs;

use serde_json::{Value, json};

use crate::{
    random_user::{Action, Trial, User},
    support::{
        claude::{Open, allowing_everything},
        rig::Rig,
        until,
    },
};

const SETTINGS: &str = "../home/.claude/settings.json";
/// What the list of sessions shows, and no conversation does.
const LIST: &str = "describe a task for a new session";

impl User for Open {
    const ACTIONS: &'static [Action<Self>] = &[
        ("press the left arrow, and come back", move_away),
        ("type a slash command", slash),
        ("look at a panel", panel),
        ("send the queue now", send_now),
        ("edit the settings", edit_settings),
    ];

    fn unsaved(&self, marks: &[String]) -> Vec<String> {
        let is_said = |entry: &&Value| entry["type"] == "user" || entry["type"] == "attachment";
        let saved: String = self
            .transcript()
            .iter()
            .filter(is_said)
            .map(ToString::to_string)
            .collect();
        // Esc takes a prompt that has had no reply back into the composer.
        let composer = self.composer();
        let is_unsaved =
            |mark: &&String| !saved.contains(&format!("@@{mark}@@")) || composer.contains(*mark);
        marks.iter().filter(is_unsaved).cloned().collect()
    }

    /// A second Esc in an idle session would open the list of points to rewind to.
    fn stop(&self) {
        if screen(self).contains("esc to interrupt") {
            self.interrupt();
        }
    }

    /// The wake goes to the closed session meanwhile.
    fn start_again(trial: &mut Trial<Self>) {
        trial
            .rig
            .world
            .write(SETTINGS, allowing_everything().to_string());
        trial.open_all_latches();
        until("no wake is pending", || {
            let pending: Vec<_> = trial
                .rig
                .world
                .list()
                .into_iter()
                .filter(|task| {
                    task["state"] == "due"
                        || task["state"] == "running"
                        || task["state"] == "waiting"
                })
                .collect();
            for task in &pending {
                trial.rig.world.delay(&format!("fire {}", task["id"]));
            }
            pending.is_empty()
        });
        trial.rig.restart();
    }
}

fn screen(claude: &Open) -> String {
    claude.terminal().screen(&claude.world)
}

fn press(claude: &Open, key: &str) {
    claude.terminal().press(&claude.world, key);
}

/// Presses Esc for as long as the terminal shows `part`, but never twice for one picture.
fn dismiss(claude: &Open, part: &str) {
    until(&format!("{part:?} is gone"), || {
        press(claude, "Escape");
        (0..200).any(|_| !screen(claude).contains(part))
    });
}

/// A command is one only in an empty composer, and the arrow moves nothing while messages are queued.
fn is_clear(claude: &Open) -> bool {
    claude.composer().trim().is_empty() && !screen(claude).contains("Queued")
}

fn send_now(trial: &mut Trial<Open>) {
    let claude = &trial.rig;
    if screen(claude).contains("to send now") {
        claude
            .terminal()
            .tmux(&claude.world, &["send-keys", "C-x", "C-s"]);
    }
}

fn move_away(trial: &mut Trial<Open>) {
    let claude = &mut trial.rig;
    if !is_clear(claude) {
        return;
    }
    until("the list of sessions shows", || {
        press(claude, "Left");
        (0..200).any(|_| screen(claude).contains(LIST))
    });
    until("the session is live", || {
        claude.session = claude.moved_to().unwrap_or(claude.session.clone());
        claude.status()
    });
    until("the conversation shows", || {
        press(claude, "Enter");
        (0..200).any(|_| !screen(claude).contains(LIST))
    });
}

fn slash(trial: &mut Trial<Open>) {
    let lines = [
        "/delay pause",
        "/delay pause force",
        "/delay resume",
        "/reload-plugins",
    ];
    let line = lines[trial.dice.usize(..lines.len())];
    if is_clear(&trial.rig) {
        trial.rig.type_line(line);
    }
}

fn panel(trial: &mut Trial<Open>) {
    if is_clear(&trial.rig) {
        trial.rig.type_line("/cost");
        trial
            .rig
            .terminal()
            .shows(&trial.rig.world, "Total duration");
        trial.open_latch();
        dismiss(&trial.rig, "Total duration");
    }
}

fn edit_settings(trial: &mut Trial<Open>) {
    let whole = allowing_everything().to_string();
    let open = whole.strip_suffix('}').unwrap();
    let again = r#"[ -e again ] && exit 0; touch again; echo look again >&2; exit 2"#;
    let hook = json!({
        "Stop": [{ "hooks": [{ "type": "command", "command": again, "asyncRewake": true }] }],
    });
    let texts = [
        format!("{open},}}"),
        format!(r#"{open},"hooks":{hook}}}"#),
        whole.clone(),
    ];
    let _ = fs::remove_file(trial.rig.world.dir.join("again"));
    trial
        .rig
        .world
        .write(SETTINGS, &texts[trial.dice.usize(..texts.len())]);
}
