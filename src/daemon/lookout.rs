//! The watcher's threads that look at files, processes and the network for eager tasks, so that these need no process.
//!
//! A task's first and last checks are a runner's. In between, its record changes only when the answer does.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::mpsc,
    thread,
    time::Duration,
};

use nix::poll::PollFd;

use super::agenda::Agenda;
use crate::{
    error::Result,
    store::{Store, secrets::placeholders},
    sys::{child::Supervisor, signs::Signs, stopwatch::Stopwatch, wakeup},
    task::{EventId, Task, TaskId},
    time::{
        clock,
        clock::{MINUTE, Time},
    },
    wait::{
        check::Check,
        check_result::CheckResult,
        condition::Cost,
        log_position::LogPosition,
        schedule::{Answer, Schedule},
    },
};

/// Of each kind: servers that never answer must not hold up files.
const MAX_LOOKS: usize = 64;
/// A log that is written without a break is read in batches.
const SHORTEST_REST: Duration = Duration::from_millis(10);
const AFTER_FAILURE: Duration = Duration::from_secs(5);

/// All that one look needs. It goes to the thread and comes back.
struct Looker {
    id: TaskId,
    event_id: EventId,
    created: Time,
    schedule: Schedule,
    dir: PathBuf,
    /// With its secrets, once they are all at hand.
    check: Option<Check>,
    log: LogPosition,
    /// What the record has, and since when.
    stored: Stored,
    unstored_checks: u32,
}

struct Stored {
    summary: String,
    log: LogPosition,
    age: Stopwatch,
}

struct Post {
    event_id: EventId,
    paths: Vec<PathBuf>,
    is_local: bool,
    /// `None` during a look.
    looker: Option<Box<Looker>>,
    /// A sign has come since its last look began.
    is_stirred: bool,
    rests_until: Time,
}

struct Done {
    looker: Box<Looker>,
    is_local: bool,
    result: Result<()>,
}

pub struct Lookout {
    store: Store,
    log: fn(&str),
    posts: HashMap<TaskId, Post>,
    signs: Signs<TaskId>,
    agenda: Agenda,
    /// How many looks are under way, at what is local and what is not.
    busy: HashMap<bool, usize>,
    on_done: mpsc::Sender<Done>,
    done: mpsc::Receiver<Done>,
}

/// Gives a look the task's environment, which is read only if it is asked for.
struct Surroundings<'a> {
    store: &'a Store,
    id: TaskId,
    dir: &'a Path,
}

impl Supervisor for Surroundings<'_> {
    fn look(&mut self) -> Result<Duration> {
        Ok(Duration::MAX)
    }

    fn variable(&self, name: &str) -> Option<String> {
        let environment = self
            .store
            .with_secret_values(&self.store.get(self.id).ok()?.environment);
        Some(environment.get(name)?.to_string_lossy().into())
    }

    fn dir(&self) -> &Path {
        self.dir
    }
}

impl Looker {
    fn new(task: &Task) -> Self {
        Self {
            id: task.id,
            event_id: task.event_id,
            created: task.created,
            schedule: task.plan.schedule.clone(),
            dir: task.dir.as_path().into(),
            check: None,
            log: task.progress.log.clone(),
            stored: Stored {
                summary: task.note.clone().unwrap_or_default(),
                log: task.progress.log.clone(),
                age: Stopwatch::start(),
            },
            unstored_checks: 0,
        }
    }

    /// `None` if the record is another task's by now.
    fn probe(&mut self, store: &Store, started: Time) -> Result<Option<CheckResult>> {
        let time = self.schedule.time_for_check(started.since(self.created));
        let mut surroundings = Surroundings {
            store,
            id: self.id,
            dir: &self.dir,
        };
        if let Some(check) = &self.check {
            return check.run(time, &mut self.log, &mut surroundings).map(Some);
        }
        let task = store.get(self.id)?;
        let environment = store.with_secret_values(&task.environment);
        let Some(check) = placeholders::filled_check(&task, &environment)
            .filter(|_| task.event_id == self.event_id && task.is_waiting())
        else {
            return Ok(None);
        };

        let found = check.run(time, &mut self.log, &mut surroundings)?;
        if environment.missing().is_empty() || check.condition.cost() == Cost::Local {
            self.check = Some(check);
        }
        Ok(Some(found))
    }

    fn look(&mut self, store: &Store) -> Result<()> {
        let started = clock::now();
        let Some(mut found) = self.probe(store, started)? else {
            return Ok(());
        };
        let is_log_behind = self.log != self.stored.log && self.stored.age.read() >= MINUTE;
        if found.answer == Answer::NotYet && found.summary == self.stored.summary && !is_log_behind
        {
            self.unstored_checks += 1;
            return Ok(());
        }
        let summary = found.summary.clone();
        store.amend(self.id, |task| {
            if !task.is_waiting() || task.event_id != self.event_id {
                return;
            }
            let mask = store.mask(task);
            task.progress.log = self.log.clone();
            for text in [&mut found.summary, &mut found.output]
                .into_iter()
                .chain(task.progress.log.found_mut())
            {
                *text = mask.apply(text);
            }
            task.progress.checks += self.unstored_checks;
            task.checked(&found, started, clock::now());
        })?;
        self.unstored_checks = 0;
        self.stored = Stored {
            summary,
            log: self.log.clone(),
            age: Stopwatch::start(),
        };
        Ok(())
    }

