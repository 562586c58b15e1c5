//! The `delay` command. `docs/architecture.md` says what is in each folder.
//!
//! The library exists for the binary and its tests. The command line is the stable interface.

pub mod agent;
pub mod cli;
pub mod daemon;
pub mod error;
pub mod hosts;
pub mod pause;
pub mod setup;
pub mod store;
pub mod syntax;
pub mod sys;
pub mod task;
pub mod text;
pub mod time;
pub mod wait;
