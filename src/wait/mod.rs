//! Waiting itself: time spellings, the schedule, checks and child processes. Knows no store and no host.

pub mod allowance;
pub mod bell;
pub mod check;
pub mod child;
pub mod clock;
pub mod duration;
pub mod foreground;
pub mod group;
pub mod init;
pub mod instant;
pub mod platform;
pub mod prompt;
pub mod request;
pub mod schedule;
pub mod search;
pub mod shepherd;
pub mod verdict;
mod zone;

/// A pattern that is compiled on first use, so that start-up pays for none.
macro_rules! pattern {
    ($source:expr) => {{
        static COMPILED: std::sync::LazyLock<regex_lite::Regex> =
            std::sync::LazyLock::new(|| regex_lite::Regex::new($source).expect("a valid pattern"));
        &*COMPILED
    }};
}
pub(crate) use pattern;
