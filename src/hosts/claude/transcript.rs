//! Reads a session's transcript: where the session lives, and how a woken turn ended when no hook said so.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::PathBuf,
};

use serde_json::Value;

use crate::{
    files,
    hosts::model_failure,
    task::{Session, event, lifecycle::Landing},
};

pub fn path(session: &Session) -> Option<PathBuf> {
    files::paths(&session.home.join("projects"))
        .map(|project| project.join(format!("{}.jsonl", session.id)))
        .find(|path| path.is_file())
}

fn lines(session: &Session) -> impl Iterator<Item = String> {
    let file = path(session).and_then(|path| File::open(path).ok());
    file.into_iter()
        .flat_map(|file| BufReader::new(file).split(b'\n').map_while(Result::ok))
        .map(|line| String::from_utf8_lossy(&line).into_owned())
}

fn parsed(line: String) -> Option<Value> {
    serde_json::from_str(&line).ok()
}

/// The directory in which the session was started.
pub fn dir(session: &Session) -> Option<PathBuf> {
    lines(session).filter_map(parsed).find_map(|entry| Some(entry["cwd"].as_str()?.into()))
}

fn text_of(entry: &Value) -> String {
    let content = &entry["message"]["content"];
    let blocks = content.as_array().into_iter().flatten().filter_map(|block| block["text"].as_str());
    content.as_str().into_iter().chain(blocks).collect()
}

/// `None` if the transcript shows no end to that launch's turn.
pub fn landing(session: &Session, launch: &str) -> Option<Landing> {
    let opening = format!("{}{launch}]", event::OPENING);
    let entries = lines(session)
        .skip_while(|line| !line.contains(&opening))
        .filter_map(parsed)
        .filter(|entry| entry["isSidechain"] != true);
    let mut turn = entries.skip_while(|entry| entry["type"] != "user" || !text_of(entry).contains(&opening));
    let prompt = turn.next()?["promptId"].clone();
    let is_said = |entry: &Value| entry["type"] == "user" || entry["type"] == "assistant";
    let last =
        turn.filter(is_said).take_while(|entry| entry["type"] != "user" || entry["promptId"] == prompt).last()?;
    if last["isApiErrorMessage"] == true {
        Some(model_failure(last["apiErrorStatus"].as_u64(), &text_of(&last)))
    } else {
        // On resuming a turn that was cut off, the client makes up a closing message of its own.
        let is_final = last["message"]["stop_reason"] == "end_turn" && last["message"]["model"] != "<synthetic>";
        is_final.then(|| Landing::Completed(text_of(&last)))
    }
}
