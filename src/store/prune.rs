//! Removes tasks that ended more than 30 days ago, and whatever only they or a crash left behind.

use std::{
    collections::HashSet,
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use regex_lite::Regex;

use super::layout::{Dir, Guarded, Store};
use crate::{
    error::Result,
    sys::{files, lock},
    task::{TaskId, grant::Grant},
    text::pattern,
    time::{
        clock,
        clock::{DAY, Time},
    },
};

const KEPT: Duration = DAY.saturating_mul(30);

fn name(path: &Path) -> &str {
    path.file_name().and_then(OsStr::to_str).unwrap_or("")
}

fn is_long_past(time: Time) -> bool {
    clock::now().since(time) > KEPT
}

fn is_old(path: &Path) -> bool {
    files::is_older(path, DAY)
}

impl Store {
    pub fn needs_pruning(&self) -> bool {
        let pruned = self.path("pruned");
        if pruned.exists() {
            is_old(&pruned)
        } else {
            self.dir_path(Dir::Ended).exists()
        }
    }

    pub fn prune(&self) -> Result<()> {
        files::put(&self.path("pruned"), b"")?;
        self.prune_records()?;
        self.prune_grants()?;
        self.prune_keys()?;
        self.prune_notes()?;
        for vault in self.vaults() {
            self.drop_if_unneeded(&vault)?;
        }
        self.prune_indexes()?;
        self.prune_leftovers()
    }

    /// The store may be a folder that holds other things too, so only names of our own making are touched.
    fn ours(&self, folder: &str, shape: &Regex) -> Vec<PathBuf> {
        files::paths(&self.path(folder))
            .filter(|path| shape.is_match(name(path)))
            .collect()
    }

    /// Whether `path` is named after a task that has no record any more.
    fn names_no_task(&self, path: &Path) -> bool {
        TaskId::parse(name(path)).is_some_and(|id| matches!(self.read(id), Ok(None)))
    }

    fn prune_records(&self) -> Result<()> {
        for id in self.ids(Dir::Ended)? {
            // A record that can't be read is left for its owner to look at.
            if let Ok(Some(task)) = self.read_from(Dir::Ended, id)
                && task.status.ended().is_some_and(is_long_past)
            {
                files::remove(&self.record_path(Dir::Ended, id))?;
            }
        }
        Ok(())
    }

    fn prune_grants(&self) -> Result<()> {
        let pending = self.read_many(Dir::Pending, &self.ids(Dir::Pending)?, |task| {
            Some(format!("{}.json", task.chain.id))
        });
        let in_use: HashSet<_> = pending.into_iter().flatten().collect();
        for path in files::paths(&self.path("grants")) {
            let _lock = self.lock(Guarded::Grant, name(&path))?;
            let Some(grant) = files::read_lossy::<Grant>(&path) else {
                continue;
            };
            let is_over = match grant.until() {
                Some(until) => is_long_past(until),
                None => !in_use.contains(name(&path)) && files::is_older(&path, KEPT),
            };
            if is_over {
                files::remove(&path)?;
            }
        }
        Ok(())
    }

    fn prune_notes(&self) -> Result<()> {
        let news = self
            .ours("news", pattern!("^[0-9a-f]{32}$"))
            .into_iter()
            .flat_map(|folder| files::paths(&folder));
        let tallies = self.ours("tallies", pattern!(r"^\w{8}$"));
        for path in news
            .chain(tallies)
            .chain(self.ours("fingerprints", pattern!(r"^\w{8}\.json$")))
        {
            if self.names_no_task(&path.with_extension("")) {
                files::remove(&path)?;
            }
        }
        for stall in self
            .stalls()
            .iter()
            .filter(|stall| is_long_past(stall.reset.unwrap_or(stall.at)))
        {
            self.clear_stall(&stall.session)?;
        }
        Ok(())
    }

    fn prune_keys(&self) -> Result<()> {
        for path in self.ours("keys", pattern!("^[0-9a-f]{32}$")) {
            let _lock = self.lock(Guarded::Key, name(&path))?;
            if fs::read_link(&path).is_ok_and(|id| self.names_no_task(&id)) {
                files::remove(&path)?;
            }
        }
        Ok(())
    }

    fn prune_indexes(&self) -> Result<()> {
        let sessions = self.ours("sessions", pattern!(r"\.(pending|ended)$"));
        let outboxes: Vec<_> = files::paths(&self.path("outbox")).collect();
        for path in sessions
            .iter()
            .chain(&outboxes)
            .flat_map(|folder| files::paths(folder))
        {
            let is_empty = path.metadata().is_ok_and(|file| file.len() == 0);
            if is_empty && is_old(&path) && self.names_no_task(&path) {
                files::remove(&path)?;
            }
        }
        for folder in sessions.iter().filter(|folder| is_old(folder)) {
            // Only an empty folder can be removed this way.
            let _ = fs::remove_dir(folder);
        }
        Ok(())
    }

    fn prune_leftovers(&self) -> Result<()> {
        let mut paths = self.ours("couriers", pattern!(r"^\w+-\w+\.(lock|json)$"));
        paths.retain(|path| !lock::is_held(&path.with_extension("lock")));
        paths.extend(self.ours("tmp", pattern!(r"^\.tmp\w{6}$")));
        for path in paths.iter().filter(|path| is_old(path)) {
            files::remove(path)?;
        }
        Ok(())
    }
}
