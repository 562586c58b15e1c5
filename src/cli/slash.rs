//! `/delay ...`, as the user types it inside a host: the arguments of `add`, or of a command on tasks.

use std::ffi::OsString;

use super::{
    commands::{Cli, Command},
    out, parse,
};
use crate::{
    error::{Error, Result},
    task::Session,
    text,
    text::pattern,
};

const COMMANDS: &[&str] = &["add", "list", "show", "cancel", "fire", "grant", "continue"];
const USAGE: &str = "\
/delay 20m --recheck \"did the deploy settle?\"      wake this session later
/delay --every 1m --for 1h -- gh pr checks         wake it when a command passes
/delay list | show ID | cancel ID | fire ID
/delay grant ID --allow 'bash(git push *)'          let its wake do more than read
/delay continue                                    go on after the usage limit resets";

/// `None` when help was all that was asked for.
pub fn parse(session: &Session, line: &str) -> Result<Option<Cli>> {
    // No shell is here to make a rule need quotes.
    let line = pattern!(r#"(--allow[ =])(\w+\([^()'"]*\))"#).replace_all(line, "$1'$2'");
    let mut words = text::typed_words(&line).ok_or_else(|| {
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
    match cli.as_mut().and_then(|cli| cli.command.as_mut()) {
        Some(Command::Add(add)) => add.default_to(session),
        Some(Command::Continue(flags)) => flags.default_to(session),
        Some(Command::List(list)) => list.typed_in = Some(session.clone()),
        Some(Command::Cancel(cancel)) => cancel.typed_in = Some(session.clone()),
        Some(Command::Show(show)) => show.is_in_chat = true,
        _ => {}
    }
    Ok(cli)
}
