//! `/delay ...`, as the user types it inside a host: the arguments of `add`, or of a command on tasks.

use super::{
    args,
    args::{Cli, Command},
    exit::Exit,
    out,
};
use crate::{error::Error, task::Session};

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

pub fn run(session: &Session, line: &str) -> Exit {
    let mut words = split(line).ok_or_else(|| {
        Error::usage("a quote is not closed; put text with an apostrophe in double quotes")
    })?;
    match words.first().map(|word| word.to_lowercase()) {
        None => return out::line(USAGE).map(|()| 0),
        Some(first) if first == "help" => return out::line(USAGE).map(|()| 0),
        Some(first) if COMMANDS.contains(&first.as_str()) => words[0] = first,
        Some(_) => words.insert(0, "add".into()),
    }
    let Some(mut cli): Option<Cli> = args::parse(words.into_iter().map(Into::into).collect())?
    else {
        return Ok(0);
    };
    if let Some(Command::Add(add)) = &mut cli.command {
        add.default_to(session);
    }
    super::run(cli)
}
