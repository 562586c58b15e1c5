//! One way into a session: through a host's plugin, or from outside.

use crate::{
    error::Result,
    sys::child::Supervisor,
    task::{AttemptId, Session, Task, attempt::AttemptResult},
};

/// What a host knows of a task's latest attempt.
#[derive(Debug, Clone)]
pub enum AttemptStatus {
    Queued,
    Running,
    Ended(AttemptResult),
}

pub trait Transport {
    /// Gets the session ready for a wake. Gives the reason if none can be sent just now.
    fn obstacle(&self, session: &Session) -> Option<String>;

    /// Returns how the attempt ended, if that is known by the time it returns.
    fn send(
        &self,
        task: &Task,
        session: &Session,
        supervisor: &mut dyn Supervisor,
    ) -> Result<Option<AttemptResult>>;

    fn attempt_status(&self, attempt: AttemptId, session: &Session) -> Result<AttemptStatus>;

    /// Takes the attempt out of the queue, or stops its turn, where the host allows it.
    fn withdraw(&self, _attempt: AttemptId, _session: &Session) {}
}
