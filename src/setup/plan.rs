//! An installation as a list of file changes: planned whole, and made whole or not at all.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::change::{Before, Change, foresee_entry_in};
use crate::{
    error::{Error, IoContext, Kind, Result, if_found},
    hosts::installation::{Direction, Edit, Installation, Part},
    sys::files,
    task::TaskId,
    text,
};

/// What an installation made, by which later ones tell its files from the user's.
#[derive(Default, Serialize, Deserialize)]
struct Receipt {
    /// Each of our own files, with a digest of what was written.
    written: BTreeMap<PathBuf, String>,
    /// Shared files and folders that did not exist before.
    made: BTreeSet<PathBuf>,
}

impl Receipt {
    /// Notes the folders that writing `file` will make.
    fn note_folders_for(&mut self, file: &Path) {
        self.made.extend(missing_folders(file));
    }
}

pub struct Plan {
    pub changes: Vec<Change>,
    pub notes: Vec<String>,
    pub was_installed: bool,
    direction: Direction,
    after_uninstall: &'static str,
    receipt: Receipt,
    receipt_path: PathBuf,
    /// Removed at the end, with whatever they hold.
    scratch: Vec<PathBuf>,
    /// What the changes made so far have replaced.
    replaced: Vec<Before>,
    new_folders: BTreeSet<PathBuf>,
}

fn missing_folders(file: &Path) -> impl Iterator<Item = PathBuf> {
    file.ancestors()
        .skip(1)
        .take_while(|folder| !folder.exists())
        .map(Path::to_path_buf)
}

/// Deepest first. Only an empty folder can be removed this way.
fn remove_folders(folders: &BTreeSet<PathBuf>) {
    for folder in folders.iter().rev() {
        let _ = fs::remove_dir(folder);
    }
}

fn unchanged(mut error: Error) -> Error {
    error.message += "; nothing was changed";
    error
}

fn unparsable(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::new(
        Kind::Unparsable,
        format!(
            "can't parse {}, so nothing was changed: {cause}",
            path.display()
        ),
    )
}

fn read_text(path: &Path) -> Result<Option<String>> {
    files::read(path)?
        .map(|bytes| String::from_utf8(bytes).map_err(|cause| unparsable(path, cause)))
        .transpose()
}

fn digest_of(path: &Path) -> Result<Option<String>> {
    Ok(
        files::read(path)?
            .map(|bytes| text::digest(&text::clean(&String::from_utf8_lossy(&bytes)))),
    )
}

impl Plan {
    /// Writes nothing.
    pub fn new(installation: Installation, direction: Direction) -> Result<Self> {
        let receipt: Option<Receipt> = files::read_lossy(&installation.receipt);
        let mut plan = Self {
            changes: Vec::new(),
            notes: Vec::new(),
            was_installed: receipt.is_some(),
            direction,
            after_uninstall: installation.after_uninstall,
            receipt: receipt.unwrap_or_default(),
            receipt_path: installation.receipt,
            scratch: Vec::new(),
            replaced: Vec::new(),
            new_folders: BTreeSet::new(),
        };
        for part in installation.parts {
            match part {
                Part::Own { path, text } => plan.own(&path, &text)?,
                Part::Offered { path, text } => plan.offer(&path, &text)?,
                Part::Retired { path, effect } => plan.retire(&path, effect)?,
                Part::Shared { path, blank, edit } => plan.share(&path, blank, &edit)?,
                Part::Scratch(folder) if direction == Direction::Uninstall => {
                    plan.scratch.push(folder)
                }
                Part::Scratch(_) => {}
            }
        }
        if plan.is_install() && !plan.changes.is_empty() {
            let next = if plan.was_installed {
                installation.after_update
            } else {
                installation.after_install
            };
            plan.notes.extend(next.map(String::from));
        }
        Ok(plan)
    }

    fn is_install(&self) -> bool {
        self.direction == Direction::Install
    }

    fn set(&mut self, path: &Path, before: Option<&str>, after: Option<String>) {
        if after.is_some() {
            self.receipt.note_folders_for(path);
        }
        if before != after.as_deref() {
            self.changes.push(Change {
                path: path.into(),
                existed: before.is_some(),
                after,
            });
        }
    }

    fn own(&mut self, path: &Path, text: &str) -> Result<()> {
        let before = files::read(path)?.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        self.set(
            path,
            before.as_deref(),
            self.is_install().then(|| text.into()),
        );
        Ok(())
    }

