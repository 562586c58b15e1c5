//! A model test of the task's states and the gate: random interleavings, against what must always hold.

use std::time::Duration;

use delay::{
    agent::{
        gate::{
            Call, Decision, Limits, {self},
        },
        turn,
    },
    hosts,
    pause::machine::{
        Activity, Input, Mode, Pause, {self},
    },
    store::{Store, adding::NewTask},
    task::{
        State, Target, Task,
        grant::{Grant, Rule},
        lifecycle::AttemptResult,
    },
    time::clock::{
        Time, {self},
    },
    wait::{
        check::CheckResult,
        request::{First, Request, WaitKind},
    },
};
use proptest::prelude::*;

#[derive(Debug, Clone)]
enum Event {
    /// Also what `--key` does to a pending task.
    Add {
        expires: bool,
    },
    Fire,
    Cancel,
    Grant(u32),
    Revoke,
    Pause,
    Resume,
    Clock(i64),
    /// The runner or the courier does its next step.
    Work,
    /// The host takes any message that was ever sent: old ones and duplicates too.
    Deliver(prop::sample::Index),
    Call,
    End(AttemptResult),
    /// Whoever followed the attempt dies, and the host's turn with it or not.
    Crash {
        host_too: bool,
    },
}

fn events() -> impl Strategy<Value = Vec<Event>> {
    let landings = [
        AttemptResult::Completed("ok".into()),
        AttemptResult::Transient("429".into()),
        AttemptResult::Permanent("400".into()),
        AttemptResult::NoLogin("401".into()),
    ];
    let event = prop_oneof![
        1 => any::<bool>().prop_map(|expires| Event::Add { expires }),
        3 => Just(Event::Fire),
        1 => prop::sample::select(vec![Event::Cancel, Event::Revoke, Event::Pause]),
        1 => Just(Event::Resume),
        2 => (1..3_u32).prop_map(Event::Grant),
        2 => (-3000..6000_i64).prop_map(Event::Clock),
        8 => Just(Event::Work),
        6 => any::<prop::sample::Index>().prop_map(Event::Deliver),
        6 => Just(Event::Call),
        2 => prop::sample::select(landings.to_vec()).prop_map(Event::End),
        2 => any::<bool>().prop_map(|host_too| Event::Crash { host_too }),
    ];
    prop::collection::vec(event, 0..80)
}

fn new_task(expires: bool, now: Time) -> Task {
    let request = Request {
        first: Some(First::After(Duration::from_secs(600))),
        ..Request::default()
    };
    let mut planned = request.plan(WaitKind::Stored, || unreachable!()).unwrap();
    planned.start = now;
    let (context, environment, dir, session) = Default::default();
    let target = Target::Session(hosts::named("dsh").unwrap().session("s").unwrap());
    let expires = expires.then_some(Duration::from_secs(1800));
    NewTask {
        planned,
        context,
        target,
        session,
        set_by: None,
        key: None,
        expires,
        max_wakes: None,
        dir,
        environment,
    }
    .to_task("abcdefgh".into())
}

/// The stored state, and beside it what really happened in the host.
struct Model {
    now: Time,
    task: Task,
    grant: Option<Grant>,
    pause: Option<Pause>,
    sent: Vec<String>,
    /// The attempt whose turn is running.
    turn: Option<String>,
    /// Calls that the user's latest grant still allows, counted apart from the grant itself.
    budget: u32,
    has_acted: bool,
    completed: u32,
}

impl Model {
    fn pause(&mut self, input: Input) {
        let activity = Activity {
            run: "run".into(),
            busy: true,
        };
        self.pause = machine::next(self.pause.clone(), &activity, input, self.now)
            .unwrap_or(self.pause.clone());
    }

    fn work(&mut self) {
        let (task, now) = (&mut self.task, self.now);
        if !task.expire_if_stale(now) && task.state == State::Waiting && task.due <= now {
            task.checked(&CheckResult::none(), now, now);
        } else if task.flight().is_some() && self.turn == Some(task.attempt_id()) {
            task.confirm();
        } else if task.taken().is_some() {
            task.finish_attempt(&task.attempt_id(), AttemptResult::Lost("crash".into()), now);
        } else if self.pause.is_none() && task.start_attempt("", now) {
            self.sent.push(task.attempt_id());
        }
    }

