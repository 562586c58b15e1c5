//! One step of a delivery, in each situation that it can meet.

use delay::{
    daemon::delivery::{Delivery, DeliveryProgress},
    task::{State, TaskId, attempt::AttemptResult, new::NewTask},
    time::clock::{HOUR, MINUTE},
};

use crate::support::{assert_has, in_process::Bench};

fn due_task(bench: &Bench) -> TaskId {
    let id = bench
        .store
        .add(&NewTask {
            expires: Some(2 * HOUR),
            ..bench.new_task()
        })
        .unwrap()
        .task
        .id;
    bench.end_wait(id);
    id
}

/// As a courier does that has just started.
fn step(bench: &Bench, id: TaskId) -> DeliveryProgress {
    let clock = || bench.now.get();
    Delivery::begin(&bench.store, id, bench, &clock)
        .unwrap()
        .unwrap()
        .step()
        .unwrap()
}

fn send(bench: &Bench, id: TaskId) {
    assert_eq!(step(bench, id), DeliveryProgress::UnderWay);
}

fn run(bench: &Bench, id: TaskId) {
    send(bench, id);
    assert!(bench.claim(bench.task(id).attempt_id()));
}

fn pass(bench: &Bench, minutes: u32) {
    bench.now.set(bench.now.get() + minutes * MINUTE);
}

fn complete(bench: &Bench) {
    assert!(bench.end_turn(AttemptResult::Completed("ok".into())));
}

struct Case {
    situation: fn(&Bench, TaskId),
    stand: DeliveryProgress,
    state: State,
    note: &'static str,
    attempts: u32,
}

#[test]
fn each_situation_has_its_step() {
    let cases = [
        Case {
            situation: |_, _| {},
            stand: DeliveryProgress::UnderWay,
            state: State::Due,
            note: "not taken it yet",
            attempts: 1,
        },
        Case {
            situation: |bench, _| bench.host.borrow_mut().obstacle = Some("busy".into()),
            stand: DeliveryProgress::Deferred,
            state: State::Due,
            note: "busy",
            attempts: 0,
        },
        Case {
            situation: |bench, _| {
                bench.host.borrow_mut().refusal = Some(AttemptResult::Permanent("gone".into()))
            },
            stand: DeliveryProgress::Over,
            state: State::Undelivered,
            note: "gone",
            attempts: 1,
        },
        Case {
            situation: |bench, _| pass(bench, 121),
            stand: DeliveryProgress::Over,
            state: State::Expired,
            note: "dropped",
            attempts: 0,
        },
        Case {
            situation: |bench, _| {
                let other = due_task(bench);
                let limit = AttemptResult::UsageLimit {
                    why: "429".into(),
                    reset: bench.now.get() + HOUR,
                };
                bench.host.borrow_mut().refusal = Some(limit);
                step(bench, other);
            },
            stand: DeliveryProgress::Over,
            state: State::Due,
            note: "usage limit",
            attempts: 0,
        },
        Case {
            situation: |bench, id| {
                send(bench, id);
                pass(bench, 1);
            },
            stand: DeliveryProgress::UnderWay,
            state: State::Due,
            note: "queued behind",
            attempts: 1,
        },
        Case {
            situation: |bench, id| {
                run(bench, id);
                bench.change(id, |task, now| task.unconfirm(now));
            },
            stand: DeliveryProgress::UnderWay,
            state: State::Running,
            note: "",
            attempts: 1,
        },
        Case {
            situation: |bench, id| {
                run(bench, id);
                bench.host.borrow_mut().turn = None;
            },
            stand: DeliveryProgress::Over,
            state: State::Due,
            note: "it will be tried again",
            attempts: 1,
        },
        Case {
            situation: |bench, id| {
                run(bench, id);
                pass(bench, 30);
            },
            stand: DeliveryProgress::Over,
            state: State::Interrupted,
            note: "ran out of time",
            attempts: 1,
        },
        // The host's word comes before the time limit.
        Case {
            situation: |bench, id| {
                run(bench, id);
                complete(bench);
                pass(bench, 600);
            },
            stand: DeliveryProgress::Over,
            state: State::Done,
            note: "",
            attempts: 1,
        },
    ];
    for (number, case) in cases.iter().enumerate() {
        let bench = Bench::new();
        let id = due_task(&bench);
        (case.situation)(&bench, id);
        assert_eq!(step(&bench, id), case.stand, "case {number}");
        let task = bench.task(id);
        assert_eq!(task.state(), case.state, "case {number}");
        assert_eq!(task.attempts(), case.attempts, "case {number}");
        assert_has(task.note.unwrap_or_default(), case.note);
    }
}

#[test]
fn an_attempt_that_is_no_longer_wanted_is_withdrawn() {
    let reasons: [fn(&Bench, TaskId); 3] = [
        |bench, id| drop(bench.store.cancel(id, "hand").unwrap()),
        |bench, _| pass(bench, 121),
        |bench, id| {
            bench.claim(bench.task(id).attempt_id());
            pass(bench, 30);
        },
    ];
    for reason in reasons {
        let bench = Bench::new();
        let id = due_task(&bench);
        let clock = || bench.now.get();
        let mut delivery = Delivery::begin(&bench.store, id, &bench, &clock)
            .unwrap()
            .unwrap();
        assert_eq!(delivery.step().unwrap(), DeliveryProgress::UnderWay);
        reason(&bench, id);
        assert_eq!(delivery.step().unwrap(), DeliveryProgress::Over);
        assert_eq!(bench.host.borrow().withdrawn, [bench.task(id).attempt_id()]);
    }
}

#[test]
fn a_task_and_a_session_each_have_one_delivery_at_a_time() {
    let bench = Bench::new();
    let clock = || bench.now.get();
    let begin = |id| Delivery::begin(&bench.store, id, &bench, &clock).unwrap();
    let first = due_task(&bench);
    let second = due_task(&bench);
    let waiting = bench.store.add(&bench.new_task()).unwrap().task.id;
    assert!(begin(waiting).is_none());
    let delivery = begin(first).unwrap();
    assert!(begin(first).is_none());
    assert!(begin(second).is_none());
    drop(delivery);
    crate::support::until("the session is free", || begin(second).is_some());
}