    fn offer(&mut self, path: &Path, text: &str) -> Result<()> {
        let on_disk = digest_of(path)?;
        let written = self.receipt.written.get(path);
        // A file that no installation wrote is never ours to remove, even if its text is the same.
        let is_ours = on_disk.is_none() || on_disk.as_ref() == written;
        if is_ours {
            self.receipt.written.insert(path.into(), text::digest(text));
            return self.own(path, text);
        }
        if on_disk != Some(text::digest(text)) {
            self.notes.push(format!("kept your own {}", path.display()));
        }
        Ok(())
    }

    fn retire(&mut self, path: &Path, effect: &str) -> Result<()> {
        let Some(on_disk) = digest_of(path)? else {
            return Ok(());
        };
        if self.receipt.written.remove(path) == Some(on_disk) {
            self.changes.push(Change {
                path: path.into(),
                existed: true,
                after: None,
            });
        } else {
            self.notes
                .push(format!("kept your own {}; {effect}", path.display()));
        }
        Ok(())
    }

    fn share(&mut self, path: &Path, blank: &str, edit: &Edit) -> Result<()> {
        let before = read_text(path)?;
        let whole = before.as_deref().unwrap_or(blank);
        let body = whole.trim_start_matches('\u{feff}');
        let byte_order_mark = &whole[..whole.len() - body.len()];
        let edited = edit(body, self.direction).map_err(|cause| unparsable(path, cause))?;
        let after = format!("{byte_order_mark}{edited}");
        if before.is_none() && !path.is_symlink() {
            self.receipt.made.insert(path.into());
        }
        let is_spent = (before.is_none() || self.receipt.made.contains(path))
            && after.split_whitespace().collect::<String>() == blank.trim();
        self.set(path, before.as_deref(), (!is_spent).then_some(after));
        Ok(())
    }

    /// For a removal: names the tasks that it bears on, and says what becomes of them.
    pub fn note_pending(&mut self, ids: impl IntoIterator<Item = TaskId>) {
        let ids = BTreeSet::from_iter(ids);
        if !ids.is_empty() {
            let count = text::count(ids.len() as u64, "pending task");
            let named = text::head(&text::joined(ids, ", "), 1000);
            self.notes.push(format!(
                "{count}: {named}\n{}. `delay cancel ID` ends one",
                self.after_uninstall
            ));
        }
    }

    fn receipt_change(&mut self) -> Result<Option<Change>> {
        self.receipt.note_folders_for(&self.receipt_path);
        let before = files::read(&self.receipt_path)?;
        let after = self.is_install().then(|| text::json(&self.receipt));
        let differs = before.as_deref() != after.as_ref().map(String::as_bytes);
        Ok(differs.then(|| Change {
            path: self.receipt_path.clone(),
            existed: before.is_some(),
            after,
        }))
    }

    /// Fails if a file can't be changed, and writes nothing.
    pub fn foresee(&mut self) -> Result<()> {
        let receipt = self.receipt_change()?;
        for change in self.changes.iter().chain(&receipt) {
            change
                .foresee()
                .at(change.verb(), &change.path)
                .map_err(unchanged)?;
        }
        for folder in self.scratch.iter().filter(|folder| folder.exists()) {
            foresee_entry_in(folder)
                .at("remove", folder)
                .map_err(unchanged)?;
        }
        Ok(())
    }

    pub fn apply(&mut self) -> Result<()> {
        let receipt = self.receipt_change()?;
        // The receipt is there for as long as any file of ours, so that `uninstall` can clear up after a crash.
        // What points at our files comes last when installing, and goes first when removing.
        let mut order: Vec<_> = receipt.iter().chain(&self.changes).collect();
        if !self.is_install() {
            order.reverse();
        }
        for change in order {
            self.new_folders.extend(missing_folders(&change.path));
            match change.apply().at(change.verb(), &change.path) {
                Ok(before) => self.replaced.push(before),
                Err(error) => return Err(self.take_back(error)),
            }
        }
        if !self.is_install() {
            for folder in &self.scratch {
                let failure = if_found(fs::remove_dir_all(folder))
                    .at("remove", folder)
                    .err();
                self.notes.extend(failure.map(|error| error.message));
            }
            remove_folders(&self.receipt.made);
        }
        Ok(())
    }

    /// Undoes what `apply` has done, because of `error`, to which it adds how that went.
    pub fn take_back(&self, mut error: Error) -> Error {
        let failures: Vec<_> = self
            .replaced
            .iter()
            .rev()
            .filter_map(|before| before.restore().err())
            .collect();
        remove_folders(&self.new_folders);
        let Some(cause) = failures.first() else {
            return unchanged(error);
        };
        error.message += &format!(
            "; what was changed before that can't be taken back ({cause}): run this again"
        );
        error
    }
}
