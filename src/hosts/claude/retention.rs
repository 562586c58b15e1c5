//! When Claude Code deletes a session that nobody has used.

use std::path::{Path, PathBuf};

use super::{facts::MANAGED_SETTINGS, transcript};
use crate::{
    sys::files,
    task::{Session, new::Deletion},
    time::{clock, clock::DAY},
};

const SETTING: &str = "cleanupPeriodDays";
const DEFAULT_DAYS: u32 = 30;

fn days_in(settings: &Path) -> Option<u32> {
    let days = files::read_lossy::<serde_json::Value>(settings)?[SETTING]
        .as_u64()
        .filter(|days| *days > 0)?;
    Some(days.try_into().unwrap_or(u32::MAX))
}

/// Claude Code sweeps all projects wherever it is started, so a project's own setting protects nothing.
pub fn deletion(session: &Session) -> Deletion {
    let own = session.home.join("settings.json");
    let sources = [
        PathBuf::from(MANAGED_SETTINGS).join("managed-settings.json"),
        own.clone(),
    ];
    let set = sources
        .into_iter()
        .find_map(|path| Some((days_in(&path)?, path)));
    let (days, source) = set.unwrap_or((DEFAULT_DAYS, own));
    let used = transcript::path(session)
        .and_then(|path| clock::modified(&path))
        .unwrap_or_else(clock::now);
    Deletion {
        at: used + DAY.saturating_mul(days),
        fix: format!("set {SETTING} to more than {days} in {}", source.display()),
    }
}
