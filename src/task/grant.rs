//! What the user let a chain's woken turns do beyond reading: which tools, how many calls, until when.

use std::{fmt, path::PathBuf};

use serde::{Deserialize, Serialize};

use super::Task;
use crate::{
    error::{IoContext, Result},
    store::Store,
    sys::files,
    text,
    time::{clock, clock::Time},
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    pub tool: String,
    /// For the shell tool: this command, and no other.
    pub command: Option<String>,
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.tool)?;
        self.command
            .iter()
            .try_for_each(|command| write!(f, "({command})"))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub allow: Vec<Rule>,
    pub max_calls: u32,
    pub used: u32,
    pub until: Time,
    pub revoked: bool,
}

impl Grant {
    pub fn left(&self) -> u32 {
        self.max_calls.saturating_sub(self.used)
    }

    /// Why it allows nothing any more, if so.
    pub fn lapse(&self, now: Time) -> Option<&'static str> {
        let lapses = [
            (self.revoked, "revoked"),
            (now >= self.until, "expired"),
            (self.left() == 0, "spent"),
        ];
        lapses
            .into_iter()
            .find_map(|(holds, word)| holds.then_some(word))
    }

    pub fn describe(&self, now: Time) -> String {
        let tools = self
            .allow
            .iter()
            .map(Rule::to_string)
            .collect::<Vec<_>>()
            .join(", ");
        let lapse = self
            .lapse(now)
            .map(|lapse| format!(" ({lapse})"))
            .unwrap_or_default();
        format!(
            "{tools}: {} of {} left, until {}{lapse}",
            self.left(),
            text::count(self.max_calls, "call"),
            clock::local(self.until)
        )
    }
}

impl Store {
    fn grant_path(&self, task: &Task) -> PathBuf {
        self.path(&format!("grants/{}.json", task.chain.id))
    }

    pub fn grant(&self, task: &Task) -> Result<Option<Grant>> {
        files::read_json(&self.grant_path(task))
    }

    /// A damaged grant is left as it is, since it allows nothing.
    pub fn revoke_grant(&self, task: &Task) -> Result<()> {
        if !matches!(self.grant(task), Ok(Some(_))) {
            return Ok(());
        }
        self.update_grant(task, |grant| {
            *grant = grant.take().map(|grant| Grant {
                revoked: true,
                ..grant
            });
            Ok(())
        })
    }

    /// Changes the grant of `task`'s chain under its lock, and returns once the change is on disk.
    pub fn update_grant<T>(
        &self,
        task: &Task,
        change: impl FnOnce(&mut Option<Grant>) -> Result<T>,
    ) -> Result<T> {
        let _lock = self.lock("grant", &task.chain.id)?;
        let (path, before) = (self.grant_path(task), self.grant(task)?);
        let mut grant = before.clone();
        let result = change(&mut grant)?;
        if grant != before {
            self.write(&path, text::json(&grant).as_bytes(), true)
                .and_then(|()| files::sync(files::parent(&path)))
                .at("write", &path)?;
        }
        Ok(result)
    }
}
