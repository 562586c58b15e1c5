//! Instants as people and tools write them. The whole text is read, or it is refused.
//!
//! The time of day and the zone are cut out of the text; what is left must be a date from a table of formats.

use chrono::{
    DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Timelike, Utc, Weekday,
};

use super::{clock, clock::Time, duration, zone::Zone};
use crate::{error::Result, syntax::Syntax, text, text::pattern};

/// A time this far past still means now.
const JUST_PAST: TimeDelta = TimeDelta::minutes(5);
/// A clock time this far past could mean now or tomorrow.
const RECENTLY_PAST: TimeDelta = TimeDelta::hours(1);

const DATE_FORMATS: &[&str] = &[
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%G-w%V-%u",
    "%d.%m.%Y",
    "%B %d %Y",
    "%d %B %Y",
    "%Y %B %d",
    "%d-%B-%Y",
    "%d-%B-%y",
    "%d/%B/%Y",
];
const HINT: &str = "write it like 15:00, 3pm, tomorrow 9am or 2027-01-31T15:00:00Z";

pub struct Reading {
    pub time: Time,
    /// Something the user should hear about how the text was read.
    pub note: Option<String>,
}

/// `input` is a time, and nothing else.
pub(super) fn exactly(input: &str, now: Time) -> Result<Time, String> {
    Ok(read(input, now, Syntax::Flags)?.time)
}

pub(super) fn read(input: &str, Time(now): Time, syntax: Syntax) -> Result<Reading, String> {
    if input.len() > duration::MAX_SPELLING {
        return Err("it is too long".into());
    }
    let local = Zone::local()?;
    let text = text::pasted(input);
    let notice = pattern!(concat!(
        r"(?i)^(?:(?:5-hour )?[a-z'’ ]*\blimit(?: reached| exceeded)? ?[.·∙•|:-] ?)?",
        r"(?:(?:your limit |it )?(?:will )?resets?|(?:please )?try again|retry[ -]after|(?:x-)?rate-?limit-reset|expires|until)?:? ?"
    ));
    let bare = notice.replace(text.trim_end_matches('.'), "");
    let lower = bare.to_lowercase();
    let is_retry_after =
        text.to_lowercase().starts_with("retry") && duration::number(&bare).is_some();
    let time = if lower == "now" {
        now
    } else if let Some(time) = epoch(&lower) {
        time
    } else if let Some(span) = span_from_now(&bare).or(is_retry_after.then_some(&bare)) {
        let span = duration::parse_in(span, syntax).map_err(|error| error.message)?;
        (Time(now) + span).0
    } else {
        return Parts::split(&bare, now, &local)?.resolve(now, &local, syntax);
    };
    Ok(Reading {
        time: Time(not_past(&[time], now, &local)?),
        note: None,
    })
}

/// The duration in `in 5m`, `now + 5m` or `5m from now`.
fn span_from_now(text: &str) -> Option<&str> {
    let parts = pattern!(r"(?i)^(?:(?:in |(?:now ?)?\+ ?)(.+)|(.+) from now)$").captures(text)?;
    Some(parts.get(1).or(parts.get(2))?.as_str())
}

/// Seconds since 1970, or milliseconds as JavaScript prints them.
fn epoch(text: &str) -> Option<DateTime<Utc>> {
    let parts = pattern!(r"^(?:(@?\d{13})|(@\d{1,11}|\d{10})(\.\d{1,9})?)$").captures(text)?;
    let whole = |index| {
        parts
            .get(index)?
            .as_str()
            .trim_start_matches('@')
            .parse::<i64>()
            .ok()
    };
    match whole(1) {
        Some(millis) => DateTime::from_timestamp_millis(millis),
        None => DateTime::from_timestamp(whole(2)?, nanos(parts.get(3))),
    }
}

/// The nanoseconds in a fraction such as `.25`.
fn nanos(fraction: Option<regex_lite::Match<'_>>) -> u32 {
    fraction
        .and_then(|fraction| format!("{:0<9.9}", &fraction.as_str()[1..]).parse().ok())
        .unwrap_or_default()
}

/// The first of `times` that is still to come, or only just past.
fn not_past(
    times: &[DateTime<Utc>],
    now: DateTime<Utc>,
    local: &Zone,
) -> Result<DateTime<Utc>, String> {
    let past = || {
        format!(
            "that has passed; it is now {}",
            local.local_time(now).format("%Y-%m-%d %H:%M:%S %:z")
        )
    };
    times
        .iter()
        .find(|&&time| time >= now - JUST_PAST)
        .map(|&time| time.max(now))
        .ok_or_else(past)
}

#[derive(Default)]
struct Parts {
    /// Since midnight; `24:00` is a whole day.
    time: Option<TimeDelta>,
    /// An offset, a name or both, as in `+01:00[Europe/Berlin]`. They must agree.
    zones: Vec<Zone>,
    weekday: Option<Weekday>,
    date: String,
}

