//! One file's part in an installation: foreseen, made, and taken back if a later part fails.

use std::{
    fs,
    fs::Permissions,
    io,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use nix::unistd::{AccessFlags, access};

use crate::{
    error::if_found,
    sys::{files, platform},
};

pub struct Change {
    pub path: PathBuf,
    pub existed: bool,
    /// `None` removes the file.
    pub(super) after: Option<String>,
}

/// What was at a path before it was changed.
pub enum Before {
    Nothing(PathBuf),
    Link {
        path: PathBuf,
        target: PathBuf,
    },
    File {
        path: PathBuf,
        bytes: Vec<u8>,
        mode: Permissions,
    },
}

impl Change {
    pub fn verb(&self) -> &'static str {
        match (self.existed, &self.after) {
            (_, None) => "remove",
            (true, _) => "update",
            (false, _) => "create",
        }
    }

    /// What is changed. Writing goes through a link, which may lead into the user's dotfiles; removing takes the link.
    fn place(&self) -> io::Result<PathBuf> {
        if self.after.is_none() && self.path.is_symlink() {
            return Ok(self.path.clone());
        }
        let dangling = || {
            fs::read_link(&self.path).map_or_else(
                |_| self.path.clone(),
                |target| files::parent(&self.path).join(target),
            )
        };
        Ok(if_found(self.path.canonicalize())?.unwrap_or_else(dangling))
    }

    /// Fails as `apply` would, as far as that can be told without writing.
    pub fn foresee(&self) -> io::Result<()> {
        let place = self.place()?;
        if self.existed && !place.is_symlink() {
            access(&place, AccessFlags::W_OK)?;
        }
        match (platform::is_mount_point(&place), &self.after) {
            (true, Some(_)) => Ok(()),
            (true, None) => Err(io::Error::other("it is a mount point")),
            (false, _) => foresee_entry_in(files::parent(&place)),
        }
    }

    pub fn apply(&self) -> io::Result<Before> {
        let place = self.place()?;
        let before = Before::at(place.clone())?;
        let Some(text) = &self.after else {
            return fs::remove_file(&place).map(|()| before);
        };
        let mode = match &before {
            Before::File { mode, .. } => mode.clone(),
            _ => Permissions::from_mode(if text.starts_with("#!") { 0o700 } else { 0o600 }),
        };
        match write(&place, text.as_bytes(), mode) {
            Ok(()) => Ok(before),
            Err(cause) => {
                // A mounted file may be half written.
                let _ = before.restore();
                Err(cause)
            }
        }
    }
}

/// Whether a file can be made or removed in `folder`, which is itself made if need be.
pub fn foresee_entry_in(folder: &Path) -> io::Result<()> {
    let nearest = folder
        .ancestors()
        .find(|folder| folder.symlink_metadata().is_ok())
        .unwrap_or(folder);
    if !nearest.is_dir() {
        return Err(io::ErrorKind::NotADirectory.into());
    }
    Ok(access(nearest, AccessFlags::W_OK | AccessFlags::X_OK)?)
}

fn write(path: &Path, bytes: &[u8], mode: Permissions) -> io::Result<()> {
    if platform::is_mount_point(path) {
        return fs::write(path, bytes);
    }
    let draft = files::draft(files::parent(path), bytes)?;
    draft.as_file().set_permissions(mode)?;
    draft.as_file().sync_all()?;
    Ok(draft.persist(path).map(drop)?)
}

impl Before {
    fn at(path: PathBuf) -> io::Result<Self> {
        Ok(match if_found(path.symlink_metadata())? {
            None => Self::Nothing(path),
            Some(file) if file.is_symlink() => Self::Link {
                target: fs::read_link(&path)?,
                path,
            },
            Some(file) => Self::File {
                bytes: fs::read(&path)?,
                mode: file.permissions(),
                path,
            },
        })
    }

    pub fn restore(&self) -> io::Result<()> {
        match self {
            Self::Nothing(path) => if_found(fs::remove_file(path)).map(drop),
            Self::Link { path, target } => symlink(target, path),
            Self::File { path, bytes, mode } => write(path, bytes, mode.clone()),
        }
    }
}
