use std::time::Duration;

use crate::{
    error::Kind,
    task::{
        AttemptId, EventId, State, Status, Target, Task,
        attempt::AttemptResult,
        samples::*,
        status::{End, Retry},
        trace::Step,
    },
    time::clock::{DAY, HOUR, MINUTE},
    wait::{
        check_result::CheckResult,
        schedule::{Answer, Outcome},
    },
};

fn name(task: &Task) -> String {
    match task.status {
        Status::Sent { .. } => "sent".into(),
        Status::Unconfirmed { .. } => "unconfirmed".into(),
        _ => task.state().to_string(),
    }
}

fn finish(task: &mut Task, result: AttemptResult) {
    task.finish_attempt(task.attempt_id(), result, at(11));
}

fn transient() -> AttemptResult {
    AttemptResult::Transient("busy".into())
}

fn last_detail(task: &Task) -> &str {
    &task.trace.entries().last().unwrap().detail
}

#[test]
fn each_change_leads_from_each_status_to_one_other() {
    type Change = fn(&mut Task);
    // From: waiting, due, sent, running, unconfirmed, cancelled. A dash leaves the task untouched.
    let table: [(&str, Change, &str); 11] = [
        (
            "check",
            |task| task.checked(&CheckResult::none(), at(11), at(11)),
            "due - - - - -",
        ),
        (
            "cut off",
            |task| task.check_was_cut_off(at(11)),
            "waiting - - - - -",
        ),
        (
            "share a limit",
            |task| _ = task.share_limit(at(60), at(11)),
            "- due - - - -",
        ),
        (
            "start",
            |task| _ = task.start_attempt("a", at(11)),
            "- sent - - - -",
        ),
        (
            "claim",
            |task| _ = task.claim(task.attempt_id(), at(11)),
            "- - running - - -",
        ),
        (
            "unconfirm",
            |task| task.unconfirm(at(11)),
            "- - - unconfirmed - -",
        ),
        ("confirm", Task::confirm, "- - - - running -"),
        (
            "extend",
            |task| task.extend_turn(MINUTE),
            "- - - running unconfirmed -",
        ),
        (
            "finish",
            |task| finish(task, transient()),
            "- - due due due -",
        ),
        (
            "fire",
            |task| _ = task.fire(at(11)),
            "waiting due sent - unconfirmed -",
        ),
        (
            "cancel",
            |task| _ = task.cancel("hand", at(11)),
            "cancelled cancelled cancelled cancelled cancelled -",
        ),
    ];
    for (what, change, expected) in table {
        let after = [
            waiting(),
            due(),
            sent(),
            running(),
            unconfirmed(),
            cancelled(),
        ]
        .map(|before| {
            let mut task = before.clone();
            change(&mut task);
            if task == before {
                "-".into()
            } else {
                name(&task)
            }
        });
        assert_eq!(after.join(" "), expected, "{what}");
    }
}

#[test]
fn each_result_of_an_attempt_has_its_consequence() {
    use AttemptResult::*;
    let why = || "why".to_owned();
    // For: a fresh wake, one that has acted, one whose key was taken over, a command.
    let table = [
        (Completed(why()), "done done done done"),
        (Transient(why()), "due interrupted cancelled due"),
        (
            Permanent(why()),
            "undelivered interrupted undelivered undelivered",
        ),
        (
            UsageLimit {
                why: why(),
                reset: at(60),
            },
            "due interrupted cancelled due",
        ),
        (NoLogin(why()), "due interrupted cancelled due"),
        (
            Stopped(why()),
            "interrupted interrupted interrupted interrupted",
        ),
        (Lost(why()), "due interrupted cancelled interrupted"),
        (Deleted, "cancelled cancelled cancelled cancelled"),
    ];
    for (result, expected) in table {
        let mut tasks = [running(), running(), running(), running()];
        tasks[1].status.wake_mut().unwrap().granted_calls = 1;
        tasks[2].status.wake_mut().unwrap().superseded = true;
        tasks[3].target = Target::Exec("true".into());
        let after = tasks.map(|mut task| {
            finish(&mut task, result.clone());
            name(&task)
        });
        assert_eq!(after.join(" "), expected, "{result:?}");
    }
}

#[test]
fn each_failure_says_what_the_next_attempt_waits_for() {
    let limited = |reset| AttemptResult::UsageLimit {
        why: "why".into(),
        reset,
    };
    let backoff = |from| Retry::Backoff {
        until: from + Duration::from_secs(2),
    };
    let login = Retry::Login {
        failed: at(11),
        why: "waiting for you to log in, as why".into(),
    };
    let table = [
        (transient(), backoff(at(11)), 0),
        (AttemptResult::Lost("why".into()), backoff(at(10)), 0),
        (AttemptResult::NoLogin("why".into()), login, 1),
        (limited(at(12)), Retry::UsageLimit { reset: at(12) }, 1),
        (
            limited(at(11) + 32 * DAY),
            Retry::UsageLimit {
                reset: at(11) + 32 * DAY,
            },
            1,
        ),
        (limited(at(11)), backoff(at(11)), 0),
        (limited(at(12) + 32 * DAY), backoff(at(11)), 0),
    ];
    for (result, retry, excused) in table {
        let mut task = running();
        finish(&mut task, result.clone());
        assert_eq!(task.status.retry(), Some(&retry), "{result:?}");
        assert_eq!(
            task.status.wake().unwrap().uncounted_attempts,
            excused,
            "{result:?}"
        );
    }
}

