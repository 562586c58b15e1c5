//! The files that make up an installation. `setup/` turns them into changes.

use std::path::PathBuf;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Direction {
    Install,
    Uninstall,
}

/// Gives a file's new text, or says why it can't be parsed.
pub type Edit = Box<dyn Fn(&str, Direction) -> Result<String, String>>;

pub enum Part {
    /// A file that is all ours. It is replaced or removed whatever it holds.
    Own { path: PathBuf, text: String },
    /// A file that we provide and the user may make their own. Once edited, it is left alone.
    Offered { path: PathBuf, text: String },
    /// A file that an earlier version offered. If the user has made it their own it stays, with this effect.
    Retired { path: PathBuf, effect: &'static str },
    /// A file of the user's, with something of ours in it. `blank` stands for it if it is missing.
    Shared {
        path: PathBuf,
        blank: &'static str,
        edit: Edit,
    },
    /// A folder of working files, which removal takes along.
    Scratch(PathBuf),
}

pub struct Installation {
    /// Where it notes what it made, to tell that from the user's own files later.
    pub receipt: PathBuf,
    /// What points at other files comes after them.
    pub parts: Vec<Part>,
    /// What the user must do after a first installation, and after a later one.
    pub after_install: Option<&'static str>,
    pub after_update: Option<&'static str>,
    /// What becomes of pending tasks once it is removed.
    pub after_uninstall: &'static str,
}
