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

/// Closes all but stdin, stdout and stderr. For the start of a process, before it has opened anything itself.
pub fn close_inherited_files() {
    let open: Vec<i32> =
        crate::files::paths("/dev/fd".as_ref()).filter_map(|path| path.file_name()?.to_str()?.parse().ok()).collect();
    for file in open.into_iter().filter(|&file| file > 2) {
        // SAFETY: nothing in this process owns the descriptor.
        unsafe { nix::libc::close(file) };
    }
}

/// The `NAME=value` entries among texts that each end in a zero byte.
fn variables_in(block: &[u8]) -> Vec<(OsString, OsString)> {
    let split = |entry: &[u8]| {
        let at = entry.iter().position(|&byte| byte == b'=')?;
        Some((OsStr::from_bytes(&entry[..at]).into(), OsStr::from_bytes(&entry[at + 1..]).into()))
    };
    block.split(|&byte| byte == 0).filter_map(split).collect()
}

#[cfg(target_os = "linux")]
mod imp {
    use std::{ffi::OsString, fs, path::PathBuf};

    use nix::{libc, time::ClockId};

    use super::{Pid, Process};

    /// A clock that nobody can set and that runs on during suspend.
    pub const ELAPSED_CLOCK: ClockId = ClockId::CLOCK_BOOTTIME;

    pub fn process(pid: Pid) -> Option<Process> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let id = |index: usize| fields.get(index)?.parse().ok().map(Pid::from_raw);
        let started = fields.get(19)?.parse().ok();
        (!matches!(fields[0], "Z" | "X")).then_some(Process { pid, parent: id(1)?, group: id(2)?, started })
    }

    pub fn processes() -> Vec<Process> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        entries.filter_map(|entry| process(Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))).collect()
    }

    pub fn command_line(pid: Pid) -> Option<String> {
        Some(String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/cmdline")).ok()?).replace('\0', " "))
    }

    /// The variables that a process of this user's was started with.
    pub fn environment(pid: Pid) -> Option<Vec<(OsString, OsString)>> {
        Some(super::variables_in(&fs::read(format!("/proc/{pid}/environ")).ok()?))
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
        unsafe { libc::madvise(start.cast_mut().cast(), (end.addr() - start.addr()) & !0xffff, libc::MADV_DONTNEED) };
    }

    /// Process ids mean nothing outside the boot and the namespace that this names.
    pub fn process_space() -> String {
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        format!("{}/{}", boot.trim(), fs::read_link("/proc/self/ns/pid").unwrap_or_default().display())
    }

    /// A way to run this very program after its file was deleted.
    pub fn own_image() -> Option<PathBuf> {
        Some("/proc/self/exe".into())
    }
}

#[cfg(not(target_os = "linux"))]
mod imp {
    use std::{ffi::OsString, path::PathBuf, process::Command, ptr};

    use nix::{libc, time::ClockId};

    use super::{Pid, Process};

    pub const ELAPSED_CLOCK: ClockId = ClockId::CLOCK_MONOTONIC;

    fn output(program: &str, args: &[&str]) -> Option<String> {
        Some(String::from_utf8_lossy(&Command::new(program).args(args).output().ok()?.stdout).into_owned())
    }

    pub fn process(pid: Pid) -> Option<Process> {
        processes().into_iter().find(|process| process.pid == pid)
    }

    pub fn processes() -> Vec<Process> {
        let table =
            output("/bin/ps", &["-A", "-o", "pid=", "-o", "ppid=", "-o", "pgid=", "-o", "stat="]).unwrap_or_default();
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
        output("/bin/ps", &["-ww", "-o", "command=", "-p", &pid.to_string()])
    }

    /// The block also holds the arguments, which have no `=` in a process of ours.
    pub fn environment(pid: Pid) -> Option<Vec<(OsString, OsString)>> {
        let mut question = [libc::CTL_KERN, libc::KERN_PROCARGS2, pid.as_raw()];
        let mut block = vec![0_u8; 2 * 1024 * 1024];
        let mut length = block.len();
        // SAFETY: the system writes at most `length` bytes to `block`.
        let status = unsafe {
            libc::sysctl(question.as_mut_ptr(), 3, block.as_mut_ptr().cast(), &mut length, ptr::null_mut(), 0)
        };
        (status == 0).then(|| super::variables_in(&block[..length]))
    }

    pub fn program(pid: Pid) -> Option<PathBuf> {
        output("/bin/ps", &["-o", "comm=", "-p", &pid.to_string()]).map(|path| path.trim().into())
    }

    pub fn release_code() {}

    pub fn process_space() -> String {
        output("/usr/sbin/sysctl", &["-n", "kern.bootsessionuuid"]).unwrap_or_default().split_whitespace().collect()
    }

    pub fn own_image() -> Option<PathBuf> {
        None
    }
}
