//! `delay list`.

use std::cmp::Reverse;

use clap::Args;
use console::{Term, style};

use super::{
    exit::{Exit, SUCCESS},
    out, summary,
    summary::Summary,
    watch::NO_WATCHER,
};
use crate::{
    error::Result,
    hosts::sessions,
    store::{Dir, Store, secrets::harmless},
    sys::files,
    task::{Session, Target, TaskId, record::BareTask},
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

/// Pending tasks come first, soonest first, and then results, latest first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Pending(Time),
    Ended(Reverse<Time>),
}

/// What it is about, and once it has ended, what was denied and what was concluded.
fn gist(task: &BareTask, lacks: &[String]) -> String {
    let mut parts = Vec::new();
    if let Some(parent) = task.chain.parent {
        parts.push(format!("[wake {}, after {parent}]", task.chain.wake));
    }
    if let Some(wake) = task.status.wake() {
        if wake.result.outcome != Outcome::Elapsed {
            parts.push(format!("[{}]", wake.result.outcome.words()));
        }
        if wake.denied > 0 {
            parts.push(format!("[{} denied]", wake.denied));
        }
    }
    if !lacks.is_empty() {
        parts.push(format!("[lacks {}]", harmless::in_short(lacks)));
    } else if !task.without.is_empty() {
        parts.push(format!(
            "[ran without {}]",
            harmless::in_short(&task.without)
        ));
    }
    match task.status.reply().or(task.note.as_deref()) {
        None | Some("") => parts.push(text::head(&task.subject(), 300)),
        Some(result) => parts.extend([
            text::head(&task.subject(), 40),
            format!("→ {}", text::head(result, 300)),
        ]),
    }
    parts.retain(|part| !part.is_empty());
    text::one_line(&parts.join(" ")).into_owned()
}

fn row(task: &BareTask, lacks: &[String], now: Time) -> String {
    let whom = match &task.target {
        Target::Nobody => "-".into(),
        Target::Exec(_) => "exec".into(),
        Target::Session(session) => {
            format!("{} {:.8}", session.host, sessions::distinctive(session))
        }
    };
    let state = summary::styled(task.state());
    let when = clock::relative(
        task.status.ended().or(task.retry_at()).unwrap_or(task.due),
        now,
    );
    let mut line = format!(
        "{}  {state:11}  {when:10}  {:15}  {}",
        task.id,
        text::one_line(&whom),
        gist(task, lacks)
    );
    line.truncate(line.trim_end().len());
    line
}

fn table(mut rows: Vec<String>) -> String {
    let mut header = format!(
        "{:8}  {:11}  {:10}  {:15}  WHAT",
        "ID", "STATE", "WHEN", "WAKES"
    );
    let terminal = Term::stdout();
    if terminal.is_term() {
        let width = terminal.size().1.into();
        header.truncate(width);
        for row in &mut rows {
            *row = console::truncate_str(row, width, "…").into_owned();
        }
    }
    format!("{}\n{}", style(header).bold(), rows.join("\n"))
}

impl List {
    pub fn run(&self, store: &Store) -> Exit {
        let agents = sessions::agents();
        let ranked = self.rows(store, &agents)?;
        let has_pending = matches!(ranked.first(), Some((Rank::Pending(_), _)));
        let rows: Vec<_> = ranked.into_iter().map(|(_, row)| row).collect();
        if self.json {
            out::styled(&format!("[{}]", rows.join(",")))?;
        } else if rows.is_empty() {
            out::aside(if agents.is_empty() {
                "no tasks"
            } else {
                "no tasks of this session"
            });
        } else {
            out::styled(&table(rows))?;
        }
        if !agents.is_empty() {
            out::note(
                "an agent sees only this session's tasks; `delay list` in the user's own terminal shows all",
            );
        }
        if has_pending && !store.is_watched() {
            out::note(NO_WATCHER);
        }
        Ok(SUCCESS)
    }

    fn rows(&self, store: &Store, agents: &[Session]) -> Result<Vec<(Rank, String)>> {
        let now = clock::now();
        let lost = store.lost_secrets()?;
        let render = |task: BareTask| {
            if !task.is_visible_to(agents) {
                return None;
            }
            let rank = match task.status.ended() {
                Some(ended) if !self.all && now.since(ended) >= DAY => return None,
                Some(ended) => Rank::Ended(Reverse(ended)),
                None => Rank::Pending(task.due),
            };
            let lacks = lost.get(&task.id).map_or(&[][..], Vec::as_slice);
            Some((
                rank,
                if self.json {
                    text::json(&Summary::of(&task, lacks))
                } else {
                    row(&task, lacks, now)
                },
            ))
        };
        let mut rows = Vec::new();
        for dir in Dir::BOTH {
            for row in store.read_many(dir, &self.ids(store, dir)?, render) {
                match row {
                    Ok(row) => rows.push(row),
                    Err(error) => out::note(&error.message),
                }
            }
        }
        rows.sort_unstable();
        Ok(rows)
    }

    /// A file's time spares reading a month of results to show a day's.
    fn ids(&self, store: &Store, dir: Dir) -> Result<Vec<TaskId>> {
        let mut ids = store.ids(dir)?;
        if dir == Dir::Ended && !self.all {
            ids.retain(|&id| !files::is_older(&store.record_path(dir, id), 2 * DAY));
        }
        Ok(ids)
    }
}
