//! The folder of tasks: one JSON file each, changed only under a lock and replaced whole.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, de::DeserializeOwned};

use super::secrets::mask::Mask;
use crate::{
    error::{Error, IoContext, Kind, Result},
    sys::{files, lock::Lock},
    task::{
        event,
        lifecycle::AttemptResult,
        record::{BareTask, ID_LENGTH, Record, Session, Task, VERSION, is_id},
    },
    text,
    time::clock,
};

pub const HOME_VARIABLE: &str = "DELAY_HOME";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Dir {
    Pending,
    Ended,
}

impl Dir {
    pub fn name(self) -> &'static str {
        if self == Self::Pending {
            "pending"
        } else {
            "ended"
        }
    }
}

#[derive(Debug, Clone)]
pub struct Store {
    root: PathBuf,
}

/// The id in a record's file name.
pub fn id_in(file_name: &str) -> Option<&str> {
    file_name.strip_suffix(".json").filter(|id| is_id(id))
}

fn no_such_task(id: &str) -> Error {
    Error::new(
        Kind::NoSuchTask,
        format!(
            "there is no task {:?}; `delay list --all` shows the ids",
            text::head(id, 40)
        ),
    )
}

fn parse<T: DeserializeOwned, E: DeserializeOwned>(
    bytes: &[u8],
    id: &str,
    path: &Path,
) -> Result<Record<T, E>> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let task = files::parse_json::<Record<T, E>>(bytes);
    let version = task.as_ref().map_or_else(
        |_| files::parse_json::<Versioned>(bytes).map_or(VERSION, |file| file.version),
        |task| task.version,
    );
    if version > VERSION {
        let message = format!(
            "{} has format {version}, from a newer delay, and was left as it is; upgrade to use it",
            path.display()
        );
        return Err(Error::new(Kind::NewerFormat, message));
    }
    let task = task.map_err(|cause| files::damaged(path, cause))?;
    if task.id == id {
        Ok(task)
    } else {
        Err(files::damaged(
            path,
            format_args!("it holds task {:?}", task.id),
        ))
    }
}

