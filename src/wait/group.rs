//! Stops a process group whole, with whatever its members started in other groups.

use std::{collections::BTreeSet, thread::sleep, time::Duration};

use nix::{
    sys::signal::{Signal, killpg},
    unistd::{Pid, getpgrp},
};

use super::{clock::Stopwatch, platform};

/// How long a group has between TERM and KILL.
const TERM_TIME: Duration = Duration::from_secs(2);
/// A process stuck in the kernel can outlast KILL; don't wait for it for ever.
const KILL_TIME: Duration = Duration::from_secs(5);

/// Narrows `groups` to those that still run, and adds their descendants': `timeout` and shells make their own.
fn survivors(groups: &BTreeSet<Pid>) -> BTreeSet<Pid> {
    let (mut family, mut others): (Vec<_>, Vec<_>) =
        platform::processes().into_iter().partition(|process| groups.contains(&process.group));
    let mut next = 0;
    while let Some(&member) = family.get(next) {
        family.extend(others.extract_if(.., |process| process.parent == member.pid));
        next += 1;
    }
    family.iter().map(|process| process.group).filter(|&group| group != getpgrp() && group.as_raw() > 1).collect()
}

/// TERM, then KILL. Returns whether everything is gone.
pub fn stop(group: Pid) -> bool {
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
