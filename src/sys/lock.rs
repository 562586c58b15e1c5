//! File locks. The system drops one when its holder dies, so none is ever stale.

use std::{
    fs,
    fs::{File, TryLockError},
    io,
    os::{fd::AsFd, unix::fs::MetadataExt},
    path::{Path, PathBuf},
    thread::sleep,
    time::Duration,
};

use super::{files, stopwatch::Stopwatch};
use crate::error::{Error, IoContext, Kind, Result};

const PATIENCE: Duration = Duration::from_secs(10);

pub struct Lock {
    pub file: File,
    pub path: PathBuf,
}

fn taken(result: Result<(), TryLockError>, path: &Path) -> Result<bool> {
    match result {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(cause)) => Err(cause).at("lock", path),
    }
}

impl Lock {
    /// A short lock, around one read-modify-write.
    pub fn wait(path: PathBuf) -> Result<Self> {
        let held = || {
            Error::new(
                Kind::Locked,
                format!(
                    "gave up after {PATIENCE:?}: another process holds the lock {}",
                    path.display()
                ),
            )
        };
        Self::wait_at_most(path.clone(), PATIENCE)?.ok_or_else(held)
    }

    pub fn wait_at_most(path: PathBuf, patience: Duration) -> Result<Option<Self>> {
        Self::take(path, |_, waited| waited > patience)
    }

    /// A long lock, which says "someone is at work here". `None` if someone else is.
    pub fn hold(path: PathBuf) -> Result<Option<Self>> {
        // Someone who only looks holds it shared, for an instant.
        Self::take(path, |path, waited| is_held(path) || waited > PATIENCE)
    }

    fn take(path: PathBuf, gives_up: impl Fn(&Path, Duration) -> bool) -> Result<Option<Self>> {
        let file = files::open(&path)?;
        let watch = Stopwatch::start();
        while !taken(file.try_lock(), &path)? {
            if gives_up(&path, watch.read()) {
                return Ok(None);
            }
            sleep((watch.read() / 8).clamp(Duration::from_micros(100), Duration::from_millis(10)));
        }
        Ok(Some(Self { file, path }))
    }

    /// The lock that whoever started this process gave it as its stdin.
    pub fn from_stdin(path: PathBuf) -> Result<Self> {
        let file = io::stdin()
            .as_fd()
            .try_clone_to_owned()
            .doing("take over the lock")?;
        Ok(Self {
            file: file.into(),
            path,
        })
    }

    /// A lock whose file was deleted or moved keeps nobody out.
    pub fn is_in_place(&self) -> bool {
        matches!((self.file.metadata(), fs::metadata(&self.path)), (Ok(ours), Ok(theirs)) if ours.ino() == theirs.ino())
    }
}

/// Works on a read-only store too.
pub fn is_held(path: &Path) -> bool {
    File::open(path)
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}
