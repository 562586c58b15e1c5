//! An open session gets its wake through its own mod, and a closed one is resumed.

use super::{
    facts::FACTS,
    headless::{
        Headless, {self},
    },
    install, login, program, sessions, transcript,
};
use crate::{
    hosts::{
        couriers,
        couriers::CourierInfo,
        host::{Fallback, Routing},
    },
    store::Store,
    sys::files,
    task::{Session, Task, environment::Environment},
    time::{clock, clock::Time},
};

pub struct ClaudeRouting;

fn why_blocked(store: &Store, task: &Task, session: &Session) -> Option<String> {
    if task.moved_at().is_some_and(sessions::may_be_arriving) {
        return Some("waiting for the session that its conversation has moved to".into());
    }
    if let Some(why) = sessions::why_not_closed(store, session) {
        return Some(why);
    }
    let environment = store.with_secret_values(&task.environment);
    if let Some(why) = login::lost(&environment) {
        return Some(why);
    }
    // How an earlier attempt ended is read from the transcript, which needs nothing more.
    if task.status.sent().is_some() {
        return None;
    }
    headless::why_not_resumable(task, session, &environment)
}

fn why_without_mod(store: &Store, task: &Task, session: &Session) -> Option<String> {
    if sessions::has_courier(store, session) {
        return None;
    }
    if let Ok(claude) = program::find(&task.environment)
        && let Some(why) = program::why_mods_are_off(&claude, &session.home, task.dir.as_path())
    {
        return Some(format!("{}: {why}", program::MODS_ARE_OFF));
    }
    if !sessions::is_listed_as_open(session) {
        return None;
    }
    let advice = install::mod_advice(store, &session.home);
    Some(format!(
        "the session has not loaded delay's mod, so the wake waits while it is open: {advice}"
    ))
}

impl Routing for ClaudeRouting {
    fn couriers_for<'a>(
        &self,
        running: &'a [CourierInfo],
        session: &Session,
    ) -> Vec<&'a CourierInfo> {
        running
            .iter()
            .filter(|courier| courier.has_open(session))
            .collect()
    }

    fn without_courier(&self, store: &Store, task: &Task, session: &Session) -> Fallback {
        match why_blocked(store, task, session) {
            Some(why) => Fallback::Blocked(why),
            None => Fallback::Direct(Box::new(Headless::new(store))),
        }
    }

    /// Only the times of the files are looked at. A login that is kept anywhere else shows when the session is opened
    /// anew, or gets a reply.
    fn has_new_login(&self, store: &Store, session: &Session, since: Time) -> bool {
        let keychain = files::home().join("Library/Keychains/login.keychain-db");
        let places = [
            session.home.join(".credentials.json"),
            session.home.join("settings.json"),
            keychain,
        ];
        places.iter().any(|path| clock::has_changed(path, since))
            || couriers::started_since(store, FACTS.name, since)
                .iter()
                .any(|courier| courier.has_open(session))
            || transcript::has_reply(session, since)
    }

    fn warnings(&self, store: &Store, task: &Task, session: &Session) -> Vec<String> {
        let mut warnings = Vec::from_iter(why_without_mod(store, task, session));
        if let Err(error) = program::find(&task.environment) {
            warnings.push(format!(
                "once the session is closed, it can't be resumed: {error}"
            ));
        }
        let dir = task.work_dir();
        if let Err(why) = login::for_wake(session, dir, store.with_secret_values(&task.environment))
        {
            warnings.push(format!(
                "while the session is closed, its wake will wait, as {why}"
            ));
        }
        warnings
    }

    fn prepare(&self, environment: &mut Environment) {
        program::remember(environment);
    }

    fn confine(&self, environment: &mut Environment) {
        if environment.get(login::OWN_TOKEN).is_some() {
            environment.host_only.push(login::OWN_TOKEN.into());
        }
    }
}
