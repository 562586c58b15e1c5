//! Reads a judge's answer. Wrapping is forgiven; success is never guessed.

use std::fmt;

use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use super::schedule::Answer;
use crate::text::pattern;

#[derive(Debug, PartialEq)]
pub struct Verdict {
    /// Passed, not yet or cancelled.
    pub answer: Answer,
    pub message: String,
}

/// An object's members with lower-case names, repeats included: a map would let the last one win.
struct Members(Vec<(String, Value)>);

impl<'de> Deserialize<'de> for Members {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> de::Visitor<'de> for Members {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: de::MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = map.next_entry::<String, Value>()? {
            self.0.push((name.to_lowercase(), value));
        }
        Ok(self)
    }
}

impl Members {
    fn flag(&self, names: &[&str]) -> Result<Option<bool>, &'static str> {
        let mut found = None;
        for (_, value) in self
            .0
            .iter()
            .filter(|(name, value)| names.contains(&name.as_str()) && !value.is_null())
        {
            let flag = value
                .as_bool()
                .or_else(|| value.as_str()?.trim().to_lowercase().parse().ok());
            let flag = flag.ok_or("Success and Cancelled must be true or false")?;
            if found.replace(flag).is_some_and(|earlier| earlier != flag) {
                return Err("the verdict contradicts itself");
            }
        }
        Ok(found)
    }

    fn verdict(&self) -> Result<Option<Verdict>, &'static str> {
        let answer = match (
            self.flag(&["success"])?,
            self.flag(&["cancelled", "canceled"])?,
        ) {
            (_, Some(true)) => Answer::Cancelled,
            (Some(true), _) => Answer::Passed,
            (Some(false), _) => Answer::NotYet,
            (None, _) => return Ok(None),
        };
        let message = self
            .0
            .iter()
            .find(|(name, value)| name == "message" && !value.is_null());
        let message = message.map(|(_, value)| {
            value
                .as_str()
                .map_or_else(|| value.to_string(), str::to_owned)
        });
        Ok(Some(Verdict {
            answer,
            message: message.unwrap_or_default(),
        }))
    }
}

/// The verdict in `answer`, or why there is none.
pub fn read(answer: &str) -> Result<Verdict, &'static str> {
    let mut found: Option<Verdict> = None;
    // All that is not a verdict: prose, other objects, and braces that open no object.
    let mut prose = String::new();
    let mut rest = answer;
    while let Some(at) = rest.find('{') {
        prose.push_str(&rest[..at]);
        rest = &rest[at..];
        let mut objects = serde_json::Deserializer::from_str(rest).into_iter::<Members>();
        let (verdict, length) = match objects.next() {
            Some(Ok(members)) => (members.verdict()?, objects.byte_offset()),
            // A whole verdict inside or beside a broken object may be one that the judge only quoted.
            _ if rest[1..]
                .trim_start()
                .chars()
                .next()
                .is_none_or(|c| c == '"') =>
            {
                return Err("the JSON is broken or cut off");
            }
            _ => (None, 1),
        };
        match verdict {
            Some(verdict)
                if found
                    .as_ref()
                    .is_some_and(|earlier| earlier.answer != verdict.answer) =>
            {
                return Err("two verdicts disagree");
            }
            Some(verdict) => found = Some(verdict),
            None => prose.push_str(&rest[..length]),
        }
        rest = &rest[length..];
    }
    prose.push_str(rest);
    let found = found.ok_or("it holds no JSON object with Success")?;
    if pattern!(r#"(?i)(?:["'{]\s*)(?:success|cancell?ed)\\?["']?\s*:"#).is_match(&prose) {
        return Err("a second, malformed verdict stands beside it");
    }
    Ok(found)
}
