//! The one `delay` child that a host keeps. It shows the host's presence, carries wakes in, and tends pauses.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use super::{Report, autostart, delivery};
use crate::{
    error::{IoContext, Result},
    hosts::{Host, couriers::Registration, moves, protocol::Plugin},
    pause::{driver::Pauses, hold},
    store::Store,
    sys::{dir_watch::DirWatch, files, wakeup},
    task::Task,
    time::{clock, clock::Time},
};

/// How often it makes sure that a watcher runs.
const TICK: Duration = Duration::from_secs(10);
const SHORTEST_REST: Duration = Duration::from_millis(5);
const LONGEST_REST: Duration = Duration::from_millis(500);

struct Courier {
    store: Store,
    host: &'static dyn Host,
    plugin: Arc<Plugin>,
    pauses: Pauses,
    report: Report,
    post: Option<(Registration, DirWatch)>,
    /// The sessions into which a thread is carrying a wake.
    carrying: HashSet<String>,
    returned: (mpsc::Sender<String>, mpsc::Receiver<String>),
    /// Until when, and for how long, a session is left alone after a try.
    resting: HashMap<String, (Time, Duration)>,
}

/// Serves `host` on stdio until it goes away.
pub fn serve(store: Store, host: &'static dyn Host, report: Report) -> Result<()> {
    wakeup::catch_signals();
    let plugin = Plugin::start(store.clone(), host);
    let mut courier = Courier {
        store,
        host,
        pauses: Pauses::new(Arc::clone(&plugin), report),
        plugin,
        report,
        post: None,
        carrying: HashSet::new(),
        returned: mpsc::channel(),
        resting: HashMap::new(),
    };
    let mut last_error = String::new();
    while courier.plugin.is_open() {
        // The host's own calls are still answered while the store is out of order.
        let next = courier.round().unwrap_or_else(|error| {
            if std::mem::replace(&mut last_error, error.message) != last_error {
                report(&last_error);
            }
            Some(clock::now() + 2 * LONGEST_REST)
        });
        wakeup::sleep(Some(
            next.map_or(TICK, |next| next.since(clock::now()).min(TICK)),
        ))?;
    }
    Ok(())
}

fn deliver(plugin: &Plugin, task: &Task) -> Result<()> {
    let store = &plugin.store;
    if let Some(session) = task.target.session()
        && moves::follow(store, session)?
    {
        return Ok(());
    }
    store.lease(&task.id)?.map_or(Ok(()), |lease| {
        delivery::deliver(store, &lease, &task.id, plugin)
    })
}

impl Courier {
    /// Returns when to go round again at the latest.
    fn round(&mut self) -> Result<Option<Time>> {
        if self
            .post
            .take_if(|(presence, _)| !presence.is_in_place())
            .is_some()
        {
            // Making it again at once would race with whoever is deleting it.
            thread::sleep(LONGEST_REST);
        }
        let (presence, feed) = match &mut self.post {
            Some(post) => post,
            None => {
                let presence = Registration::take(&self.store, self.host.name())?;
                let folders = vec![
                    self.store.outbox(self.host.name()),
                    hold::folder(&self.store),
                ];
                folders
                    .iter()
                    .try_for_each(|folder| files::make_folder(folder).at("create", folder))?;
                self.post
                    .insert((presence, DirWatch::new(folders, wakeup::send)))
            }
        };
        feed.take();
        presence.show(self.plugin.notice())?;
        let next = [self.pauses.tend(), self.carry_wakes()?]
            .into_iter()
            .flatten()
            .min();
        autostart::revive_watcher(&self.store).map(|()| next)
    }

    /// Returns when the first wake that has to wait may go.
    fn carry_wakes(&mut self) -> Result<Option<Time>> {
        let now = clock::now();
        for session in self.returned.1.try_iter() {
            self.carrying.remove(&session);
            let rest = self
                .resting
                .get(&session)
                .map_or(SHORTEST_REST, |(_, rest)| (2 * *rest).min(LONGEST_REST));
            self.resting.insert(session, (now + rest, rest));
        }
        let mut tasks = self.store.wakes_for(self.host.name())?;
        // One that may still be running comes before any other of its session.
        tasks.sort_by_key(|task| task.flight().is_none());
        self.resting.retain(|id, (until, rest)| {
            *until <= now + *rest
                && tasks.iter().any(|task| {
                    task.target
                        .session()
                        .is_some_and(|session| session.id == *id)
                })
        });
        let mut waits = Vec::new();
        for task in tasks {
            let Some(target) = task
                .target
                .session()
                .filter(|target| !self.carrying.contains(&target.id))
            else {
                continue;
            };
            let session = target.id.clone();
            let ready = self
                .resting
                .get(&session)
                .map_or(task.ready_at(), |(until, _)| task.ready_at().max(*until));
            if ready > now {
                waits.push(ready);
            } else if delivery::awaited_login(&self.store, &task).is_some() {
                // It must not hold up the session's other wakes.
                waits.push(now + LONGEST_REST);
            } else if self
                .host
                .carries(&self.store, &self.plugin.notice(), target)
            {
                self.carrying.insert(session.clone());
                let (plugin, report, returned) = (
                    Arc::clone(&self.plugin),
                    self.report,
                    self.returned.0.clone(),
                );
                thread::spawn(move || {
                    if let Err(error) = deliver(&plugin, &task) {
                        report(&format!("task {}: {error}", task.id));
                        thread::sleep(TICK / 2);
                    }
                    let _ = returned.send(session);
                    wakeup::send();
                });
            }
        }
        Ok(waits.into_iter().min())
    }
}
