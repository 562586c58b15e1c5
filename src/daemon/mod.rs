//! The processes that make tasks fire: the watcher, its runners, and the courier inside each host.

pub mod autostart;
pub mod courier;
pub mod delivery;
pub mod headroom;
pub mod keeper;
pub mod runner;
pub mod supervisor;
pub mod watcher;
pub mod workload;

/// Where a long-lived process tells of what it can't return as an error.
pub type Report = fn(&str);
