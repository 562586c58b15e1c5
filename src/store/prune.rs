//! Removes tasks that ended more than 30 days ago, and whatever only they or a crash left behind.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use regex_lite::Regex;

use super::{Store, records::Dir};
use crate::{
    error::Result,
    sys::{files, lock},
    task::{grant::Grant, record::is_id},
    text::pattern,
    time::{
        clock,
        clock::{DAY, Time},
    },
};

const KEPT: Duration = DAY.saturating_mul(30);

fn name(path: &Path) -> &str {
    path.file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default()
}

impl Store {
    fn holds(&self, id: &str) -> bool {
        !matches!(self.read(id), Ok(None))
    }

    pub fn needs_pruning(&self) -> bool {
        files::is_older(&self.path("pruned"), DAY)
            || (!self.path("pruned").exists() && self.path(Dir::Ended.name()).exists())
    }

    pub fn prune(&self) -> Result<()> {
        files::put(&self.path("pruned"), b"")?;
        let is_past = |time: Time| clock::now().since(time) > KEPT;
        for id in self.ids(Dir::Ended)? {
            // A record that can't be read is left for its owner to look at.
            if self
                .read_from(Dir::Ended, &id)
                .is_ok_and(|task| task.and_then(|task| task.ended).is_some_and(is_past))
            {
                files::remove(&self.record_path(Dir::Ended, &id))?;
            }
        }
        for path in files::paths(&self.path("grants")) {
            let _lock = self.lock("grant", name(&path))?;
            if files::read_lossy::<Grant>(&path).is_some_and(|grant| is_past(grant.until)) {
                files::remove(&path)?;
            }
        }
        // The store may be a folder that holds other things too, so only names of our own making are touched.
        let ours = |folder: &Path, shape: &'static Regex| {
            files::paths(folder).filter(move |path| shape.is_match(name(path)))
        };
        for path in ours(&self.path("keys"), pattern!("^[0-9a-f]{32}$")) {
            let _lock = self.lock("key", name(&path))?;
            if fs::read_link(&path).is_ok_and(|id| !self.holds(name(&id))) {
                files::remove(&path)?;
            }
        }
        for vault in self.vaults() {
            self.drop_if_unneeded(&vault)?;
        }
        let is_old = |path: &PathBuf| files::is_older(path, DAY);
        let sessions: Vec<_> =
            ours(&self.path("sessions"), pattern!(r"\.(pending|ended)$")).collect();
        for folder in sessions
            .iter()
            .cloned()
            .chain(files::paths(&self.path("outbox")))
        {
            let is_spent = |path: &PathBuf| {
                is_id(name(path))
                    && path.metadata().is_ok_and(|file| file.len() == 0)
                    && !self.holds(name(path))
            };
            files::paths(&folder)
                .filter(is_old)
                .filter(is_spent)
                .try_for_each(|path| files::remove(&path))?;
        }
        // Only an empty folder can be removed this way.
        sessions
            .into_iter()
            .filter(is_old)
            .for_each(|folder| drop(fs::remove_dir(folder)));
        let notices = ours(&self.path("couriers"), pattern!(r"^\w+-\w+\.(lock|json)$"))
            .filter(|path| !lock::is_held(&path.with_extension("lock")));
        ours(&self.path("tmp"), pattern!(r"^\.tmp\w{6}$"))
            .chain(notices)
            .filter(is_old)
            .try_for_each(|path| files::remove(&path))
    }
}