/// The seconds between attempts that all end so, until the task does.
fn gaps(result: impl Fn(crate::time::clock::Time) -> AttemptResult) -> Vec<u64> {
    let mut task = due();
    let mut now = at(10);
    let mut gaps = Vec::new();
    while task.start_attempt("a", now) {
        task.finish_attempt(task.attempt_id(), result(now), now);
        if task.is_pending() {
            gaps.push(task.ready_at().since(now).as_secs());
            now = now.max(task.ready_at());
        }
        assert!(gaps.len() < 100);
    }
    assert_eq!(task.state(), State::Undelivered);
    gaps
}

#[test]
fn retries_back_off_and_end() {
    let backoff = [2, 6, 18, 54, 162, 486, 1458, 3600, 3600, 3600, 3600];
    assert_eq!(gaps(|_| transient()), backoff);
    let limited = gaps(|now| AttemptResult::UsageLimit {
        why: "why".into(),
        reset: now + MINUTE,
    });
    assert_eq!(limited, [&[65; 24][..], &backoff].concat());
    assert_eq!(
        gaps(|_| AttemptResult::NoLogin("why".into())),
        [&[0; 24][..], &backoff].concat()
    );
}

#[test]
fn no_attempt_starts_early_unless_it_is_fired() {
    let mut task = running();
    finish(&mut task, transient());
    assert!(!task.start_attempt("a", at(11)));
    task.fire(at(11)).unwrap();
    assert!(!task.share_limit(at(60), at(11)));
    assert!(task.start_attempt("a", at(11)));
    assert_eq!(last_detail(&task), "to a (attempt 2)");
    assert!(due().share_limit(at(60), at(11)));
}

#[test]
fn only_the_latest_attempt_counts() {
    let mut task = sent();
    let before = task.clone();
    let earlier = AttemptId {
        number: 0,
        ..task.attempt_id()
    };
    let replaced = AttemptId {
        event: EventId::random(task.id),
        ..task.attempt_id()
    };
    for attempt in [earlier, replaced] {
        assert!(task.claim(attempt, at(11)).is_err());
        task.finish_attempt(attempt, transient(), at(11));
        assert_eq!(task, before);
    }
}

#[test]
fn a_wake_that_has_acted_is_neither_sent_nor_claimed_again() {
    let mut task = due();
    task.status.wake_mut().unwrap().granted_calls = 1;
    assert!(!task.start_attempt("a", at(11)));
    assert_eq!(task.state(), State::Interrupted);

    let mut task = sent();
    task.status.wake_mut().unwrap().granted_calls = 1;
    assert_eq!(
        task.claim(task.attempt_id(), at(11)).unwrap_err(),
        "an earlier attempt has made a granted call"
    );
    assert_eq!(
        cancelled().claim(task.attempt_id(), at(11)).unwrap_err(),
        "its task is cancelled"
    );
}

#[test]
fn a_poll_goes_from_check_to_check() {
    let mut task = polling();
    assert!(!task.is_check_due(at(9)));
    assert!(task.is_check_due(at(10)));
    task.checked(&found(Answer::NotYet), at(10), at(11));
    assert_eq!(task.due, at(20));
    assert_eq!(task.note.as_deref(), Some("the summary"));
    task.checked(&found(Answer::Passed), at(20), at(22));
    assert_eq!(task.result().unwrap().outcome, Outcome::Succeeded);
    assert_eq!(last_detail(&task), "succeeded, 2m after it was due");
    assert!(!task.is_check_due(at(30)));
    assert_eq!(last_detail(&due()), "elapsed");
}

#[test]
fn firing_during_a_check_asks_for_another_at_once() {
    for (fired, next) in [(at(10), at(20)), (at(11), at(12))] {
        let mut task = polling();
        task.fire(fired).unwrap();
        task.checked(&found(Answer::NotYet), at(10), at(12));
        assert_eq!(task.due, next);
    }
}

#[test]
fn firing_early_ends_a_poll_only_if_it_has_no_check() {
    for (answer, fired, state) in [
        (Answer::None, 5, State::Due),
        (Answer::None, 10, State::Waiting),
        (Answer::NotYet, 5, State::Waiting),
    ] {
        let mut task = polling();
        task.fire(at(fired)).unwrap();
        task.checked(&found(answer), at(fired), at(fired));
        assert_eq!(task.state(), state, "{answer:?} at {fired}");
    }
}

#[test]
fn three_checks_in_a_row_that_kill_their_runner_end_the_wait() {
    let mut task = polling();
    task.check_was_cut_off(at(10));
    task.checked(&found(Answer::NotYet), at(10), at(10));
    for _ in 0..3 {
        assert!(task.is_waiting());
        task.check_was_cut_off(at(20));
    }
    assert_eq!(task.result().unwrap().outcome, Outcome::Error);
}

