//! The watcher's bookkeeping: which task needs a runner now, and when to look at the others. It knows no host.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    io,
    process::{Child, ExitStatus},
    time::Duration,
};

use super::{
    agenda::Agenda,
    autostart::AUTOSTART_VARIABLE,
    headroom::{Headroom, RECOUNT},
    lookout::Lookout,
    pool::{Pool, Work},
    runner::{HEAD_START, NextLook},
};
use crate::{
    error::{IoContext, Kind, Result},
    store::{Dir, Store},
    sys::wakeup::LONGEST_SLEEP,
    task::{Status, Target, Task, TaskId, attempt},
    time::{
        clock,
        clock::{HOUR, Time},
    },
};

/// How often to see whether someone else's work on a task has ended.
const WHILE_BUSY: Duration = Duration::from_millis(500);
/// How long `NextLook::Soon` is.
const SOON: Duration = Duration::from_secs(2);
/// With more wakes deferred than this, each is looked at less often.
const MANY_DEFERRED: usize = 100;

enum Need {
    Runner(Work),
    /// Another look at this time.
    LookAt(Time),
    /// Another process is at work on it, or on its session.
    Busy,
}

/// Changes whenever anyone gets anywhere with a task.
#[derive(PartialEq)]
struct Position {
    status: Status,
    due: Time,
    checks: u32,
    target: Target,
    last_step: Option<Time>,
}

impl Position {
    fn of(task: &Task) -> Self {
        Self {
            status: task.status.clone(),
            due: task.due,
            checks: task.progress.checks,
            target: task.target.clone(),
            last_step: task.trace.entries().last().map(|entry| entry.at),
        }
    }
}

/// A wake whose runner found nothing to do, for as long as the task stays as it was.
struct Deferred {
    position: Position,
    until: Time,
}

/// Runners in a row that got nowhere.
struct Setback {
    count: u32,
    until: Time,
}

pub struct Workload<'a> {
    store: &'a Store,
    log: fn(&str),
    /// For `watch --once`: nothing that falls due after this is touched.
    horizon: Option<Time>,
    agenda: Agenda,
    pool: Pool,
    pub lookout: Lookout,
    /// For `watch --once`: the eager tasks that have had their one look.
    looked_at: HashSet<TaskId>,
    headroom: Headroom,
    /// Where each task stood when its runner was started.
    started_at: HashMap<TaskId, Position>,
    deferred: HashMap<TaskId, Deferred>,
    setbacks: HashMap<TaskId, Setback>,
}

/// The next multiple of `step`, so that tasks that wait together are looked at together, oldest first.
fn next_tick(now: Time, step: Duration) -> Time {
    let step = step.as_millis() as i64;
    Time::from_unix_millis((now.unix_millis() / step + 1) * step).unwrap_or(now)
}

fn work_for(task: &Task, now: Time) -> Work {
    if task.is_settled() || task.is_stale(now) {
        return Work::Bookkeeping;
    }
    if !task.is_pending() {
        return Work::Notice;
    }
    match (task.plan.condition(), task.target.session()) {
        (Some(condition), _) if task.is_waiting() && condition.prompt().is_some() => Work::Judge,
        (Some(_), _) if task.is_waiting() => Work::Check,
        (_, Some(_)) if task.is_waiting() => Work::Bookkeeping,
        (_, Some(session)) => Work::Wake(session.clone()),
        (_, None) => Work::Command,
    }
}

impl<'a> Workload<'a> {
    pub fn new(store: &'a Store, log: fn(&str), horizon: Option<Time>) -> Self {
        Self {
            store,
            log,
            horizon,
            agenda: Agenda::default(),
            pool: Pool::default(),
            lookout: Lookout::new(store, log),
            looked_at: HashSet::new(),
            headroom: Headroom::default(),
            started_at: HashMap::new(),
            deferred: HashMap::new(),
            setbacks: HashMap::new(),
        }
    }

    fn is_once(&self) -> bool {
        self.horizon.is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.agenda.first().is_none() && self.pool.is_empty()
    }

