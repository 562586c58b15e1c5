//! Signs that a file has changed or a process has ended, for any number of waiters. Each ends a `wakeup` sleep.
//!
//! Not every change gives a sign, as on a network mount, so a waiter also looks now and then.

use std::{
    collections::{HashMap, HashSet},
    hash::Hash,
    os::fd::{AsFd, OwnedFd},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use nix::{
    poll::{PollFd, PollFlags, PollTimeout, poll},
    unistd::Pid,
};
use notify::{Config, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

use super::{platform, process_limits, wakeup};

struct Interests<K> {
    /// Who cares about each watched folder, and about each name in one.
    by_path: HashMap<PathBuf, HashSet<K>>,
    stirred: HashSet<K>,
}

/// The name in an existing folder at which a change would show first.
#[derive(PartialEq)]
struct Door {
    folder: PathBuf,
    name: PathBuf,
}

pub struct Signs<K> {
    interests: Arc<Mutex<Interests<K>>>,
    watcher: Option<RecommendedWatcher>,
    doors: HashMap<K, Vec<Door>>,
    processes: HashMap<Pid, (OwnedFd, HashSet<K>)>,
}

fn door_to(path: &Path) -> Option<Door> {
    path.ancestors().find_map(|entry| {
        let folder = entry
            .parent()?
            .canonicalize()
            .ok()
            .filter(|folder| folder.is_dir())?;
        Some(Door {
            name: folder.join(entry.file_name()?),
            folder,
        })
    })
}

fn doors_to(paths: &[&Path]) -> Vec<Door> {
    let targets = paths
        .iter()
        .filter_map(|path| Some(path.parent()?.join(path.read_link().ok()?)));
    paths
        .iter()
        .map(PathBuf::from)
        .chain(targets)
        .filter_map(|path| door_to(&path))
        .collect()
}

impl<K: Copy + Eq + Hash + Send + 'static> Default for Signs<K> {
    fn default() -> Self {
        let interests = Interests {
            by_path: HashMap::new(),
            stirred: HashSet::new(),
        };
        Self {
            interests: Arc::new(Mutex::new(interests)),
            watcher: None,
            doors: HashMap::new(),
            processes: HashMap::new(),
        }
    }
}

impl<K: Copy + Eq + Hash + Send + 'static> Signs<K> {
    fn watcher(&mut self) -> Option<&mut RecommendedWatcher> {
        if self.watcher.is_none() {
            let interests = Arc::clone(&self.interests);
            let report = move |event: notify::Result<notify::Event>| {
                let Interests { by_path, stirred } =
                    &mut *interests.lock().expect("no holder panics");
                let before = stirred.len();
                match event {
                    Ok(event) if !event.need_rescan() => stirred.extend(
                        event
                            .paths
                            .iter()
                            .filter_map(|path| by_path.get(path))
                            .flatten(),
                    ),
                    _ => stirred.extend(by_path.values().flatten()),
                }
                if stirred.len() > before {
                    wakeup::send();
                }
            };
            self.watcher = RecommendedWatcher::new(
                report,
                Config::default().with_event_kinds(EventKindMask::CORE),
            )
            .ok();
        }
        self.watcher.as_mut()
    }

    /// Call this before each look that follows a sign: the file's folder may have come or gone.
    pub fn watch_files(&mut self, waiter: K, paths: &[&Path]) {
        let mut doors = doors_to(paths);
        loop {
            self.move_to(waiter, doors);
            // A deeper folder may have been made before the watch began.
            doors = doors_to(paths);
            if self.doors[&waiter] == doors {
                return;
            }
        }
    }

    fn move_to(&mut self, waiter: K, doors: Vec<Door>) {
        let mut unwanted = Vec::new();
        let mut interests = self.interests.lock().expect("no holder panics");
        for door in self
            .doors
            .remove(&waiter)
            .into_iter()
            .flatten()
            .filter(|door| !doors.contains(door))
        {
            for path in [door.name, door.folder] {
                let is_last = interests
                    .by_path
                    .get_mut(&path)
                    .is_some_and(|waiters| waiters.remove(&waiter) && waiters.is_empty());
                if is_last {
                    interests.by_path.remove(&path);
                    unwanted.push(path);
                }
            }
        }
        for path in doors.iter().flat_map(|door| [&door.name, &door.folder]) {
            interests
                .by_path
                .entry(path.clone())
                .or_default()
                .insert(waiter);
        }
        // The watcher's own thread takes that lock, and each of these calls waits for that thread.
        drop(interests);
        if let Some(watcher) = &mut self.watcher {
            for path in unwanted {
                let _ = watcher.unwatch(&path);
            }
        }
        for door in &doors {
            let _ = self
                .watcher()
                .map(|watcher| watcher.watch(&door.folder, RecursiveMode::NonRecursive));
        }
        self.doors.insert(waiter, doors);
    }

    /// Its end gives one sign.
    pub fn watch_process(&mut self, waiter: K, pid: Pid) {
        if let Some((_, waiters)) = self.processes.get_mut(&pid) {
            waiters.insert(waiter);
        } else if process_limits::can_spare_files(self.processes.len())
            && let Some(handle) = platform::process_handle(pid)
        {
            self.processes
                .insert(pid, (handle, HashSet::from([waiter])));
        }
    }

    pub fn forget(&mut self, waiter: K) {
        self.move_to(waiter, Vec::new());
        self.doors.remove(&waiter);
        self.processes.retain(|_, (_, waiters)| {
            waiters.remove(&waiter);
            !waiters.is_empty()
        });
    }

    /// What a sleep must listen to.
    pub fn readiness(&self) -> Vec<PollFd<'_>> {
        self.processes
            .values()
            .map(|(handle, _)| PollFd::new(handle.as_fd(), PollFlags::POLLIN))
            .collect()
    }

    /// The waiters that have had a sign since the last call.
    pub fn take(&mut self) -> HashSet<K> {
        let mut stirred =
            std::mem::take(&mut self.interests.lock().expect("no holder panics").stirred);
        if !self.processes.is_empty() && poll(&mut self.readiness(), PollTimeout::ZERO) != Ok(0) {
            stirred.extend(
                self.processes
                    .extract_if(|_, (handle, _)| wakeup::is_ready(handle, PollFlags::POLLIN))
                    .flat_map(|(_, (_, waiters))| waiters),
            );
        }
        stirred
    }
}
