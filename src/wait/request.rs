//! A wait as it was asked for, and the rules that turn it into a plan. Flags and agent tools share them.

use std::{collections::BTreeSet, env, time::Duration};

use super::{
    check::Check,
    command::CheckCommand,
    condition::{Condition, Cost},
    kind::WaitKind,
    matching::Pattern,
    plan::{Plan, Planned},
    prompt,
    prompt::Prompt,
    schedule::{Poll, Schedule},
    subjects::{Pace, Subjects},
};
use crate::{
    error::{Error, Result, refuse_if},
    syntax::Syntax,
    time::{
        clock,
        clock::{HOUR, MINUTE},
        duration, notice,
    },
};

const LOWEST_MIN_INTERVAL: Duration = Duration::from_millis(10);
const MAX_COMMAND_BYTES: usize = 64 * 1024;

/// When the first check is due.
#[derive(Debug, Clone)]
pub enum First {
    After(Duration),
    Until(String),
}

#[derive(Debug, Clone)]
pub enum PromptSource {
    Name(String),
    Text(String),
}

/// Every field is as the user gave it; `None` means not given.
#[derive(Debug, Clone, Default)]
pub struct Request {
    pub syntax: Syntax,
    pub first: Option<First>,
    pub every: Option<Duration>,
    pub within: Option<Duration>,
    pub attempts: Option<u32>,
    pub backoff: Option<f64>,
    pub max_interval: Option<Duration>,
    pub jitter: Option<Duration>,
    pub min_interval: Option<Duration>,
    pub command: Vec<String>,
    pub retry_on: Option<String>,
    pub fail_on: Option<String>,
    pub successes: Option<u32>,
    pub check_timeout: Option<Duration>,
    pub grace: Option<Duration>,
    pub stop_on_success: bool,
    pub stop_on_failure: bool,
    pub failures: Option<u32>,
    pub subjects: Subjects,
    pub prompt: Option<PromptSource>,
    pub judge: Option<String>,
}

/// The shortest interval that the user has set, if any.
pub fn min_interval(given: Option<Duration>) -> Result<Option<Duration>> {
    let set = match (given, env::var("DELAY_MIN_INTERVAL")) {
        (Some(given), _) => given,
        (None, Ok(text)) if !text.is_empty() => {
            duration::parse(&text).map_err(|error| error.within("DELAY_MIN_INTERVAL"))?
        }
        _ => return Ok(None),
    };
    refuse_if(
        set < LOWEST_MIN_INTERVAL,
        "--min-interval (DELAY_MIN_INTERVAL) goes down to 10ms, no further",
    )?;
    Ok(Some(set))
}

/// `1,2` or `5-9`.
fn exit_codes(option: &str, text: Option<&str>) -> Result<Vec<u8>> {
    let Some(text) = text else {
        return Ok(Vec::new());
    };
    let wrong = || {
        Error::usage(format!(
            "{option} takes exit codes from 1 to 255, like 8 or 1,5-9, not {text:?}"
        ))
    };
    let mut codes = BTreeSet::new();
    for part in text.split([',', ' ']).filter(|part| !part.is_empty()) {
        let (low, high) = part.split_once('-').unwrap_or((part, part));
        match (low.parse::<u8>(), high.parse::<u8>()) {
            (Ok(low), Ok(high)) if 1 <= low && low <= high => codes.extend(low..=high),
            _ => return Err(wrong()),
        }
    }
    if codes.is_empty() {
        return Err(wrong());
    }
    Ok(codes.into_iter().collect())
}

