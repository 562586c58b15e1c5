//! Claude Code. A mod inside each process holds the gate and the pause, and keeps a courier.
//! An open session gets a wake through its mod; one that is provably closed is resumed headless.

mod delivery;
mod facts;
mod handshake;
mod headless;
mod headless_result;
mod install;
mod judge;
mod legacy;
mod login;
mod pausing;
mod place;
mod program;
mod registry;
mod retention;
mod sessions;
mod setup;
mod transcript;

use super::host::Host;

pub static HOST: Host = Host {
    facts: &facts::FACTS,
    sessions: &sessions::ClaudeSessions,
    delivery: &delivery::ClaudeDelivery,
    setup: &setup::ClaudeSetup,
    pausing: Some(&pausing::ClaudePausing),
    judge: Some(&judge::ClaudeJudge),
    old_hooks: Some(&legacy::ClaudeOldHooks),
};
