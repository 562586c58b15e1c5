//! Shows a wait while it lasts: heartbeat lines, or a bar on a terminal.

use std::{
    io,
    io::{IsTerminal, Write},
    time::Duration,
};

use indicatif::{ProgressBar, ProgressStyle};

use super::{heartbeat::Heartbeat, out, result::OutputFlags};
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

#[derive(Clone, Copy, PartialEq)]
pub enum CheckOutput {
    Shown,
    Hidden,
}

pub struct TerminalView {
    display: Display,
    check_output: CheckOutput,
}

impl TerminalView {
    pub fn new(output: &OutputFlags, check_output: CheckOutput) -> Self {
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
                on_stderr: output.json || output.leaves_stdout,
            },
        };
        Self {
            display,
            check_output,
        }
    }

    fn beside_bar(&self, write: impl FnOnce()) {
        if let Display::Bar(bar) = &self.display {
            bar.suspend(write)
        } else {
            write()
        }
    }
}

fn draw(bar: &ProgressBar, state: &WaitState<'_>) {
    let WaitState {
        plan,
        progress,
        now,
        checking,
        last,
        ..
    } = *state;
    let end = plan.schedule.last_due(progress);
    let left = end.saturating_sub(now);
    let whole_seconds = Duration::from_secs(left.as_secs_f64().ceil() as u64);
    let mut message = format!(
        "{} left, until {}",
        duration::exact(whole_seconds),
        clock::local(clock::now() + left)
    );
    if let Some(poll) = plan
        .schedule
        .poll
        .as_ref()
        .filter(|_| !plan.schedule.is_eager())
    {
        message += &format!(" · attempt {}", progress.checks + 1);
        if let Some(most) = poll.max_checks {
            message += &format!("/{most}");
        }
    }
    if checking {
        message += " · checking";
    } else if !last.is_empty() {
        message += &format!(" · {}", text::one_line(last));
    }
    bar.set_length(end.as_millis().max(1) as u64);
    bar.set_position(now.as_millis() as u64);
    bar.set_message(message);
}

impl ProgressView for TerminalView {
    fn show(&mut self, state: &WaitState<'_>) -> Result<Duration> {
        Ok(match &mut self.display {
            Display::Nothing => Duration::MAX,
            Display::Bar(bar) => {
                draw(bar, state);
                BAR_STEP
            }
            Display::Lines {
                heartbeat,
                on_stderr,
            } => {
                let (line, again) = heartbeat.at(state);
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
        if self.check_output == CheckOutput::Shown {
            self.beside_bar(|| drop(io::stderr().write_all(bytes)));
        }
    }

    fn warn(&mut self, message: &str) {
        self.beside_bar(|| out::note(message));
    }
}

impl Drop for TerminalView {
    fn drop(&mut self) {
        if let Display::Bar(bar) = &self.display {
            bar.finish_and_clear();
        }
    }
}
