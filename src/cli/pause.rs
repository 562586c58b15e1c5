//! `delay pause` and `delay resume`.

use std::time::Duration;

use clap::Args;

use super::{exit, exit::Exit, out};
use crate::{
    error::{Error, Kind, Result, refuse_if},
    hosts::{LiveSession, sessions, sessions::Choice},
    pause::{
        commands,
        commands::{Status, Verb},
        hold,
        machine::{Mode, Phase},
    },
    store::Store,
    sys::{stopwatch::Stopwatch, wakeup},
    time::duration,
};

/// A forced stop takes a moment, and is worth waiting for.
const FORCE_TIME: Duration = Duration::from_secs(5);

#[derive(Args)]
pub struct Resume {
    /// Only sessions of dsh, or of claude
    #[arg(long)]
    host: Option<String>,
    /// This session [default: the only one that it could be]
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Every session that it applies to
    #[arg(long, conflicts_with = "session")]
    all: bool,
    /// Print JSON: an object, or with --all an array
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub struct Pause {
    /// safe (or wait) lets the running step finish; force (or stop) cancels it; status only looks
    mode: Option<String>,
    /// Resume by itself after this long
    #[arg(long = "for", value_name = "DUR", value_parser = duration::parse)]
    length: Option<Duration>,
    /// Return only once the agent is held; exit 1 if its turn ends first
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    whom: Resume,
}

impl Pause {
    pub fn run(&self) -> Exit {
        let verb = self.mode.as_deref().unwrap_or_default().parse()?;
        refuse_if(
            self.wait && !matches!(verb, Verb::Pause(_)),
            "--wait needs a pause to wait for",
        )?;
        self.whom.act(verb, self.length, self.wait)
    }
}

/// Looks again until the pause has taken hold or come to nothing.
fn settled(store: &Store, live: &LiveSession, mut status: Status, patient: bool) -> Result<Status> {
    let watch = Stopwatch::start();
    let was_forced = status.mode == Some(Mode::Force);
    while status.phase == Phase::Pausing
        && (patient || (status.mode == Some(Mode::Force) && watch.read() < FORCE_TIME))
    {
        wakeup::sleep(Some(
            (watch.read() / 8).clamp(Duration::from_millis(1), Duration::from_millis(100)),
        ))?;
        let now = sessions::live(store)
            .into_iter()
            .find(|now| now.session == live.session);
        status = commands::act(
            store,
            &now.ok_or_else(|| Error::new(Kind::NoSession, "the session has closed"))?,
            Verb::Status,
            None,
        )?;
    }
    if was_forced && status.mode == Some(Mode::Safe) {
        status.warning =
            Some("there was no step that could be cancelled, so this is a safe pause".into());
    }
    Ok(status)
}

impl Resume {
    pub fn run(&self) -> Exit {
        self.act(Verb::Resume, None, false)
    }

    fn candidates(&self, store: &Store, verb: Verb) -> Result<Vec<LiveSession>> {
        let (choice, agents) = (
            Choice {
                host: self.host.as_deref(),
                id: self.session.as_deref(),
            },
            sessions::agents(),
        );
        let mut live = choice.narrow(sessions::live(store), |live| &live.session)?;
        live.retain(|live| agents.is_empty() || agents.contains(&live.session));
        let is_held = |live: &LiveSession| hold::is_held(store, &live.session, &live.activity);
        let fitting: Vec<_> = live
            .iter()
            .filter(|live| is_held(live) || (live.activity.busy && verb != Verb::Resume))
            .cloned()
            .collect();
        let refuse = |code, message: String| Err(Error::new(code, message));
        match (&fitting[..], &live[..]) {
            _ if verb == Verb::Status && (self.all || (!self.json && self.session.is_none())) => {
                Ok(live)
            }
            (_, [_, _, ..]) if self.session.is_some() => refuse(
                Kind::WhichSession,
                format!("that id fits several sessions:{}", sessions::listed(&live)),
            ),
            ([_], _) => Ok(fitting),
            ([], [_]) => Ok(live),
            (_, []) => refuse(
                Kind::NoSession,
                format!(
                    "no {} is live",
                    self.session
                        .as_ref()
                        .map_or("session".into(), |id| format!("session {id}"))
                ),
            ),
            ([], _) if verb == Verb::Resume => refuse(Kind::NotPaused, "no agent is paused".into()),
            ([], _) if verb != Verb::Status => refuse(
                Kind::Idle,
                "every agent is idle, so there is nothing to pause".into(),
            ),
            _ if self.all => Ok(fitting),
            _ => refuse(
                Kind::WhichSession,
                format!(
                    "choose a session, or give --all:{}",
                    sessions::listed(if fitting.is_empty() { &live } else { &fitting })
                ),
            ),
        }
    }

    fn act(&self, verb: Verb, length: Option<Duration>, patient: bool) -> Exit {
        let store = Store::locate();
        let candidates = self.candidates(&store, verb)?;
        // All are asked before any is waited for, and one refusal stops no other.
        let asked: Vec<_> = candidates
            .iter()
            .map(|live| (live, commands::act(&store, live, verb, length)))
            .collect();
        let (mut statuses, mut refusals) = (Vec::new(), Vec::new());
        for (live, status) in asked {
            match status.and_then(|status| {
                if verb == Verb::Status {
                    Ok(status)
                } else {
                    settled(&store, live, status, patient)
                }
            }) {
                Ok(status) => statuses.push(status),
                Err(error) => refusals.push(error.within(&live.session)),
            }
        }
        let last = refusals.pop_if(|_| statuses.is_empty());
        refusals
            .iter()
            .for_each(|error| out::complain(&error.message));
        last.map_or(Ok(()), Err)?;
        statuses
            .iter()
            .filter_map(|status| status.warning.as_ref())
            .for_each(|warning| out::note(warning));
        let lines: Vec<_> = statuses
            .iter()
            .map(|status| format!("{} session {}: {status}", status.host, status.session))
            .collect();
        let text = if lines.is_empty() {
            "no session is live".into()
        } else {
            lines.join("\n")
        };
        if self.all {
            out::report(self.json, &statuses, &text)
        } else {
            out::report(self.json, &statuses.first(), &text)
        }?;
        let is_missed =
            matches!(verb, Verb::Pause(_)) && statuses.iter().any(|status| status.mode.is_none());
        Ok(refusals.first().map_or(is_missed.into(), exit::for_error))
    }
}
