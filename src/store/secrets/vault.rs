//! Keeps tasks' secrets in memory: in the environment of a keeper, a process that does next to nothing else.
//!
//! Tasks with the same secrets and limits share a vault, a folder that says which keepers hold those values and which
//! tasks need them. Only the user's own unconfined processes can read a keeper's environment, as with their shell's.

use std::{
    collections::HashMap,
    fs,
    io::{Read, Write},
    path::{Path, PathBuf},
    process::Stdio,
};

use nix::unistd::Pid;

use super::{capture, fingerprints::Fingerprints, mask::Mask};
use crate::{
    error::{Error, IoContext, Kind, Result},
    store::{
        layout,
        layout::{Guarded, Store},
    },
    sys::{detach, files, lock, lock::Lock, platform, process_limits::ProcessLimits},
    task::{
        Task, TaskId,
        environment::{Environment, Secrets},
        ids::Word,
    },
    text,
};

/// Before each name in a keeper's environment, so that no value has any effect on the keeper itself.
pub const PREFIX: &str = "DELAY_KEPT_";
/// The keeper that has all of a vault's secrets. After a reboot, others may have some each.
const WHOLE: &str = "whole";

pub struct Vault {
    pub name: String,
    path: PathBuf,
}

fn is_empty(folder: &Path) -> bool {
    files::paths(folder).next().is_none()
}

impl Vault {
    /// Has an empty file for each pending task that needs it.
    pub fn tasks(&self) -> PathBuf {
        self.path.join("tasks")
    }

    /// Has an empty file for each task whose runner a keeper is to start.
    pub fn start_requests(&self) -> PathBuf {
        self.path.join("start-requests")
    }

    fn keeper(&self, name: &str) -> PathBuf {
        self.path.join("keepers").join(name)
    }

    pub fn fingerprints_path(&self) -> PathBuf {
        self.path.join("fingerprints.json")
    }

    fn is_needed(&self) -> bool {
        !is_empty(&self.tasks())
    }

    fn is_whole(&self) -> bool {
        lock::is_held(&self.keeper(WHOLE))
    }

    pub fn has_keeper(&self) -> bool {
        files::paths(&self.path.join("keepers")).any(|keeper| lock::is_held(&keeper))
    }

    /// What its running keepers hold.
    pub fn secrets(&self) -> Secrets {
        files::paths(&self.path.join("keepers"))
            .filter_map(|keeper| held_by(&keeper))
            .flatten()
            .collect()
    }

    fn missing(&self, fingerprints: &Fingerprints) -> Vec<String> {
        let held = self.secrets();
        fingerprints
            .names()
            .filter(|name| !held.contains_key(*name))
            .cloned()
            .collect()
    }

    fn remove(&self) -> Result<()> {
        crate::error::if_found(fs::remove_dir_all(&self.path))
            .map(drop)
            .at("remove", &self.path)
    }
}

/// The secrets of the keeper whose file this is, if it runs and can be seen from here.
fn held_by(keeper: &Path) -> Option<Secrets> {
    let signature = fs::read_to_string(keeper).ok()?;
    let (space, pid) = signature.trim().rsplit_once(' ')?;
    let environment = platform::environment(Pid::from_raw(pid.parse().ok()?))?;
    // Asked last, so that the id was still the keeper's when its environment was read.
    if space != platform::process_space() || !lock::is_held(keeper) {
        return None;
    }
    let mut secrets = Secrets::new();
    for (name, value) in environment {
        if let Some(name) = name.to_str().and_then(|name| name.strip_prefix(PREFIX)) {
            secrets.insert(name.into(), value);
        }
    }
    Some(secrets)
}

/// A keeper's first act: it says in its file, which it has as its stdin, which process it is.
pub fn sign(mut file: &fs::File) -> Result<()> {
    writeln!(file, "{} {}", platform::process_space(), std::process::id())
        .doing("sign the keeper's file")
}

impl Store {
    pub fn vault(&self, name: &str) -> Vault {
        // The name comes from a record, and must not lead out of the store.
        Vault {
            name: name.into(),
            path: self.path("vaults").join(name.replace(['/', '.'], "_")),
        }
    }

    /// None, if they can't be listed.
    pub fn vaults(&self) -> Vec<Vault> {
        let paths = files::paths(&self.path("vaults"));
        paths
            .filter_map(|path| Some(self.vault(path.file_name()?.to_str()?)))
            .collect()
    }

    /// Held while a keeper starts or leaves, and while a task joins a vault.
    fn lock_vaults(&self) -> Result<Lock> {
        self.lock(Guarded::Vaults, "")
    }

    /// Says whether the vault has gone.
    pub fn drop_if_unneeded(&self, vault: &Vault) -> Result<bool> {
        // Locking would bring a deleted store back.
        if vault.is_needed() || !vault.path.exists() {
            return Ok(!vault.path.exists());
        }
        let _lock = self.lock_vaults()?;
        if vault.is_needed() {
            return Ok(false);
        }
        vault.remove()?;
        Ok(true)
    }

    /// Where the watcher at work says what it is allowed.
    pub fn watcher_limits(&self) -> PathBuf {
        self.path("watcher.limits")
    }

