//! Stored waits: the record and its states, grants, the event, and the store that keeps them.

pub mod environment;
pub mod event;
pub mod feed;
pub mod grant;
mod helpers;
pub mod index;
pub mod keeper;
pub mod lease;
pub mod lifecycle;
pub mod lock;
pub mod mask;
pub mod orders;
pub mod prune;
mod quoting;
pub mod record;
mod seal;
pub mod secrets;
pub mod store;
pub mod trace;

pub use record::{Session, State, Target, Task};
pub use store::Store;
