//! The one `delay` child that a host keeps, and talks to on stdio.

mod blocking;
mod plugin;
mod requests;
mod rounds;

pub use rounds::serve;
