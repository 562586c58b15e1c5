//! Adding, following up and cancelling: what the command line, slash commands and agent tools all do to the store.

use std::{fs, os::unix::fs::symlink, path::PathBuf, thread::sleep, time::Duration};

use super::{Store, records::Dir};
use crate::{
    error::{Error, IoContext, Kind, Result, refuse_if},
    sys::{files, stopwatch::Stopwatch},
    task::{
        Session, State, Target, Task,
        environment::{Environment, OsText},
        record::{Chain, Context, DEFAULT_MAX_WAKES, VERSION, check_size, new_id},
        trace::Trace,
    },
    text,
    time::{clock, clock::Time},
    wait::{request::Planned, self_match},
};

const MAX_PER_SESSION: usize = 1000;
const MAX_WAKES: u32 = 1000;
/// Longer than it takes to stop a process group that ignores TERM.
const STOP_TIME: Duration = Duration::from_secs(15);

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

/// A task as it was asked for.
pub struct NewTask {
    pub planned: Planned,
    pub context: Context,
    pub target: Target,
    pub session: SessionFacts,
    pub set_by: Option<Session>,
    pub key: Option<String>,
    pub expires: Option<Duration>,
    pub max_wakes: Option<u32>,
    pub dir: PathBuf,
    pub environment: Environment,
}

impl NewTask {
    pub fn check(&self) -> Result<()> {
        let exec = if let Target::Exec(command) = &self.target {
            Some(command.as_str())
        } else {
            None
        };
        let others = [("--exec", exec), ("--key", self.key.as_deref())];
        self.context
            .fields()
            .into_iter()
            .chain(others)
            .try_for_each(|(name, text)| check_size(name, text))?;
        others.iter().try_for_each(|(name, text)| {
            refuse_if(
                text.is_some_and(|text| text.trim().is_empty()),
                format_args!("{name} is empty"),
            )
        })?;
        refuse_if(
            self.expires == Some(Duration::ZERO),
            "--expires 0 would drop every wake; give it some time, such as 30m",
        )?;
        refuse_if(
            self.max_wakes
                .is_some_and(|most| !(1..=MAX_WAKES).contains(&most)),
            format_args!("--max-wakes runs from 1 to {MAX_WAKES}"),
        )?;
        refuse_if(
            self.max_wakes.is_some() && self.target.session().is_none(),
            "--max-wakes needs a session to wake: only an agent sets follow-ups",
        )?;
        self.check_session_lasts()
    }

    fn check_session_lasts(&self) -> Result<()> {
        let Some(Deletion { at, fix }) = &self.session.deletion else {
            return Ok(());
        };
        let schedule = &self.planned.plan.schedule;
        if self.planned.start + schedule.last_due(&schedule.begin()) < *at {
            return Ok(());
        }
        let at = clock::local(*at);
        let message = format!(
            "its host may delete the session from {at}, before the wake; wait less long, or {fix}"
        );
        Err(Error::new(Kind::SessionExpires, message))
    }

    /// Refuses a check that isn't there to run, and a search that would find itself.
    pub fn preflight(&self) -> Result<()> {
        if let Target::Exec(command) = &self.target {
            self_match::refuse_finding_itself(&["sh".into(), "-c".into(), command.clone()])?;
        }
        self.planned
            .plan
            .check
            .iter()
            .try_for_each(|check| check.preflight(self.environment.get("PATH"), &self.dir))
    }

    pub fn to_task(&self, id: String) -> Task {
        let (event_id, created) = (format!("{id}-{}", new_id()), self.planned.start);
        let max_wakes = self.max_wakes.unwrap_or(DEFAULT_MAX_WAKES);
        let mut trace = Trace::default();
        trace.add(
            created,
            "added",
            &self
                .set_by
                .as_ref()
                .map(|session| format!("by {session}"))
                .unwrap_or_default(),
        );
        Task {
            version: VERSION,
            id,
            state: State::Waiting,
            due: self.planned.due(),
            created,
            ended: None,
            target: self.target.clone(),
            set_by: self.set_by.clone(),
            context: self.context.clone(),
            key: self.key.clone(),
            chain: Chain {
                id: event_id.clone(),
                wake: 1,
                max_wakes,
                parent: None,
                follow_up: None,
            },
            event_id,
            plan: self.planned.plan.clone(),
            progress: self.planned.plan.schedule.begin(),
            cut_off: 0,
            expires: self.expires,
            wake: None,
            note: None,
            reply: None,
            without: Vec::new(),
            dir: OsText::new(&self.dir),
            session_dir: self.session.dir.as_ref().map(OsText::new),
            trace,
            environment: Some(self.environment.clone()),
        }
    }
}

