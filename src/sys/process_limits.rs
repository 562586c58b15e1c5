//! What a process is allowed by the system and hands down to its children: its niceness and its resource limits.

use std::{collections::BTreeMap, os::unix::process::CommandExt, process::Command};

use nix::{
    libc,
    libc::{RLIM_INFINITY, rlim_t},
    sys::{
        resource::{Resource, getrlimit, setrlimit},
        signal::{SigHandler, SigSet, Signal, signal},
    },
};
use serde::{Deserialize, Serialize};

const RESOURCES: &[(&str, Resource)] = &[
    ("as", Resource::RLIMIT_AS),
    ("core", Resource::RLIMIT_CORE),
    ("cpu", Resource::RLIMIT_CPU),
    ("data", Resource::RLIMIT_DATA),
    ("fsize", Resource::RLIMIT_FSIZE),
    #[cfg(target_os = "linux")]
    ("memlock", Resource::RLIMIT_MEMLOCK),
    ("nofile", Resource::RLIMIT_NOFILE),
    #[cfg(target_os = "linux")]
    ("nproc", Resource::RLIMIT_NPROC),
    ("stack", Resource::RLIMIT_STACK),
];
/// A process of ours that serves many tasks must not be stopped by what one shell has set for these.
const LIFTED: [Resource; 4] = [
    Resource::RLIMIT_AS,
    Resource::RLIMIT_CPU,
    Resource::RLIMIT_DATA,
    Resource::RLIMIT_FSIZE,
];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ProcessLimits {
    nice: i32,
    /// The soft and the hard limit of each resource that has one.
    limits: BTreeMap<String, (Option<rlim_t>, Option<rlim_t>)>,
}

impl ProcessLimits {
    pub fn current() -> Self {
        let finite = |limit| (limit != RLIM_INFINITY).then_some(limit);
        let mut limits = BTreeMap::new();
        for &(name, resource) in RESOURCES {
            if let Ok((soft, hard)) = getrlimit(resource)
                && soft != RLIM_INFINITY
            {
                limits.insert(name.into(), (finite(soft), finite(hard)));
            }
        }
        // SAFETY: it only reads, and can't fail for this process.
        Self {
            nice: unsafe { libc::getpriority(libc::PRIO_PROCESS, 0) },
            limits,
        }
    }

    fn limit(&self, name: &str) -> (rlim_t, rlim_t) {
        let (soft, hard) = self.limits.get(name).copied().unwrap_or((None, None));
        (soft.unwrap_or(RLIM_INFINITY), hard.unwrap_or(RLIM_INFINITY))
    }

    /// How many processes its user may have.
    pub fn processes(&self) -> rlim_t {
        self.limit("nproc").0
    }

    /// Whether a process with these limits can give its child `other`. It can only ever give less than it has.
    pub fn covers(&self, other: &Self) -> bool {
        self.nice <= other.nice
            && RESOURCES
                .iter()
                .all(|(name, _)| self.limit(name).1 >= other.limit(name).1)
    }

    /// Gives `command` these limits, or as much of them as this process has.
    pub fn apply(&self, command: &mut Command) {
        let limits: Vec<_> = RESOURCES
            .iter()
            .map(|&(name, resource)| (resource, self.limit(name)))
            .collect();
        let nice = self.nice;
        let set = move || {
            for &(resource, (soft, hard)) in &limits {
                if setrlimit(resource, soft, hard).is_err() {
                    let (_, most) = getrlimit(resource)?;
                    let _ = setrlimit(resource, soft.min(most), hard.min(most));
                }
            }
            // SAFETY: a plain system call.
            unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, nice) };
            Ok(())
        };
        // SAFETY: `set` allocates nothing and takes no lock.
        unsafe { command.pre_exec(set) };
    }
}

/// Starts `command` with no signal ignored or blocked, and with no soft limit on time or size, whatever this process has.
pub fn reset(command: &mut Command) {
    let reset = || {
        for number in Signal::iterator() {
            // SAFETY: the default action runs no code of ours. It fails only for signals that can't be ignored.
            let _ = unsafe { signal(number, SigHandler::SigDfl) };
        }
        for resource in LIFTED {
            let (_, hard) = getrlimit(resource)?;
            let _ = setrlimit(resource, hard, hard);
        }
        Ok(SigSet::empty().thread_set_mask()?)
    };
    // SAFETY: `reset` allocates nothing and takes no lock.
    unsafe { command.pre_exec(reset) };
}

/// Whether this process, which holds `held` files for long, can hold one more and still have as many for its work.
/// It takes more from the system if it must.
pub fn can_spare_files(held: usize) -> bool {
    let needed = 2 * (held as u64 + 32);
    getrlimit(Resource::RLIMIT_NOFILE).is_ok_and(|(soft, hard)| {
        needed <= soft
            || (needed <= hard
                && setrlimit(Resource::RLIMIT_NOFILE, (2 * needed).min(hard), hard).is_ok())
    })
}