#[test]
fn a_task_expires_from_its_due_time_unless_its_turn_has_begun() {
    let mut task = Task {
        expires: Some(HOUR),
        ..waiting()
    };
    let expires_at = |task: &Task| {
        (0..200).find(|&minute| {
            let mut task = task.clone();
            task.expire_if_stale(at(minute));
            task.state() == State::Expired
        })
    };
    assert_eq!(expires_at(&task), Some(71));
    task.checked(&CheckResult::none(), at(40), at(40));
    assert_eq!(expires_at(&task), Some(71));
    assert!(!task.clone().start_attempt("a", at(71)));
    assert!(task.start_attempt("a", at(40)));
    assert!(task.clone().claim(task.attempt_id(), at(71)).is_err());
    task.claim(task.attempt_id(), at(40)).unwrap();
    assert_eq!(expires_at(&task), None);
}

#[test]
fn an_ended_task_keeps_its_reply() {
    let mut task = running();

    finish(&mut task, AttemptResult::Completed(" merged\n".into()));
    assert_eq!(task.status.reply(), Some("merged"));
    assert_eq!(task.trace.time_if_last(Step::Done), Some(at(11)));

    let mut task = Task {
        target: Target::Nobody,
        ..waiting()
    };
    task.checked(&CheckResult::none(), at(10), at(10));
    assert!(matches!(
        task.status,
        Status::Ended {
            how: End::Done { reply: None },
            ..
        }
    ));
}

#[test]
fn a_refusal_says_whether_the_task_runs_or_has_ended() {
    assert_eq!(running().fire(at(11)).unwrap_err().kind, Kind::Running);
    assert_eq!(
        cancelled().cancel("hand", at(11)).unwrap_err().kind,
        Kind::Ended
    );
}

#[test]
fn a_pause_moves_the_start_of_the_turn_on() {
    let mut task = running();
    task.extend_turn(5 * MINUTE);
    assert_eq!(task.status.began(), Some(at(15)));
}

#[test]
fn a_task_follows_only_its_own_conversation() {
    let mut task = Task {
        set_by: Some(session("a")),
        ..waiting()
    };
    let before = task.clone();
    task.readdress(&session("other"), &session("b"), at(1));
    assert_eq!(task, before);
    assert_eq!(task.moved_at(), None);
    task.readdress(&session("a"), &session("b"), at(2));
    assert_eq!(task.target.session(), Some(&session("b")));
    assert_eq!(task.set_by, Some(session("b")));
    assert_eq!(task.moved_at(), Some(at(2)));
}

#[test]
fn a_wake_is_stuck_once_each_time_that_it_falls_due() {
    assert!(!waiting().note_stuck(at(11)));
    assert!(!running().note_stuck(at(11)));
    let mut task = due();
    assert!(task.note_stuck(at(11)));
    assert!(!task.note_stuck(at(12)));
    task.trace.add(at(13), Step::Due, "again");
    assert!(task.note_stuck(at(14)));
}

#[test]
fn an_end_is_untold_only_once() {
    let mut task = cancelled();
    assert!(!task.take_untold());
    let Status::Ended { untold, .. } = &mut task.status else {
        panic!("it has not ended")
    };
    *untold = true;
    assert!(task.take_untold());
    assert!(!task.take_untold());
}

#[test]
fn a_continuation_stands_down_only_before_its_turn() {
    let after = [waiting(), sent(), running()].map(|mut task| {
        task.stand_down(at(11));
        name(&task)
    });
    assert_eq!(after, ["cancelled", "cancelled", "running"]);
    let mut task = Task {
        continues: Some(at(1)),
        ..running()
    };
    assert_eq!(task.stalled_since(), Some(at(1)));
    finish(&mut task, transient());
    assert_eq!(task.stalled_since(), Some(at(11)));
}

#[test]
fn a_task_that_is_fired_again_starts_afresh() {
    assert_eq!(
        cancelled().fire_again(at(12)).unwrap_err().kind,
        Kind::Ended
    );
    let mut task = running();
    let wake = task.status.wake_mut().unwrap();
    wake.granted_calls = 2;
    wake.superseded = true;
    wake.stale_at = Some(at(11));
    finish(&mut task, AttemptResult::Lost("lost".into()));
    assert_eq!(
        task.note.as_deref(),
        Some("lost; it had made 2 granted calls, so it is not repeated")
    );
    task.fire_again(at(12)).unwrap();
    assert_eq!(task.state(), State::Due);
    let wake = task.status.wake().unwrap();
    assert_eq!(
        (wake.granted_calls, wake.superseded, wake.stale_at),
        (0, false, None)
    );
    assert_eq!(wake.uncounted_attempts, wake.attempts);
}

#[test]
fn the_text_of_a_result_can_be_masked() {
    assert_eq!(transient().text_mut().cloned(), Some("busy".into()));
    assert_eq!(AttemptResult::Deleted.text_mut(), None);
}
