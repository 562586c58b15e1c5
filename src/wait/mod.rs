//! Waiting itself: the schedule, conditions, checks and the foreground loop. Knows no store and no host.

mod cached;
pub mod check;
pub mod check_result;
pub mod command;
pub mod file;
pub mod http;
pub mod http_client;
pub mod kind;
pub mod log_position;
pub mod matching;
pub mod process;
pub mod retry;
pub mod subjects;
pub mod tcp;

pub mod condition;
pub mod foreground;
pub mod plan;
pub mod prompt;
mod refusals;
pub mod request;
pub mod schedule;
pub mod self_match;
pub mod verdict;
