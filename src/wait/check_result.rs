//! What one look at a condition found.

use super::schedule::Answer;
use crate::sys::child;

#[derive(Debug, Clone, PartialEq)]
pub struct CheckResult {
    pub answer: Answer,
    /// One line: "the check exited 8".
    pub summary: String,
    /// The end of the command's output.
    pub output: String,
}

impl CheckResult {
    pub fn new(answer: Answer, summary: impl Into<String>, output: &str) -> Self {
        Self {
            answer,
            summary: summary.into(),
            output: child::evidence(output),
        }
    }

    pub fn passed(summary: impl Into<String>) -> Self {
        Self::new(Answer::Passed, summary, "")
    }

    pub fn not_yet(summary: impl Into<String>) -> Self {
        Self::new(Answer::NotYet, summary, "")
    }

    /// For a wait that has no condition.
    pub fn none() -> Self {
        Self::new(Answer::None, "the wait is over", "")
    }
}
