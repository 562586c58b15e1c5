//! The flags that describe a wait, shared by `delay` and `delay add`.

use std::{path::PathBuf, time::Duration};

use clap::Args;

use super::out;
use crate::{
    error::{Error, Result, refuse_if},
    hosts::table,
    syntax::Syntax,
    sys::platform,
    time::duration,
    wait::{
        http_client::Trust,
        kind::WaitKind,
        plan::Planned,
        request::{First, PromptSource, Request},
        subjects::Subjects,
    },
};

/// Text may start with a dash, but a flag in its place means that the text was forgotten.
pub fn free_text(text: &str) -> Result<String> {
    let is_flag = text
        .strip_prefix("--")
        .is_some_and(|name| name.chars().all(|c| c.is_ascii_lowercase() || c == '-'));
    refuse_if(is_flag, "that is a flag; give the text before it")?;
    Ok(text.into())
}

#[derive(Args)]
pub struct WaitFlags {
    /// How long to wait: 90, 5m, 1h30m. Several are summed
    #[arg(value_name = "DURATION")]
    pub durations: Vec<String>,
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

    /// Wait for this file to exist; may be repeated, like the next three
    #[arg(long, value_name = "PATH", help_heading = "Conditions")]
    file: Vec<String>,
    /// Wait for this process to end
    #[arg(long, value_name = "PID", help_heading = "Conditions")]
    pid: Vec<String>,
    /// Wait for this port to take a connection
    #[arg(long, value_name = "HOST:PORT", help_heading = "Conditions")]
    tcp: Vec<String>,
    /// Wait for this URL to answer with a status of 2xx
    #[arg(long, value_name = "URL", help_heading = "Conditions")]
    http: Vec<String>,
    /// Wait for a line to match, in the one file, body or command's output
    #[arg(long = "match", value_name = "REGEX", allow_hyphen_values = true, value_parser = free_text, help_heading = "Conditions")]
    pattern: Option<String>,
    /// Take any HTTPS certificate
    #[arg(long, help_heading = "Conditions")]
    insecure: bool,
    /// For a courier: a file in this folder is read only while no link leads out of it
    #[arg(long, hide = true)]
    project: Option<PathBuf>,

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
    /// Stop a check after this long, and count it as "not yet" [default: 10m, or 10s with no program]
    #[arg(long, value_name = "DUR", value_parser = duration::parse, help_heading = "Checks")]
    check_timeout: Option<Duration>,
    /// How long a check may run past --for [default: 5s, or 2m for a prompt]
    #[arg(long, value_name = "DUR", value_parser = duration::parse, help_heading = "Checks")]
    grace: Option<Duration>,
    /// End the wait when the check passes; a command implies it
    #[arg(long, help_heading = "Checks")]
    stop_on_success: bool,
    /// Go on while the check passes; lasting to the bound is success
    #[arg(long, help_heading = "Checks")]
    stop_on_failure: bool,
    /// With --stop-on-failure, need this many failures in a row
    #[arg(long, value_name = "N", help_heading = "Checks")]
    failures: Option<u32>,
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
    #[arg(long, help = judge_help(), value_name = "COMMAND", help_heading = "Checks")]
    judge: Option<String>,

    /// What to do afterwards. It is reported, never run
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = free_text, help_heading = "Output")]
    pub action: Option<String>,
    /// Print the plan; wait for nothing and store nothing
    #[arg(long, help_heading = "Output")]
    pub dry_run: bool,
}

/// Lists of exit codes, as one.
pub fn codes(lists: &[String]) -> Option<String> {
    (!lists.is_empty()).then(|| lists.join(","))
}

fn judge_help() -> String {
    let (host, _) = table::judging_host();
    format!(
        "A shell command that reads the prompt and prints a verdict [default: {}]",
        host.title
    )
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
        let mut given = Vec::new();
        if !self.durations.is_empty() {
            given.push(("a duration", First::After(duration::sum(&self.durations)?)));
        }
        if let Some(text) = &self.seconds {
            given.push(("--seconds", First::After(count_of("--seconds", text, "")?)));
        }
        if let Some(text) = &self.minutes {
            given.push(("--minutes", First::After(count_of("--minutes", text, "m")?)));
        }
        if let Some(text) = &self.until {
            given.push(("--until", First::Until(text.clone())));
        }
        if self.now {
            given.push(("--now", First::After(Duration::ZERO)));
        }
        if let [(one, _), (other, _), ..] = given[..] {
            return Err(Error::usage(format!(
                "{one} and {other} both give the first due time; keep one"
            )));
        }
        Ok(given.pop().map(|(_, first)| first))
    }

    pub fn plan(&self, kind: WaitKind) -> Result<Planned> {
        let subjects = Subjects {
            files: self.file.clone(),
            // As `pgrep` and `pidof` print them.
            pids: self
                .pid
                .iter()
                .flat_map(|ids| ids.trim().split([',', ' ', '\n']))
                .map(String::from)
                .collect(),
            ports: self.tcp.clone(),
            urls: self.http.clone(),
            pattern: self.pattern.clone(),
            trust: if self.insecure {
                Trust::Anyone
            } else {
                Trust::Verified
            },
            dir: PathBuf::new(),
            project: self.project.clone(),
        };
        let request = Request {
            syntax: Syntax::Flags,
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
            stop_on_failure: self.stop_on_failure,
            failures: self.failures,
            subjects,
            prompt: self
                .prompt
                .clone()
                .map(PromptSource::Name)
                .or(self.prompt_text.clone().map(PromptSource::Text)),
            judge: self.judge.clone(),
        };
        let planned = request.plan(kind, table::default_judge)?;
        if planned.plan.check.is_some() || kind == WaitKind::Stored {
            // Otherwise a command that looks for a process by its command line would find this one.
            platform::hide_arguments();
        }
        if let Some(note) = &planned.note {
            out::note(note);
        }
        Ok(planned)
    }
}
