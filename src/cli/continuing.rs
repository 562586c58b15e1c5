//! `delay continue`.

use clap::Args;
use serde::Serialize;

use super::{
    exit::{Exit, SUCCESS},
    grant_flags, out,
    out::Format,
    watch,
};
use crate::{
    daemon::continuing,
    error::{Error, Kind, Result},
    hosts::{
        sessions::{
            Choice, {self},
        },
        table,
    },
    store::{Store, stalls::Stall},
    syntax::Syntax,
    sys::files,
    task::{Session, SessionId, State, TaskId, status::AFTER_RESET},
    text,
    time::{clock, notice},
};

#[derive(Args)]
pub struct Continue {
    #[arg(long, help = format!("Only sessions of {}", table::names(", or of ")))]
    host: Option<String>,
    /// This session [default: the one that a usage limit has stopped]
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// When the limit resets, if the service did not say
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Continued<'a> {
    id: TaskId,
    state: State,
    due: String,
    host: &'a str,
    session: &'a SessionId,
    warnings: &'a [String],
}

impl Continue {
    /// For a slash command.
    pub fn default_to(&mut self, session: &Session) {
        if self.host.is_none() && self.session.is_none() {
            self.host = Some(session.host.clone());
            self.session = Some(session.id.to_string());
        }
    }

    /// The only one that fits the flags, or else the only one in this project.
    fn stall(&self, store: &Store) -> Result<Stall> {
        let choice = Choice {
            host: self.host.as_deref(),
            id: self.session.as_deref(),
        };
        let mut stalls = choice.narrow(continuing::stalls(store), |stall| &stall.session)?;
        let here = files::current_dir()?;
        let is_here = |stall: &Stall| stall.dir.as_path().starts_with(files::project_root(&here));
        if stalls.iter().any(is_here) {
            stalls.retain(is_here);
        }
        match &stalls[..] {
            [only] => Ok(only.clone()),
            [] if self.session.is_some() => Err(Error::new(
                Kind::NoSession,
                "no usage limit has stopped that session, or it has gone on since",
            )),
            [] => Err(Error::new(
                Kind::NoSession,
                "no session is stopped by a usage limit",
            )),
            several => {
                let line = |stall: &Stall| {
                    let stopped = clock::relative(stall.at, clock::now());
                    format!(
                        "{}    {stopped}, in {}",
                        sessions::as_flags(&stall.session),
                        stall.dir.as_path().display()
                    )
                };
                let message = format!(
                    "a usage limit has stopped several sessions; name one:{}",
                    text::joined(several.iter().map(line), "")
                );
                Err(Error::new(Kind::WhichSession, message))
            }
        }
    }

    pub fn run(&self, store: &Store) -> Exit {
        grant_flags::refuse_unless_user("have a session go on with its own permissions")?;
        let stall = self.stall(store)?;
        let session = &stall.session;
        let reset = match (&self.until, stall.reset) {
            (Some(text), _) => notice::parse(text, clock::now(), Syntax::Flags)?.time,
            (None, Some(reset)) => reset,
            (None, None) => {
                return Err(Error::usage(format!(
                    "the service did not say when the limit of {session} resets; give --until TIME"
                )));
            }
        };
        let task = continuing::add(
            store,
            &stall,
            reset + AFTER_RESET,
            table::environment(Some(session), &[])?,
        )?;
        let warnings = watch::see_to_wake(store, &task);
        let due = task.ready_at().max(task.due);
        let continued = Continued {
            id: task.id,
            state: task.state(),
            due: clock::stamp(due),
            host: &session.host,
            session: &session.id,
            warnings: &warnings,
        };
        self.format.report(&continued, task.id.as_str())?;
        let when = format!(
            "{} ({})",
            clock::relative(due, clock::now()),
            clock::local(due)
        );
        out::aside(&format!(
            "{session} goes on {when}, with its own permissions, unless it has by then"
        ));
        for warning in &warnings {
            out::note(warning);
        }
        Ok(SUCCESS)
    }
}
