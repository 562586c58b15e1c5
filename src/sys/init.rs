//! Process 1 of a container has duties of its own: the system sends it no signal that it has not asked for, and
//! gives it every orphan. So it does only that work, and leaves the command to a child.

use std::{thread::sleep, time::Duration};

use nix::{
    sys::signal::{SigHandler, SigSet, Signal, kill, signal},
    unistd::{ForkResult, Pid, fork},
};

use super::{group, platform, stopwatch::Stopwatch, wakeup::ENDING_SIGNALS};
use crate::error::{IoContext, Result};

/// How long those that are left have between TERM and the end of the container.
const LAST_WORDS: Duration = Duration::from_secs(3);

/// Undoes what a parent may have left behind, with which we would miss a signal or a child's end.
pub fn reset_signals() {
    // SAFETY: the default action runs none of our code.
    let _ = unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) };
    let _ = SigSet::empty().thread_set_mask();
}

/// Which process `serve` has returned in.
pub enum Role {
    /// It was not process 1.
    Ordinary,
    /// The child that is to run the command.
    Worker,
    /// Process 1, once that child has ended.
    Init { code: u8 },
}

/// No thread may have been started yet.
pub fn serve() -> Result<Role> {
    if Pid::this().as_raw() != 1 {
        return Ok(Role::Ordinary);
    }
    let awaited = SigSet::from_iter(ENDING_SIGNALS) | Signal::SIGCHLD;
    awaited.thread_block().doing("block signals")?;
    // SAFETY: there is one thread.
    let ForkResult::Parent { child } = unsafe { fork() }.doing("start a process")? else {
        return awaited
            .thread_unblock()
            .doing("unblock signals")
            .map(|()| Role::Worker);
    };
    platform::hide_arguments();
    loop {
        let caught = awaited.wait().doing("wait for a signal")?;
        if caught != Signal::SIGCHLD {
            let _ = kill(child, caught);
        } else if let Some(code) = group::reap(child) {
            return Ok(Role::Init { code: code as u8 });
        }
    }
}

/// The system kills them all when process 1 exits. This lets a running command clean up first.
pub fn end_the_rest() {
    let watch = Stopwatch::start();
    let everyone = Pid::from_raw(-1);
    let _ = kill(everyone, Signal::SIGTERM);
    while kill(everyone, None).is_ok() && watch.read() < LAST_WORDS {
        sleep(Duration::from_millis(10));
        group::reap(everyone);
    }
}
