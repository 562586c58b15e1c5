//! The programs that run agents. `host` says what one is, `table` lists them, and each has a folder of its own.

mod claude;
pub mod couriers;
pub mod diagnosis;
mod dsh;
pub mod facts;
mod failure;
pub mod host;
pub mod installation;
pub mod moves;
pub mod protocol;
pub mod sessions;
pub mod table;
pub mod transport;
