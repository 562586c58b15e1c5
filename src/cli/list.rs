//! `delay list`.

use std::{
    cmp::Reverse,
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Mutex,
};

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

const PROJECT_WIDTH: usize = 12;
const CHAT_WIDTH: usize = 110;
const CHAT_ROWS: usize = 15;

#[derive(Args)]
pub struct List {
    /// Also list older results; they are kept for 30 days
    #[arg(long, short)]
    all: bool,
    /// Only the tasks of this project
    #[arg(long)]
    here: bool,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
    /// Typed in this session, it shows that session's tasks in short lines, unless it is asked for more.
    #[arg(skip)]
    pub typed_in: Option<Session>,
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

/// The name of each folder's project, which takes a look at the disk and is the same for many tasks.
#[derive(Default)]
struct Projects(Mutex<HashMap<PathBuf, String>>);

impl Projects {
    fn name_of(&self, dir: &Path) -> String {
        let mut names = self.0.lock().expect("no holder panics");
        if let Some(name) = names.get(dir) {
            return name.clone();
        }
        let root = files::project_root(dir);
        let name = text::one_line(
            &root
                .file_name()
                .unwrap_or(root.as_os_str())
                .to_string_lossy(),
        )
        .into_owned();
        let name = console::pad_str(&name, PROJECT_WIDTH, console::Alignment::Left, Some("…"))
            .into_owned();
        names.insert(dir.into(), name.clone());
        name
    }
}

fn moment(task: &BareTask) -> Time {
    task.status.ended().or(task.retry_at()).unwrap_or(task.due)
}

fn row(task: &BareTask, lacks: &[String], project: &str, now: Time) -> String {
    let whom = match &task.target {
        Target::Nobody => "-".into(),
        Target::Exec(_) => "exec".into(),
        Target::Session(session) => {
            format!("{} {:.8}", session.host, sessions::distinctive(session))
        }
    };
    let state = summary::styled(task.state());
    let when = clock::relative(moment(task), now);
    let mut line = format!(
        "{}  {state:11}  {when:10}  {project}  {:15}  {}",
        task.id,
        text::one_line(&whom),
        gist(task, lacks)
    );
    line.truncate(line.trim_end().len());
    line
}

fn chat_row(task: &BareTask, lacks: &[String]) -> String {
    let line = format!(
        "{} {}, {}: {}",
        task.id,
        task.state(),
        clock::local(moment(task)),
        gist(task, lacks)
    );
    console::truncate_str(line.trim_end_matches([':', ' ']), CHAT_WIDTH, "…").into_owned()
}

fn chat(mut rows: Vec<String>) -> String {
    if rows.len() > CHAT_ROWS {
        let more = rows.split_off(CHAT_ROWS).len();
        rows.push(format!(
            "and {more} more: `delay list` in a terminal shows them"
        ));
    }
    rows.join("\n")
}

fn table(mut rows: Vec<String>) -> String {
    let mut header = format!(
        "{:8}  {:11}  {:10}  {:PROJECT_WIDTH$}  {:15}  WHAT",
        "ID", "STATE", "WHEN", "PROJECT", "WAKES"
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
        let owners = match &self.typed_in {
            Some(session) if !self.all && !self.here => vec![session.clone()],
            _ => agents.clone(),
        };
        let ranked = self.rows(store, &owners)?;
        let has_pending = matches!(ranked.first(), Some((Rank::Pending(_), _)));
        let rows: Vec<_> = ranked.into_iter().map(|(_, row)| row).collect();
        if self.json {
            out::styled(&format!("[{}]", rows.join(",")))?;
        } else if rows.is_empty() {
            out::aside(if !owners.is_empty() {
                "no tasks of this session"
            } else if self.here {
                "no tasks in this project"
            } else {
                "no tasks"
            });
        } else if self.typed_in.is_some() {
            out::line(&chat(rows))?;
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
        let projects = Projects::default();
        let here = if self.here {
            Some(files::project_root(&files::current_dir()?).to_owned())
        } else {
            None
        };
        let render = |task: BareTask| {
            let is_elsewhere = here
                .as_ref()
                .is_some_and(|here| !task.work_dir().starts_with(here));
            if is_elsewhere || !task.is_visible_to(agents) {
                return None;
            }
            let rank = match task.status.ended() {
                Some(ended) if !self.all && now.since(ended) >= DAY => return None,
                Some(ended) => Rank::Ended(Reverse(ended)),
                None => Rank::Pending(task.due),
            };
            let lacks = lost
                .get(&task.id)
                .filter(|_| task.is_pending())
                .map_or(&[][..], Vec::as_slice);
            let row = if self.json {
                text::json(&Summary::of(&task, lacks))
            } else if self.typed_in.is_some() {
                chat_row(&task, lacks)
            } else {
                row(&task, lacks, &projects.name_of(task.work_dir()), now)
            };
            Some((task.id, (rank, row)))
        };
        // A task that ends meanwhile is found in both folders, and the later reading stands.
        let mut by_id = HashMap::new();
        for dir in Dir::BOTH {
            for row in store.read_many(dir, &self.ids(store, dir)?, render) {
                match row {
                    Ok((id, row)) => {
                        by_id.insert(id, row);
                    }
                    Err(error) => out::note(&error.message),
                }
            }
        }
        let mut rows: Vec<_> = by_id.into_values().collect();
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
