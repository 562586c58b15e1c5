//! Storing a new task, which may take the place of one with the same key.

use std::{fs, os::unix::fs::symlink, path::Path};

use super::{
    layout::{Dir, Guarded, Store},
    secrets::placeholders,
};
use crate::{
    error::{Error, IoContext, Kind, Result, refuse_if},
    sys::files,
    task::{Status, Task, TaskId, new::NewTask, trace::Step},
    text,
    wait::self_match,
};

const MAX_PER_SESSION: usize = 1000;

pub struct Added {
    pub task: Task,
    /// It took the place of a task with the same key.
    pub replaced: bool,
}

/// Refuses a check that isn't there to run, and a search that would find itself.
pub fn preflight(new: &NewTask) -> Result<()> {
    if let Some(command) = new.target.command() {
        self_match::refuse_finding_itself(&["sh", "-c", command])?;
    }
    new.planned
        .plan
        .preflight(new.environment.get("PATH"), &new.dir)
}

impl Store {
    pub fn add(&self, new: &NewTask) -> Result<Added> {
        new.validate()?;
        preflight(new)?;
        let Some(key) = &new.key else {
            return self.add_as(new, self.unused_id());
        };
        let name = text::digest(&text::json(&(key, new.target.to_string())));
        let _lock = self.lock(Guarded::Key, &name)?;
        let link = self.path("keys").join(&name);
        if let Some(earlier) = self.task_behind(&link)
            && let Some(task) = self.replace(self.latest(earlier)?.id, new)?
        {
            return Ok(Added {
                task,
                replaced: true,
            });
        }
        // The link comes first: a crash must not leave a task that its key can't find.
        let id = self.unused_id();
        files::remove(&link)?;
        files::in_folder(files::parent(&link), || symlink(id.as_str(), &link))
            .at("write", &link)?;
        files::sync(files::parent(&link)).at("write", &link)?;
        self.add_as(new, id)
    }

    fn task_behind(&self, link: &Path) -> Option<Task> {
        let id = TaskId::parse(fs::read_link(link).ok()?.to_str()?)?;
        self.get(id).ok()
    }

    fn add_as(&self, new: &NewTask, id: TaskId) -> Result<Added> {
        if let Some(session) = new.target.session()
            && self.ids_of(session, Dir::Pending)?.len() >= MAX_PER_SESSION
        {
            let message =
                format!("{session} already has {MAX_PER_SESSION} pending tasks; cancel some");
            return Err(Error::new(Kind::TooManyTasks, message));
        }
        let task = self.prepared(new, id)?;
        if let Err(error) = self.create(&task) {
            let _ = self.leave_vault(&task);
            return Err(error);
        }
        Ok(Added {
            task,
            replaced: false,
        })
    }

    /// The task for `new`, once its grant is stored and a keeper has its secrets.
    fn prepared(&self, new: &NewTask, id: TaskId) -> Result<Task> {
        let mut task = new.to_task(id);
        placeholders::take_out_secrets(&mut task);
        // The task may fire as soon as it is stored, so its grant comes first.
        if let Some(grant) = &new.grant {
            let grant = grant.for_wake_by(new.planned.latest_wake());
            task.trace
                .add(task.created, Step::Granted, &grant.describe(task.created));
            self.update_grant(&task, |stored| Ok(stored.replace(grant)))?;
        }
        self.keep(id, &mut task.environment)?;
        Ok(task)
    }

    /// One write, so that no crash leaves both tasks or neither.  The old chain's grant does not carry over.
    fn replace(&self, id: TaskId, new: &NewTask) -> Result<Option<Task>> {
        self.update(id, |task| {
            if !task.is_pending() {
                return Ok(None);
            }
            refuse_if(
                !task.is_visible_to(new.set_by.as_slice()),
                "that --key belongs to a task that this agent did not set",
            )?;
            if let Status::Running { wake, .. } | Status::Unconfirmed { wake, .. } =
                &mut task.status
            {
                wake.superseded = true;
                return Ok(None);
            }
            *task = self.prepared(new, id)?;
            task.trace.add(
                task.created,
                Step::Replaced,
                "took the place of an earlier task with this key",
            );
            Ok(Some(task.clone()))
        })
    }
}
