//! Time zones. Their rules are read only when a time needs them, so start-up pays nothing.

use chrono::{DateTime, FixedOffset, NaiveDateTime, TimeDelta, Utc};
use jiff::{
    Timestamp,
    tz::{AmbiguousOffset, Offset, TimeZone},
};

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

fn timestamp(time: DateTime<Utc>) -> Timestamp {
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
        if minutes_east.abs() > 14 * 60 {
            return None;
        }
        let offset = Offset::from_seconds(minutes_east * 60).ok()?;
        Some(Self(offset.to_time_zone()))
    }

    pub fn named(name: &str) -> Result<Self, String> {
        TimeZone::get(name)
            .map(Self)
            .map_err(|_| format!("{name:?} is no known time zone; write it like Europe/Berlin"))
    }

    /// The zone that a lower-case `word` stands for, if it is an abbreviation. The local zone's own come first,
    /// so that what `date` prints is always read.
    pub fn abbreviated(
        word: &str,
        local: &Self,
        now: DateTime<Utc>,
    ) -> Option<Result<Self, String>> {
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
        if let Some((_, region)) = REGIONS.iter().find(|(short, _)| *short == word) {
            return Some(Self::named(region));
        }
        let (_, minutes_east) = ABBREVIATIONS.iter().find(|(short, _)| *short == word)?;
        Self::fixed(*minutes_east).map(Ok)
    }

    pub fn offset_at(&self, time: DateTime<Utc>) -> TimeDelta {
        TimeDelta::seconds(self.0.to_offset(timestamp(time)).seconds().into())
    }

    /// What clocks here show at `time`.
    pub fn local_time(&self, time: DateTime<Utc>) -> DateTime<FixedOffset> {
        FixedOffset::east_opt(self.offset_at(time).num_seconds() as i32)
            .map_or(time.fixed_offset(), |offset| time.with_timezone(&offset))
    }

    /// When clocks here show `reading`, earliest first: twice in the hour that repeats. A time that is skipped
    /// moves forward by the length of the gap.
    pub fn instants(&self, reading: NaiveDateTime) -> Vec<DateTime<Utc>> {
        let civil = Offset::UTC.to_datetime(timestamp(reading.and_utc()));
        let offsets = match self.0.to_ambiguous_timestamp(civil).offset() {
            AmbiguousOffset::Unambiguous { offset } => vec![offset],
            AmbiguousOffset::Gap { before, .. } => vec![before],
            AmbiguousOffset::Fold { before, after } => vec![before, after],
        };
        let instant =
            |offset: Offset| reading.and_utc() - TimeDelta::seconds(offset.seconds().into());
        offsets.into_iter().map(instant).collect()
    }
}
