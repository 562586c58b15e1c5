//! Reads what only a session's transcript can tell once its process is gone: where it went on, and how a
//! woken turn ended.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
    time::Duration,
};

use serde::Deserialize;
use serde_json::Value;

use super::facts::FACTS;
use crate::{
    hosts::{failure, protocol::messages::AttemptEnd},
    store::stalls::Stall,
    sys::files,
    task::{AttemptId, Session, SessionId, attempt::AttemptResult, environment::OsText},
    time::{
        clock,
        clock::{DAY, Time},
    },
};

/// How much of the end is looked at for a move, after which only bookkeeping is written.
const TAIL_BYTES: u64 = 64 * 1024;
const AT_LIMIT: &str = "usage_limit_reached";
const LONGEST_LIMIT: Duration = DAY.saturating_mul(8);

pub fn path(session: &Session) -> Option<PathBuf> {
    files::paths(&session.home.join("projects"))
        .map(|project| project.join(format!("{}.jsonl", session.id)))
        .find(|path| path.is_file())
}

pub fn ids(home: &Path) -> Vec<SessionId> {
    let paths = files::paths(&home.join("projects")).flat_map(|project| files::paths(&project));
    paths
        .filter_map(|path| {
            SessionId::parse(path.file_name()?.to_str()?.strip_suffix(".jsonl")?).ok()
        })
        .collect()
}

pub fn lines(session: &Session) -> impl Iterator<Item = String> {
    let file = path(session).and_then(|path| File::open(path).ok());
    file.into_iter()
        .flat_map(|file| BufReader::new(file).split(b'\n').map_while(Result::ok))
        .map(|line| String::from_utf8_lossy(&line).into_owned())
}

pub fn parsed(line: impl AsRef<str>) -> Option<Value> {
    serde_json::from_str(line.as_ref()).ok()
}

fn is_said(entry: &Value) -> bool {
    (entry["type"] == "user" || entry["type"] == "assistant") && entry["isSidechain"] != true
}

fn tail(path: &Path) -> Option<String> {
    let mut file = File::open(path).ok()?;
    let start = file.metadata().ok()?.len().saturating_sub(TAIL_BYTES);
    let mut tail = Vec::new();
    file.seek(SeekFrom::Start(start))
        .and_then(|_| file.read_to_end(&mut tail))
        .ok()?;
    Some(String::from_utf8_lossy(&tail).into_owned())
}

/// Whether a model has said anything in the session since that time.
pub fn has_reply(session: &Session, since: Time) -> bool {
    let Some(tail) = path(session)
        .filter(|path| clock::has_changed(path, since))
        .and_then(|path| tail(&path))
    else {
        return false;
    };
    let is_reply =
        |entry: &Value| entry["type"] == "assistant" && entry["message"]["model"] != "<synthetic>";
    let last = tail.lines().rev().filter_map(parsed).find(is_reply);
    last.and_then(|entry| Time::from_rfc3339(entry["timestamp"].as_str()?))
        .is_some_and(|at| at > since)
}

/// When the usage limit that Claude Code describes in `limit` resets.
pub fn reset_of(limit: &Value) -> Option<Time> {
    Time::from_unix_seconds(limit["resetsAt"].as_i64()?)
}

/// The sessions whose last answer was that a usage limit had been reached.
pub fn stalls(home: &Path) -> Vec<Stall> {
    let paths = files::paths(&home.join("projects")).flat_map(|project| files::paths(&project));
    paths
        .filter(|path| !files::is_older(path, LONGEST_LIMIT))
        .filter_map(|path| stall_in(&path))
        .collect()
}

fn stall_in(path: &Path) -> Option<Stall> {
    let id = SessionId::parse(path.file_name()?.to_str()?.strip_suffix(".jsonl")?).ok()?;
    let tail = tail(path).filter(|tail| tail.contains(AT_LIMIT))?;
    let is_answer = |entry: &Value| {
        entry["type"] == "assistant"
            && is_said(entry)
            && (entry["message"]["model"] != "<synthetic>" || entry["isApiErrorMessage"] == true)
    };
    let last = tail
        .lines()
        .rev()
        .filter_map(parsed)
        .find(is_answer)
        .filter(|last| last["apiError"] == AT_LIMIT)?;
    Some(Stall {
        session: FACTS.session(id),
        dir: OsText::new(last["cwd"].as_str()?),
        at: Time::from_rfc3339(last["timestamp"].as_str()?)?,
        reset: reset_of(&last["quotaLimits"]),
    })
}

/// Where the session's last request went, and with what kind of login. Null if it has made none.
pub fn route(session: &Session) -> Value {
    let entries = lines(session)
        .filter(|line| line.contains("api-request-route"))
        .filter_map(parsed);
    entries
        .filter(|entry| entry["type"] == "api-request-route")
        .last()
        .unwrap_or_default()
}

/// The session that the conversation was moved to, and when, unless somebody has spoken in this one since.
pub fn successor(session: &Session) -> Option<(Session, Time)> {
    let tail = tail(&path(session)?)?;
    let last = tail
        .lines()
        .rev()
        .filter_map(parsed)
        .find(|entry| entry["type"] == "continued-in" || is_said(entry))?;
    let id = SessionId::parse(last["continuedInSessionId"].as_str()?).ok()?;
    let successor = Session {
        id,
        ..session.clone()
    };
    Some((successor, Time::from_rfc3339(last["timestamp"].as_str()?)?))
}

fn text_of(entry: &Value) -> String {
    let content = &entry["message"]["content"];
    let blocks = content
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|block| block["text"].as_str());
    content.as_str().into_iter().chain(blocks).collect()
}

/// The end that the mod noted for `attempt`, if `entry` is that note.
fn noted_end(entry: &Value, attempt: &str) -> Option<AttemptResult> {
    let limit = &entry["pluginRow"]["data"];
    if limit["attempt"] != attempt {
        return None;
    }
    Some(AttemptEnd::deserialize(&limit["end"]).ok()?.into())
}

/// How the attempt's turn ended, from its last words.
fn spoken_end(turn: &[Value]) -> Option<AttemptResult> {
    let prompt = &turn.iter().find(|entry| entry["type"] == "user")?["promptId"];
    let is_same_turn = |entry: &&Value| entry["type"] != "user" || entry["promptId"] == *prompt;
    let last = turn
        .iter()
        .filter(|entry| is_said(entry))
        .take_while(is_same_turn)
        .last()?;
    if last["isApiErrorMessage"] == true {
        return Some(failure::of_model_request(
            last["apiErrorStatus"].as_u64(),
            &text_of(last),
            reset_of(&last["quotaLimits"]),
        ));
    }
    // On resuming a turn that was cut off, the client makes up a closing message of its own.
    let is_final =
        last["message"]["stop_reason"] == "end_turn" && last["message"]["model"] != "<synthetic>";
    is_final.then(|| AttemptResult::Completed(text_of(last)))
}

/// The end of an attempt whose process is gone.
pub fn result_of(session: &Session, attempt: AttemptId) -> AttemptResult {
    let attempt = &attempt.to_string();
    let turn: Vec<_> = lines(session)
        .skip_while(|line| !line.contains(attempt))
        .filter_map(parsed)
        .collect();
    let noted = turn.iter().find_map(|entry| noted_end(entry, attempt));
    noted
        .or_else(|| spoken_end(&turn))
        .unwrap_or_else(|| AttemptResult::Lost("Claude Code ended before the turn did".into()))
}
