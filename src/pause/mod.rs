//! Holds a running agent without losing its place.

pub mod commands;
pub mod driver;
pub mod hold;
pub mod machine;
