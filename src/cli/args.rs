//! The commands, and what is said when a command line can't be read.

use std::ffi::OsString;

use clap::{
    Args, CommandFactory, Parser, Subcommand,
    error::{ContextKind, ErrorKind},
};

use super::{
    add::Add, doctor::Doctor, follow::Follow, grant::Grant, install::Install, internal::Internal,
    list::List, out, pause, show::Show, wait::Wait, watch::Watch,
};
use crate::{
    error::{Error, Kind, Result, refuse_if},
    hosts::sessions,
    store::Store,
    task::Task,
    time::duration,
};

pub const HELP: &str = include_str!("help.txt");

/// Wait, poll within bounds, and wake a script or a coding agent later
#[derive(Parser)]
#[command(name = "delay", version, args_conflicts_with_subcommands = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub wait: Wait,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Store a wait as a task, print its id, and return at once
    Add(Box<Add>),
    /// List pending tasks, soonest first, then the last day's results
    List(List),
    /// Show one task with its whole trace
    Show(Show),
    /// Follow a task to its outcome, with a foreground wait's output
    Wait(Follow),
    /// Stop a task, its follow-ups and whatever it is running
    Cancel(TaskId),
    /// Make a task due now
    Fire(TaskId),
    /// Let a task's woken turn do more than read
    Grant(Grant),
    /// Hold a running agent without losing its place
    Pause(pause::Pause),
    /// Release a paused agent
    Resume(pause::Resume),
    /// Fire due tasks, until it is stopped
    Watch(Watch),
    /// Set up a host, or a service that covers reboots
    Install(Install),
    /// Undo an installation
    Uninstall(Install),
    /// Check that tasks will fire, and that their limits will hold
    Doctor(Doctor),
    /// Print completions for a shell
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    #[command(flatten)]
    Internal(Internal),
}

impl Command {
    pub fn is_about_tasks(&self) -> bool {
        !matches!(
            self,
            Self::Install(_) | Self::Uninstall(_) | Self::Completions { .. } | Self::Internal(_)
        )
    }
}

#[derive(Args)]
pub struct TaskId {
    /// The task's id, or a unique start of it
    id: Option<String>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl TaskId {
    pub fn find(&self, store: &Store) -> Result<Task> {
        let no_id = "give a task's id; `delay list` shows them. A foreground wait has no id, and can't be cancelled from here: interrupt it where it runs";
        store.find(
            self.id.as_deref().ok_or_else(|| Error::usage(no_id))?,
            &sessions::agents(),
        )
    }
}

/// For a mistyped command, which would otherwise be taken for a bad duration.
pub fn suggestion(word: &str) -> Option<Error> {
    let (lower, command) = (word.to_lowercase(), Cli::command());
    let known = command
        .get_subcommands()
        .filter(|command| !command.is_hide_set())
        .map(|command| (command.get_name(), command.get_name()));
    let synonyms = [
        ("ls", "list"),
        ("status", "list"),
        ("rm", "cancel"),
        ("remove", "cancel"),
        ("delete", "cancel"),
        ("stop", "cancel"),
        ("schedule", "add"),
    ];
    let (distance, meant) = known
        .chain(synonyms)
        .map(|(name, meant)| (strsim::damerau_levenshtein(&lower, name), meant))
        .min()?;
    let hint = match distance {
        0 if word == meant => {
            format!("`{meant}` is a command, and must come first: delay {meant} ...")
        }
        0..=2 => format!("there is no command {word:?}; did you mean `delay {meant}`?"),
        _ => format!("{word:?} is neither a command nor a duration; see `delay --help`"),
    };
    (!word.is_empty()
        && word.chars().all(|c| c.is_alphabetic() || c == '-')
        && !matches!(
            lower.as_str(),
            "inf" | "infinity" | "forever" | "never" | "a" | "an" | "one" | "half" | "in"
        ))
    .then(|| Error::usage(hint))
}

/// `None` when help was all that was asked for.
pub fn parse(mut words: Vec<OsString>) -> Result<Option<Cli>> {
    match words
        .iter()
        .map(|word| word.to_str().unwrap_or_default())
        .take(2)
        .collect::<Vec<_>>()[..]
    {
        [] => {
            return out::bytes(HELP.as_bytes())
                .and(Err(Error::usage("say how long to wait, or give a command")));
        }
        ["-h" | "--help", ..] | ["help"] => return out::bytes(HELP.as_bytes()).map(|()| None),
        ["--help-all", ..] => words = vec!["--help".into()],
        ["--json", command] if Command::has_subcommand(command) => words.swap(0, 1),
        _ => {}
    }
    let is_check_missing = words.iter().position(|word| word == "--") == Some(words.len() - 1);
    refuse_if(
        is_check_missing,
        "no command follows --; give the check, or leave -- out",
    )?;
    let error = match Cli::try_parse_from(
        [OsString::from("delay")]
            .into_iter()
            .chain(words.iter().cloned()),
    ) {
        Ok(cli) => return Ok(Some(cli)),
        Err(error) => error,
    };
    if matches!(
        error.kind(),
        ErrorKind::DisplayHelp | ErrorKind::DisplayVersion
    ) {
        let text = error.render();
        return out::styled(
            if console::colors_enabled() {
                text.ansi().to_string()
            } else {
                text.to_string()
            }
            .trim_end(),
        )
        .map(|()| None);
    }
    let first = words[0].to_string_lossy();
    let is_mistyped = !first.starts_with('-')
        && !Command::has_subcommand(&first)
        && duration::parse(&first).is_err();
    let unknown = error
        .get(ContextKind::InvalidArg)
        .map(ToString::to_string)
        .filter(|_| error.kind() == ErrorKind::UnknownArgument);
    let negative = unknown.filter(|flag| {
        flag.trim_start_matches('-')
            .starts_with(|c: char| c.is_ascii_digit())
    });
    let plain = || {
        let text = error.render().to_string();
        let said = text
            .trim_start_matches("error: ")
            .split("\n\n")
            .filter(|part| !part.starts_with("Usage:") && !part.starts_with("For more"));
        Error::usage(said.map(str::trim_end).collect::<Vec<_>>().join("\n"))
    };
    let special = negative.map(|_| Error::new(Kind::BadDuration, "a wait can't be negative"));
    Err(special
        .or_else(|| suggestion(&first).filter(|_| is_mistyped))
        .unwrap_or_else(plain))
}
