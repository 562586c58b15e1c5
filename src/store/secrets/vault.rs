//! Keeps tasks' secrets in memory: in the environment of a keeper, a process that does next to nothing else.
//!
//! Tasks with the same secrets and allowance share a vault, a folder that says which keepers hold those values and which
//! tasks need them. Only the user's own unconfined processes can read a keeper's environment, as with their shell's.

use std::{
    collections::HashMap,
    fs,
    io::{Read, Write},
    path::{Path, PathBuf},
    process::Stdio,
};

use nix::unistd::Pid;

use super::{fingerprints::Fingerprints, harmless::Secrets};
use crate::{
    error::{Error, IoContext, Kind, Result},
    store::Store,
    sys::{detach, files, lock, lock::Lock, platform, process_limits::ProcessLimits},
    task::{
        environment::{Environment, variables},
        record::new_id,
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

    fn fingerprints(&self) -> Option<Fingerprints> {
        files::read_lossy(&self.path.join("fingerprints.json"))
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
    let unprefixed = |(name, value): (std::ffi::OsString, _)| {
        Some((name.to_str()?.strip_prefix(PREFIX)?.to_owned(), value))
    };
    // Asked last, so that the id was still the keeper's when its environment was read.
    (space == platform::process_space() && lock::is_held(keeper))
        .then(|| environment.into_iter().filter_map(unprefixed).collect())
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

    pub fn vaults(&self) -> Vec<Vault> {
        files::names(&self.path("vaults"))
            .unwrap_or_default()
            .iter()
            .map(|name| self.vault(name))
            .collect()
    }

    /// Held while a keeper starts or leaves, and while a task joins a vault.
    fn lock_vaults(&self) -> Result<Lock> {
        self.lock("vaults", "")
    }

    /// Says whether the vault has gone.
    pub fn drop_if_unneeded(&self, vault: &Vault) -> Result<bool> {
        // Locking would bring a deleted store back.
        if vault.is_needed() || !vault.path.exists() {
            return Ok(!vault.path.exists());
        }
        let _lock = self.lock_vaults()?;
        if vault.is_needed() {
            Ok(false)
        } else {
            vault.remove().map(|()| true)
        }
    }

    /// Where the watcher at work says what it is allowed.
    pub fn watcher_allowance(&self) -> PathBuf {
        self.path("watcher.allowance")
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
        let fingerprints = vault.path.join("fingerprints.json");
        self.write(
            &fingerprints,
            text::json(&Fingerprints::new(secrets)).as_bytes(),
            true,
        )
        .and_then(|()| files::sync(&vault.path))
        .at("write", &fingerprints)?;
        Ok(vault)
    }

    /// Sees to it that a keeper has what the task `id` needs of this process, and notes its vault in `environment`.
    ///
    /// A task with no secrets needs one only if the watcher is allowed less than the task is.
    pub fn keep(&self, id: &str, environment: &mut Environment) -> Result<()> {
        // A follow-up joins the vault of its parent.
        if environment.vault.is_some() {
            return Ok(());
        }
        let watchers = || {
            files::read_lossy::<ProcessLimits>(&self.watcher_allowance())
                .filter(|_| self.is_watched())
        };
        let is_short =
            |own: &ProcessLimits| watchers().is_some_and(|watchers| !watchers.covers(own));
        if environment.withheld.is_empty() && !environment.allowance.as_ref().is_some_and(is_short)
        {
            return Ok(());
        }
        let kind = format!(
            "{:.12}-",
            text::digest(&text::json(&(&environment.secrets, &environment.allowance)))
        );
        let _lock = self.lock_vaults()?;
        let is_same = |vault: &Vault| {
            vault.name.starts_with(&kind)
                && held_by(&vault.keeper(WHOLE)).as_ref() == Some(&environment.withheld)
        };
        let found = self.vaults().into_iter().find(is_same);
        let is_new = found.is_none();
        let vault = found.map_or_else(
            || self.new_vault(&format!("{kind}{}", new_id()), &environment.withheld),
            Ok,
        )?;
        files::open(&vault.tasks().join(id))?;
        if is_new {
            self.start_keeper(&vault, WHOLE, &environment.withheld)
                .inspect_err(|_| drop(vault.remove()))?;
        }
        environment.vault = Some(vault.name);
        Ok(())
    }

    /// `environment` with as many of its secrets as are to be had.
    pub fn recall(&self, environment: &Environment) -> Environment {
        let mut withheld = match &environment.vault {
            Some(vault) => self.vault(vault).secrets(),
            // Version 0.1.0 kept no secrets, and left it to the user's own watcher to have them.
            None => variables().collect(),
        };
        withheld.retain(|name, _| environment.secrets.contains(name));
        Environment {
            withheld,
            ..environment.clone()
        }
    }

    fn wanting(&self) -> impl Iterator<Item = (Vault, Fingerprints)> {
        let is_wanting = |vault: &Vault| !vault.is_whole() && vault.is_needed();
        self.vaults()
            .into_iter()
            .filter(is_wanting)
            .filter_map(|vault| {
                vault
                    .fingerprints()
                    .map(|fingerprints| (vault, fingerprints))
            })
    }

    /// The secrets that no keeper has any more, by the id of each pending task that needs them.
    pub fn lost_secrets(&self) -> HashMap<String, Vec<String>> {
        let mut lost = HashMap::new();
        for (vault, fingerprints) in self.wanting() {
            let missing = vault.missing(&fingerprints);
            let ids = files::names(&vault.tasks())
                .unwrap_or_default()
                .into_iter()
                .filter(|_| !missing.is_empty());
            lost.extend(ids.map(|id| (id, missing.clone())));
        }
        lost
    }

    /// Gives pending tasks back the secrets that they have lost, where this process has the very same values.
    pub fn resupply(&self) -> Result<()> {
        for (vault, fingerprints) in self.wanting() {
            let missing = vault.missing(&fingerprints);
            let same: Secrets = variables()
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
                    new_id()
                };
                self.start_keeper(&vault, &name, &same)?;
            }
        }
        Ok(())
    }
}
