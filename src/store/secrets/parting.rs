//! What becomes of a task's secrets when it ends, and when it is fired again after that.

use std::path::PathBuf;

use super::{fingerprints::Fingerprints, harmless};
use crate::{
    error::Result,
    store::layout::Store,
    sys::files,
    task::{
        Task, TaskId,
        environment::{OsText, Secrets},
        ids::Word,
    },
};

impl Store {
    pub fn parted_path(&self, id: TaskId) -> PathBuf {
        self.path(&format!("fingerprints/{id}.json"))
    }

    /// Leaves the task no secret. If it can be fired again, it keeps the rest, and the means to know its secrets again.
    pub fn part_with_secrets(&self, task: &mut Task) -> Result<()> {
        let mut environment = std::mem::take(&mut task.environment);
        if !task.state().can_be_fired_again() {
            return Ok(());
        }
        let vault = environment.vault.as_ref().map(|name| self.vault(name));
        let known =
            vault.and_then(|vault| files::read_lossy::<Fingerprints>(&vault.fingerprints_path()));
        let mut fingerprints = known.unwrap_or_else(|| Fingerprints::new(&Secrets::new()));
        let is_secret = |name: &String, value: &mut OsText| {
            !harmless::is_harmless(name, &value.as_os_str().to_string_lossy())
        };
        for (name, value) in environment.values.extract_if(.., is_secret) {
            fingerprints.add(&name, value.as_os_str());
            environment.secrets.push(name);
        }
        task.environment = environment;
        if fingerprints.names().next().is_none() {
            return Ok(());
        }
        self.write_json(&self.parted_path(task.id), &fingerprints)
    }

    /// Gives the task a vault that has lost its keeper, which a shell with the same values can then fill.
    pub fn reopen_vault(&self, task: &mut Task) -> Result<()> {
        let Some(fingerprints) = files::read_lossy::<Fingerprints>(&self.parted_path(task.id))
        else {
            return Ok(());
        };
        let vault = self.vault(&format!("again-{}", Word::random()));
        files::open(&vault.tasks().join(task.id.as_str()))?;
        self.write_json(&vault.fingerprints_path(), &fingerprints)?;
        task.environment.vault = Some(vault.name);
        Ok(())
    }
}
