//! `delay watch`.

use clap::Args;

use super::{
    exit::{Exit, SUCCESS},
    out,
};
use crate::{
    daemon::{autostart, watcher},
    hosts::table,
    store::Store,
    sys::platform,
    task::Task,
    time::clock,
};

pub const NO_WATCHER: &str = "no watcher is running, so nothing will fire: run `delay watch`";

#[derive(Args)]
pub struct Watch {
    /// Fire what is due, wait for it, and exit
    #[arg(long)]
    once: bool,
    /// With --once, print JSON at the end
    #[arg(long, requires = "once")]
    json: bool,
    #[arg(long, hide = true, conflicts_with = "once")]
    auto: bool,
    #[arg(long, hide = true, conflicts_with_all = ["once", "auto"])]
    service: bool,
}

/// For the processes that nobody watches.
pub fn log(message: &str) {
    out::note(&format!("{} {message}", clock::stamp(clock::now())));
}

/// Starts a watcher if need be. Gives a warning if none runs even so.
pub fn ensure(store: &Store) -> Option<String> {
    match autostart::ensure_watcher(store) {
        Ok(true) => None,
        Ok(false) => Some(NO_WATCHER.into()),
        Err(error) => Some(format!("{error}; {NO_WATCHER}")),
    }
}

impl Watch {
    pub fn run(&self, store: &Store) -> Exit {
        if self.auto {
            // A pipe or a lock that our starter had inherited would stay open for as long as we run.
            platform::close_inherited_files();
            watcher::automatic(store, log)?;
        } else if self.service {
            watcher::as_service(store, log)?;
        } else if self.once {
            watcher::once(store, out::note)?;
        } else {
            watcher::for_user(store, log)?;
        }
        if self.json {
            out::success(&())?;
        }
        Ok(SUCCESS)
    }
}

/// Starts a watcher if need be, and says what else stands between the stored task and its wake.
pub fn see_to_wake(store: &Store, task: &Task) -> Vec<String> {
    let mut warnings = Vec::new();
    if let Some(warning) = ensure(store) {
        warnings.push(warning);
    }
    if let Some(session) = task.target.session()
        && let Ok(host) = table::named(&session.host)
    {
        warnings.extend(host.routing.warnings(store, task, session));
    }
    warnings
}
