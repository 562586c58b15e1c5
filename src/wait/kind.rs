//! Whether a wait is stored, and so how long it may be.

use std::time::Duration;

use crate::{
    error::{Error, Kind, Result},
    time::{
        clock::{DAY, HOUR},
        duration,
    },
};
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum WaitKind {
    Foreground,
    Stored,
}

impl WaitKind {
    pub fn ceiling(self) -> Duration {
        match self {
            Self::Foreground => 48 * HOUR,
            Self::Stored => 366 * DAY,
        }
    }

    pub fn check_length(self, length: Duration) -> Result<()> {
        if length <= self.ceiling() {
            return Ok(());
        }
        let limit = match self {
            Self::Foreground => {
                "a foreground wait lasts at most 48h; shorten it, or store it with `delay add`"
            }
            Self::Stored => "a stored wait lasts at most 366 days; shorten it",
        };
        let message = format!(
            "this wait adds up to {} or more, and {limit}",
            duration::rough(length)
        );
        Err(Error::new(Kind::TooLong, message))
    }
}
