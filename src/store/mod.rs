//! The folder of tasks.

pub mod adding;
pub mod helpers;
pub mod index;
pub mod lease;
pub mod prune;
pub mod records;
pub mod secrets;

pub use records::Store;
