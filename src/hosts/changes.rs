//! An installation as a list of file changes: planned whole, so that a file that can't be parsed changes nothing.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{
    error::{Doing, Error, Result, if_found},
    files, text,
};

pub struct Change {
    pub path: PathBuf,
    pub existed: bool,
    /// `None` removes the file.
    after: Option<String>,
}

impl Change {
    pub fn verb(&self) -> &'static str {
        match (self.existed, &self.after) {
            (_, None) => "remove",
            (true, _) => "update",
            (false, _) => "create",
        }
    }

    fn apply(&self) -> std::io::Result<()> {
        let Some(text) = &self.after else { return fs::remove_file(&self.path) };
        // Through a link, which may lead into the user's dotfiles, and with the mode that the file had.
        let dangling = || {
            fs::read_link(&self.path)
                .map_or_else(|_| self.path.clone(), |target| files::parent(&self.path).join(target))
        };
        let path = if_found(self.path.canonicalize())?.unwrap_or_else(dangling);
        let usual = Permissions::from_mode(if text.starts_with("#!") { 0o700 } else { 0o600 });
        let draft = files::draft(files::parent(&path), text.as_bytes())?;
        draft.as_file().set_permissions(if_found(fs::metadata(&path))?.map_or(usual, |file| file.permissions()))?;
        draft.as_file().sync_all()?;
        Ok(draft.persist(&path).map(drop)?)
    }
}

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
        self.made.extend(file.ancestors().skip(1).take_while(|folder| !folder.exists()).map(Path::to_path_buf));
    }
}

pub struct Changes {
    pub list: Vec<Change>,
    pub notes: Vec<String>,
    pub was_installed: bool,
    wanted: bool,
    receipt: Receipt,
    receipt_path: PathBuf,
    /// Removed at the end, with whatever they hold.
    scratch: Vec<PathBuf>,
}

fn unparsable(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::refused("unparsable", format!("can't parse {}, so nothing was changed: {cause}", path.display()))
}

fn read_text(path: &Path) -> Result<Option<String>> {
    files::read(path)?.map(|bytes| String::from_utf8(bytes).map_err(|cause| unparsable(path, cause))).transpose()
}

fn digest_of(path: &Path) -> Result<Option<String>> {
    Ok(files::read(path)?.map(|bytes| text::digest(&text::clean(&String::from_utf8_lossy(&bytes)))))
}

/// This program's path, for files that must find it again. A link on PATH outlives the versioned folder that it leads to.
pub fn own_program() -> Result<String> {
    let real = std::env::current_exe().doing("find this program")?;
    let link = which::which("delay")
        .ok()
        .filter(|link| link.is_absolute() && link.canonicalize().is_ok_and(|target| target == real));
    Ok(link.unwrap_or(real).to_string_lossy().trim_end_matches(" (deleted)").to_owned())
}

impl Changes {
    /// Plans an installation, or with `wanted` false its removal.
    pub fn new(receipt_path: PathBuf, wanted: bool) -> Self {
        let receipt: Option<Receipt> = files::glance(&receipt_path);
        let (list, notes, scratch) = (Vec::new(), Vec::new(), Vec::new());
        Self {
            list,
            notes,
            was_installed: receipt.is_some(),
            wanted,
            receipt: receipt.unwrap_or_default(),
            receipt_path,
            scratch,
        }
    }

    fn set(&mut self, path: &Path, before: Option<&str>, after: Option<String>) {
        if after.is_some() {
            self.receipt.note_folders_for(path);
        }
        if before != after.as_deref() {
            self.list.push(Change { path: path.into(), existed: before.is_some(), after });
        }
    }

    /// A file that is all ours. It is replaced or removed whatever it holds.
    pub fn own(&mut self, path: &Path, text: &str) -> Result<()> {
        let before = files::read(path)?.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        self.set(path, before.as_deref(), self.wanted.then(|| text.into()));
        Ok(())
    }

    /// A file that we provide and the user may make their own. Once edited, it is left alone.
    pub fn offer(&mut self, path: &Path, text: &str) -> Result<()> {
        let on_disk = digest_of(path)?;
        let written = self.receipt.written.get(path);
        // What an installation did not write, as in a checkout that has the kit, its removal does not take away.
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

    /// Removes a file that an earlier version offered, unless the user has made it their own. Returns whether one stays.
    pub fn retire(&mut self, path: &Path) -> Result<bool> {
        let on_disk = digest_of(path)?;
        let is_ours = on_disk.is_some() && on_disk == self.receipt.written.remove(path);
        if is_ours {
            self.list.push(Change { path: path.into(), existed: true, after: None });
        }
        Ok(on_disk.is_some() && !is_ours)
    }

    /// A file of the user's, in which `edit` puts or removes our part. `blank` stands for it if it is missing.
    pub fn share(&mut self, path: &Path, blank: &str, edit: impl FnOnce(&str) -> Result<String, String>) -> Result<()> {
        let before = read_text(path)?;
        let whole = before.as_deref().unwrap_or(blank);
        let body = whole.trim_start_matches('\u{feff}');
        let after =
            format!("{}{}", &whole[..whole.len() - body.len()], edit(body).map_err(|cause| unparsable(path, cause))?);
        if before.is_none() && !path.is_symlink() {
            self.receipt.made.insert(path.into());
        }
        let is_spent = (before.is_none() || self.receipt.made.contains(path))
            && after.split_whitespace().collect::<String>() == blank.trim();
        self.set(path, before.as_deref(), (!is_spent).then_some(after));
        Ok(())
    }

    /// A folder of working files, which removal takes along.
    pub fn scratch(&mut self, folder: PathBuf) {
        self.scratch.extend((!self.wanted).then_some(folder));
    }

    pub fn apply(&mut self) -> Result<()> {
        if self.wanted {
            // First, so that a failure halfway can still be undone.
            self.receipt.note_folders_for(&self.receipt_path);
            if files::read(&self.receipt_path)?.as_deref() != Some(text::json(&self.receipt).as_bytes()) {
                files::put_json(&self.receipt_path, &self.receipt)?;
            }
        }
        // What points at our files comes last when installing, and goes first when removing.
        let mut order: Vec<_> = self.list.iter().collect();
        if !self.wanted {
            order.reverse();
        }
        order.into_iter().try_for_each(|change| change.apply().at(change.verb(), &change.path))?;
        if !self.wanted {
            files::remove(&self.receipt_path)?;
            self.scratch
                .iter()
                .try_for_each(|folder| if_found(fs::remove_dir_all(folder)).map(drop).at("remove", folder))?;
            // Deepest first. Only an empty folder can be removed this way.
            self.receipt.made.iter().rev().for_each(|folder| drop(fs::remove_dir(folder)));
        }
        Ok(())
    }
}
