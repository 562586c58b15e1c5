//! What a host shows of a session's tasks, and of what happened while the user was away.

use std::path::Path;

use serde::Serialize;

use crate::{
    error::Result,
    store::{Dir, Store},
    task::{Session, State, TaskId, notice, record::BareTask},
    text,
    time::{clock, clock::Time},
};

const MAX_SHOWN: usize = 20;

#[derive(Serialize)]
pub struct Waits {
    /// For a status row. `None` if nothing is pending.
    line: Option<String>,
    /// The soonest.
    tasks: Vec<Wait>,
    count: usize,
}

#[derive(Serialize)]
struct Wait {
    id: TaskId,
    what: String,
    /// Words that lead up to `time`, if there is one.
    when: String,
    /// Unix milliseconds, for a page to show in its own zone.
    time: Option<i64>,
}

fn wait(task: &BareTask) -> Wait {
    let (when, time) = match task.retry_at() {
        _ if task.is_waiting() && task.plan.schedule.poll.is_some() => {
            ("until".into(), Some(task.last_due()))
        }
        _ if task.is_waiting() && task.plan.check.is_some() && task.due <= clock::now() => {
            ("is running".into(), None)
        }
        _ if task.is_waiting() => ("at".into(), Some(task.due)),
        Some(time) => ("again at".into(), Some(time)),
        None if task.state() == State::Running => ("is running".into(), None),
        None => match &task.note {
            Some(note) => (
                format!("is due: {}", text::head(&text::one_line(note), 120)),
                None,
            ),
            None => ("is due".into(), None),
        },
    };
    let what = match task.plan.condition() {
        Some(condition) => condition.describe(),
        None if task.subject().is_empty() => "a wake".into(),
        None => task.subject(),
    };
    Wait {
        id: task.id,
        what: text::head(&text::one_line(&what), 50),
        when,
        time: time.map(Time::unix_millis),
    }
}

pub fn of(store: &Store, session: &Session) -> Result<Waits> {
    let ids = store.ids_of(session, Dir::Pending)?;
    let pick = |task: BareTask| {
        (task.is_pending() && task.target.session() == Some(session))
            .then(|| (task.due, wait(&task)))
    };
    let mut found: Vec<_> = store
        .read_many(Dir::Pending, &ids, pick)
        .into_iter()
        .flatten()
        .collect();
    found.sort_by_key(|(due, wait)| (*due, wait.id));
    let count = found.len();
    let tasks: Vec<_> = found
        .into_iter()
        .take(MAX_SHOWN)
        .map(|(_, wait)| wait)
        .collect();
    Ok(Waits {
        line: tasks.first().map(|first| line(first, count)),
        tasks,
        count,
    })
}

fn line(first: &Wait, count: usize) -> String {
    let mut line = match first.time.and_then(Time::from_unix_millis) {
        Some(time) => format!(
            "waiting: {} {} {}",
            first.what,
            first.when,
            clock::local(time)
        ),
        None => format!("{} {}", first.what, first.when),
    };
    if count > 1 {
        line += &format!(", and {} more", count - 1);
    }
    line
}

/// One line on what happened in the project of `dir` while nobody was there. It is given only once.
pub fn news(store: &Store, dir: &Path) -> Result<Option<String>> {
    let mut tasks = store.take_news(dir)?;
    tasks.retain(notice::is_news);
    // What needs the user comes before what went well.
    tasks.sort_by_key(|task| {
        (
            task.state() != State::Done,
            task.status.ended().unwrap_or(Time::MAX),
        )
    });
    let Some(last) = tasks.last() else {
        return Ok(None);
    };
    let summary = text::head(&notice::summary(last), 240);
    Ok(Some(match tasks.len() {
        1 => format!("While you were away, {summary} (delay show {})", last.id),
        count => format!(
            "While you were away, {summary} (and {} more: delay list --here)",
            count - 1
        ),
    }))
}
