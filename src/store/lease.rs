//! The long lock on a task: "someone is running this". Found free on a running task, it proves a crash.
//!
//! Its file names the holder's child, so that the next holder can stop an orphan before any retry.

use std::{
    io::{Read, Write},
    os::{
        fd::{AsRawFd, BorrowedFd},
        unix::process::CommandExt,
    },
    path::PathBuf,
    process::Command,
    thread,
    time::Duration,
};

use nix::{
    unistd,
    unistd::{Pid, getsid},
};

use super::layout::{Dir, Store};
use crate::{
    error::{Error, IoContext, Kind, Result},
    sys::{files, group, lock, lock::Lock, platform, stopwatch::Stopwatch},
    task::{Session, TaskId},
};

/// Longer than it takes to stop a process group that ignores TERM.
const STOP_TIME: Duration = Duration::from_secs(15);

pub struct Lease {
    lock: Lock,
    record: PathBuf,
    /// The last holder died while a child of its own ran. That child is gone now.
    pub follows_crash: bool,
}

impl Store {
    fn lease_path(&self, id: TaskId) -> PathBuf {
        self.path("leases").join(id.as_str())
    }

    fn session_lock_path(&self, session: &Session) -> PathBuf {
        self.path("locks").join(session.file_name())
    }

    pub fn is_leased(&self, id: TaskId) -> bool {
        lock::is_held(&self.lease_path(id))
    }

    /// `None` if someone else has it.
    pub fn lease(&self, id: TaskId) -> Result<Option<Lease>> {
        let Some(lock) = Lock::hold(self.lease_path(id))? else {
            return Ok(None);
        };
        // Not by its path: the last holder may just have removed the file.
        let mut left = Vec::new();
        (&lock.file).read_to_end(&mut left).at("read", &lock.path)?;
        let lease = Lease {
            lock,
            record: self.record_path(Dir::Pending, id),
            follows_crash: !left.is_empty(),
        };
        if orphan(&String::from_utf8_lossy(&left)).is_some_and(|orphan| !group::stop(orphan)) {
            return Err(Error::new(
                Kind::Orphan,
                format!("an earlier run of task {id} can't be stopped yet"),
            ));
        }
        lease.forget_child()?;
        Ok(Some(lease))
    }

    /// Returns once nothing of a cancelled task runs. Its runner stops it; if that has died, taking the lease does.
    pub fn await_stop(&self, id: TaskId) -> Result<()> {
        let watch = Stopwatch::start();
        while self.lease(id)?.is_none() {
            if watch.read() > STOP_TIME {
                let message =
                    format!("task {id} is cancelled, but what it was running has not stopped yet");
                return Err(Error::new(Kind::StillRunning, message));
            }
            thread::sleep(Duration::from_millis(10));
        }
        Ok(())
    }

    /// One session gets one wake at a time. `None` while it has another.
    pub fn lock_session(&self, session: &Session) -> Result<Option<Lock>> {
        Lock::hold(self.session_lock_path(session))
    }

    pub fn is_session_locked(&self, session: &Session) -> bool {
        lock::is_held(&self.session_lock_path(session))
    }
}

/// The group that a lease file names, if it still runs. Ids are reused, but not a group's and its session's together.
fn orphan(left: &str) -> Option<Pid> {
    let [space, session, group] = left.split_whitespace().collect::<Vec<_>>()[..] else {
        return None;
    };
    let session = Pid::from_raw(session.parse().ok()?);
    let group = Pid::from_raw(group.parse().ok()?);
    let is_ours = |process: &platform::Process| {
        process.group == group && getsid(Some(process.pid)) == Ok(session)
    };
    (space == platform::process_space() && platform::processes().iter().any(is_ours))
        .then_some(group)
}

impl Lease {
    /// The child signs the lease itself, before it runs anything and while it still shares the lock.
    /// So there is no instant at which the lease is free and a child is unknown.
    pub fn record_child(&self, command: &mut Command) -> Result<()> {
        self.forget_child()?;
        let session = getsid(None).doing("find this process's session")?;
        let head = format!("{} {session} ", platform::process_space());
        let file = self.lock.file.as_raw_fd();
        let sign = move || {
            let mut line = std::io::Cursor::new([0; 256]);
            writeln!(line, "{head}{}", std::process::id())?;
            // SAFETY: the lease outlives the spawn, and a forked child has the same descriptors.
            let file = unsafe { BorrowedFd::borrow_raw(file) };
            Ok(unistd::write(file, &line.get_ref()[..line.position() as usize]).map(drop)?)
        };
        // SAFETY: `sign` allocates nothing and takes no lock.
        unsafe { command.pre_exec(sign) };
        Ok(())
    }

    /// Whether a child has begun under it.
    pub fn is_signed(&self) -> bool {
        !self.lock.file.metadata().is_ok_and(|file| file.len() == 0)
    }

    /// What a finished child left behind, such as a server, is not ours to stop.
    pub fn forget_child(&self) -> Result<()> {
        if self.is_signed() {
            self.lock.file.set_len(0).at("write", &self.lock.path)
        } else {
            Ok(())
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // Only once the task has ended: until then everyone must lock the same file.
        if !self.record.exists() {
            let _ = files::remove(&self.lock.path);
        }
    }
}
