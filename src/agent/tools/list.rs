//! `delay_list`.

use std::cmp::Reverse;

use serde::Serialize;

use crate::{
    error::Result,
    store::{Dir, Store},
    task::{Session, State, Task, TaskId, record::Context},
    text,
    time::{clock, clock::DAY},
    wait::schedule::Outcome,
};

const MAX_LISTED: usize = 50;
const MAX_TEXT_BYTES: usize = 300;

#[derive(Serialize)]
struct Listing {
    tasks: Vec<Row>,
    not_shown: usize,
}

#[derive(Serialize)]
struct Row {
    id: TaskId,
    state: State,
    due: String,
    outcome: Option<Outcome>,
    #[serde(flatten)]
    context: Context,
    note: Option<String>,
    reply: Option<String>,
}

fn short(text: &str) -> String {
    text::head(text, MAX_TEXT_BYTES)
}

fn row(task: &Task) -> Row {
    let mut context = task.context.clone();
    for text in context.texts_mut() {
        *text = short(text);
    }
    Row {
        id: task.id,
        state: task.state(),
        due: clock::stamp(task.due),
        outcome: task.result().map(|result| result.outcome),
        context,
        note: task.note.as_deref().map(short),
        reply: task.status.reply().map(short),
    }
}

/// Its pending tasks, soonest first, and then the last day's results, latest first.
pub fn tasks_of(store: &Store, session: &Session) -> Result<String> {
    let now = clock::now();
    let ids = [
        store.ids_of(session, Dir::Pending)?,
        store.ids_of(session, Dir::Ended)?,
    ]
    .concat();
    let mut tasks = store.read_all(&ids);
    tasks.retain(|task| task.target.session() == Some(session));
    tasks.retain(|task| {
        task.status
            .ended()
            .is_none_or(|ended| now.since(ended) < DAY)
    });
    tasks.dedup_by_key(|task| task.id);
    tasks.sort_by_key(|task| task.status.ended().map(Reverse));
    let shown: Vec<_> = tasks.iter().take(MAX_LISTED).map(row).collect();
    Ok(text::json(&Listing {
        not_shown: tasks.len() - shown.len(),
        tasks: shown,
    }))
}
