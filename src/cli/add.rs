//! `delay add`: stores a wait as a task.

use std::{path::Path, time::Duration};

use clap::Args;
use serde::Serialize;

use super::{
    exit::{Exit, SUCCESS},
    grant_flags::GrantFlags,
    out,
    out::Format,
    plan,
    plan::DryRun,
    wait_flags::{WaitFlags, free_text},
    watch,
};
use crate::{
    error::{Error, Kind, Result},
    hosts::{sessions, sessions::Choice, table},
    store::{Store, adding, adding::Added, secrets::mask::Mask},
    sys::files,
    task::{
        Session, State, Target, TaskId,
        new::{NewTask, SessionFacts},
        record::Context,
    },
    text,
    time::{clock, duration},
    wait::kind::WaitKind,
};

const USE_THE_TOOL: &str = "use the delay_schedule tool instead, or delay_poll for a command";

#[derive(Args)]
pub struct Add {
    #[command(flatten)]
    pub flags: WaitFlags,

    /// What you see now
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = free_text, help_heading = "Context")]
    observed: Option<String>,
    /// Why you can't decide yet
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = free_text, help_heading = "Context")]
    reason: Option<String>,
    /// What to look at when the wait ends
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = free_text, help_heading = "Context")]
    recheck: Option<String>,

    #[arg(long, help = format!("Wake a session of {} [default: this agent's]", table::names(" or ")), help_heading = "Target")]
    host: Option<String>,
    /// Wake this session [default: this agent's, or the only live one here]
    #[arg(long, value_name = "ID", help_heading = "Target")]
    session: Option<String>,
    /// Run this shell command, with the event as JSON on stdin
    #[arg(long, value_name = "COMMAND", conflicts_with_all = ["host", "session"], help_heading = "Target")]
    exec: Option<String>,
    /// Wake nobody; collect the result with `delay wait`
    #[arg(long, conflicts_with_all = ["host", "session", "exec"], help_heading = "Target")]
    no_wake: bool,

    /// Replace the pending task with this key and target
    #[arg(long, value_name = "NAME", help_heading = "Task")]
    key: Option<String>,
    /// Drop the wake if it is this late
    #[arg(long, value_name = "DUR", value_parser = duration::parse, help_heading = "Task")]
    expires: Option<Duration>,
    /// Store this secret variable on disk, so that it outlasts a reboot
    #[arg(
        long,
        value_name = "NAME",
        value_delimiter = ',',
        help_heading = "Task"
    )]
    env: Vec<String>,
    /// End a chain of follow-ups after this many wakes [default: 20]
    #[arg(long, value_name = "N", help_heading = "Task")]
    max_wakes: Option<u32>,

    /// Print only the id, and warnings
    #[arg(long, short, help_heading = "Output")]
    quiet: bool,
    /// Print JSON
    #[arg(long, help_heading = "Output")]
    json: bool,

    #[command(flatten)]
    grant: GrantFlags,
}

#[derive(Serialize)]
struct Stored<'a> {
    id: TaskId,
    state: State,
    due: String,
    target: String,
    replaced: bool,
    warnings: &'a [String],
}

impl Add {
    /// For a slash command: wakes the session in which it was typed, unless it says otherwise.
    pub fn default_to(&mut self, session: &Session) {
        if self.host.is_none() && self.session.is_none() && self.exec.is_none() && !self.no_wake {
            self.host = Some(session.host.clone());
            self.session = Some(session.id.to_string());
        }
    }

    fn context(&self) -> Context {
        Context {
            action: self.flags.action.clone(),
            observed: self.observed.clone(),
            reason: self.reason.clone(),
            recheck: self.recheck.clone(),
        }
    }

