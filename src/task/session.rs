//! A conversation with an agent, in one host.

use std::{fmt, path::PathBuf};

use serde::{Deserialize, Serialize};

use crate::{
    error::{Error, Kind, Result},
    text,
};

const MAX_ID_BYTES: usize = 128;

/// It ends up in file names and on a host's command line, so it is checked here, once.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct SessionId(String);

impl SessionId {
    pub fn parse(typed: &str) -> Result<Self> {
        let id = text::pasted(typed);
        let is_plain = id
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        if !is_plain
            || id.len() > MAX_ID_BYTES
            || !id.starts_with(|c: char| c.is_ascii_alphanumeric())
        {
            let id = text::head(&id, 60);
            let message = format!(
                "{id:?} is no session id: one has up to {MAX_ID_BYTES} letters, digits, dots and dashes"
            );
            return Err(Error::new(Kind::BadSession, message));
        }
        let is_uuid = id.len() == 36 && id.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
        Ok(Self(if is_uuid { id.to_lowercase() } else { id }))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for SessionId {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        Self::parse(&text)
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Session {
    pub host: String,
    pub id: SessionId,
    /// Where the host keeps its settings and sessions, as seen by whoever named the session.
    pub home: PathBuf,
}

impl Session {
    pub fn file_name(&self) -> String {
        format!("{}-{}", self.host, self.id)
    }

    /// The id in what `file_name` gave, if that was for a session of `host`.
    pub fn id_in(file_name: &str, host: &str) -> Option<SessionId> {
        SessionId::parse(file_name.strip_prefix(host)?.strip_prefix('-')?).ok()
    }
}

impl PartialEq for Session {
    fn eq(&self, other: &Self) -> bool {
        self.host == other.host && self.id == other.id
    }
}

impl fmt::Display for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} session {}", self.host, self.id)
    }
}
