//! The rules for agents, the same for every host: what a woken turn may do, and the tools.

pub mod action;
pub mod gate;
pub mod granting;
pub mod places;
pub mod search;
pub mod tools;
pub mod turn;
