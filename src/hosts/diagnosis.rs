//! One answer of `delay doctor`.

use serde::Serialize;

use crate::task::Task;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Ok,
    /// Worth knowing, though nothing that is pending depends on it.
    Note,
    /// A task won't fire, or its limits can't be proven.
    Problem,
}

impl Level {
    /// For a fault that bears on these tasks.
    pub fn for_tasks<'a>(tasks: impl IntoIterator<Item = &'a Task>) -> Self {
        if tasks.into_iter().next().is_some() {
            Self::Problem
        } else {
            Self::Note
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Diagnosis {
    pub check: String,
    pub level: Level,
    pub message: String,
    pub fix: Option<String>,
}

impl Diagnosis {
    pub fn ok(check: &str, message: impl Into<String>) -> Self {
        Self {
            check: check.into(),
            level: Level::Ok,
            message: message.into(),
            fix: None,
        }
    }

    pub fn fault(
        check: &str,
        level: Level,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self {
            check: check.into(),
            level,
            message: message.into(),
            fix: Some(fix.into()),
        }
    }
}
