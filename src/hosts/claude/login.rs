//! Makes sure that a closed session is resumed under its own login, or not at all.
//!
//! Without a key or token, Claude Code falls back to the subscription on disk, and sends that to whatever address it has.

use std::{path::Path, process::Command, time::Duration};

use serde::Deserialize;
use serde_json::Value;

use super::{program, transcript};
use crate::{
    sys::{child, files},
    task::{Session, environment::Environment},
};

const KEYS: [&str; 2] = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"];
const ADDRESS: &str = "ANTHROPIC_BASE_URL";
/// Claude Code keeps this from the commands that it runs.
pub const OWN_TOKEN: &str = "CLAUDE_CODE_OAUTH_TOKEN";
const CLOUDS: [&str; 5] = ["AWS_", "GOOGLE_", "GCLOUD_", "CLOUDSDK_", "AZURE_"];

/// Whether the variable has a say in whom Claude Code logs in as, or where.
pub fn is_login(name: &str, environment: &Environment) -> bool {
    let uses_a_cloud = || {
        environment
            .values
            .keys()
            .any(|name| name.starts_with("CLAUDE_CODE_USE_"))
    };
    let is_own =
        (name.starts_with("ANTHROPIC_") || name.starts_with("CLAUDE_")) && !name.contains("MODEL");
    is_own || (CLOUDS.iter().any(|cloud| name.starts_with(cloud)) && uses_a_cloud())
}

/// What a wake has to wait for, if it has lost a part of its login.
pub fn lost(environment: &Environment) -> Option<String> {
    let mut names = environment.missing();
    names.retain(|name| is_login(name, environment));
    let names = names.join(", ");
    let fix = "open the session, or run any delay command, where that has the same value as before";
    (!names.is_empty())
        .then(|| format!("waiting for its login, as {names} is no longer in memory: {fix}"))
}

/// From `claude auth status`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LoginStatus {
    pub logged_in: bool,
    auth_method: Option<String>,
    api_key_source: Option<String>,
}

impl LoginStatus {
    fn has_key_or_token(&self) -> bool {
        self.api_key_source.is_some()
            || (self.logged_in && self.auth_method.as_deref() != Some("claude.ai"))
    }
}

/// What Claude Code says of its login, with this environment and the settings that hold in `dir`. No answer is no login.
pub fn status(program: &Path, home: &Path, dir: &Path, environment: &Environment) -> LoginStatus {
    let mut command = Command::new(program);
    command
        .args(["auth", "status"])
        .current_dir(dir)
        .env_clear()
        .envs(environment.all());
    program::point_at(&mut command, home);
    let Ok(reply) = child::ask(command, Duration::from_secs(20)) else {
        return LoginStatus::default();
    };
    serde_json::Deserializer::from_str(&reply.text)
        .into_iter()
        .find_map(Result::ok)
        .unwrap_or_default()
}

fn is_declined(home: &Path, key: &str) -> bool {
    let state: Value = files::read_lossy(&super::facts::state_file(home)).unwrap_or_default();
    let mut ends = state["customApiKeyResponses"]["rejected"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str);
    ends.any(|end| key.ends_with(end))
}

/// The variables to leave out so that the session keeps the login of its last request, or why it can't.
///
/// `status` is asked only if the settings must have a key that the environment lacks.
fn reconcile(
    route: &Value,
    environment: &Environment,
    status: impl FnOnce() -> LoginStatus,
) -> Result<Vec<&'static str>, String> {
    let key = KEYS
        .into_iter()
        .find(|name| environment.get(name).is_some_and(|value| !value.is_empty()));
    let is_at_gateway = route["provider"] == "customEndpoint";
    match (route["credential"].as_str(), key) {
        (Some("login"), _) if !is_at_gateway => Ok([&KEYS[..], &[ADDRESS]].concat()),
        (Some("login"), Some(key)) => Err(format!(
            "the session uses a subscription, and the task was set with {key}"
        )),
        (Some(kind @ ("key" | "token")), None) => {
            if status().has_key_or_token() {
                Ok(Vec::new())
            } else {
                Err(format!(
                    "the session logs in with a {kind}, and the task was set without one"
                ))
            }
        }
        _ => Ok(Vec::new()),
    }
}

/// The task's `environment` as a headless turn must have it, or why none may start.
pub fn for_wake(
    session: &Session,
    dir: &Path,
    mut environment: Environment,
) -> Result<Environment, String> {
    if let Some(why) = lost(&environment) {
        return Err(why);
    }
    let route = transcript::route(session);
    // An open session asks before it uses a key that it finds, and a headless one does not.
    if environment
        .get(KEYS[0])
        .is_some_and(|key| is_declined(&session.home, &key.to_string_lossy()))
        && route["credential"] != "key"
    {
        environment.remove(|name| name == KEYS[0]);
    }
    let ask = || {
        program::find(&environment)
            .map(|program| status(&program, &session.home, dir, &environment))
    };
    let fix = "open the session, or set the task again from a shell that has the same login";
    let left_out = reconcile(&route, &environment, || ask().unwrap_or_default())
        .map_err(|why| format!("{why}: {fix}"))?;
    environment.remove(|name| left_out.contains(&name));
    Ok(environment)
}

/// Gives `command` the login in `environment`, and no other.
pub fn give(command: &mut Command, environment: &Environment) {
    for name in KEYS.into_iter().chain([ADDRESS]) {
        command.env_remove(name);
    }
    command.envs(
        environment
            .all()
            .filter(|(name, _)| is_login(name, environment)),
    );
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_subscription_is_never_swapped_for_a_key_or_sent_to_a_new_address() {
        let secret_values = [(KEYS[0].to_owned(), "declined".into())].into();
        let environment = Environment {
            secret_values,
            ..Environment::default()
        };
        let route = |provider| json!({ "credential": "login", "provider": provider });
        let left_out = reconcile(&route("firstParty"), &environment, || unreachable!()).unwrap();
        assert!(left_out.contains(&KEYS[0]) && left_out.contains(&ADDRESS));
        assert!(reconcile(&route("customEndpoint"), &environment, || unreachable!()).is_err());
    }
}
