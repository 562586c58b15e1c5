//! `delay retry -- COMMAND`.

use std::{io, os::fd::AsFd, time::Duration};

use clap::Args;

use super::{exit, exit::Exit, out, wait_flags};
use crate::{
    error::{Error, IoContext, Kind, Result},
    sys::{
        child::ChildEnd,
        platform,
        relay::{
            Relayed, Stdin, {self},
        },
        stopwatch::Stopwatch,
        wakeup,
    },
    time::{clock, clock::MINUTE, duration, notice},
    wait::{
        condition::Condition,
        kind::WaitKind,
        plan::Plan,
        request::{First, Request},
        retry::{Next, Retries},
        schedule::Outcome,
    },
};

const DEFAULT_ATTEMPTS: u32 = 5;

#[derive(Args)]
#[command(
    after_help = "Example:\n  delay retry --attempts 3 -- curl -fsS https://example.com/data.json >data.json"
)]
pub struct Retry {
    /// How many attempts in all [default: 5, or as many as --for allows]
    #[arg(long, value_name = "N")]
    attempts: Option<u32>,
    /// Start no attempt later than this
    #[arg(long = "for", value_name = "DUR", value_parser = duration::parse)]
    within: Option<Duration>,
    /// The first pause
    #[arg(long, value_name = "DUR", value_parser = duration::parse, default_value = "1s")]
    every: Duration,
    /// Multiply the pause by this after each attempt
    #[arg(long, value_name = "FACTOR", default_value = "2")]
    backoff: f64,
    /// Let the pause grow no further than this [default: 1m]
    #[arg(long, value_name = "DUR", value_parser = duration::parse)]
    max_interval: Option<Duration>,
    /// Make each pause up to this much longer, at random
    #[arg(long, value_name = "DUR", value_parser = duration::parse)]
    jitter: Option<Duration>,
    /// Try again only after these exit codes: 8, or 1,5-9
    #[arg(long, value_name = "CODES")]
    retry_on: Vec<String>,
    /// Never try again after these exit codes
    #[arg(long, value_name = "CODES")]
    fail_on: Vec<String>,
    /// Stop an attempt after this long [default: no limit]
    #[arg(long, alias = "timeout", value_name = "DUR", value_parser = duration::parse)]
    check_timeout: Option<Duration>,
    /// Say nothing between attempts
    #[arg(long, short)]
    quiet: bool,
    /// Show the stdout of attempts that are not the last, on stderr
    #[arg(long, short)]
    verbose: bool,
    /// No shell reads it
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<String>,
}

fn release(relayed: Relayed, to: impl AsFd) -> Result<()> {
    let file = to.as_fd().try_clone_to_owned().doing("write the output")?;
    match relayed.release_stdout(file.into()) {
        Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => {
            Err(Error::new(Kind::BrokenPipe, "the output was closed"))
        }
        written => written.doing("write the output"),
    }
}

/// How long a failed attempt says to stay away.
fn asked_for(relayed: &Relayed) -> Option<Duration> {
    let now = clock::now();
    Some(notice::in_output(&relayed.last_words(), now)?.since(now))
}

impl Retry {
    fn plan(&self) -> Result<Plan> {
        let request = Request {
            first: Some(First::After(Duration::ZERO)),
            every: Some(self.every),
            min_interval: Some(Duration::from_millis(10)),
            backoff: Some(self.backoff),
            max_interval: Some(self.max_interval.unwrap_or(MINUTE.max(self.every))),
            jitter: self.jitter,
            within: self.within,
            attempts: self
                .attempts
                .or(self.within.is_none().then_some(DEFAULT_ATTEMPTS)),
            retry_on: wait_flags::codes(&self.retry_on),
            fail_on: wait_flags::codes(&self.fail_on),
            check_timeout: self.check_timeout,
            command: self.command.clone(),
            ..Request::default()
        };
        Ok(request
            .plan(WaitKind::Foreground, || {
                Err(Error::usage("retry takes no prompt"))
            })?
            .plan)
    }

    fn say(&self, line: &str) {
        if !self.quiet {
            out::note(line);
        }
    }

    fn pause(&self, length: Duration) -> Result<()> {
        let watch = Stopwatch::start();
        let mut next_beat = MINUTE;
        while let Some(left) = length
            .checked_sub(watch.read())
            .filter(|left| !left.is_zero())
        {
            if watch.read() >= next_beat {
                self.say(&format!("the next attempt is in {}", duration::rough(left)));
                next_beat = watch.read() + MINUTE;
            }
            wakeup::sleep(Some(left.min(next_beat.saturating_sub(watch.read()))))?;
        }
        Ok(())
    }

    pub fn run(&self) -> Exit {
        let plan = self.plan()?;
        let (Some(poll), Some(command)) = (
            &plan.schedule.poll,
            plan.condition().and_then(Condition::command),
        ) else {
            return Err(Error::usage("give a command to try"));
        };
        platform::hide_arguments();
        let watch = Stopwatch::start();
        let mut stdin = Stdin::new().doing("look at stdin")?;
        let mut retries = Retries::new(poll, command);
        loop {
            let relayed = relay::run(
                &command.program,
                &command.args,
                &mut stdin,
                self.check_timeout,
            )?;
            let (code, how) = match relayed.end {
                ChildEnd::Exited(code) | ChildEnd::NotStarted(code) => {
                    (code, format!("exited {code}"))
                }
                ChildEnd::TimedOut | ChildEnd::Flooded => (
                    exit::for_outcome(Outcome::TimedOut).into(),
                    "timed out".into(),
                ),
            };
            let signal = wakeup::caught_signal();
            let next = if signal.is_some() {
                Next::Stop
            } else {
                retries.after(&relayed.end, watch.read(), || asked_for(&relayed))
            };
            let attempt = format!("attempt {} {how}", retries.attempts);
            let Next::Pause {
                length,
                is_asked_for,
            } = next
            else {
                release(relayed, io::stdout())?;
                if let Next::GiveUp(why) = next {
                    self.say(&format!("{attempt}; {why}"));
                }
                if signal == Some(code - 128) {
                    wakeup::check_signals()?;
                }
                return Ok(code as u8);
            };
            if self.verbose {
                release(relayed, io::stderr())?;
            } else {
                relayed.discard_stdout();
            }
            let why = if is_asked_for { ", as it asks" } else { "" };
            let shown = if length < MINUTE {
                duration::exact(Duration::from_millis(length.as_millis() as u64))
            } else {
                duration::rough(length)
            };
            self.say(&format!("{attempt}; trying again in {shown}{why}"));
            self.pause(length)?;
        }
    }
}
