//! Shows a wait while it lasts: heartbeat lines, or a bar on a terminal.

use std::{
    io,
    io::{IsTerminal, Write},
    time::Duration,
};

use indicatif::{ProgressBar, ProgressStyle};

use super::{heartbeat::Heartbeat, out, result::Output};
use crate::{
    error::Result,
    text,
    time::{clock, duration},
    wait::foreground::{ProgressView, WaitState},
};

const BAR_STEP: Duration = Duration::from_millis(500);

enum Display {
    Nothing,
    Lines {
        heartbeat: Heartbeat,
        on_stderr: bool,
    },
    Bar(ProgressBar),
}

pub struct Progress {
    display: Display,
    verbose: bool,
}

impl Progress {
    pub fn new(output: &Output, verbose: bool) -> Self {
        let is_watched = (output.json || io::stdout().is_terminal()) && io::stderr().is_terminal();
        let bar = (is_watched && !output.quiet)
            .then(|| ProgressBar::new(1))
            .filter(|bar| !bar.is_hidden());
        let display = match bar {
            Some(bar) => Display::Bar(bar.with_style(
                ProgressStyle::with_template("{bar:20.cyan} {wide_msg}").expect("a valid template"),
            )),
            None if output.quiet => Display::Nothing,
            None => Display::Lines {
                heartbeat: Heartbeat::default(),
                on_stderr: output.json,
            },
        };
        Self { display, verbose }
    }

    fn beside_bar(&self, write: impl FnOnce()) {
        if let Display::Bar(bar) = &self.display {
            bar.suspend(write)
        } else {
            write()
        }
    }
}

fn draw(bar: &ProgressBar, moment: &WaitState<'_>) {
    let WaitState {
        plan,
        progress,
        now,
        checking,
        last,
        ..
    } = *moment;
    let end = plan.schedule.last_due(progress);
    let left = end.saturating_sub(now);
    let mut parts = vec![format!(
        "{} left, until {}",
        duration::exact(Duration::from_secs(left.as_secs_f64().ceil() as u64)),
        clock::local(clock::now() + left)
    )];
    if let Some(poll) = &plan.schedule.poll {
        parts.push(format!(
            "attempt {}{}",
            progress.attempts + 1,
            poll.attempts
                .map(|most| format!("/{most}"))
                .unwrap_or_default()
        ));
    }
    parts.extend(if checking {
        Some("checking".into())
    } else {
        (!last.is_empty()).then(|| text::one_line(last).into())
    });
    bar.set_length(end.as_millis().max(1) as u64);
    bar.set_position(now.as_millis() as u64);
    bar.set_message(parts.join(" · "));
}

impl ProgressView for Progress {
    fn show(&mut self, moment: &WaitState<'_>) -> Result<Duration> {
        Ok(match &mut self.display {
            Display::Nothing => Duration::MAX,
            Display::Bar(bar) => {
                draw(bar, moment);
                BAR_STEP
            }
            Display::Lines {
                heartbeat,
                on_stderr,
            } => {
                let (line, again) = heartbeat.at(moment);
                match line {
                    Some(line) if *on_stderr => out::aside(&line),
                    Some(line) => out::line(&line)?,
                    None => {}
                }
                again
            }
        })
    }

    fn output(&mut self, bytes: &[u8]) {
        if self.verbose {
            self.beside_bar(|| drop(io::stderr().write_all(bytes)));
        }
    }

    fn warn(&mut self, message: &str) {
        self.beside_bar(|| out::note(message));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Display::Bar(bar) = &self.display {
            bar.finish_and_clear();
        }
    }
}
