//! Takes this process's environment for a task, and sorts its variables into those that may be written and the rest.

use std::{env, ffi::OsString};

use nix::sys::stat::{Mode, umask};

use super::harmless;
use crate::{
    error::{Result, refuse_if},
    sys::process_limits::ProcessLimits,
    task::environment::{Environment, OsText, TASK_VARIABLE},
};

/// This process's variables.
pub fn variables() -> impl Iterator<Item = (String, OsString)> {
    env::vars_os().map(|(name, value)| (name.to_string_lossy().into_owned(), value))
}

/// Those in `keep` or `DELAY_ENV` are stored even if secret; those that `is_hosts` picks never are.
pub fn environment(keep: &[String], is_hosts: impl Fn(&str) -> bool) -> Result<Environment> {
    for name in keep {
        refuse_if(
            name.contains('='),
            "--env takes a name alone; set the value in the environment: NAME=value delay add --env NAME",
        )?;
        refuse_if(
            name.is_empty() || env::var_os(name).is_none(),
            format_args!("--env {name}: no such variable is set"),
        )?;
        refuse_if(
            is_hosts(name),
            format_args!(
                "--env {name}: it ties a process to one run of an agent, so it is never stored"
            ),
        )?;
    }
    let standing = env::var("DELAY_ENV").unwrap_or_default();
    let kept: Vec<_> = standing
        .split([',', ' ', ':'])
        .chain(keep.iter().map(String::as_str))
        .collect();
    // It can only be read by setting it.
    let mask = umask(Mode::S_IRWXG | Mode::S_IRWXO);
    umask(mask);
    let mut environment = Environment {
        umask: Some(mask.bits()),
        limits: Some(ProcessLimits::current()),
        ..Environment::default()
    };
    for (name, value) in variables().filter(|(name, _)| !is_hosts(name) && name != TASK_VARIABLE) {
        if kept.contains(&name.as_str()) || harmless::is_harmless(&name, &value.to_string_lossy()) {
            environment.values.insert(name, OsText::new(value));
        } else {
            environment.secret_values.insert(name, value);
        }
    }
    environment.secrets = environment.secret_values.keys().cloned().collect();
    Ok(environment)
}
