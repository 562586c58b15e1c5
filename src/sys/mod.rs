//! What the operating system provides: files, locks, child processes and wake-ups.

pub mod child;
pub mod desktop;
pub mod detach;
pub mod dir_watch;
pub mod executable;
pub mod files;
pub mod group;
pub mod init;
pub mod lock;
mod pipes;
pub mod platform;
pub mod process_limits;
pub mod reaper;
pub mod relay;
mod replay;
pub mod signs;
pub mod stopwatch;
pub mod wakeup;
