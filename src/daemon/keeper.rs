//! What a keeper does besides having secrets: it leaves when no task needs them, and starts runners.
//!
//! A process can't give its child more than it is allowed itself. So a runner that was started by a watcher with tighter
//! limits than its task's has the keeper, which came from the task's own shell, start another in its place.

use std::{
    collections::{HashMap, hash_map::Entry},
    env,
    process::Child,
    time::Duration,
};

use super::autostart::AUTOSTART_VARIABLE;
use crate::{
    error::{IoContext, Result},
    store::{
        Dir, Store, layout,
        secrets::{vault, vault::Vault},
    },
    sys::{
        dir_watch::DirWatch, files, lock::Lock, process_limits::ProcessLimits,
        stopwatch::Stopwatch, wakeup,
    },
    task::Task,
    time::clock::MINUTE,
};

/// Tells a runner that it is the one that a keeper has started.
const STARTED_BY_KEEPER: &str = "DELAY_STARTED_BY_KEEPER";
const SWEEP: Duration = MINUTE.saturating_mul(10);

/// Takes out of the vault the tasks that a crash has left there.
fn sweep(store: &Store, vault: &Vault) -> Result<()> {
    for id in layout::ids_in(&vault.tasks())? {
        let path = vault.tasks().join(id.as_str());
        if files::is_older(&path, MINUTE) && !store.record_path(Dir::Pending, id).exists() {
            files::remove(&path)?;
        }
    }
    Ok(())
}

fn start_runners(store: &Store, vault: &Vault, runners: &mut HashMap<String, Child>) -> Result<()> {
    for (id, _) in runners.extract_if(|_, runner| !matches!(runner.try_wait(), Ok(None))) {
        files::remove(&vault.start_requests().join(id))?;
    }
    for id in files::names(&vault.start_requests())? {
        if let Entry::Vacant(entry) = runners.entry(id.clone()) {
            match store
                .helper(&["run", &id])?
                .env(STARTED_BY_KEEPER, "1")
                .env(AUTOSTART_VARIABLE, "0")
                .spawn()
            {
                Ok(runner) => {
                    entry.insert(runner);
                }
                // The watcher tries again.
                Err(_) => files::remove(&vault.start_requests().join(id))?,
            }
        }
    }
    Ok(())
}

/// Stays until no task needs the vault. Its starter passes it its own file as stdin, and waits for `ready`.
pub fn serve(store: &Store, vault: &Vault, ready: impl FnOnce() -> Result<()>) -> Result<()> {
    vault::sign(&Lock::from_stdin("/dev/stdin".into())?.file)?;
    files::make_folder(&vault.start_requests()).at("create", &vault.start_requests())?;
    ready()?;
    wakeup::on_child_end();
    let changes = DirWatch::new(vec![vault.tasks(), vault.start_requests()], wakeup::send);
    let mut runners = HashMap::new();
    let mut swept = Stopwatch::start();
    while vault.tasks().exists() {
        changes.take();
        // Whatever fails here, the secrets must not go.
        let _ = start_runners(store, vault, &mut runners);
        if swept.read() > SWEEP {
            swept = Stopwatch::start();
            let _ = sweep(store, vault);
        }
        if store.drop_if_unneeded(vault).unwrap_or(false) {
            break;
        }
        wakeup::sleep(Some(SWEEP))?;
    }
    Ok(())
}

/// Has a keeper do the task's next step if only it can, and waits for that. Returns whether it did.
pub fn delegate_step(store: &Store, task: &Task) -> Result<bool> {
    let (Some(limits), Some(vault)) = (&task.environment.limits, &task.environment.vault) else {
        return Ok(false);
    };
    let vault = store.vault(vault);
    if env::var_os(STARTED_BY_KEEPER).is_some()
        || ProcessLimits::current().covers(limits)
        || !vault.has_keeper()
    {
        return Ok(false);
    }
    let request = vault.start_requests().join(task.id.as_str());
    files::open(&request)?;
    let waited = Stopwatch::start();
    while request.exists() && vault.has_keeper() {
        wakeup::sleep(Some(
            (waited.read() / 8).clamp(Duration::from_millis(2), Duration::from_millis(200)),
        ))?;
    }
    files::remove(&request)?;
    Ok(true)
}
