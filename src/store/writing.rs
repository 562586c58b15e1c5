//! Writing records: each is changed under its lock, and is on the disk before anyone is told.

use std::{fs, io, path::Path};

use super::layout::{Dir, Guarded, Store};
use crate::{
    error::{IoContext, Result},
    sys::files,
    task::{AttemptId, Task, TaskId, attempt::AttemptResult, environment::Environment, notice},
    time::{clock, clock::Time},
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
        let _ = self.announce(task);
        synced
    }

    /// Changes a task under its lock. Nothing is written if `change` fails or changes nothing, or once the task is settled.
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
        if !before.is_settled() {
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
        let has_changed = !before.is_settled() && task != *before;
        if has_changed && self.tally(before, &task)? {
            return Ok(result);
        }
        if has_changed {
            self.prepare_for_end(before, &mut task);
            self.replace_record(Dir::Pending, &task)?;
            self.drop_tally(before);
        }
        if task.is_settled() {
            self.move_record(task.id, Dir::Pending, Dir::Ended)?;
        } else if has_changed {
            self.sync(Dir::Pending)?;
        }
        // What is stored must stand if any of the rest fails: keepers sweep their vaults, and the watcher mends the index.
        if task.needed_vault() != before.needed_vault() {
            let _ = self.leave_vault(before);
        }
        let is_next_check =
            task.is_waiting() && task.event_id == before.event_id && task.target == before.target;
        if self.index(&task).is_ok() && has_changed && !is_next_check {
            let _ = self.announce(&task);
        }
        Ok(result)
    }

    /// Neither of these may keep a task from ending.
    fn prepare_for_end(&self, before: &Task, task: &mut Task) {
        if before.is_pending() && !task.is_pending() && notice::is_news(task) {
            let _ = self.add_news(task);
        }
        if task.is_settled() {
            let _ = self.part_with_secrets(task);
        }
    }

    /// Makes an ended task pending again. `environment` is for one from a version that kept none.
    pub fn fire_again(
        &self,
        id: TaskId,
        environment: impl FnOnce() -> Result<Environment>,
    ) -> Result<Task> {
        let _lock = self.lock(Guarded::Task, id.as_str())?;
        let mut task = self.get(id)?;
        let was_settled = task.is_settled();
        task.fire_again(clock::now())?;
        if task.environment.values.is_empty() {
            task.environment = environment()?;
            self.keep(id, &mut task.environment)?;
        } else if was_settled {
            self.reopen_vault(&mut task)?;
            // Before the watcher sees it.
            self.resupply()?;
        }
        // A crash between these two leaves an ended record among the pending, which the watcher moves back.
        if !self.record_path(Dir::Pending, id).exists() {
            self.move_record(id, Dir::Ended, Dir::Pending)?;
        }
        self.replace_record(Dir::Pending, &task)?;
        self.sync(Dir::Pending)?;
        self.index(&task)?;
        Ok(task)
    }

    fn move_record(&self, id: TaskId, from: Dir, dir: Dir) -> Result<()> {
        let from = self.record_path(from, id);
        let to = self.record_path(dir, id);
        files::in_folder(files::parent(&to), || fs::rename(&from, &to)).at("move", &from)?;
        self.sync(dir)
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
