//! What there is to know about a host without asking it.

use std::path::{Path, PathBuf};

use crate::{
    agent::action::ToolTable,
    sys::files,
    task::{Session, SessionId},
};

pub struct Facts {
    /// As typed after `--host`, and stored in tasks.
    pub name: &'static str,
    /// Other names that people type, in lower case and with dashes.
    pub aliases: &'static [&'static str],
    /// As its makers write it.
    pub title: &'static str,
    /// What it calls the code that `delay` puts inside it.
    pub plugin_word: &'static str,
    pub tested_version: &'static str,
    /// The variable that moves its folder of settings and sessions, and where under HOME that is otherwise.
    pub home_variable: &'static str,
    pub default_home: &'static str,
    /// The variable that names the session in an agent's shell.
    pub session_variable: &'static str,
    /// A variable that marks an agent's shell even where no session is named.
    pub shell_variable: &'static str,
    /// Those that tie a process to one of its sessions or modes. A name that ends in `_` stands for all that start so.
    pub run_variables: &'static [&'static str],
    pub dependents: &'static [Dependent],
    /// The start that all of its session ids share.
    pub id_prefix: &'static str,
    /// Whether it can be set up for one project alone.
    pub has_projects: bool,
    pub tools: ToolTable,
    /// The files and folders that set it up for work in a directory, which no grant covers.
    pub settings: fn(dir: &Path) -> Vec<PathBuf>,
    /// Whether a path, in lower case, is a setting of some project by its name alone.
    pub is_setting: fn(&Path) -> bool,
}

/// A variable that does harm once another of its family is lost, and is then left out too.
pub struct Dependent {
    pub name: &'static str,
    /// The start of the others' names.
    pub family: &'static str,
}

impl Facts {
    pub fn home(&self) -> PathBuf {
        files::folder_from(self.home_variable)
            .unwrap_or_else(|| files::home().join(self.default_home))
    }

    pub fn session(&self, id: SessionId) -> Session {
        Session {
            host: self.name.into(),
            id,
            home: self.home(),
        }
    }

    pub fn owns_variable(&self, name: &str) -> bool {
        self.run_variables
            .iter()
            .any(|listed| name == *listed || (listed.ends_with('_') && name.starts_with(listed)))
    }
}
