//! Completions and man pages, from the definitions of the flags.

use std::{fs, path::Path};

use clap::CommandFactory;

use super::{
    commands::{
        Cli, {self},
    },
    exit::{Exit, SUCCESS},
    out,
};
use crate::{
    error::{IoContext, Result},
    text,
};

/// The flags as users see them: built in full, and without the hidden commands, which the generators would list.
fn public_command() -> clap::Command {
    let mut whole = Cli::command().disable_help_subcommand(true);
    whole.build();
    let flags = whole
        .get_arguments()
        .filter(|flag| !["help", "version"].contains(&flag.get_id().as_str()));
    let commands = whole
        .get_subcommands()
        .filter(|command| !command.is_hide_set());
    clap::Command::new("delay")
        .version(env!("CARGO_PKG_VERSION"))
        .about(
            whole
                .get_about()
                .cloned()
                .expect("the command has a description"),
        )
        .args(flags)
        .subcommands(commands.cloned())
        .disable_help_subcommand(true)
}

pub fn man_pages(folder: &Path) -> Result<()> {
    // A man page reflows its lines, so each example becomes a paragraph.
    let help = commands::help();
    let examples = help
        .lines()
        .take_while(|line| !line.is_empty())
        .filter_map(|line| line.trim().split("  ").next());
    let command = public_command().after_long_help(text::joined(examples, "\n\n"));
    fs::create_dir_all(folder).at("write to", folder)?;
    clap_mangen::generate_to(command, folder).at("write to", folder)
}

pub fn completions(shell: clap_complete::Shell) -> Exit {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut public_command(), "delay", &mut script);
    out::bytes(&script)?;
    Ok(SUCCESS)
}
