//! From the process's arguments to its exit code.

use std::{env, ffi::OsString, io, process::ExitCode};

use serde::Serialize;

use super::{
    commands::{Cli, Command, Internal},
    exit,
    exit::{Exit, SUCCESS},
    fire, generate, open, out, parse, slash,
    watch::log,
};
use crate::{
    daemon::{autostart, courier, keeper, notify, runner},
    error::{Error, IoContext},
    hosts::{installation::Direction, table},
    store::Store,
    sys::{init, init::Role, platform, wakeup},
    task::SessionId,
    wait::{prompt, schedule::Outcome},
};

#[derive(Serialize)]
struct Failure<'a> {
    success: bool,
    outcome: Outcome,
    error: &'a Error,
}

pub fn main() -> ExitCode {
    let words: Vec<OsString> = env::args_os().skip(1).collect();
    // Read before the flags are parsed, since their refusal is JSON too.
    let wants_json = words
        .iter()
        .take_while(|word| *word != "--")
        .any(|word| word == "--json");
    let error = match start(words) {
        Ok(code) => return code.into(),
        Err(error) => error,
    };
    if let Some(signal) = exit::signal_in(&error) {
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    } else {
        out::complain(&error.message);
        if wants_json {
            let _ = out::json(&Failure {
                success: false,
                outcome: Outcome::Error,
                error: &error,
            });
        }
    }
    exit::for_error(&error).into()
}

fn start(words: Vec<OsString>) -> Exit {
    init::reset_signals();
    let Some(cli) = parse::parse(words)? else {
        return Ok(SUCCESS);
    };
    let successor = cli.wait.successor()?;
    let code = match init::serve()? {
        Role::Ordinary => run(cli)?,
        Role::Worker => return run(cli),
        // The successor becomes process 1, with whatever else the container runs.
        Role::Init { code: SUCCESS } if successor.is_some() => SUCCESS,
        Role::Init { code } => {
            init::end_the_rest();
            code
        }
    };
    match successor {
        Some(successor) if code == SUCCESS => {
            wakeup::check_signals()?;
            init::reset_signals();
            Err(successor.take_over())
        }
        _ => Ok(code),
    }
}

fn run(cli: Cli) -> Exit {
    let Some(command) = cli.command else {
        return cli.wait.run();
    };
    let store = Store::locate();
    if command.is_about_tasks() {
        // An agent's sandbox can't write to the store, and `list` says what is still missing.
        let _ = store.resupply();
    }
    match command {
        Command::Add(add) => add.run(&store),
        Command::Retry(retry) => retry.run(),
        Command::List(list) => list.run(&store),
        Command::Show(show) => show.run(&store),
        Command::Wait(wait) => wait.run(&store),
        Command::Cancel(cancel) => cancel.run(&store),
        Command::Continue(flags) => flags.run(&store),
        Command::Open(flags) => open::run(&store, &flags),
        Command::Fire(flags) => fire::run(&store, &flags),
        Command::Grant(grant) => grant.run(&store),
        Command::Pause(pause) => pause.run(&store),
        Command::Resume(sessions) => sessions.resume(&store),
        Command::Watch(watch) => watch.run(&store),
        Command::Install(install) => install.run(&store, Direction::Install),
        Command::Uninstall(install) => install.run(&store, Direction::Uninstall),
        Command::Doctor(doctor) => doctor.run(&store),
        Command::Completions { shell } => generate::completions(shell),
        Command::Internal(internal) => run_internal(store, internal),
    }
}

fn run_internal(store: Store, command: Internal) -> Exit {
    match command {
        Internal::Run { id } => {
            // In a session of its own, it outlives the watcher and that watcher's terminal.
            let _ = nix::unistd::setsid();
            let stepped = runner::step(&store, id);
            let revived = autostart::revive_watcher(&store);
            let next_look = stepped.map_err(|error| error.within(format_args!("task {id}")))?;
            revived?;
            return Ok(next_look as u8);
        }
        Internal::Keep { vault } => {
            platform::close_inherited_files();
            keeper::serve(&store, &store.vault(&vault), || out::line(""))?;
        }
        Internal::Notify { id } => notify::send(&store, id)?,
        Internal::Prune => store.prune()?,
        Internal::Courier { host } => {
            if let Err(error) = store.resupply() {
                log(&error.message);
            }
            courier::serve(store, table::named(&host)?, log)?;
        }
        Internal::Hook { host, .. } => {
            let hooks = table::named(&host)?
                .old_hooks
                .ok_or_else(|| Error::usage("that host never had hooks"))?;
            let input = io::read_to_string(io::stdin()).doing("read the hook's input")?;
            out::styled(hooks.answer(&store, &input)?)?;
            // The watcher of that version can't read a task once this one has changed it.
            let _ = autostart::revive_watcher(&store);
        }
        Internal::Slash {
            host,
            session,
            line,
        } => {
            let session = table::named(&host)?
                .facts
                .session(SessionId::parse(&session)?);
            if let Some(cli) = slash::parse(&session, &line)? {
                return run(cli);
            }
        }
        Internal::Prompt { text } => {
            out::line(&prompt::save(&prompt::wrap(&text)?)?.to_string_lossy())?
        }
        Internal::Man { folder } => generate::man_pages(&folder)?,
    }
    Ok(SUCCESS)
}
