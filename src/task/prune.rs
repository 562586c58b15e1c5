//! Removes tasks that ended more than 30 days ago, and whatever only they or a crash left behind.

use std::{fs, path::Path, time::Duration};

use super::{Store, grant::Grant, lock, store::Shelf};
use crate::{
    error::Result,
    files,
    wait::clock::{self, DAY, Time},
};

const KEPT: Duration = DAY.saturating_mul(30);

fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

impl Store {
    fn holds(&self, id: &str) -> bool {
        !matches!(self.read(id), Ok(None))
    }

    pub fn needs_pruning(&self) -> bool {
        files::is_older(&self.path("pruned"), DAY)
            || (!self.path("pruned").exists() && self.path(Shelf::Ended.name()).exists())
    }

    pub fn prune(&self) -> Result<()> {
        files::put(&self.path("pruned"), b"")?;
        let is_past = |time: Time| clock::between(time, clock::now()) > KEPT;
        for id in self.ids(Shelf::Ended)? {
            // A record that can't be read is left for its owner to look at.
            if self.read_from(Shelf::Ended, &id).is_ok_and(|task| task.and_then(|task| task.ended).is_some_and(is_past))
            {
                files::remove(&self.record_path(Shelf::Ended, &id))?;
            }
        }
        for path in files::paths(&self.path("grants")) {
            let _lock = self.lock("grant", name(&path))?;
            if files::glance::<Grant>(&path).is_some_and(|grant| is_past(grant.until)) {
                files::remove(&path)?;
            }
        }
        for path in files::paths(&self.path("keys")) {
            let _lock = self.lock("key", name(&path))?;
            if !fs::read_link(&path).is_ok_and(|id| self.holds(name(&id))) {
                files::remove(&path)?;
            }
        }
        let old_in = |folder: &Path| files::paths(folder).filter(|path| files::is_older(path, DAY));
        let indexes = ["sessions", "outbox"].into_iter().flat_map(|index| files::paths(&self.path(index)));
        for folder in indexes.chain([self.path("leases")]) {
            old_in(&folder).filter(|path| !self.holds(name(path))).try_for_each(|path| files::remove(&path))?;
        }
        // Only an empty folder can be removed this way.
        old_in(&self.path("sessions")).for_each(|folder| drop(fs::remove_dir(folder)));
        let abandoned = old_in(&self.path("couriers")).filter(|path| !lock::is_held(&path.with_extension("lock")));
        old_in(&self.path("tmp")).chain(abandoned).try_for_each(|path| files::remove(&path))
    }
}
