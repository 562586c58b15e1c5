//! The rules for agents, the same for every host: what a woken turn may do, the tools, and pausing.

pub mod gate;
pub mod granting;
pub mod hold;
pub mod pause;
pub mod tools;
pub mod turn;
