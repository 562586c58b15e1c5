//! The list of commands.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use super::{
    add::Add, cancel::Cancel, continuing::Continue, doctor::Doctor, foreground::Foreground,
    grant::GrantCommand, install::Install, list::List, pause, retry::Retry, show::Show,
    task_flags::TaskFlags, wait::Wait, watch::Watch,
};
use crate::{hosts::table, task::TaskId};

/// Wait, poll within bounds, and wake a script or a coding agent later
#[derive(Parser)]
#[command(name = "delay", version, args_conflicts_with_subcommands = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub wait: Foreground,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Store a wait as a task, print its id, and return at once
    Add(Box<Add>),
    /// Run a command until it succeeds, with its own input, output and exit code
    Retry(Box<Retry>),
    /// List pending tasks, soonest first, then the last day's results
    List(List),
    /// Show one task with its whole trace
    Show(Show),
    /// Follow a task to its outcome, with a foreground wait's output
    Wait(Wait),
    /// Stop tasks, their follow-ups and whatever they are running
    Cancel(Cancel),
    /// Make a task due now, or try one again that did not get through
    Fire(TaskFlags),
    /// Let a task's woken turn do more than read
    Grant(GrantCommand),
    /// Have a session go on by itself once the usage limit that stopped it has reset
    Continue(Continue),
    /// Resume a task's session in this terminal, or say where it is
    Open(TaskFlags),
    /// Hold a running agent without losing its place
    Pause(pause::PauseFlags),
    /// Release a paused agent
    Resume(pause::SessionFlags),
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

// Only hosts, the kit, the packaging script or `delay` itself call these.
#[derive(Subcommand)]
#[command(defer = true)]
pub enum Internal {
    /// Do one step of a task
    #[command(hide = true)]
    Run {
        #[arg(value_parser = task_id)]
        id: TaskId,
    },
    /// Tell the user that a task is stuck
    #[command(hide = true)]
    Notify {
        #[arg(value_parser = task_id)]
        id: TaskId,
    },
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

fn task_id(text: &str) -> Result<TaskId, &'static str> {
    TaskId::parse(text).ok_or("that is no task id")
}

impl Command {
    pub fn is_about_tasks(&self) -> bool {
        !matches!(
            self,
            Self::Retry(_)
                | Self::Install(_)
                | Self::Uninstall(_)
                | Self::Completions { .. }
                | Self::Internal(_)
        )
    }
}

/// The one screen that `--help` shows.
pub fn help() -> String {
    include_str!("help.txt").replace("{hosts}", &table::names(", "))
}