    /// Returns once the keeper can be read.
    fn start_keeper(&self, vault: &Vault, name: &str, secrets: &Secrets) -> Result<()> {
        let lock = Lock::wait(vault.keeper(name))?;
        lock.file.set_len(0).at("write", &lock.path)?;
        let mut command = self.helper(&["keep", &vault.name])?;
        command.envs(
            secrets
                .iter()
                .map(|(name, value)| (format!("{PREFIX}{name}"), value)),
        );
        detach::from_parent(&mut command);
        let mut started = command
            .stdin(lock.file)
            .stdout(Stdio::piped())
            .spawn()
            .doing("start a keeper for the secrets")?;
        let is_ready = started
            .stdout
            .take()
            .is_some_and(|mut said| said.read_exact(&mut [0]).is_ok());
        started.wait().doing("start a keeper for the secrets")?;
        let failed = || {
            Error::new(
                Kind::Keeper,
                format!(
                    "the keeper for the secrets did not start; see {}",
                    self.log_path().display()
                ),
            )
        };
        if is_ready { Ok(()) } else { Err(failed()) }
    }

    fn new_vault(&self, name: &str, secrets: &Secrets) -> Result<Vault> {
        let vault = self.vault(name);
        self.write_json(&vault.fingerprints_path(), &Fingerprints::new(secrets))?;
        Ok(vault)
    }

    /// Sees to it that a keeper has what the task `id` needs of this process, and notes its vault in `environment`.
    ///
    /// A task with no secrets needs one only if the watcher is allowed less than the task is.
    pub fn keep(&self, id: TaskId, environment: &mut Environment) -> Result<()> {
        // A follow-up joins the vault of its parent.
        if environment.vault.is_some() {
            return Ok(());
        }
        if environment.secret_values.is_empty() && !self.is_beyond_the_watcher(environment) {
            return Ok(());
        }
        let kind = format!(
            "{:.12}-",
            text::digest(&text::json(&(&environment.secrets, &environment.limits)))
        );
        let _lock = self.lock_vaults()?;
        let is_same = |vault: &Vault| {
            vault.name.starts_with(&kind)
                && held_by(&vault.keeper(WHOLE)).as_ref() == Some(&environment.secret_values)
        };
        if let Some(vault) = self.vaults().into_iter().find(is_same) {
            files::open(&vault.tasks().join(id.as_str()))?;
            environment.vault = Some(vault.name);
            return Ok(());
        }
        let vault = self.new_vault(
            &format!("{kind}{}", Word::random()),
            &environment.secret_values,
        )?;
        files::open(&vault.tasks().join(id.as_str()))?;
        if let Err(error) = self.start_keeper(&vault, WHOLE, &environment.secret_values) {
            let _ = vault.remove();
            return Err(error);
        }
        environment.vault = Some(vault.name);
        Ok(())
    }

    /// Whether the watcher at work has tighter limits, which it would hand down.
    fn is_beyond_the_watcher(&self, environment: &Environment) -> bool {
        let Some(own) = &environment.limits else {
            return false;
        };
        let watchers = files::read_lossy::<ProcessLimits>(&self.watcher_limits());
        watchers.is_some_and(|watchers| !watchers.covers(own)) && self.is_watched()
    }

    /// What hides the task's secrets in text that is to be kept.
    pub fn mask(&self, task: &Task) -> Mask {
        Mask::of(&self.with_secret_values(&task.environment))
    }

    /// `environment` with as many of its secrets as are to be had.
    pub fn with_secret_values(&self, environment: &Environment) -> Environment {
        let mut secret_values = match &environment.vault {
            Some(vault) => self.vault(vault).secrets(),
            // Version 0.1.0 kept no secrets, and left it to the user's own watcher to have them.
            None => capture::variables().collect(),
        };
        secret_values.retain(|name, _| environment.secrets.contains(name));
        Environment {
            secret_values,
            ..environment.clone()
        }
    }

    /// The vaults that are needed, and have lost their keeper.
    fn incomplete_vaults(&self) -> Vec<(Vault, Fingerprints)> {
        let mut incomplete = Vec::new();
        for vault in self.vaults() {
            if !vault.is_whole()
                && vault.is_needed()
                && let Some(fingerprints) = files::read_lossy(&vault.fingerprints_path())
            {
                incomplete.push((vault, fingerprints));
            }
        }
        incomplete
    }

    /// The secrets that no keeper has any more, by the id of each pending task that needs them.
    pub fn lost_secrets(&self) -> Result<HashMap<TaskId, Vec<String>>> {
        let mut lost = HashMap::new();
        for (vault, fingerprints) in self.incomplete_vaults() {
            let missing = vault.missing(&fingerprints);
            if !missing.is_empty() {
                for id in layout::ids_in(&vault.tasks())? {
                    lost.insert(id, missing.clone());
                }
            }
        }
        Ok(lost)
    }

    /// Gives pending tasks back the secrets that they have lost, where this process has the very same values.
    pub fn resupply(&self) -> Result<()> {
        for (vault, fingerprints) in self.incomplete_vaults() {
            let missing = vault.missing(&fingerprints);
            let same: Secrets = capture::variables()
                .filter(|(name, value)| missing.contains(name) && fingerprints.fits(name, value))
                .collect();
            if same.is_empty() {
                continue;
            }
            let _lock = self.lock_vaults()?;
            if vault.is_needed() && vault.missing(&fingerprints) == missing {
                let name = if same.len() == fingerprints.names().count() {
                    WHOLE.into()
                } else {
                    Word::random().to_string()
                };
                self.start_keeper(&vault, &name, &same)?;
            }
        }
        Ok(())
    }
}
