//! Durations as people and tools write them. The whole text is read, or it is refused.

use std::time::Duration;

use crate::{
    error::{Error, Kind, Result},
    syntax::Syntax,
    text,
    text::pattern,
};

/// No spelling of a time is longer; refusing more keeps the parsers quick.
pub const MAX_SPELLING: usize = 256;
/// Far beyond any wait, and far below where sums and products overflow.
const LONGEST_SECONDS: f64 = 1e9;
const HINT: &str = "write it like 90s, 5m or 1h30m";

/// For the value of a flag.
pub fn parse(input: &str) -> Result<Duration> {
    parse_in(input, Syntax::Flags)
}

pub fn parse_in(input: &str, syntax: Syntax) -> Result<Duration> {
    read(input, &syntax.name("until")).map_err(|why| {
        let message = format!(
            "can't read {:?} as a duration: {why}",
            text::head(input, 60)
        );
        Error::new(Kind::BadDuration, message)
    })
}

/// `until` is the option that takes an instant.
fn read(input: &str, until: &str) -> Result<Duration, String> {
    if input.len() > MAX_SPELLING {
        return Err("it is too long".into());
    }
    match seconds(&text::pasted(input), until)? {
        seconds if seconds < LONGEST_SECONDS => Ok(Duration::from_secs_f64(seconds)),
        _ => Err("it is longer than any wait can be".into()),
    }
}

/// One duration spread over several words (`10 minutes`), or several that are summed (`1h 30`), as `sleep` does.
pub fn sum(words: &[String]) -> Result<Duration> {
    let as_one = parse(&words.join(" "));
    if as_one.is_ok() {
        return as_one;
    }
    let summed: Result<Duration> = words.iter().map(|word| parse(word)).sum();
    summed.or(as_one)
}

/// A plain decimal number: what `sleep` takes, without "infinity" and its kin.
pub fn number(text: &str) -> Option<f64> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
        return None;
    }
    text.parse().ok()
}

fn seconds(text: &str, until: &str) -> Result<f64, String> {
    let text = text.trim_start_matches('+');
    if let Some(seconds) = number(text) {
        let stamp = if (1e12..1e13).contains(&seconds) {
            seconds / 1000.0
        } else {
            seconds
        };
        if (1e9..1e10).contains(&stamp) {
            return Err(format!("it looks like a timestamp; use {until} @{stamp}"));
        }
        return Ok(seconds);
    }
    // Most input is one number and one lower-case unit, and needs no patterns.
    if let Some(at) = text.find(|c: char| c.is_ascii_lowercase())
        && let Some(amount) = number(&text[..at])
        && let Ok(unit) = unit(&text[at..], until)
    {
        return Ok(amount * unit);
    }
    let lead_in = pattern!(
        r"(?i)^(?:(?:please )?(?:try again|retry|resets?|wait)[ -]?)?(?:(?:in|after|for)(?:: ?| ))?(?:about )?"
    );
    let text = lead_in.replace(text.trim_end_matches('.'), "");
    let lower = text.to_lowercase();
    if lower.starts_with('-') || lower.ends_with(" ago") {
        return Err("a wait can't be negative".into());
    }
    if matches!(lower.as_str(), "inf" | "infinity" | "forever" | "never") {
        return Err("every wait must end; give a length, such as 48h".into());
    }
    if let Some(seconds) = number(&lower).filter(|seconds| seconds.is_finite()) {
        return Ok(seconds);
    }
    if lower.starts_with('p') {
        return iso_8601(&lower);
    }
    if pattern!(r"\d,\d").is_match(&lower) {
        return Err("the comma could mark thousands or decimals; write it as 1500s or 1.5s".into());
    }
    if lower.contains(':') {
        return with_colons(&lower, until);
    }
    // After hours or before seconds a capital M can only be minutes.
    if pattern!(r"\d ?M\b|\d ?M\d").is_match(&text)
        && !pattern!(r"[hH][ ,]*[\d.]+ ?M|M[ ,]*[\d.]+ ?[sS]").is_match(&text)
    {
        return Err("M could be minutes or months; write m for minutes".into());
    }
    with_units(&lower, until)
}

/// The length of a unit in seconds.
fn unit(name: &str, until: &str) -> Result<f64, String> {
    let known = match name.strip_suffix('s').unwrap_or(name) {
        "mo" | "month" | "y" | "yr" | "year" => {
            return Err(format!(
                "months and years have no fixed length; use days, or {until}"
            ));
        }
        "millisecond" | "msec" => "ms",
        "microsecond" | "μ" => "us",
        "nanosecond" => "ns",
        _ => name,
    };
    let length = name
        .chars()
        .all(char::is_lowercase)
        .then(|| humantime::parse_duration(&format!("1{known}")).ok())
        .flatten();
    length
        .map(|length| length.as_secs_f64())
        .ok_or_else(|| format!("{name:?} is no unit; use ms, s, m, h, d or w"))
}

