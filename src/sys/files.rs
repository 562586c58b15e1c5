//! Private files that are replaced whole, so that no reader sees half of one.

use std::{
    fs,
    fs::{DirBuilder, File, OpenOptions},
    io,
    io::Write,
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use serde::{Serialize, de::DeserializeOwned};
use tempfile::NamedTempFile;

use crate::error::{Error, IoContext, Kind, Result, if_found};

pub fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

pub fn sync(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

/// Makes a private folder, with its parents, so that it survives a power cut.
pub fn make_folder(folder: &Path) -> io::Result<()> {
    match in_folder(parent(folder), || {
        DirBuilder::new().mode(0o700).create(folder)
    }) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists && folder.is_dir() => Ok(()),
        made => made.and_then(|()| sync(parent(folder))),
    }
}

/// Runs `create`, and makes `folder` for it only if that turns out to be missing.
pub fn in_folder<T>(folder: &Path, mut create: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    match create() {
        Err(error) if error.kind() == io::ErrorKind::NotFound && folder.parent().is_some() => {
            // Another process may have made it just now.
            if !folder.exists() {
                make_folder(folder)?;
            }
            create()
        }
        done => done,
    }
}

/// Opens a private file for reading and appending, and makes it if it is missing.
pub fn open(path: &Path) -> Result<File> {
    in_folder(parent(path), || {
        OpenOptions::new()
            .read(true)
            .append(true)
            .create(true)
            .mode(0o600)
            .open(path)
    })
    .at("open", path)
}

/// A private temporary file in `folder` that holds `bytes`. It is deleted unless it is persisted.
pub fn draft(folder: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    let mut file = in_folder(folder, || NamedTempFile::new_in(folder))?;
    file.as_file_mut().write_all(bytes)?;
    Ok(file)
}

/// Replaces a file that means nothing after a reboot, and so needs no sync.
pub fn put(path: &Path, bytes: &[u8]) -> Result<()> {
    draft(parent(path), bytes)
        .and_then(|file| Ok(file.persist(path).map(drop)?))
        .at("write", path)
}

pub fn put_json(path: &Path, value: &impl Serialize) -> Result<()> {
    put(path, crate::text::json(value).as_bytes())
}

pub fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    if_found(fs::read(path)).at("read", path)
}

pub fn damaged(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::new(
        Kind::Damaged,
        format!(
            "{} is damaged, and was left as it is: {cause}",
            path.display()
        ),
    )
}

/// Also takes what an editor saved with a byte order mark.
pub fn parse_json<T: DeserializeOwned>(bytes: &[u8]) -> serde_json::Result<T> {
    serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes))
}

/// For settings that people edit by hand: comments and trailing commas are fine.
pub fn read_settings(path: &Path) -> Result<Option<serde_json::Value>> {
    let parse = |bytes: Vec<u8>| {
        let text = crate::text::clean(&String::from_utf8_lossy(&bytes));
        let root = jsonc_parser::cst::CstRootNode::parse(&text, &Default::default())
            .map_err(|cause| damaged(path, cause))?;
        root.to_serde_value()
            .ok_or_else(|| damaged(path, "it is empty"))
    };
    read(path)?.map(parse).transpose()
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    read(path)?
        .map(|bytes| parse_json(&bytes).map_err(|cause| damaged(path, cause)))
        .transpose()
}

/// For files that other programs or earlier boots left: one that can't be read is as good as none.
pub fn read_lossy<T: DeserializeOwned>(path: &Path) -> Option<T> {
    read_json(path).ok().flatten()
}

pub fn remove(path: &Path) -> Result<()> {
    if_found(fs::remove_file(path)).map(drop).at("remove", path)
}

/// The names in `folder`, without hidden and temporary ones. A missing folder is empty.
pub fn names(folder: &Path) -> Result<Vec<String>> {
    let entries = if_found(fs::read_dir(folder))
        .at("read", folder)?
        .into_iter()
        .flatten()
        .flatten();
    Ok(entries
        .filter_map(|entry| entry.file_name().into_string().ok())
        .filter(|name| !name.starts_with('.'))
        .collect())
}

/// Everything in `folder` that can be listed.
pub fn paths(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
}

pub fn is_older(path: &Path, age: Duration) -> bool {
    let changed = fs::symlink_metadata(path).and_then(|file| file.modified());
    changed.is_ok_and(|changed| {
        SystemTime::now()
            .duration_since(changed)
            .is_ok_and(|since| since > age)
    })
}

/// The folder that `variable` names, as an absolute path.
pub fn folder_from(variable: &str) -> Option<PathBuf> {
    let path = PathBuf::from(std::env::var_os(variable).filter(|value| !value.is_empty())?);
    // A tilde reaches us when it was quoted, or set in a settings file.
    std::path::absolute(with_home(&path)).ok()
}

/// `path`, with a leading `~` spelled out.
pub fn with_home(path: &Path) -> PathBuf {
    path.strip_prefix("~")
        .map_or_else(|_| path.into(), |rest| home().join(rest))
}

pub fn home() -> PathBuf {
    dirs::home_dir().unwrap_or_else(|| "/".into())
}

/// The root of the repository that `dir` is in, or else `dir`.
pub fn project_root(dir: &Path) -> &Path {
    dir.ancestors()
        .find(|folder| folder.join(".git").exists())
        .unwrap_or(dir)
}

pub fn current_dir() -> Result<PathBuf> {
    std::env::current_dir().doing("find the current directory")
}