impl Request {
    /// `default_judge` is asked only for a prompt that comes with no judge.
    pub fn plan(
        &self,
        kind: WaitKind,
        default_judge: impl FnOnce() -> Result<String>,
    ) -> Result<Planned> {
        self.refuse_unused_options()?;
        let start = clock::now();
        let mut note = None;
        let first = match &self.first {
            Some(First::After(span)) => Some(*span),
            Some(First::Until(text)) => {
                let reading = notice::parse(text, start, self.syntax)?;
                note = reading.note;
                Some(reading.time.since(start))
            }
            None => None,
        };
        let check = self.check(default_judge)?;
        let cost = check.as_ref().map(|check| check.condition.cost());
        let schedule = match (first, self.every) {
            (first, Some(every)) => self.poll(first, every, kind)?,
            (first, None) if let Some(cost) = cost.filter(|_| self.has_own_rhythm()) => {
                self.own_poll(first.unwrap_or_default(), cost, kind)?
            }
            (Some(first), None) => Schedule { first, poll: None },
            (None, None) => {
                return Err(Error::usage(
                    "say how long to wait: a duration such as 5m, --until TIME, --now, or --every with a bound",
                ));
            }
        };
        kind.check_length(schedule.first)?;
        let bounds = [self.within, schedule.last_check(&schedule.begin())];
        if let Some(length) = bounds.into_iter().flatten().min() {
            kind.check_length(length)?;
        }
        Ok(Planned {
            plan: Plan { schedule, check },
            start,
            by_wall_clock: matches!(self.first, Some(First::Until(_))),
            note,
            prompt_is_new: matches!(self.prompt, Some(PromptSource::Text(_))),
        })
    }

    pub(super) fn has_condition(&self) -> bool {
        self.runs_a_program() || !self.subjects.is_empty()
    }

    fn runs_a_program(&self) -> bool {
        !self.command.is_empty() || self.prompt.is_some()
    }

    /// Whether it polls although it names no interval. With only `--now`, it looks once.
    pub(super) fn has_own_rhythm(&self) -> bool {
        let is_bounded = self.within.is_some() || self.attempts.is_some();
        let is_one_look = matches!(self.first, Some(First::After(Duration::ZERO))) && !is_bounded;
        self.every.is_none() && !self.subjects.is_empty() && !self.runs_a_program() && !is_one_look
    }

    /// Where checks are counted, they come at a steady interval. Otherwise the poll is eager.
    fn own_poll(&self, first: Duration, cost: Cost, kind: WaitKind) -> Result<Schedule> {
        if self.attempts.is_some()
            || self.successes.is_some_and(|count| count > 1)
            || self.stop_on_failure
        {
            let every = Duration::from_secs(if cost == Cost::Remote { 5 } else { 1 });
            return self.poll(Some(first), every, kind);
        }
        let pace = Pace::of(cost, kind);
        let mut schedule = self.poll(Some(first), pace.shortest, kind)?;
        if let Some(poll) = &mut schedule.poll {
            poll.max_interval = pace.longest;
            poll.eagerness = Some(pace.eagerness);
        }
        Ok(schedule)
    }

    fn timeout(&self) -> Duration {
        self.check_timeout.unwrap_or(if self.runs_a_program() {
            10 * MINUTE
        } else {
            Duration::from_secs(10)
        })
    }

    fn default_grace(&self) -> Duration {
        match self {
            // A check that was cut short would pass for a failure.
            _ if self.stop_on_failure => self.timeout(),
            _ if self.prompt.is_some() => 2 * MINUTE,
            _ if self.has_own_rhythm() => Duration::from_secs(1),
            _ => Duration::from_secs(5),
        }
    }

