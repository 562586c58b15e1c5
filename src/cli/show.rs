//! `delay show ID`.

use clap::Args;
use console::style;
use serde_json::{Value, json};

use super::{
    args::TaskId,
    exit::Exit,
    list::{Summary, state_style},
    out,
    watch::NO_WATCHER,
};
use crate::{
    daemon::delivery,
    store::{Store, secrets::harmless},
    task::{
        State, Target, Task,
        grant::Grant,
        trace::{DENIED, Entry},
    },
    text,
    time::{clock, clock::Time, duration},
};

#[derive(Args)]
pub struct Show {
    #[command(flatten)]
    task: TaskId,
}

struct View {
    /// The secrets that it has lost.
    lacks: Vec<String>,
    task: Task,
    why: Option<String>,
    grant: Option<Grant>,
    chain: Vec<Task>,
}

fn denied(task: &Task) -> impl Iterator<Item = &Entry> {
    task.trace.calls().filter(|call| call.event == DENIED)
}

fn moment(time: Time) -> String {
    format!(
        "{} ({})",
        clock::local(time),
        clock::relative(time, clock::now())
    )
}

impl Show {
    pub fn run(&self) -> Exit {
        let store = Store::locate();
        let task = self.task.find(&store)?;
        // Damage elsewhere in the chain must not hide this task.
        let warn = |error: crate::error::Error| out::note(&error.message);
        let (grant, chain) = (
            store.grant(&task).map_err(warn).unwrap_or_default(),
            store.chain(&task).map_err(warn).unwrap_or_default(),
        );
        if task.state.is_pending() && !store.is_watched() {
            out::note(NO_WATCHER);
        }
        let lacks = store.lost_secrets().remove(&task.id).unwrap_or_default();
        let view = View {
            why: delivery::why(&store, &task),
            lacks,
            grant,
            chain,
            task,
        };
        if self.task.json {
            out::json(&view.json())
        } else {
            out::styled(&view.text())
        }
        .map(|()| 0)
    }
}

impl View {
    fn secrets(&self) -> &[String] {
        self.task
            .environment
            .as_ref()
            .map_or(&[], |environment| &environment.secrets)
    }

    fn json(&self) -> Value {
        let task = &self.task;
        let link = |task: &Task| json!({ "id": task.id, "state": task.state, "reply": task.reply, "denied": denied(task).map(|call| &call.tool).collect::<Vec<_>>() });
        let entry = |entry: &Entry| {
            json!(Entry {
                call: None,
                ..entry.clone()
            })
        };
        let more = json!({
            "note": self.why,
            "event_id": task.event_id,
            "created": clock::stamp(task.created),
            "ended": task.ended.map(clock::stamp),
            "message": task.ending().map(|ending| ending.message),
            "attempts": task.progress.attempts,
            "launches": task.launches(),
            "command": task.plan.check.as_ref().map(|check| &check.command),
            "exec": if let Target::Exec(command) = &task.target { Some(command) } else { None },
            "dir": task.dir.as_path().to_string_lossy(),
            "secrets_left_out": self.secrets(),
            "grant": self.grant,
            "max_wakes": task.chain.max_wakes,
            "chain": self.chain.iter().map(link).collect::<Vec<_>>(),
            "trace": task.trace.0.iter().map(entry).collect::<Vec<_>>(),
        });
        [json!(Summary::of(task, &self.lacks)), more]
            .into_iter()
            .filter_map(|part| part.as_object().cloned())
            .flatten()
            .collect()
    }

    fn fields(&self) -> Vec<(&'static str, Option<String>)> {
        let (task, now) = (&self.task, clock::now());
        let poll = task
            .plan
            .schedule
            .poll
            .as_ref()
            .filter(|_| task.state == State::Waiting);
        let tier = || {
            self.grant.as_ref().map_or("reassess-only".into(), |grant| {
                format!("reading, and {}", grant.describe(now))
            })
        };
        let mut fields = vec![
            (
                if task.state == State::Waiting {
                    "last check"
                } else {
                    "why"
                },
                self.why.clone(),
            ),
            ("due", Some(moment(task.due))),
            (
                "polls",
                poll.map(|poll| {
                    format!(
                        "every {} until {}",
                        duration::exact(poll.every),
                        clock::local(task.last_due())
                    )
                }),
            ),
            ("next try", task.retry_at().map(moment)),
            (
                "expires",
                task.stale_at()
                    .filter(|_| task.state.is_pending())
                    .map(moment),
            ),
            ("wakes", Some(task.target.to_string())),
            ("allowed", task.target.session().map(|_| tier())),
            ("key", task.key.clone()),
            (
                "check",
                task.plan.check.as_ref().map(|check| check.describe()),
            ),
            ("in", Some(task.dir.as_path().display().to_string())),
            (
                "lacks",
                (!self.lacks.is_empty())
                    .then(|| format!("{}: {}", self.lacks.join(", "), harmless::WAY_BACK)),
            ),
            ("ran without", Some(task.without.join(", "))),
        ];
        fields.extend(
            task.context
                .fields()
                .map(|(name, text)| (name, text.map(String::from))),
        );
        fields.push((
            "outcome",
            task.wake
                .as_ref()
                .map(|wake| format!("{}: {}", wake.ending.outcome.words(), wake.ending.message)),
        ));
        fields.push(("reply", task.reply.clone()));
        fields
    }

    fn text(&self) -> String {
        let task = &self.task;
        let mut lines = vec![format!(
            "{}  {}",
            style(&task.id).bold(),
            state_style(task.state).apply_to(task.state)
        )];
        for (name, value) in self.fields() {
            // Indented, so that no stored line can pass for one of ours.
            let value = value
                .filter(|value| !value.is_empty())
                .map(|value| text::printable(&value).replace('\n', "\n              "));
            lines.extend(
                value.map(|value| format!("  {}  {value}", style(format_args!("{name:10}")).dim())),
            );
        }
        if self.chain.len() > 1 {
            lines.push(format!(
                "\n{}",
                style(format_args!(
                    "Chain (at most {})",
                    text::count(task.chain.max_wakes, "wake")
                ))
                .bold()
            ));
            for link in &self.chain {
                let said = link
                    .reply
                    .as_ref()
                    .or(link.note.as_ref())
                    .map_or_else(|| link.subject(), |said| text::head(said, 400));
                let state = state_style(link.state).apply_to(link.state.to_string());
                lines.push(format!(
                    "  {:>2}  {}  {state:11}  {}  {}",
                    link.chain.wake,
                    text::one_line(&link.id),
                    clock::local(link.due),
                    text::one_line(&said)
                ));
                lines.extend(
                    denied(link)
                        .map(|call| format!("      denied: {}", text::one_line(&call.detail))),
                );
            }
        }
        lines.push(format!("\n{}", style("Trace").bold()));
        for entry in &task.trace.0 {
            let times = entry
                .times
                .map(|times| format!(" ({times} times)"))
                .unwrap_or_default();
            let line = format!(
                "  {}  {:11}  {}{times}",
                clock::local(entry.at),
                entry.event,
                entry.detail
            );
            lines.push(text::one_line(line.trim_end()).into_owned());
        }
        lines.join("\n")
    }
}