/// `1h30m`, `2 hours, 5 minutes`, `an hour and 5 min`.
fn with_units(text: &str, until: &str) -> Result<f64, String> {
    let text = pattern!(r"\bhalf an? ").replace_all(text, "0.5 ");
    let text = pattern!(r"\b(?:an?|one) ").replace_all(&text, "1 ");
    let mut rest = &*text;
    let mut total = None;
    while let Some(part) =
        pattern!(r"^(\d+\.?\d*|\.\d+) ?([a-zµμ]+)\.??(?:,? and |, ?| |\. |)").captures(rest)
    {
        total = Some(total.unwrap_or(0.0) + number(&part[1]).ok_or(HINT)? * unit(&part[2], until)?);
        rest = &rest[part[0].len()..];
    }
    match (total, number(rest)) {
        (Some(total), _) if rest.is_empty() => Ok(total),
        (Some(_), Some(_)) => {
            let unit = if text[..text.len() - rest.len()].contains('m') {
                "s"
            } else {
                "m"
            };
            Err(format!("{rest} has no unit; do you mean {text}{unit}?"))
        }
        _ => Err(HINT.into()),
    }
}

/// The sum of a pattern's numeric groups, each times its weight.
fn weighted(groups: &regex_lite::Captures<'_>, weights: &[f64]) -> f64 {
    let amounts = groups
        .iter()
        .skip(1)
        .map(|group| group.and_then(|group| number(&group.as_str().replace(',', "."))));
    amounts
        .zip(weights)
        .map(|(amount, weight)| amount.unwrap_or_default() * weight)
        .sum()
}

/// `01:30:00`, and with days as Python, `ps` and .NET print them.
fn with_colons(text: &str, until: &str) -> Result<f64, String> {
    if let Some(parts) = pattern!(r"^(\d+):([0-5]\d)$").captures(text) {
        let (left, right) = (&parts[1], &parts[2]);
        return Err(format!(
            "write {left}h{right}m or {left}m{right}s, or {until} {text} for a time of day"
        ));
    }
    let parts = pattern!(r"^(?:(\d+)(?: days?,? |[-.]))?(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)$")
        .captures(text);
    parts
        .map(|parts| weighted(&parts, &[86400.0, 3600.0, 60.0, 1.0]))
        .ok_or(format!("write it like 01:30:00, or use {until} for a time"))
}

fn iso_8601(text: &str) -> Result<f64, String> {
    let form = pattern!(
        &"^p(?:Ny)?(?:Nm)?(?:Nw)?(?:Nd)?(?:t(?:Nh)?(?:Nm)?(?:Ns)?)?$"
            .replace('N', r"(\d+(?:[.,]\d+)?)")
    );
    let parts = form
        .captures(text)
        .filter(|_| !text.ends_with(['p', 't']))
        .ok_or("write it like 5m, or PT5M")?;
    if weighted(&parts, &[1.0, 1.0]) > 0.0 {
        let minutes = parts.get(2).map_or("1", |months| months.as_str());
        return Err(format!(
            "months and years have no fixed length; minutes come after T, as in PT{minutes}M"
        ));
    }
    Ok(weighted(
        &parts,
        &[0.0, 0.0, 604800.0, 86400.0, 3600.0, 60.0, 1.0],
    ))
}

fn spell(mut millis: u128, most_units: usize) -> String {
    let units = [
        (86_400_000, "d"),
        (3_600_000, "h"),
        (60_000, "m"),
        (1000, "s"),
        (1, "ms"),
    ];
    let largest = units
        .iter()
        .position(|(length, _)| millis >= *length)
        .unwrap_or(3);
    let mut parts = Vec::new();
    for (length, name) in units.into_iter().skip(largest).take(most_units) {
        if millis >= length || parts.is_empty() {
            parts.push(format!("{}{name}", millis / length));
        }
        millis %= length;
    }
    parts.join("")
}

/// To the millisecond, in a form that `parse` reads: `1h30m`.
pub fn exact(span: Duration) -> String {
    spell(span.as_millis(), 5)
}

/// As people read a time left: `42s`, `4m`, `2h5m`, `3d4h`.
pub fn rough(span: Duration) -> String {
    let step = if span.as_millis() < 59_500 {
        1000
    } else {
        60_000
    };
    spell(((span.as_millis() + step / 2) / step * step).max(1000), 2)
}
