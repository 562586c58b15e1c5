//! Asks a judge, and reads its answer. Wrapping is forgiven; success is never guessed.

use std::{ffi::OsStr, fmt, path::Path, process::Command, time::Duration};

use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use super::schedule::Answer;
use crate::{
    error::{Error, IoContext, Kind, Result},
    sys::{
        child,
        child::{Capture, ChildEnd, Job, KEPT_ANSWER, NOT_EXECUTABLE, NOT_FOUND, Supervisor},
    },
    text,
    text::pattern,
    time::duration,
};

#[derive(Debug, PartialEq)]
pub struct Verdict {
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
            if found == Some(!flag) {
                return Err("the verdict contradicts itself");
            }
            found = Some(flag);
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
        let message = match message {
            Some((_, Value::String(text))) => text.clone(),
            Some((_, other)) => other.to_string(),
            None => String::new(),
        };
        Ok(Some(Verdict { answer, message }))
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

/// Refuses a judge whose first word plainly names a program that isn't there.
pub fn preflight(judge: &str, path: &OsStr, dir: &Path) -> Result<()> {
    let is_plain = |word: &&str| {
        word.chars()
            .all(|c| c.is_alphanumeric() || "./_-".contains(c))
    };
    let Some(program) = judge.split_whitespace().next().filter(is_plain) else {
        return Ok(());
    };
    let mut lookup = Command::new("/bin/sh");
    lookup
        .args(["-c", r#"command -v "$0""#, program])
        .env("PATH", path)
        .current_dir(dir);
    if lookup
        .output()
        .doing("look for the judge")?
        .status
        .success()
    {
        return Ok(());
    }
    Err(Error::new(
        Kind::CheckNotFound,
        format!("can't run the judge: {program} was not found"),
    ))
}

/// Runs the shell command `judge`. If that gives no verdict, the answer says so.
pub fn ask(
    judge: &str,
    question: String,
    limit: Duration,
    supervisor: &mut dyn Supervisor,
) -> Result<Verdict> {
    let mut command = supervisor.command("/bin/sh")?;
    command.args(["-c", judge]);
    let ran = child::run(
        Job {
            command,
            input: Some(question),
            capture: Capture::Whole,
            limit,
        },
        supervisor,
    )?;
    let stdout = supervisor.masked(ran.stdout.clone());
    let cause = last_words(&format!("{}\n{}", text::tail(&stdout, 400), ran.stderr));
    let why = match ran.end {
        ChildEnd::Exited(0) => match read(&ran.stdout) {
            Ok(verdict) if verdict.message.is_empty() => {
                return Ok(Verdict {
                    message: "the judge gave no reason".into(),
                    ..verdict
                });
            }
            Ok(verdict) => {
                return Ok(Verdict {
                    message: supervisor.masked(verdict.message),
                    ..verdict
                });
            }
            Err(why) => format!(
                "the judge's answer is unreadable ({why}): {}",
                last_words(&stdout)
            ),
        },
        ChildEnd::Exited(code @ (NOT_EXECUTABLE | NOT_FOUND)) | ChildEnd::NotStarted(code) => {
            let message = format!("the judge can't be run: {cause}");
            return Ok(Verdict {
                answer: Answer::Unrunnable(code as u8),
                message,
            });
        }
        ChildEnd::Exited(code) => format!("the judge exited {code}: {cause}"),
        ChildEnd::TimedOut => format!(
            "the judge timed out, and {}",
            ran.stop_in_words(&duration::rough(limit))
        ),
        ChildEnd::Flooded => format!(
            "the judge was stopped: its output is longer than {} KiB",
            KEPT_ANSWER / 1024
        ),
    };
    Ok(Verdict {
        answer: Answer::Unreadable,
        message: why,
    })
}

fn last_words(output: &str) -> String {
    let end = text::tail(child::evidence(output).trim(), 400);
    text::one_line(&end).into_owned()
}
