//! Withholds a headless turn's prompt until the mod has claimed the wake.
//!
//! Without the mod, even the wake's one line would start a free turn.

use std::time::Duration;

use super::transcript;
use crate::{
    error::{Error, Kind, Result},
    sys::{child::Supervisor, stopwatch::Stopwatch},
    time::clock::MINUTE,
};

/// Claude Code answers this once its mods have started.
pub const GREETING: &str = "{\"type\":\"control_request\",\"request_id\":\"delay\",\"request\":{\"subtype\":\"initialize\"}}\n";
const ANSWER: &str = "\"control_response\"";

#[derive(Clone, Copy, PartialEq)]
pub enum HandshakeStep {
    Greeting,
    Claimed,
    /// In these two, the process is stopped with nothing said to the model, and nothing left in the history.
    NoLogin,
    NoMod,
}

pub struct Handshake<'a> {
    supervisor: &'a mut dyn Supervisor,
    is_claimed: &'a dyn Fn() -> bool,
    age: Stopwatch,
    heard: String,
    pub stage: HandshakeStep,
}

impl<'a> Handshake<'a> {
    pub fn new(supervisor: &'a mut dyn Supervisor, is_claimed: &'a dyn Fn() -> bool) -> Self {
        Self {
            supervisor,
            is_claimed,
            age: Stopwatch::start(),
            heard: String::new(),
            stage: HandshakeStep::Greeting,
        }
    }

    fn has_no_login(&self) -> bool {
        self.heard
            .lines()
            .filter_map(transcript::parsed)
            .any(|line| {
                let account = &line["response"]["response"]["account"];
                account["apiProvider"] == "firstParty"
                    && account["tokenSource"] == "none"
                    && account["apiKeySource"].is_null()
            })
    }
}

impl Supervisor for Handshake<'_> {
    fn look(&mut self) -> Result<Duration> {
        if self.stage != HandshakeStep::Greeting
            || (!self.heard.contains(ANSWER) && self.age.read() < MINUTE)
        {
            return self.supervisor.look();
        }
        self.stage = if self.has_no_login() {
            HandshakeStep::NoLogin
        } else if (self.is_claimed)() {
            HandshakeStep::Claimed
        } else {
            HandshakeStep::NoMod
        };
        match self.stage {
            HandshakeStep::Claimed => Ok(Duration::ZERO),
            _ => Err(Error::new(Kind::Withdrawn, "the wake was not claimed")),
        }
    }

    fn left_running(&mut self) {
        self.supervisor.left_running();
    }

    fn allowed_input(&self) -> usize {
        if self.stage == HandshakeStep::Claimed {
            usize::MAX
        } else {
            GREETING.len()
        }
    }

    fn output(&mut self, bytes: &[u8]) {
        if self.stage == HandshakeStep::Greeting {
            self.heard += &String::from_utf8_lossy(bytes);
        }
    }
}
