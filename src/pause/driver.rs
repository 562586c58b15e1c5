//! A courier's part in its sessions' pauses: it has the host show them, and sees forced ones through.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use super::{
    commands, hold,
    machine::{Input, Mode, Pause, Stage},
};
use crate::{
    daemon::Report,
    error::Result,
    hosts::{LiveSession, protocol::Plugin},
    sys::wakeup,
    time::clock::Time,
};

/// How long a session is left alone after its host has failed at a call.
const REST: Duration = Duration::from_secs(1);

pub struct Pauses {
    plugin: Arc<Plugin>,
    report: Report,
    /// The sessions about which a thread is calling the host. One that hangs or fails holds up nothing else.
    calling: Arc<Mutex<HashSet<String>>>,
    /// What the host shows, by session.
    shown: HashMap<String, String>,
}

fn force(plugin: &Plugin, live: &LiveSession) -> Result<Input> {
    plugin.force(&live.session).map(Input::Forced)
}

fn go_on(plugin: &Plugin, live: &LiveSession) -> Result<Input> {
    plugin.go_on(&live.session).map(|()| Input::Continued)
}

impl Pauses {
    pub fn new(plugin: Arc<Plugin>, report: Report) -> Self {
        Self {
            plugin,
            report,
            calling: Arc::default(),
            shown: HashMap::new(),
        }
    }

    /// Returns when the first pause ends by itself.
    pub fn tend(&mut self) -> Option<Time> {
        let mut ends = Vec::new();
        let mut banners = HashMap::new();
        for live in self.plugin.sessions() {
            let Some(pause) = self.look(&live) else {
                continue;
            };
            banners
                .extend(commands::banner(&pause).map(|banner| (live.session.id.clone(), banner)));
            match (pause.mode, pause.stage) {
                (Mode::Force, Stage::Pausing) => self.call(live, force),
                (_, Stage::Resuming) => self.call(live, go_on),
                (_, Stage::Missed) => {}
                _ => ends.extend(pause.until),
            }
        }
        self.show(banners);
        ends.into_iter().min()
    }

    fn look(&self, live: &LiveSession) -> Option<Pause> {
        let pause = hold::apply(
            &self.plugin.store,
            &live.session,
            &live.activity,
            Input::Look,
        );
        pause
            .inspect_err(|error| (self.report)(&format!("{}: {error}", live.session)))
            .ok()?
    }

    fn show(&mut self, banners: HashMap<String, String>) {
        for session in self
            .shown
            .keys()
            .filter(|session| !banners.contains_key(*session))
        {
            self.plugin.show_pause(session, None);
        }
        for (session, banner) in banners
            .iter()
            .filter(|(session, banner)| self.shown.get(*session) != Some(banner))
        {
            self.plugin.show_pause(session, Some(banner));
        }
        self.shown = banners;
    }

    fn call(&self, live: LiveSession, ask: fn(&Plugin, &LiveSession) -> Result<Input>) {
        if !self
            .calling
            .lock()
            .expect("no holder panics")
            .insert(live.session.id.clone())
        {
            return;
        }
        let (plugin, report, calling) = (
            Arc::clone(&self.plugin),
            self.report,
            Arc::clone(&self.calling),
        );
        thread::spawn(move || {
            let applied = ask(&plugin, &live).and_then(|input| {
                let now = plugin
                    .live(&live.session.id)
                    .unwrap_or_else(|| live.clone());
                hold::apply(&plugin.store, &now.session, &now.activity, input)
            });
            if let Err(error) = applied {
                report(&format!("{}: {error}", live.session));
                thread::sleep(REST);
            }
            calling
                .lock()
                .expect("no holder panics")
                .remove(&live.session.id);
            wakeup::send();
        });
    }
}
