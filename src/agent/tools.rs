//! The four tools that agents get, defined and validated once for every host.

use std::{path::PathBuf, time::Duration};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    error::{Error, Kind, Result, refuse_if},
    store::{
        Store,
        adding::{NewTask, SessionFacts},
        records::Dir,
    },
    task::{Session, Target, Task, environment::Environment, record::Context},
    text,
    time::{
        clock,
        clock::{DAY, MINUTE},
        duration,
    },
    wait::{
        check::Check,
        request,
        request::{First, Planned, Request, WaitKind},
    },
};

const APPROVE_VARIABLE: &str = "DELAY_APPROVE";
const MAX_INPUT_BYTES: usize = 256 * 1024;
const MAX_LISTED: usize = 50;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Tool {
    Schedule,
    Poll,
    List,
    Cancel,
}

/// Whose call it is. The host vouches for all of this; the model chooses none of it.
pub struct Caller {
    pub session: Session,
    pub facts: SessionFacts,
    pub dir: PathBuf,
    pub environment: Environment,
    /// The task whose woken turn makes the call.
    pub woken_by: Option<String>,
    /// The user approved this very call, or the host says that its command would run unasked and unconfined.
    pub approved: bool,
}

pub enum Reply {
    Text(String),
    Added(String, Box<Task>),
    /// Nothing is stored until the call comes again, approved.
    Ask {
        question: String,
        command: String,
    },
}

impl Tool {
    pub const ALL: [Self; 4] = [Self::Schedule, Self::Poll, Self::List, Self::Cancel];

    pub fn name(self) -> &'static str {
        match self {
            Self::Schedule => "delay_schedule",
            Self::Poll => "delay_poll",
            Self::List => "delay_list",
            Self::Cancel => "delay_cancel",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|tool| tool.name() == name)
    }

    /// Whether a reassess-only turn may use it.
    pub fn is_free(self) -> bool {
        matches!(self, Self::Schedule | Self::List)
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::Schedule => {
                "Put off a decision: be woken in this conversation later, with the notes you leave now. Waiting costs nothing \
                 and survives restarts. The woken turn can only read and search, unless the user grants more. \
                 Give `after` or `until`, then end your turn."
            }
            Self::Poll => {
                "Like delay_schedule, with a command that gathers evidence. It runs once (`after` or `until`), or every `every` \
                 until it exits 0 or a bound is reached (`for` or `attempts`). No model is called meanwhile; you are woken once, \
                 with its last output. It runs outside the sandbox, so the user is asked first."
            }
            Self::List => {
                "List this conversation's pending delay tasks, and those that ended in the last day."
            }
            Self::Cancel => "Cancel one of this conversation's delay tasks, with any follow-up.",
        }
    }

    pub fn schema(self) -> Value {
        let text = |description: &str| json!({ "type": "string", "description": description });
        let later = [
            ("after", text("How long to wait: 90s, 10m, 1h30m")),
            (
                "until",
                text(
                    "When to wake: 15:00, tomorrow 9am, an ISO time, or the time in a rate-limit notice",
                ),
            ),
            ("observed", text("What you see now")),
            ("reason", text("Why you can't decide yet")),
            ("recheck", text("What to look at when you are woken")),
            ("action", text("What you would do if all is as you expect")),
        ];
        let polling = [
            (
                "command",
                json!({ "type": "array", "items": { "type": "string" }, "description": "Program and arguments; no shell reads them" }),
            ),
            ("every", text("The interval between checks, such as 30s")),
            ("for", text("Stop polling after this long")),
            (
                "attempts",
                json!({ "type": "integer", "description": "Stop polling after this many checks" }),
            ),
            (
                "retry_on",
                json!({ "type": "array", "items": { "type": "integer" }, "description": "Only these exit codes mean \"not yet\"" }),
            ),
        ];
        let (properties, required): (Vec<_>, &[&str]) = match self {
            Self::Schedule => (later.into(), &["observed", "reason", "recheck"]),
            Self::Poll => (
                polling.into_iter().chain(later).collect(),
                &["command", "observed", "reason", "recheck"],
            ),
            Self::List => (Vec::new(), &[]),
            Self::Cancel => (vec![("id", text("The task's id"))], &["id"]),
        };
        json!({ "type": "object", "properties": Value::from_iter(properties), "required": required, "additionalProperties": false })
    }

    pub fn call(self, store: &Store, caller: &Caller, input: &Value) -> Result<Reply> {
        refuse_if(
            caller.woken_by.is_some() && !self.is_free(),
            format_args!("a woken turn may not use {}", self.name()),
        )?;
        let input = self.checked(input)?;
        let text = match self {
            Self::Schedule | Self::Poll => {
                return schedule(store, caller, &input).map_err(in_tool_terms);
            }
            Self::List => list(store, &caller.session)?,
            Self::Cancel => {
                let task = store.find(
                    &input.text("id")?.unwrap_or_default(),
                    std::slice::from_ref(&caller.session),
                )?;
                let cancelled = store.cancel(&task.id, "the agent")?;
                cancelled
                    .iter()
                    .try_for_each(|task| store.await_stop(&task.id))?;
                format!(
                    "Cancelled task {}.",
                    cancelled
                        .iter()
                        .map(|task| task.id.as_str())
                        .collect::<Vec<_>>()
                        .join(" and ")
                )
            }
        };
        Ok(Reply::Text(text))
    }

    /// No host can be relied on to hold a call to its schema.
    fn checked(self, input: &Value) -> Result<Input<'_>> {
        refuse_if(
            !input.is_object() && !input.is_null(),
            "the arguments must be an object",
        )?;
        refuse_if(
            text::json(input).len() > MAX_INPUT_BYTES,
            format_args!(
                "the arguments are longer than {} KiB",
                MAX_INPUT_BYTES / 1024
            ),
        )?;
        let (schema, input) = (self.schema(), Input(input));
        let known: Vec<_> = schema["properties"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, _)| name.as_str())
            .collect();
        for (name, _) in input.0.as_object().into_iter().flatten() {
            let name = text::head(name, 40);
            refuse_if(
                !known.contains(&name.as_str()),
                format_args!(
                    "{} takes no {name:?}; it takes: {}",
                    self.name(),
                    known.join(", ")
                ),
            )?;
        }
        for name in schema["required"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
        {
            refuse_if(
                input.given(name).is_none(),
                format_args!("{name} is required"),
            )?;
        }
        Ok(input)
    }
}

