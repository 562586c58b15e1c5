//! Decides when a heartbeat is due, and what it says.

use std::time::Duration;

use crate::{text, time::clock::MINUTE, wait::foreground::WaitState};

#[derive(Default)]
pub struct Heartbeat {
    /// The end of the sleep that the last line was about.
    sleep: Option<Duration>,
    last: Option<Duration>,
}

fn line(left: Duration) -> String {
    match left.as_millis().div_ceil(1000) as u64 {
        seconds @ ..60 => format!("Waiting {}...", text::count(seconds.max(1), "second")),
        seconds => format!("Waiting {}m...", seconds.div_ceil(60)),
    }
}

impl Heartbeat {
    /// The line to print now, if any, and how long it is until the next.
    pub fn at(&mut self, state: &WaitState<'_>) -> (Option<String>, Duration) {
        let WaitState {
            plan,
            progress,
            now,
            since,
            checking,
            ..
        } = *state;
        let is_long_sleep = !checking
            && plan
                .schedule
                .poll
                .as_ref()
                .is_none_or(|poll| poll.every.max(progress.gap) >= MINUTE);
        let end = if is_long_sleep {
            progress.next
        } else {
            plan.schedule.last_due(progress)
        };
        let planned = match self.last {
            _ if is_long_sleep && self.sleep != Some(end) => since,
            // After the clock was set back.
            Some(last) if last > now + MINUTE => now,
            Some(last) => last + MINUTE,
            None if checking => since + MINUTE,
            None if progress.next <= now => return (None, MINUTE),
            None => since,
        };
        // A check gets a line only once it has itself taken a minute, so that quick ones add none.
        let planned = if checking {
            planned.max(since + MINUTE)
        } else {
            planned
        };
        if planned > now {
            return (None, planned - now);
        }
        // Counting from the planned time keeps the figures round, unless a suspend or a slow check has made it wrong.
        let at = if now - planned > MINUTE / 2 {
            now
        } else {
            planned
        };
        self.last = Some(at);
        self.sleep = is_long_sleep.then_some(end);
        ((end > now).then(|| line(end - at)), at + MINUTE - now)
    }
}
