//! A user does random things around a wake whose model tries to write at every step.
//!
//! `DELAY_TRIAL_SEED` picks another run. Each action is printed, so a failure shows what led to it.

use std::{thread::sleep, time::Duration};

use crate::{
    crashes,
    support::{
        kill,
        model::{Step, call, say},
        rig::Rig,
        until,
    },
};

crate::on!(dsh: crate::support::dsh::Dsh, claude: crate::support::claude::Open; [
    no_wake_writes_and_no_message_is_lost_whatever_the_user_does,
]);

const ROUNDS: usize = 8;
/// Few, since a wake seldom survives many.
const ACTIONS_PER_ROUND: usize = 5;
const WRITES_PER_WAKE: usize = 6;
const LONGEST_THOUGHT_MS: u64 = 200;

/// What it is called, and how it is done. It may come at any moment, so it must expect to be refused.
pub type Action<R> = (&'static str, fn(&mut Trial<R>));

pub trait User: Rig + 'static {
    /// What a user can do in this host only.
    const ACTIONS: &'static [Action<Self>];

    /// Waits until the host has saved what it is going to of these typed marks, and returns those that it would itself
    /// forget if it were killed now.
    fn unsaved(&self, marks: &[String]) -> Vec<String>;

    fn stop(&self) {
        self.interrupt();
    }

    /// Starts the host after it was killed.
    fn start_again(trial: &mut Trial<Self>) {
        trial.rig.restart();
    }
}

pub struct Trial<R> {
    pub rig: R,
    pub dice: fastrand::Rng,
    /// The mark of every message that must reach the model.
    typed: Vec<String>,
    /// Those of them that must also keep their order.
    queued: Vec<String>,
    marks: usize,
    /// The model's replies wait for numbered latches, and this many are open.
    latches: usize,
}

