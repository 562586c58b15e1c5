//! Holds a running agent without losing its place.

pub mod commands;
pub mod hold;
pub mod machine;
pub mod tending;
