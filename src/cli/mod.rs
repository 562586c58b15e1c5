//! The command line: flags in, text and exit codes out. No other layer prints or exits.

mod add;
mod cancel;
mod commands;
mod dispatch;
mod doctor;
mod exit;
mod fire;
mod foreground;
mod generate;
mod grant;
mod heartbeat;
mod install;
mod list;
mod out;
mod parse;
mod pause;
mod plan;
mod progress;
mod result;
mod show;
mod slash;
mod summary;
mod task_flags;
mod wait;
mod wait_flags;
mod watch;

pub use dispatch::main;
