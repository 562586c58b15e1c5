//! What the operating system provides: files, locks, child processes and wake-ups.

pub mod child;
pub mod dir_watch;
pub mod files;
pub mod group;
pub mod init;
pub mod lock;
pub mod platform;
pub mod process_limits;
pub mod reaper;
pub mod wakeup;
