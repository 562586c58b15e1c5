//! A stored wait: its record, its states and what its wake says. Pure: nothing here touches a file or a clock.

pub mod attempt;
pub mod environment;
pub mod event;
pub mod grant;
pub mod ids;
pub mod lifecycle;
pub mod message;
pub mod new;
pub mod notice;
pub mod record;
#[cfg(test)]
pub mod samples;
pub mod session;
pub mod status;
pub mod trace;

pub use ids::{AttemptId, EventId, TaskId};
pub use record::{Target, Task};
pub use session::{Session, SessionId};
pub use status::{State, Status};
