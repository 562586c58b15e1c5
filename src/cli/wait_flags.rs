//! The flags that describe a wait, shared by `delay` and `delay add`, and the plan that they print as.

use std::time::Duration;

use clap::Args;
use serde_json::{Value, json};

use super::{args, out};
use crate::{
    error::{Error, Result, refuse_if},
    hosts::claude,
    sys::platform,
    time::{clock, duration, duration::exact},
    wait::request::{First, Planned, PromptSource, Request, WaitKind},
};

/// Text may start with a dash, but a flag in its place means that the text was forgotten.
pub fn free_text(text: &str) -> Result<String> {
    let is_flag = text
        .strip_prefix("--")
        .is_some_and(|name| name.chars().all(|c| c.is_ascii_lowercase() || c == '-'));
    refuse_if(is_flag, "that is a flag; give the text before it").map(|()| text.into())
}

#[derive(Args)]
pub struct WaitFlags {
    /// How long to wait: 90, 5m, 1h30m. Several are summed
    #[arg(value_name = "DURATION")]
    durations: Vec<String>,
    /// Wait this many seconds
    #[arg(long, value_name = "N", help_heading = "First due time")]
    seconds: Option<String>,
    /// Wait this many minutes
    #[arg(long, value_name = "N", help_heading = "First due time")]
    minutes: Option<String>,
    /// Wait until 15:00, tomorrow 9am, an ISO time, @EPOCH, ...
    #[arg(long, value_name = "TIME", help_heading = "First due time")]
    until: Option<String>,
    /// Make the first attempt at once
    #[arg(long, help_heading = "First due time")]
    now: bool,

    /// Poll at this interval; needs --for or --attempts
    #[arg(long, value_name = "DUR", value_parser = duration::parse, help_heading = "Polling")]
    every: Option<Duration>,
    /// Stop this long after the start
    #[arg(long = "for", value_name = "DUR", value_parser = duration::parse, help_heading = "Polling")]
    within: Option<Duration>,
    /// Stop after this many attempts
    #[arg(long, value_name = "N", help_heading = "Polling")]
    attempts: Option<u32>,
    /// Multiply the interval by this after each attempt
    #[arg(long, value_name = "FACTOR", help_heading = "Polling")]
    backoff: Option<f64>,
    /// Let --backoff grow the interval no further than this
    #[arg(long, value_name = "DUR", value_parser = duration::parse, help_heading = "Polling")]
    max_interval: Option<Duration>,
    /// Start each later attempt up to this much late, at random
    #[arg(long, value_name = "DUR", value_parser = duration::parse, help_heading = "Polling")]
    jitter: Option<Duration>,
    /// The shortest interval allowed [default: 1m, or 1s with a command alone]
    #[arg(long, value_name = "DUR", value_parser = duration::parse, help_heading = "Polling")]
    min_interval: Option<Duration>,

    /// A command that exits 0 once the wait is over. No shell reads it
    #[arg(last = true, value_name = "CHECK")]
    check: Vec<String>,
    /// Only these exit codes mean "not yet": 8, or 1,5-9
    #[arg(long, value_name = "CODES", help_heading = "Checks")]
    retry_on: Vec<String>,
    /// These exit codes end the wait as failed
    #[arg(long, value_name = "CODES", help_heading = "Checks")]
    fail_on: Vec<String>,
    /// Need this many passes in a row
    #[arg(long, value_name = "N", help_heading = "Checks")]
    successes: Option<u32>,
    /// Stop a check after this long, and count it as "not yet" [default: 10m]
    #[arg(long, value_name = "DUR", value_parser = duration::parse, help_heading = "Checks")]
    check_timeout: Option<Duration>,
    /// How long a check may run past --for [default: 5s, or 2m for a prompt]
    #[arg(long, value_name = "DUR", value_parser = duration::parse, help_heading = "Checks")]
    grace: Option<Duration>,
    /// End the wait when the check passes; a command implies it
    #[arg(long, help_heading = "Checks")]
    stop_on_success: bool,
    /// Have a model judge .prompts/NAME.md
    #[arg(
        long,
        value_name = "NAME",
        conflicts_with = "prompt_text",
        help_heading = "Checks"
    )]
    prompt: Option<String>,
    /// Have a model judge this condition
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = free_text, help_heading = "Checks")]
    prompt_text: Option<String>,
    /// A shell command that reads the prompt and prints a verdict [default: Claude Code]
    #[arg(long, value_name = "COMMAND", help_heading = "Checks")]
    judge: Option<String>,

    /// What to do afterwards. It is reported, never run
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = free_text, help_heading = "Output")]
    pub action: Option<String>,
    /// Print the plan; wait for nothing and store nothing
    #[arg(long, help_heading = "Output")]
    pub dry_run: bool,
}

