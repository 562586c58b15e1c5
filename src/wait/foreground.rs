//! Drives a schedule in this process, with no store.

use std::time::Duration;

use super::{
    check::CheckResult,
    request::{Plan, Planned},
    schedule::{Answer, Progress, WaitResult},
};
use crate::{
    error::Result,
    sys::{child::Supervisor, stopwatch::Stopwatch, wakeup},
    time::{clock, clock::Time},
};

/// Where a wait stands. Times are offsets from its start.
pub struct WaitState<'a> {
    pub plan: &'a Plan,
    pub progress: &'a Progress,
    pub now: Duration,
    /// When the present pause or check began.
    pub since: Duration,
    pub checking: bool,
    /// What the last attempt found, in one line.
    pub last: &'a str,
}

/// Shows a wait to whoever is waiting.
pub trait ProgressView {
    /// Returns how soon it wants to be shown the wait again.
    fn show(&mut self, moment: &WaitState<'_>) -> Result<Duration>;
    fn output(&mut self, bytes: &[u8]);
    fn warn(&mut self, message: &str);
}

pub struct Report {
    pub ending: WaitResult,
    pub attempts: u32,
    pub duration: Duration,
}

#[derive(Clone, Copy)]
enum Clock {
    Elapsed(Stopwatch),
    Wall(Time),
}

impl Clock {
    fn read(self) -> Duration {
        match self {
            Self::Elapsed(watch) => watch.read(),
            Self::Wall(start) => clock::now().since(start),
        }
    }
}

struct ForegroundSupervisor<'a> {
    view: &'a mut dyn ProgressView,
    watch: Clock,
    moment: WaitState<'a>,
}

impl Supervisor for ForegroundSupervisor<'_> {
    fn look(&mut self) -> Result<Duration> {
        self.moment.now = self.watch.read();
        self.view.show(&self.moment)
    }

    fn left_running(&mut self) {
        self.view
            .warn("a process that the check started could not be stopped, and still runs");
    }

    fn output(&mut self, bytes: &[u8]) {
        self.view.output(bytes);
    }
}

pub fn run(planned: &Planned, view: &mut dyn ProgressView) -> Result<Report> {
    let (plan, real) = (&planned.plan, Stopwatch::start());
    let watch = if planned.by_wall_clock {
        Clock::Wall(planned.start)
    } else {
        Clock::Elapsed(real)
    };
    let mut progress = plan.schedule.begin();
    let (mut since, mut last) = (Duration::ZERO, String::new());
    loop {
        let mut moment = WaitState {
            plan,
            progress: &progress,
            now: watch.read(),
            since,
            checking: false,
            last: &last,
        };
        loop {
            let again = view.show(&moment)?;
            if moment.now < progress.next {
                wakeup::sleep(Some(again.min(progress.next.saturating_sub(watch.read()))))?;
                moment.now = watch.read();
            }
            if moment.now >= progress.next {
                break;
            }
        }
        let started = moment.now;
        let finding = match &plan.check {
            Some(check) => {
                let moment = WaitState {
                    since: started,
                    checking: true,
                    ..moment
                };
                check.run(
                    plan.schedule.time_for_check(started),
                    &mut ForegroundSupervisor {
                        view,
                        watch,
                        moment,
                    },
                )?
            }
            None => CheckResult::none(),
        };
        wakeup::check_signals()?;
        let now = watch.read().max(started);
        since = if plan.check.is_some() {
            now
        } else {
            progress.next
        };
        if let Some(ending) = plan
            .schedule
            .advance(&mut progress, started, now, finding.answer)
        {
            return Ok(Report {
                ending: finding.explain(ending, &progress),
                attempts: progress.attempts,
                duration: real.read(),
            });
        }
        if finding.answer == Answer::Unreadable {
            view.warn(&finding.summary);
        }
        if plan.check.is_some() {
            last = finding.summary;
        }
    }
}