    /// Whether some task still needs a runner that keeps failing.
    pub fn has_setbacks(&self) -> bool {
        !self.setbacks.is_empty()
    }

    pub fn next_look(&self) -> Option<Time> {
        // Nothing announces that other programs have freed some processes.
        let recount = self.pool.has_next().then(|| clock::now() + RECOUNT);
        self.agenda
            .first()
            .into_iter()
            .chain(recount)
            .chain(self.lookout.next_look())
            .min()
    }

    fn need(&self, task: &Task, now: Time) -> Need {
        let start = match self.horizon {
            None if task.is_waiting() => task.due - HEAD_START,
            Some(_) if task.is_looked_out_for() && !self.looked_at.contains(&task.id) => Time::MIN,
            _ => task.ready_at(),
        };
        if task.is_pending() && !task.is_stale(now) && start > self.horizon.unwrap_or(now) {
            return Need::LookAt(start);
        }
        if self.store.is_leased(task.id) {
            return Need::Busy;
        }
        let work = work_for(task, now);
        if let Work::Wake(session) = &work {
            if let Some(until) = self.deferred_until(task, now) {
                return Need::LookAt(until);
            }
            // Behind a runner of our own it can queue, which costs nothing.
            if !self.pool.is_running(&work) && self.store.is_session_locked(session) {
                return Need::Busy;
            }
        }
        match self.setbacks.get(&task.id) {
            Some(setback) if setback.until > now => Need::LookAt(setback.until),
            _ => Need::Runner(work),
        }
    }

    fn deferred_until(&self, task: &Task, now: Time) -> Option<Time> {
        let deferred = self
            .deferred
            .get(&task.id)
            .filter(|deferred| deferred.position == Position::of(task))?;
        // `watch --once` gives each wake one try. A clock that was set back must not put off the next.
        let still_holds = self.is_once() || (now < deferred.until && deferred.until <= now + HOUR);
        still_holds.then_some(deferred.until)
    }

    fn read(&mut self, id: TaskId) -> Option<Task> {
        self.agenda.remove(id);
        let error = match self.store.read_from(Dir::Pending, id) {
            Ok(task) => return task,
            Err(error) => error,
        };
        (self.log)(&error.message);
        // A damaged file is read again when it changes; a failure to read may pass by itself.
        if !matches!(error.kind, Kind::Damaged | Kind::NewerFormat) && !self.is_once() {
            self.agenda.set(id, clock::now() + LONGEST_SLEEP);
        }
        None
    }

    /// Puts the task on the agenda, or gives the work for which it needs a runner now.
    fn place(&mut self, task: &Task) -> Option<Work> {
        let now = clock::now();
        let mut time = match self.need(task, now) {
            Need::Runner(work) => return Some(work),
            // `watch --once` waits only for work that is under way.
            Need::LookAt(_) if self.is_once() => return None,
            Need::LookAt(time) => time,
            Need::Busy => next_tick(now, WHILE_BUSY),
        };
        if let Some(stale_at) = task.stale_at().filter(|&stale_at| stale_at >= now) {
            time = time.min(stale_at + Duration::from_millis(1));
        }
        self.agenda.set(task.id, time);
        None
    }

    /// Reads these tasks again, and queues those that need a runner, oldest first.
    pub fn review(&mut self, ids: impl IntoIterator<Item = TaskId>) {
        let mut ready = Vec::new();
        for id in ids {
            if self.pool.has(id) {
                continue;
            }
            let Some(task) = self.read(id) else {
                self.lookout.forget(id);
                self.deferred.remove(&id);
                self.setbacks.remove(&id);
                continue;
            };
            let _ = self.store.index(&task);
            if !self.is_once() {
                self.lookout.review(&task);
            }
            if let Some(work) = self.place(&task) {
                ready.push((task.due, id, work));
            }
        }
        ready.sort_by_key(|&(due, ..)| due);
        for (_, id, work) in ready {
            self.pool.queue(id, work);
        }
    }

