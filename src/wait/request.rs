//! A wait as it was asked for, and the rules that turn it into a plan. Flags and agent tools share them.

use std::{path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};

use super::{
    check::Check,
    prompt,
    prompt::Prompt,
    schedule::{Poll, Schedule},
};
use crate::{
    error::{Error, Kind, Result, refuse_if},
    syntax::Syntax,
    time::{
        clock,
        clock::{MINUTE, Time},
        duration,
        duration::exact,
        instant,
    },
};

const HOUR: Duration = Duration::from_secs(3600);
const LOWEST_MIN_INTERVAL: Duration = Duration::from_millis(10);
const MAX_COMMAND_BYTES: usize = 64 * 1024;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum WaitKind {
    Foreground,
    Stored,
}

impl WaitKind {
    pub fn ceiling(self) -> Duration {
        if self == Self::Foreground {
            48 * HOUR
        } else {
            366 * 24 * HOUR
        }
    }

    fn check_length(self, length: Duration) -> Result<()> {
        if length <= self.ceiling() {
            return Ok(());
        }
        let limit = match self {
            Self::Foreground => {
                "a foreground wait lasts at most 48h; shorten it, or store it with `delay add`"
            }
            Self::Stored => "a stored wait lasts at most 366 days; shorten it",
        };
        Err(Error::new(
            Kind::TooLong,
            format!(
                "this wait adds up to {} or more, and {limit}",
                duration::rough(length)
            ),
        ))
    }
}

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
    pub prompt: Option<PromptSource>,
    pub judge: Option<String>,
}

/// What a valid request comes to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub schedule: Schedule,
    pub check: Option<Check>,
}

pub struct Planned {
    pub plan: Plan,
    pub start: Time,
    /// Given as a time of day, so it follows the wall clock even in the foreground.
    pub by_wall_clock: bool,
    pub note: Option<String>,
    prompt_is_new: bool,
}

impl Planned {
    pub fn due(&self) -> Time {
        self.start + self.plan.schedule.first
    }

    /// Writes the file for `--prompt-text`. Planning alone writes nothing.
    pub fn save_prompt(&self) -> Result<Option<PathBuf>> {
        let prompt = self
            .plan
            .check
            .as_ref()
            .and_then(|check| check.prompt.as_ref());
        prompt
            .filter(|_| self.prompt_is_new)
            .map(|prompt| prompt::save(&prompt.text))
            .transpose()
    }
}

/// The shortest interval that the user has set, if any.
pub fn min_interval(given: Option<Duration>) -> Result<Option<Duration>> {
    let from_environment = || {
        std::env::var("DELAY_MIN_INTERVAL")
            .ok()
            .filter(|text| !text.is_empty())
    };
    let set = given
        .map(Ok)
        .or_else(|| from_environment().map(|text| duration::parse(&text)))
        .transpose();
    let set = set.map_err(|error| error.within("DELAY_MIN_INTERVAL"))?;
    refuse_if(
        set.is_some_and(|set| set < LOWEST_MIN_INTERVAL),
        "--min-interval (DELAY_MIN_INTERVAL) goes down to 10ms, no further",
    )?;
    Ok(set)
}

/// `1,2`, `5-9`.
fn exit_codes(flag: &str, text: Option<&str>) -> Result<Vec<u8>> {
    let Some(text) = text else {
        return Ok(Vec::new());
    };
    let range = |part: &str| {
        let (low, high) = part.split_once('-').unwrap_or((part, part));
        Some(low.parse::<u8>().ok()?..=high.parse().ok()?)
            .filter(|range| !range.is_empty() && !range.contains(&0))
    };
    let ranges: Option<Vec<_>> = text
        .split([',', ' '])
        .filter(|part| !part.is_empty())
        .map(range)
        .collect();
    let ranges = ranges.filter(|ranges| !ranges.is_empty());
    let wrong = || {
        Error::usage(format!(
            "{flag} takes exit codes from 1 to 255, like 8 or 1,5-9, not {text:?}"
        ))
    };
    Ok(ranges
        .ok_or_else(wrong)?
        .into_iter()
        .flatten()
        .collect::<std::collections::BTreeSet<_>>()
        .into_iter()
        .collect())
}

