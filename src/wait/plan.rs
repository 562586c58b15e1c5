//! What a valid request comes to.

use std::{ffi::OsStr, path::Path, time::Duration};

use serde::{Deserialize, Serialize};

use super::{check::Check, condition::Condition, prompt, schedule::Schedule};
use crate::{error::Result, time::clock::Time};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub schedule: Schedule,
    pub check: Option<Check>,
}

impl Plan {
    pub fn condition(&self) -> Option<&Condition> {
        Some(&self.check.as_ref()?.condition)
    }

    /// How long a single check may go on after its due time. A long build is one; a poll's last check has only its grace.
    pub fn overrun(&self) -> Duration {
        match (&self.check, &self.schedule.poll) {
            (Some(check), None) => check.timeout,
            _ => Duration::ZERO,
        }
    }

    pub fn preflight(&self, path: Option<&OsStr>, dir: &Path) -> Result<()> {
        match self.condition() {
            Some(condition) => condition.preflight(path, dir),
            None => Ok(()),
        }
    }
}

/// A plan that has just been made.
pub struct Planned {
    pub plan: Plan,
    pub start: Time,
    /// Given as a time of day, so it follows the wall clock even in the foreground.
    pub by_wall_clock: bool,
    /// Something the user should hear about how the request was read.
    pub note: Option<String>,
    /// Its prompt was given as text, and has no file yet.
    pub prompt_is_new: bool,
}

impl Planned {
    pub fn due(&self) -> Time {
        self.start + self.plan.schedule.first
    }

    /// The last time at which a check is planned.
    pub fn last_due(&self) -> Time {
        let schedule = &self.plan.schedule;
        self.start + schedule.last_due(&schedule.begin())
    }

    /// The latest time at which the wait can be over.
    pub fn latest_wake(&self) -> Time {
        self.last_due() + self.plan.overrun()
    }

    /// Writes the file for `--prompt-text`. Planning alone writes nothing.
    pub fn save_prompt(&self) -> Result<()> {
        if self.prompt_is_new
            && let Some(prompt) = self.plan.condition().and_then(Condition::prompt)
        {
            prompt::save(&prompt.text)?;
        }
        Ok(())
    }
}
