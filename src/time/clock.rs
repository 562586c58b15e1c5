//! The wall clock, read through libc so that libfaketime can drive the real binary.

use std::{
    ops::{Add, Sub},
    path::Path,
    time::{Duration, SystemTime},
};

use chrono::{DateTime, Local, SecondsFormat, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use super::duration;

pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3600);
pub const DAY: Duration = Duration::from_secs(24 * 3600);

/// An instant. Sums that leave its range stop at its ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Time(pub(super) DateTime<Utc>);

impl Time {
    pub const MIN: Self = Self(DateTime::<Utc>::MIN_UTC);
    pub const MAX: Self = Self(DateTime::<Utc>::MAX_UTC);
    pub const UNIX_EPOCH: Self = Self(DateTime::UNIX_EPOCH);

    pub fn from_unix_seconds(seconds: i64) -> Option<Self> {
        DateTime::from_timestamp(seconds, 0).map(Self)
    }

    pub fn from_unix_millis(millis: i64) -> Option<Self> {
        DateTime::from_timestamp_millis(millis).map(Self)
    }

    pub fn from_rfc3339(text: &str) -> Option<Self> {
        text.parse().ok().map(Self)
    }

    pub fn unix_millis(self) -> i64 {
        self.0.timestamp_millis()
    }

    /// How long after `earlier` this is; zero if it is before.
    pub fn since(self, earlier: Self) -> Duration {
        (self.0 - earlier.0).to_std().unwrap_or(Duration::ZERO)
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        let later = TimeDelta::from_std(span)
            .ok()
            .and_then(|span| self.0.checked_add_signed(span));
        later.map_or(Self::MAX, Self)
    }
}

impl Sub<Duration> for Time {
    type Output = Self;

    fn sub(self, span: Duration) -> Self {
        let earlier = TimeDelta::from_std(span)
            .ok()
            .and_then(|span| self.0.checked_sub_signed(span));
        earlier.map_or(Self::MIN, Self)
    }
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        Self(time.into())
    }
}

pub fn now() -> Time {
    Time(Utc::now())
}

/// When a file last changed, if it is there.
pub fn modified(path: &Path) -> Option<Time> {
    Some(path.metadata().ok()?.modified().ok()?.into())
}

pub fn has_changed(path: &Path, since: Time) -> bool {
    modified(path).is_some_and(|modified| modified > since)
}

/// For programs: RFC 3339 in UTC, to the millisecond.
pub fn stamp(time: Time) -> String {
    let precision = if time.0.timestamp_subsec_millis() == 0 {
        SecondsFormat::Secs
    } else {
        SecondsFormat::Millis
    };
    time.0.to_rfc3339_opts(precision, true)
}

/// For people: the local time, with the date unless it is today.
pub fn local(time: Time) -> String {
    let time = time.0.with_timezone(&Local);
    let is_today = time.date_naive() == Local::now().date_naive();
    time.format(if is_today {
        "%H:%M:%S"
    } else {
        "%Y-%m-%d %H:%M:%S"
    })
    .to_string()
}

/// For people: "in 4m", "2h5m ago" or "now".
pub fn relative(time: Time, now: Time) -> String {
    match (time.0 - now.0).num_milliseconds() {
        -999..=0 => "now".into(),
        1.. => format!("in {}", duration::rough(time.since(now))),
        _ => format!("{} ago", duration::rough(now.since(time))),
    }
}

/// Seconds, to the millisecond.
pub fn seconds(span: Duration) -> f64 {
    span.as_micros().div_ceil(1000) as f64 / 1000.0
}
