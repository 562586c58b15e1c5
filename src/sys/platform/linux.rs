//! Linux, where /proc tells most of it.

use std::{
    ffi::OsString,
    fs,
    os::fd::{AsFd, FromRawFd, OwnedFd},
    path::{Path, PathBuf},
};

use nix::{
    fcntl::{FcntlArg, SpliceFFlags, fcntl, tee},
    libc,
    sys::{prctl, signal::Signal},
    time::ClockId,
    unistd::Pid,
};

use super::common::{
    Process, {self},
};

/// A clock that nobody can set and that runs on during suspend.
pub const ELAPSED_CLOCK: ClockId = ClockId::CLOCK_BOOTTIME;

/// The fields of a process's `stat` that follow its name.
fn stat(process: impl std::fmt::Display) -> Option<Vec<String>> {
    let stat = fs::read(format!("/proc/{process}/stat")).ok()?;
    Some(
        String::from_utf8_lossy(&stat)
            .rsplit_once(") ")?
            .1
            .split(' ')
            .map(String::from)
            .collect(),
    )
}

pub fn process(pid: Pid) -> Option<Process> {
    let fields = stat(pid)?;
    let id = |index: usize| fields.get(index)?.parse().ok().map(Pid::from_raw);
    let started = fields.get(19)?.parse().ok();
    (!matches!(&*fields[0], "Z" | "X")).then_some(Process {
        pid,
        parent: id(1)?,
        group: id(2)?,
        started,
    })
}

pub fn processes() -> Vec<Process> {
    // A /proc that was mounted for another namespace numbers processes otherwise.
    if !fs::read_link("/proc/self").is_ok_and(|own| own == Path::new(&Pid::this().to_string())) {
        return Vec::new();
    }
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter_map(|entry| process(Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)))
        .collect()
}

pub fn command_line(pid: Pid) -> Option<String> {
    Some(
        String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/cmdline")).ok()?).replace('\0', " "),
    )
}

/// The variables that a process of this user's was started with.
pub fn environment(pid: Pid) -> Option<Vec<(OsString, OsString)>> {
    Some(common::variables_in(
        &fs::read(format!("/proc/{pid}/environ")).ok()?,
    ))
}

pub fn program(pid: Pid) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/exe")).ok()
}

/// Process ids mean nothing outside the boot and the namespace that this names.
pub fn process_space() -> String {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    format!(
        "{}/{}",
        boot.trim(),
        fs::read_link("/proc/self/ns/pid")
            .unwrap_or_default()
            .display()
    )
}

/// A way to run this very program after its file was deleted.
pub fn own_image() -> Option<PathBuf> {
    Some("/proc/self/exe".into())
}

/// Leaves only the program's name in this process's command line, as `ps` and `pgrep` see it.
/// The arguments can't be read afterwards.
pub fn hide_arguments() {
    const NAME: &[u8] = b"delay";
    let Some(fields) = stat("self") else { return };
    let address = |index: usize| {
        fields
            .get(index)?
            .parse::<usize>()
            .ok()
            .filter(|&address| address != 0)
    };
    let (Some(start), Some(end)) = (address(45), address(46)) else {
        return;
    };
    if end > start + NAME.len() {
        // SAFETY: the kernel put the arguments there, on the stack, and nothing holds a reference to them.
        let line = unsafe { std::slice::from_raw_parts_mut(start as *mut u8, end - start) };
        line.fill(0);
        line[..NAME.len()].copy_from_slice(NAME);
    }
}

/// From now on, a descendant whose parent ends becomes this process's child.
pub fn adopt_orphans() {
    let _ = prctl::set_child_subreaper(true);
}

pub fn set_name(name: &std::ffi::CStr) {
    let _ = prctl::set_name(name);
}

pub fn signal_when_parent_dies(signal: Signal) {
    let _ = prctl::set_pdeathsig(signal);
}

