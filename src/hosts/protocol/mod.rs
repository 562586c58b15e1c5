//! The one protocol between a courier and the plugin that started it, whatever the host.

pub mod messages;
pub mod rpc;
pub mod setup;
