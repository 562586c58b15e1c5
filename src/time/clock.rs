//! The two clocks, both read through libc so that libfaketime can drive the real binary.

use std::time::Duration;

use chrono::{DateTime, Local, SecondsFormat, TimeDelta, Utc};

use crate::sys::platform;

pub type Time = DateTime<Utc>;

pub const MINUTE: Duration = Duration::from_secs(60);
pub const DAY: Duration = Duration::from_secs(24 * 3600);

/// Timers stop during suspend and ignore clock changes, so no sleep towards a deadline is longer.
pub const LONGEST_SLEEP: Duration = Duration::from_secs(30);

pub fn now() -> Time {
    Utc::now()
}

/// Real time since an arbitrary origin, suspend included, whatever happens to the wall clock.
pub fn uptime() -> Duration {
    platform::ELAPSED_CLOCK
        .now()
        .expect("the system has a monotonic clock")
        .into()
}

/// How long after `from` it is at `to`; zero if it is before.
pub fn between(from: Time, to: Time) -> Duration {
    (to - from).to_std().unwrap_or_default()
}

pub fn after(time: Time, span: Duration) -> Time {
    TimeDelta::from_std(span)
        .ok()
        .and_then(|span| time.checked_add_signed(span))
        .unwrap_or(Time::MAX_UTC)
}

/// For programs: RFC 3339 in UTC, to the millisecond.
pub fn stamp(time: Time) -> String {
    let precision = if time.timestamp_subsec_millis() == 0 {
        SecondsFormat::Secs
    } else {
        SecondsFormat::Millis
    };
    time.to_rfc3339_opts(precision, true)
}

/// For people: the local time, with the date unless it is today.
pub fn local(time: Time) -> String {
    let time = time.with_timezone(&Local);
    let today = time.date_naive() == Local::now().date_naive();
    time.format(if today {
        "%H:%M:%S"
    } else {
        "%Y-%m-%d %H:%M:%S"
    })
    .to_string()
}

/// For people: "in 4m", "2h 5m ago" or "now".
pub fn relative(time: Time, now: Time) -> String {
    match (time - now).num_milliseconds() {
        -999..=0 => "now".into(),
        1.. => format!("in {}", super::duration::rough(between(now, time))),
        _ => format!("{} ago", super::duration::rough(between(time, now))),
    }
}

/// Seconds, to the millisecond.
pub fn seconds(span: Duration) -> f64 {
    span.as_micros().div_ceil(1000) as f64 / 1000.0
}

/// Measures one wait from its start.
#[derive(Debug, Clone, Copy)]
pub enum Stopwatch {
    Elapsed(Duration),
    Wall(Time),
}

impl Stopwatch {
    pub fn start() -> Self {
        Self::Elapsed(uptime())
    }

    pub fn read(self) -> Duration {
        match self {
            Self::Elapsed(start) => uptime().saturating_sub(start),
            Self::Wall(start) => between(start, now()),
        }
    }
}
