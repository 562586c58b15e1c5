//! Grants on disk: one for each chain.

use std::path::PathBuf;

use super::layout::{Guarded, Store};
use crate::{
    error::Result,
    sys::files,
    task::{Task, grant::Grant},
};

impl Store {
    fn grant_path(&self, task: &Task) -> PathBuf {
        self.path(&format!("grants/{}.json", task.chain.id))
    }

    pub fn grant(&self, task: &Task) -> Result<Option<Grant>> {
        files::read_json(&self.grant_path(task))
    }

    /// A grant that can't be read allows nothing.
    pub fn readable_grant(&self, task: &Task) -> Option<Grant> {
        files::read_lossy(&self.grant_path(task))
    }

    pub fn is_unlimited(&self, task: &Task) -> bool {
        self.readable_grant(task)
            .is_some_and(|grant| grant.is_unlimited())
    }

    /// A damaged grant is left as it is.
    pub fn revoke_grant(&self, task: &Task) -> Result<()> {
        if self.readable_grant(task).is_none() {
            return Ok(());
        }
        self.update_grant(task, |grant| {
            if let Some(grant) = grant {
                grant.revoked = true;
            }
            Ok(())
        })
    }

    /// Changes the grant of `task`'s chain under its lock, and returns once the change is on disk.
    pub fn update_grant<T>(
        &self,
        task: &Task,
        change: impl FnOnce(&mut Option<Grant>) -> Result<T>,
    ) -> Result<T> {
        let _lock = self.lock(Guarded::Grant, &task.chain.id.to_string())?;
        let before = self.grant(task)?;
        let mut grant = before.clone();
        let result = change(&mut grant)?;
        if grant != before {
            self.write_json(&self.grant_path(task), &grant)?;
        }
        Ok(result)
    }
}
