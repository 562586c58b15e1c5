//! Which DSH gets a wake, and why it waits if none does.

use super::{facts::FACTS, sessions, setup};
use crate::{
    hosts::{
        couriers,
        couriers::CourierInfo,
        host::{Fallback, Routing},
    },
    store::Store,
    sys::files,
    task::{Session, Task, environment::Environment, notice::NOTIFY_VARIABLE},
    time::{clock, clock::Time},
};

const LOGIN_FILES: [&str; 2] = [".credentials.yaml", ".env"];
/// DSH keeps a variable with one of these in its name from the commands that it runs.
const SECRET_PARTS: [&str; 4] = ["KEY", "PASSWORD", "SECRET", "TOKEN"];

pub struct DshRouting;

fn why_away(store: &Store, session: &Session) -> &'static str {
    if !setup::has_plugin(&session.home) {
        "waiting for DSH, whose plugin is not installed: run `delay install dsh`, and start `dsh --profile web`"
    } else if setup::has_lost_its_program(&session.home) {
        "waiting for DSH, whose plugin can't find `delay` since that was moved: run `delay install dsh`, and restart DSH"
    } else if couriers::all(store, FACTS.name)
        .iter()
        .any(CourierInfo::is_outdated)
    {
        "waiting for DSH, which runs an older `delay`: run `delay install dsh`, and restart DSH"
    } else {
        "waiting for DSH, which is not running: start `dsh --profile web`"
    }
}

impl Routing for DshRouting {
    fn couriers_for<'a>(
        &self,
        running: &'a [CourierInfo],
        session: &Session,
    ) -> Vec<&'a CourierInfo> {
        let have_it_open: Vec<_> = running
            .iter()
            .filter(|courier| courier.has_open(session))
            .collect();
        if !have_it_open.is_empty() {
            return have_it_open;
        }
        let have_it_saved: Vec<_> = running
            .iter()
            .filter(|courier| sessions::is_saved_in(&courier.home, &session.id))
            .collect();
        if !have_it_saved.is_empty() || sessions::is_saved_in(&session.home, &session.id) {
            return have_it_saved;
        }
        // It is nowhere, and any DSH can say so.
        running.iter().collect()
    }

    fn without_courier(&self, store: &Store, _: &Task, session: &Session) -> Fallback {
        Fallback::Away(why_away(store, session).into())
    }

    /// The signs of a new key: a changed file in DSH's home, a restarted DSH, or new entries in the session's log.
    fn has_new_login(&self, store: &Store, session: &Session, since: Time) -> bool {
        let logins = LOGIN_FILES.iter().map(|name| session.home.join(name));
        let logs = sessions::folders(&session.home, &session.id)
            .into_iter()
            .flat_map(|folder| files::paths(&folder));
        logins
            .chain(logs)
            .any(|path| clock::has_changed(&path, since))
            || !couriers::started_since(store, FACTS.name, since).is_empty()
    }

    fn warnings(&self, store: &Store, _: &Task, session: &Session) -> Vec<String> {
        if self
            .couriers_for(&couriers::running(store, FACTS.name), session)
            .is_empty()
        {
            vec![format!("once due, it will be {}", why_away(store, session))]
        } else {
            Vec::new()
        }
    }

    fn confine(&self, environment: &mut Environment) {
        let is_kept_back = |name: &str| {
            SECRET_PARTS
                .iter()
                .any(|part| name.to_uppercase().contains(part))
        };
        if environment.get(NOTIFY_VARIABLE).is_none() {
            return environment.remove(is_kept_back);
        }
        // The user's notifier may need them.
        environment.host_only = environment
            .all()
            .map(|(name, _)| name.clone())
            .filter(|name| is_kept_back(name))
            .collect();
    }
}
