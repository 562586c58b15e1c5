//! What the user let a chain's woken turns do beyond reading.

use std::{fmt, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    text,
    time::{clock, clock::Time},
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    pub tool: String,
    #[serde(flatten)]
    pub scope: Scope,
}

/// Which of a tool's calls a rule covers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Scope {
    /// One simple command that begins with these words.
    Prefix { prefix: Vec<String> },
    /// The files that match `glob` in the folder `under`, which has no links in it. `path` is as the user wrote it.
    Paths {
        path: String,
        under: PathBuf,
        glob: String,
    },
    /// This command, and no other.
    Exact { command: String },
    /// The null must be there, so that a damaged rule is never taken for this one.
    Any { command: () },
}

impl Rule {
    pub fn any(tool: impl Into<String>) -> Self {
        Self {
            tool: tool.into(),
            scope: Scope::Any { command: () },
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tool = &self.tool;
        match &self.scope {
            Scope::Prefix { prefix } => write!(f, "{tool}({} *)", text::shell_line(prefix)),
            Scope::Paths { path: text, .. } | Scope::Exact { command: text } => {
                write!(f, "{tool}({text})")
            }
            Scope::Any { .. } => f.write_str(tool),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    #[serde(flatten)]
    pub terms: Terms,
    pub used: u32,
    pub revoked: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Terms {
    Rules {
        allow: Vec<Rule>,
        max_calls: u32,
        until: Time,
    },
    /// No limits of `delay`'s own: only the host's permissions hold.
    Session { allow: SessionWord },
}

/// The word `session`, in the place of a list of rules.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SessionWord {
    Session,
}

/// A grant before it is known when it will be needed.
#[derive(Debug, Clone, PartialEq)]
pub enum NewGrant {
    Rules {
        allow: Vec<Rule>,
        max_calls: u32,
        valid: Duration,
    },
    Session,
}

impl NewGrant {
    /// For a wake that comes at `latest` at the latest.
    pub fn for_wake_by(&self, latest: Time) -> Grant {
        let terms = match self.clone() {
            Self::Rules {
                allow,
                max_calls,
                valid,
            } => Terms::Rules {
                allow,
                max_calls,
                until: latest + valid,
            },
            Self::Session => Terms::Session {
                allow: SessionWord::Session,
            },
        };
        Grant {
            terms,
            used: 0,
            revoked: false,
        }
    }
}

impl Grant {
    /// Whether it leaves the turn to the host's own permissions.
    pub fn is_unlimited(&self) -> bool {
        matches!(self.terms, Terms::Session { .. }) && !self.revoked
    }

    pub fn until(&self) -> Option<Time> {
        match self.terms {
            Terms::Rules { until, .. } => Some(until),
            Terms::Session { .. } => None,
        }
    }

    pub fn rules(&self) -> &[Rule] {
        match &self.terms {
            Terms::Rules { allow, .. } => allow,
            Terms::Session { .. } => &[],
        }
    }

    /// In one word, why it allows nothing any more, if so.
    pub fn why_over(&self, now: Time) -> Option<&'static str> {
        match self.terms {
            _ if self.revoked => Some("revoked"),
            Terms::Rules { until, .. } if now >= until => Some("expired"),
            Terms::Rules { max_calls, .. } if self.used >= max_calls => Some("spent"),
            Terms::Rules { .. } | Terms::Session { .. } => None,
        }
    }

    pub fn describe(&self, now: Time) -> String {
        let terms = match &self.terms {
            Terms::Rules {
                allow,
                max_calls,
                until,
            } => {
                let left = max_calls.saturating_sub(self.used);
                let calls = text::count(*max_calls, "call");
                format!(
                    "{}: {left} of {calls} left, until {}",
                    text::joined(allow, ", "),
                    clock::local(*until)
                )
            }
            Terms::Session { .. } => "all that its session's own permissions allow".into(),
        };
        match self.why_over(now) {
            Some(why) => format!("{terms} ({why})"),
            None => terms,
        }
    }
}