impl Parts {
    fn split(text: &str, now: DateTime<Utc>, local: &Zone) -> Result<Self, String> {
        let mut parts = Self::default();
        let mut rest = text.to_owned();
        if let Some(found) =
            pattern!(r"[(\[]?\b([A-Za-z]{2,}(?:/[A-Za-z][\w+-]*)+)[)\]]?$").captures(text)
        {
            parts.zones.push(Zone::named(&found[1])?);
            rest.truncate(text.len() - found[0].len());
        }
        let rest = parts.cut_time(&normal_form(&rest))?;
        let mut words = Vec::new();
        for word in rest
            .split([' ', ',', '(', ')', '[', ']'])
            .filter(|word| !matches!(*word, "" | "at" | "on" | "of" | "the"))
        {
            if let Some(weekday) = weekday(word).filter(|_| parts.weekday.is_none()) {
                parts.weekday = Some(weekday);
            } else if let Some(zone) = Zone::abbreviated(word, local, now) {
                // Beside an offset, as Go prints it, a shared abbreviation is only a label.
                if zone.is_ok() || parts.zones.is_empty() {
                    parts.zones.push(zone?);
                }
            } else {
                words.push(if word == "sept" { "sep" } else { word });
            }
        }
        parts.date = words.join(" ");
        Ok(parts)
    }

    /// Takes the time of day, and the offset that follows it, out of `text`.
    fn cut_time(&mut self, text: &str) -> Result<String, String> {
        let clock = pattern!(concat!(
            r"(?:^| )(\d{1,2})(?::(\d\d)(?::(\d\d)([.,]\d+)?)?)? ?(?:([ap])m)?",
            r"(?:z| ?(?:utc|gmt)?([+-])(\d{1,2})(?::?(\d\d))?)?(?:$|[ ,(\[])"
        ));
        // A bare number is part of the date.
        let mut from = 0;
        let found = loop {
            let Some(found) = clock.captures_at(text, from) else {
                return Ok(text.to_owned());
            };
            if found.get(2).or(found.get(5)).is_some() {
                break found;
            }
            from = found.get(1).map_or(text.len(), |hour| hour.end());
        };
        let field = |index| {
            found
                .get(index)
                .and_then(|field| field.as_str().parse::<u32>().ok())
                .unwrap_or_default()
        };
        let hour = match found.get(5).map(|half| half.as_str()) {
            Some(_) if !(1..=12).contains(&field(1)) => {
                return Err("with am or pm, the hour runs from 1 to 12".into());
            }
            Some(half) => field(1) % 12 + if half == "p" { 12 } else { 0 },
            None => field(1),
        };
        self.time = Some(
            match NaiveTime::from_hms_nano_opt(hour, field(2), field(3), nanos(found.get(4))) {
                Some(time) => time - NaiveTime::MIN,
                None if (hour, field(2), field(3)) == (24, 0, 0) => TimeDelta::days(1),
                None => return Err("there is no such time of day".into()),
            },
        );
        if found.get(6).is_some() || found[0].contains('z') {
            let sign = if found.get(6).is_some_and(|sign| sign.as_str() == "-") {
                -1
            } else {
                1
            };
            let zone =
                Zone::fixed(sign * (field(7) * 60 + field(8)) as i32).filter(|_| field(8) < 60);
            self.zones
                .push(zone.ok_or("there is no such offset from UTC")?);
        }
        if pattern!(r"^\d\d?:\d\d ?- ?\d\d?:\d\d$").is_match(text) {
            return Err(
                "that could be a range; give one time, and write an offset like -0500".into(),
            );
        }
        let whole = found.get(0).map_or(0..0, |whole| whole.range());
        Ok(format!("{} {}", &text[..whole.start], &text[whole.end..]))
    }

    /// `time`, written so that it can mean no other.
    fn spell(&self, time: DateTime<Utc>, zone: &Zone, tomorrow: NaiveDate) -> String {
        let shown = zone.local_time(time);
        if self.zones.is_empty() && shown.date_naive() == tomorrow && shown.second() == 0 {
            format!("tomorrow {}", shown.format("%H:%M"))
        } else {
            shown.to_rfc3339()
        }
    }

