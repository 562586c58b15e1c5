//! The commands that only hosts, the kit, the packaging script or `delay` itself call.

use std::{
    io,
    path::{Path, PathBuf},
};

use clap::{CommandFactory, Subcommand};

use super::{args::Cli, exit::Exit, out, slash, watch::log};
use crate::{
    daemon::{autostart, courier, keeper, runner},
    error::IoContext,
    hosts,
    store::Store,
    sys::platform,
    wait::prompt,
};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Internal {
    /// Do one step of a task
    #[command(hide = true)]
    Run { id: String },
    /// Hold the secrets of a vault's tasks
    #[command(hide = true)]
    Keep { vault: String },
    /// Remove old results
    #[command(hide = true)]
    Prune,
    /// Serve a host on stdio
    #[command(hide = true)]
    Courier { host: String },
    /// Answer a hook that version 0.1.0 installed
    #[command(hide = true)]
    Hook { host: String, event: String },
    /// Run what the user typed after /delay
    #[command(hide = true)]
    Slash {
        host: String,
        session: String,
        line: String,
    },
    /// Write a condition as a prompt file, and print its path
    #[command(hide = true)]
    Prompt {
        #[arg(allow_hyphen_values = true)]
        text: String,
    },
    /// Write the man pages into a folder
    #[command(hide = true)]
    Man { folder: PathBuf },
}

impl Internal {
    pub fn run(self) -> Exit {
        let store = Store::locate();
        match self {
            Self::Run { id } => {
                // In a session of its own, it outlives the watcher and that watcher's terminal.
                let _ = nix::unistd::setsid();
                let stepped = runner::step(&store, &id)
                    .map_err(|error| error.within(format_args!("task {id}")));
                stepped.and(autostart::revive_watcher(&store))?;
            }
            Self::Keep { vault } => {
                platform::close_inherited_files();
                keeper::serve(&store, &store.vault(&vault), || out::line(""))?;
            }
            Self::Prune => store.prune()?,
            Self::Courier { host } => {
                store.resupply().unwrap_or_else(|error| log(&error.message));
                courier::serve(store, hosts::named(&host)?, log)?;
            }
            Self::Hook { .. } => {
                let input = io::read_to_string(io::stdin()).doing("read the hook's input")?;
                out::styled(hosts::claude::legacy::answer(&store, &input))?;
                if hosts::claude::legacy::take_back_wake(&store)? {
                    autostart::renew_watcher(&store)?;
                }
            }
            Self::Slash {
                host,
                session,
                line,
            } => return slash::run(&hosts::named(&host)?.session(&session)?, &line),
            Self::Prompt { text } => {
                out::line(&prompt::save(&prompt::wrap(&text)?)?.to_string_lossy())?
            }
            Self::Man { folder } => man_pages(&folder)?,
        }
        Ok(0)
    }
}

/// The flags as users see them: built in full, and without the hidden commands, which the generators would list.
fn public_command() -> clap::Command {
    let mut whole = Cli::command().disable_help_subcommand(true);
    whole.build();
    let top = clap::Command::new("delay")
        .version(env!("CARGO_PKG_VERSION"))
        .about(whole.get_about().cloned().unwrap_or_default());
    let flags = whole
        .get_arguments()
        .filter(|flag| !["help", "version"].contains(&flag.get_id().as_str()));
    top.args(flags)
        .subcommands(
            whole
                .get_subcommands()
                .filter(|command| !command.is_hide_set())
                .cloned(),
        )
        .disable_help_subcommand(true)
}

fn man_pages(folder: &Path) -> crate::error::Result<()> {
    // A man page reflows its lines, so each example becomes a paragraph.
    let examples = super::args::HELP
        .lines()
        .take_while(|line| !line.is_empty())
        .filter_map(|line| line.trim().split("  ").next());
    let command = public_command().after_long_help(examples.collect::<Vec<_>>().join("\n\n"));
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(command, folder))
        .at("write to", folder)
}

pub fn completions(shell: clap_complete::Shell) -> Exit {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut public_command(), "delay", &mut script);
    out::bytes(&script).map(|()| 0)
}
