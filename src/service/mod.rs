//! The processes that make tasks fire: the watcher, its runners, and the courier inside each host.

pub mod carrier;
pub mod courier;
pub mod doctor;
mod headroom;
pub mod keeping;
pub mod launch;
mod pauses;
pub mod runner;
pub mod supervisor;
pub mod unit;
pub mod watcher;
mod workload;

/// Where a long-lived process tells of what it can't return as an error.
pub type Report = fn(&str);
