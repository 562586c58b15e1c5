//! Waiting itself: the schedule, checks and the foreground loop. Knows no store and no host.

pub mod check;
pub mod foreground;
pub mod prompt;
pub mod request;
pub mod schedule;
pub mod self_match;
pub mod verdict;
