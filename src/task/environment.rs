//! The environment that a task runs with: its author's, without secrets.

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    os::unix::{
        ffi::{OsStrExt, OsStringExt},
        process::CommandExt,
    },
    path::Path,
    process::Command,
};

use nix::sys::stat::{Mode, mode_t, umask};
use serde::{Deserialize, Serialize};

use crate::error::{Result, refuse_if};

/// Tells a command which task it serves.
pub const TASK_VARIABLE: &str = "DELAY_TASK_ID";

/// Anywhere in a name.
const SECRET_PARTS: &[&str] =
    &["KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "AUTHORIZATION", "COOKIE", "WEBHOOK"];
/// As a whole word of a name.
const SECRET_WORDS: &[&str] = &["PW", "PWD", "PAT", "AUTH", "CREDS", "JWT", "BEARER", "DSN", "HEADERS"];
/// In a value, such as a connection string.
const SECRET_MARKS: &[&str] = &[
    "PASSWORD=",
    "PASSWORD\":",
    ";PWD=",
    "SECRET=",
    "TOKEN=",
    "ACCOUNTKEY=",
    "API_KEY=",
    "APIKEY=",
    "PRIVATE KEY-----",
];

/// A path or a value: a JSON string, or the bytes of one that isn't UTF-8.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum OsText {
    Text(String),
    Bytes(Vec<u8>),
}

impl OsText {
    pub fn new(text: impl Into<OsString>) -> Self {
        text.into().into_string().map_or_else(|raw| Self::Bytes(raw.into_vec()), Self::Text)
    }

    pub fn as_os_str(&self) -> &OsStr {
        match self {
            Self::Text(text) => text.as_ref(),
            Self::Bytes(bytes) => OsStr::from_bytes(bytes),
        }
    }

    pub fn as_path(&self) -> &Path {
        self.as_os_str().as_ref()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Environment {
    /// Names whose values were left out. Whoever runs the task fills them in, if it has them.
    pub secrets: Vec<String>,
    pub values: BTreeMap<String, OsText>,
    #[serde(default)]
    pub umask: Option<mode_t>,
}

/// `user:password@` in a URL or a connection string, or a token in a web address.
fn has_login(text: &str) -> bool {
    let in_url = |(scheme, rest): (&str, &str)| {
        let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
        match host.rsplit_once('@') {
            Some((login, _)) => login.contains(':') || scheme.ends_with("HTTP") || scheme.ends_with("HTTPS"),
            // A password with a slash in it looks like a port that isn't a number.
            None => path.contains('@') && host.split_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err()),
        }
    };
    text.contains("@TCP(") || text.split([' ', ',']).filter_map(|word| word.split_once("://")).any(in_url)
}

fn is_secret(name: &str, value: &OsStr) -> bool {
    let (name, text) = (name.to_uppercase(), value.to_string_lossy().to_uppercase());
    let named = SECRET_PARTS.iter().any(|part| name.contains(part))
        || name.split('_').any(|word| {
            SECRET_WORDS.contains(&word) || (word.ends_with("PASS") && !word.ends_with("ASKPASS") && word != "BYPASS")
        });
    // The path of a key file or an agent's socket is no secret, and losing it would change whom a command acts as.
    let is_path = || text.starts_with('/') && Path::new(value).exists();
    (named && !text.is_empty() && !is_path()) || has_login(&text) || SECRET_MARKS.iter().any(|mark| text.contains(mark))
}

impl Environment {
    /// This process's variables. Those in `keep` or `DELAY_ENV` are stored even if secret; those of a host never are.
    pub fn capture(keep: &[String], is_hosts: impl Fn(&str) -> bool) -> Result<Self> {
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
                format_args!("--env {name}: it ties a process to one run of an agent, so it is never stored"),
            )?;
        }
        let standing = env::var("DELAY_ENV").unwrap_or_default();
        let is_kept = |name: &str| {
            standing.split([',', ' ', ':']).chain(keep.iter().map(String::as_str)).any(|kept| kept == name)
        };
        // It can only be read by setting it.
        let mask = umask(Mode::S_IRWXG | Mode::S_IRWXO);
        umask(mask);
        let mut environment = Self { umask: Some(mask.bits()), ..Self::default() };
        for (name, value) in env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value))) {
            if is_hosts(&name) || matches!(name.as_str(), TASK_VARIABLE | "PWD" | "OLDPWD" | "_") {
                continue;
            }
            if is_secret(&name, &value) && !is_kept(&name) {
                environment.secrets.push(name);
            } else {
                environment.values.insert(name, OsText::new(value));
            }
        }
        environment.secrets.sort();
        Ok(environment)
    }

    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.values.get(name).map(OsText::as_os_str)
    }

    /// The secrets that this process can't fill in.
    pub fn missing(&self) -> Vec<String> {
        self.secrets.iter().filter(|name| env::var_os(name).is_none()).cloned().collect()
    }

    /// Gives `command` this environment and no other.
    pub fn apply(&self, command: &mut Command) {
        command.env_clear().envs(self.values.iter().map(|(name, value)| (name, value.as_os_str())));
        command.envs(self.secrets.iter().filter_map(|name| Some((name, env::var_os(name)?))));
        if let Some(mask) = self.umask.map(Mode::from_bits_truncate) {
            // SAFETY: umask is safe to call between fork and exec.
            unsafe { command.pre_exec(move || Ok(_ = umask(mask))) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_known_by_name_or_by_value() {
        let secret = [
            ("gh_token", "x"),
            ("MYSQL_PWD", "x"),
            ("DB_PASS", "x"),
            ("AWS_SECRET_ACCESS_KEY", "/starts/like/a/path"),
            ("DATABASE_URL", "postgres://app:hunter2@db/app"),
            ("REDIS", "redis://:hunter2@cache"),
            ("SLASHED", "postgres://app:hun/ter2@db/app"),
            ("ORIGIN", "https://ghp_x@example.test/a"),
            ("GO_DB", "app:hunter2@tcp(db:3306)/x"),
            ("PGPASS", "x"),
            ("CONN", "Server=db;Password=hunter2"),
        ];
        let plain = [
            ("KUBECONFIG", "/etc/kube"),
            ("GIT_AUTHOR_NAME", "x"),
            ("SSH_AUTH_SOCK", "/dev/null"),
            ("ORIGIN", "ssh://git@example.test:22/a@b"),
            ("REGISTRY", "https://example.test:8080/@scope/name"),
            ("GIT_ASKPASS", "echo"),
            ("PATH", "/bin"),
        ];
        assert_eq!(secret.iter().find(|(name, value)| !is_secret(name, value.as_ref())), None);
        assert_eq!(plain.iter().find(|(name, value)| is_secret(name, value.as_ref())), None);
    }
}
