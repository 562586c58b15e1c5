//! Where the store is, and where things are in it.

use std::{
    io,
    path::{Path, PathBuf},
};

use serde::Serialize;

use crate::{
    error::{IoContext, Result},
    sys::{files, lock::Lock},
    task::TaskId,
    text,
};

pub const HOME_VARIABLE: &str = "DELAY_HOME";

/// The two folders of records.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Dir {
    Pending,
    Ended,
}

impl Dir {
    /// In the order in which a record moves, so that it can't slip between two looks.
    pub const BOTH: [Self; 2] = [Self::Pending, Self::Ended];

    pub fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Ended => "ended",
        }
    }
}

/// What a short lock guards. Whoever needs several takes them in this order.
#[derive(Clone, Copy)]
pub enum Guarded {
    Pause,
    Key,
    Task,
    Grant,
    Vaults,
}

#[derive(Debug, Clone)]
pub struct Store {
    root: PathBuf,
}

/// The id in a record's file name.
pub fn id_in(file_name: &str) -> Option<TaskId> {
    TaskId::parse(file_name.strip_suffix(".json")?)
}

/// The names in `folder` that are ids.
pub fn ids_in(folder: &Path) -> Result<Vec<TaskId>> {
    Ok(files::names(folder)?
        .iter()
        .filter_map(|name| TaskId::parse(name))
        .collect())
}

impl Store {
    /// Finding the store creates nothing.
    pub fn locate() -> Self {
        if let Some(root) = files::folder_from(HOME_VARIABLE) {
            return Self::at(root);
        }
        let state = dirs::state_dir().unwrap_or_else(|| files::home().join(".local/state"));
        Self::at(state.join("delay"))
    }

    pub fn at(root: PathBuf) -> Self {
        Self { root }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub fn dir_path(&self, dir: Dir) -> PathBuf {
        self.path(dir.name())
    }

    pub fn record_path(&self, dir: Dir, id: TaskId) -> PathBuf {
        self.path(&format!("{}/{id}.json", dir.name()))
    }

    /// Things of one kind share a few hundred lock files, so that none ever has to be deleted.
    pub fn lock(&self, guarded: Guarded, name: &str) -> Result<Lock> {
        let kind = match guarded {
            Guarded::Pause => "pause",
            Guarded::Key => "key",
            Guarded::Task => "task",
            Guarded::Grant => "grant",
            Guarded::Vaults => "vaults",
        };
        Lock::wait(self.path(&format!("locks/{kind}-{name:.2}")))
    }

    /// A file that holds `bytes` on the disk, ready to be given the name `path`.
    pub(super) fn draft_for(
        &self,
        path: &Path,
        bytes: &[u8],
    ) -> io::Result<tempfile::NamedTempFile> {
        let draft = files::draft(&self.path("tmp"), bytes)?;
        draft.as_file().sync_all()?;
        if !files::parent(path).is_dir() {
            files::make_folder(files::parent(path))?;
        }
        Ok(draft)
    }

    /// Replaces a file, and returns once that would survive a power cut.
    pub fn write_json(&self, path: &Path, value: &impl Serialize) -> Result<()> {
        let draft = self
            .draft_for(path, text::json(value).as_bytes())
            .at("write", path)?;
        draft.persist(path).at("write", path)?;
        files::sync(files::parent(path)).at("write", path)
    }
}