fn count_of(flag: &str, text: &str, unit: &str) -> Result<Duration> {
    let text = crate::text::pasted(text);
    refuse_if(
        duration::number(&text).is_none(),
        format_args!(
            "{flag} takes a plain number, not {text:?}; a duration with a unit needs no flag"
        ),
    )?;
    duration::parse(&format!("{text}{unit}"))
}

impl WaitFlags {
    fn first(&self) -> Result<Option<First>> {
        let summed = || {
            duration::sum(&self.durations)
                .map_err(|error: Error| args::suggestion(&self.durations[0]).unwrap_or(error))
        };
        let given = [
            (
                "a duration",
                (!self.durations.is_empty()).then(|| summed().map(First::After)),
            ),
            (
                "--seconds",
                self.seconds
                    .as_ref()
                    .map(|text| count_of("--seconds", text, "").map(First::After)),
            ),
            (
                "--minutes",
                self.minutes
                    .as_ref()
                    .map(|text| count_of("--minutes", text, "m").map(First::After)),
            ),
            (
                "--until",
                self.until.clone().map(|text| Ok(First::Until(text))),
            ),
            (
                "--now",
                self.now.then_some(Ok(First::After(Duration::ZERO))),
            ),
        ];
        let mut given = given
            .into_iter()
            .filter_map(|(name, first)| Some(first?.map(|first| (name, first))));
        match (given.next().transpose()?, given.next().transpose()?) {
            (Some((one, _)), Some((other, _))) => Err(Error::usage(format!(
                "{one} and {other} both give the first due time; keep one"
            ))),
            (first, _) => Ok(first.map(|(_, first)| first)),
        }
    }

    pub fn plan(&self, place: WaitKind) -> Result<Planned> {
        let codes = |lists: &[String]| (!lists.is_empty()).then(|| lists.join(","));
        let request = Request {
            first: self.first()?,
            every: self.every,
            within: self.within,
            attempts: self.attempts,
            backoff: self.backoff,
            max_interval: self.max_interval,
            jitter: self.jitter,
            min_interval: self.min_interval,
            command: self.check.clone(),
            retry_on: codes(&self.retry_on),
            fail_on: codes(&self.fail_on),
            successes: self.successes,
            check_timeout: self.check_timeout,
            grace: self.grace,
            stop_on_success: self.stop_on_success,
            prompt: self
                .prompt
                .clone()
                .map(PromptSource::Name)
                .or(self.prompt_text.clone().map(PromptSource::Text)),
            judge: self.judge.clone(),
        };
        let planned = request.plan(place, claude::program::default_judge)?;
        if planned.plan.check.is_some() || place == WaitKind::Stored {
            // Or a command that looks for a process by its command line would find this one.
            platform::hide_arguments();
        }
        planned.note.iter().for_each(|note| out::note(note));
        Ok(planned)
    }
}

/// When the wait is due and how it goes on, in a line or two.
pub fn plan_text(planned: &Planned) -> String {
    let (schedule, due) = (&planned.plan.schedule, planned.due());
    let mut text = format!(
        "due {} ({})",
        clock::relative(due, planned.start),
        clock::local(due)
    );
    if let Some(poll) = &schedule.poll {
        let growing = if poll.backoff == 1.0 {
            String::new()
        } else {
            format!(" (growing by {}x)", poll.backoff)
        };
        let attempts = poll
            .attempts
            .map(|attempts| format!(", at most {}", crate::text::count(attempts, "attempt")))
            .unwrap_or_default();
        let last = planned.start + schedule.last_due(&schedule.begin());
        text += &format!(
            ", then every {}{growing} until {}{attempts}",
            exact(poll.every),
            clock::local(last)
        );
    }
    planned.plan.check.iter().fold(text, |text, check| {
        format!(
            "{text}\ncheck: {}",
            crate::text::one_line(&check.describe())
        )
    })
}

pub fn plan_json(planned: &Planned, action: Option<&str>) -> Value {
    let (schedule, check) = (&planned.plan.schedule, planned.plan.check.as_ref());
    json!({
        "success": true,
        "dry_run": true,
        "due": clock::stamp(planned.due()),
        "due_in": clock::seconds(schedule.first),
        "last_due": clock::stamp(planned.start + schedule.last_due(&schedule.begin())),
        "every": schedule.poll.as_ref().map(|poll| clock::seconds(poll.every)),
        "max_attempts": schedule.poll.as_ref().and_then(|poll| poll.attempts),
        "command": check.map(|check| &check.command),
        "judge": check.and_then(|check| Some(&check.prompt.as_ref()?.judge)),
        "action": action,
        "note": planned.note,
    })
}
