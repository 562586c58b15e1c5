//! A task as it was asked for, before it has an id.

use std::{path::PathBuf, time::Duration};

use super::{
    environment::{Environment, OsText},
    grant::NewGrant,
    ids::{EventId, TaskId},
    record::{Chain, Context, FORMAT, Target, Task},
    session::Session,
    status::Status,
    trace::{Step, Trace},
};
use crate::{
    error::{Error, Kind, Result, refuse_if},
    time::{clock, clock::Time},
    wait::plan::Planned,
};

const DEFAULT_MAX_WAKES: u32 = 20;
const MAX_WAKES: u32 = 1000;
const MAX_TEXT_BYTES: usize = 16 * 1024;

/// What its host says of the session that a new task is to wake.
#[derive(Clone, Default)]
pub struct SessionFacts {
    pub dir: Option<PathBuf>,
    pub deletion: Option<Deletion>,
}

/// When a host may delete a session that nobody uses, and how to have it kept for longer.
#[derive(Clone)]
pub struct Deletion {
    pub at: Time,
    pub fix: String,
}

pub struct NewTask {
    pub planned: Planned,
    pub context: Context,
    pub target: Target,
    pub session: SessionFacts,
    pub set_by: Option<Session>,
    pub key: Option<String>,
    pub expires: Option<Duration>,
    pub max_wakes: Option<u32>,
    pub grant: Option<NewGrant>,
    pub continues: Option<Time>,
    pub dir: PathBuf,
    pub environment: Environment,
}

pub fn check_size(name: &str, text: Option<&str>) -> Result<()> {
    refuse_if(
        text.is_some_and(|text| text.len() > MAX_TEXT_BYTES),
        format_args!(
            "{name} is longer than {} KiB; put the bulk in a file, and name that",
            MAX_TEXT_BYTES / 1024
        ),
    )
}

impl NewTask {
    /// With no notes, no key and nothing else that is optional.
    pub fn new(planned: Planned, target: Target, dir: PathBuf, environment: Environment) -> Self {
        Self {
            planned,
            context: Context::default(),
            target,
            session: SessionFacts::default(),
            set_by: None,
            key: None,
            expires: None,
            max_wakes: None,
            grant: None,
            continues: None,
            dir,
            environment,
        }
    }

    pub fn validate(&self) -> Result<()> {
        for (name, text) in self.context.fields() {
            check_size(name, text)?;
        }
        for (name, text) in [
            ("--exec", self.target.command()),
            ("--key", self.key.as_deref()),
        ] {
            check_size(name, text)?;
            refuse_if(
                text.is_some_and(|text| text.trim().is_empty()),
                format_args!("{name} is empty"),
            )?;
        }
        refuse_if(
            self.expires == Some(Duration::ZERO),
            "--expires 0 would drop every wake; give it some time, such as 30m",
        )?;
        if let Some(max_wakes) = self.max_wakes {
            refuse_if(
                !(1..=MAX_WAKES).contains(&max_wakes),
                format_args!("--max-wakes runs from 1 to {MAX_WAKES}"),
            )?;
            refuse_if(
                self.target.session().is_none(),
                "--max-wakes needs a session to wake: only an agent sets follow-ups",
            )?;
        }
        match &self.session.deletion {
            Some(Deletion { at, fix }) if self.planned.last_due() >= *at => {
                let at = clock::local(*at);
                let message = format!(
                    "its host may delete the session from {at}, before the wake; wait less long, or {fix}"
                );
                Err(Error::new(Kind::SessionExpires, message))
            }
            _ => Ok(()),
        }
    }

    pub fn to_task(&self, id: TaskId) -> Task {
        let event_id = EventId::random(id);
        let created = self.planned.start;
        let max_wakes = self.max_wakes.unwrap_or(DEFAULT_MAX_WAKES);
        let mut trace = Trace::default();
        match &self.set_by {
            Some(session) => trace.add(created, Step::Added, &format!("by {session}")),
            None => trace.add(created, Step::Added, ""),
        }
        Task {
            version: FORMAT,
            id,
            event_id,
            status: Status::Waiting { cut_off: 0 },
            note: None,
            created,
            due: self.planned.due(),
            expires: self.expires,
            target: self.target.clone(),
            set_by: self.set_by.clone(),
            context: self.context.clone(),
            key: self.key.clone(),
            continues: self.continues,
            chain: Chain {
                id: event_id,
                wake: 1,
                max_wakes,
                parent: None,
                follow_up: None,
            },
            plan: self.planned.plan.clone(),
            progress: self.planned.plan.schedule.begin(),
            without: Vec::new(),
            dir: OsText::new(&self.dir),
            session_dir: self.session.dir.as_ref().map(OsText::new),
            trace,
            environment: self.environment.clone(),
        }
    }
}
