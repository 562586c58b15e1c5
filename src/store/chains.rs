//! What is done to several tasks together: a chain of follow-ups, or all of a conversation's.

use super::layout::{Dir, Store};
use crate::{
    error::{Error, Kind, Result},
    task::{Session, Task, TaskId, new::NewTask, record::Chain, trace::Step},
    text,
    time::clock,
};

impl Store {
    /// Adds the one follow-up that the woken turn of `parent` may set.
    pub fn follow_up(&self, parent: TaskId, new: &NewTask) -> Result<Task> {
        new.validate()?;
        // The id is noted first, so that whatever crashes, `cancel` finds the follow-up and no second one is made.
        self.amend(parent, |parent| {
            if parent.chain.follow_up.is_none() && !parent.chain.is_last() {
                parent.chain.follow_up = Some(self.unused_id());
            }
        })?;
        self.update(parent, |parent| {
            let id = self.id_for_follow_up(parent)?;
            let chain = Chain {
                wake: parent.chain.wake + 1,
                parent: Some(parent.id),
                follow_up: None,
                ..parent.chain
            };
            let task = Task {
                chain,
                ..new.to_task(id)
            };
            self.create(&task)?;
            parent.trace.add(task.created, Step::FollowUp, id.as_str());
            Ok(task)
        })
    }

    fn id_for_follow_up(&self, parent: &Task) -> Result<TaskId> {
        if parent.status.began().is_none() {
            return Err(Error::new(
                Kind::Ended,
                format!("the wake is over: its task is {}", parent.state()),
            ));
        }
        let Some(id) = parent.chain.follow_up else {
            let limit = text::count(parent.chain.max_wakes, "wake");
            return Err(Error::new(
                Kind::ChainEnded,
                format!("this chain has reached its limit of {limit}"),
            ));
        };
        if self.read(id)?.is_some() {
            let message =
                format!("a woken turn may set one follow-up, and this one has: task {id}");
            return Err(Error::new(Kind::FollowUpExists, message));
        }
        Ok(id)
    }

    fn parent_of(&self, task: &Task) -> Result<Option<Task>> {
        let Some(id) = task.chain.parent else {
            return Ok(None);
        };
        Ok(self
            .read(id)?
            .filter(|parent| parent.chain.comes_before(&task.chain)))
    }

    fn follow_up_of(&self, task: &Task) -> Result<Option<Task>> {
        let Some(id) = task.chain.follow_up else {
            return Ok(None);
        };
        Ok(self
            .read(id)?
            .filter(|next| task.chain.comes_before(&next.chain)))
    }

    /// All that is still stored of `task`'s chain, in order.
    pub fn chain(&self, task: &Task) -> Result<Vec<Task>> {
        let mut current = task.clone();
        while let Some(parent) = self.parent_of(&current)? {
            current = parent;
        }
        let mut chain = Vec::new();
        while let Some(next) = self.follow_up_of(&current)? {
            chain.push(current);
            current = next;
        }
        chain.push(current);
        Ok(chain)
    }

    /// The last pending task of `task`'s chain, or else `task`.
    pub fn latest(&self, task: Task) -> Result<Task> {
        Ok(self
            .chain(&task)?
            .into_iter()
            .rfind(Task::is_pending)
            .unwrap_or(task))
    }

    /// Cancels the task's whole chain, and returns those that were pending. Their gate denies from here on.
    pub fn cancel(&self, id: TaskId, by: &str) -> Result<Vec<Task>> {
        let mut first = self.get(id)?;
        // A damaged record must not stand in the way.
        while let Ok(Some(parent)) = self.parent_of(&first) {
            first = parent;
        }
        let mut cancelled = Vec::new();
        let mut refusal = None;
        let mut current = first.id;
        loop {
            let task = self.amend(current, |task| match task.cancel(by, clock::now()) {
                Ok(()) => cancelled.push(task.clone()),
                Err(error) if task.id == id => refusal = Some(error),
                Err(_) => {}
            })?;
            // Looked up only now, as the task could set a follow-up until it was cancelled.
            let Some(next) = self.follow_up_of(&task)? else {
                break;
            };
            current = next.id;
        }
        match (cancelled.first(), refusal) {
            // A turn that continues an earlier wake of the chain could spend it still.
            (Some(task), _) => self.revoke_grant(task)?,
            (None, Some(refusal)) => return Err(refusal),
            (None, None) => {}
        }
        Ok(cancelled)
    }

    /// Points the pending tasks of a conversation at the session that it has moved to.
    pub fn readdress(&self, from: &Session, to: &Session) -> Result<()> {
        for id in self.ids_of(from, Dir::Pending)? {
            if matches!(self.read(id), Ok(Some(_))) {
                self.amend(id, |task| task.readdress(from, to, clock::now()))?;
            }
            self.unlist(from, id)?;
        }
        Ok(())
    }
}
