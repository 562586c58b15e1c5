//! Installing, uninstalling, and checking an installation.

pub mod change;
pub mod doctor;
pub mod install;
pub mod plan;
mod service;