    fn call(&mut self) {
        let Some(began) = self
            .task
            .turn_began(self.turn.as_deref().unwrap_or_default())
        else {
            return;
        };
        let tool_table = hosts::named("dsh").unwrap().tool_table();
        let places = hosts::places(&Store::at("/store".into()), "/work".as_ref());
        let limits = Limits {
            grant: self.grant.as_ref(),
            began: Some(began),
            places: &places,
            search: "",
        };
        let call = Call {
            tool: "bash",
            action: tool_table.translate("bash", &serde_json::json!({ "command": "make" })),
        };
        let decision = turn::debit(gate::decide(&call, &limits, self.now), &mut self.grant);
        turn::record(&mut self.task, "bash", "", &decision, self.now);
        assert_ne!(decision, Decision::Free);
        if decision == Decision::Granted {
            assert!(
                self.budget > 0
                    && self.task.state.is_pending()
                    && self.now < self.grant.as_ref().unwrap().until,
                "overspent"
            );
            (self.budget, self.has_acted) = (self.budget - 1, true);
        }
    }

    fn apply(&mut self, event: Event) {
        let now = self.now;
        match event {
            Event::Add { .. } if self.task.taken().is_some() => {}
            Event::Add { expires } => {
                (self.task, self.grant, self.turn) = (new_task(expires, now), None, None);
                (self.budget, self.has_acted, self.completed) = (0, false, 0);
            }
            Event::Fire => drop(self.task.fire(now)),
            Event::Cancel => drop(self.task.cancel("test", now)),
            Event::Grant(max_calls) => {
                let (allow, until) = (
                    vec![Rule {
                        tool: "bash".into(),
                        command: None,
                    }],
                    now + Duration::from_secs(3600),
                );
                (self.grant, self.budget) = (
                    Some(Grant {
                        allow,
                        max_calls,
                        used: 0,
                        until,
                        revoked: false,
                    }),
                    max_calls,
                );
            }
            Event::Revoke => {
                (self.grant, self.budget) = (
                    self.grant.take().map(|grant| Grant {
                        revoked: true,
                        ..grant
                    }),
                    0,
                )
            }
            Event::Pause => self.pause(Input::Ask {
                mode: Mode::Safe,
                until: None,
            }),
            Event::Resume => self.pause(Input::Resume),
            Event::Clock(seconds) => {
                self.now = Time::from_unix_millis(self.now.unix_millis() + 1000 * seconds).unwrap()
            }
            Event::Work => self.work(),
            Event::Deliver(_) if self.sent.is_empty() => {}
            Event::Deliver(index) => {
                let (attempt, was_pending) =
                    (index.get(&self.sent).clone(), self.task.state.is_pending());
                if self.task.claim(&attempt, now).is_ok() {
                    assert!(was_pending, "woke a task that had ended");
                    assert!(
                        !self.has_acted && self.completed == 0,
                        "repeated a wake that had acted or completed"
                    );
                    assert_eq!(self.turn.replace(attempt), None, "two turns at once");
                }
            }
            Event::Call => self.call(),
            Event::End(landing) => {
                let Some(attempt) = self.turn.take() else {
                    return;
                };
                self.completed += u32::from(matches!(landing, AttemptResult::Completed(_)));
                self.task.finish_attempt(&attempt, landing, now);
            }
            Event::Crash { host_too } => {
                self.turn.take_if(|_| host_too);
                self.task.unconfirm(now);
            }
        }
    }
}

proptest! {
    #![proptest_config(crate::properties::seeded())]

    #[test]
    fn nothing_is_lost_doubled_woken_after_its_end_or_overspent(events in events()) {
        let now = clock::now();
        let (grant, pause, sent, turn, budget, has_acted, completed) = Default::default();
        let mut model = Model { now, task: new_task(false, now), grant, pause, sent, turn, budget, has_acted, completed };
        for event in events {
            let before = model.task.clone();
            model.apply(event);
            prop_assert!(before.state.is_pending() || before.event_id != model.task.event_id || before == model.task, "an ended task changed");
            prop_assert!(model.task.state != State::Done || model.completed == 1, "done, with no completed turn");
            // Each step goes through the file, as it does between processes.
            prop_assert_eq!(&serde_json::from_value::<Task>(serde_json::json!(model.task)).unwrap(), &model.task);
        }
        // Left in peace, every task comes to an end.
        model.apply(Event::Resume);
        for _ in 0..4 {
            model.now = model.now.max(model.task.ready_at());
            model.work();
            if model.task.claim(&model.task.attempt_id(), model.now).is_ok() {
                model.turn = Some(model.task.attempt_id());
            }
            model.apply(Event::End(AttemptResult::Completed("ok".into())));
        }
        prop_assert!(!model.task.state.is_pending(), "lost: {:?}", model.task);
    }
}
