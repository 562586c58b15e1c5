//! Keeps tasks' secrets in memory, and out of every file.

pub mod harmless;
pub mod keeper;
pub mod mask;
pub mod quoting;
pub mod seal;
