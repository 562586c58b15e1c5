//! The checks that the user has said may always run, each in one folder.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{
    layout::Store,
    secrets::{capture, mask::Mask},
};
use crate::{error::Result, task::environment::OsText, text};

#[derive(Serialize)]
struct Approval<'a> {
    dir: OsText,
    check: &'a str,
}

impl<'a> Approval<'a> {
    fn new(dir: &Path, check: &'a str) -> Self {
        Self {
            dir: OsText::new(dir.canonicalize().unwrap_or_else(|_| dir.into())),
            check,
        }
    }

    fn path(&self, store: &Store) -> PathBuf {
        store.path(&format!(
            "approvals/{}.json",
            text::digest(&text::json(self))
        ))
    }
}

impl Store {
    pub fn is_approved(&self, dir: &Path, check: &str) -> bool {
        Approval::new(dir, check).path(self).is_file()
    }

    /// The file is found by its name. What it holds is for the user, and leaves out any secret in the check.
    pub fn approve(&self, dir: &Path, check: &str) -> Result<()> {
        let shown = Mask::of(&capture::environment(&[], |_| false)?).apply(check);
        self.write_json(
            &Approval::new(dir, check).path(self),
            &Approval::new(dir, &shown),
        )
    }
}
