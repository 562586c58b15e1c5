//! Only the mod can hold a turn.

use super::{install, sessions};
use crate::{pause::commands::Pausing, store::Store, task::Session};

pub struct ClaudePausing;

impl Pausing for ClaudePausing {
    fn refusal(&self, store: &Store, session: &Session) -> Option<String> {
        if sessions::has_courier(store, session) {
            return None;
        }
        Some(format!(
            "the turn can't be held without delay's mod: {}",
            install::mod_advice(store, &session.home)
        ))
    }
}
