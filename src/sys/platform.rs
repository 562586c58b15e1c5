//! The calls that differ between Linux and other Unix systems, each with its portable twin.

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

pub use imp::*;

fn user() -> u32 {
    // SAFETY: getuid can't fail.
    unsafe { nix::libc::getuid() }
}

/// Where no call closes them all. Those that this program opens are the lowest that are free.
fn close_low_files() {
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
fn variables_in(block: &[u8]) -> Vec<(OsString, OsString)> {
    let split = |entry: &[u8]| {
        let at = entry.iter().position(|&byte| byte == b'=')?;
        Some((
            OsStr::from_bytes(&entry[..at]).into(),
            OsStr::from_bytes(&entry[at + 1..]).into(),
        ))
    };
    block.split(|&byte| byte == 0).filter_map(split).collect()
}

#[cfg(target_os = "linux")]
mod imp {
    use std::{
        ffi::OsString,
        fs,
        path::{Path, PathBuf},
    };

    use nix::{
        libc,
        sys::{prctl, signal::Signal},
        time::ClockId,
    };

    use super::{Pid, Process};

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
        if !fs::read_link("/proc/self").is_ok_and(|own| own == Path::new(&Pid::this().to_string()))
        {
            return Vec::new();
        }
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        entries
            .filter_map(|entry| process(Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)))
            .collect()
    }

    pub fn command_line(pid: Pid) -> Option<String> {
        Some(
            String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/cmdline")).ok()?)
                .replace('\0', " "),
        )
    }

    /// The variables that a process of this user's was started with.
    pub fn environment(pid: Pid) -> Option<Vec<(OsString, OsString)>> {
        Some(super::variables_in(
            &fs::read(format!("/proc/{pid}/environ")).ok()?,
        ))
    }

    pub fn program(pid: Pid) -> Option<PathBuf> {
        fs::read_link(format!("/proc/{pid}/exe")).ok()
    }

    /// Lets go of this program's own code and constants, most of which only start-up needed. What is needed again is
    /// mapped again from the page cache.
    pub fn release_code() {
        unsafe extern "C" {
            static __executable_start: u8;
            static etext: u8;
        }
        let (start, end) = (&raw const __executable_start, &raw const etext);
        // SAFETY: the linker's two symbols enclose read-only pages of the program's file, so no content is lost.
        // Rounding down keeps clear of the page that follows, at any page size.
        unsafe {
            libc::madvise(
                start.cast_mut().cast(),
                (end.addr() - start.addr()) & !0xffff,
                libc::MADV_DONTNEED,
            )
        };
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
            super::close_low_files();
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
        let user = Some(super::user()).filter(|&user| user != 0)?;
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
}

#[cfg(not(target_os = "linux"))]
mod imp {
    use std::{ffi::OsString, path::PathBuf, process::Command, ptr};

    use nix::{libc, time::ClockId};

    use super::{Pid, Process};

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
        (status == 0).then(|| super::variables_in(&block[..length]))
    }

    pub fn program(pid: Pid) -> Option<PathBuf> {
        output("/bin/ps", &["-o", "comm=", "-p", &pid.to_string()]).map(|path| path.trim().into())
    }

    pub fn release_code() {}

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
        super::close_low_files();
    }

    pub fn free_processes(limit: u64) -> u64 {
        let used = output(
            "/bin/ps",
            &["-x", "-U", &super::user().to_string(), "-o", "pid="],
        );
        used.map_or(0, |used| limit.saturating_sub(used.lines().count() as u64))
    }

    pub fn is_mount_point(path: &std::path::Path) -> bool {
        use std::os::unix::fs::MetadataExt;
        let device = |path: &std::path::Path| path.metadata().ok().map(|file| file.dev());
        path.exists() && device(path) != device(crate::sys::files::parent(path))
    }
}
