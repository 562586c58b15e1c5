//! Drives a schedule in this process, with no store.

use std::{mem::ManuallyDrop, thread, time::Duration};

use super::{
    check,
    check_result::CheckResult,
    condition::Cost,
    log_position::LogPosition,
    plan::{Plan, Planned},
    schedule::{Answer, Progress, WaitResult},
};
use crate::{
    error::Result,
    sys::{child::Supervisor, signs::Signs, stopwatch::Stopwatch, wakeup},
    time::{clock, clock::Time},
};

const SHORTEST_REST: Duration = Duration::from_millis(2);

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

/// Returns when the next check is due, or something gives a sign, with the time that it then is.
fn sleep_until_due(
    mut state: WaitState<'_>,
    timer: Timer,
    signs: &mut Signs<()>,
    view: &mut dyn ProgressView,
) -> Result<Duration> {
    let due = state.progress.next;
    loop {
        let again = view.show(&state)?;
        if state.now < due {
            wakeup::sleep_on(
                signs.readiness(),
                Some(again.min(due.saturating_sub(timer.read()))),
            )?;
            state.now = timer.read();
        }
        if !signs.take().is_empty() {
            // A log that is written without a break is read in batches.
            thread::sleep(
                (state.since + SHORTEST_REST)
                    .saturating_sub(state.now)
                    .min(SHORTEST_REST),
            );
            return Ok(timer.read());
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
    let mut log = LogPosition::default();
    // Taking a watch down takes longer than all else that is left to do by then.
    let mut signs = ManuallyDrop::new(Signs::default());
    let watched = plan.condition().filter(|_| plan.schedule.is_eager());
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
        let started = sleep_until_due(state, timer, &mut signs, view)?;
        if let Some(condition) = watched.filter(|_| progress.checks > 0) {
            signs.watch_files((), &condition.paths());
        }
        let found = match &plan.check {
            Some(check) => {
                let state = WaitState {
                    since: started,
                    checking: true,
                    ..state
                };
                check.run(
                    plan.schedule.time_for_check(started),
                    &mut log,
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
            let result = check::explain(result, &found, &plan.schedule, &progress);
            return Ok(Report {
                result,
                checks: progress.checks,
                duration: watch.read(),
            });
        }
        // What holds already needs no watch. The second look covers the time until the watch has begun.
        if let Some(condition) = watched.filter(|_| progress.checks == 1)
            && condition.parts()[0].cost() == Cost::Local
        {
            for pid in condition.pids() {
                signs.watch_process((), pid);
            }
            progress.next = now;
        }
        if found.answer == Answer::Unreadable {
            view.warn(&found.summary);
        }
        if plan.check.is_some() {
            last = found.summary;
        }
    }
}