impl Store {
    /// Returns the stored task, and whether it took the place of one with the same key.
    pub fn add(&self, order: &NewTask) -> Result<(Task, bool)> {
        order.check().and_then(|()| order.preflight())?;
        let Some(key) = &order.key else {
            return Ok((self.add_new(order, self.unused_id())?, false));
        };
        let name = text::digest(&text::json(&(key, order.target.to_string())));
        let (_lock, link) = (self.lock("key", &name)?, self.path("keys").join(&name));
        let earlier = fs::read_link(&link)
            .ok()
            .and_then(|id| self.get(id.to_str()?).ok());
        if let Some(task) = earlier
            .map(|earlier| self.replace(&self.latest(earlier)?.id, order))
            .transpose()?
            .flatten()
        {
            return Ok((task, true));
        }
        // The link comes first: a crash must not leave a task that its key can't find.
        let id = self.unused_id();
        files::remove(&link)?;
        files::in_folder(files::parent(&link), || symlink(&id, &link))
            .and_then(|()| files::sync(files::parent(&link)))
            .at("write", &link)?;
        Ok((self.add_new(order, id)?, false))
    }

    fn add_new(&self, order: &NewTask, id: String) -> Result<Task> {
        if let Some(session) = order.target.session()
            && self.ids_of(session, Dir::Pending)?.len() >= MAX_PER_SESSION
        {
            return Err(Error::new(
                Kind::TooManyTasks,
                format!("{session} already has {MAX_PER_SESSION} pending tasks; cancel some"),
            ));
        }
        let task = self.kept_task(order, id)?;
        self.create(&task)
            .inspect_err(|_| drop(self.leave_vault(&task)))?;
        Ok(task)
    }

    /// The task for `order`, once a keeper has its secrets.
    fn kept_task(&self, order: &NewTask, id: String) -> Result<Task> {
        let mut task = order.to_task(id);
        task.take_out_secrets();
        if let Some(environment) = &mut task.environment {
            self.keep(&task.id, environment)?;
        }
        Ok(task)
    }

    /// One write, so that no crash leaves both tasks or neither. The new chain has no grant.
    fn replace(&self, id: &str, order: &NewTask) -> Result<Option<Task>> {
        self.update(id, |task| {
            if !task.state.is_pending() {
                return Ok(None);
            }
            refuse_if(
                !task.is_visible_to(order.set_by.as_slice()),
                "that --key belongs to a task that this agent did not set",
            )?;
            if task.taken().is_some() {
                task.wake.iter_mut().for_each(|wake| wake.superseded = true);
                return Ok(None);
            }
            *task = self.kept_task(order, task.id.clone())?;
            task.trace.add(
                task.created,
                "replaced",
                "took the place of an earlier task with this key",
            );
            Ok(Some(task.clone()))
        })
    }

    /// Adds the one follow-up that the woken turn of `parent` may set.
    pub fn follow_up(&self, parent: &str, order: &NewTask) -> Result<Task> {
        order.check()?;
        // The id is noted first, so that whatever crashes, `cancel` finds the follow-up and no second one is made.
        self.amend(parent, |parent| {
            if parent.chain.follow_up.is_none() && !parent.chain.is_last() {
                parent.chain.follow_up = Some(self.unused_id());
            }
        })?;
        self.update(parent, |parent| {
            let id = parent.chain.follow_up.clone().unwrap_or_default();
            let refuse = |code, message| Err(Error::new(code, message));
            if parent.taken().is_none() {
                return refuse(
                    Kind::Ended,
                    format!("the wake is over: its task is {}", parent.state),
                );
            } else if parent.chain.is_last() {
                return refuse(
                    Kind::ChainEnded,
                    format!(
                        "this chain has reached its limit of {}",
                        text::count(parent.chain.max_wakes, "wake")
                    ),
                );
            } else if self.read(&id)?.is_some() {
                return refuse(
                    Kind::FollowUpExists,
                    format!("a woken turn may set one follow-up, and this one has: task {id}"),
                );
            }
            let chain = Chain {
                wake: parent.chain.wake + 1,
                parent: Some(parent.id.clone()),
                follow_up: None,
                ..parent.chain.clone()
            };
            let task = Task {
                chain,
                ..order.to_task(id)
            };
            self.create(&task)?;
            parent.trace.add(task.created, "follow-up", &task.id);
            Ok(task)
        })
    }

