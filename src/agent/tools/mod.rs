//! The tools that agents get, defined and validated once for every host.

pub mod approval;
pub mod arguments;
pub mod call;
pub mod caller;
pub mod definition;
mod follow_up;
mod list;
mod schedule;
pub mod search;
