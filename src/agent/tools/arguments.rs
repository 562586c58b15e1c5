//! What the tools take. The comment on a field is what the model reads, with every request.

use std::{borrow::Cow, fmt, path::PathBuf};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{
    Deserialize, Deserializer,
    de::{
        DeserializeOwned, Visitor, {self},
    },
};
use serde_json::Value;

use crate::{
    error::{Error, Result, refuse_if},
    text,
};

const MAX_INPUT_BYTES: usize = 256 * 1024;

#[derive(Deserialize, JsonSchema)]
pub struct ScheduleArguments {
    /// 90s, 10m, 1h30m
    pub after: Option<Loose<String>>,
    /// 15:00, tomorrow 9am, or a limit notice
    pub until: Option<Loose<String>>,
    pub observed: Loose<String>,
    pub reason: Loose<String>,
    /// What to look at when woken
    pub recheck: Loose<String>,
    /// Your plan
    pub action: Option<Loose<String>>,
    /// All you will need, asked of the user now: bash(git push *), edit(src/**). No &&, |, > or $
    #[schemars(with = "Option<Vec<String>>")]
    pub allow: Option<Several>,
    /// In all; default 25
    pub max_calls: Option<Loose<u32>>,
}

/// What `delay_poll` takes beyond `delay_schedule`.
#[derive(Default, Deserialize, JsonSchema)]
pub struct PollArguments {
    /// Argv; for pipes, sh -c
    #[serde(default, deserialize_with = "words")]
    #[schemars(with = "Option<Vec<String>>")]
    pub command: Vec<String>,
    #[schemars(with = "Option<String>")]
    pub file: Option<Several>,
    #[schemars(with = "Option<String>")]
    pub pid: Option<Several>,
    #[schemars(with = "Option<String>")]
    pub tcp: Option<Several>,
    #[schemars(with = "Option<String>")]
    pub http: Option<Several>,
    /// Regex to find in file, body or output
    #[serde(rename = "match")]
    pub pattern: Option<String>,
    /// Watch while it passes
    pub stop_on_failure: Option<bool>,
    pub every: Option<Loose<String>>,
    /// Longest wait, as 2d
    #[serde(rename = "for")]
    pub within: Option<Loose<String>>,
    pub attempts: Option<Loose<u32>>,
    /// Exit codes for not yet; others wake you
    #[schemars(with = "Option<Vec<i32>>")]
    pub retry_on: Option<Several>,
    /// Kill a run after; default 10m
    pub timeout: Option<Loose<String>>,
}

impl PollArguments {
    pub fn has_condition(&self) -> bool {
        !self.command.is_empty()
            || [&self.file, &self.pid, &self.tcp, &self.http]
                .into_iter()
                .any(Option::is_some)
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct WaitArguments {
    /// 90s, or --now --every 2s --for 3m -- COMMAND
    pub arguments: Option<Loose<String>>,
    pub id: Option<Loose<String>>,
}

/// Models send one value where a list is asked for, and the other way round.
#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "must be a string or a number, or an array of them"
)]
pub enum Several {
    Many(Vec<Loose<String>>),
    One(Loose<String>),
}

impl Several {
    pub fn list(given: Option<Self>) -> Vec<String> {
        match given {
            Some(Self::Many(values)) => values.into_iter().map(|value| value.0).collect(),
            Some(Self::One(value)) => vec![value.0],
            None => Vec::new(),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct CancelArguments {
    pub id: Loose<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct SearchArguments {
    /// A regular expression; (?i) ignores case. Without it, files are listed
    pub pattern: Option<String>,
    /// A file or folder; by default, the current one
    pub path: Option<PathBuf>,
    /// Only such files, as in *.rs
    pub glob: Option<String>,
}

fn words<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    Vec::deserialize(deserializer).map_err(|_| {
        de::Error::custom(r#"must be an array of strings, such as ["sh", "-c", "make test"]"#)
    })
}

/// Models send a number where text is asked for, and the other way round.
pub struct Loose<T>(pub T);

impl<T: JsonSchema> JsonSchema for Loose<T> {
    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        T::json_schema(generator)
    }
}

struct TextOrNumber;

impl Visitor<'_> for TextOrNumber {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string or a number")
    }

    fn visit_str<E>(self, text: &str) -> Result<String, E> {
        Ok(text.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<String, E> {
        Ok(number.to_string())
    }

    fn visit_i64<E>(self, number: i64) -> Result<String, E> {
        Ok(number.to_string())
    }

    fn visit_f64<E>(self, number: f64) -> Result<String, E> {
        Ok(number.to_string())
    }
}

impl<'de> Deserialize<'de> for Loose<String> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TextOrNumber).map(Self)
    }
}

impl<'de> Deserialize<'de> for Loose<u32> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = deserializer.deserialize_any(TextOrNumber)?;
        text.trim()
            .parse()
            .map(Self)
            .map_err(|_| de::Error::custom("must be a whole number"))
    }
}

/// A call's arguments. No host can be relied on to hold them to their schema.
pub struct Input(serde_json::Map<String, Value>);

/// Models fill unused fields with these.
fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.trim().is_empty(),
        Value::Array(items) => items.is_empty(),
        _ => false,
    }
}

impl Input {
    /// `known` are the names that `tool` takes.
    pub fn new(input: &Value, tool: &str, known: &[&str]) -> Result<Self> {
        refuse_if(
            text::json(input).len() > MAX_INPUT_BYTES,
            format_args!(
                "the arguments are longer than {} KiB",
                MAX_INPUT_BYTES / 1024
            ),
        )?;
        let mut given = match input {
            Value::Object(given) => given.clone(),
            Value::Null => serde_json::Map::new(),
            _ => return Err(Error::usage("the arguments must be an object")),
        };
        if let Some(name) = given.keys().find(|name| !known.contains(&name.as_str())) {
            let name = text::head(name, 40);
            return Err(Error::usage(format!(
                "{tool} takes no {name:?}; it takes: {}",
                known.join(", ")
            )));
        }
        given.retain(|_, value| !is_blank(value));
        Ok(Self(given))
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        serde_path_to_error::deserialize(&self.0)
            .map_err(|cause| Error::usage(text::head(&cause.to_string(), 300)))
    }
}
