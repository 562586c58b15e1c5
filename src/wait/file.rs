//! A file as a condition: it exists, or a line of it matches. A log is followed from where the last look stopped.

use std::{
    fs,
    fs::File,
    io,
    io::{Read, Seek, SeekFrom},
    os::unix::fs::{DirEntryExt, FileExt, MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::{
    check_result::CheckResult,
    log_position::LogPosition,
    matching,
    matching::{Pattern, Scanner},
    schedule::Answer,
};
use crate::{
    error::{IoContext, Kind, Result, refuse_if},
    sys::{child::Supervisor, files, stopwatch::Stopwatch, wakeup},
    text,
};

const READ_BYTES: usize = 256 * 1024;
/// A last line with no line break counts as whole once the file has been left alone for so long.
const SETTLED: Duration = Duration::from_secs(1);
/// How many bytes before its position a file is known by.
const SEAL_BYTES: usize = 256;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FileCondition {
    pub path: PathBuf,
    pub pattern: Option<Pattern>,
    /// It is read only while it lies in this folder, wherever a link may come to lead.
    pub within: Option<PathBuf>,
}

/// The bytes just before `end`.
fn last_bytes(file: &File, end: u64) -> io::Result<Vec<u8>> {
    let start = end.saturating_sub(SEAL_BYTES as u64);
    let mut bytes = vec![0; (end - start) as usize];
    let length = file.read_at(&mut bytes, start)?;
    bytes.truncate(length);
    Ok(bytes)
}

fn seal(bytes: &[u8]) -> String {
    text::digest(&String::from_utf8_lossy(bytes))
}

struct Search<'a> {
    pattern: &'a Pattern,
    watch: Stopwatch,
    limit: Duration,
    supervisor: &'a mut dyn Supervisor,
}

impl Search<'_> {
    /// Returns whether it has come to the end of the file, or to a match.
    fn read_on(&mut self, mut file: &File, log: &mut LogPosition) -> Result<bool> {
        const WHAT: &str = "read it";
        let facts = file.metadata().doing(WHAT)?;
        let start = LogPosition {
            inode: facts.ino(),
            seal: seal(b""),
            ..LogPosition::default()
        };
        let mut seen = last_bytes(file, log.end).doing(WHAT)?;
        if facts.ino() != log.inode || seal(&seen) != log.seal {
            *log = start.clone();
            seen.clear();
        }
        let mut end = log.end;
        let mut scanner = Scanner::new(self.pattern)?;
        if log.is_mid_line {
            scanner.begin_mid_line();
        }
        let mut offset = file.seek(SeekFrom::Start(log.offset)).doing(WHAT)?;
        let mut buffer =
            vec![0; (facts.len().saturating_sub(offset) as usize).clamp(4096, READ_BYTES)];
        let is_at_end = loop {
            let length = file.read(&mut buffer).doing(WHAT)?;
            offset += length as u64;
            scanner.feed(&buffer[..length]);
            let fresh = offset.saturating_sub(end) as usize;
            seen.extend_from_slice(&buffer[length - fresh.min(SEAL_BYTES)..length]);
            seen.drain(..seen.len().saturating_sub(SEAL_BYTES));
            end = end.max(offset);
            if length == 0 || scanner.has_found() || self.watch.read() >= self.limit {
                break length == 0;
            }
            wakeup::check_signals()?;
            self.supervisor.look()?;
        };
        let is_settled = facts
            .modified()
            .is_ok_and(|time| time.elapsed().is_ok_and(|age| age >= SETTLED));
        let is_whole = is_at_end && is_settled && offset == facts.len();
        let found = if is_whole {
            scanner.finish()
        } else {
            scanner.found_so_far()
        };
        let was_written_anew = seal(&last_bytes(file, log.end).doing(WHAT)?) != log.seal;
        *log = match found {
            None if was_written_anew => start,
            found => LogPosition {
                inode: facts.ino(),
                offset: offset - scanner.unfinished_bytes() as u64,
                is_mid_line: scanner.is_mid_line(),
                end,
                seal: seal(&seen),
                found: found.map(|line| self.supervisor.masked(line)),
                former: None,
            },
        };
        Ok(is_at_end || log.found.is_some())
    }
}

