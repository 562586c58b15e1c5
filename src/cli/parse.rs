//! Reads a command line, and says what is wrong with one that can't be read.

use std::ffi::OsString;

use clap::{
    CommandFactory, Parser,
    error::{ContextKind, ErrorKind},
};

use super::{
    commands::{
        Cli, Command, {self},
    },
    out,
};
use crate::{
    error::{Error, Kind, Result, refuse_if},
    text,
    time::duration,
};

const SYNONYMS: [(&str, &str); 7] = [
    ("ls", "list"),
    ("status", "list"),
    ("rm", "cancel"),
    ("remove", "cancel"),
    ("delete", "cancel"),
    ("stop", "cancel"),
    ("schedule", "add"),
];
/// What begins with one of these was meant as a duration.
const DURATION_WORDS: [&str; 9] = [
    "inf", "infinity", "forever", "never", "a", "an", "one", "half", "in",
];

/// `None` when help was all that was asked for.
pub fn parse(mut words: Vec<OsString>) -> Result<Option<Cli>> {
    let start: Vec<_> = words.iter().take(2).map(|word| word.to_str()).collect();
    match start[..] {
        [] => {
            out::bytes(commands::help().as_bytes())?;
            return Err(Error::usage("say how long to wait, or give a command"));
        }
        [Some("-h" | "--help"), ..] | [Some("help")] => {
            out::bytes(commands::help().as_bytes())?;
            return Ok(None);
        }
        [Some("--help-all"), ..] => words = vec!["--help".into()],
        [Some("--json"), Some(command)]
            if <Command as clap::Subcommand>::has_subcommand(command) =>
        {
            words.swap(0, 1)
        }
        _ => {}
    }
    let is_check_missing = words.iter().position(|word| word == "--") == Some(words.len() - 1);
    refuse_if(
        is_check_missing,
        "no command follows --; give the check, or leave -- out",
    )?;
    match Cli::try_parse_from([OsString::from("delay")].iter().chain(&words)) {
        Ok(cli) => match mistyped_command(&cli) {
            Some(error) => Err(error),
            None => Ok(Some(cli)),
        },
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::DisplayHelp | ErrorKind::DisplayVersion
            ) =>
        {
            let help = error.render();
            let help = if console::colors_enabled() {
                help.ansi().to_string()
            } else {
                help.to_string()
            };
            out::styled(help.trim_end())?;
            Ok(None)
        }
        Err(error) => Err(refusal(&error, &words[0].to_string_lossy())),
    }
}

/// Any word passes for a duration as far as clap can tell.
fn mistyped_command(cli: &Cli) -> Option<Error> {
    let durations = match &cli.command {
        None => &cli.wait.flags.durations,
        Some(Command::Add(add)) => &add.flags.durations,
        Some(_) => return None,
    };
    let first = durations.first().filter(|word| could_be_a_command(word))?;
    duration::sum(durations).is_err().then(|| suggestion(first))
}

fn could_be_a_command(word: &str) -> bool {
    let is_a_word = !word.is_empty() && word.chars().all(|c| c.is_alphabetic() || c == '-');
    is_a_word && !word.starts_with('-') && !DURATION_WORDS.contains(&word.to_lowercase().as_str())
}

fn suggestion(word: &str) -> Error {
    let cli = Cli::command();
    let public = cli
        .get_subcommands()
        .filter(|command| !command.is_hide_set());
    let names = public
        .map(|command| (command.get_name(), command.get_name()))
        .chain(SYNONYMS);
    let lower = word.to_lowercase();
    let nearest = names
        .map(|(name, meant)| (strsim::damerau_levenshtein(&lower, name), meant))
        .min();
    Error::usage(match nearest {
        Some((0, meant)) if word == meant => {
            format!("`{meant}` is a command, and must come first: delay {meant} ...")
        }
        Some((0..=2, meant)) => {
            format!("there is no command {word:?}; did you mean `delay {meant}`?")
        }
        _ => format!("{word:?} is neither a command nor a duration; see `delay --help`"),
    })
}

fn refusal(error: &clap::Error, first: &str) -> Error {
    if error.kind() == ErrorKind::UnknownArgument
        && let Some(flag) = error.get(ContextKind::InvalidArg)
        && flag
            .to_string()
            .trim_start_matches('-')
            .starts_with(|c: char| c.is_ascii_digit())
    {
        return Error::new(Kind::BadDuration, "a wait can't be negative");
    }
    let is_known =
        <Command as clap::Subcommand>::has_subcommand(first) || duration::parse(first).is_ok();
    if could_be_a_command(first) && !is_known {
        return suggestion(first);
    }
    let text = error.render().to_string();
    let paragraphs = text.trim_start_matches("error: ").split("\n\n");
    let said =
        paragraphs.filter(|part| !part.starts_with("Usage:") && !part.starts_with("For more"));
    Error::usage(text::joined(said.map(str::trim_end), "\n"))
}
