//! Installing, uninstalling, and checking an installation.

pub mod change;
pub mod changes;
pub mod doctor;
pub mod service;