struct Input<'a>(&'a Value);

impl Input<'_> {
    /// Models fill unused fields with null, "" or [].
    fn given(&self, name: &str) -> Option<&Value> {
        let is_blank = |value: &&Value| {
            value.is_null()
                || value.as_str().is_some_and(|text| text.trim().is_empty())
                || **value == json!([])
        };
        self.0.get(name).filter(|value| !is_blank(value))
    }

    fn text(&self, name: &str) -> Result<Option<String>> {
        match self.given(name) {
            None => Ok(None),
            Some(Value::String(text)) => Ok(Some(text.clone())),
            Some(Value::Number(number)) => Ok(Some(number.to_string())),
            Some(_) => Err(Error::usage(format!("{name} must be a string"))),
        }
    }

    fn duration(&self, name: &str) -> Result<Option<Duration>> {
        self.text(name)?
            .map(|text| duration::parse(&text).map_err(|error| error.within(name)))
            .transpose()
    }

    fn request(&self) -> Result<Request> {
        let (after, until) = (self.duration("after")?, self.text("until")?);
        refuse_if(
            after.is_some() && until.is_some(),
            "give after or until, not both",
        )?;
        let (first, every) = (
            after.map(First::After).or(until.map(First::Until)),
            self.duration("every")?,
        );
        refuse_if(
            first.is_none() && every.is_none(),
            "say when: give after (such as 10m) or until (such as 15:00)",
        )?;
        let attempts = self.text("attempts")?.map(|text| {
            text.trim()
                .parse()
                .map_err(|_| Error::usage("attempts must be a whole number"))
        });
        let not_words = |_| {
            Error::usage(
                r#"command must be an array of strings, such as ["sh", "-c", "make test"]"#,
            )
        };
        Ok(Request {
            first,
            every,
            within: self.duration("for")?,
            attempts: attempts.transpose()?,
            command: self
                .given("command")
                .map(|words| Vec::deserialize(words).map_err(not_words))
                .transpose()?
                .unwrap_or_default(),
            retry_on: self
                .given("retry_on")
                .map(|codes| codes.to_string().replace(['[', ']', '"'], "")),
            ..Request::default()
        })
    }
}

/// The shared rules speak of flags; a tool has fields.
fn in_tool_terms(mut error: Error) -> Error {
    let terms = [
        (", or lower it with --min-interval", ""),
        ("--retry-on", "retry_on"),
        ("--now", "after: 0"),
        ("--every", "every"),
        ("--for", "for"),
        ("--attempts", "attempts"),
        ("--until", "until"),
    ];
    error.message = terms.iter().fold(error.message, |message, (flag, field)| {
        message.replace(flag, field)
    });
    error
}

/// Whether the user has approved every check beforehand, for runs that nobody attends.
fn are_checks_approved() -> Result<bool> {
    match text::pasted(&std::env::var(APPROVE_VARIABLE).unwrap_or_default())
        .to_lowercase()
        .as_str()
    {
        "" => Ok(false),
        "checks" => Ok(true),
        other => Err(Error::usage(format!(
            "{APPROVE_VARIABLE} is {:?}, but its only value is checks; nothing was stored",
            text::head(other, 40)
        ))),
    }
}

