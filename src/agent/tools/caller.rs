//! Who calls a tool, and what they get back.

use std::path::PathBuf;

use crate::task::{Session, Task, TaskId, environment::Environment, new::SessionFacts};

/// The host vouches for all of this; the model chooses none of it.
pub struct Caller {
    pub session: Session,
    pub facts: SessionFacts,
    pub dir: PathBuf,
    pub environment: Environment,
    /// The task whose woken turn makes the call.
    pub woken_by: Option<TaskId>,
    /// The user approved this very call, or the host says that its command would run unasked and unconfined.
    pub approved: bool,
}

pub enum Reply {
    Text(String),
    Added {
        text: String,
        task: Box<Task>,
    },
    /// Nothing is stored until the call comes again, approved.
    Ask {
        question: String,
        command: String,
    },
}
