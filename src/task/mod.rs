//! A stored wait: its record, its states and what its wake says.

pub mod environment;
pub mod event;
pub mod grant;
pub mod lifecycle;
pub mod record;
pub mod trace;

pub use record::{Session, State, Target, Task};
