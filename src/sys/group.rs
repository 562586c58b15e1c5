//! Stops a process group whole, with whatever its members started in other groups.

use std::{collections::BTreeSet, thread::sleep, time::Duration};

use nix::{
    errno::Errno,
    libc,
    sys::signal::{Signal, killpg},
    unistd::{Pid, getpgrp},
};

use super::{platform, platform::Process, stopwatch::Stopwatch};

/// How long a group has between TERM and KILL.
const TERM_TIME: Duration = Duration::from_secs(2);
/// A process stuck in the kernel can outlast KILL; don't wait for it for ever.
const KILL_TIME: Duration = Duration::from_secs(5);
/// A child that stores a task may start these. They work for the whole store, and are no part of that child.
const HELPERS: [&str; 3] = ["delay watch --auto", "delay keep", "delay run "];

fn is_helper(process: &Process) -> bool {
    let line = platform::command_line(process.pid).unwrap_or_default();
    HELPERS.iter().any(|helper| line.starts_with(helper))
}

/// Narrows `groups` to those that still run, and adds their descendants': `timeout` and shells make their own.
/// The children of `adopter` count as descendants.
fn survivors(groups: &BTreeSet<Pid>, adopter: Option<Pid>) -> BTreeSet<Pid> {
    let all = platform::processes();
    if all.is_empty() {
        // With no table of processes, all that can be asked is whether a group exists.
        return groups
            .iter()
            .copied()
            .filter(|&group| killpg(group, None) != Err(Errno::ESRCH))
            .collect();
    }
    let is_adopted = |process: &Process| Some(process.parent) == adopter && !is_helper(process);
    let (mut family, mut others): (Vec<_>, Vec<_>) = all
        .into_iter()
        .partition(|process| groups.contains(&process.group) || is_adopted(process));
    let mut next = 0;
    while let Some(&member) = family.get(next) {
        family.extend(others.extract_if(.., |process| process.parent == member.pid));
        next += 1;
    }
    family
        .iter()
        .map(|process| process.group)
        .filter(|&group| group != getpgrp() && group.as_raw() > 1)
        .collect()
}

/// Collects every child that has ended. If `child` is one, gives its exit code as a shell would.
pub fn reap(child: Pid) -> Option<i32> {
    let mut code = None;
    let mut status = 0;
    // SAFETY: waitpid writes only `status`. The wrapper in nix loses a child that a real-time signal ended.
    while let ended @ 1.. = unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) } {
        if ended == child.as_raw() {
            code = Some(if libc::WIFEXITED(status) {
                libc::WEXITSTATUS(status)
            } else {
                128 + libc::WTERMSIG(status)
            });
        }
    }
    code
}

/// TERM, then KILL. Returns whether everything is gone.
pub fn stop(group: Pid) -> bool {
    stop_while(group, |groups| survivors(groups, None))
}

/// The same, for a process whose only children are the group's leader and the orphans that it left.
pub fn stop_with_orphans(leader: Pid) -> bool {
    stop_while(leader, |groups| {
        reap(leader);
        survivors(groups, Some(Pid::this()))
    })
}

fn stop_while(group: Pid, survivors: impl Fn(&BTreeSet<Pid>) -> BTreeSet<Pid>) -> bool {
    let mut groups = BTreeSet::from([group]);
    for (signal, patience) in [(Signal::SIGTERM, TERM_TIME), (Signal::SIGKILL, KILL_TIME)] {
        let watch = Stopwatch::start();
        let mut told = BTreeSet::new();
        groups.append(&mut survivors(&groups));
        loop {
            for &group in groups.iter().filter(|&&group| told.insert(group)) {
                // A stopped process acts on TERM only once it goes on.
                let _ = killpg(group, signal).and(killpg(group, Signal::SIGCONT));
            }
            groups = survivors(&groups);
            if groups.is_empty() {
                // One that forked and ended while the table was read hides its child until the next reading.
                groups = survivors(&groups);
            }
            if groups.is_empty() {
                return true;
            }
            if watch.read() >= patience {
                break;
            }
            sleep((watch.read() / 4).clamp(Duration::from_millis(2), Duration::from_millis(100)));
        }
    }
    false
}