    fn poll(&self, first: Option<Duration>, every: Duration, kind: WaitKind) -> Result<Schedule> {
        self.refuse_bad_poll(first.unwrap_or(every), every)?;

        let mut poll = Poll {
            every,
            backoff: self.backoff.unwrap_or(1.0),
            max_interval: self.max_interval.unwrap_or(kind.ceiling()).max(every),
            jitter: self.jitter.unwrap_or(Duration::ZERO),
            seed: fastrand::u32(..),
            deadline: self.within.unwrap_or(Duration::MAX).min(kind.ceiling()),
            grace: self.grace.unwrap_or(self.default_grace()),
            max_checks: self.attempts,
            successes: self.successes.unwrap_or(1),
            failures: self.stop_on_failure.then_some(self.failures.unwrap_or(1)),
            eagerness: None,
        };
        if first.is_none() {
            // The sleep before the first check is the first interval.
            poll.every = poll.grown(every);
        }
        let first = first.unwrap_or(every);
        let intervals = poll
            .deadline
            .saturating_sub(first)
            .as_nanos()
            .div_ceil(poll.every.as_nanos());
        let most_checks = (intervals + 1).min(poll.max_checks.unwrap_or(u32::MAX).into());
        refuse_if(
            u128::from(poll.successes) > most_checks,
            format_args!(
                "--successes {} can't be reached in {most_checks} attempts; raise the bound",
                poll.successes
            ),
        )?;
        Ok(Schedule {
            first,
            poll: Some(poll),
        })
    }

    fn check(&self, default_judge: impl FnOnce() -> Result<String>) -> Result<Option<Check>> {
        let timeout = self.timeout();
        let option = match self.syntax {
            Syntax::Flags => "--check-timeout",
            Syntax::Fields => "timeout",
        };
        refuse_if(
            timeout.is_zero(),
            format_args!("{option} 0 leaves the check no time; give it some, such as 30s"),
        )?;
        refuse_if(timeout > 48 * HOUR, format_args!("{option} is at most 48h"))?;
        refuse_if(
            self.grace.is_some_and(|grace| grace > 48 * HOUR),
            "--grace is at most 48h",
        )?;
        let pattern = self
            .subjects
            .pattern(usize::from(!self.command.is_empty()), self.syntax)?;
        let mut parts = self.subjects.conditions(pattern.as_ref(), self.syntax)?;
        match (self.command(pattern)?, &self.prompt) {
            (evidence, Some(source)) => parts.push(Condition::Prompt {
                prompt: self.prompt(source, default_judge)?,
                evidence,
            }),
            (command, None) => parts.extend(command.map(Condition::Command)),
        }
        Ok(Condition::all(parts).map(|condition| Check { condition, timeout }))
    }

    fn command(&self, pattern: Option<Pattern>) -> Result<Option<CheckCommand>> {
        let Some((program, args)) = self.command.split_first() else {
            return Ok(None);
        };
        let length: usize = self.command.iter().map(|word| word.len() + 1).sum();
        refuse_if(
            length > MAX_COMMAND_BYTES,
            "the command is longer than 64 KiB",
        )?;
        refuse_if(
            self.command.iter().any(|word| word.contains('\0')),
            "the command holds a NUL character",
        )?;
        let retry_on = exit_codes(&self.name("retry-on"), self.retry_on.as_deref())?;
        let fail_on = exit_codes(&self.name("fail-on"), self.fail_on.as_deref())?;
        if let Some(code) = retry_on.iter().find(|code| fail_on.contains(code)) {
            return Err(Error::usage(format!(
                "exit code {code} is in both --retry-on and --fail-on; keep it in one"
            )));
        }
        Ok(Some(CheckCommand {
            program: program.clone(),
            args: args.to_vec(),
            retry_on,
            fail_on,
            pattern,
        }))
    }

    fn prompt(
        &self,
        source: &PromptSource,
        default_judge: impl FnOnce() -> Result<String>,
    ) -> Result<Prompt> {
        let text = match source {
            PromptSource::Name(name) => prompt::load(name)?,
            PromptSource::Text(text) => prompt::wrap(text)?,
        };
        let judge = match (&self.judge, env::var("DELAY_JUDGE")) {
            (Some(judge), _) if judge.trim().is_empty() => {
                return Err(Error::usage("--judge is empty"));
            }
            (Some(judge), _) => judge.clone(),
            (None, Ok(judge)) if !judge.trim().is_empty() => judge,
            (None, _) => default_judge()?,
        };
        Ok(Prompt { text, judge })
    }
}
