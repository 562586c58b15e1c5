//! Finds the time to come back in a whole message, such as a service's notice of a limit.
//!
//! It is the one time that follows a cue. That time is read whole, and what is in any doubt is refused.

use std::time::Duration;

use super::{
    clock::Time,
    duration,
    instant::{
        Reading, {self},
    },
};
use crate::{
    error::{Error, Kind, Result},
    syntax::Syntax,
    text,
    text::pattern,
};

pub const MAX_BYTES: usize = 64 * 1024;
const MAX_CUES: usize = 20;
const SEVERAL: &str = "it names several times; give only the one to wait for";
/// Two times that are closer than this are one, told twice and rounded.
const SAME: Duration = Duration::from_secs(90);

/// A time as it is, or else the one in a message.
pub fn parse(input: &str, now: Time, syntax: Syntax) -> Result<Reading> {
    let in_message = |why| match read(input, now)? {
        Some(time) => Ok(Reading { time, note: None }),
        None if input.split_whitespace().count() > 8 => {
            Err("it names no time after words such as \"resets\" or \"try again\"".into())
        }
        None => Err(why),
    };
    let reading = instant::read(input, now, syntax).or_else(|why| {
        if input.len() > MAX_BYTES {
            Err(why)
        } else {
            in_message(why)
        }
    });
    reading.map_err(|why| {
        Error::new(
            Kind::BadTime,
            format!("can't wait until {:?}: {why}", text::head(input, 80)),
        )
    })
}

/// `None` if no cue is followed by anything like a time.
pub fn read(message: &str, now: Time) -> Result<Option<Time>, String> {
    let message = plain(message);
    let fields = in_fields(&message, now)?;
    let times = if fields.is_empty() {
        in_sentences(&message, now)?
    } else {
        fields
    };
    match (times.iter().min(), times.iter().max()) {
        (Some(first), Some(last)) if last.since(*first) > SAME => Err(SEVERAL.into()),
        (_, last) => Ok(last.copied()),
    }
}

/// The same for what a command has printed, which may quote such words or tell of the past. So there must be talk of a
/// limit, or a sentence that begins with the advice.
pub fn in_output(output: &str, now: Time) -> Option<Time> {
    let is_meant = pattern!(concat!(
        r"(?im)limit|too many|quota|throttl|slow down|capacity|overload|unavailable|busy|\bcap\b|\b(?:429|503|529)\b|retry[-_]?(?:after|delay)",
        r"|resets?_|(?:^|[.:;,!·-] )[\s\[(]*(?:please )?(?:try again|retry|wait|resets|come back)\b",
    ));
    if is_meant.is_match(&plain(output)) {
        read(output, now).ok()?
    } else {
        None
    }
}

/// Without colours, frames and links.
fn plain(message: &str) -> String {
    let message = console::strip_ansi_codes(message)
        .replace("\\\"", "\"")
        .replace("\\n", "\n");
    let is_frame = |sign: char| {
        ('\u{2500}'..='\u{259f}').contains(&sign) || "⎿*`\r\t\u{a0}\u{202f}".contains(sign)
    };
    let message = message.replace(is_frame, " ");
    pattern!(r"(?i)\bhttps?://\S+")
        .replace_all(&message, "link")
        .into_owned()
}

fn after(span: &str, now: Time) -> Result<Time, String> {
    Ok(now + duration::parse(span).map_err(|error| error.message)?)
}

