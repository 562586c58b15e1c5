//! Writing records: each is changed under its lock, and is on the disk before anyone is told.

use std::{fs, io, path::Path};

use super::layout::{Dir, Guarded, Store};
use crate::{
    error::{IoContext, Result},
    sys::files,
    task::{AttemptId, Task, TaskId, attempt::AttemptResult},
    time::clock::Time,
};

impl Store {
    fn draft_record(&self, path: &Path, task: &Task) -> io::Result<tempfile::NamedTempFile> {
        let mut json = serde_json::to_vec(task)?;
        json.push(b'\n');
        self.draft_for(path, &json)
    }

    /// The new content is durable, but not yet its name: that takes a `sync`.
    fn replace_record(&self, dir: Dir, task: &Task) -> Result<()> {
        let path = self.record_path(dir, task.id);
        self.draft_record(&path, task)
            .at("write", &path)?
            .persist(&path)
            .at("write", &path)?;
        Ok(())
    }

    fn sync(&self, dir: Dir) -> Result<()> {
        let path = self.dir_path(dir);
        files::sync(&path).at("sync", &path)
    }

    pub fn unused_id(&self) -> TaskId {
        loop {
            let id = TaskId::random();
            if !Dir::BOTH
                .iter()
                .any(|&dir| self.record_path(dir, id).exists())
            {
                return id;
            }
        }
    }

    /// Returns once the task is safe on disk. On an error, nothing will fire.
    pub fn create(&self, task: &Task) -> Result<()> {
        self.index(task)?;
        let path = self.record_path(Dir::Pending, task.id);
        self.draft_record(&path, task)
            .at("write", &path)?
            .persist_noclobber(&path)
            .at("write", &path)?;
        let synced = self.sync(Dir::Pending);
        if synced.is_err() {
            let _ = files::remove(&path);
        }
        synced
    }

    /// Changes a task under its lock. Nothing is written if `change` fails or changes nothing, or once the task has ended.
    pub fn update<T>(&self, id: TaskId, change: impl FnOnce(&mut Task) -> Result<T>) -> Result<T> {
        // Locking would bring a deleted store back.
        if !self.record_path(Dir::Pending, id).exists() {
            return change(&mut self.get(id)?);
        }
        let _lock = self.lock(Guarded::Task, id.as_str())?;
        match self.read_from(Dir::Pending, id)? {
            Some(before) => self.update_pending(&before, change),
            None => change(&mut self.get(id)?),
        }
    }

    /// `update` for a change that can't fail. Returns the task as `change` left it, which is stored unless it had ended.
    pub fn amend(&self, id: TaskId, change: impl FnOnce(&mut Task)) -> Result<Task> {
        self.update(id, |task| {
            change(task);
            Ok(task.clone())
        })
    }

    /// `update`, for what is recorded of a task after its end too: the calls of turns that continue its wake.
    pub fn update_even_if_ended<T>(
        &self,
        id: TaskId,
        change: impl FnOnce(&mut Task) -> Result<T>,
    ) -> Result<T> {
        // Locking would bring a deleted store back.
        self.get(id)?;
        let _lock = self.lock(Guarded::Task, id.as_str())?;
        let before = self.get(id)?;
        if before.is_pending() {
            return self.update_pending(&before, change);
        }
        if self.record_path(Dir::Pending, id).exists() {
            // Finishes a move that a crash cut short.
            self.update_pending(&before, |_| Ok(()))?;
        }
        let mut task = before.clone();
        let result = change(&mut task)?;
        if task != before {
            self.replace_record(Dir::Ended, &task)?;
            self.sync(Dir::Ended)?;
        }
        Ok(result)
    }

    fn update_pending<T>(
        &self,
        before: &Task,
        change: impl FnOnce(&mut Task) -> Result<T>,
    ) -> Result<T> {
        let mut task = before.clone();
        let result = change(&mut task)?;
        let has_changed = before.is_pending() && task != *before;
        if has_changed {
            self.replace_record(Dir::Pending, &task)?;
        }
        if !task.is_pending() {
            self.move_to_ended(task.id)?;
        } else if has_changed {
            self.sync(Dir::Pending)?;
        }
        // What is stored must stand if any of the rest fails: keepers sweep their vaults, and the watcher mends the index.
        if task.environment.vault != before.environment.vault {
            let _ = self.leave_vault(before);
        }
        if self.index(&task).is_ok() && has_changed {
            let _ = self.announce(&task);
        }
        Ok(result)
    }

    fn move_to_ended(&self, id: TaskId) -> Result<()> {
        let from = self.record_path(Dir::Pending, id);
        let to = self.record_path(Dir::Ended, id);
        files::in_folder(files::parent(&to), || fs::rename(&from, &to)).at("move", &from)?;
        self.sync(Dir::Ended)
    }

    /// Records how an attempt ended, with the task's secrets kept out of what it said.
    pub fn finish_attempt(
        &self,
        attempt: AttemptId,
        mut result: AttemptResult,
        now: Time,
    ) -> Result<()> {
        self.update(attempt.task(), |task| {
            if let Some(text) = result.text_mut() {
                *text = self.mask(task).apply(text);
            }
            task.finish_attempt(attempt, result, now);
            Ok(())
        })
    }
}
