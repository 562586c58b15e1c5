//! Works out which session is meant: from the flags, an agent's shell, or what is live.

use std::{env, path::Path};

use super::{
    couriers::LiveSession,
    host::Host,
    moves,
    table::{
        ALL, {self},
    },
};
use crate::{
    error::{Error, Kind, Result},
    store::Store,
    task::{Session, SessionId, new::SessionFacts},
    text,
};

const MAX_LISTED: usize = 10;

/// The sessions whose shell this process runs in. Empty for the user's own; two when one agent started another.
pub fn agents() -> Vec<Session> {
    let session_of = |host: &&Host| {
        let id = SessionId::parse(&env::var(host.facts.session_variable).ok()?).ok()?;
        Some(host.facts.session(id))
    };
    ALL.iter().filter_map(session_of).collect()
}

pub fn live(store: &Store) -> Vec<LiveSession> {
    let mut all: Vec<LiveSession> = Vec::new();
    for live in ALL.iter().flat_map(|host| host.sessions.live(store)) {
        if !all.iter().any(|listed| listed.session == live.session) {
            all.push(live);
        }
    }
    all
}

pub fn facts(store: &Store, session: &Session) -> Result<SessionFacts> {
    let host = table::named(&session.host)?;
    let live = host
        .sessions
        .live(store)
        .into_iter()
        .find(|live| live.session == *session);
    let dir = live
        .map(|live| live.dir)
        .or_else(|| host.sessions.last_dir(session));
    Ok(SessionFacts {
        dir: dir.filter(|dir| dir.is_dir()),
        deletion: host.sessions.deletion(session),
    })
}

/// Its id, without the start that all of its host's share.
pub fn distinctive(session: &Session) -> &str {
    let prefix = table::named(&session.host).map_or("", |host| host.facts.id_prefix);
    session.id.as_str().trim_start_matches(prefix)
}

fn begins_with(session: &Session, typed: &SessionId) -> bool {
    let typed = typed.as_str().to_lowercase();
    [session.id.as_str(), distinctive(session)]
        .iter()
        .any(|id| id.to_lowercase().starts_with(&typed))
}

/// On a line of its own.
pub fn as_flags(session: &Session) -> String {
    format!("\n  --host {} --session {}", session.host, session.id)
}

/// One line each, as they would be named on the command line.
pub fn listed<'a>(candidates: impl IntoIterator<Item = &'a LiveSession>) -> String {
    let line =
        |live: &LiveSession| format!("{}    in {}", as_flags(&live.session), live.dir.display());
    candidates.into_iter().map(line).collect()
}

/// `--host` and `--session`, as given.
#[derive(Debug, Clone, Copy)]
pub struct Choice<'a> {
    pub host: Option<&'a str>,
    pub id: Option<&'a str>,
}

impl Choice<'_> {
    pub fn is_given(self) -> bool {
        self.host.is_some() || self.id.is_some()
    }

    /// Keeps those of `items` whose session fits the flags. An id that is nobody's whole id is the start of one.
    pub fn narrow<T>(self, mut items: Vec<T>, session: impl Fn(&T) -> &Session) -> Result<Vec<T>> {
        let host = self.host.map(table::named).transpose()?;
        items.retain(|item| host.is_none_or(|host| host.facts.name == session(item).host));
        let Some(typed) = self.id else {
            return Ok(items);
        };
        let id = SessionId::parse(typed)?;
        if items.iter().any(|item| session(item).id == id) {
            items.retain(|item| session(item).id == id);
        } else {
            items.retain(|item| begins_with(session(item), &id));
        }
        Ok(items)
    }

    /// The session to wake: the one that is named, else this agent's own, else the only live one in `dir`.
    pub fn resolve(self, store: &Store, dir: &Path) -> Result<Session> {
        let session = match self.id {
            Some(id) => self.find(store, id)?,
            None => self.pick(store, dir)?,
        };
        Ok(moves::destination(&session).unwrap_or(session))
    }

    fn find(self, store: &Store, id: &str) -> Result<Session> {
        let mut known = agents();
        known.extend(live(store).into_iter().map(|live| live.session));
        for host in ALL {
            known.extend(
                host.sessions
                    .saved(store)
                    .into_iter()
                    .map(|id| host.facts.session(id)),
            );
        }
        let mut fitting = self.narrow(known, |session| session)?;
        fitting.sort_by_key(Session::file_name);
        fitting.dedup();
        let id = text::head(id, 60);
        match &fitting[..] {
            [only] => Ok(only.clone()),
            [] => {
                let message = format!(
                    "there is no session {id}; `delay pause status` lists those that are live"
                );
                Err(Error::new(Kind::NoSession, message))
            }
            several => {
                let lines: String = several.iter().take(MAX_LISTED).map(as_flags).collect();
                Err(Error::new(
                    Kind::WhichSession,
                    format!("{id} fits {} sessions:{lines}", several.len()),
                ))
            }
        }
    }

    fn pick(self, store: &Store, dir: &Path) -> Result<Session> {
        let refuse = |message: String| Err(Error::new(Kind::WhichSession, message));
        match &self.narrow(agents(), |session| session)?[..] {
            [] => {}
            [only] => return Ok(only.clone()),
            [one, other, ..] => {
                return refuse(format!(
                    "this shell belongs to both {one} and {other}; choose with --host"
                ));
            }
        }
        let live = self.narrow(live(store), |live| &live.session)?;
        let here: Vec<_> = live
            .iter()
            .filter(|live| live.dir.canonicalize().is_ok_and(|its| its == dir))
            .collect();
        let others = "name one with --host and --session, or use --exec COMMAND or --no-wake";
        match here[..] {
            [only] => Ok(only.session.clone()),
            [] if live.is_empty() => refuse(format!("there is no live session to wake; {others}")),
            [] => refuse(format!(
                "no session is live in this directory; {others}. Live elsewhere:{}",
                listed(&live)
            )),
            _ => refuse(format!(
                "several sessions are live in this directory; {others}:{}",
                listed(here)
            )),
        }
    }
}
