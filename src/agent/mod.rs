//! The rules for agents, the same for every host: what a woken turn may do, the tools, and pausing.

pub mod action;
pub mod gate;
pub mod granting;
pub mod hold;
pub mod pause;
pub mod places;
pub mod search;
pub mod tools;
pub mod turn;
