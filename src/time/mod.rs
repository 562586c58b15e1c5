//! The clock, and durations and instants as people write them.

pub mod clock;
pub mod duration;
pub mod instant;
pub mod notice;
mod zone;
