//! `delay add`: stores a wait as a task.

use std::{path::Path, time::Duration};

use clap::Args;
use serde_json::json;

use super::{
    exit::Exit,
    out,
    wait_flags::{WaitFlags, free_text, plan_json, plan_text},
    watch,
};
use crate::{
    error::{Error, Kind, Result},
    hosts,
    hosts::{sessions, sessions::Choice},
    store::{Store, adding::NewTask},
    sys::files,
    task::{Session, Target, Task, record::Context},
    text,
    time::{clock, duration},
    wait::request::WaitKind,
};

const USE_THE_TOOL: &str = "use the delay_schedule tool instead, or delay_poll for a command";

#[derive(Args)]
pub struct Add {
    #[command(flatten)]
    flags: WaitFlags,

    /// What you see now
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = free_text, help_heading = "Context")]
    observed: Option<String>,
    /// Why you can't decide yet
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = free_text, help_heading = "Context")]
    reason: Option<String>,
    /// What to look at when the wait ends
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = free_text, help_heading = "Context")]
    recheck: Option<String>,

    /// Wake a session of dsh or claude [default: this agent's]
    #[arg(long, help_heading = "Target")]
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
}

impl Add {
    /// For a slash command: wakes the session in which it was typed, unless it says otherwise.
    pub fn default_to(&mut self, session: &Session) {
        if self.host.is_none() && self.session.is_none() && self.exec.is_none() && !self.no_wake {
            (self.host, self.session) = (Some(session.host.clone()), Some(session.id.clone()));
        }
    }

    fn target(&self, store: &Store, dir: &Path, is_for_agent: bool) -> Result<Target> {
        let choice = Choice {
            host: self.host.as_deref(),
            id: self.session.as_deref(),
        };
        Ok(match &self.exec {
            Some(command) => Target::Exec(command.clone()),
            None if !self.no_wake && (choice.is_given() || is_for_agent) => {
                Target::Session(choice.resolve(store, dir)?)
            }
            None => Target::Nobody,
        })
    }

    fn order(&self, store: &Store) -> Result<NewTask> {
        let (planned, dir, agents) = (
            self.flags.plan(WaitKind::Stored)?,
            files::current_dir()?,
            sessions::agents(),
        );
        // Or a granted shell could start a fresh chain from every wake.
        if agents
            .iter()
            .any(|agent| matches!(store.woken_task(agent), Ok(Some(_))))
        {
            return Err(Error::new(
                Kind::Woken,
                "a woken turn can only set a follow-up, with the delay_schedule tool",
            ));
        }
        let context = Context {
            action: self.flags.action.clone(),
            observed: self.observed.clone(),
            reason: self.reason.clone(),
            recheck: self.recheck.clone(),
        };
        let target = self.target(store, &dir, context.is_decision() || !agents.is_empty())?;
        Ok(NewTask {
            environment: hosts::environment(target.session(), &self.env)?,
            set_by: agents
                .iter()
                .find(|&agent| Some(agent) == target.session())
                .or(agents.first())
                .cloned(),
            session: target
                .session()
                .map(|session| sessions::facts(store, session))
                .transpose()?
                .unwrap_or_default(),
            key: self.key.clone(),
            expires: self.expires,
            max_wakes: self.max_wakes,
            planned,
            context,
            target,
            dir,
        })
    }

    pub fn run(&self) -> Exit {
        let store = Store::locate();
        let order = self.order(&store)?;
        order.check()?;
        if self.flags.dry_run {
            order
                .preflight()
                .unwrap_or_else(|error| out::note(&error.message));
            let mut plan = plan_json(&order.planned, order.context.action.as_deref());
            plan["target"] = order.target.to_string().into();
            return out::report(self.json, &plan, &summary(&order));
        }
        order.planned.save_prompt()?;
        let (task, replaced) = store.add(&order).map_err(|mut error| {
            if error.kind == Kind::AccessDenied && order.set_by.is_some() {
                error.message +=
                    &format!(". An agent's sandbox can't write to the store: {USE_THE_TOOL}");
            }
            error
        })?;
        let warnings = warnings(&store, &task);
        let stored = json!({ "success": true, "id": task.id, "state": task.state, "due": clock::stamp(task.due), "target": task.target.to_string(), "replaced": replaced, "warnings": warnings });
        out::report(self.json, &stored, &task.id)
            .map_err(|error| error.within(format_args!("task {} is stored", task.id)))?;
        if !self.quiet {
            let replacement = if replaced {
                "replaced the task with this key; "
            } else {
                ""
            };
            out::aside(&format!(
                "{replacement}{}",
                order.environment.mask().apply(&summary(&order))
            ));
        }
        warnings.iter().for_each(|warning| out::note(warning));
        Ok(0)
    }
}

fn summary(order: &NewTask) -> String {
    let then = match &order.target {
        Target::Nobody => "wakes nobody: collect the result with `delay wait`".to_owned(),
        Target::Exec(command) => format!("runs: {}", text::one_line(command)),
        Target::Session(session) => {
            format!("wakes {session}, reassess-only: it can read, and needs `delay grant` to act")
        }
    };
    format!("{}\n{then}", plan_text(&order.planned))
}

/// Whatever stands between the stored task and its wake.
fn warnings(store: &Store, task: &Task) -> Vec<String> {
    let mut warnings: Vec<_> = watch::ensure(store).into_iter().collect();
    let host = task
        .target
        .session()
        .and_then(|session| hosts::named(&session.host).ok());
    warnings.extend(host.into_iter().flat_map(|host| host.warnings(store, task)));
    warnings
}