impl FileCondition {
    /// `project` is where an agent may read unasked.
    pub fn new(
        typed: &str,
        pattern: Option<Pattern>,
        dir: &Path,
        project: Option<&Path>,
    ) -> Result<Self> {
        refuse_if(
            typed.is_empty() || typed.len() > 4096 || typed.contains('\0'),
            "that is no path",
        )?;
        let path = std::path::absolute(dir.join(files::with_home(typed.as_ref())))
            .doing("find the current directory")?;
        refuse_if(
            path.to_str().is_none(),
            format_args!("{} is not UTF-8", path.display()),
        )?;
        refuse_if(
            pattern.is_some() && path.metadata().is_ok_and(|file| !file.is_file()),
            format_args!(
                "{typed} is a folder, a pipe or a device; only a regular file can be matched"
            ),
        )?;
        let nearest = || path.ancestors().find_map(|part| part.canonicalize().ok());
        let within =
            project.filter(|project| nearest().is_some_and(|nearest| nearest.starts_with(project)));
        Ok(Self {
            path,
            pattern,
            within: within.map(PathBuf::from),
        })
    }

    pub fn reads_anywhere(&self) -> bool {
        self.pattern.is_some() && self.within.is_none()
    }

    pub fn describe(&self) -> String {
        format!(
            "file {}{}",
            text::shell_line([self.path.to_string_lossy()]),
            matching::in_words(self.pattern.as_ref())
        )
    }

    fn open(&self, path: &Path) -> io::Result<File> {
        // A named pipe would block.
        let file = File::options()
            .read(true)
            .custom_flags(nix::libc::O_NONBLOCK)
            .open(path)?;
        let opened = file.metadata()?;
        if !opened.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        if let Some(folder) = &self.within {
            let real = path.canonicalize()?;
            let named = real.symlink_metadata()?;
            if !real.starts_with(folder)
                || (named.dev(), named.ino()) != (opened.dev(), opened.ino())
            {
                return Err(io::Error::other("it leads out of the project"));
            }
        }
        Ok(file)
    }

    /// The file that was being read, if it has been given another name in its folder.
    fn rotated(&self, log: &LogPosition) -> Option<File> {
        if log.is_at_start()
            || self
                .path
                .metadata()
                .is_ok_and(|file| file.ino() == log.inode)
        {
            return None;
        }
        let mut entries = fs::read_dir(files::parent(&self.path)).ok()?.flatten();
        let entry = entries.find(|entry| entry.ino() == log.inode)?;
        let file = self.open(&entry.path()).ok()?;
        // The number of a deleted file may have gone to another. One that was empty can be known only by its name.
        let is_renamed = log.end > 0
            || entry
                .file_name()
                .to_str()?
                .starts_with(self.path.file_stem()?.to_str()?);
        (is_renamed && seal(&last_bytes(&file, log.end).ok()?) == log.seal).then_some(file)
    }

    /// Returns why no line has matched, for the case that none has.
    fn search(&self, mut search: Search<'_>, log: &mut LogPosition) -> Result<String> {
        // Its writer goes on with a rotated log until it is told to open the new one.
        let earlier = log.former.take();
        let renamed = self
            .rotated(log)
            .map(|file| (file, Box::new(std::mem::take(log))));
        let mut former = renamed
            .or_else(|| earlier.and_then(|earlier| Some((self.rotated(&earlier)?, earlier))));
        if let Some((file, position)) = &mut former {
            search.read_on(file, position)?;
            log.found = position.found.take();
        }
        let why = match self.open(&self.path) {
            _ if log.found.is_some() => String::new(),
            Ok(file) if search.read_on(&file, log)? => "no line matches".into(),
            Ok(_) => "no line matches as far as it has been read".into(),
            Err(cause) => why_not(&cause),
        };
        log.former = former.map(|(_, position)| position);
        Ok(why)
    }

    pub fn probe(
        &self,
        limit: Duration,
        log: &mut LogPosition,
        supervisor: &mut dyn Supervisor,
    ) -> Result<CheckResult> {
        let Some(pattern) = &self.pattern else {
            return Ok(match self.path.metadata() {
                Ok(_) => CheckResult::passed("it exists"),
                Err(cause) => CheckResult::not_yet(why_not(&cause)),
            });
        };
        let mut why = String::new();
        if log.found.is_none() {
            why = match self.search(
                Search {
                    pattern,
                    watch: Stopwatch::start(),
                    limit,
                    supervisor,
                },
                log,
            ) {
                Err(error) if error.kind == Kind::Io => error.message,
                searched => searched?,
            };
        }
        Ok(match &log.found {
            Some(line) => CheckResult::new(Answer::Passed, "a line matches", line),
            None => CheckResult::not_yet(why),
        })
    }
}

fn why_not(cause: &io::Error) -> String {
    if cause.kind() == io::ErrorKind::NotFound {
        "it doesn't exist".into()
    } else {
        cause.to_string()
    }
}
