//! Reads a record of any format as one of the present format. It is stored so when it next changes.

use std::path::Path;

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};

use crate::{
    error::{Error, Kind, Result},
    sys::files,
    task::record::{FORMAT, Record},
    time::clock::Time,
};

/// As much of a record as every format has.
#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

pub fn parse<T: DeserializeOwned, E: DeserializeOwned>(
    bytes: &[u8],
    path: &Path,
) -> Result<Record<T, E>> {
    let record = files::parse_json::<Record<T, E>>(bytes);
    let version = match &record {
        Ok(record) => record.version,
        Err(_) => files::parse_json::<Versioned>(bytes).map_or(FORMAT, |file| file.version),
    };
    if version > FORMAT {
        let path = path.display();
        let message = format!(
            "{path} has format {version}, from a newer delay, and was left as it is; upgrade to use it"
        );
        return Err(Error::new(Kind::NewerFormat, message));
    }
    let record = match version {
        FORMAT => record,
        _ => files::parse_json(bytes)
            .and_then(from_format_1)
            .and_then(serde_json::from_value),
    };
    record.map_err(|cause| files::damaged(path, cause))
}

/// These types list only the fields that format 2 changes. The `rest` is carried over as it is.
#[derive(Deserialize)]
struct Record1 {
    state: String,
    ended: Value,
    cut_off: u32,
    wake: Option<Wake1>,
    reply: Value,
    plan: Plan1,
    progress: Map<String, Value>,
    environment: Option<Map<String, Value>>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Deserialize)]
struct Wake1 {
    ending: Value,
    launches: u32,
    spent: u32,
    flight: Option<Flight1>,
    retry_at: Option<Time>,
    #[serde(default)]
    excused: u32,
    #[serde(default)]
    superseded: bool,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Deserialize, Clone, Copy)]
struct Flight1 {
    sent: Time,
    taken: Option<Time>,
}

#[derive(Deserialize)]
struct Plan1 {
    schedule: Map<String, Value>,
    check: Option<Check1>,
}

#[derive(Deserialize)]
struct Check1 {
    command: Vec<String>,
    retry_on: Value,
    fail_on: Value,
    prompt: Value,
    timeout: Value,
}

fn rename(object: &mut Map<String, Value>, from: &str, to: &str) {
    if let Some(value) = object.remove(from) {
        object.insert(to.into(), value);
    }
}

fn from_format_1(mut old: Record1) -> serde_json::Result<Value> {
    let status = status(&old)?;
    if let Some(Value::Object(poll)) = old.plan.schedule.get_mut("poll") {
        rename(poll, "attempts", "max_checks");
    }
    rename(&mut old.progress, "attempts", "checks");
    let mut new = Value::Object(old.rest);
    new["version"] = 2.into();
    new["status"] = status;
    new["plan"] = json!({ "schedule": old.plan.schedule, "check": old.plan.check.map(check) });
    new["progress"] = old.progress.into();
    new["environment"] = match old.environment {
        Some(mut environment) => {
            for (from, to) in [
                ("allowance", "limits"),
                ("reserved", "host_only"),
                ("quoted", "placeholders"),
            ] {
                rename(&mut environment, from, to);
            }
            environment.into()
        }
        None => json!({ "secrets": [], "values": {} }),
    };
    Ok(new)
}

fn check(old: Check1) -> Value {
    let command = old.command.split_first().map(
        |(program, args)| json!({ "program": program, "args": args, "retry_on": old.retry_on, "fail_on": old.fail_on }),
    );
    let condition = match old.prompt {
        Value::Null => json!({ "command": command }),
        prompt => json!({ "prompt": { "prompt": prompt, "evidence": command } }),
    };
    json!({ "condition": condition, "timeout": old.timeout })
}

fn wake(old: &Wake1) -> Value {
    let mut new = Value::Object(old.rest.clone());
    new["result"] = old.ending.clone();
    new["attempts"] = old.launches.into();
    new["uncounted_attempts"] = old.excused.into();
    new["granted_calls"] = old.spent.into();
    new["superseded"] = old.superseded.into();
    new
}

fn status(old: &Record1) -> serde_json::Result<Value> {
    let wake = old.wake.as_ref().map(wake);
    let flight = old.wake.as_ref().and_then(|wake| wake.flight);
    let sent = flight.map(|flight| flight.sent);
    let began = flight.and_then(|flight| flight.taken);
    let ended = |how: Value| json!({ "ended": { "wake": wake, "at": old.ended, "how": how } });
    Ok(match old.state.as_str() {
        "waiting" => json!({ "waiting": { "cut_off": old.cut_off } }),
        "due" if began.is_some() => {
            json!({ "unconfirmed": { "wake": wake, "sent": sent, "began": began } })
        }
        "due" if sent.is_some() => json!({ "sent": { "wake": wake, "sent": sent } }),
        "due" => {
            let retry_at = old.wake.as_ref().and_then(|wake| wake.retry_at);
            let retry = retry_at.map(|until| json!({ "backoff": { "until": until } }));
            json!({ "due": { "wake": wake, "retry": retry } })
        }
        "running" => json!({ "running": { "wake": wake, "sent": sent, "began": began } }),
        "done" => ended(json!({ "done": { "reply": old.reply } })),
        "cancelled" => ended(json!({ "cancelled": { "began": began } })),
        how @ ("expired" | "undelivered" | "interrupted") => ended(how.into()),
        other => {
            return Err(serde::de::Error::custom(format_args!(
                "{other:?} is no state"
            )));
        }
    })
}
