//! `/delay ...`, as the user types it inside a host: the arguments of `add`, or of a command on tasks.

use std::ffi::OsString;

use super::{
    commands::{Cli, Command},
    out, parse,
};
use crate::{
    error::{Error, Result},
    task::Session,
};

const COMMANDS: &[&str] = &["add", "list", "show", "cancel", "fire", "grant"];
const USAGE: &str = "\
/delay 20m --recheck \"did the deploy settle?\"      wake this session later
/delay --every 1m --for 1h -- gh pr checks         wake it when a command passes
/delay list | show ID | cancel ID | fire ID
/delay grant ID --allow TOOL --max-calls N --valid DUR";

/// As a shell would, but with the quotes that editors curl, and with no comments.
fn split(line: &str) -> Option<Vec<String>> {
    let plain = if line.contains('"') {
        line.into()
    } else {
        line.replace(['“', '”'], "\"")
    };
    Some(
        shlex::split(&plain.replace('#', "\0"))?
            .into_iter()
            .map(|word| word.replace('\0', "#"))
            .collect(),
    )
}

/// `None` when help was all that was asked for.
pub fn parse(session: &Session, line: &str) -> Result<Option<Cli>> {
    let mut words = split(line).ok_or_else(|| {
        Error::usage("a quote is not closed; put text with an apostrophe in double quotes")
    })?;
    match words.first().map(|word| word.to_lowercase()).as_deref() {
        None | Some("help") => {
            out::line(USAGE)?;
            return Ok(None);
        }
        Some(command) if COMMANDS.contains(&command) => words[0] = command.into(),
        Some(_) => words.insert(0, "add".into()),
    }
    let mut cli = parse::parse(words.into_iter().map(OsString::from).collect())?;
    if let Some(Cli {
        command: Some(Command::Add(add)),
        ..
    }) = &mut cli
    {
        add.default_to(session);
    }
    Ok(cli)
}