/// For a forked process that will never use, or drop, what it inherited.
pub fn close_all_files() {
    // SAFETY: as the caller promises.
    if unsafe { libc::syscall(libc::SYS_close_range, 0, u32::MAX, 0) } != 0 {
        common::close_low_files();
    }
}

/// How many more processes may start, under this limit for their user and under this process's control groups.
pub fn free_processes(limit: u64) -> u64 {
    free_for_user(limit)
        .into_iter()
        .chain(free_in_control_groups())
        .min()
        .unwrap_or(u64::MAX)
}

/// Threads count against the limit, and root has none.
fn free_for_user(limit: u64) -> Option<u64> {
    const PLENTY: u64 = 4096;
    let user = Some(common::user()).filter(|&user| user != 0)?;
    let load = fs::read_to_string("/proc/loadavg").ok()?;
    let everyones: u64 = load.split(['/', ' ']).nth(4)?.parse().ok()?;
    if limit > everyones + PLENTY {
        return Some(limit - everyones);
    }
    let threads = |folder: PathBuf| {
        let status = fs::read_to_string(folder.join("status"))
            .ok()
            .filter(|_| !folder.is_symlink())?;
        let number = |name: &str| {
            status
                .split_once(name)?
                .1
                .split_whitespace()
                .next()?
                .parse::<u64>()
                .ok()
        };
        number("\nThreads:").filter(|_| number("\nUid:") == Some(user.into()))
    };
    Some(
        limit.saturating_sub(
            crate::sys::files::paths("/proc".as_ref())
                .filter_map(threads)
                .sum(),
        ),
    )
}

fn free_in_control_groups() -> Option<u64> {
    let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
    let folder = |line: &str| match line.split_once(':')?.1.split_once(':')? {
        (kind @ ("" | "pids"), group) => {
            Some(PathBuf::from(format!("/sys/fs/cgroup/{kind}{group}")))
        }
        _ => None,
    };
    let free = |folder: &Path| {
        let number = |name: &str| {
            fs::read_to_string(folder.join(name))
                .ok()?
                .trim()
                .parse::<u64>()
                .ok()
        };
        Some(number("pids.max")?.saturating_sub(number("pids.current")?))
    };
    groups
        .lines()
        .filter_map(folder)
        .filter_map(|folder| folder.ancestors().filter_map(free).min())
        .min()
}

/// Whether something is mounted on `path`, which has no links in it. Such a file can't be replaced or removed.
pub fn is_mount_point(path: &Path) -> bool {
    let escaped = |sign: char| {
        if " \t\n\\".contains(sign) {
            format!("\\{:03o}", sign as u8)
        } else {
            sign.into()
        }
    };
    let path: String = path.to_string_lossy().chars().map(escaped).collect();
    let mounts = fs::read("/proc/self/mountinfo").unwrap_or_default();
    String::from_utf8_lossy(&mounts)
        .lines()
        .any(|mount| mount.split(' ').nth(4) == Some(&path))
}

/// A file that becomes readable when the process ends.
pub fn process_handle(pid: Pid) -> Option<OwnedFd> {
    // SAFETY: the call takes two numbers, and gives a new descriptor that nothing else owns.
    unsafe {
        let handle = libc::syscall(libc::SYS_pidfd_open, pid.as_raw(), 0);
        (handle >= 0).then(|| OwnedFd::from_raw_fd(handle as i32))
    }
}

/// Copies up to `bytes` from one pipe into another, and leaves them in the first too.
pub fn lend(from: impl AsFd, to: impl AsFd, bytes: usize) -> Option<usize> {
    tee(from, to, bytes, SpliceFFlags::SPLICE_F_NONBLOCK).ok()
}

/// A pipe of one page is writable only while it is empty.
pub fn set_pipe_size(pipe: impl AsFd, bytes: usize) {
    let _ = fcntl(pipe, FcntlArg::F_SETPIPE_SZ(bytes as i32));
}
