//! The processes that make tasks fire: the watcher, its runners, and the courier inside each host.

pub mod carrier;
pub mod courier;
pub mod headroom;
pub mod keeping;
pub mod launch;
pub mod runner;
pub mod supervisor;
pub mod watcher;
pub mod workload;

/// Where a long-lived process tells of what it can't return as an error.
pub type Report = fn(&str);
