//! The rules for agents, the same for every host: what a woken turn may do, and the tools that agents get.

pub mod action;
pub mod conclusions;
pub mod gate;
pub mod granting;
pub mod places;
pub mod rules;
pub mod shell;
pub mod tools;
pub mod turn;
pub mod waits;