impl Request {
    /// `default_judge` is asked only for a prompt that comes with no judge.
    pub fn plan(
        &self,
        place: WaitKind,
        default_judge: impl FnOnce() -> Result<String>,
    ) -> Result<Planned> {
        self.refuse_idle_flags()?;
        let start = clock::now();
        let mut note = None;
        let first = match &self.first {
            Some(First::After(span)) => Some(*span),
            Some(First::Until(text)) => {
                let reading = instant::parse(text, start, Syntax::Flags)?;
                note = reading.note;
                Some(reading.time.since(start))
            }
            None => None,
        };
        let schedule = match (first, self.every) {
            (first, Some(every)) => self.poll(first, every, place)?,
            (Some(first), None) => Schedule { first, poll: None },
            (None, None) => {
                return Err(Error::usage(
                    "say how long to wait: a duration such as 5m, --until TIME, --now, or --every with a bound",
                ));
            }
        };
        place.check_length(schedule.first)?;
        place.check_length(
            self.within
                .into_iter()
                .chain(schedule.last_attempt(&schedule.begin()))
                .min()
                .unwrap_or_default(),
        )?;
        Ok(Planned {
            plan: Plan {
                schedule,
                check: self.check(default_judge)?,
            },
            start,
            by_wall_clock: matches!(self.first, Some(First::Until(_))),
            note,
            prompt_is_new: matches!(self.prompt, Some(PromptSource::Text(_))),
        })
    }

    /// No flag is silently ignored: each is refused unless what it acts on is there.
    fn refuse_idle_flags(&self) -> Result<()> {
        let (command, prompt) = (!self.command.is_empty(), self.prompt.is_some());
        let polling = (self.every.is_some(), "--every INTERVAL");
        let a_command = (command, "a command: add -- COMMAND");
        let a_check = (
            command || prompt,
            "a check: add -- COMMAND, --prompt NAME or --prompt-text TEXT",
        );
        let rules = [
            ("--for", self.within.is_some(), polling),
            ("--attempts", self.attempts.is_some(), polling),
            ("--backoff", self.backoff.is_some(), polling),
            ("--jitter", self.jitter.is_some(), polling),
            ("--min-interval", self.min_interval.is_some(), polling),
            (
                "--max-interval",
                self.max_interval.is_some(),
                (self.backoff.is_some(), "--backoff FACTOR"),
            ),
            ("--retry-on", self.retry_on.is_some(), a_command),
            ("--fail-on", self.fail_on.is_some(), a_command),
            ("--successes", self.successes.is_some(), a_check),
            (
                "--successes",
                self.successes.is_some_and(|count| count > 1),
                polling,
            ),
            ("--check-timeout", self.check_timeout.is_some(), a_check),
            ("--grace", self.grace.is_some(), a_check),
            (
                "--grace",
                self.grace.is_some(),
                (
                    self.within.is_some(),
                    "--for, whose last check it extends; or use --check-timeout",
                ),
            ),
            ("--stop-on-success", self.stop_on_success, a_check),
            (
                "a prompt",
                prompt,
                (self.stop_on_success || command, "--stop-on-success"),
            ),
            (
                "--judge",
                self.judge.is_some(),
                (prompt, "--prompt NAME or --prompt-text TEXT"),
            ),
        ];
        rules
            .into_iter()
            .try_for_each(|(flag, given, (met, need))| {
                refuse_if(given && !met, format_args!("{flag} needs {need}"))
            })?;
        refuse_if(
            self.attempts == Some(0) || self.successes == Some(0),
            "--attempts and --successes must be at least 1",
        )
    }

