//! The checks of a poll that found what the last one did. They are noted beside the record, in place and with no sync.
//!
//! A power cut can lose a minute of them, which only makes the next check come sooner.

use std::{
    fs,
    fs::File,
    hash::{DefaultHasher, Hash, Hasher},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::PathBuf,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::layout::{Dir, Store};
use crate::{
    error::{IoContext, Result},
    sys::files,
    task::{Task, TaskId, record::Record},
    text,
    time::clock::{MINUTE, Time},
    wait::schedule::Progress,
};

#[derive(Serialize, Deserialize)]
struct Tally<T> {
    /// Of the record that it adds to. Beside any other it means nothing.
    record: u64,
    due: Time,
    progress: Progress,
    trace: T,
}

fn digest(record: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    record.hash(&mut hasher);
    hasher.finish()
}

fn may_have_tally<T, E>(task: &Record<T, E>) -> bool {
    task.is_waiting() && task.progress.checks > 0
}

fn is_same_answer(before: &Task, after: &Task) -> bool {
    // Every write of a record comes here, and few get as far as this copy.
    let rest = || Task {
        due: before.due,
        progress: before.progress.clone(),
        trace: before.trace.clone(),
        ..after.clone()
    };
    may_have_tally(before)
        && after.progress.checks > before.progress.checks
        && after.trace.entries().len() == before.trace.entries().len()
        && rest() == *before
}

impl Store {
    fn tally_path(&self, id: TaskId) -> PathBuf {
        self.path("tallies").join(id.as_str())
    }

    /// Notes `after`, if the record need not be written for it. Returns whether it has.
    pub(super) fn tally(&self, before: &Task, after: &Task) -> Result<bool> {
        let record = self.record_path(Dir::Pending, after.id);
        if !is_same_answer(before, after) || files::is_older(&record, MINUTE) {
            return Ok(false);
        }
        let record = digest(&fs::read(&record).at("read", &record)?);
        let tally = Tally {
            record,
            due: after.due,
            progress: after.progress.clone(),
            trace: &after.trace,
        };
        let path = self.tally_path(after.id);
        let open = || {
            File::options()
                .write(true)
                .create(true)
                .truncate(false)
                .mode(0o600)
                .open(&path)
        };
        let file = files::in_folder(files::parent(&path), open).at("write", &path)?;
        file.write_all_at(text::json(&tally).as_bytes(), 0)
            .at("write", &path)?;
        Ok(true)
    }

    /// Adds its tally to a task that was read from `record`. One that is half-written is left out.
    pub(super) fn add_tally<T: DeserializeOwned, E>(&self, task: &mut Record<T, E>, record: &[u8]) {
        if !may_have_tally(task) {
            return;
        }
        let Ok(bytes) = fs::read(self.tally_path(task.id)) else {
            return;
        };
        // What follows the first value is left over from a longer one.
        if let Some(Ok(tally)) = serde_json::Deserializer::from_slice(&bytes)
            .into_iter::<Tally<T>>()
            .next()
            && tally.record == digest(record)
        {
            task.due = tally.due;
            task.progress = tally.progress;
            task.trace = tally.trace;
        }
    }

    pub(super) fn drop_tally(&self, before: &Task) {
        if may_have_tally(before) {
            let _ = files::remove(&self.tally_path(before.id));
        }
    }
}
