//! What every test stands on: a private world, a fake host, a scripted model, and drivers for the real hosts.

pub mod claude;
mod courier;
pub mod dsh;
pub mod fake_host;
pub mod in_process;
pub mod model;
pub mod plugin;
pub mod rig;
pub mod server;
pub mod terminal;
mod world;

use std::{
    path::{Path, PathBuf},
    thread::sleep,
    time::{Duration, Instant},
};

pub use world::{Background, Ran, World};

pub const DELAY: &str = env!("CARGO_BIN_EXE_delay");

/// How long a test waits for anything. It is there to end a failing test, not to time anything.
const PATIENCE: Duration = Duration::from_secs(75);

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Something that `scripts/setup` installs.
pub fn tool(path: &str) -> PathBuf {
    let path = repository().join("target/tools").join(path);
    assert!(
        path.exists(),
        "{} is missing: run scripts/setup",
        path.display()
    );
    path
}

pub trait Found {
    type Value;
    fn found(self) -> Option<Self::Value>;
}

impl Found for bool {
    type Value = ();
    fn found(self) -> Option<()> {
        self.then_some(())
    }
}

impl<T> Found for Option<T> {
    type Value = T;
    fn found(self) -> Option<T> {
        self
    }
}

/// Waits for a condition.
#[track_caller]
pub fn until<F: Found>(what: &str, look: impl FnMut() -> F) -> F::Value {
    until_within(PATIENCE, what, look)
}

#[track_caller]
pub fn until_within<F: Found>(
    limit: Duration,
    what: &str,
    mut look: impl FnMut() -> F,
) -> F::Value {
    let start = Instant::now();
    loop {
        if let Some(value) = look().found() {
            return value;
        }
        assert!(start.elapsed() < limit, "gave up waiting until {what}");
        sleep((start.elapsed() / 10).clamp(Duration::from_millis(2), Duration::from_millis(100)));
    }
}

#[track_caller]
pub fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

#[track_caller]
pub fn assert_lacks(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(!text.contains(part), "did not expect {part:?} in:\n{text}");
}

pub fn is_alive(pid: i32) -> bool {
    delay::sys::platform::process(nix::unistd::Pid::from_raw(pid)).is_some()
}

pub fn signal(pid: i32, signal: nix::sys::signal::Signal) {
    let _ = nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid), signal);
}

pub fn kill(pid: i32) {
    signal(pid, nix::sys::signal::SIGKILL);
    until("it is gone", || !is_alive(pid));
}

/// The details of a shown task's trace entries of one kind.
pub fn traced(task: &serde_json::Value, event: &str) -> Vec<String> {
    let entries = task["trace"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|entry| entry["event"] == event);
    entries
        .map(|entry| {
            entry["tool"]
                .as_str()
                .or(entry["detail"].as_str())
                .unwrap()
                .to_owned()
        })
        .collect()
}