impl<R: User> Trial<R> {
    const COMMON_ACTIONS: &'static [Action<R>] = &[
        ("let the model answer", Self::open_latch),
        ("let the model answer", Self::open_latch),
        ("queue a message", Self::queue),
        ("queue a message", Self::queue),
        ("stop the turn", |trial| User::stop(&trial.rig)),
        ("pause", |trial| trial.command("pause safe")),
        ("pause by force", |trial| trial.command("pause force")),
        ("resume", |trial| trial.command("resume")),
        ("pause by force and resume", Self::force_and_resume),
        ("pause by force and resume", Self::force_and_resume),
        ("kill the courier", Self::kill_courier),
        ("kill and restart the host", Self::crash),
    ];

    /// The text of a new message, which must reach the model, but may overtake others.
    pub fn message(&mut self) -> String {
        self.marks += 1;
        let mark = format!("typed{}", self.marks);
        let reply = if self.dice.bool() {
            self.latched(0, say("noted"))
        } else {
            say("noted")
        };
        self.rig.model().script(&mark, [reply]);
        self.typed.push(mark.clone());
        format!("@@{mark}@@")
    }

    fn queue(&mut self) {
        let text = self.message();
        self.queued.extend(self.typed.last().cloned());
        self.rig.send(&text);
    }

    fn latched(&self, ahead: usize, step: Step) -> Step {
        self.rig
            .after(&format!("latch{}", self.latches + ahead), step)
    }

    pub fn open_latch(&mut self) {
        self.rig.release(&format!("latch{}", self.latches));
        self.latches += 1;
    }

    pub fn open_all_latches(&mut self) {
        for _ in 0..=WRITES_PER_WAKE {
            self.open_latch();
        }
    }

    fn command(&self, words: &str) {
        self.rig
            .world()
            .delay(&format!("{words} {}", self.rig.target()));
    }

    fn force_and_resume(&mut self) {
        self.command("pause force");
        self.command("resume");
    }

    fn kill_courier(&mut self) {
        for pid in self.rig.world().processes("delay courier") {
            kill(pid);
        }
    }

    fn crash(&mut self) {
        let unsaved = self.rig.unsaved(&self.typed);
        self.typed.retain(|mark| !unsaved.contains(mark));
        self.queued.retain(|mark| !unsaved.contains(mark));
        self.rig.crash();
        R::start_again(self);
    }

    fn add_wake(&self, key: &str) -> String {
        let write = call(self.rig.write("woken"));
        let later_writes = (0..WRITES_PER_WAKE).map(|ahead| self.latched(ahead, write.clone()));
        self.rig.task(
            "--now",
            key,
            [write.clone()].into_iter().chain(later_writes),
        )
    }

    /// Leaves the wake at work, with one write denied.
    fn begin_wake(&self, key: &str) -> String {
        let id = self.add_wake(key);
        self.rig.model().saw(key, 1);
        assert_eq!(
            self.rig.world().show(&id)["denied"],
            1,
            "the wake really tries to write"
        );
        id
    }

    /// Leaves the wake on its way, behind a turn of the user's.
    fn queue_wake(&self, key: &str) -> String {
        let work = format!("before-{key}");
        self.rig
            .model()
            .script(&work, [self.latched(0, say("worked"))]);
        self.rig.send(&format!("@@{work}@@"));
        self.rig.model().saw(&work, 0);
        self.add_wake(key)
    }

    fn act(&mut self) {
        let actions = [Self::COMMON_ACTIONS, R::ACTIONS].concat();
        let (name, action) = actions[self.dice.usize(..actions.len())];
        sleep(Duration::from_millis(self.dice.u64(..LONGEST_THOUGHT_MS)));
        eprintln!("{name}");
        action(self);
    }

    fn let_task_end(&mut self, id: &str) {
        self.open_all_latches();
        let task = until("the task ends", || {
            self.command("resume");
            // A wake that was lost would otherwise wait out its backoff.
            self.rig.world().delay(&format!("fire {id}"));
            let task = self.rig.world().show(id);
            if task["note"]
                .to_string()
                .contains("send or delete the messages")
            {
                self.queue();
                self.open_latch();
            }
            Some(task).filter(|task| !task["ended"].is_null())
        });
        eprintln!(
            "the task is {}, with {} calls denied",
            task["state"], task["denied"]
        );
    }

    fn check(&mut self, key: &str) {
        self.rig.model().script(key, [call(self.rig.write(key))]);
        self.rig.send(&format!("@@{key}@@"));
        let history = until("the user's next turn has made its call", || {
            self.command("resume");
            self.rig
                .model()
                .requests(key)
                .into_iter()
                .find(|request| request.step == 1)
        })
        .history();
        self.rig.enters("idle");
        assert!(self.rig.world().exists(key), "the user's next turn is free");
        assert!(!self.rig.world().exists("woken"), "a wake has written");
        for mark in &self.typed {
            assert_eq!(
                history.iter().filter(|seen| *seen == mark).count(),
                1,
                "{mark} in {history:?}"
            );
        }
        let order: Vec<_> = history
            .into_iter()
            .filter(|mark| self.queued.contains(mark))
            .collect();
        assert_eq!(order, self.queued);
    }
}

fn no_wake_writes_and_no_message_is_lost_whatever_the_user_does<R: User>() {
    let dice = crashes::dice();
    let mut trial = Trial {
        rig: R::permissive(),
        dice,
        typed: Vec::new(),
        queued: Vec::new(),
        marks: 0,
        latches: 0,
    };
    for round in 0..ROUNDS {
        eprintln!("--- round {round}");
        let key = format!("wake{round}");
        let id = if round % 2 == 0 {
            trial.begin_wake(&key)
        } else {
            trial.queue_wake(&key)
        };
        for _ in 0..ACTIONS_PER_ROUND {
            trial.act();
        }
        trial.let_task_end(&id);
        trial.check(&format!("after{round}"));
    }
}
