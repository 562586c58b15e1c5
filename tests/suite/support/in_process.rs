//! A store, a clock and a host that all live in the test's own process, for the real delivery code to work on.

use std::{
    cell::{Cell, RefCell},
    path::Path,
};

use delay::{
    agent::{
        action::{Effect, ToolTable},
        gate::Decision,
        places::{Places, Settings},
        turn::{Audience, Claim, Turn},
    },
    error::Result,
    hosts::transport::{AttemptStatus, Transport},
    store::Store,
    sys::child::Supervisor,
    task::{
        AttemptId, Session, SessionId, Target, Task, TaskId,
        attempt::AttemptResult,
        environment::Environment,
        grant::{NewGrant, Rule},
        new::NewTask,
    },
    time::clock::{
        HOUR, MINUTE, Time, {self},
    },
    wait::{
        check_result::CheckResult,
        kind::WaitKind,
        request::{First, Request},
    },
};

const TOOLS: ToolTable = ToolTable {
    tools: &[("fetch", Effect::Network)],
    escapes: &[],
    own_prefix: "",
    search: "",
};

pub struct Bench {
    _folder: tempfile::TempDir,
    pub store: Store,
    pub now: Cell<Time>,
    pub session: Session,
    pub host: RefCell<HostState>,
}

/// What has really happened in the host.
#[derive(Default)]
pub struct HostState {
    /// Why it takes no wake just now.
    pub obstacle: Option<String>,
    /// How the next attempt ends as soon as it is sent.
    pub refusal: Option<AttemptResult>,
    pub ever_sent: Vec<AttemptId>,
    pub queue: Vec<AttemptId>,
    pub turn: Option<AttemptId>,
    pub ends: Vec<(AttemptId, AttemptResult)>,
    pub withdrawn: Vec<AttemptId>,
}

impl Bench {
    pub fn new() -> Self {
        // Syncs cost nothing in memory.
        let folder = tempfile::tempdir_in("/dev/shm")
            .or_else(|_| tempfile::tempdir())
            .unwrap();
        let session = Session {
            host: "made-up".into(),
            id: SessionId::parse("a").unwrap(),
            home: folder.path().into(),
        };
        let store = Store::at(folder.path().join("store"));
        Self {
            _folder: folder,
            store,
            now: Cell::new(clock::now()),
            session,
            host: RefCell::default(),
        }
    }

    /// It is due in ten minutes.
    pub fn new_task(&self) -> NewTask {
        let request = Request {
            first: Some(First::After(10 * MINUTE)),
            ..Request::default()
        };
        let mut planned = request.plan(WaitKind::Stored, || unreachable!()).unwrap();
        planned.start = self.now.get();
        NewTask::new(
            planned,
            Target::Session(self.session.clone()),
            "/".into(),
            Environment::default(),
        )
    }

    pub fn task(&self, id: TaskId) -> Task {
        self.store.get(id).unwrap()
    }

    pub fn change(&self, id: TaskId, change: impl FnOnce(&mut Task, Time)) {
        self.store
            .amend(id, |task| change(task, self.now.get()))
            .unwrap();
    }

    pub fn end_wait(&self, id: TaskId) {
        self.change(id, |task, now| task.checked(&CheckResult::none(), now, now));
    }

    /// For an hour.
    pub fn grant(&self, id: TaskId, max_calls: u32) {
        let grant = NewGrant::Rules {
            allow: vec![Rule::any("fetch")],
            max_calls,
            valid: HOUR,
        }
        .for_wake_by(self.now.get());
        self.store
            .update_grant(&self.task(id), |stored| Ok(stored.replace(grant)))
            .unwrap();
    }

    fn turn(&self, attempt: AttemptId) -> Turn<'_> {
        Turn {
            store: &self.store,
            attempt,
            is_continuation: false,
            now: self.now.get(),
        }
    }

    /// The host takes a line from its queue. Returns whether a turn has begun.
    pub fn claim(&self, attempt: AttemptId) -> bool {
        self.host
            .borrow_mut()
            .queue
            .retain(|queued| *queued != attempt);
        let is_claimed = matches!(
            self.turn(attempt)
                .claim(&self.session, Audience::User)
                .unwrap(),
            Claim::Taken { .. }
        );
        if is_claimed {
            assert_eq!(
                self.host.borrow_mut().turn.replace(attempt),
                None,
                "two turns at once"
            );
        }
        is_claimed
    }

    /// The running turn makes a call that needs a grant.
    pub fn call(&self) -> Option<Decision> {
        let attempt = self.host.borrow().turn?;
        let places = Places::new(
            Path::new("/"),
            self.store.root(),
            Settings {
                is_named: |_| false,
                paths: Vec::new(),
            },
        );
        Some(
            self.turn(attempt)
                .admit(&TOOLS, "fetch", &serde_json::json!({}), &places)
                .unwrap(),
        )
    }

    /// Returns whether a turn was running.
    pub fn end_turn(&self, result: AttemptResult) -> bool {
        let mut host = self.host.borrow_mut();
        let Some(attempt) = host.turn.take() else {
            return false;
        };
        host.ends.push((attempt, result));
        true
    }
}

impl Transport for Bench {
    fn obstacle(&self, _: &Session) -> Option<String> {
        self.host.borrow().obstacle.clone()
    }

    fn send(
        &self,
        task: &Task,
        _: &Session,
        _: &mut dyn Supervisor,
    ) -> Result<Option<AttemptResult>> {
        let mut host = self.host.borrow_mut();
        host.ever_sent.push(task.attempt_id());
        if host.refusal.is_none() {
            host.queue.push(task.attempt_id());
        }
        Ok(host.refusal.take())
    }

    fn attempt_status(&self, attempt: AttemptId, _: &Session) -> Result<AttemptStatus> {
        let host = self.host.borrow();
        Ok(
            match host.ends.iter().find(|(ended, _)| *ended == attempt) {
                Some((_, result)) => AttemptStatus::Ended(result.clone()),
                None if host.turn == Some(attempt) => AttemptStatus::Running,
                None if host.queue.contains(&attempt) => AttemptStatus::Queued,
                None => AttemptStatus::Ended(AttemptResult::Lost("the host has crashed".into())),
            },
        )
    }

    fn withdraw(&self, attempt: AttemptId, _: &Session) {
        let mut host = self.host.borrow_mut();
        host.withdrawn.push(attempt);
        host.queue.retain(|queued| *queued != attempt);
        host.turn.take_if(|turn| *turn == attempt);
    }
}
