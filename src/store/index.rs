//! Empty files that find a session's tasks, and a host's due ones, without reading every record.
//!
//! They are hints: readers check each against its record, and the watcher puts back any that a crash lost.

use std::path::{Path, PathBuf};

use super::layout::{Dir, Store, ids_in};
use crate::{
    error::Result,
    sys::files,
    task::{Session, SessionId, Task, TaskId},
};

fn mark(folder: &Path, id: TaskId) -> Result<()> {
    let path = folder.join(id.as_str());
    if !path.exists() {
        files::open(&path)?;
    }
    Ok(())
}

fn unmark(folder: &Path, id: TaskId) -> Result<()> {
    let path = folder.join(id.as_str());
    if path.exists() {
        files::remove(&path)
    } else {
        Ok(())
    }
}

impl Store {
    fn session_folder(&self, session: &Session, dir: Dir) -> PathBuf {
        self.path("sessions")
            .join(format!("{}.{}", session.file_name(), dir.name()))
    }

    /// Holds a file for each wake that `host` has yet to finish.
    pub fn outbox(&self, host: &str) -> PathBuf {
        self.path("outbox").join(host)
    }

    pub fn index(&self, task: &Task) -> Result<()> {
        if let Some(vault) = task.needed_vault() {
            mark(&self.vault(vault).tasks(), task.id)?;
        }
        let Some(session) = task.target.session() else {
            return Ok(());
        };
        let pending = self.session_folder(session, Dir::Pending);
        let ended = self.session_folder(session, Dir::Ended);
        if task.is_pending() {
            mark(&pending, task.id)?;
            unmark(&ended, task.id)?;
        } else {
            mark(&ended, task.id)?;
            unmark(&pending, task.id)?;
        }
        match task.session_to_wake() {
            Some(_) => mark(&self.outbox(&session.host), task.id),
            None => unmark(&self.outbox(&session.host), task.id),
        }
    }

    /// Tells the keepers that `task`, as it stands, needs them no more.
    pub(super) fn leave_vault(&self, task: &Task) -> Result<()> {
        let Some(name) = task.needed_vault() else {
            return Ok(());
        };
        let vault = self.vault(name);
        unmark(&vault.tasks(), task.id)?;
        // A keeper does this itself as it leaves.
        if !vault.has_keeper() {
            self.drop_if_unneeded(&vault)?;
        }
        Ok(())
    }

    /// Takes a task that has gone to another session out of this one's list.
    pub(super) fn unlist(&self, session: &Session, id: TaskId) -> Result<()> {
        unmark(&self.session_folder(session, Dir::Pending), id)
    }

    /// Tells the couriers that a task of their host has changed. With no outbox, none is running.
    pub(super) fn announce(&self, task: &Task) -> Result<()> {
        match task
            .target
            .session()
            .map(|session| self.outbox(&session.host))
        {
            Some(outbox) if outbox.is_dir() => files::put(&outbox.join(".changed"), b""),
            _ => Ok(()),
        }
    }

    /// The ids of `host`'s sessions that may have pending tasks.
    pub fn sessions_with_tasks(&self, host: &str) -> Result<Vec<SessionId>> {
        let suffix = format!(".{}", Dir::Pending.name());
        let names = files::names(&self.path("sessions"))?;
        Ok(names
            .iter()
            .filter_map(|name| Session::id_in(name.strip_suffix(&suffix)?, host))
            .collect())
    }

    pub fn ids_of(&self, session: &Session, dir: Dir) -> Result<Vec<TaskId>> {
        ids_in(&self.session_folder(session, dir))
    }

    /// The pending tasks of all of `host`'s sessions.
    pub fn pending_for(&self, host: &str) -> Result<Vec<Task>> {
        let mut ids = Vec::new();
        for id in self.sessions_with_tasks(host)? {
            let session = Session {
                host: host.into(),
                id,
                home: PathBuf::new(),
            };
            ids.extend(self.ids_of(&session, Dir::Pending)?);
        }
        Ok(self
            .read_all(&ids)
            .into_iter()
            .filter(Task::is_pending)
            .collect())
    }

    /// The tasks that wait for `host`, or that it is running, soonest first.
    pub fn wakes_for(&self, host: &str) -> Result<Vec<Task>> {
        let mut tasks = self.read_all(&ids_in(&self.outbox(host))?);
        tasks.retain(|task| task.session_to_wake().is_some());
        Ok(tasks)
    }

    /// The same, for one session.
    pub fn wakes_of(&self, session: &Session) -> Result<Vec<Task>> {
        let mut tasks = self.wakes_for(&session.host)?;
        tasks.retain(|task| task.target.session() == Some(session));
        Ok(tasks)
    }

    /// The task whose woken turn `session` is in.
    pub fn woken_task(&self, session: &Session) -> Result<Option<Task>> {
        Ok(self
            .wakes_of(session)?
            .into_iter()
            .find(|task| task.status.began().is_some()))
    }
}
