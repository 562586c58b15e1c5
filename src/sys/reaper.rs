//! A small process between `delay` and each child. It adopts the child's orphans, so that a stop reaches those that
//! left its group or session, and it stops them all if `delay` is killed. When the child ends by itself the reaper
//! just leaves, and what the child left running is free.

use std::{
    io,
    os::unix::process::CommandExt,
    process::{Child, Command},
};

use nix::{
    libc,
    sys::signal::{SigSet, SigmaskHow, Signal, kill},
    unistd::{ForkResult, Pid, fork, getppid, setpgid},
};

use super::{group, platform};
use crate::error::{Error, IoContext, Kind, Result};

/// Tells a reaper to stop its child. No script sends this signal for a purpose of its own.
const STOP: Signal = Signal::SIGVTALRM;

/// Has `command` run under a reaper. What is set up between fork and exec after this call applies to the child alone.
pub fn attach(command: &mut Command) {
    let parent = Pid::this();
    // SAFETY: the reaper takes no lock but the allocator's, which the C library resets in a fork.
    unsafe { command.pre_exec(move || split(parent)) };
}

/// Returns only in the child.
fn split(parent: Pid) -> io::Result<()> {
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    // In a group of its own, it outlives a kill of its parent's.
    setpgid(Pid::from_raw(0), Pid::from_raw(0))?;
    platform::adopt_orphans();
    platform::signal_when_parent_dies(STOP);
    if getppid() != parent {
        return Err(io::ErrorKind::BrokenPipe.into());
    }
    // SAFETY: a forked process has one thread.
    match unsafe { fork() }? {
        ForkResult::Child => Ok(mask.thread_set_mask()?),
        ForkResult::Parent { child } => {
            platform::close_all_files();
            // So that it outlives `killall delay` too.
            platform::set_name(c"reaper");
            let code = tend(child);
            // SAFETY: nothing of the parent's may be flushed or dropped here.
            unsafe { libc::_exit(code) }
        }
    }
}

/// Gives the child's exit code. If an order to stop can't be carried out, the reaper ends by a signal.
fn tend(child: Pid) -> i32 {
    let awaited = SigSet::from_iter([Signal::SIGCHLD, STOP]);
    loop {
        if awaited.wait() == Ok(STOP) {
            if !group::stop_with_orphans(child) {
                // Any exit code could be the child's own, from just before the order.
                let _ = kill(Pid::this(), Signal::SIGKILL);
            }
            return 0;
        }
        if let Some(code) = group::reap(child) {
            return code;
        }
    }
}

/// A running reaper, as its parent sees it.
pub struct Reaper(pub Child);

impl Reaper {
    /// The child's exit code, once it has ended.
    pub fn exit_code(&mut self) -> Result<Option<i32>> {
        let Some(status) = self.0.try_wait().doing("wait for a child")? else {
            return Ok(None);
        };
        let lost = || {
            Error::new(
                Kind::Lost,
                format!("the process that looked after the command was ended ({status})"),
            )
        };
        status.code().map(Some).ok_or_else(lost)
    }

    /// Stops the child with all that it started, unless it has ended by itself. Returns whether that worked.
    pub fn stop(&mut self) -> bool {
        if let Ok(None) = self.0.try_wait() {
            let pid = Pid::from_raw(self.0.id() as i32);
            let _ = kill(pid, STOP).and(kill(pid, Signal::SIGCONT));
        }
        self.0.wait().is_ok_and(|status| status.code().is_some())
    }
}
