//! A model test of the store, the delivery and the gate: random interleavings, against what must always hold.

use delay::{
    agent::gate::Decision,
    daemon::delivery::{Delivery, DeliveryProgress},
    task::{State, TaskId, attempt::AttemptResult, new::NewTask},
    time::clock::{HOUR, MINUTE, Time},
};
use proptest::{
    prelude::*,
    sample::{Index, select},
};

use crate::support::{in_process::Bench, until};

#[derive(Debug, Clone)]
enum Event {
    /// With the same key.
    Add,
    AddExpiring,
    Fire,
    Cancel,
    Grant(u32),
    Revoke,
    HostGetsBusy,
    HostGetsIdle,
    Clock(i64),
    /// The runner or the courier does its next step.
    Work,
    /// The host takes the line in its queue.
    Claim,
    /// The host takes any line that was ever sent: old ones and duplicates too.
    ClaimAny(Index),
    Call,
    End(Index),
    /// The host turns the next attempt away.
    Refuse(Index),
    CourierDies,
    HostDies,
}

/// Every kind, with the one that only a turn can give first.
fn results(now: Time) -> [AttemptResult; 8] {
    [
        AttemptResult::Completed("ok".into()),
        AttemptResult::Transient("429".into()),
        AttemptResult::Permanent("400".into()),
        AttemptResult::UsageLimit {
            why: "429".into(),
            reset: now + HOUR,
        },
        AttemptResult::NoLogin("401".into()),
        AttemptResult::Stopped("by the user".into()),
        AttemptResult::Lost("killed".into()),
        AttemptResult::Deleted,
    ]
}

fn events() -> impl Strategy<Value = Vec<Event>> {
    let event = prop_oneof![
        2 => select(vec![Event::Add, Event::AddExpiring]),
        6 => Just(Event::Fire),
        1 => select(vec![Event::Cancel, Event::Revoke, Event::HostGetsBusy]),
        1 => Just(Event::HostGetsIdle),
        3 => (1..3_u32).prop_map(Event::Grant),
        2 => (-3000..6000_i64).prop_map(Event::Clock),
        14 => Just(Event::Work),
        6 => Just(Event::Claim),
        2 => any::<Index>().prop_map(Event::ClaimAny),
        6 => Just(Event::Call),
        4 => any::<Index>().prop_map(Event::End),
        1 => any::<Index>().prop_map(Event::Refuse),
        2 => select(vec![Event::CourierDies, Event::HostDies]),
    ];
    prop::collection::vec(event, 0..80)
}

/// What has really happened to the task, counted apart from its record.
#[derive(Default)]
struct Truth {
    /// Calls that the user's latest grant still allows, and until when.
    budget: u32,
    valid_until: Option<Time>,
    has_acted: bool,
    has_completed: bool,
}

struct Model<'a> {
    bench: &'a Bench,
    clock: &'a dyn Fn() -> Time,
    id: TaskId,
    delivery: Option<Delivery<'a>>,
    truth: Truth,
}

fn keyed(bench: &Bench) -> NewTask {
    NewTask {
        key: Some("key".into()),
        ..bench.new_task()
    }
}