    fn linked(&self, id: Option<&String>) -> Result<Option<Task>> {
        Ok(id.map(|id| self.read(id)).transpose()?.flatten())
    }

    /// A key may since have given the parent's id to another chain.
    fn parent(&self, task: &Task) -> Result<Option<Task>> {
        let parent = self.linked(task.chain.parent.as_ref())?;
        Ok(parent.filter(|parent| {
            parent.chain.id == task.chain.id && parent.chain.wake < task.chain.wake
        }))
    }

    /// The last pending task of `task`'s chain, or else `task`.
    pub fn latest(&self, task: Task) -> Result<Task> {
        Ok(self
            .chain(&task)?
            .into_iter()
            .rfind(|task| task.state.is_pending())
            .unwrap_or(task))
    }

    fn chain_from(&self, task: Task) -> Result<Vec<Task>> {
        let mut chain = vec![task];
        while let Some(last) = chain.last()
            && let Some(next) = self
                .linked(last.chain.follow_up.as_ref())?
                .filter(|next| next.chain.wake > last.chain.wake && next.chain.id == last.chain.id)
        {
            chain.push(next);
        }
        Ok(chain)
    }

    /// All that is still stored of `task`'s chain, in order.
    pub fn chain(&self, task: &Task) -> Result<Vec<Task>> {
        let mut first = task.clone();
        while let Some(parent) = self.parent(&first)? {
            first = parent;
        }
        self.chain_from(first)
    }

    /// Cancels the task's whole chain, and returns those that were pending. Their gate denies from here on.
    pub fn cancel(&self, id: &str, by: &str) -> Result<Vec<Task>> {
        let mut first = self.get(id)?;
        // A damaged record must not stand in the way.
        while let Ok(Some(parent)) = self.parent(&first) {
            first = parent;
        }
        let mut next = Some(first);
        let mut cancelled = Vec::new();
        let mut refusal = None;
        while let Some(Task { id: link, .. }) = next {
            let (result, task) = self.update(&link, |task| {
                Ok((task.cancel(by, clock::now()), task.clone()))
            })?;
            next = self
                .linked(task.chain.follow_up.as_ref())?
                .filter(|next| next.chain.wake > task.chain.wake);
            match result {
                Ok(()) => cancelled.push(task),
                Err(error) if link == id => refusal = Some(error),
                Err(_) => {}
            }
        }
        let Some(task) = cancelled.first() else {
            return refusal.map_or(Ok(cancelled), Err);
        };
        // A turn that continues an earlier wake of the chain could spend it still.
        self.revoke_grant(task)?;
        Ok(cancelled)
    }

    /// Points the pending tasks of a conversation at the session that it has moved to.
    pub fn readdress(&self, from: &Session, to: &Session) -> Result<()> {
        for id in self.ids_of(from, Dir::Pending)? {
            if self.read(&id).is_ok_and(|task| task.is_some()) {
                self.amend(&id, |task| task.follow(from, to, clock::now()))?;
            }
            self.unlist(from, &id)?;
        }
        Ok(())
    }

    /// Returns once nothing of a cancelled task runs. Its runner stops it; if that has died, taking the lease does.
    pub fn await_stop(&self, id: &str) -> Result<()> {
        let watch = Stopwatch::start();
        while self.lease(id)?.is_none() {
            if watch.read() > STOP_TIME {
                return Err(Error::new(
                    Kind::StillRunning,
                    format!("task {id} is cancelled, but what it was running has not stopped yet"),
                ));
            }
            sleep(Duration::from_millis(10));
        }
        Ok(())
    }
}