    fn resolve(self, now: DateTime<Utc>, local: &Zone, syntax: Syntax) -> Result<Reading, String> {
        let zone = self.zones.last().unwrap_or(local);
        let today = zone.local_time(now).date_naive();
        let at_the_time =
            |date: NaiveDate| date.and_time(NaiveTime::MIN) + self.time.unwrap_or_default();
        let day = |ahead: i64| today + TimeDelta::days(ahead);
        let days = match (self.date.as_str(), self.weekday) {
            ("", None) if self.time.is_none() => return Err(HINT.into()),
            ("", None) => vec![day(-1), today, day(1)],
            ("", Some(weekday)) => (0..=7)
                .map(day)
                .filter(|date| date.weekday() == weekday)
                .collect(),
            ("today", _) => vec![today],
            ("tomorrow", _) => vec![day(1)],
            ("yesterday", _) => vec![day(-1)],
            (text, _) => vec![date(text, today, syntax)?],
        };
        if self
            .weekday
            .is_some_and(|weekday| weekday != days[0].weekday())
        {
            return Err(format!("{} is a {}", days[0], days[0].format("%A")));
        }
        let asked_for: Vec<NaiveDateTime> = days.into_iter().map(at_the_time).collect();
        let times: Vec<DateTime<Utc>> = asked_for
            .iter()
            .flat_map(|&shown| zone.instants(shown))
            .collect();
        let time = not_past(&times, now, local)?;
        if time == now {
            return Ok(Reading {
                time: Time(time),
                note: None,
            });
        }
        let recent = times.iter().find(|&&past| {
            past < now && now - past <= RECENTLY_PAST && time - past > RECENTLY_PAST
        });
        if let Some(&past) = recent {
            let ago = clock::relative(Time(past), Time(now));
            let later = self.spell(time, zone, day(1));
            return Err(format!(
                "that was {ago}; use {}, or {} '{later}'",
                syntax.at_once(),
                syntax.name("until")
            ));
        }
        if self
            .zones
            .iter()
            .any(|other| other.offset_at(time) != zone.offset_at(time))
        {
            return Err("it names two zones that differ".into());
        }
        let shown = zone.local_time(time).naive_local();
        let note = (!asked_for.contains(&shown)).then(|| {
            format!(
                "the clocks skip that time; waiting until {}",
                shown.format("%H:%M")
            )
        });
        Ok(Reading {
            time: Time(time),
            note,
        })
    }
}

/// Lower case, with one spelling for what has several.
fn normal_form(text: &str) -> String {
    let rewrites = [
        // JavaScript and Go add a label and a second clock to what is already exact.
        (
            pattern!(r"([+-]\d{4}) (?:\([a-z ]+ time\)|[+-]\d\d(?:\d\d)?)"),
            "$1",
        ),
        (pattern!(r" m=[+-][\d.]+$"), ""),
        (pattern!(r"^(\d{4})(\d\d)(\d\d)(t|$)"), "$1-$2-$3$4"),
        (pattern!(r"(\d)t(\d\d)(\d\d)(\d\d)"), "$1 $2:$3:$4"),
        (pattern!(r"(\d)t(\d\d)(\d\d)"), "$1 $2:$3"),
        (pattern!(r"(\d)t(\d\d)($|[z+-])"), "$1 $2:00$3"),
        (pattern!(r"(\d)t(\d)"), "$1 $2"),
        (pattern!(r"([\d ])([ap])\. ?m\b\.?"), "$1${2}m"),
        (pattern!(r"\b(\d\d?)\.(\d\d ?[ap]m)"), "$1:$2"),
        (pattern!(r"(\d)(?:st|nd|rd|th)\b"), "$1"),
        (pattern!(r"\b([a-z]{3,4})\."), "$1"),
        (pattern!(r"\b(?:12 )?noon\b"), "12:00"),
        (pattern!(r"^(?:at )?midnight\b"), "0:00"),
    ];
    rewrites
        .iter()
        .fold(text.trim().to_lowercase(), |text, (from, to)| {
            from.replace_all(&text, *to).into_owned()
        })
}

fn weekday(word: &str) -> Option<Weekday> {
    if matches!(word, "tues" | "thur" | "thurs") {
        word[..3].parse().ok()
    } else {
        word.parse().ok()
    }
}

fn date(text: &str, today: NaiveDate, syntax: Syntax) -> Result<NaiveDate, String> {
    let read = |text: &str, format: &str| {
        NaiveDate::parse_from_str(text, format)
            .ok()
            .filter(|date| (1000..9999).contains(&date.year()))
    };
    if let Some(parts) = pattern!(r"^\d\d?([/-])\d\d?(?:[/-]\d+)?$").captures(text) {
        let [day_first, month_first] =
            ["%d/%m/%Y", "%m/%d/%Y"].map(|format| read(&text.replace(&parts[1], "/"), format));
        let only = if day_first == month_first {
            day_first
        } else {
            day_first.xor(month_first)
        };
        return only.ok_or(
            "the day or the month could come first, or the year is not in full; write the date as YYYY-MM-DD".into(),
        );
    }
    // chrono's numbers need no space between them, so "jan 2027" would pass for the 20th.
    let fields = text.split([' ', '-', '/', '.']).count();
    let found = match fields {
        3 => DATE_FORMATS.iter().find_map(|format| read(text, format)),
        2 if pattern!(r"^\d{4}-\d{3}$").is_match(text) => read(text, "%Y-%j"),
        // With no year, the nearest one: "Jan 3" in late December is next year's, "Jan 1" on the 2nd has passed.
        2 => (today.year() - 1..=today.year() + 1)
            .flat_map(|year| {
                ["%B %d/%Y", "%d %B/%Y"].map(|format| read(&format!("{text}/{year}"), format))
            })
            .flatten()
            .min_by_key(|date| (today - *date > TimeDelta::days(90), (*date - today).abs())),
        _ => None,
    };
    found.ok_or_else(|| match duration::parse(text) {
        Ok(_) if duration::number(text).is_none() => {
            format!(
                "that is a duration; give it without {}",
                syntax.name("until")
            )
        }
        _ => HINT.to_owned(),
    })
}
