//! The options that make no sense together, or alone.

use std::time::Duration;

use super::request::{Request, min_interval};
use crate::{
    error::{Error, Kind, Result, refuse_if},
    syntax::Syntax,
    time::{
        clock::MINUTE,
        duration::{
            exact, {self},
        },
    },
};

impl Request {
    pub(super) fn name(&self, flag: &str) -> String {
        self.syntax.name(flag)
    }

    /// Refuses the first of `options` that is given, as it lacks what it acts on.
    fn refuse_any(&self, options: &[(&str, bool)], need: &str) -> Result<()> {
        match options.iter().find(|(_, is_given)| *is_given) {
            Some((flag, _)) => Err(Error::usage(format!("{} needs {need}", self.name(flag)))),
            None => Ok(()),
        }
    }

    /// No option is silently ignored.
    pub(super) fn refuse_unused_options(&self) -> Result<()> {
        let has_command = !self.command.is_empty();
        let has_prompt = self.prompt.is_some();
        let interval = format!("{} INTERVAL", self.name("every"));
        if self.every.is_none() && !self.has_own_rhythm() {
            let options = [
                ("for", self.within.is_some()),
                ("attempts", self.attempts.is_some()),
                (
                    "successes",
                    self.has_condition() && self.successes.is_some_and(|count| count > 1),
                ),
                (
                    "stop-on-failure",
                    self.has_condition() && self.stop_on_failure,
                ),
            ];
            self.refuse_any(&options, &interval)?;
        }
        if self.every.is_none() {
            let options = [
                ("backoff", self.backoff.is_some()),
                ("jitter", self.jitter.is_some()),
                ("min-interval", self.min_interval.is_some()),
            ];
            self.refuse_any(&options, &interval)?;
        }
        self.refuse_bad_watch()?;
        if self.backoff.is_none() {
            self.refuse_any(
                &[("max-interval", self.max_interval.is_some())],
                "--backoff FACTOR",
            )?;
        }
        if !has_command {
            let options = [
                ("retry-on", self.retry_on.is_some()),
                ("fail-on", self.fail_on.is_some()),
            ];
            self.refuse_any(&options, "a command: add -- COMMAND")?;
        }
        if !self.has_condition() {
            let options = [
                ("successes", self.successes.is_some()),
                ("check-timeout", self.check_timeout.is_some()),
                ("grace", self.grace.is_some()),
                ("stop-on-success", self.stop_on_success),
                ("stop-on-failure", self.stop_on_failure),
            ];
            self.refuse_any(
                &options,
                "a check: add -- COMMAND, --prompt NAME or --prompt-text TEXT",
            )?;
        }
        if self.within.is_none() {
            let need = "--for, whose last check it extends; or use --check-timeout";
            self.refuse_any(&[("grace", self.grace.is_some())], need)?;
        }
        refuse_if(
            has_prompt && !has_command && !self.stop_on_success && !self.stop_on_failure,
            "a prompt needs --stop-on-success",
        )?;
        refuse_if(
            self.judge.is_some() && !has_prompt,
            "--judge needs --prompt NAME or --prompt-text TEXT",
        )?;
        refuse_if(
            self.attempts == Some(0),
            format_args!("{} must be at least 1", self.name("attempts")),
        )?;
        refuse_if(self.successes == Some(0), "--successes must be at least 1")
    }

    fn refuse_bad_watch(&self) -> Result<()> {
        if !self.stop_on_failure {
            return self.refuse_any(
                &[("failures", self.failures.is_some())],
                "--stop-on-failure",
            );
        }
        let opposed = [
            ("stop-on-success", self.stop_on_success),
            ("successes", self.successes.is_some()),
            ("retry-on", self.retry_on.is_some()),
            ("pid", !self.subjects.pids.is_empty()),
        ];
        if let Some((flag, _)) = opposed.iter().find(|(_, is_given)| *is_given) {
            let [flag, watch] = [*flag, "stop-on-failure"].map(|flag| self.name(flag));
            return Err(Error::usage(format!(
                "{flag} waits for a check to pass, and {watch} for one to fail; keep one"
            )));
        }
        refuse_if(self.failures == Some(0), "--failures must be at least 1")?;
        refuse_if(
            self.failures
                .zip(self.attempts)
                .is_some_and(|(failures, attempts)| failures > attempts),
            "--failures is more than --attempts, so the watch could never fail",
        )
    }

    fn refuse_short_interval(&self, every: Duration) -> Result<()> {
        let is_cheap = self.has_condition() && self.prompt.is_none();
        let default = if is_cheap {
            Duration::from_secs(1)
        } else {
            MINUTE
        };
        let shortest = min_interval(self.min_interval)?.unwrap_or(default);
        if every >= shortest {
            return Ok(());
        }
        let mut message = format!(
            "{} {} is below the shortest interval, {}; poll less often",
            self.name("every"),
            exact(every),
            exact(shortest)
        );
        if self.syntax == Syntax::Flags {
            message += ", or lower it with --min-interval";
        }
        Err(Error::new(Kind::IntervalTooShort, message))
    }

    pub(super) fn refuse_bad_poll(&self, first: Duration, every: Duration) -> Result<()> {
        if self.within.is_none() && self.attempts.is_none() {
            let message = format!(
                "a poll needs a bound: add {} DURATION or {} N",
                self.name("for"),
                self.name("attempts")
            );
            return Err(Error::new(Kind::Unbounded, message));
        }
        if self.every.is_some() {
            self.refuse_short_interval(every)?;
        }
        refuse_if(
            self.backoff
                .is_some_and(|factor| factor != 1.0 && !(1.01..=100.0).contains(&factor)),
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
        match self.within {
            Some(within) if within < first => Err(Error::usage(format!(
                "{} {} counts from the start, and ends before the first attempt at {}; raise it, or use {}",
                self.name("for"),
                exact(within),
                duration::rough(first),
                self.syntax.at_once()
            ))),
            _ => Ok(()),
        }
    }
}
