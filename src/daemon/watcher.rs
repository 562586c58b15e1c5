//! The watcher is only a clock: it sleeps until a task is due or a file changes, and starts a runner for each step.

use std::time::Duration;

use super::{autostart, workload::Workload};
use crate::{
    error::{Error, IoContext, Kind, Result},
    store::{Dir, Store, layout},
    sys::{dir_watch::DirWatch, files, lock, lock::Lock, stopwatch::Stopwatch, wakeup},
    time::clock,
};

const RETRY: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, PartialEq)]
enum StartedBy {
    User,
    Service,
    /// Another command, which had a task for it.
    Command,
}

#[derive(PartialEq)]
enum Exit {
    Idle,
    Relieved,
    StoreGone,
}

/// Fires what is due now, waits for it, and returns.
pub fn once(store: &Store, log: fn(&str)) -> Result<()> {
    wakeup::on_child_end();
    let mut work = Workload::new(store, log, Some(clock::now()));
    work.review_all()?;
    while !work.is_empty() {
        work_or_sleep(&mut work)?;
    }
    if store.needs_pruning() {
        store.prune()?;
    }
    if work.has_setbacks() {
        Err(Error::new(Kind::Runner, "a task could not be run"))
    } else {
        Ok(())
    }
}

/// Watches until a signal ends it.
pub fn for_user(store: &Store, log: fn(&str)) -> Result<()> {
    loop {
        let already = || {
            Error::new(
                Kind::AlreadyWatching,
                format!(
                    "another `delay watch` already serves {}",
                    store.root().display()
                ),
            )
        };
        // A watcher that was just killed lives on for an instant, in a child that it had not finished starting.
        let priority = Lock::wait_at_most(autostart::priority_lock(store), Duration::from_secs(1))?
            .ok_or_else(already)?;
        let lock = loop {
            if let Some(lock) = Lock::hold(store.watcher_lock())? {
                break lock;
            }
            autostart::nudge(store)?;
            wakeup::sleep(Some(RETRY))?;
        };
        log(&format!("watching {}", store.root().display()));
        watch(store, &lock, StartedBy::User, log)?;
        drop((lock, priority));
        await_store(store, log)?;
    }
}

/// Watches whenever no other watcher does.
pub fn as_service(store: &Store, log: fn(&str)) -> Result<()> {
    loop {
        files::open(&autostart::priority_lock(store))?
            .lock_shared()
            .at("lock", &autostart::priority_lock(store))?;
        let path = store.watcher_lock();
        let lock = Lock {
            file: files::open(&path)?,
            path,
        };
        lock.file.lock().at("lock", &lock.path)?;
        if watch(store, &lock, StartedBy::Service, log)? == Exit::StoreGone {
            drop(lock);
            await_store(store, log)?;
        }
    }
}

/// Making it again at once would race with whoever is deleting it.
fn await_store(store: &Store, log: fn(&str)) -> Result<()> {
    log("the store was removed; waiting for the next task");
    loop {
        std::thread::sleep(10 * RETRY);
        if store.dir_path(Dir::Pending).exists() {
            return Ok(());
        }
    }
}

/// Watches until nothing is pending. Its starter passes it the watcher's lock as stdin.
pub fn automatic(store: &Store, log: fn(&str)) -> Result<()> {
    let mut lock = Lock::from_stdin(store.watcher_lock())?;
    loop {
        let exit = watch(store, &lock, StartedBy::Command, log)?;
        lock.file.unlock().at("unlock", &lock.path)?;
        // An `add` that saw the lock held started no watcher, so its task is ours.
        if exit != Exit::Idle || !store.has_pending() {
            return Ok(());
        }
        match Lock::hold(lock.path.clone())? {
            Some(again) => lock = again,
            None => return Ok(()),
        }
    }
}

fn watch(store: &Store, lock: &Lock, started_by: StartedBy, log: fn(&str)) -> Result<Exit> {
    let is_automatic = started_by == StartedBy::Command;
    let pending = store.dir_path(Dir::Pending);
    if !lock.is_in_place() {
        return Ok(Exit::StoreGone);
    }
    files::make_folder(&pending).at("create", &pending)?;
    // Without this, `add` takes the watcher to be allowed all that its own shell is.
    if let Err(error) = autostart::publish_limits(store) {
        log(&error.message);
    }
    wakeup::on_child_end();
    let changes = DirWatch::new(vec![store.root().into(), pending.clone()], wakeup::send);
    if changes.is_polling() {
        log("the system gives no file events, so the store is polled");
    }
    let mut work = Workload::new(store, log, None);
    work.review_all()?;
    let mut housekeeping = None::<Stopwatch>;
    loop {
        let news = changes.take();
        if !lock.is_in_place()
            || news.names.contains(Dir::Pending.name())
            || (news.everything && !pending.exists())
        {
            return Ok(if is_automatic && lock.is_in_place() {
                Exit::Idle
            } else {
                Exit::StoreGone
            });
        }
        if started_by != StartedBy::User && lock::is_held(&autostart::priority_lock(store)) {
            return Ok(Exit::Relieved);
        }
        if news.everything {
            work.review_all()?;
        }
        work.review(news.names.iter().filter_map(|name| layout::id_in(name)));
        if housekeeping.is_none_or(|since| since.read() > clock::HOUR) {
            housekeeping = Some(Stopwatch::start());
            if let Err(error) = start_pruning(store) {
                log(&error.message);
            }
        }
        if is_automatic && work.is_empty() {
            return Ok(Exit::Idle);
        }
        work_or_sleep(&mut work)?;
    }
}

/// In a process of its own, so that no task waits for it.
fn start_pruning(store: &Store) -> Result<()> {
    if store.needs_pruning() {
        let mut child = store.command(&["prune"])?.spawn().doing("start pruning")?;
        std::thread::Builder::new()
            .spawn(move || child.wait())
            .doing("wait for pruning")?;
    }
    Ok(())
}

/// Does one piece of work, or else sleeps until there may be some.
fn work_or_sleep(work: &mut Workload<'_>) -> Result<()> {
    work.lookout.advance();
    let has_reviewed = work.review_due();
    if has_reviewed && work.is_empty() {
        return Ok(());
    }
    let has_started = work.start_one();
    if has_started {
        return Ok(());
    }
    let has_reaped = work.reap();
    if !has_reaped {
        wakeup::sleep_on(
            work.lookout.readiness(),
            work.next_look().map(|time| time.since(clock::now())),
        )?;
    }
    Ok(())
}
