//! `delay open ID`.

use std::{ffi::OsStr, os::unix::process::CommandExt, process::Command};

use serde::Serialize;

use super::{exit::Exit, task_flags::TaskFlags};
use crate::{
    error::{Error, IoContext},
    hosts::{host::Opening, moves, table},
    store::Store,
    task::{SessionId, TaskId},
    text,
};

#[derive(Serialize)]
struct Located<'a> {
    id: TaskId,
    host: &'a str,
    session: &'a SessionId,
    message: &'a str,
}

pub fn run(store: &Store, flags: &TaskFlags) -> Exit {
    let task = flags.find(store)?;
    let Some(session) = task.target.session() else {
        return Err(Error::usage(format!(
            "task {0} wakes no session; `delay show {0}` has its result",
            task.id
        )));
    };
    let session = moves::destination(session).unwrap_or_else(|| session.clone());
    let message = match table::named(&session.host)?
        .sessions
        .open(store, &task, &session)?
    {
        Opening::Elsewhere(message) => message,
        Opening::Here(mut command)
            if !flags.format.json && console::user_attended() && !table::is_in_an_agent() =>
        {
            return Err(command.exec()).at("run", command.get_program().as_ref());
        }
        Opening::Here(command) => format!(
            "it is closed; in a terminal, this resumes it: {}",
            as_typed(&command)
        ),
    };
    let located = Located {
        id: task.id,
        host: &session.host,
        session: &session.id,
        message: &message,
    };
    flags
        .format
        .report(&located, &format!("{session}: {message}"))
}

fn as_typed(command: &Command) -> String {
    let words = [command.get_program()]
        .into_iter()
        .chain(command.get_args());
    let line = text::shell_line(words.map(OsStr::to_string_lossy));
    match command.get_current_dir() {
        Some(dir) => format!("cd {} && {line}", text::shell_line([dir.to_string_lossy()])),
        None => line,
    }
}
