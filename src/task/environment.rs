//! The environment that a task runs with: its author's, with the secrets kept off the disk.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::Path,
};

use nix::sys::stat::mode_t;
use serde::{Deserialize, Serialize};

use crate::sys::process_limits::ProcessLimits;

/// Tells a command which task it serves.
pub const TASK_VARIABLE: &str = "DELAY_TASK_ID";

/// Variables with their values, which are in no file.
pub type Secrets = BTreeMap<String, OsString>;

/// A path or a value: a JSON string, or the bytes of one that isn't UTF-8.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum OsText {
    Text(String),
    Bytes(Vec<u8>),
}

impl OsText {
    pub fn new(text: impl Into<OsString>) -> Self {
        match text.into().into_string() {
            Ok(text) => Self::Text(text),
            Err(raw) => Self::Bytes(raw.into_vec()),
        }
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
    pub umask: Option<mode_t>,
    pub limits: Option<ProcessLimits>,
    /// The vault whose keepers have the secrets.
    pub vault: Option<String>,
    /// The names of the variables that only the host itself gets, and no check.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub host_only: Vec<String>,
    /// The names of the secrets that were taken out of the task's commands.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub placeholders: Vec<String>,
    /// The secrets, as far as this process has them.
    #[serde(skip)]
    pub secret_values: Secrets,
}

impl Environment {
    /// Leaves out the variables that `is_unwanted` picks.
    pub fn remove(&mut self, is_unwanted: impl Fn(&str) -> bool) {
        self.secrets.retain(|name| !is_unwanted(name));
        self.values.retain(|name, _| !is_unwanted(name));
        self.secret_values.retain(|name, _| !is_unwanted(name));
    }

    pub fn all(&self) -> impl Iterator<Item = (&String, &OsStr)> {
        let written = self
            .values
            .iter()
            .map(|(name, value)| (name, value.as_os_str()));
        let withheld = self
            .secret_values
            .iter()
            .map(|(name, value)| (name, value.as_os_str()));
        written.chain(withheld)
    }

    pub fn get(&self, name: &str) -> Option<&OsStr> {
        let written = self.values.get(name).map(OsText::as_os_str);
        written.or_else(|| self.secret_values.get(name).map(OsString::as_os_str))
    }

    /// The secrets that are not at hand.
    pub fn missing(&self) -> Vec<String> {
        self.secrets
            .iter()
            .filter(|name| !self.secret_values.contains_key(*name))
            .cloned()
            .collect()
    }
}
