//! Time zones. Their rules are read only when a time needs them, so start-up pays nothing.

use chrono::{DateTime, FixedOffset, NaiveDateTime, TimeDelta};
use jiff::{
    Timestamp,
    tz::{Offset, TimeZone},
};

use super::clock::Time;

/// Abbreviations with one meaning in common use, in minutes east of UTC.
#[rustfmt::skip]
const ABBREVIATIONS: &[(&str, i32)] = &[
    ("z", 0), ("ut", 0), ("utc", 0), ("gmt", 0), ("wet", 0), ("west", 60), ("cet", 60), ("cest", 120), ("eet", 120),
    ("eest", 180), ("msk", 180), ("wat", 60), ("cat", 120), ("sast", 120), ("eat", 180), ("pkt", 300), ("wib", 420),
    ("hkt", 480), ("sgt", 480), ("awst", 480), ("jst", 540), ("kst", 540), ("acst", 570), ("acdt", 630), ("aest", 600),
    ("aedt", 660), ("nzst", 720), ("nzdt", 780), ("brt", -180), ("est", -300), ("edt", -240), ("cdt", -300),
    ("mst", -420), ("mdt", -360), ("pst", -480), ("pdt", -420), ("akst", -540), ("akdt", -480), ("hst", -600),
];
const REGIONS: &[(&str, &str)] = &[
    ("et", "America/New_York"),
    ("ct", "America/Chicago"),
    ("mt", "America/Denver"),
    ("pt", "America/Los_Angeles"),
];
const SHARED: &[&str] = &["ist", "cst", "bst", "ast", "gst", "sst", "amt"];

#[derive(Clone)]
pub struct Zone(TimeZone);

fn timestamp(time: Time) -> Timestamp {
    Timestamp::from_second(time.timestamp()).unwrap_or(Timestamp::MAX)
}

impl Zone {
    pub fn local() -> Result<Self, String> {
        match (TimeZone::try_system(), std::env::var("TZ")) {
            (Ok(zone), _) => Ok(Self(zone)),
            (Err(_), Ok(name)) => Err(format!(
                "TZ is set to {name:?}, which is no known time zone"
            )),
            // As libc does on a machine with no zone set.
            (Err(_), Err(_)) => Ok(Self(TimeZone::UTC)),
        }
    }

    pub fn fixed(minutes_east: i32) -> Option<Self> {
        Offset::from_seconds(minutes_east * 60)
            .ok()
            .filter(|_| minutes_east.abs() <= 14 * 60)
            .map(|offset| Self(offset.to_time_zone()))
    }

    pub fn named(name: &str) -> Result<Self, String> {
        TimeZone::get(name)
            .map(Self)
            .map_err(|_| format!("{name:?} is no known time zone; write it like Europe/Berlin"))
    }

    /// The zone that a lower-case `word` stands for, if it is an abbreviation. The local zone's own come first,
    /// so that what `date` prints is always read.
    pub fn abbreviated(word: &str, local: &Self, now: Time) -> Option<Result<Self, String>> {
        let seasons = (0..4).map(|quarter| {
            local
                .0
                .to_offset_info(timestamp(now + TimeDelta::days(91 * quarter)))
        });
        if let Some(info) = seasons
            .into_iter()
            .find(|info| info.abbreviation().eq_ignore_ascii_case(word))
        {
            return Some(Ok(Self(info.offset().to_time_zone())));
        }
        if SHARED.contains(&word) {
            return Some(Err(format!(
                "several zones share the name {}; write it like Asia/Kolkata or +05:30",
                word.to_uppercase()
            )));
        }
        let region = REGIONS
            .iter()
            .find(|(short, _)| *short == word)
            .map(|(_, name)| Self::named(name));
        region.or_else(|| {
            Self::fixed(ABBREVIATIONS.iter().find(|(short, _)| *short == word)?.1).map(Ok)
        })
    }

    pub fn offset_at(&self, time: Time) -> TimeDelta {
        TimeDelta::seconds(self.0.to_offset(timestamp(time)).seconds().into())
    }

    /// What clocks here show at `time`.
    pub fn face(&self, time: Time) -> DateTime<FixedOffset> {
        FixedOffset::east_opt(self.offset_at(time).num_seconds() as i32)
            .map_or(time.fixed_offset(), |offset| time.with_timezone(&offset))
    }

    /// When clocks here show `face`, earliest first: twice in the hour that repeats. A time that is skipped
    /// moves forward by the length of the gap.
    pub fn instants(&self, face: NaiveDateTime) -> Vec<Time> {
        let [before, after] = [-1, 1]
            .map(|days| face.and_utc() - self.offset_at(face.and_utc() + TimeDelta::days(days)));
        let mut found: Vec<_> = [before, after]
            .into_iter()
            .filter(|&time| self.face(time).naive_local() == face)
            .collect();
        found.dedup();
        if found.is_empty() {
            vec![before]
        } else {
            found
        }
    }
}
