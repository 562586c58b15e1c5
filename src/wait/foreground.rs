//! Drives a schedule in this process, with no store.

use std::time::Duration;

use super::{
    check,
    condition::CheckResult,
    plan::{Plan, Planned},
    schedule::{Answer, Progress, WaitResult},
};
use crate::{
    error::Result,
    sys::{child::Supervisor, stopwatch::Stopwatch, wakeup},
    time::{clock, clock::Time},
};

/// Where a wait stands. Times are offsets from its start.
#[derive(Clone, Copy)]
pub struct WaitState<'a> {
    pub plan: &'a Plan,
    pub progress: &'a Progress,
    pub now: Duration,
    /// When the present sleep or check began.
    pub since: Duration,
    pub checking: bool,
    /// What the last check found, in one line.
    pub last: &'a str,
}

/// Shows a wait to whoever is waiting.
pub trait ProgressView {
    /// Returns how soon it wants to be shown the wait again.
    fn show(&mut self, state: &WaitState<'_>) -> Result<Duration>;
    fn output(&mut self, bytes: &[u8]);
    fn warn(&mut self, message: &str);
}

pub struct Report {
    pub result: WaitResult,
    pub checks: u32,
    pub duration: Duration,
}

/// What a wait's offsets are read from.
#[derive(Clone, Copy)]
enum Timer {
    Elapsed(Stopwatch),
    WallSince(Time),
}

impl Timer {
    fn read(self) -> Duration {
        match self {
            Self::Elapsed(watch) => watch.read(),
            Self::WallSince(start) => clock::now().since(start),
        }
    }
}

struct ForegroundSupervisor<'a> {
    view: &'a mut dyn ProgressView,
    timer: Timer,
    state: WaitState<'a>,
}

impl Supervisor for ForegroundSupervisor<'_> {
    fn look(&mut self) -> Result<Duration> {
        self.state.now = self.timer.read();
        self.view.show(&self.state)
    }

    fn left_running(&mut self) {
        self.view
            .warn("a process that the check started could not be stopped, and still runs");
    }

    fn output(&mut self, bytes: &[u8]) {
        self.view.output(bytes);
    }
}

/// Returns when the next check is due, with the time that it then is.
fn sleep_until_due(
    mut state: WaitState<'_>,
    timer: Timer,
    view: &mut dyn ProgressView,
) -> Result<Duration> {
    let due = state.progress.next;
    loop {
        let again = view.show(&state)?;
        if state.now < due {
            wakeup::sleep(Some(again.min(due.saturating_sub(timer.read()))))?;
            state.now = timer.read();
        }
        if state.now >= due {
            return Ok(state.now);
        }
    }
}

pub fn run(planned: &Planned, view: &mut dyn ProgressView) -> Result<Report> {
    let plan = &planned.plan;
    let watch = Stopwatch::start();
    let timer = if planned.by_wall_clock {
        Timer::WallSince(planned.start)
    } else {
        Timer::Elapsed(watch)
    };
    let mut progress = plan.schedule.begin();
    let mut since = Duration::ZERO;
    let mut last = String::new();
    loop {
        let state = WaitState {
            plan,
            progress: &progress,
            now: timer.read(),
            since,
            checking: false,
            last: &last,
        };
        let started = sleep_until_due(state, timer, view)?;
        let found = match &plan.check {
            Some(check) => {
                let state = WaitState {
                    since: started,
                    checking: true,
                    ..state
                };
                check.run(
                    plan.schedule.time_for_check(started),
                    &mut ForegroundSupervisor { view, timer, state },
                )?
            }
            None => CheckResult::none(),
        };
        wakeup::check_signals()?;
        let now = timer.read().max(started);
        since = if plan.check.is_some() {
            now
        } else {
            progress.next
        };
        if let Some(result) = plan
            .schedule
            .advance(&mut progress, started, now, found.answer)
        {
            let result = check::explain(result, &found, &progress);
            return Ok(Report {
                result,
                checks: progress.checks,
                duration: watch.read(),
            });
        }
        if found.answer == Answer::Unreadable {
            view.warn(&found.summary);
        }
        if plan.check.is_some() {
            last = found.summary;
        }
    }
}
