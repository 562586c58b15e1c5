//! The `delay` command. Each layer imports only from those below it:
//! `cli`, `service`, `hosts`, `agent`, `task`, `wait`, and then `files`, `text` and `error`.
//!
//! The library exists for the binary and its tests. The command line is the stable interface.

pub mod agent;
pub mod cli;
pub mod error;
pub mod files;
pub mod hosts;
pub mod service;
pub mod task;
pub mod text;
pub mod wait;
