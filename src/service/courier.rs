//! The one `delay` child that a host keeps. It shows the host's presence, carries wakes in, and sees forced pauses through.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use super::{Report, carrier, launch};
use crate::{
    agent::{
        hold,
        pause::{Input, Mode, Stage},
    },
    error::{Doing, Error, Result},
    files,
    hosts::{
        Host, Link,
        presence::{Notice, Presence},
    },
    task::{Store, feed::Feed},
    wait::{
        bell,
        clock::{self, Time},
    },
};

/// How often it makes sure that a watcher runs.
const TICK: Duration = Duration::from_secs(10);
const SHORTEST_REST: Duration = Duration::from_millis(5);
const LONGEST_REST: Duration = Duration::from_millis(500);

struct Courier {
    store: Store,
    host: &'static dyn Host,
    link: Arc<dyn Link>,
    report: Report,
    post: Option<(Presence, Feed)>,
    /// The sessions into which a thread is carrying a wake.
    carrying: HashSet<String>,
    returned: (mpsc::Sender<String>, mpsc::Receiver<String>),
    /// Until when, and for how long, a session is left alone after a try.
    resting: HashMap<String, (Time, Duration)>,
}

/// Serves `host` on stdio until it goes away.
pub fn serve(store: Store, host: &'static dyn Host, report: Report) -> Result<()> {
    bell::catch_signals();
    let (link, (carrying, resting)) = (host.connect(&store)?, Default::default());
    let mut courier = Courier { store, host, link, report, post: None, carrying, returned: mpsc::channel(), resting };
    let mut last_error = String::new();
    while courier.link.is_open() {
        // The host's own calls are still answered while the store is out of order.
        let next = courier.round().unwrap_or_else(|error| {
            if std::mem::replace(&mut last_error, error.message) != last_error {
                report(&last_error);
            }
            Some(clock::after(clock::now(), 2 * LONGEST_REST))
        });
        bell::sleep(Some(next.map_or(TICK, |next| clock::between(clock::now(), next).min(TICK))))?;
    }
    Ok(())
}

impl Courier {
    /// Returns when to go round again at the latest.
    fn round(&mut self) -> Result<Option<Time>> {
        if self.post.take_if(|(presence, _)| !presence.is_in_place()).is_some() {
            // Making it again at once would race with whoever is deleting it.
            thread::sleep(LONGEST_REST);
        }
        let (presence, feed) = match &mut self.post {
            Some(post) => post,
            None => {
                let taken = Presence::take(&self.store, self.host.name(), &self.link.name())?;
                let presence = taken.ok_or_else(|| {
                    Error::failed("courier", "this host has another courier, which carries its wakes")
                })?;
                let folders = vec![self.store.outbox(self.host.name()), hold::folder(&self.store)];
                folders.iter().try_for_each(|folder| files::make_folder(folder).at("create", folder))?;
                self.post.insert((presence, Feed::new(folders, bell::ring)))
            }
        };
        feed.take();
        presence.show(Notice { home: self.host.home(), sessions: self.link.sessions() })?;
        let next = [self.tend_pauses()?, self.carry_wakes()?].into_iter().flatten().min();
        launch::revive_watcher(&self.store).map(|()| next)
    }

    /// Returns when the first pause ends by itself.
    fn tend_pauses(&self) -> Result<Option<Time>> {
        let mut ends = Vec::new();
        for live in self.link.sessions() {
            let apply = |input| hold::apply(&self.store, &live.session, &live.activity, input);
            let Some(pause) = apply(Input::Look)? else { continue };
            match (pause.mode, pause.stage) {
                (Mode::Force, Stage::Pausing) => {
                    drop(apply(Input::Forced { stopped: self.link.force(&live.session)? })?)
                }
                (_, Stage::Resuming) => drop(self.link.go_on(&live.session).and_then(|()| apply(Input::Continued))?),
                (_, Stage::Missed) => {}
                _ => ends.extend(pause.until),
            }
        }
        Ok(ends.into_iter().min())
    }

    /// Returns when the first wake that has to wait may go.
    fn carry_wakes(&mut self) -> Result<Option<Time>> {
        let now = clock::now();
        for session in self.returned.1.try_iter() {
            self.carrying.remove(&session);
            let rest = self.resting.get(&session).map_or(SHORTEST_REST, |(_, rest)| (2 * *rest).min(LONGEST_REST));
            self.resting.insert(session, (clock::after(now, rest), rest));
        }
        let mut tasks = self.store.wakes_for(self.host.name())?;
        // One that may still be running comes before any other of its session.
        tasks.sort_by_key(|task| task.flight().is_none());
        self.resting.retain(|id, (until, rest)| {
            *until <= clock::after(now, *rest)
                && tasks.iter().any(|task| task.target.session().is_some_and(|session| session.id == *id))
        });
        let mut waits = Vec::new();
        for task in tasks {
            let Some(session) =
                task.target.session().map(|session| session.id.clone()).filter(|id| !self.carrying.contains(id))
            else {
                continue;
            };
            let ready = self.resting.get(&session).map_or(task.ready_at(), |(until, _)| task.ready_at().max(*until));
            if ready > now {
                waits.push(ready);
            } else if let Some(conversation) = Arc::clone(&self.link).conversation(&task) {
                self.carrying.insert(session.clone());
                let (store, report, returned) = (self.store.clone(), self.report, self.returned.0.clone());
                thread::spawn(move || {
                    let carried = store.lease(&task.id).and_then(|lease| {
                        lease.map_or(Ok(()), |lease| carrier::carry(&store, &lease, &task.id, &*conversation))
                    });
                    if let Err(error) = carried {
                        report(&format!("task {}: {error}", task.id));
                        thread::sleep(TICK / 2);
                    }
                    let _ = returned.send(session);
                    bell::ring();
                });
            }
        }
        Ok(waits.into_iter().min())
    }
}
