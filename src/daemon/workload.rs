//! The watcher's bookkeeping: when each task next needs a look, and which runners are out.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    process::Child,
    time::Duration,
};

use super::{
    Report, autostart, delivery,
    headroom::{Headroom, RECOUNT},
    runner::HEAD_START,
};
use crate::{
    error::{IoContext, Kind, Result},
    hosts,
    hosts::{Route, moves},
    store::{Store, records::Dir},
    sys::{stopwatch::Stopwatch, wakeup::LONGEST_SLEEP},
    task::{Session, State, Target, Task, lifecycle::backoff, record::ID_LENGTH},
    time::{clock, clock::Time},
};

/// How often to see whether someone else's work on a task has ended.
const SOON: Duration = Duration::from_millis(500);
/// How often to see whether a courier is still there.
const LATER: Duration = Duration::from_secs(2);

/// An id with no allocation of its own, since there may be a great many.
type Id = [u8; ID_LENGTH];

/// Each kind of work has its own cap, so that slow work never holds up prompt work.
#[derive(Clone, Copy, PartialEq)]
enum Lane {
    Bookkeeping,
    Command,
    Wake,
    Check,
    Judge,
}

/// In the order of `Lane`, which is also the order in which they are served.
const CAPS: [usize; 5] = [256, 256, 16, 256, 8];

enum Need {
    Runner(Lane),
    /// Another look at this time.
    Time(Time),
    /// Another look in a while, as it depends on another process.
    Patience(Duration),
}

/// Changes whenever a runner gets anywhere.
type Position = (State, Time, u32, u32, Target, Option<String>);

struct Runner {
    child: Child,
    lane: Lane,
    session: Option<Session>,
    before: Position,
    age: Stopwatch,
}

pub struct Workload<'a> {
    store: &'a Store,
    report: Report,
    /// For `watch --once`: nothing that falls due after this is touched.
    horizon: Option<Time>,
    times: HashMap<Id, Time>,
    agenda: BTreeSet<(Time, Id)>,
    queues: [VecDeque<Id>; CAPS.len()],
    queued: BTreeSet<Id>,
    runners: HashMap<Id, Runner>,
    /// Runners in a row that got nowhere, and when the next may start.
    setbacks: HashMap<Id, (u32, Time)>,
    headroom: Headroom,
}

fn name(id: &Id) -> &str {
    std::str::from_utf8(id).unwrap_or_default()
}

fn position(task: &Task) -> Position {
    (
        task.state,
        task.ready_at(),
        task.launches(),
        task.progress.attempts,
        task.target.clone(),
        task.note.clone(),
    )
}

/// Has a runner write down why the wake waits, so that `list` shows it, and then only looks again now and then.
fn once_noted(task: &Task, why: &str, patience: Duration) -> Need {
    if task.note.as_deref() == Some(why) {
        Need::Patience(patience)
    } else {
        Need::Runner(Lane::Bookkeeping)
    }
}

/// The next multiple of `step`, so that tasks that wait together are looked at together, oldest first.
fn next_tick(now: Time, step: Duration) -> Time {
    let step = step.as_millis() as i64;
    Time::from_unix_millis((now.unix_millis() / step + 1) * step).unwrap_or(now)
}

