//! Claude Code. A mod inside each process holds the gate and the pause, and keeps a courier.
//! An open session gets a wake through its mod; one that is provably closed is resumed headless.

mod facts;
mod handshake;
mod headless;
mod headless_result;
mod install;
mod judge;
mod legacy;
mod login;
mod pausing;
mod program;
mod registry;
mod retention;
mod routing;
mod sessions;
mod setup;
mod transcript;
mod working_dirs;

use super::host::Host;

pub static HOST: Host = Host {
    facts: &facts::FACTS,
    sessions: &sessions::ClaudeSessions,
    routing: &routing::ClaudeRouting,
    setup: &setup::ClaudeSetup,
    pausing: Some(&pausing::ClaudePausing),
    judge: Some(&judge::ClaudeJudge),
    old_hooks: Some(&legacy::ClaudeOldHooks),
};
