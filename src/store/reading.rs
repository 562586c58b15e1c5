//! Reading records. It needs no lock: a record is never seen half-written.

use std::thread;

use serde::de::DeserializeOwned;

use super::{
    layout::{Dir, Store, id_in},
    migration,
};
use crate::{
    error::{Error, Kind, Result},
    sys::files,
    task::{
        Session, Task, TaskId,
        record::{BareTask, Record},
    },
    text,
};

/// Fewer records than this are read sooner than threads are started.
const MANY: usize = 200;
const MAX_READERS: usize = 8;

fn no_such_task(id: &str) -> Error {
    let id = text::head(id, 40);
    Error::new(
        Kind::NoSuchTask,
        format!("there is no task {id:?}; `delay list --all` shows the ids"),
    )
}

impl Store {
    pub fn ids(&self, dir: Dir) -> Result<Vec<TaskId>> {
        let names = files::names(&self.dir_path(dir))?;
        Ok(names.iter().filter_map(|name| id_in(name)).collect())
    }

    pub fn has_pending(&self) -> bool {
        let mut ids = files::paths(&self.dir_path(Dir::Pending))
            .filter_map(|path| id_in(path.file_name()?.to_str()?));
        ids.any(|id| matches!(self.read_from(Dir::Pending, id), Ok(Some(_))))
    }

    fn load<T: DeserializeOwned, E: DeserializeOwned>(
        &self,
        dir: Dir,
        id: TaskId,
    ) -> Result<Option<Record<T, E>>> {
        let path = self.record_path(dir, id);
        let Some(bytes) = files::read(&path)? else {
            return Ok(None);
        };
        let mut task = migration::parse(&bytes, &path)?;
        if task.id != id {
            return Err(files::damaged(
                &path,
                format_args!("it holds task \"{}\"", task.id),
            ));
        }
        self.add_tally(&mut task, &bytes);
        Ok(Some(task))
    }

    pub fn read_from(&self, dir: Dir, id: TaskId) -> Result<Option<Task>> {
        self.load(dir, id)
    }

    pub fn read(&self, id: TaskId) -> Result<Option<Task>> {
        // A task that is fired again moves back.
        for dir in [Dir::Pending, Dir::Ended, Dir::Pending] {
            if let Some(task) = self.read_from(dir, id)? {
                return Ok(Some(task));
            }
        }
        Ok(None)
    }

    pub fn get(&self, id: TaskId) -> Result<Task> {
        self.read(id)?.ok_or_else(|| no_such_task(id.as_str()))
    }

    /// The readable tasks among `ids`, soonest first.
    pub fn read_all(&self, ids: &[TaskId]) -> Vec<Task> {
        let mut tasks: Vec<_> = ids
            .iter()
            .filter_map(|&id| self.read(id).ok().flatten())
            .collect();
        tasks.sort_by_key(|task| (task.due, task.created));
        tasks
    }

    /// Reads on all cores, and keeps only what `pick` makes of each task. One that can't be read stops no other.
    pub fn read_many<T: Send>(
        &self,
        dir: Dir,
        ids: &[TaskId],
        pick: impl Fn(BareTask) -> Option<T> + Sync,
    ) -> Vec<Result<T>> {
        let read_one = |id: &TaskId| match self.load(dir, *id) {
            Ok(task) => task.and_then(&pick).map(Ok),
            Err(error) => Some(Err(error)),
        };
        let read_share = |ids: &[TaskId]| -> Vec<_> { ids.iter().filter_map(read_one).collect() };
        if ids.len() < MANY {
            return read_share(ids);
        }
        let cores = thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_READERS));
        thread::scope(|scope| {
            let shares = ids.chunks(ids.len().div_ceil(cores));
            let readers: Vec<_> = shares.map(|ids| scope.spawn(|| read_share(ids))).collect();
            readers
                .into_iter()
                .flat_map(|reader| reader.join().expect("no reader panics"))
                .collect()
        })
    }

    /// The one task whose id starts with `typed`, among those that `agents` may see.
    pub fn find(&self, typed: &str, agents: &[Session]) -> Result<Task> {
        let start = text::pasted(typed).to_lowercase();
        let mut ids = match TaskId::parse(&start) {
            Some(id) => vec![id],
            None if start.is_empty() => Vec::new(),
            None => [self.ids(Dir::Pending)?, self.ids(Dir::Ended)?].concat(),
        };
        ids.retain(|id| id.as_str().starts_with(&start));
        if !agents.is_empty() {
            ids.retain(|&id| self.get(id).is_ok_and(|task| task.is_visible_to(agents)));
        }
        ids.sort();
        ids.dedup();
        match ids[..] {
            [] => Err(no_such_task(typed)),
            [id] => self.get(id),
            _ => {
                let ids = text::head(&text::joined(ids, ", "), 200);
                Err(Error::new(
                    Kind::AmbiguousId,
                    format!("{start} is the start of several ids: {ids}"),
                ))
            }
        }
    }
}
