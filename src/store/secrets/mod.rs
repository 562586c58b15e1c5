//! Keeps tasks' secrets in memory, and out of every file.

pub mod capture;
mod fingerprints;
pub mod harmless;
pub mod mask;
mod parting;
pub mod placeholders;
pub mod vault;
