//! What the user let a chain's woken turns do beyond reading: which tools, how many calls, until when.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{
    text,
    time::{clock, clock::Time},
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    pub tool: String,
    /// For the shell tool: this command, and no other.
    pub command: Option<String>,
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.command {
            Some(command) => write!(f, "{}({command})", self.tool),
            None => f.write_str(&self.tool),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub allow: Vec<Rule>,
    pub max_calls: u32,
    pub used: u32,
    pub until: Time,
    pub revoked: bool,
}

impl Grant {
    pub fn left(&self) -> u32 {
        self.max_calls.saturating_sub(self.used)
    }

    /// In one word, why it allows nothing any more, if so.
    pub fn why_over(&self, now: Time) -> Option<&'static str> {
        if self.revoked {
            Some("revoked")
        } else if now >= self.until {
            Some("expired")
        } else if self.left() == 0 {
            Some("spent")
        } else {
            None
        }
    }

    pub fn describe(&self, now: Time) -> String {
        let rules = text::joined(&self.allow, ", ");
        let calls = text::count(self.max_calls, "call");
        let terms = format!(
            "{rules}: {} of {calls} left, until {}",
            self.left(),
            clock::local(self.until)
        );
        match self.why_over(now) {
            Some(why) => format!("{terms} ({why})"),
            None => terms,
        }
    }
}