/// What the user is asked before a check is stored. A line break is spelled out, since it changes what a shell does.
fn question(command: &[String], planned: &Planned) -> String {
    let schedule = &planned.plan.schedule;
    let last = clock::local(planned.start + schedule.last_due(&schedule.begin()));
    let rhythm = match &schedule.poll {
        Some(poll) => format!("every {} until {last}", duration::exact(poll.every)),
        None => format!("once, at {last}"),
    };
    let command = text::shell_line(command).replace('\n', "\\n");
    format!(
        "delay will run this {rhythm}, unattended and outside the sandbox, in follow-ups too: {}",
        text::one_line(&command)
    )
}

fn schedule(store: &Store, caller: &Caller, input: &Input<'_>) -> Result<Reply> {
    let request = input.request()?;
    let mut order = NewTask {
        planned: request.plan(WaitKind::Stored, || {
            Err(Error::usage("a tool takes no prompt"))
        })?,
        context: Context {
            action: input.text("action")?,
            observed: input.text("observed")?,
            reason: input.text("reason")?,
            recheck: input.text("recheck")?,
        },
        target: Target::Session(caller.session.clone()),
        session: caller.facts.clone(),
        set_by: Some(caller.session.clone()),
        key: None,
        expires: None,
        max_wakes: None,
        dir: caller.dir.clone(),
        environment: caller.environment.clone(),
    };
    let task = match &caller.woken_by {
        Some(parent) => {
            inherit(&mut order, store.get(parent)?)?;
            store.follow_up(parent, &order)?
        }
        None if !request.command.is_empty() && !caller.approved && !are_checks_approved()? => {
            order.check().and_then(|()| order.preflight())?;
            let question = question(&request.command, &order.planned);
            return Ok(Reply::Ask {
                question,
                command: text::shell_line(&request.command),
            });
        }
        None => store.add(&order)?.0,
    };
    let now = clock::now();
    let when = format!(
        "{} ({})",
        clock::relative(task.due, now),
        clock::stamp(task.due)
    );
    let mut lines = vec![match &task.plan.schedule.poll {
        Some(_) => format!(
            "Stored as task {}. The first check is {when}; you will be woken by {}.",
            task.id,
            clock::stamp(task.last_due())
        ),
        None => format!("Stored as task {}. You will be woken {when}.", task.id),
    }];
    lines.extend(order.planned.note);
    lines.push(match store.grant(&task)?.filter(|grant| grant.lapse(task.due).is_none()) {
        Some(grant) => {
            format!("The woken turn can read and search, and shares this chain's grant: {}.", grant.describe(now))
        }
        None => {
            "The woken turn can only read and search: it can't write, run commands, use the network or start agents."
                .into()
        }
    });
    lines.push(format!(
        "Only the user can allow more. If that is needed, pass on this line for their own terminal: \
         delay grant {} --allow TOOL --max-calls N --valid 30m",
        task.id
    ));
    Ok(Reply::Added(lines.join("\n"), task.into()))
}

/// A follow-up runs what was approved for its parent, where and as its parent did, and nothing else.
fn inherit(order: &mut NewTask, parent: Task) -> Result<()> {
    let shortest = request::min_interval(None)?.unwrap_or(MINUTE);
    if order.planned.plan.schedule.first < shortest {
        return Err(Error::new(
            Kind::IntervalTooShort,
            format!(
                "a follow-up must be at least {} away",
                duration::exact(shortest)
            ),
        ));
    }
    order.planned.plan.check = parent
        .plan
        .check
        .filter(|check| !check.command.is_empty())
        .map(|check| Check {
            prompt: None,
            ..check
        });
    (order.dir, order.expires) = (parent.dir.as_path().into(), parent.expires);
    order.environment = parent.environment.unwrap_or_default();
    Ok(())
}

fn list(store: &Store, session: &Session) -> Result<String> {
    let now = clock::now();
    let mut tasks = store.read_all(
        &[
            store.ids_of(session, Dir::Pending)?,
            store.ids_of(session, Dir::Ended)?,
        ]
        .concat(),
    );
    tasks.retain(|task| {
        task.target.session() == Some(session)
            && task.ended.is_none_or(|ended| now.since(ended) < DAY)
    });
    tasks.dedup_by(|one, other| one.id == other.id);
    tasks.sort_by_key(|task| task.ended.map(std::cmp::Reverse));
    let short = |text: Option<&str>| text.map(|text| text::head(text, 300));
    let row = |task: &Task| {
        let mut row = json!({ "id": task.id, "state": task.state, "due": clock::stamp(task.due), "outcome": task.ending().map(|ending| ending.outcome) });
        for (name, text) in task.context.fields().into_iter().chain([
            ("note", task.note.as_deref()),
            ("reply", task.reply.as_deref()),
        ]) {
            row[name] = short(text).into();
        }
        row
    };
    let shown: Vec<_> = tasks.iter().take(MAX_LISTED).map(row).collect();
    Ok(text::json(
        &json!({ "tasks": shown, "not_shown": tasks.len() - shown.len() }),
    ))
}
