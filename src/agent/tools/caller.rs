//! Who calls a tool, and what they get back.

use std::path::PathBuf;

use super::approval::{Consent, Question};
use crate::{
    agent::{action::ToolTable, places},
    error::Result,
    store::Store,
    sys::files,
    task::{Session, Task, TaskId, environment::Environment, new::SessionFacts},
};

/// The host vouches for all of this; the model chooses none of it.
pub struct Caller {
    pub session: Session,
    pub tools: &'static ToolTable,
    pub facts: SessionFacts,
    pub dir: PathBuf,
    pub environment: Environment,
    /// The task whose woken turn makes the call.
    pub woken_by: Option<TaskId>,
    pub consent: Consent,
}

pub enum Reply {
    Text(String),
    Added {
        text: String,
        task: Box<Task>,
    },
    /// Nothing is stored until the call comes again, with the user's choice.
    Ask(Question),
}

impl Caller {
    /// Where it may have a file read unasked. A folder that holds the store is no project.
    pub fn project(&self, store: &Store) -> Option<PathBuf> {
        let project = files::project_root(&self.dir).canonicalize().ok()?;
        (!places::target(store.root()).starts_with(&project)).then_some(project)
    }

    /// The task whose wake this turn is held to, unless that sets it no limits.
    pub fn limited_by(&self, store: &Store) -> Result<Option<Task>> {
        let Some(id) = self.woken_by else {
            return Ok(None);
        };
        let task = store.get(id)?;
        Ok((!store.is_unlimited(&task)).then_some(task))
    }
}
