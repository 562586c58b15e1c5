//! DSH's default pause mode, in `dsh-pause.json`: `{"mode": "safe"}`.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use crate::{
    error::Result,
    pause::{commands::Pausing, machine::Mode},
    sys::files,
};

pub struct DshPausing;

fn path(home: &Path) -> PathBuf {
    home.join("dsh-pause.json")
}

fn is_mode(name: &str) -> bool {
    name.trim().eq_ignore_ascii_case("mode")
}

fn mode_in(setting: &Value) -> Option<Mode> {
    let members = setting.as_object()?;
    if members.is_empty() {
        return Some(Mode::Safe);
    }
    let (_, mode) = members.iter().find(|(name, _)| is_mode(name))?;
    mode.as_str()?.parse().ok()
}

impl Pausing for DshPausing {
    fn default_mode(&self, home: &Path) -> Result<Mode> {
        let Some(setting) = files::read_settings(&path(home))? else {
            return Ok(Mode::Safe);
        };
        mode_in(&setting)
            .ok_or_else(|| files::damaged(&path(home), r#""mode" must be "safe" or "force""#))
    }

    /// Keeps any other members of the file, and replaces one that is damaged.
    fn set_default_mode(&self, home: &Path, mode: Mode) -> Result<()> {
        let mut members = match files::read_settings(&path(home)) {
            Ok(Some(Value::Object(members))) => members,
            _ => Map::new(),
        };
        members.retain(|name, _| !is_mode(name));
        members.insert("mode".into(), mode.to_string().into());
        files::put(
            &path(home),
            format!("{:#}\n", Value::Object(members)).as_bytes(),
        )
    }
}
