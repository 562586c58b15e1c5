//! Works out which session is meant: from the flags, an agent's shell, or what is live.

use std::path::Path;

use super::{ALL, Live, moves, named};
use crate::{
    error::{Error, Result},
    task::{Session, Store},
    text,
};

/// The sessions whose shell this process runs in. Empty for the user's own; two when one agent started another.
pub fn agents() -> Vec<Session> {
    ALL.iter().filter_map(|host| host.session(&std::env::var(host.session_variable()).ok()?).ok()).collect()
}

pub fn live(store: &Store) -> Vec<Live> {
    let mut all: Vec<Live> = Vec::new();
    for live in ALL.iter().flat_map(|host| host.live(store)) {
        if !all.iter().any(|listed| listed.session == live.session) {
            all.push(live);
        }
    }
    all
}

/// One line each, as they would be named on the command line.
pub fn listed<'a>(candidates: impl IntoIterator<Item = &'a Live>) -> String {
    let line = |live: &Live| {
        format!("\n  --host {} --session {}    in {}", live.session.host, live.session.id, live.dir.display())
    };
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

    /// Keeps those of `items` whose session fits the flags.
    pub fn narrow<T>(self, mut items: Vec<T>, session: impl Fn(&T) -> &Session) -> Result<Vec<T>> {
        let host = self.host.map(named).transpose()?;
        let id = self.id.map(|id| ALL[0].session(id)).transpose()?.map(|session| session.id);
        items.retain(|item| {
            host.is_none_or(|host| host.name() == session(item).host)
                && id.as_ref().is_none_or(|id| *id == session(item).id)
        });
        Ok(items)
    }

    /// The session to wake: the one that is named, else this agent's own, else the only live one in `dir`.
    pub fn resolve(self, store: &Store, dir: &Path) -> Result<Session> {
        self.pick(store, dir).map(|session| moves::destination(&session).unwrap_or(session))
    }

    fn pick(self, store: &Store, dir: &Path) -> Result<Session> {
        let refuse = |message: String| Err(Error::refused("which_session", message));
        match &self.narrow(agents(), |session| session)?[..] {
            [] => {}
            [only] => return Ok(only.clone()),
            [one, other, ..] => {
                return refuse(format!("this shell belongs to both {one} and {other}; choose with --host"));
            }
        }
        let live = self.narrow(live(store), |live| &live.session)?;
        if let Some(id) = self.id {
            if let [only] = &live[..] {
                return Ok(only.session.clone());
            }
            let mut sessions =
                self.narrow(ALL.iter().map(|host| host.session(id)).collect::<Result<_>>()?, |session| session)?;
            sessions
                .retain(|session| self.host.is_some() || named(&session.host).is_ok_and(|host| host.knows(session)));
            return match &sessions[..] {
                [only] => Ok(only.clone()),
                _ => refuse(format!(
                    "can't tell whose session {} is; add --host dsh or --host claude",
                    text::head(id, 60)
                )),
            };
        }
        let here: Vec<_> = live.iter().filter(|live| live.dir.canonicalize().is_ok_and(|its| its == dir)).collect();
        let others = "name one with --host and --session, or use --exec COMMAND or --no-wake";
        match here[..] {
            [only] => Ok(only.session.clone()),
            [] if live.is_empty() => refuse(format!("there is no live session to wake; {others}")),
            [] => refuse(format!("no session is live in this directory; {others}. Live elsewhere:{}", listed(&live))),
            _ => refuse(format!("several sessions are live in this directory; {others}:{}", listed(here))),
        }
    }
}
