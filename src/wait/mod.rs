//! Waiting itself: the schedule, conditions, checks and the foreground loop. Knows no store and no host.

pub mod check;
pub mod condition;
pub mod foreground;
pub mod plan;
pub mod prompt;
pub mod request;
pub mod schedule;
pub mod self_match;
pub mod verdict;
