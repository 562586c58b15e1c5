//! How far a file has been searched.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct LogPosition {
    pub(super) inode: u64,
    /// Where the search goes on: at the start of the last line, if that was unfinished.
    pub(super) offset: u64,
    pub(super) is_mid_line: bool,
    /// How much of it has been seen.
    pub(super) end: u64,
    /// A digest of the bytes just before `end`, which differ once the file has been written anew.
    pub(super) seal: String,
    /// The line that matched. It still counts after the log is rotated.
    pub(super) found: Option<String>,
    /// The same for the file that last had this name.
    pub(super) former: Option<Box<LogPosition>>,
}

impl LogPosition {
    pub fn is_at_start(&self) -> bool {
        *self == Self::default()
    }

    pub fn found_mut(&mut self) -> Option<&mut String> {
        self.found.as_mut()
    }
}
