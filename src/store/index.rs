//! Empty files that find a session's tasks, and a host's due ones, without reading every record.
//!
//! They are hints: readers check each against its record, and the watcher puts back any that a crash lost.

use std::path::PathBuf;

use super::{Store, records::Dir};
use crate::{
    error::Result,
    sys::files,
    task::{Session, State, Task},
};

fn mark(path: &std::path::Path, wanted: bool) -> Result<()> {
    match (wanted, path.exists()) {
        (true, false) => files::open(path).map(drop),
        (false, true) => files::remove(path),
        _ => Ok(()),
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
        if let Some(vault) = task.vault() {
            mark(&self.vault(vault).tasks().join(&task.id), true)?;
        }
        let Some(session) = task.target.session() else {
            return Ok(());
        };
        let pending = task.state.is_pending();
        mark(
            &self.session_folder(session, Dir::Ended).join(&task.id),
            !pending,
        )?;
        mark(
            &self.session_folder(session, Dir::Pending).join(&task.id),
            pending,
        )?;
        mark(
            &self.outbox(&session.host).join(&task.id),
            matches!(task.state, State::Due | State::Running),
        )
    }

    /// Tells the keepers that `task`, as it stands, needs them no more.
    pub fn leave_vault(&self, task: &Task) -> Result<()> {
        let Some(vault) = task.vault().map(|name| self.vault(name)) else {
            return Ok(());
        };
        mark(&vault.tasks().join(&task.id), false)?;
        // A keeper does this itself as it leaves.
        if vault.has_keeper() {
            Ok(())
        } else {
            self.drop_if_unneeded(&vault).map(drop)
        }
    }

    /// Takes a task that has gone to another session out of this one's list.
    pub fn unlist(&self, session: &Session, id: &str) -> Result<()> {
        mark(&self.session_folder(session, Dir::Pending).join(id), false)
    }

    /// The ids of `host`'s sessions that may have pending tasks.
    pub fn sessions_with_tasks(&self, host: &str) -> Vec<String> {
        let suffix = format!(".{}", Dir::Pending.name());
        let id_in = |name: &String| {
            Some(
                name.strip_prefix(host)?
                    .strip_prefix('-')?
                    .strip_suffix(&suffix)?
                    .to_owned(),
            )
        };
        files::names(&self.path("sessions"))
            .unwrap_or_default()
            .iter()
            .filter_map(id_in)
            .collect()
    }

    /// Tells the couriers that a due task has changed.
    pub fn announce(&self, task: &Task) -> Result<()> {
        let session = task.target.session().filter(|_| task.state == State::Due);
        session.map_or(Ok(()), |session| {
            files::put(&self.outbox(&session.host).join(&task.id), b"")
        })
    }

    pub fn ids_of(&self, session: &Session, dir: Dir) -> Result<Vec<String>> {
        files::names(&self.session_folder(session, dir))
    }

    /// The readable tasks among `ids`, soonest first.
    pub fn read_all(&self, ids: &[String]) -> Vec<Task> {
        let mut tasks: Vec<_> = ids
            .iter()
            .filter_map(|id| self.read(id).ok().flatten())
            .collect();
        tasks.sort_by_key(|task| (task.due, task.created));
        tasks
    }

    /// The pending tasks of all of `host`'s sessions.
    pub fn pending_for(&self, host: &str) -> Vec<Task> {
        let session = |id| Session {
            host: host.into(),
            id,
            home: PathBuf::new(),
        };
        let sessions = self.sessions_with_tasks(host).into_iter().map(session);
        let ids: Vec<_> = sessions
            .flat_map(|session| self.ids_of(&session, Dir::Pending).unwrap_or_default())
            .collect();
        self.read_all(&ids)
            .into_iter()
            .filter(|task| task.state.is_pending())
            .collect()
    }

    /// The tasks that wait for `host`, or that it is running, soonest first.
    pub fn wakes_for(&self, host: &str) -> Result<Vec<Task>> {
        let mut tasks = self.read_all(&files::names(&self.outbox(host))?);
        tasks.retain(|task| task.wake.is_some() && task.state.is_pending());
        Ok(tasks)
    }

    /// The task whose woken turn `session` is in.
    pub fn woken_task(&self, session: &Session) -> Result<Option<Task>> {
        let is_running =
            |task: &Task| task.taken().is_some() && task.target.session() == Some(session);
        Ok(self.wakes_for(&session.host)?.into_iter().find(is_running))
    }
}
