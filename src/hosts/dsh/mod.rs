//! DeepSeek Harness. A plugin in its web profile keeps a courier, and every wake happens inside the running DSH.

mod delivery;
mod facts;
mod patch;
mod pausing;
mod sessions;
mod setup;

use super::host::Host;

pub static HOST: Host = Host {
    facts: &facts::FACTS,
    sessions: &sessions::DshSessions,
    delivery: &delivery::DshDelivery,
    setup: &setup::DshSetup,
    pausing: Some(&pausing::DshPausing),
    judge: None,
    old_hooks: None,
};
