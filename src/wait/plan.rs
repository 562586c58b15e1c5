//! What a valid request comes to.

use std::{ffi::OsStr, path::Path};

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
