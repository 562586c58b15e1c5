//! The tools that agents get, defined and validated once for every host.

mod arguments;
pub mod call;
pub mod caller;
pub mod definition;
mod list;
mod schedule;
pub mod search;
