//! Sees one wake into its session and through its turn. Couriers and runners do it the same way, for every host.

use std::thread;

use super::{
    continuing, deadline,
    supervisor::{POLL_INTERVAL, TaskSupervisor},
};
use crate::{
    error::Result,
    hosts::{
        moves,
        transport::{AttemptStatus, Transport},
    },
    store::{Store, lease::Lease},
    sys::lock::Lock,
    task::{Session, State, Status, Task, TaskId, attempt::AttemptResult, status::Retry},
    time::{clock, clock::Time},
};

const QUEUED: &str = "sent, and queued behind the session's own turn or dialog";

/// Where a delivery stands after a step.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum DeliveryProgress {
    /// Nothing could be sent just now.
    Deferred,
    /// An attempt is under way, and needs another step soon.
    UnderWay,
    Over,
}

pub struct Delivery<'a> {
    store: &'a Store,
    transport: &'a dyn Transport,
    clock: &'a dyn Fn() -> Time,
    lease: Lease,
    /// One session gets one wake at a time.
    _session_lock: Lock,
    session: Session,
    /// As it was when the delivery began, or when its attempt was sent.
    task: Task,
}

/// Returns once the wake's attempt has ended, or at once if none can be sent now.
pub fn deliver(store: &Store, id: TaskId, transport: &dyn Transport) -> Result<DeliveryProgress> {
    let Some(mut delivery) = Delivery::begin(store, id, transport, &clock::now)? else {
        return Ok(DeliveryProgress::Deferred);
    };
    loop {
        match delivery.step()? {
            DeliveryProgress::UnderWay => thread::sleep(POLL_INTERVAL),
            progress => return Ok(progress),
        }
    }
}

/// Notes on a due task why it waits.
pub fn explain(store: &Store, task: &Task, why: &str) -> Result<()> {
    let is_news = |task: &Task| task.state() == State::Due && task.note.as_deref() != Some(why);
    if is_news(task) {
        store.amend(task.id, |task| {
            if is_news(task) {
                task.note = Some(why.into());
            }
        })?;
    }
    Ok(())
}

impl<'a> Delivery<'a> {
    /// `None` if the task has no wake to deliver, or someone else is at work on it or on its session.
    pub fn begin(
        store: &'a Store,
        id: TaskId,
        transport: &'a dyn Transport,
        clock: &'a dyn Fn() -> Time,
    ) -> Result<Option<Self>> {
        let Some(lease) = store.lease(id)? else {
            return Ok(None);
        };
        let task = store.get(id)?;
        let Some(session) = task.session_to_wake().cloned() else {
            return Ok(None);
        };
        let Some(turn) = store.lock_session(&session)? else {
            return Ok(None);
        };
        Ok(Some(Self {
            store,
            transport,
            clock,
            lease,
            _session_lock: turn,
            session,
            task,
        }))
    }

    pub fn step(&mut self) -> Result<DeliveryProgress> {
        // An attempt from before a crash is settled first: its turn may have completed.
        if self.task.status.sent().is_some() {
            self.follow()
        } else {
            self.send()
        }
    }

    fn now(&self) -> Time {
        (self.clock)()
    }

    fn send(&mut self) -> Result<DeliveryProgress> {
        if let Some(reset) = self.known_reset()? {
            let is_put_off = self
                .store
                .update(self.task.id, |task| Ok(task.share_limit(reset, self.now())))?;
            if is_put_off {
                return Ok(DeliveryProgress::Over);
            }
        }
        if let Some(why) = self.transport.obstacle(&self.session) {
            explain(self.store, &self.task, &why)?;
            return Ok(DeliveryProgress::Deferred);
        }
        if continuing::stand_down_if_needless(self.store, &self.task)? {
            return Ok(DeliveryProgress::Over);
        }
        let Some(sent) = self.start_attempt()? else {
            return Ok(DeliveryProgress::Over);
        };
        self.task = sent;
        let supervisor = TaskSupervisor::new(self.store, &self.lease, &self.task);
        let sent = supervisor
            .run(|supervisor| self.transport.send(&self.task, &self.session, supervisor))?;
        match sent.flatten() {
            Some(result) => self.finish(result),
            // It is under way, or was withdrawn while it was being sent. The next look tells which.
            None => self.follow(),
        }
    }

    /// The end of a usage limit that one of the session's wakes is waiting for.
    fn known_reset(&self) -> Result<Option<Time>> {
        let reset_of = |task: &Task| match task.status.retry() {
            Some(Retry::UsageLimit { reset }) => Some(*reset),
            _ => None,
        };
        let latest = self
            .store
            .wakes_of(&self.session)?
            .iter()
            .filter_map(reset_of)
            .max();
        Ok(latest.filter(|reset| *reset > self.now()))
    }

    /// The task with its new attempt, unless it has changed meanwhile so that it may have none.
    fn start_attempt(&self) -> Result<Option<Task>> {
        self.store.update(self.task.id, |task| {
            let is_same = task.event_id == self.task.event_id;
            let has_started = is_same && task.start_attempt(&self.session.to_string(), self.now());
            Ok(has_started.then(|| task.clone()))
        })
    }

    fn follow(&self) -> Result<DeliveryProgress> {
        let attempt = self.task.attempt_id();
        let mut task = self.store.get(self.task.id)?;
        if task.target != self.task.target {
            return Ok(DeliveryProgress::Over);
        }
        if task.is_stale(self.now()) {
            task = self
                .store
                .amend(task.id, |task| task.expire_if_stale(self.now()))?;
        }
        if task.is_under_way(attempt) {
            // The host's word comes before the time limit: after a long outage, the turn may have ended well long ago.
            match (
                self.transport.attempt_status(attempt, &self.session)?,
                &task.status,
            ) {
                (AttemptStatus::Ended(result), _) => return self.finish(result),
                (AttemptStatus::Running, Status::Unconfirmed { .. }) => {
                    self.store.amend(task.id, Task::confirm)?;
                }
                (AttemptStatus::Queued, Status::Sent { sent, .. })
                    if self.now().since(*sent) > POLL_INTERVAL =>
                {
                    explain(self.store, &task, QUEUED)?;
                }
                _ => {}
            }
            let task = deadline::enforce(self.store, task, self.now())?;
            if task.is_still(&self.task) {
                return Ok(DeliveryProgress::UnderWay);
            }
        }
        self.transport.withdraw(attempt, &self.session);
        Ok(DeliveryProgress::Over)
    }

    fn finish(&self, result: AttemptResult) -> Result<DeliveryProgress> {
        // A turn that ends here without finishing may be going on in another session, whose own courier then follows it.
        let is_unfinished = matches!(result, AttemptResult::Stopped(_) | AttemptResult::Lost(_));
        match moves::destination(&self.session) {
            Some(destination) if is_unfinished => {
                self.store.readdress(&self.session, &destination)?
            }
            _ => self
                .store
                .finish_attempt(self.task.attempt_id(), result, self.now())?,
        }
        Ok(DeliveryProgress::Over)
    }
}
