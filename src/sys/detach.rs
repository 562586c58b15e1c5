//! Cuts a child loose from this process's terminal, or from this process altogether.

use std::{os::unix::process::CommandExt, process::Command};

use nix::unistd::{ForkResult, fork, setsid};

/// Has the child start a session of its own, with no terminal.
pub fn from_terminal(command: &mut Command) {
    // SAFETY: setsid is safe to call between fork and exec.
    unsafe { command.pre_exec(|| Ok(setsid().map(drop)?)) };
}

/// Has the program run as no descendant of ours: a host that ends its own child ends all under it.
/// What is started and waited for is only a go-between, which exits at once.
pub fn from_parent(command: &mut Command) {
    // SAFETY: the forked child has one thread, and fork and _exit are safe to call there.
    unsafe {
        command.pre_exec(|| match fork()? {
            ForkResult::Parent { .. } => nix::libc::_exit(0),
            ForkResult::Child => Ok(()),
        })
    };
    from_terminal(command);
}
