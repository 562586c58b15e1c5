//! When each task next needs a look.

use std::collections::{BTreeSet, HashMap};

use crate::{task::TaskId, time::clock::Time};

#[derive(Default)]
pub struct Agenda {
    times: HashMap<TaskId, Time>,
    in_order: BTreeSet<(Time, TaskId)>,
}

impl Agenda {
    pub fn set(&mut self, id: TaskId, time: Time) {
        self.remove(id);
        self.times.insert(id, time);
        self.in_order.insert((time, id));
    }

    pub fn remove(&mut self, id: TaskId) {
        if let Some(time) = self.times.remove(&id) {
            self.in_order.remove(&(time, id));
        }
    }

    pub fn first(&self) -> Option<Time> {
        self.in_order.first().map(|&(time, _)| time)
    }

    /// Those whose time is no later than `until`.
    pub fn due_by(&self, until: Time) -> Vec<TaskId> {
        self.in_order
            .iter()
            .take_while(|(time, _)| *time <= until)
            .map(|&(_, id)| id)
            .collect()
    }
}
