//! `delay pause` and `delay resume`.

use std::time::Duration;

use clap::Args;

use super::{
    exit,
    exit::{Exit, FAILURE, SUCCESS},
    out,
};
use crate::{
    error::{Error, Kind, Result, refuse_if},
    hosts::{couriers::LiveSession, sessions, sessions::Choice, table},
    pause::{
        commands::{
            Agent, PauseReport, Verb, {self},
        },
        hold,
        machine::{Mode, Phase},
    },
    store::Store,
    sys::{stopwatch::Stopwatch, wakeup},
    task::Session,
    text,
    time::duration,
};

/// A forced stop takes a moment, and is worth waiting for.
const FORCE_TIME: Duration = Duration::from_secs(5);

#[derive(Args)]
pub struct SessionFlags {
    #[arg(long, help = format!("Only sessions of {}", table::names(", or of ")))]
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
pub struct PauseFlags {
    /// safe (or wait) lets the running step finish; force (or stop) cancels it; status only looks
    mode: Option<String>,
    /// Resume by itself after this long
    #[arg(long = "for", value_name = "DUR", value_parser = duration::parse)]
    length: Option<Duration>,
    /// Return only once the agent is held; exit 1 if its turn ends first
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    whom: SessionFlags,
}

/// Which pauses are waited for until they hold.
#[derive(Clone, Copy, PartialEq)]
enum Await {
    Forced,
    All,
}

impl PauseFlags {
    pub fn run(&self, store: &Store) -> Exit {
        let verb = match &self.mode {
            Some(word) => word.parse()?,
            None => Verb::Pause(None),
        };
        refuse_if(
            self.wait && !matches!(verb, Verb::Pause(_)),
            "--wait needs a pause to wait for",
        )?;
        self.whom.act(
            store,
            verb,
            self.length,
            if self.wait { Await::All } else { Await::Forced },
        )
    }
}

fn ask(
    store: &Store,
    live: &LiveSession,
    verb: Verb,
    length: Option<Duration>,
) -> Result<PauseReport> {
    let pausing = table::named(&live.session.host)?.pausing;
    commands::act(
        store,
        &Agent {
            session: &live.session,
            activity: &live.activity,
            pausing,
        },
        verb,
        length,
    )
}

/// Looks again until the pause has taken hold or come to nothing.
fn settled(
    store: &Store,
    session: &Session,
    mut report: PauseReport,
    awaited: Await,
) -> Result<PauseReport> {
    let watch = Stopwatch::start();
    let was_forced = report.mode == Some(Mode::Force);
    while report.phase == Phase::Pausing {
        let is_being_forced = report.mode == Some(Mode::Force) && watch.read() < FORCE_TIME;
        if awaited == Await::Forced && !is_being_forced {
            break;
        }
        wakeup::sleep(Some(
            (watch.read() / 8).clamp(Duration::from_millis(1), Duration::from_millis(100)),
        ))?;
        let Some(live) = sessions::live(store)
            .into_iter()
            .find(|live| live.session == *session)
        else {
            return Err(Error::new(Kind::NoSession, "the session has closed"));
        };
        report = ask(store, &live, Verb::Status, None)?;
    }
    if was_forced && report.mode == Some(Mode::Safe) {
        report.warning =
            Some("there was no step that could be cancelled, so this is a safe pause".into());
    }
    Ok(report)
}

impl SessionFlags {
    pub fn resume(&self, store: &Store) -> Exit {
        self.act(store, Verb::Resume, None, Await::Forced)
    }

    /// The live sessions that fit the flags. An agent can only reach its own.
    fn named(&self, store: &Store) -> Result<Vec<LiveSession>> {
        let choice = Choice {
            host: self.host.as_deref(),
            id: self.session.as_deref(),
        };
        let agents = sessions::agents();
        let mut live = choice.narrow(sessions::live(store), |live| &live.session)?;
        live.retain(|live| agents.is_empty() || agents.contains(&live.session));
        Ok(live)
    }

    fn candidates(&self, store: &Store, verb: Verb) -> Result<Vec<LiveSession>> {
        let live = self.named(store)?;
        if verb == Verb::Status && (self.all || (!self.json && self.session.is_none())) {
            return Ok(live);
        }
        match (live.len(), &self.session) {
            (0, Some(id)) => {
                return Err(Error::new(
                    Kind::NoSession,
                    format!("no session {id} is live"),
                ));
            }
            (0, None) => return Err(Error::new(Kind::NoSession, "no session is live")),
            (1, _) => return Ok(live),
            (_, Some(_)) => {
                let message = format!("that id fits several sessions:{}", sessions::listed(&live));
                return Err(Error::new(Kind::WhichSession, message));
            }
            (_, None) => {}
        }
        let applies_to = |live: &&LiveSession| {
            hold::is_held(store, &live.session, &live.activity)
                || (live.activity.busy && verb != Verb::Resume)
        };
        let fitting: Vec<_> = live.iter().filter(applies_to).cloned().collect();
        let choices = match (fitting.len(), verb) {
            (0, Verb::Resume) => return Err(Error::new(Kind::NotPaused, "no agent is paused")),
            (0, Verb::Pause(_)) => {
                return Err(Error::new(
                    Kind::Idle,
                    "every agent is idle, so there is nothing to pause",
                ));
            }
            (0, Verb::Status) => &live,
            (count, _) if count == 1 || self.all => return Ok(fitting),
            _ => &fitting,
        };
        Err(Error::new(
            Kind::WhichSession,
            format!(
                "choose a session, or give --all:{}",
                sessions::listed(choices)
            ),
        ))
    }

    fn act(&self, store: &Store, verb: Verb, length: Option<Duration>, awaited: Await) -> Exit {
        let candidates = self.candidates(store, verb)?;
        // All are asked before any is waited for, and one refusal stops no other.
        let answers: Vec<_> = candidates
            .iter()
            .map(|live| ask(store, live, verb, length))
            .collect();
        let mut reports = Vec::new();
        let mut refusals = Vec::new();
        for (live, mut answer) in candidates.iter().zip(answers) {
            if verb != Verb::Status {
                answer = answer.and_then(|report| settled(store, &live.session, report, awaited));
            }
            match answer {
                Ok(report) => reports.push(report),
                Err(error) => refusals.push(error.within(&live.session)),
            }
        }
        // With nothing else to report, the last refusal is the command's own.
        let failure = if reports.is_empty() {
            refusals.pop()
        } else {
            None
        };
        for refusal in &refusals {
            out::complain(&refusal.message);
        }
        if let Some(error) = failure {
            return Err(error);
        }
        self.print(&reports)?;
        let is_missed =
            matches!(verb, Verb::Pause(_)) && reports.iter().any(|report| report.mode.is_none());
        Ok(match refusals.first() {
            Some(refusal) => exit::for_error(refusal),
            None if is_missed => FAILURE,
            None => SUCCESS,
        })
    }

    fn print(&self, reports: &[PauseReport]) -> Result<()> {
        for warning in reports.iter().filter_map(|report| report.warning.as_ref()) {
            out::note(warning);
        }
        if self.json && self.all {
            out::json(&reports)
        } else if self.json {
            out::json(&reports.first())
        } else if reports.is_empty() {
            out::line("no session is live")
        } else {
            let lines = reports
                .iter()
                .map(|report| format!("{} session {}: {report}", report.host, report.session));
            out::line(&text::joined(lines, "\n"))
        }
    }
}
