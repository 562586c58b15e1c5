//! What the operating system provides: files, locks, child processes and wake-ups.

pub mod allowance;
pub mod bell;
pub mod child;
pub mod feed;
pub mod files;
pub mod group;
pub mod init;
pub mod lock;
pub mod platform;
pub mod shepherd;