impl Store {
    /// Finding the store creates nothing.
    pub fn locate() -> Self {
        let usual = || {
            dirs::state_dir()
                .unwrap_or_else(|| files::home().join(".local/state"))
                .join("delay")
        };
        Self::at(files::folder_from(HOME_VARIABLE).unwrap_or_else(usual))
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

    pub fn record_path(&self, dir: Dir, id: &str) -> PathBuf {
        self.path(&format!("{}/{id}.json", dir.name()))
    }

    /// Things of one kind share a few hundred lock files, so that none ever has to be deleted.
    /// Locks are taken in this order: pause, key, task, and then grant or vaults.
    pub fn lock(&self, kind: &str, name: &str) -> Result<Lock> {
        Lock::wait(self.path(&format!("locks/{kind}-{name:.2}")))
    }

    pub fn ids(&self, dir: Dir) -> Result<Vec<String>> {
        let mut names = files::names(&self.path(dir.name()))?;
        names.retain(|name| id_in(name).is_some());
        names.iter_mut().for_each(|name| name.truncate(ID_LENGTH));
        Ok(names)
    }

    pub fn has_pending(&self) -> bool {
        let read = |path: &Path| {
            self.read_from(Dir::Pending, id_in(path.file_name()?.to_str()?)?)
                .ok()?
        };
        files::paths(&self.path(Dir::Pending.name())).any(|path| read(&path).is_some())
    }

    /// Reads many tasks, on all cores, and keeps only what `pick` makes of each. One that can't be read stops no other.
    pub fn read_many<T: Send>(
        &self,
        dir: Dir,
        ids: &[String],
        pick: impl Fn(BareTask) -> Option<T> + Sync,
    ) -> Vec<Result<T>> {
        let read = |id: &String| self.load(dir, id).map(|task| pick(task?)).transpose();
        let read_all = |ids: &[String]| ids.iter().filter_map(read).collect::<Vec<_>>();
        if ids.len() < 200 {
            return read_all(ids);
        }
        let share = ids
            .len()
            .div_ceil(std::thread::available_parallelism().map_or(1, |cores| cores.get().min(8)));
        std::thread::scope(|scope| {
            let readers: Vec<_> = ids
                .chunks(share)
                .map(|ids| scope.spawn(|| read_all(ids)))
                .collect();
            readers
                .into_iter()
                .flat_map(|reader| reader.join().expect("no reader panics"))
                .collect()
        })
    }

    pub fn read_from(&self, dir: Dir, id: &str) -> Result<Option<Task>> {
        self.load(dir, id)
    }

    /// Needs no lock: a record is never seen half-written.
    fn load<T: DeserializeOwned, E: DeserializeOwned>(
        &self,
        dir: Dir,
        id: &str,
    ) -> Result<Option<Record<T, E>>> {
        let path = self.record_path(dir, id);
        files::read(&path)?
            .map(|bytes| parse(&bytes, id, &path))
            .transpose()
    }

    pub fn read(&self, id: &str) -> Result<Option<Task>> {
        if !is_id(id) {
            return Ok(None);
        }
        // In the order in which a record moves, so that it can't slip between the two looks.
        self.read_from(Dir::Pending, id)?
            .map_or_else(|| self.read_from(Dir::Ended, id), |task| Ok(Some(task)))
    }

    pub fn get(&self, id: &str) -> Result<Task> {
        self.read(id)?.ok_or_else(|| no_such_task(id))
    }

    /// The one task whose id starts with `typed`, among those that `agents` may see.
    pub fn find(&self, typed: &str, agents: &[Session]) -> Result<Task> {
        let prefix = text::pasted(typed).to_lowercase();
        let mut ids = match prefix.len() {
            0 => Vec::new(),
            ID_LENGTH => vec![prefix.clone()],
            _ => [self.ids(Dir::Pending)?, self.ids(Dir::Ended)?].concat(),
        };
        ids.retain(|id| {
            id.starts_with(&prefix)
                && (agents.is_empty() || self.get(id).is_ok_and(|task| task.is_visible_to(agents)))
        });
        ids.sort();
        ids.dedup();
        match &ids[..] {
            [] => Err(no_such_task(typed)),
            [id] => self.get(id),
            _ => Err(Error::new(
                Kind::AmbiguousId,
                format!(
                    "{prefix} is the start of several ids: {}",
                    text::head(&ids.join(", "), 200)
                ),
            )),
        }
    }

    /// Puts `bytes` at `path`, whole and on the disk but for the name, which `files::sync` makes durable.
    pub fn write(&self, path: &Path, bytes: &[u8], replace: bool) -> io::Result<()> {
        let draft = files::draft(&self.path("tmp"), bytes)?;
        draft.as_file().sync_all()?;
        if !files::parent(path).is_dir() {
            files::make_folder(files::parent(path))?;
        }
        Ok(if replace {
            draft.persist(path)
        } else {
            draft.persist_noclobber(path)
        }
        .map(drop)?)
    }

    fn write_record(&self, dir: Dir, task: &Task, replace: bool) -> Result<()> {
        let path = self.record_path(dir, &task.id);
        let json = serde_json::to_vec(task).map_err(io::Error::other);
        json.and_then(|json| self.write(&path, &[&json[..], b"\n"].concat(), replace))
            .at("write", &path)
    }

    fn sync(&self, dir: Dir) -> Result<()> {
        files::sync(&self.path(dir.name())).at("sync", &self.path(dir.name()))
    }

    pub fn unused_id(&self) -> String {
        let is_free = |id: &String| {
            [Dir::Pending, Dir::Ended]
                .iter()
                .all(|&dir| !self.record_path(dir, id).exists())
        };
        std::iter::repeat_with(crate::task::record::new_id)
            .find(is_free)
            .expect("an endless supply")
    }

    /// Returns once the task is safe on disk. On an error, nothing will fire.
    pub fn create(&self, task: &Task) -> Result<()> {
        self.index(task)?;
        self.write_record(Dir::Pending, task, false)?;
        self.sync(Dir::Pending)
            .inspect_err(|_| drop(files::remove(&self.record_path(Dir::Pending, &task.id))))
    }

    /// `update` for a change that can't fail. Returns the task as it is afterwards.
    pub fn amend(&self, id: &str, change: impl FnOnce(&mut Task)) -> Result<Task> {
        self.update(id, |task| {
            change(task);
            Ok(task.clone())
        })
    }

    pub fn finish_attempt(&self, attempt_id: &str, mut landing: AttemptResult) -> Result<()> {
        self.amend(event::task_of(attempt_id), |task| {
            if let Some(text) = landing.text_mut() {
                *text = self.mask(task).apply(text);
            }
            task.finish_attempt(attempt_id, landing, clock::now());
        })
        .map(drop)
    }

    /// What hides the task's secrets in text that is to be kept.
    pub fn mask(&self, task: &Task) -> Mask {
        task.environment
            .as_ref()
            .map_or_else(Mask::default, |environment| self.recall(environment).mask())
    }

    /// Changes a task under its lock. Nothing is written if `change` fails or changes nothing, or once the task has ended.
    pub fn update<T>(&self, id: &str, change: impl FnOnce(&mut Task) -> Result<T>) -> Result<T> {
        // Locking would bring a deleted store back.
        if !is_id(id) || !self.record_path(Dir::Pending, id).exists() {
            return change(&mut self.get(id)?);
        }
        let _lock = self.lock("task", id)?;
        match self.read_from(Dir::Pending, id)? {
            Some(before) => self.update_pending(before, change),
            None => change(&mut self.get(id)?),
        }
    }

    /// `update`, for what is recorded of a task after its end too: the calls of turns that continue its wake.
    pub fn update_even_if_ended<T>(
        &self,
        id: &str,
        change: impl FnOnce(&mut Task) -> Result<T>,
    ) -> Result<T> {
        self.get(id)?;
        let _lock = self.lock("task", id)?;
        let before = self.get(id)?;
        if before.state.is_pending() {
            return self.update_pending(before, change);
        }
        if self.record_path(Dir::Pending, id).exists() {
            self.update_pending(before.clone(), |_| Ok(()))?;
        }
        let mut task = before.clone();
        let result = change(&mut task)?;
        if task != before {
            self.write_record(Dir::Ended, &task, true)?;
            self.sync(Dir::Ended)?;
        }
        Ok(result)
    }

    fn update_pending<T>(
        &self,
        before: Task,
        change: impl FnOnce(&mut Task) -> Result<T>,
    ) -> Result<T> {
        let id = &before.id;
        let mut task = before.clone();
        let result = change(&mut task)?;
        let changed = task != before && before.state.is_pending();
        if changed {
            self.write_record(Dir::Pending, &task, true)?;
        }
        if !task.state.is_pending() {
            // Also finishes a move that a crash cut short.
            let (from, to) = (
                self.record_path(Dir::Pending, id),
                self.record_path(Dir::Ended, id),
            );
            files::in_folder(files::parent(&to), || fs::rename(&from, &to)).at("move", &from)?;
            self.sync(Dir::Ended)?;
        } else if changed {
            self.sync(Dir::Pending)?;
        }
        if task.vault() != before.vault() {
            // Should this fail, the keeper finds out by itself.
            let _ = self.leave_vault(&before);
        }
        // The watcher mends the index, so a failure here must not undo what is already stored.
        let _ = self.index(&task).and_then(|()| {
            if changed {
                self.announce(&task)
            } else {
                Ok(())
            }
        });
        Ok(result)
    }
}
