//! `delay list`.

use std::fmt::Write;

use clap::Args;
use console::{Style, Term};
use serde::Serialize;

use super::{exit::Exit, out, watch::NO_WATCHER};
use crate::{
    error::Result,
    hosts::sessions,
    store::{Store, records::Dir, secrets::harmless},
    sys::files,
    task::{
        State, Target,
        record::{BareTask, Context, Record},
    },
    text,
    time::{
        clock,
        clock::{DAY, Time},
    },
    wait::schedule::Outcome,
};

#[derive(Args)]
pub struct List {
    /// Also list older results; they are kept for 30 days
    #[arg(long, short)]
    all: bool,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

/// What `list --json` says of a task, and `show --json` begins with.
#[derive(Serialize)]
pub struct Summary<'a> {
    id: &'a str,
    state: State,
    due: String,
    retry_at: Option<String>,
    outcome: Option<Outcome>,
    target: &'static str,
    session: Option<&'a str>,
    host: Option<&'a str>,
    #[serde(flatten)]
    context: &'a Context,
    key: Option<&'a str>,
    note: Option<&'a str>,
    reply: Option<&'a str>,
    denied: u32,
    wake: u32,
    parent: Option<&'a str>,
    lacks: &'a [String],
    ran_without: &'a [String],
}

impl<'a> Summary<'a> {
    pub fn of<T, E>(task: &'a Record<T, E>, lacks: &'a [String]) -> Self {
        Self {
            id: &task.id,
            state: task.state,
            due: clock::stamp(task.due),
            retry_at: task.retry_at().map(clock::stamp),
            outcome: task.ending().map(|ending| ending.outcome),
            target: match task.target {
                Target::Nobody => "nobody",
                Target::Exec(_) => "exec",
                Target::Session(_) => "session",
            },
            session: task.target.session().map(|session| &*session.id),
            host: task.target.session().map(|session| &*session.host),
            context: &task.context,
            key: task.key.as_deref(),
            note: task.note.as_deref(),
            reply: task.reply.as_deref(),
            denied: task.wake.as_ref().map_or(0, |wake| wake.denied),
            wake: task.chain.wake,
            parent: task.chain.parent.as_deref(),
            lacks,
            ran_without: &task.without,
        }
    }
}

pub fn state_style(state: State) -> Style {
    match state {
        State::Waiting => Style::new(),
        State::Due | State::Running => Style::new().yellow(),
        State::Done => Style::new().green(),
        State::Cancelled => Style::new().dim(),
        State::Expired | State::Undelivered | State::Interrupted => Style::new().red(),
    }
}

/// What it is about, and once it has ended, what was denied and what was concluded.
fn gist(task: &BareTask, lacks: &[String]) -> String {
    let named = |label: &str, names: &[String]| {
        (!names.is_empty()).then(|| format!("[{label} {}]", harmless::in_short(names)))
    };
    let secrets = named("lacks", lacks).or_else(|| named("ran without", &task.without));
    let place = task
        .chain
        .parent
        .as_ref()
        .map(|parent| format!("[wake {}, after {parent}]", task.chain.wake));
    let outcome = task
        .wake
        .as_ref()
        .map(|wake| wake.ending.outcome)
        .filter(|outcome| *outcome != Outcome::Elapsed);
    let denied = task
        .wake
        .as_ref()
        .filter(|wake| wake.denied > 0)
        .map(|wake| format!("[{} denied]", wake.denied));
    let result = task
        .reply
        .as_ref()
        .or(task.note.as_ref())
        .filter(|text| !text.is_empty())
        .map(|text| format!("→ {}", text::head(text, 300)));
    let subject = Some(text::head(
        &task.subject(),
        if result.is_some() { 40 } else { 300 },
    ))
    .filter(|subject| !subject.is_empty());
    let parts = [
        place,
        outcome.map(|outcome| format!("[{}]", outcome.words())),
        denied,
        secrets,
        subject,
        result,
    ];
    text::one_line(&parts.into_iter().flatten().collect::<Vec<_>>().join(" ")).into_owned()
}

fn row(task: &BareTask, lacks: &[String], now: Time, width: Option<usize>) -> String {
    let whom = match &task.target {
        Target::Nobody => "-".into(),
        Target::Exec(_) => "exec".into(),
        Target::Session(session) => {
            format!("{} {:.8}", session.host, sessions::distinctive(&session.id))
        }
    };
    let (state, when) = (
        state_style(task.state).apply_to(task.state.to_string()),
        clock::relative(task.ended.or(task.retry_at()).unwrap_or(task.due), now),
    );
    let mut line = String::with_capacity(120);
    let _ = write!(
        line,
        "{}  {state:11}  {when:10}  {:15}  {}",
        task.id,
        text::one_line(&whom),
        gist(task, lacks)
    );
    line.truncate(line.trim_end().len());
    width.map_or_else(
        || line.clone(),
        |width| console::truncate_str(&line, width, "…").into_owned(),
    )
}

impl List {
    pub fn run(&self) -> Exit {
        let (store, now, agents) = (Store::locate(), clock::now(), sessions::agents());
        let width = Some(Term::stdout())
            .filter(Term::is_term)
            .map(|terminal| terminal.size().1.into());
        let lost = store.lost_secrets();
        let render = |task: BareTask| {
            let lacks = lost.get(&task.id).map_or(&[][..], Vec::as_slice);
            let is_recent = self.all || task.ended.is_none_or(|ended| now.since(ended) < DAY);
            let order = task.ended.map_or((false, task.due.unix_millis()), |ended| {
                (true, -ended.unix_millis())
            });
            let text = || {
                if self.json {
                    text::json(&Summary::of(&task, lacks))
                } else {
                    row(&task, lacks, now, width)
                }
            };
            (is_recent && task.is_visible_to(&agents)).then(|| (order, text()))
        };
        let mut rows = Vec::new();
        for dir in [Dir::Pending, Dir::Ended] {
            for row in store.read_many(dir, &self.ids(&store, dir)?, render) {
                row.map_or_else(|error| out::note(&error.message), |row| rows.push(row));
            }
        }
        rows.sort_unstable();
        let has_pending = rows.first().is_some_and(|((ended, _), _)| !ended);
        let rows: Vec<_> = rows.into_iter().map(|(_, text)| text).collect();
        if self.json {
            out::styled(&format!("[{}]", rows.join(",")))?;
        } else if rows.is_empty() {
            out::aside(if agents.is_empty() {
                "no tasks"
            } else {
                "no tasks of this session"
            });
        } else {
            let header = format!(
                "{:8}  {:11}  {:10}  {:15}  WHAT",
                "ID", "STATE", "WHEN", "WAKES"
            );
            out::styled(&format!(
                "{}\n{}",
                Style::new().bold().apply_to(console::truncate_str(
                    &header,
                    width.unwrap_or(usize::MAX),
                    ""
                )),
                rows.join("\n")
            ))?;
        }
        if !agents.is_empty() {
            out::note(
                "an agent sees only this session's tasks; `delay list` in the user's own terminal shows all",
            );
        }
        if has_pending && !store.is_watched() {
            out::note(NO_WATCHER);
        }
        Ok(0)
    }

    /// A file's time spares reading a month of results to show a day's.
    fn ids(&self, store: &Store, dir: Dir) -> Result<Vec<String>> {
        let mut ids = store.ids(dir)?;
        ids.retain(|id| {
            self.all
                || dir == Dir::Pending
                || !files::is_older(&store.record_path(dir, id), 2 * DAY)
        });
        Ok(ids)
    }
}
