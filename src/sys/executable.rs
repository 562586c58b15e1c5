//! Where this very program is.

use std::{
    env, fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use super::platform;
use crate::error::{Error, IoContext, Kind, Result};

/// Its path, for files that must find it again. A link on PATH outlives the versioned folder that it leads to.
pub fn lasting_path() -> Result<String> {
    let real = env::current_exe().doing("find this program")?;
    let leads_here = |link: &PathBuf| {
        link.is_absolute() && link.canonicalize().is_ok_and(|target| target == real)
    };
    let path = which::which("delay")
        .ok()
        .filter(leads_here)
        .unwrap_or(real);
    match path.to_str() {
        Some(path) => Ok(path.trim_end_matches(" (deleted)").to_owned()),
        None => Err(Error::new(
            Kind::BadPath,
            format!("{} is not UTF-8; move it", path.display()),
        )),
    }
}

/// A way to run this very build, even after its file was replaced or deleted, where the system allows that.
pub fn this_build() -> Result<PathBuf> {
    let path = env::current_exe().doing("find this program")?;
    let inode = |path: &Path| fs::metadata(path).ok().map(|file| file.ino());
    match platform::own_image() {
        Some(image) if inode(&image) != inode(&path) => Ok(image),
        _ => Ok(path),
    }
}
