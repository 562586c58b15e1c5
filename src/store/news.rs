//! For each project, the tasks that its next session should hear of.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::{layout, layout::Store};
use crate::{error::Result, sys::files, task::Task, text};

impl Store {
    fn news_folder(&self, dir: &Path) -> PathBuf {
        let dir = dir.canonicalize().unwrap_or_else(|_| dir.into());
        self.path("news")
            .join(text::digest(&files::project_root(&dir).to_string_lossy()))
    }

    pub fn add_news(&self, task: &Task) -> Result<()> {
        files::open(&self.news_folder(task.work_dir()).join(task.id.as_str()))?;
        Ok(())
    }

    /// Each task goes to only one of those who ask at once.
    pub fn take_news(&self, dir: &Path) -> Result<Vec<Task>> {
        let folder = self.news_folder(dir);
        let mut ids = layout::ids_in(&folder)?;
        ids.retain(|id| fs::remove_file(folder.join(id.as_str())).is_ok());
        Ok(self.read_all(&ids))
    }
}
