//! A courier's own loop: it shows which sessions are open, takes wakes in, and drives pauses.

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    thread,
    time::Duration,
};

use super::{plugin::Plugin, requests};
use crate::{
    daemon::{autostart, delivery, route},
    error::{IoContext, Result},
    hosts::{
        couriers,
        couriers::{CourierInfo, Registration},
        host::Host,
        moves,
        protocol::{messages::ToPlugin, rpc},
    },
    pause::{driver::Driver, hold},
    store::Store,
    sys::{dir_watch::DirWatch, files, wakeup},
    task::{Session, SessionId, Task, TaskId},
    time::{clock, clock::Time},
};

/// How often it makes sure that a watcher runs.
const TICK: Duration = Duration::from_secs(10);
const SHORTEST_REST: Duration = Duration::from_millis(5);
const LONGEST_REST: Duration = Duration::from_millis(500);

/// What ties it to the store, and is made anew if the store is deleted.
struct Attachment {
    registration: Registration,
    watch: DirWatch,
}

/// A session is left alone for a while after each try, and for longer each time.
struct Rest {
    until: Time,
    length: Duration,
}

struct Courier {
    plugin: Arc<Plugin>,
    pauses: Driver,
    log: fn(&str),
    attachment: Option<Attachment>,
    /// The sessions to which a thread is delivering a wake.
    busy: HashSet<SessionId>,
    /// Where such a thread says that it has finished.
    on_finish: mpsc::Sender<SessionId>,
    finished: mpsc::Receiver<SessionId>,
    rests: HashMap<SessionId, Rest>,
}

/// Serves `host` on stdio until it goes away.
pub fn serve(store: Store, host: &'static Host, log: fn(&str)) -> Result<()> {
    static IS_CLOSED: AtomicBool = AtomicBool::new(false);
    wakeup::catch_signals();
    rpc::tell(&ToPlugin::Pauses {
        folder: &hold::folder(&store).to_string_lossy(),
    });
    let plugin = Arc::new(Plugin::new(store, host));
    let mut courier = Courier::new(&plugin, log);
    thread::spawn(move || {
        requests::listen(&plugin);
        plugin.waits.stop(None);
        IS_CLOSED.store(true, Ordering::SeqCst);
        wakeup::send();
    });
    let mut last_error = String::new();
    while !IS_CLOSED.load(Ordering::SeqCst) {
        let rest = match courier.round() {
            Ok(Some(next)) => next.since(clock::now()).min(TICK),
            Ok(None) => TICK,
            // The host's own calls are still answered while the store is out of order.
            Err(error) => {
                if error.message != last_error {
                    log(&error.message);
                    last_error = error.message;
                }
                2 * LONGEST_REST
            }
        };
        if let Err(signal) = wakeup::sleep(Some(rest)) {
            courier.plugin.waits.stop(None);
            return Err(signal);
        }
    }
    Ok(())
}

impl Attachment {
    fn take(store: &Store, host: &str) -> Result<Self> {
        let registration = Registration::new(store, host)?;
        let folders = vec![store.outbox(host), hold::folder(store)];
        for folder in &folders {
            files::make_folder(folder).at("create", folder)?;
        }
        Ok(Self {
            registration,
            watch: DirWatch::new(folders, wakeup::send),
        })
    }
}

fn deliver(plugin: &Plugin, id: TaskId, session: &Session) -> Result<()> {
    if !moves::follow(&plugin.store, session)? {
        delivery::deliver(&plugin.store, id, plugin)?;
    }
    Ok(())
}

impl Courier {
    fn new(plugin: &Arc<Plugin>, log: fn(&str)) -> Self {
        let (on_finish, finished) = mpsc::channel();
        Self {
            plugin: Arc::clone(plugin),
            pauses: Driver::new(plugin.store.clone(), plugin.clone(), log),
            log,
            attachment: None,
            busy: HashSet::new(),
            on_finish,
            finished,
            rests: HashMap::new(),
        }
    }

    /// Returns when to go round again at the latest.
    fn round(&mut self) -> Result<Option<Time>> {
        if self
            .attachment
            .as_ref()
            .is_some_and(|attachment| !attachment.registration.is_in_place())
        {
            self.attachment = None;
            // Making it again at once would race with whoever is deleting the store.
            thread::sleep(LONGEST_REST);
        }
        let attachment = match &mut self.attachment {
            Some(attachment) => attachment,
            None => self.attachment.insert(Attachment::take(
                &self.plugin.store,
                self.plugin.host.facts.name,
            )?),
        };
        let changes = attachment.watch.take();
        if changes.everything || !changes.names.is_empty() {
            rpc::tell(&ToPlugin::Changed {});
        }
        let own = self.plugin.info();
        attachment.registration.show(&own)?;
        let pause_ends = self.pauses.advance();
        let wake_is_ready = self.start_deliveries(&own)?;
        autostart::revive_watcher(&self.plugin.store)?;
        Ok(pause_ends.into_iter().chain(wake_is_ready).min())
    }

    fn update_rests(&mut self, wakes: &[Task], now: Time) {
        for session in self.finished.try_iter() {
            self.busy.remove(&session);
            let length = self
                .rests
                .get(&session)
                .map_or(SHORTEST_REST, |rest| (2 * rest.length).min(LONGEST_REST));
            self.rests.insert(
                session,
                Rest {
                    until: now + length,
                    length,
                },
            );
        }
        self.rests.retain(|id, rest| {
            let is_clock_set_back = rest.until > now + rest.length;
            let has_wakes = wakes.iter().any(|task| {
                task.target
                    .session()
                    .is_some_and(|session| session.id == *id)
            });
            has_wakes && !is_clock_set_back
        });
    }

    /// Returns when the first wake that has to wait may go.
    fn start_deliveries(&mut self, own: &CourierInfo) -> Result<Option<Time>> {
        let plugin = Arc::clone(&self.plugin);
        let Plugin { store, host, .. } = &*plugin;
        let now = clock::now();
        let mut wakes = store.wakes_for(host.facts.name)?;
        self.update_rests(&wakes, now);
        if wakes.is_empty() {
            return Ok(None);
        }
        // One that may still be running comes before any other of its session.
        wakes.sort_by_key(|task| task.status.sent().is_none());
        let couriers = couriers::running(store, host.facts.name);
        let mut waits = Vec::new();
        for task in &wakes {
            let Some(session) = task
                .target
                .session()
                .filter(|session| !self.busy.contains(&session.id))
            else {
                continue;
            };
            let rested = self
                .rests
                .get(&session.id)
                .map_or(Time::MIN, |rest| rest.until);
            let ready = task.ready_at().max(rested);
            if ready > now {
                waits.push(ready);
            } else if route::awaited_login(store, task).is_some() {
                // It must not hold up the session's other wakes.
                waits.push(now + LONGEST_REST);
            } else if host.routing.couriers_for(&couriers, session).contains(&own) {
                self.start_delivery(task.id, session.clone());
            }
        }
        Ok(waits.into_iter().min())
    }

    fn start_delivery(&mut self, id: TaskId, session: Session) {
        self.busy.insert(session.id.clone());
        let plugin = Arc::clone(&self.plugin);
        let on_finish = self.on_finish.clone();
        let log = self.log;
        thread::spawn(move || {
            if let Err(error) = deliver(&plugin, id, &session) {
                log(&format!("task {id}: {error}"));
                thread::sleep(TICK / 2);
            }
            let _ = on_finish.send(session.id);
            wakeup::send();
        });
    }
}