impl<'a> Workload<'a> {
    pub fn new(store: &'a Store, report: Report, horizon: Option<Time>) -> Self {
        let (times, agenda, queues, queued, runners, setbacks) = Default::default();
        Self {
            store,
            report,
            horizon,
            times,
            agenda,
            queues,
            queued,
            runners,
            setbacks,
            headroom: Headroom::default(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.times.is_empty() && self.queued.is_empty() && self.runners.is_empty()
    }

    pub fn next_look(&self) -> Option<Time> {
        // Nothing announces that other programs have freed some processes.
        let recount = self.next_lane().map(|_| clock::now() + RECOUNT);
        self.agenda
            .first()
            .map(|(time, _)| *time)
            .into_iter()
            .chain(recount)
            .min()
    }

    fn need(&self, task: &Task, now: Time) -> Need {
        let is_stale = task.is_stale(now);
        let start = if task.state == State::Waiting && self.horizon.is_none() {
            task.due - HEAD_START
        } else {
            task.ready_at()
        };
        if task.state.is_pending() && !is_stale && start > self.horizon.unwrap_or(now) {
            return Need::Time(start);
        }
        if self.store.is_leased(&task.id) {
            return Need::Patience(SOON);
        }
        let session = match (task.state, &task.plan.check, task.target.session()) {
            (state, ..) if is_stale || !state.is_pending() => {
                return Need::Runner(Lane::Bookkeeping);
            }
            (State::Waiting, Some(check), _) => {
                return Need::Runner(if check.prompt.is_some() {
                    Lane::Judge
                } else {
                    Lane::Check
                });
            }
            (State::Waiting, None, Some(_)) => return Need::Runner(Lane::Bookkeeping),
            (.., None) => return Need::Runner(Lane::Command),
            (.., Some(session)) => session,
        };
        if moves::destination(session).is_some() {
            return Need::Runner(Lane::Bookkeeping);
        }
        match hosts::named(&session.host).map(|host| host.route(self.store, task)) {
            Ok(Route::Courier) => Need::Patience(LATER),
            Ok(Route::Direct(_)) if self.is_being_woken(session) => Need::Patience(SOON),
            Ok(Route::Direct(conversation)) if task.flight().is_none() => {
                match delivery::obstacle(self.store, task, &*conversation) {
                    Some(why) => once_noted(task, &why, LATER),
                    None => Need::Runner(Lane::Wake),
                }
            }
            Ok(Route::Direct(_)) => Need::Runner(Lane::Wake),
            Ok(Route::Away(_) | Route::Blocked(_)) if task.state == State::Running => {
                Need::Runner(Lane::Bookkeeping)
            }
            Ok(Route::Blocked(why)) => once_noted(task, &why, LATER),
            Ok(Route::Away(why)) => once_noted(task, &why, LONGEST_SLEEP),
            Err(_) => Need::Patience(LONGEST_SLEEP),
        }
    }

    fn schedule(&mut self, id: Id, time: Option<Time>) {
        if let Some(earlier) = self.times.remove(&id) {
            self.agenda.remove(&(earlier, id));
        }
        if let Some(time) = time {
            self.times.insert(id, time);
            self.agenda.insert((time, id));
        }
    }

    fn read(&mut self, id: Id) -> Option<Task> {
        self.schedule(id, None);
        let error = match self.store.read_from(Dir::Pending, name(&id)) {
            Ok(task) => return task,
            Err(error) => error,
        };
        (self.report)(&error.message);
        // A damaged file is read again when it changes; a failure to read may pass by itself.
        if !matches!(error.kind, Kind::Damaged | Kind::NewerFormat) && self.horizon.is_none() {
            self.schedule(id, Some(clock::now() + LONGEST_SLEEP));
        }
        None
    }

    /// Puts the task on the agenda, or gives the lane in which it needs a runner now.
    fn place(&mut self, id: Id, task: &Task) -> Option<Lane> {
        let now = clock::now();
        let need = self.need(task, now);
        // `watch --once` waits only for work that is under way.
        let is_awaited = self.horizon.is_none() || matches!(need, Need::Patience(SOON));
        let time = match (need, self.setbacks.get(&id)) {
            (Need::Runner(_), Some(&(_, not_before))) if not_before > now => not_before,
            (Need::Runner(lane), _) => return Some(lane),
            (Need::Time(time), _) => time,
            (Need::Patience(step), _) => next_tick(now, step),
        };
        let stale_at = task
            .stale_at()
            .filter(|&stale_at| stale_at >= now)
            .map(|stale_at| stale_at + Duration::from_millis(1));
        self.schedule(
            id,
            is_awaited.then(|| stale_at.map_or(time, |stale_at| stale_at.min(time))),
        );
        None
    }

    fn is_being_woken(&self, session: &Session) -> bool {
        self.store.has_turn(session)
            || self
                .runners
                .values()
                .any(|runner| runner.session.as_ref() == Some(session))
    }

    /// Reads these tasks again, and queues those that need a runner, oldest first.
    pub fn review(&mut self, ids: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        let mut ready = Vec::new();
        for id in ids
            .into_iter()
            .filter_map(|id| Id::try_from(id.as_ref()).ok())
        {
            if self.runners.contains_key(&id) || self.queued.contains(&id) {
                self.schedule(id, None);
            } else if let Some(task) = self.read(id) {
                let _ = self.store.index(&task);
                ready.extend(self.place(id, &task).map(|lane| (task.due, lane, id)));
            } else {
                self.setbacks.remove(&id);
            }
        }
        ready.sort_by_key(|(due, ..)| *due);
        for (_, lane, id) in ready {
            self.queued.insert(id);
            self.queues[lane as usize].push_back(id);
        }
    }

    pub fn review_all(&mut self) -> Result<()> {
        let known: Vec<_> = self
            .times
            .keys()
            .copied()
            .filter(|id| !self.store.record_path(Dir::Pending, name(id)).exists())
            .collect();
        self.review(known);
        self.review(self.store.ids(Dir::Pending)?);
        Ok(())
    }

    /// Returns whether that emptied the workload.
    pub fn review_due(&mut self) -> bool {
        let now = clock::now();
        let due: Vec<_> = self
            .agenda
            .iter()
            .take_while(|(time, _)| *time <= now)
            .map(|(_, id)| *id)
            .collect();
        self.review(&due);
        !due.is_empty() && self.is_empty()
    }

    /// The first lane that has a task in its queue, and is below its cap.
    fn next_lane(&self) -> Option<usize> {
        let has_room = |lane: usize| {
            self.runners
                .values()
                .filter(|runner| runner.lane as usize == lane)
                .count()
                < CAPS[lane]
        };
        (0..CAPS.len()).find(|&lane| !self.queues[lane].is_empty() && has_room(lane))
    }

    /// Starts at most one runner, so that the clock is read between any two. Returns whether there may be more to start.
    pub fn start_one(&mut self) -> bool {
        let Some(id) = self
            .next_lane()
            .and_then(|lane| self.queues[lane].pop_front())
        else {
            return false;
        };
        self.queued.remove(&id);
        let Some(task) = self.read(id) else {
            return true;
        };
        let Some(lane) = self.place(id, &task) else {
            return true;
        };
        if !self
            .headroom
            .allows(&task, self.runners.values().map(|runner| runner.age.read()))
        {
            self.put_back(id, lane);
            return false;
        }
        match self.spawn(&task) {
            Ok(child) => {
                let session = task
                    .target
                    .session()
                    .filter(|_| lane == Lane::Wake)
                    .cloned();
                let runner = Runner {
                    child,
                    lane,
                    session,
                    before: position(&task),
                    age: Stopwatch::start(),
                };
                self.runners.insert(id, runner);
            }
            // `watch --once` must end, so it waits only for processes that its own runners will free.
            Err(error)
                if error.kind == Kind::OutOfResources
                    && (self.horizon.is_none() || !self.runners.is_empty()) =>
            {
                self.put_back(id, lane);
                return false;
            }
            Err(error) => self.set_back(id, &error.message),
        }
        true
    }

    fn put_back(&mut self, id: Id, lane: Lane) {
        self.queued.insert(id);
        self.queues[lane as usize].push_front(id);
    }

    fn spawn(&self, task: &Task) -> Result<Child> {
        let mut command = self.store.command(&["run", &task.id])?;
        if self.horizon.is_some() {
            command.env(autostart::AUTOSTART_VARIABLE, "0");
        }
        command.spawn().doing("start a runner")
    }

    fn set_back(&mut self, id: Id, why: &str) {
        let count = self.setbacks.get(&id).map_or(0, |(count, _)| *count);
        let pause = if count == 0 {
            Duration::ZERO
        } else {
            backoff(count).min(LONGEST_SLEEP)
        };
        (self.report)(&format!("task {}: {why}", name(&id)));
        self.setbacks.insert(id, (count + 1, clock::now() + pause));
        self.review([id]);
    }

    /// Collects the runners that have ended. Returns whether there were any.
    pub fn reap(&mut self) -> bool {
        let ended: Vec<_> = self
            .runners
            .extract_if(|_, runner| !matches!(runner.child.try_wait(), Ok(None)))
            .collect();
        let any = !ended.is_empty();
        for (id, mut runner) in ended {
            let task = self.store.read_from(Dir::Pending, name(&id)).ok().flatten();
            match runner.child.wait() {
                Ok(status) if !status.success() => {
                    self.set_back(
                        id,
                        &format!(
                            "its runner failed ({status}); see {}",
                            self.store.log_path().display()
                        ),
                    );
                }
                _ if task.is_some_and(|task| {
                    position(&task) == runner.before && !self.store.is_leased(&task.id)
                }) =>
                {
                    self.set_back(id, "its runner got nowhere");
                }
                _ => {
                    self.setbacks.remove(&id);
                    self.review([id]);
                }
            }
        }
        any
    }

    /// Whether some task still needs a runner that keeps failing.
    pub fn has_setbacks(&self) -> bool {
        !self.setbacks.is_empty()
    }
}
