//! The command line: flags in, text and exit codes out. No other layer prints or exits.

mod add;
mod args;
mod cancel;
mod doctor;
mod exit;
mod follow;
mod grant;
mod heartbeat;
mod install;
mod internal;
mod list;
mod out;
mod pause;
mod progress;
mod result;
mod show;
mod slash;
mod wait;
mod wait_flags;
mod watch;

use std::{ffi::OsString, process::ExitCode};

use serde_json::json;

use self::{
    args::{Cli, Command},
    exit::Exit,
};
use crate::{error::Error, store::Store, sys::init};

pub fn main() -> ExitCode {
    let words: Vec<OsString> = std::env::args_os().skip(1).collect();
    // Read before the flags are parsed, since their refusal is JSON too.
    let json = words
        .iter()
        .take_while(|word| *word != "--")
        .any(|word| word == "--json");
    ExitCode::from(start(words).unwrap_or_else(|error| fail(&error, json)))
}

fn start(words: Vec<OsString>) -> Exit {
    init::reset_signals();
    if let Some(code) = init::serve()? {
        return Ok(code);
    }
    args::parse(words)?.map_or(Ok(0), run)
}

fn run(cli: Cli) -> Exit {
    let Some(command) = cli.command else {
        return cli.wait.run();
    };
    if command.is_about_tasks() {
        // An agent's sandbox can't write to the store, and `list` says what is still missing.
        let _ = Store::locate().resupply();
    }
    match command {
        Command::Add(add) => add.run(),
        Command::List(list) => list.run(),
        Command::Show(show) => show.run(),
        Command::Wait(follow) => follow.run(),
        Command::Cancel(task) => cancel::cancel(&task),
        Command::Fire(task) => cancel::fire(&task),
        Command::Grant(grant) => grant.run(),
        Command::Pause(pause) => pause.run(),
        Command::Resume(resume) => resume.run(),
        Command::Watch(watch) => watch.run(),
        Command::Install(install) => install.run(true),
        Command::Uninstall(install) => install.run(false),
        Command::Doctor(doctor) => doctor.run(),
        Command::Completions { shell } => internal::completions(shell),
        Command::Internal(internal) => internal.run(),
    }
}

fn fail(error: &Error, json: bool) -> u8 {
    if let Some(signal) = exit::signal_in(error) {
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    } else {
        out::complain(&error.message);
        if json {
            let _ = out::json(&json!({ "success": false, "outcome": "error", "error": error }));
        }
    }
    exit::for_error(error)
}