    pub fn review_all(&mut self) -> Result<()> {
        let mut ids = BTreeSet::from_iter(self.store.ids(Dir::Pending)?);
        ids.extend(self.agenda.due_by(Time::MAX));
        self.review(ids);
        Ok(())
    }

    /// Returns whether any task's time had come.
    pub fn review_due(&mut self) -> bool {
        let due = self.agenda.due_by(clock::now());
        self.review(due.iter().copied());
        !due.is_empty()
    }

    /// Starts at most one runner, so that the clock is read between any two. Returns whether there may be more to start.
    pub fn start_one(&mut self) -> bool {
        let Some(id) = self.pool.take_next() else {
            return false;
        };
        let Some(task) = self.read(id) else {
            return true;
        };
        let Some(work) = self.place(&task) else {
            return true;
        };
        let ages = self.pool.ages();
        if !self.headroom.allows(&task, &ages) {
            self.pool.put_back(id, work);
            return false;
        }
        match self.spawn(id) {
            Ok(child) => {
                if self.is_once() {
                    self.looked_at.insert(id);
                }
                self.started_at.insert(id, Position::of(&task));
                self.pool.add_runner(id, work, child);
            }
            // `watch --once` must end, so it waits only for processes that its own runners will free.
            Err(error)
                if error.kind == Kind::OutOfResources && (!self.is_once() || !ages.is_empty()) =>
            {
                self.pool.put_back(id, work);
                return false;
            }
            Err(error) => {
                self.set_back(id, &error.message);
                self.review([id]);
            }
        }
        true
    }

    fn spawn(&self, id: TaskId) -> Result<Child> {
        let mut command = self.store.command(&["run", id.as_str()])?;
        if self.is_once() {
            command.env(AUTOSTART_VARIABLE, "0");
        }
        command.spawn().doing("start a runner")
    }

    fn set_back(&mut self, id: TaskId, why: &str) {
        let count = self.setbacks.get(&id).map_or(0, |setback| setback.count);
        let rest = if count == 0 {
            Duration::ZERO
        } else {
            attempt::backoff(count).min(LONGEST_SLEEP)
        };
        (self.log)(&format!("task {id}: {why}"));
        self.setbacks.insert(
            id,
            Setback {
                count: count + 1,
                until: clock::now() + rest,
            },
        );
    }

    /// Collects the runners that have ended. Returns whether there were any.
    pub fn reap(&mut self) -> bool {
        let ended = self.pool.reap();
        for (id, status) in &ended {
            match self.take_report(*id, status) {
                Ok(()) => {
                    self.setbacks.remove(id);
                }
                Err(why) => self.set_back(*id, &why),
            }
        }
        self.review(ended.iter().map(|&(id, _)| id));
        !ended.is_empty()
    }

    /// Gives the reason if the runner has failed.
    fn take_report(&mut self, id: TaskId, status: &io::Result<ExitStatus>) -> Result<(), String> {
        let before = self.started_at.remove(&id);
        let status = status
            .as_ref()
            .map_err(|cause| format!("its runner was lost: {cause}"))?;
        let Some(next_look) = status.code().and_then(NextLook::from_exit_code) else {
            return Err(format!(
                "its runner failed ({status}); see {}",
                self.store.log_path().display()
            ));
        };
        let Ok(Some(task)) = self.store.read_from(Dir::Pending, id) else {
            return Ok(());
        };
        let position = Position::of(&task);
        let step = match next_look {
            NextLook::Now if Some(&position) == before.as_ref() && !self.store.is_leased(id) => {
                return Err("its runner got nowhere".into());
            }
            NextLook::Now => return Ok(()),
            NextLook::Soon => SOON,
            NextLook::Later => LONGEST_SLEEP,
        };
        let spread = SOON * (1 + self.deferred.len() / MANY_DEFERRED) as u32;
        self.deferred.insert(
            id,
            Deferred {
                position,
                until: next_tick(clock::now(), step.max(spread)),
            },
        );
        Ok(())
    }
}
