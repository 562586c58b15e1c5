//! The environment that a task runs with: its author's, with the secrets kept off the disk.

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    os::unix::{
        ffi::{OsStrExt, OsStringExt},
        process::CommandExt,
    },
    path::Path,
    process::Command,
};

use nix::sys::stat::{Mode, mode_t, umask};
use serde::{Deserialize, Serialize};

use crate::{
    error::{Result, refuse_if},
    store::secrets::{
        harmless::{Secrets, is_harmless},
        mask::Mask,
    },
    sys::{process_limits, process_limits::ProcessLimits},
};

/// Tells a command which task it serves.
pub const TASK_VARIABLE: &str = "DELAY_TASK_ID";

/// Variables that do harm once one of their family is lost. git refuses to run if a setting that it counts is missing, and
/// Claude Code, short of its key, sends the user's subscription to the address.
const DEPENDENTS: [(&str, &str); 2] = [
    ("GIT_CONFIG_", "GIT_CONFIG_COUNT"),
    ("ANTHROPIC_", "ANTHROPIC_BASE_URL"),
];

/// A path or a value: a JSON string, or the bytes of one that isn't UTF-8.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum OsText {
    Text(String),
    Bytes(Vec<u8>),
}

impl OsText {
    pub fn new(text: impl Into<OsString>) -> Self {
        text.into()
            .into_string()
            .map_or_else(|raw| Self::Bytes(raw.into_vec()), Self::Text)
    }

    pub fn as_os_str(&self) -> &OsStr {
        match self {
            Self::Text(text) => text.as_ref(),
            Self::Bytes(bytes) => OsStr::from_bytes(bytes),
        }
    }

    pub fn as_path(&self) -> &Path {
        self.as_os_str().as_ref()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Environment {
    /// The names of the variables whose values are not on disk.
    pub secrets: Vec<String>,
    pub values: BTreeMap<String, OsText>,
    #[serde(default)]
    pub umask: Option<mode_t>,
    #[serde(default)]
    pub allowance: Option<ProcessLimits>,
    /// The vault whose keepers have the secrets.
    #[serde(default)]
    pub vault: Option<String>,
    /// The names of the variables that only the host itself gets, and no check.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reserved: Vec<String>,
    /// The names of the secrets that were taken out of the task's commands.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub quoted: Vec<String>,
    /// The secrets, as far as this process has them.
    #[serde(skip)]
    pub withheld: Secrets,
}

/// This process's variables.
pub fn variables() -> impl Iterator<Item = (String, OsString)> {
    env::vars_os().map(|(name, value)| (name.to_string_lossy().into_owned(), value))
}

impl Environment {
    /// This process's variables. Those in `keep` or `DELAY_ENV` are stored even if secret; those of a host never are.
    pub fn capture(keep: &[String], is_hosts: impl Fn(&str) -> bool) -> Result<Self> {
        for name in keep {
            refuse_if(
                name.contains('='),
                "--env takes a name alone; set the value in the environment: NAME=value delay add --env NAME",
            )?;
            refuse_if(
                name.is_empty() || env::var_os(name).is_none(),
                format_args!("--env {name}: no such variable is set"),
            )?;
            refuse_if(
                is_hosts(name),
                format_args!(
                    "--env {name}: it ties a process to one run of an agent, so it is never stored"
                ),
            )?;
        }
        let standing = env::var("DELAY_ENV").unwrap_or_default();
        let is_kept = |name: &str| {
            standing
                .split([',', ' ', ':'])
                .chain(keep.iter().map(String::as_str))
                .any(|kept| kept == name)
        };
        // It can only be read by setting it.
        let mask = umask(Mode::S_IRWXG | Mode::S_IRWXO);
        umask(mask);
        let mut environment = Self {
            umask: Some(mask.bits()),
            allowance: Some(ProcessLimits::current()),
            ..Self::default()
        };
        for (name, value) in
            variables().filter(|(name, _)| !is_hosts(name) && name != TASK_VARIABLE)
        {
            if is_kept(&name) || is_harmless(&name, &value.to_string_lossy()) {
                environment.values.insert(name, OsText::new(value));
            } else {
                environment.withheld.insert(name, value);
            }
        }
        environment.secrets = environment.withheld.keys().cloned().collect();
        Ok(environment)
    }

    /// Leaves out the variables that `is_unwanted` picks.
    pub fn remove(&mut self, is_unwanted: impl Fn(&str) -> bool) {
        self.secrets.retain(|name| !is_unwanted(name));
        self.values.retain(|name, _| !is_unwanted(name));
        self.withheld.retain(|name, _| !is_unwanted(name));
    }

    pub fn all(&self) -> impl Iterator<Item = (&String, &OsStr)> {
        let written = self
            .values
            .iter()
            .map(|(name, value)| (name, value.as_os_str()));
        written.chain(
            self.withheld
                .iter()
                .map(|(name, value)| (name, value.as_os_str())),
        )
    }

    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.all()
            .find(|(known, _)| *known == name)
            .map(|(_, value)| value)
    }

    /// The secrets that are not at hand.
    pub fn missing(&self) -> Vec<String> {
        self.secrets
            .iter()
            .filter(|name| !self.withheld.contains_key(*name))
            .cloned()
            .collect()
    }

    /// Hides the secrets, also those that were stored on purpose.
    pub fn mask(&self) -> Mask {
        Mask::new(
            self.all()
                .map(|(name, value)| (name, value.to_string_lossy().into_owned())),
        )
    }

    /// Gives `command` this environment, umask and allowance, and nothing of this process's.
    pub fn apply(&self, command: &mut Command) {
        command
            .env_clear()
            .envs(self.all().filter(|(name, _)| !self.reserved.contains(name)));
        for (family, dependent) in DEPENDENTS {
            if self.missing().iter().any(|name| name.starts_with(family)) {
                command.env_remove(dependent);
            }
        }
        if let Some(mask) = self.umask.map(Mode::from_bits_truncate) {
            // SAFETY: umask is safe to call between fork and exec.
            unsafe { command.pre_exec(move || Ok(_ = umask(mask))) };
        }
        process_limits::reset(command);
        if let Some(allowance) = &self.allowance {
            allowance.apply(command);
        }
    }
}
