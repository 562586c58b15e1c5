//! A search of local files, for a woken turn in a host whose own searching needs its shell.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    time::Duration,
};

use ignore::{WalkBuilder, overrides::OverrideBuilder};
use regex::bytes::{Regex, RegexBuilder};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{gate::STORE_IS_CLOSED, places::Places};
use crate::{
    error::{Error, IoContext, Result, refuse_if},
    sys::{files, stopwatch::Stopwatch},
    text,
};

pub const NAME: &str = "delay_search";
const MAX_LINES: usize = 200;
const MAX_LINE_BYTES: usize = 300;
const MAX_FILE_BYTES: u64 = 64 * 1024 * 1024;
const MAX_TIME: Duration = Duration::from_secs(8);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Query {
    pattern: Option<String>,
    path: Option<PathBuf>,
    glob: Option<String>,
}

pub fn definition() -> Value {
    let text = |description: &str| json!({ "type": "string", "description": description });
    let properties = json!({
        "pattern": text("A regular expression; (?i) ignores case. Without it, files are listed"),
        "path": text("A file or folder; by default, the current one"),
        "glob": text("Only such files, as in *.rs"),
    });
    json!({
        "name": NAME,
        "description": "Search or list local files, in a turn that delay woke, where the shell is closed. Skips what git ignores.",
        "parameters": { "type": "object", "properties": properties, "additionalProperties": false },
    })
}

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

/// `may_read` asks the host whether its own rules let the agent read a file unasked.
pub fn run(
    input: &Value,
    dir: &Path,
    places: &Places,
    may_read: impl Fn(&Path) -> Result<bool>,
) -> Result<String> {
    let bad =
        |name: &str, cause: &dyn std::fmt::Display| Error::usage(format!("bad {name}: {cause}"));
    let query = Query::deserialize(input).map_err(|cause| bad("arguments", &cause))?;
    let pattern = query.pattern.filter(|pattern| !pattern.is_empty());
    let pattern = pattern.map(|pattern| {
        RegexBuilder::new(&pattern)
            .multi_line(true)
            .crlf(true)
            .build()
    });
    let pattern = pattern
        .transpose()
        .map_err(|cause| bad("pattern", &cause))?;
    let root = dir.join(files::with_home(&query.path.unwrap_or_default()));
    refuse_if(places.is_private(&root), STORE_IS_CLOSED)?;
    root.metadata().at("search", &root)?;
    refuse_if(
        !may_read(&root)?,
        format_args!("the host does not let this turn read {}", root.display()),
    )?;

    let mut globs = OverrideBuilder::new(&root);
    globs.add("!.git").map_err(|cause| bad("glob", &cause))?;
    if let Some(glob) = query.glob.filter(|glob| !glob.is_empty()) {
        globs.add(&glob).map_err(|cause| bad("glob", &cause))?;
    }
    let private = places.clone();
    let walk = WalkBuilder::new(&root)
        .hidden(false)
        .overrides(globs.build().map_err(|cause| bad("glob", &cause))?)
        .sort_by_file_name(Ord::cmp)
        .filter_entry(move |entry| {
            !entry.file_type().is_some_and(|kind| kind.is_dir())
                || !private.is_private(entry.path())
        })
        .build();

    let watch = Stopwatch::start();
    let mut lines = Vec::new();
    for entry in walk.flatten() {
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
        let found = pattern.as_ref().map_or_else(
            || vec![shown.to_string()],
            |pattern| matches(path, &shown, pattern),
        );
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
