//! Tests of the real binary, by behaviour. Those that need a host or a system tool are ignored by plain
//! `cargo test`; `scripts/test` installs what they need and runs them all.

mod support;

mod browser;
mod checks;
mod claude;
mod claude_limits;
mod claude_logins;
mod claude_moves;
mod claude_pauses;
mod claude_polls;
mod claude_reading;
mod claude_upgrade;
mod claude_user;
mod clocks;
mod containers;
mod couriers;
mod crashes;
mod dsh;
mod dsh_limits;
mod dsh_queue;
mod dsh_tools;
mod dsh_user;
mod format;
mod gate_faults;
mod grants;
mod host_crashes;
mod installs;
mod kit;
mod machine;
mod manual;
mod pauses;
mod prompts;
mod properties;
mod random_user;
mod results;
mod secrets;
mod spellings;
mod states;
mod stopping;
mod tasks;
mod terminal;
mod waits;
mod wakes;
mod watcher;