/// Headers and JSON members. Those that say when to retry come first, and then an instant comes before a duration.
fn in_fields(message: &str, now: Time) -> Result<Vec<Time>, String> {
    let field = pattern!(concat!(
        r#"(?im)(?:"([\w-]*(?:reset|retry)[\w-]*)" ?: ?(?:"([^"]*)"|([\d.]+))"#,
        r"|^[ <]*((?:[\w-]*ratelimit|[\w-]*rate-limit|x-[\w-]+)[\w-]*-reset[\w-]*|(?:x-)?retry-after[\w-]*): *(.*\S))",
    ));
    let remaining: Vec<_> = pattern!(r"(?i)limit[\w-]*-remaining[\w-]*: *(\d+)")
        .captures_iter(message)
        .map(|found| &found[1] == "0")
        .collect();
    // Such headers come with every answer.
    let has_quota_left = !remaining.is_empty() && !remaining.contains(&true);
    let mut ranked = Vec::new();
    for found in field.captures_iter(message) {
        let text = |indexes: &[usize]| {
            indexes
                .iter()
                .find_map(|&index| found.get(index))
                .map_or("", |part| part.as_str())
        };
        let name = text(&[1, 4]).to_lowercase().replace(['-', '_'], "");
        let value = text(&[2, 3, 5]);
        let unit = pattern!(
            r"(?:retry(?:after|delay|in|at)|resets?(?:at|time|date|in|after|requests|tokens)?)(ms|millis|milliseconds|s|secs?|seconds)?$"
        );
        let Some(unit) = unit
            .captures(&name)
            .filter(|_| name.contains("retry") || !has_quota_left)
        else {
            continue;
        };
        let is_in_millis = unit
            .get(1)
            .is_some_and(|unit| unit.as_str().starts_with('m'));
        let is_header_to_retry = found.get(4).is_some() && name.contains("retry");
        let (is_relative, time) = match instant::exactly(value, now) {
            Ok(time) => (false, time),
            Err(_) if is_in_millis && duration::number(value).is_some() => {
                (true, after(&format!("{value}ms"), now)?)
            }
            Err(why) => (true, after(value, now).map_err(|_| why)?),
        };
        ranked.push(((!is_header_to_retry, is_relative), time));
    }
    if !ranked.is_empty() && pattern!(r#"(?i)units?" ?:"#).is_match(message) {
        return Err("it gives a number and its unit apart; give the duration yourself".into());
    }
    let best = ranked.iter().map(|(rank, _)| *rank).min();
    Ok(ranked
        .into_iter()
        .filter(|(rank, _)| Some(*rank) == best)
        .map(|(_, time)| time)
        .collect())
}

fn in_sentences(message: &str, now: Time) -> Result<Vec<Time>, String> {
    let cue = pattern!(concat!(
        r"(?i)(?:^|[^\w-])(?:resets?|resetting|renews?|refreshes|(?:try|trying|available|use it|request) again|retry(?:ing)?|wait(?: of)?|expected available|regain access",
        r"|(?:come|check) back|(?:limited|blocked|locked|paused|unavailable) until)\b",
        r"((?:[\s:~-]+(?:at least|at|on|in|after|for|until|about|around|approximately|another|time|is|please)\b)*)[\s:~]*",
    ));
    let mut times = Vec::new();
    for (count, found) in cue.captures_iter(message).enumerate() {
        if count == MAX_CUES {
            return Err(SEVERAL.into());
        }
        let place = found.get(0).map_or(0..0, |whole| whole.range());
        let (before, rest) = (&message[..place.start], &message[place.end..]);
        let is_no_advice =
            pattern!(r"(?i)(?:\b(?:was|were|been|last|connection|stream|not|never)|n['’]t)$");
        if is_no_advice
            .is_match(&before[before.floor_char_boundary(before.len().saturating_sub(20))..])
        {
            continue;
        }
        let (spelled, rest) = rest.split_at(length_of_time(rest));
        let spelled = text::pasted(spelled);
        let lead = found[0].to_lowercase();
        let is_bare_number = duration::number(&spelled).is_some();
        let is_in_seconds = is_bare_number && pattern!(r"retry[ -]after").is_match(&lead);
        // As in "retry 2 of 5" or "wait a little".
        let is_no_time =
            !pattern!(r"(?i)\d|hour|minute|second|noon|midnight|day|morrow").is_match(&spelled);
        if is_no_time
            || (found[1].is_empty() && pattern!(r"^\d{1,3}(?:$|/| of )").is_match(&spelled))
        {
            continue;
        }
        if !may_follow_a_time(rest) {
            return Err(format!(
                "the words after {:?} may change its meaning",
                text::head(&spelled, 40)
            ));
        }
        let is_clock_time =
            spelled.contains(':') && !pattern!(r"\b(?:in|for|wait)[\s:]*$").is_match(&lead);
        times.push(match after(&spelled, now) {
            Ok(time) if is_in_seconds || (!is_bare_number && !is_clock_time) => time,
            Err(why) if pattern!(r"\b(?:in|for)[\s:]*$").is_match(&lead) => return Err(why),
            _ if is_qualified_elsewhere(&spelled, before, rest) => {
                return Err(format!(
                    "the day or the zone of {spelled:?} may stand elsewhere in it; give the time alone"
                ));
            }
            _ => instant::exactly(&spelled, now)?,
        });
    }
    Ok(times)
}

