//! The sessions that a usage limit has stopped, as their plugins have reported them.

use std::{fs, path::PathBuf};

use serde::{Deserialize, Serialize};

use super::layout::Store;
use crate::{
    error::{IoContext, Result, if_found},
    sys::files,
    task::{Session, environment::OsText},
    time::clock::Time,
};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Stall {
    pub session: Session,
    pub dir: OsText,
    pub at: Time,
    /// `None` if the service did not say.
    pub reset: Option<Time>,
}

impl Store {
    fn stall_path(&self, session: &Session) -> PathBuf {
        self.path(&format!("stalls/{}.json", session.file_name()))
    }

    pub fn note_stall(&self, stall: &Stall) -> Result<()> {
        self.write_json(&self.stall_path(&stall.session), stall)
    }

    pub fn stalls(&self) -> Vec<Stall> {
        files::paths(&self.path("stalls"))
            .filter_map(|path| files::read_lossy(&path))
            .collect()
    }

    /// Returns whether there was one.
    pub fn clear_stall(&self, session: &Session) -> Result<bool> {
        let path = self.stall_path(session);
        Ok(if_found(fs::remove_file(&path))
            .at("remove", &path)?
            .is_some())
    }
}
