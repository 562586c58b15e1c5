//! The folder of tasks: one JSON file each, changed only under a lock and replaced whole.
//!
//! `layout` has the `Store`, and each other file gives it the methods for one job.

pub mod adding;
mod approvals;
mod chains;
mod grants;
mod helpers;
mod index;
pub mod layout;
pub mod lease;
mod migration;
mod news;
mod prune;
mod reading;
pub mod secrets;
pub mod stalls;
mod tally;
mod writing;

pub use layout::{Dir, Store};
