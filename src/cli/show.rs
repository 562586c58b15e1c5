//! `delay show ID`.

use clap::Args;
use console::style;
use serde::Serialize;

use super::{
    exit::{Exit, SUCCESS},
    out, plan, summary,
    summary::Summary,
    task_flags::TaskFlags,
    watch::NO_WATCHER,
};
use crate::{
    daemon::route,
    error::Result,
    store::{Store, secrets::harmless},
    task::{
        EventId, State, Task, TaskId,
        grant::Grant,
        trace::{Entry, Trace},
    },
    text,
    time::{clock, clock::Time, duration},
    wait::condition::Condition,
};

const TRACE_IN_CHAT: usize = 6;

#[derive(Args)]
pub struct Show {
    #[command(flatten)]
    task: TaskFlags,
    /// It was typed in a host, whose chat has room for only the end of a trace.
    #[arg(skip)]
    pub is_in_chat: bool,
}

struct View {
    task: Task,
    /// The secrets that it has lost.
    lacks: Vec<String>,
    why: Option<String>,
    grant: Option<Grant>,
    chain: Vec<Task>,
}

#[derive(Serialize)]
struct Details<'a> {
    #[serde(flatten)]
    summary: Summary<'a>,
    event_id: EventId,
    created: String,
    ended: Option<String>,
    message: Option<String>,
    #[serde(rename = "attempts")]
    checks: u32,
    #[serde(rename = "launches")]
    attempts: u32,
    command: Option<Vec<&'a str>>,
    exec: Option<&'a str>,

    secrets_left_out: &'a [String],
    grant: Option<&'a Grant>,
    max_wakes: u32,
    chain: Vec<Link<'a>>,
    trace: &'a Trace,
}

/// One task of the chain.
#[derive(Serialize)]
struct Link<'a> {
    id: TaskId,
    state: State,
    reply: Option<&'a str>,
    denied: Vec<&'a str>,
}

fn link(task: &Task) -> Link<'_> {
    let denied = task
        .trace
        .denied_calls()
        .filter_map(|call| call.tool.as_deref())
        .collect();
    Link {
        id: task.id,
        state: task.state(),
        reply: task.status.reply(),
        denied,
    }
}

fn moment(time: Time) -> String {
    format!(
        "{} ({})",
        clock::local(time),
        clock::relative(time, clock::now())
    )
}

/// Damage elsewhere in the store must not hide this task.
fn or_noted<T: Default>(result: Result<T>) -> T {
    result.unwrap_or_else(|error| {
        out::note(&error.message);
        T::default()
    })
}

impl Show {
    pub fn run(&self, store: &Store) -> Exit {
        let task = self.task.find(store)?;
        let view = View {
            grant: or_noted(store.grant(&task)),
            chain: or_noted(store.chain(&task)),
            lacks: or_noted(store.lost_secrets())
                .remove(&task.id)
                .unwrap_or_default(),
            why: route::why(store, &task),
            task,
        };
        if view.task.is_pending() && !store.is_watched() {
            out::note(NO_WATCHER);
        }
        if self.task.format.json {
            out::json(&view.details())?;
        } else {
            out::styled(&view.text(if self.is_in_chat {
                TRACE_IN_CHAT
            } else {
                usize::MAX
            }))?;
        }
        Ok(SUCCESS)
    }
}

