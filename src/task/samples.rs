//! Tasks to test with.

use super::{
    environment::Environment,
    ids::TaskId,
    new::NewTask,
    record::{Target, Task},
    session::{Session, SessionId},
};
use crate::{
    time::clock::{MINUTE, Time},
    wait::{
        check_result::CheckResult,
        kind::WaitKind,
        request::{First, Request},
        schedule::Answer,
    },
};

/// So many minutes after a sample task was set.
pub fn at(minutes: u32) -> Time {
    Time::UNIX_EPOCH + minutes * MINUTE
}

pub fn session(id: &str) -> Session {
    Session {
        host: "host".into(),
        id: SessionId::parse(id).unwrap(),
        home: "/".into(),
    }
}

/// It wakes session `a`, and is first due at minute 10.
pub fn task_for(request: Request) -> Task {
    let request = Request {
        first: Some(First::After(10 * MINUTE)),
        ..request
    };
    let mut planned = request.plan(WaitKind::Stored, || unreachable!()).unwrap();
    planned.start = at(0);
    NewTask::new(
        planned,
        Target::Session(session("a")),
        "/".into(),
        Environment::default(),
    )
    .to_task(TaskId::random())
}

pub fn waiting() -> Task {
    task_for(Request::default())
}

/// It checks at minutes 10, 20 and 30.
pub fn polling() -> Task {
    task_for(Request {
        every: Some(10 * MINUTE),
        attempts: Some(3),
        command: vec!["true".into()],
        ..Request::default()
    })
}

pub fn found(answer: Answer) -> CheckResult {
    CheckResult::new(answer, "the summary", "")
}

/// From here on, each has taken one more step at minute 10.
pub fn due() -> Task {
    let mut task = waiting();
    task.checked(&CheckResult::none(), at(10), at(10));
    task
}

pub fn sent() -> Task {
    let mut task = due();
    assert!(task.start_attempt("a", at(10)));
    task
}

pub fn running() -> Task {
    let mut task = sent();
    task.claim(task.attempt_id(), at(10)).unwrap();
    task
}

pub fn unconfirmed() -> Task {
    let mut task = running();
    task.unconfirm(at(10));
    task
}

pub fn cancelled() -> Task {
    let mut task = due();
    task.cancel("hand", at(10)).unwrap();
    task
}
