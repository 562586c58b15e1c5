//! Answers "will my task fire, and will its limits hold?"

use std::{collections::BTreeSet, fs, os::unix::fs::PermissionsExt};

use super::service;
use crate::{
    error::IoContext,
    hosts,
    hosts::diagnosis::Diagnosis,
    store::{Store, records::Dir, secrets::harmless},
    sys::files,
    task::Target,
    text,
};

fn storage(store: &Store) -> Diagnosis {
    let root = store.root();
    // A store that doesn't exist yet is tried where it would be made.
    let folder = root
        .ancestors()
        .find(|folder| folder.exists())
        .unwrap_or(root);
    let is_shared = fs::metadata(root).is_ok_and(|folder| folder.permissions().mode() & 0o022 != 0);
    match files::draft(folder, b"probe")
        .and_then(|file| file.as_file().sync_all())
        .at("write in", folder)
    {
        Err(error) => Diagnosis::fault(
            "store",
            true,
            error.message,
            "make it writable or free some space, or set DELAY_HOME to another folder",
        ),
        Ok(()) if is_shared => Diagnosis::fault(
            "store",
            true,
            format!("others can write to {}", root.display()),
            format!(
                "run `chmod 700 {}`",
                text::shell_line([root.to_string_lossy()])
            ),
        ),
        Ok(()) => Diagnosis::ok("store", format!("{} is writable", root.display())),
    }
}

fn service(store: &Store) -> Diagnosis {
    let command = "delay install service";
    match service::plan(store, true) {
        Ok(plan) if !plan.was_installed => Diagnosis::fault(
            "service",
            false,
            "not installed, so after a reboot tasks wait until `delay watch`, `delay add` or a host is run",
            format!("run `{command}`"),
        ),
        Ok(plan) if plan.list.is_empty() && !service::is_enabled() => Diagnosis::fault(
            "service",
            true,
            "installed, but not enabled",
            format!("run `{command}`"),
        ),
        plan => Diagnosis::installation("service", plan, false, command),
    }
}

pub fn examine(store: &Store) -> Vec<Diagnosis> {
    let mut found = vec![storage(store)];
    let mut pending = 0_u32;
    for dir in [Dir::Pending, Dir::Ended] {
        for id in store.ids(dir).unwrap_or_default() {
            match store.read_from(dir, &id) {
                Err(error) => found.push(Diagnosis::fault(
                    "task",
                    dir == Dir::Pending,
                    error.message,
                    "mend or delete that file",
                )),
                Ok(Some(task)) if task.state.is_pending() => {
                    pending += 1;
                    if let Some(why) = task.wanted_login() {
                        found.push(Diagnosis::fault(
                            "task",
                            true,
                            format!("task {id} is {why}"),
                            format!("mend that, and run `delay fire {id}`"),
                        ));
                    }
                    let runs_commands =
                        task.plan.check.is_some() || matches!(task.target, Target::Exec(_));
                    if runs_commands && !task.dir.as_path().is_dir() {
                        let message = format!(
                            "the directory of task {id}, {}, is gone",
                            task.dir.as_path().display()
                        );
                        found.push(Diagnosis::fault(
                            "task",
                            true,
                            message,
                            format!("restore it, or run `delay cancel {id}`"),
                        ));
                    }
                }
                Ok(_) => {}
            }
        }
    }
    let tasks = text::count(pending, "pending task");
    found.push(match (store.is_watched(), pending) {
        (true, _) => Diagnosis::ok("watcher", format!("running, with {tasks}")),
        (false, 0) => Diagnosis::ok("watcher", "not running, and nothing is pending"),
        (false, _) => Diagnosis::fault(
            "watcher",
            true,
            format!("not running, so {tasks} won't fire"),
            "run `delay watch`",
        ),
    });
    let lost = Vec::from_iter(BTreeSet::from_iter(
        store.lost_secrets().into_values().flatten(),
    ));
    if !lost.is_empty() {
        let message = format!(
            "pending tasks have lost {} from memory, as in a reboot",
            harmless::in_short(&lost)
        );
        found.push(Diagnosis::fault(
            "secrets",
            lost.iter().any(|name| harmless::is_secret_name(name)),
            message,
            harmless::WAY_BACK,
        ));
    }
    found.push(service(store));
    found.extend(hosts::ALL.iter().flat_map(|host| host.examine(store)));
    found
}
