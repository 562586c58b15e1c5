//! The command line: flags in, text and exit codes out. No other layer prints or exits.

mod add;
mod cancel;
mod commands;
mod continuing;
mod dispatch;
mod doctor;
mod exit;
mod fire;
mod foreground;
mod generate;
mod grant;
mod grant_flags;
mod heartbeat;
mod install;
mod list;
mod open;
mod out;
mod parse;
mod pause;
mod plan;
mod progress;
mod result;
mod retry;
mod show;
mod slash;
mod summary;
mod task_flags;
mod then;
mod wait;
mod wait_flags;
mod watch;

pub use dispatch::main;
