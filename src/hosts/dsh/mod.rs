//! DeepSeek Harness. A plugin in its web profile keeps a courier, and every wake happens inside the running DSH.

mod facts;
mod patch;
mod pausing;
mod routing;
mod sessions;
mod setup;

use super::host::Host;

pub static HOST: Host = Host {
    facts: &facts::FACTS,
    sessions: &sessions::DshSessions,
    routing: &routing::DshRouting,
    setup: &setup::DshSetup,
    pausing: Some(&pausing::DshPausing),
    judge: None,
    old_hooks: None,
};