    fn target(&self, store: &Store, dir: &Path, agents: &[Session]) -> Result<Target> {
        if let Some(command) = &self.exec {
            return Ok(Target::Exec(command.clone()));
        }
        let choice = Choice {
            host: self.host.as_deref(),
            id: self.session.as_deref(),
        };
        let is_for_agent = choice.is_given()
            || self.context().is_decision()
            || !self.grant.request().is_empty()
            || !agents.is_empty();
        if self.no_wake || !is_for_agent {
            return Ok(Target::Nobody);
        }
        Ok(Target::Session(choice.resolve(store, dir)?))
    }

    fn new_task(&self, store: &Store) -> Result<NewTask> {
        let planned = self.flags.plan(WaitKind::Stored)?;
        let dir = files::current_dir()?;
        let agents = sessions::agents();
        // Otherwise a granted shell could start a fresh chain from every wake.
        let is_limited =
            |agent| matches!(store.woken_task(agent), Ok(Some(task)) if !store.is_unlimited(&task));
        if agents.iter().any(is_limited) {
            return Err(Error::new(
                Kind::Woken,
                "a woken turn can only set a follow-up, with the delay_schedule tool",
            ));
        }
        let target = self.target(store, &dir, &agents)?;
        let session = match target.session() {
            Some(session) => sessions::facts(store, session)?,
            None => SessionFacts::default(),
        };
        let grant = if self.grant.request().is_empty() {
            None
        } else {
            Some(
                self.grant
                    .resolve(&target, session.dir.as_ref().unwrap_or(&dir))?,
            )
        };
        Ok(NewTask {
            grant,
            continues: None,
            environment: table::environment(target.session(), &self.env)?,
            set_by: agents
                .iter()
                .find(|&agent| Some(agent) == target.session())
                .or(agents.first())
                .cloned(),
            context: self.context(),
            key: self.key.clone(),
            expires: self.expires,
            max_wakes: self.max_wakes,
            session,
            planned,
            target,
            dir,
        })
    }

    pub fn run(&self, store: &Store) -> Exit {
        let format = Format { json: self.json };
        let new = self.new_task(store)?;
        new.validate()?;
        if self.flags.dry_run {
            if let Err(error) = adding::preflight(&new) {
                out::note(&error.message);
            }
            return format.report(
                &DryRun::of(
                    &new.planned,
                    new.context.action.as_deref(),
                    Some(&new.target),
                ),
                &summary(&new),
            );
        }
        new.planned.save_prompt()?;
        let Added { task, replaced } = store.add(&new).map_err(|mut error| {
            if error.kind == Kind::AccessDenied && new.set_by.is_some() {
                error.message +=
                    &format!(". An agent's sandbox can't write to the store: {USE_THE_TOOL}");
            }
            error
        })?;
        let warnings = watch::see_to_wake(store, &task);
        let stored = Stored {
            id: task.id,
            state: task.state(),
            due: clock::stamp(task.due),
            target: task.target.to_string(),
            replaced,
            warnings: &warnings,
        };
        format
            .report(&stored, task.id.as_str())
            .map_err(|error| error.within(format_args!("task {} is stored", task.id)))?;
        if !self.quiet {
            let replacement = if replaced {
                "replaced the task with this key; "
            } else {
                ""
            };
            out::aside(&format!(
                "{replacement}{}",
                Mask::of(&new.environment).apply(&summary(&new))
            ));
        }
        for warning in &warnings {
            out::note(warning);
        }
        Ok(SUCCESS)
    }
}

fn summary(new: &NewTask) -> String {
    let then = match &new.target {
        Target::Nobody => "wakes nobody: collect the result with `delay wait`".to_owned(),
        Target::Exec(command) => format!("runs: {}", text::one_line(command)),
        Target::Session(session) => match &new.grant {
            Some(grant) => {
                let grant = grant.for_wake_by(new.planned.latest_wake());
                format!(
                    "wakes {session}, which may use {}",
                    grant.describe(new.planned.start)
                )
            }
            None => format!(
                "wakes {session}, reassess-only: it can read, and needs `delay grant` to act"
            ),
        },
    };
    format!("{}\n{then}", plan::in_words(&new.planned))
}
