//! The processes that make tasks fire: the watcher, its runners, the keepers of secrets, and each host's courier.

mod agenda;
pub mod autostart;
pub mod continuing;
pub mod courier;
mod deadline;
pub mod delivery;
mod exec;
mod headroom;
pub mod keeper;
mod lookout;
pub mod notify;
mod pool;
pub mod route;
pub mod runner;
mod supervisor;
pub mod watcher;
mod workload;
