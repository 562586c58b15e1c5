//! The table of hosts, and what holds for all of them together.

use std::{
    env,
    path::{Path, PathBuf},
};

use super::{
    claude, dsh,
    facts::Facts,
    host::{Host, Judge},
};
use crate::{
    agent::places::{Places, Settings},
    error::{Error, Kind, Result},
    store::{Store, secrets::capture},
    sys::executable,
    task::{Session, environment::Environment},
    text,
};

pub static ALL: [&Host; 2] = [&dsh::HOST, &claude::HOST];

pub fn named(typed: &str) -> Result<&'static Host> {
    let name = text::pasted(typed).to_lowercase().replace([' ', '_'], "-");
    let is_meant =
        |host: &&Host| host.facts.name == name || host.facts.aliases.contains(&name.as_str());
    ALL.into_iter().find(is_meant).ok_or_else(|| {
        let message = format!(
            "{:?} is no host; use {}",
            text::head(typed, 40),
            names(" or ")
        );
        Error::new(Kind::NoSuchHost, message)
    })
}

pub fn names(between: &str) -> String {
    text::joined(ALL.map(|host| host.facts.name), between)
}

pub fn names_with_projects() -> String {
    text::joined(
        ALL.iter()
            .filter(|host| host.facts.has_projects)
            .map(|host| host.facts.name),
        " or ",
    )
}

fn owns_variable(name: &str) -> bool {
    ALL.iter().any(|host| host.facts.owns_variable(name))
}

/// The variables that this process has from an agent's session.
pub fn inherited_variables() -> Vec<String> {
    capture::variables()
        .map(|(name, _)| name)
        .filter(|name| owns_variable(name))
        .collect()
}

/// Whether this process was started from an agent's shell.
pub fn is_in_an_agent() -> bool {
    ALL.iter().any(|host| {
        env::var_os(host.facts.shell_variable).is_some()
            || env::var_os(host.facts.session_variable).is_some_and(|id| !id.is_empty())
    })
}

/// This process's environment, as a task for `session` keeps it.
pub fn environment(session: Option<&Session>, keep: &[String]) -> Result<Environment> {
    let mut environment = capture::environment(keep, owns_variable)?;
    if let Some(session) = session {
        named(&session.host)?.routing.prepare(&mut environment);
    }
    Ok(environment)
}

/// What a woken turn in `dir` is kept from. Through another host's settings it could act later, so those count too.
pub fn places(store: &Store, dir: &Path) -> Places {
    let mut paths: Vec<_> = ALL
        .iter()
        .flat_map(|host| (host.facts.settings)(dir))
        .collect();
    paths.extend(executable::lasting_path().map(PathBuf::from));
    let is_named = |path: &Path| ALL.iter().any(|host| (host.facts.is_setting)(path));
    Places::new(dir, store.root(), Settings { is_named, paths })
}

/// The host that judges a prompt when the user has named no judge.
pub fn judging_host() -> (&'static Facts, &'static dyn Judge) {
    ALL.iter()
        .find_map(|host| Some((host.facts, host.judge?)))
        .expect("the table has a host that can judge")
}

pub fn default_judge() -> Result<String> {
    let (facts, judge) = judging_host();
    judge
        .command(environment(None, &[])?, &inherited_variables())
        .map_err(|error| {
            let fix = "a prompt needs a judge: give --judge COMMAND, or set DELAY_JUDGE";
            Error::new(
                Kind::NoJudge,
                format!("{fix}. The default is {}, but {error}", facts.title),
            )
        })
}
