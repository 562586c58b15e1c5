use super::{Answer::*, *};

const fn s(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn every(seconds: u64, change: impl FnOnce(&mut Poll)) -> Schedule {
    let mut poll = Poll {
        every: s(seconds),
        backoff: 1.0,
        max_interval: s(9999),
        jitter: s(0),
        seed: 7,
        deadline: s(9999),
        grace: s(5),
        max_checks: Option::None,
        successes: 1,
        failures: Option::None,
        eagerness: Option::None,
    };
    change(&mut poll);
    Schedule {
        first: s(seconds),
        poll: Some(poll),
    }
}

/// The start of each check when every check takes `slow`, and the ending.
fn drive(schedule: &Schedule, slow: u64, answers: &[Answer]) -> (Vec<u64>, WaitResult) {
    let (mut progress, mut starts) = (schedule.begin(), Vec::new());
    loop {
        let (at, answer) = (progress.next, *answers.get(starts.len()).unwrap_or(&NotYet));
        starts.push(at.as_secs());
        if let Some(ending) = schedule.advance(&mut progress, at, at + s(slow), answer) {
            return (starts, ending);
        }
    }
}

#[test]
fn only_a_check_that_starts_after_all_planned_ones_is_the_last_look() {
    let goes_on = |attempts, started| {
        let schedule = every(60, |poll| poll.max_checks = Some(attempts));
        schedule
            .advance(&mut schedule.begin(), s(started), s(started), NotYet)
            .is_none()
    };
    assert!(goes_on(3, 180));
    assert!(!goes_on(3, 181));

    let schedule = every(1, |poll| poll.max_checks = Some(2));
    let mut late = Progress {
        next: s(5),
        ..schedule.begin()
    };
    assert_eq!(
        schedule.advance(&mut late, s(6), s(6), NotYet),
        Option::None
    );
}

#[test]
fn a_final_answer_ends_a_poll_at_once() {
    let table = [
        (Failed, Outcome::Failed),
        (Cancelled, Outcome::Cancelled),
        (Unrunnable(127), Outcome::Error),
    ];
    for (answer, outcome) in table {
        let (starts, result) = drive(&every(60, |_| {}), 0, &[answer]);
        assert_eq!((starts.len(), result.outcome), (1, outcome));
    }
}

#[test]
fn a_watch_fails_only_at_enough_failures_in_a_row() {
    let watch = every(60, |poll| {
        poll.failures = Some(2);
        poll.max_checks = Some(4);
    });
    let (starts, result) = drive(&watch, 0, &[Passed, NotYet, NotYet]);
    assert_eq!((starts.len(), result.outcome), (3, Outcome::Failed));
    let (starts, result) = drive(&watch, 0, &[NotYet, Passed, NotYet, Passed]);
    assert_eq!((starts.len(), result.outcome), (4, Outcome::Succeeded));
}

#[test]
fn a_check_that_ends_at_the_deadline_is_the_last() {
    assert_eq!(
        drive(&every(60, |poll| poll.deadline = s(120)), 0, &[]).0,
        [60, 120]
    );
}

#[test]
fn a_plain_wait_counts_no_check_and_succeeds() {
    let plain = Schedule {
        first: s(1),
        poll: Option::None,
    };
    for (schedule, answer, checks) in [
        (&plain, None, 0),
        (&plain, Passed, 1),
        (&every(1, |_| {}), None, 1),
    ] {
        let mut progress = schedule.begin();
        schedule.advance(&mut progress, s(1), s(1), answer);
        assert_eq!(progress.checks, checks, "{answer:?}");
    }
    assert_eq!(plain.begin().gap, s(1));
    assert!(drive(&plain, 0, &[None]).1.outcome.is_success());
    assert!(!drive(&plain, 0, &[NotYet]).1.outcome.is_success());
}

#[test]
fn missed_ticks_of_a_backoff_still_grow() {
    let schedule = every(10, |poll| {
        poll.backoff = 2.0;
        poll.max_checks = Some(2);
    });
    assert_eq!(drive(&schedule, 35, &[]).0, [10, 80]);
}

#[test]
fn jitter_differs_by_seed_and_by_tick() {
    let offset = |seed, tick| {
        let schedule = every(60, |poll| {
            poll.jitter = s(30);
            poll.seed = seed;
        });
        schedule.poll.unwrap().start_of(s(tick)) - s(tick)
    };
    assert_ne!(offset(1, 60), offset(2, 60));
    assert_ne!(offset(1, 60), offset(1, 120));
    assert_ne!(offset(0, 9000), offset(2, 9000));
}

#[test]
fn a_slow_check_causes_no_drift_and_missed_ticks_are_skipped() {
    let schedule = every(60, |poll| poll.max_checks = Some(3));
    assert_eq!(drive(&schedule, 20, &[]).0, [60, 120, 180]);
    assert_eq!(drive(&schedule, 130, &[]).0, [60, 240, 420]);
}

#[test]
fn the_last_attempt_starts_at_the_deadline() {
    let schedule = every(60, |poll| poll.deadline = s(150));
    let (starts, ending) = drive(&schedule, 1, &[]);
    assert_eq!(
        (starts, ending.outcome, ending.stopped_early),
        (vec![60, 120, 150], Outcome::TimedOut, false)
    );
    assert_eq!(schedule.time_for_check(s(120)), s(35));
    assert_eq!(schedule.time_for_check(s(9000)), s(5));
}

#[test]
fn backoff_grows_to_its_cap() {
    let schedule = every(10, |poll| {
        (poll.backoff, poll.max_interval, poll.max_checks) = (2.0, s(30), Some(5))
    });
    assert_eq!(drive(&schedule, 0, &[]).0, [10, 20, 40, 70, 100]);
    assert_eq!(schedule.last_due(&schedule.begin()), s(100));
}

#[test]
fn jitter_delays_attempts_without_moving_the_grid() {
    let starts = drive(
        &every(60, |poll| {
            (poll.jitter, poll.max_checks) = (s(30), Some(50))
        }),
        0,
        &[],
    )
    .0;
    assert!(
        starts
            .iter()
            .zip(1..)
            .all(|(start, n)| (60 * n..=60 * n + 30).contains(start))
    );
    assert!(starts.iter().any(|start| start % 60 != 0));
}

#[test]
fn passes_and_unreadable_verdicts_count_only_in_a_row() {
    let (starts, ending) = drive(
        &every(1, |poll| poll.successes = 2),
        0,
        &[Passed, NotYet, Passed, Passed],
    );
    assert_eq!(
        (starts.len(), ending.outcome, ending.stopped_early),
        (4, Outcome::Succeeded, true)
    );
    let (starts, ending) = drive(
        &every(1, |_| ()),
        0,
        &[
            Unreadable, Unreadable, NotYet, Unreadable, Unreadable, Unreadable,
        ],
    );
    assert_eq!((starts.len(), ending.outcome), (6, Outcome::Error));
}

#[test]
fn an_overdue_poll_gets_one_last_check() {
    let schedule = every(60, |poll| poll.max_checks = Some(10));
    assert_eq!(
        schedule.advance(&mut schedule.begin(), s(300), s(300), NotYet),
        Option::None
    );
    assert_eq!(
        schedule
            .advance(&mut schedule.begin(), s(700), s(700), NotYet)
            .unwrap()
            .outcome,
        Outcome::TimedOut
    );
}

#[test]
fn a_one_shot_fails_with_its_only_attempt() {
    let schedule = Schedule {
        first: s(5),
        poll: Option::None,
    };
    assert_eq!(drive(&schedule, 0, &[NotYet]).1.outcome, Outcome::Failed);
    assert_eq!(drive(&schedule, 0, &[None]).1.outcome, Outcome::Elapsed);
}