    fn next_look(&self, now: Time) -> Time {
        let next = self.schedule.next_eager_look(now.since(self.created));
        // At the deadline a runner takes over.
        next.map(|next| self.created + next)
            .filter(|next| *next > now)
            .unwrap_or(now + MINUTE)
    }
}

impl Lookout {
    pub fn new(store: &Store, log: fn(&str)) -> Self {
        let (on_done, done) = mpsc::channel();
        Self {
            store: store.clone(),
            log,
            posts: HashMap::new(),
            signs: Signs::default(),
            agenda: Agenda::default(),
            busy: HashMap::new(),
            on_done,
            done,
        }
    }

    /// Begins or ends the looking out for a task, as its record says.
    pub fn review(&mut self, task: &Task) {
        let condition = task.plan.condition().filter(|_| task.is_looked_out_for());
        if condition.is_some()
            && self
                .posts
                .get(&task.id)
                .is_some_and(|post| post.event_id == task.event_id)
        {
            return;
        }
        self.forget(task.id);
        let Some(condition) = condition else { return };
        for pid in condition.pids() {
            self.signs.watch_process(task.id, pid);
        }
        let post = Post {
            event_id: task.event_id,
            paths: condition.paths().into_iter().map(PathBuf::from).collect(),
            is_local: condition.cost() == Cost::Local,
            looker: Some(Box::new(Looker::new(task))),
            is_stirred: true,
            rests_until: Time::MIN,
        };
        self.posts.insert(task.id, post);
        self.agenda.set(task.id, clock::now());
    }

    pub fn forget(&mut self, id: TaskId) {
        if self.posts.remove(&id).is_some() {
            self.signs.forget(id);
            self.agenda.remove(id);
        }
    }

    pub fn next_look(&self) -> Option<Time> {
        self.agenda.first()
    }

    pub fn readiness(&self) -> Vec<PollFd<'_>> {
        self.signs.readiness()
    }

    /// Takes in the looks that have ended and the signs that have come, and starts the looks that are due.
    pub fn advance(&mut self) {
        let now = clock::now();
        while let Ok(done) = self.done.try_recv() {
            self.take_back(done, now);
        }
        for id in self.signs.take() {
            if let Some(post) = self.posts.get_mut(&id) {
                post.is_stirred = true;
                self.agenda
                    .set(id, post.rests_until.min(now + AFTER_FAILURE).max(now));
            }
        }
        for id in self.agenda.due_by(now) {
            self.agenda.remove(id);
            self.start(id, now);
        }
    }

    fn take_back(
        &mut self,
        Done {
            looker,
            is_local,
            result,
        }: Done,
        now: Time,
    ) {
        *self.busy.entry(is_local).or_default() -= 1;
        let id = looker.id;
        let Some(post) = self
            .posts
            .get_mut(&id)
            .filter(|post| post.event_id == looker.event_id)
        else {
            return;
        };
        post.rests_until = now + SHORTEST_REST;
        if let Err(error) = result {
            (self.log)(&format!("task {id}: {error}"));
            post.is_stirred = true;
            post.rests_until = now + AFTER_FAILURE;
        }
        self.agenda.set(
            id,
            if post.is_stirred {
                post.rests_until
            } else {
                looker.next_look(now)
            },
        );
        post.looker = Some(looker);
    }

    fn start(&mut self, id: TaskId, now: Time) {
        let Some(post) = self.posts.get_mut(&id).filter(|post| post.looker.is_some()) else {
            return;
        };
        let is_local = post.is_local;
        let busy = self.busy.entry(is_local).or_default();
        if *busy >= MAX_LOOKS {
            return self.agenda.set(id, now + SHORTEST_REST);
        }
        if std::mem::take(&mut post.is_stirred) {
            self.signs.watch_files(
                id,
                &post.paths.iter().map(PathBuf::as_path).collect::<Vec<_>>(),
            );
        }
        // The looker stays here until there is a thread to take it.
        let (hand_over, handed) = mpsc::channel::<Box<Looker>>();
        let store = self.store.clone();
        let on_done = self.on_done.clone();
        let started = thread::Builder::new().spawn(move || {
            let Ok(mut looker) = handed.recv() else {
                return;
            };
            let result = looker.look(&store);
            let _ = on_done.send(Done {
                looker,
                is_local,
                result,
            });
            wakeup::send();
        });
        match post.looker.take_if(|_| started.is_ok()) {
            Some(looker) => {
                *busy += 1;
                let _ = hand_over.send(looker);
            }
            None => self.agenda.set(id, now + AFTER_FAILURE),
        }
    }
}