impl View {
    fn details(&self) -> Details<'_> {
        let task = &self.task;
        let mut summary = Summary::of(task, &self.lacks);
        summary.note = self.why.as_deref();
        Details {
            summary,
            event_id: task.event_id,
            created: clock::stamp(task.created),
            ended: task.status.ended().map(clock::stamp),
            message: task.result().map(|result| result.message),
            checks: task.progress.checks,
            attempts: task.attempts(),
            command: task.plan.condition().map(plan::command_words),
            exec: task.target.command(),

            secrets_left_out: &task.environment.secrets,
            grant: self.grant.as_ref(),
            max_wakes: task.chain.max_wakes,
            chain: self.chain.iter().map(link).collect(),
            trace: &task.trace,
        }
    }

    fn allowed(&self) -> String {
        match &self.grant {
            Some(grant) => format!("reading, and {}", grant.describe(clock::now())),
            None => "reassess-only".into(),
        }
    }

    fn fields(&self) -> Vec<(&'static str, Option<String>)> {
        let task = &self.task;
        let poll = task
            .plan
            .schedule
            .poll
            .as_ref()
            .filter(|_| task.is_waiting());
        let polls = poll.map(|poll| {
            format!(
                "every {} until {}",
                duration::exact(poll.every),
                clock::local(task.last_due())
            )
        });
        let lacks = (!self.lacks.is_empty())
            .then(|| format!("{}: {}", self.lacks.join(", "), harmless::WAY_BACK));
        let outcome = task
            .status
            .wake()
            .map(|wake| format!("{}: {}", wake.result.outcome.words(), wake.result.message));
        let mut fields = vec![
            (
                if task.is_waiting() {
                    "last check"
                } else {
                    "why"
                },
                self.why.clone(),
            ),
            ("due", Some(moment(task.due))),
            ("polls", polls),
            ("next try", task.retry_at().map(moment)),
            ("expires", task.stale_at().map(moment)),
            ("wakes", Some(task.target.to_string())),
            ("allowed", task.target.session().map(|_| self.allowed())),
            ("key", task.key.clone()),
            ("check", task.plan.condition().map(Condition::describe)),
            ("in", Some(task.dir.as_path().display().to_string())),
            ("lacks", lacks),
            ("ran without", Some(task.without.join(", "))),
        ];
        fields.extend(
            task.context
                .fields()
                .map(|(name, text)| (name, text.map(String::from))),
        );
        fields.push(("outcome", outcome));
        fields.push(("reply", task.status.reply().map(String::from)));
        fields
    }

    fn text(&self, most_entries: usize) -> String {
        let task = &self.task;
        let mut lines = vec![format!(
            "{}  {}",
            style(task.id).bold(),
            summary::styled(task.state())
        )];
        for (name, value) in self.fields() {
            let Some(value) = value.filter(|value| !value.is_empty()) else {
                continue;
            };
            // Indented, so that no stored line can pass for one of ours.
            let value = text::printable(&value).replace('\n', "\n              ");
            lines.push(format!(
                "  {}  {value}",
                style(format_args!("{name:10}")).dim()
            ));
        }
        if self.chain.len() > 1 {
            let heading = format!(
                "Chain (at most {})",
                text::count(task.chain.max_wakes, "wake")
            );
            lines.push(format!("\n{}", style(heading).bold()));
            lines.extend(self.chain.iter().flat_map(link_lines));
        }
        lines.push(format!("\n{}", style("Trace").bold()));
        let entries = task.trace.entries();
        let left_out = entries.len().saturating_sub(most_entries);
        if left_out > 0 {
            lines.push(format!(
                "  ({left_out} before these: `delay show {}` in a terminal)",
                task.id
            ));
        }
        lines.extend(entries[left_out..].iter().map(trace_line));
        lines.join("\n")
    }
}

fn link_lines(task: &Task) -> Vec<String> {
    let said = match task.status.reply().or(task.note.as_deref()) {
        Some(said) => text::head(said, 400),
        None => task.subject(),
    };
    let state = summary::styled(task.state());
    let due = clock::local(task.due);
    let mut lines = vec![format!(
        "  {:>2}  {}  {state:11}  {due}  {}",
        task.chain.wake,
        task.id,
        text::one_line(&said)
    )];
    for call in task.trace.denied_calls() {
        lines.push(format!("      denied: {}", text::one_line(&call.detail)));
    }
    lines
}

fn trace_line(entry: &Entry) -> String {
    let mut line = format!(
        "  {}  {:11}  {}",
        clock::local(entry.at),
        entry.event,
        entry.detail
    );
    if let Some(times) = entry.times {
        line += &format!(" ({times} times)");
    }
    text::one_line(line.trim_end()).into_owned()
}