/// Whether the words around a time name a day or a zone, and the time itself does not.
fn is_qualified_elsewhere(spelled: &str, before: &str, rest: &str) -> bool {
    let day = pattern!(concat!(
        r"(?i)\b(?:today|tomorrow|next (?:week|month)|(?:mon|tues|wednes|thurs|fri|satur|sun)day",
        r"|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.? \d|\d(?:st|nd|rd|th)? (?:of )?(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))",
    ));
    let zone = pattern!(concat!(
        r"(?i:time ?zone|times are|local time|pacific|eastern)|\b(?:UTC|GMT|[ECMP][SD]?T|CES?T|[BIJK]ST)\b",
        r"|\b(?:America|Europe|Asia|Africa|Australia|Pacific)/",
    ));
    let has_date = day.is_match(spelled) || pattern!(r"\d{4}").is_match(spelled);
    let has_zone = zone.is_match(spelled)
        || pattern!(r"\d{10}|\dZ|:\d\d ?[+-]\d|[A-Z]T\b|[a-z]/[A-Z]").is_match(spelled);
    let is_around = |sign: &regex_lite::Regex| sign.is_match(before) || sign.is_match(rest);
    let names_a_place = pattern!(r"^ ?[(\[][A-Z]\w+(?: [A-Z]\w+)?[)\]]").is_match(rest);
    (!has_date && is_around(day)) || (!has_zone && (is_around(zone) || names_a_place))
}

/// How many bytes at the start of `text` could be part of a time.
fn length_of_time(text: &str) -> usize {
    let word = pattern!(concat!(
        r"^(?:(?i:\d(?:[\w:+/-]|[.,]\d)*|[+-]\d[\d:]*|(?:utc|gmt)[+-]\d[\d:]*|[ap]\.m\.?",
        r"|(?:jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)\b\.?",
        r"|(?:january|february|march|april|may|june|july|august|september|october|november|december",
        r"|(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?|today|tomorrow|noon|midnight|[ap]m|utc|gmt",
        r"|(?:millisecond|second|sec|minute|min|hour|hr|day|week|month|year)s?|ms|[smhd]|(?:half )?an? (?:hour|minute|second|day)|one)\b)",
        r"|\(?(?:[A-Z][A-Za-z]+(?:/[A-Za-z][\w+-]*)+|(?:UTC|GMT)[+-]\d[\d:]*|[A-Z]{1,4}T\b|UTC\b|MSK\b|Z\b)\)?)",
    ));
    let between = pattern!(r"^(?i:,?\s*(?:(?:at|on|and|of|the)\s+)*)");
    let mut length = 0;
    loop {
        let start = length + between.find(&text[length..]).map_or(0, |gap| gap.end());
        // An empty line ends a sentence.
        match word
            .find(&text[start..])
            .filter(|_| text[length..start].matches('\n').count() < 2)
        {
            Some(found) if start < duration::MAX_SPELLING => length = start + found.end(),
            _ => return length,
        }
    }
}

/// Only what is known to leave the time before it as it is.
fn may_follow_a_time(rest: &str) -> bool {
    let names_a_zone = pattern!(concat!(
        r"(?i)^[\s,(]*(?:in )?(?:\w+ ){0,2}(?:time(?:zone)?|pacific|eastern|central|mountain)\b(?:[^\w ]|$| (?:time|zone|or|and)\b)",
        r"|^[\s,]*(?:next|this|last)\b",
    ));
    let names_another = pattern!(concat!(
        r"(?i)^[\s,.(]*(?:or|to|and|plus|-|–)\s*(?:(?:at|in|on|after) )?(?:\d|a half|tomorrow|(?-i:[A-Z])\w+day)",
        r"|^[\s.(]*\d+ ?(?:h|hrs?|hours?|m|mins?|minutes?|s|secs?|seconds?)\b",
    ));
    let is_harmless = pattern!(concat!(
        r#"(?i)^ *(?:$|\n|[.!?;:,](?:\D|$)|[·∙•|()\[\]{}"'’”…—]|[-–] "#,
        r"|(?:or|and|before|then|to|if|when|unless|for|because|so|please|with|from now|is required|later|automatically)\b)",
    ));
    is_harmless.is_match(rest) && !names_a_zone.is_match(rest) && !names_another.is_match(rest)
}
