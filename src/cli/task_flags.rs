//! The flags of a command that takes one task.

use clap::Args;

use super::out::Format;
use crate::{
    error::{Error, Result},
    hosts::sessions,
    store::Store,
    task::Task,
};

#[derive(Args)]
pub struct TaskFlags {
    /// The task's id, or a unique start of it
    id: Option<String>,
    #[command(flatten)]
    pub format: Format,
}

impl TaskFlags {
    pub fn find(&self, store: &Store) -> Result<Task> {
        let id = self
            .id
            .as_ref()
            .ok_or_else(|| Error::usage("give a task's id; `delay list` shows them"))?;
        store.find(id, &sessions::agents())
    }
}
