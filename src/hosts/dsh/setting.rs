//! The default pause mode, in `dsh-pause.json`: `{"mode": "safe"}`.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::{error::Result, pause::machine::Mode, sys::files};

fn path(home: &Path) -> PathBuf {
    home.join("dsh-pause.json")
}

fn is_mode(name: &str) -> bool {
    name.trim().eq_ignore_ascii_case("mode")
}

pub fn read(home: &Path) -> Result<Mode> {
    let path = path(home);
    let Some(setting) = files::read_settings(&path)?.filter(|setting| *setting != json!({})) else {
        return Ok(Mode::Safe);
    };
    let mode = setting
        .as_object()
        .into_iter()
        .flatten()
        .find(|(name, _)| is_mode(name))
        .and_then(|(_, mode)| mode.as_str()?.parse().ok());
    mode.ok_or_else(|| files::damaged(&path, r#""mode" must be "safe" or "force""#))
}

/// Keeps any other members of the file.
pub fn write(home: &Path, mode: Mode) -> Result<()> {
    let earlier = files::read_settings(&path(home)).unwrap_or_default();
    let mut setting = earlier
        .and_then(|setting| setting.as_object().cloned())
        .unwrap_or_default();
    setting.retain(|name, _| !is_mode(name));
    setting.insert("mode".into(), mode.to_string().into());
    files::put(
        &path(home),
        format!("{:#}\n", Value::Object(setting)).as_bytes(),
    )
}
