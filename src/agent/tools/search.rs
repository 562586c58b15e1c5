//! A search of local files, for a woken turn in a host whose own searching needs its shell.

use std::{fmt, fs::File, io::Read, path::Path, time::Duration};

use ignore::{WalkBuilder, overrides::OverrideBuilder};
use regex::bytes::{Regex, RegexBuilder};
use serde_json::Value;

use super::{arguments::SearchArguments, definition::Definition};
use crate::{
    agent::{gate::STORE_IS_CLOSED, places::Places},
    error::{Error, IoContext, Result, refuse_if},
    sys::{files, stopwatch::Stopwatch},
    text,
};

const MAX_LINES: usize = 200;
const MAX_LINE_BYTES: usize = 300;
const MAX_FILE_BYTES: u64 = 64 * 1024 * 1024;
const MAX_TIME: Duration = Duration::from_secs(8);

/// The lines of the file that match, each after its name and number. A binary or unreadable file has none.
fn matches(path: &Path, shown: &str, pattern: &Regex) -> Vec<String> {
    let mut bytes = Vec::new();
    let is_read = File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes))
        .is_ok();
    if !is_read || bytes.contains(&0) || !pattern.is_match(&bytes) {
        return Vec::new();
    }
    let lines = bytes
        .split(|&byte| byte == b'\n')
        .zip(1..)
        .filter(|(line, _)| pattern.is_match(line));
    let describe = |(line, number): (&[u8], u64)| {
        format!(
            "{shown}:{number}:{}",
            text::head(String::from_utf8_lossy(line).trim_end(), MAX_LINE_BYTES)
        )
    };
    let mut found: Vec<_> = lines.take(MAX_LINES + 1).map(describe).collect();
    if bytes.len() as u64 == MAX_FILE_BYTES {
        found.push(format!(
            "{shown}: only the first {} MiB were searched",
            MAX_FILE_BYTES >> 20
        ));
    }
    found
}

fn bad(name: &str, cause: impl fmt::Display) -> Error {
    Error::usage(format!("bad {name}: {cause}"))
}

fn compile(pattern: &str) -> Result<Regex> {
    RegexBuilder::new(pattern)
        .multi_line(true)
        .crlf(true)
        .build()
        .map_err(|cause| bad("pattern", cause))
}

/// What is under `root`, in order, but for private folders and what git ignores.
fn walk(root: &Path, glob: Option<&str>, places: &Places) -> Result<ignore::Walk> {
    let mut globs = OverrideBuilder::new(root);
    for glob in ["!.git"].into_iter().chain(glob) {
        globs.add(glob).map_err(|cause| bad("glob", cause))?;
    }
    let places = places.clone();
    let is_open = move |entry: &ignore::DirEntry| {
        !entry.file_type().is_some_and(|kind| kind.is_dir()) || !places.is_private(entry.path())
    };
    let globs = globs.build().map_err(|cause| bad("glob", cause))?;
    Ok(WalkBuilder::new(root)
        .hidden(false)
        .overrides(globs)
        .sort_by_file_name(Ord::cmp)
        .filter_entry(is_open)
        .build())
}

/// `may_read` asks the host whether its own rules let the agent read a file unasked.
pub fn run(
    input: &Value,
    dir: &Path,
    places: &Places,
    may_read: impl Fn(&Path) -> Result<bool>,
) -> Result<String> {
    let query: SearchArguments = Definition::of_search().input(input)?.read()?;
    let pattern = query.pattern.as_deref().map(compile).transpose()?;
    let root = match &query.path {
        Some(path) => dir.join(files::with_home(path)),
        None => dir.into(),
    };
    refuse_if(places.is_private(&root), STORE_IS_CLOSED)?;
    root.metadata().at("search", &root)?;
    refuse_if(
        !may_read(&root)?,
        format_args!("the host does not let this turn read {}", root.display()),
    )?;

    let watch = Stopwatch::start();
    let mut lines = Vec::new();
    for entry in walk(&root, query.glob.as_deref(), places)?.flatten() {
        if watch.read() > MAX_TIME {
            lines.push(format!("(stopped after {MAX_TIME:?}: name a smaller path)"));
            break;
        }
        let path = entry.path();
        // A link is followed only where it is the very path that was asked for.
        if !entry.file_type().is_some_and(|kind| kind.is_file()) {
            continue;
        }
        let shown = path.strip_prefix(dir).unwrap_or(path).to_string_lossy();
        let found = match &pattern {
            Some(pattern) => matches(path, &shown, pattern),
            None => vec![shown.to_string()],
        };
        if !found.is_empty() && may_read(path)? {
            lines.extend(found);
        }
        if lines.len() > MAX_LINES {
            lines.truncate(MAX_LINES);
            lines.push(format!(
                "(stopped after {MAX_LINES} lines: narrow the search)"
            ));
            break;
        }
    }
    Ok(if lines.is_empty() {
        "Nothing was found.".into()
    } else {
        lines.join("\n")
    })
}
