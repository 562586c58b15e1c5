//! macOS, and other Unix systems. `linux.rs` says what each call is for.

use std::{
    ffi::OsString,
    os::fd::{AsFd, OwnedFd},
    path::PathBuf,
    process::Command,
    ptr,
};

use nix::{libc, time::ClockId, unistd::Pid};

use super::common::{
    Process, {self},
};

pub const ELAPSED_CLOCK: ClockId = ClockId::CLOCK_MONOTONIC;

fn output(program: &str, args: &[&str]) -> Option<String> {
    Some(
        String::from_utf8_lossy(&Command::new(program).args(args).output().ok()?.stdout)
            .into_owned(),
    )
}

pub fn process(pid: Pid) -> Option<Process> {
    processes().into_iter().find(|process| process.pid == pid)
}

pub fn processes() -> Vec<Process> {
    let table = output(
        "/bin/ps",
        &[
            "-A", "-o", "pid=", "-o", "ppid=", "-o", "pgid=", "-o", "stat=",
        ],
    )
    .unwrap_or_default();
    let row = |line: &str| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let id = |index: usize| fields.get(index)?.parse().ok().map(Pid::from_raw);
        (!fields.get(3)?.starts_with('Z')).then_some(Process {
            pid: id(0)?,
            parent: id(1)?,
            group: id(2)?,
            started: None,
        })
    };
    table.lines().filter_map(row).collect()
}

pub fn command_line(pid: Pid) -> Option<String> {
    output(
        "/bin/ps",
        &["-ww", "-o", "command=", "-p", &pid.to_string()],
    )
}

/// The block also holds the arguments, which have no `=` in a process of ours.
pub fn environment(pid: Pid) -> Option<Vec<(OsString, OsString)>> {
    let mut question = [libc::CTL_KERN, libc::KERN_PROCARGS2, pid.as_raw()];
    let mut block = vec![0_u8; 2 * 1024 * 1024];
    let mut length = block.len();
    // SAFETY: the system writes at most `length` bytes to `block`.
    let status = unsafe {
        libc::sysctl(
            question.as_mut_ptr(),
            3,
            block.as_mut_ptr().cast(),
            &mut length,
            ptr::null_mut(),
            0,
        )
    };
    (status == 0).then(|| common::variables_in(&block[..length]))
}

pub fn program(pid: Pid) -> Option<PathBuf> {
    output("/bin/ps", &["-o", "comm=", "-p", &pid.to_string()]).map(|path| path.trim().into())
}

pub fn process_space() -> String {
    output("/usr/sbin/sysctl", &["-n", "kern.bootsessionuuid"])
        .unwrap_or_default()
        .split_whitespace()
        .collect()
}

pub fn own_image() -> Option<PathBuf> {
    None
}

pub fn hide_arguments() {}

pub fn adopt_orphans() {}

pub fn set_name(_name: &std::ffi::CStr) {}

pub fn signal_when_parent_dies(_signal: nix::sys::signal::Signal) {}

pub fn close_all_files() {
    common::close_low_files();
}

pub fn free_processes(limit: u64) -> u64 {
    let used = output(
        "/bin/ps",
        &["-x", "-U", &common::user().to_string(), "-o", "pid="],
    );
    used.map_or(0, |used| limit.saturating_sub(used.lines().count() as u64))
}

pub fn is_mount_point(path: &std::path::Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    let device = |path: &std::path::Path| path.metadata().ok().map(|file| file.dev());
    path.exists() && device(path) != device(crate::sys::files::parent(path))
}

pub fn process_handle(_: Pid) -> Option<OwnedFd> {
    None
}

pub fn lend(_from: impl AsFd, _to: impl AsFd, _bytes: usize) -> Option<usize> {
    None
}

pub fn set_pipe_size(_: impl AsFd, _bytes: usize) {}