    fn poll(&self, first: Option<Duration>, every: Duration, place: WaitKind) -> Result<Schedule> {
        if self.within.is_none() && self.attempts.is_none() {
            return Err(Error::new(
                Kind::Unbounded,
                "a poll needs a bound: add --for DURATION or --attempts N",
            ));
        }
        let command_alone = !self.command.is_empty() && self.prompt.is_none();
        let shortest = min_interval(self.min_interval)?.unwrap_or(if command_alone {
            Duration::from_secs(1)
        } else {
            MINUTE
        });
        if every < shortest {
            let (every, shortest) = (exact(every), exact(shortest));
            let message = format!(
                "--every {every} is below the shortest interval, {shortest}; poll less often, or lower it with --min-interval"
            );
            return Err(Error::new(Kind::IntervalTooShort, message));
        }
        let backoff = self.backoff.unwrap_or(1.0);
        refuse_if(
            backoff != 1.0 && !(1.01..=100.0).contains(&backoff),
            "--backoff takes a factor from 1.01 to 100, such as 2",
        )?;
        refuse_if(
            self.max_interval.is_some_and(|most| most < every),
            "--max-interval is shorter than --every; raise it",
        )?;
        refuse_if(
            self.jitter.is_some_and(|jitter| jitter > every),
            "--jitter is longer than --every; shorten it",
        )?;
        refuse_if(
            self.grace == Some(Duration::ZERO),
            "--grace 0 leaves the last check no time; give it some, such as 1s",
        )?;
        if let Some(within) = self
            .within
            .filter(|&within| within < first.unwrap_or(every))
        {
            let (within, first) = (exact(within), duration::rough(first.unwrap_or(every)));
            return Err(Error::usage(format!(
                "--for {within} counts from the start, and ends before the first attempt at {first}; raise it, or use --now"
            )));
        }
        let mut poll = Poll {
            every,
            backoff,
            max_interval: self.max_interval.unwrap_or(place.ceiling()).max(every),
            jitter: self.jitter.unwrap_or_default(),
            seed: fastrand::u32(..),
            deadline: self.within.unwrap_or(Duration::MAX).min(place.ceiling()),
            grace: self.grace.unwrap_or(if self.prompt.is_some() {
                2 * MINUTE
            } else {
                Duration::from_secs(5)
            }),
            attempts: self.attempts,
            successes: self.successes.unwrap_or(1),
        };
        let first = first.unwrap_or_else(|| {
            // The sleep before the first attempt was the first interval.
            poll.every = poll.grown(every);
            every
        });
        let fits = (poll
            .deadline
            .saturating_sub(first)
            .as_nanos()
            .div_ceil(poll.every.as_nanos())
            + 1)
        .min(poll.attempts.unwrap_or(u32::MAX).into());
        refuse_if(
            u128::from(poll.successes) > fits,
            format_args!(
                "--successes {} can't be reached in {fits} attempts; raise the bound",
                poll.successes
            ),
        )?;
        Ok(Schedule {
            first,
            poll: Some(poll),
        })
    }

    fn check(&self, default_judge: impl FnOnce() -> Result<String>) -> Result<Option<Check>> {
        if self.command.is_empty() && self.prompt.is_none() {
            return Ok(None);
        }
        refuse_if(
            self.command
                .iter()
                .map(|word| word.len() + 1)
                .sum::<usize>()
                > MAX_COMMAND_BYTES,
            "the command is longer than 64 KiB",
        )?;
        refuse_if(
            self.command.iter().any(|word| word.contains('\0')),
            "the command holds a NUL character",
        )?;
        refuse_if(
            self.check_timeout == Some(Duration::ZERO),
            "--check-timeout 0 leaves the check no time; give it some, such as 30s",
        )?;
        let timeout = self.check_timeout.unwrap_or(10 * MINUTE);
        refuse_if(
            timeout.max(self.grace.unwrap_or_default()) > 48 * HOUR,
            "--check-timeout and --grace are at most 48h",
        )?;
        let retry_on = exit_codes("--retry-on", self.retry_on.as_deref())?;
        let fail_on = exit_codes("--fail-on", self.fail_on.as_deref())?;
        if let Some(code) = retry_on.iter().find(|code| fail_on.contains(code)) {
            return Err(Error::usage(format!(
                "exit code {code} is in both --retry-on and --fail-on; keep it in one"
            )));
        }
        let prompt = self.prompt.as_ref().map(|source| {
            let text = match source {
                PromptSource::Name(name) => prompt::load(name)?,
                PromptSource::Text(text) => prompt::wrap(text)?,
            };
            refuse_if(
                self.judge
                    .as_ref()
                    .is_some_and(|judge| judge.trim().is_empty()),
                "--judge is empty",
            )?;
            let judge = self.judge.clone().or_else(|| {
                std::env::var("DELAY_JUDGE")
                    .ok()
                    .filter(|judge| !judge.trim().is_empty())
            });
            Ok(Prompt {
                text,
                judge: judge.map_or_else(default_judge, Ok)?,
            })
        });
        Ok(Some(Check {
            command: self.command.clone(),
            retry_on,
            fail_on,
            prompt: prompt.transpose()?,
            timeout,
        }))
    }
}