impl Model<'_> {
    fn add(&mut self, new: &NewTask) {
        let was_running = self.bench.task(self.id).status.began().is_some();
        if !was_running && self.bench.host.borrow().turn.is_some() {
            return;
        }
        let added = self.bench.store.add(new).unwrap();
        // A running wake is seen through, and the model stays with it.
        if !was_running && (added.task.id == self.id || !self.bench.task(self.id).is_pending()) {
            self.id = added.task.id;
            self.truth = Truth::default();
        }
    }

    fn work(&mut self) {
        let bench = self.bench;
        if self.delivery.is_none() {
            bench.change(self.id, |task, now| task.expire_if_stale(now));
            let task = bench.task(self.id);
            if task.is_check_due(bench.now.get()) {
                return bench.end_wait(self.id);
            }
            if task.session_to_wake().is_some() {
                // Another test's child has a copy of each lock for an instant.
                let begin = || Delivery::begin(&bench.store, self.id, bench, self.clock).unwrap();
                self.delivery = Some(until("the delivery begins", begin));
            }
        }
        if let Some(delivery) = &mut self.delivery
            && delivery.step().unwrap() != DeliveryProgress::UnderWay
        {
            self.delivery = None;
        }
    }

    fn claim(&mut self, attempt: Option<delay::task::AttemptId>) {
        let Some(attempt) = attempt else { return };
        let before = self.bench.task(attempt.task());
        if self.bench.claim(attempt) {
            assert!(before.is_pending(), "woke a task that had ended");
            assert!(!self.truth.has_acted, "repeated a wake that had acted");
            assert!(
                !self.truth.has_completed,
                "repeated a wake that had completed"
            );
        }
    }

    fn call(&mut self) {
        let decision = self.bench.call();
        assert_ne!(decision, Some(Decision::Free));
        if decision == Some(Decision::Granted) {
            assert!(self.bench.task(self.id).is_pending(), "acted after its end");
            assert!(
                Some(self.bench.now.get()) < self.truth.valid_until,
                "acted too late"
            );
            self.truth.budget = self.truth.budget.checked_sub(1).expect("overspent");
            self.truth.has_acted = true;
        }
    }

    fn end_turn(&mut self, result: AttemptResult) {
        let is_completed = matches!(result, AttemptResult::Completed(_));
        if self.bench.end_turn(result) && is_completed {
            self.truth.has_completed = true;
        }
    }

    fn lose_courier(&mut self) {
        self.delivery = None;
        self.bench.change(self.id, |task, now| task.unconfirm(now));
    }

    fn apply(&mut self, event: Event) {
        let bench = self.bench;
        let now = bench.now.get();
        match event {
            Event::Add => self.add(&keyed(bench)),
            Event::AddExpiring => self.add(&NewTask {
                expires: Some(30 * MINUTE),
                ..keyed(bench)
            }),
            Event::Fire => bench.change(self.id, |task, now| drop(task.fire(now))),
            Event::Cancel => drop(bench.store.cancel(self.id, "test")),
            Event::Grant(max_calls) => {
                bench.grant(self.id, max_calls);
                self.truth.budget = max_calls;
                self.truth.valid_until = Some(now + HOUR);
            }
            Event::Revoke => {
                bench.store.revoke_grant(&bench.task(self.id)).unwrap();
                self.truth.budget = 0;
            }
            Event::HostGetsBusy => bench.host.borrow_mut().obstacle = Some("busy".into()),
            Event::HostGetsIdle => bench.host.borrow_mut().obstacle = None,
            Event::Clock(seconds) => bench
                .now
                .set(Time::from_unix_millis(now.unix_millis() + 1000 * seconds).unwrap()),
            Event::Work => self.work(),
            Event::Claim => {
                let queued = bench.host.borrow().queue.last().copied();
                self.claim(queued);
            }
            Event::ClaimAny(index) => {
                let sent = bench.host.borrow().ever_sent.clone();
                self.claim((!sent.is_empty()).then(|| *index.get(&sent)));
            }
            Event::Call => self.call(),
            Event::End(index) => self.end_turn(index.get(&results(now)).clone()),
            Event::Refuse(index) => {
                bench.host.borrow_mut().refusal = Some(index.get(&results(now)[1..]).clone())
            }
            Event::CourierDies => self.lose_courier(),
            Event::HostDies => {
                bench.host.borrow_mut().turn = None;
                bench.host.borrow_mut().queue.clear();
                self.lose_courier();
            }
        }
    }

    fn leave_in_peace(&mut self) {
        self.apply(Event::HostGetsIdle);
        for _ in 0..8 {
            self.bench.now.set(
                self.bench
                    .now
                    .get()
                    .max(self.bench.task(self.id).ready_at()),
            );
            self.work();
            self.apply(Event::Claim);
            self.end_turn(AttemptResult::Completed("ok".into()));
        }
    }
}

proptest! {
    #![proptest_config(crate::properties::seeded())]

    #[test]
    fn nothing_is_lost_doubled_woken_after_its_end_or_overspent(events in events()) {
        let bench = Bench::new();
        let clock = || bench.now.get();
        let id = bench.store.add(&keyed(&bench)).unwrap().task.id;
        let mut model = Model { bench: &bench, clock: &clock, id, delivery: None, truth: Truth::default() };
        for event in events {
            let before = bench.task(model.id);
            model.apply(event);
            prop_assert!(before.is_pending() || bench.task(before.id).state() == before.state(), "an ended task changed");
            prop_assert!(bench.task(model.id).state() != State::Done || model.truth.has_completed, "done, with no completed turn");
        }
        model.leave_in_peace();
        prop_assert!(!bench.task(model.id).is_pending(), "lost: {:?}", bench.task(model.id));
    }
}
