//! What all systems share.

use std::{
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
};

use nix::unistd::Pid;

/// A process that still runs. Zombies are left out: nothing may ever reap them in a container.
#[derive(Debug, Clone, Copy)]
pub struct Process {
    pub pid: Pid,
    pub parent: Pid,
    pub group: Pid,
    /// When it started, in the system's own ticks, where that is known.
    pub started: Option<u64>,
}

pub fn user() -> u32 {
    // SAFETY: getuid can't fail.
    unsafe { nix::libc::getuid() }
}

/// Where no call closes them all. Those that this program opens are the lowest that are free.
pub fn close_low_files() {
    for file in 0..4096 {
        // SAFETY: as the caller of `close_all_files` promises.
        unsafe { nix::libc::close(file) };
    }
}

/// Closes all but stdin, stdout and stderr. For the start of a process, before it has opened anything itself.
pub fn close_inherited_files() {
    let open: Vec<i32> = crate::sys::files::paths("/dev/fd".as_ref())
        .filter_map(|path| path.file_name()?.to_str()?.parse().ok())
        .collect();
    for file in open.into_iter().filter(|&file| file > 2) {
        // SAFETY: nothing in this process owns the descriptor.
        unsafe { nix::libc::close(file) };
    }
}

/// The `NAME=value` entries among texts that each end in a zero byte.
pub fn variables_in(block: &[u8]) -> Vec<(OsString, OsString)> {
    let split = |entry: &[u8]| {
        let at = entry.iter().position(|&byte| byte == b'=')?;
        Some((
            OsStr::from_bytes(&entry[..at]).into(),
            OsStr::from_bytes(&entry[at + 1..]).into(),
        ))
    };
    block.split(|&byte| byte == 0).filter_map(split).collect()
}
