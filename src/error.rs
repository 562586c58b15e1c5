//! The one error type: its kind, which scripts see as a stable code, and words for people.

use std::{fmt, io, path::Path};

use nix::libc;
use serde::Serialize;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    // Bad usage or input, or a request that can't be honoured.
    Usage,
    AlreadyWatching,
    AmbiguousId,
    BadDuration,
    BadPath,
    BadPrompt,
    BadSession,
    BadTime,
    BadTool,
    CannotPause,
    ChainEnded,
    Ended,
    FindsItself,
    FollowUpExists,
    Idle,
    IntervalTooShort,
    NoGrant,
    NoHostProgram,
    NoJudge,
    NoSession,
    NoSuchHost,
    NoSuchPrompt,
    NoSuchTask,
    NotApproved,
    NotPaused,
    NotTheUser,
    Resuming,
    Running,
    SessionExpires,
    TooLong,
    TooManyTasks,
    Unbounded,
    Unparsable,
    WhichSession,
    Woken,

    // The check can't be run.
    CheckNotExecutable,
    CheckNotFound,

    // The process must end as a signal would end it, once its children are stopped.
    BrokenPipe,
    Signal,

    // `delay`'s own failures.
    AccessDenied,
    CheckBroken,
    Damaged,
    Io,
    Keeper,
    Locked,
    /// A child's reaper was killed, so nobody knows how the child ended.
    Lost,
    NewerFormat,
    Orphan,
    /// The system is out of processes, memory or file descriptors, which may pass.
    OutOfResources,
    Plugin,
    Runner,
    Service,
    StillRunning,
    /// A child's supervisor has stopped it, and knows why.
    Withdrawn,
}

#[derive(Debug, Clone, Serialize)]
pub struct Error {
    #[serde(rename = "code")]
    pub kind: Kind,
    pub message: String,
}

impl Error {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
        }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(Kind::Usage, message)
    }

    /// For a check that can't be run, for the reason that a shell gives this exit code.
    pub fn unrunnable(exit_code: u8, message: impl Into<String>) -> Self {
        match exit_code {
            127 => Self::new(Kind::CheckNotFound, message),
            _ => Self::new(Kind::CheckNotExecutable, message),
        }
    }

    /// Says where the error arose, such as the flag whose value was refused.
    #[must_use]
    pub fn within(mut self, place: impl fmt::Display) -> Self {
        self.message = format!("{place}: {}", self.message);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Names the action, and the path, behind an I/O error.
pub trait IoContext<T> {
    fn doing(self, action: &str) -> Result<T>;
    fn at(self, action: &str, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> IoContext<T> for Result<T, E> {
    fn doing(self, action: &str) -> Result<T> {
        self.map_err(|cause| io_error(action, &cause.into()))
    }

    fn at(self, action: &str, path: &Path) -> Result<T> {
        self.map_err(|cause| io_error(&format!("{action} {}", path.display()), &cause.into()))
    }
}

fn io_error(action: &str, cause: &io::Error) -> Error {
    let kind = match cause.kind() {
        io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => Kind::AccessDenied,
        _ if is_shortage(cause) => Kind::OutOfResources,
        _ => Kind::Io,
    };
    Error::new(kind, format!("can't {action}: {cause}"))
}

/// Whether the system is out of processes, memory or file descriptors.
pub fn is_shortage(cause: &io::Error) -> bool {
    matches!(
        cause.raw_os_error(),
        Some(libc::EAGAIN | libc::ENOMEM | libc::EMFILE | libc::ENFILE)
    )
}

/// Turns "no such file" into `None`.
pub fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Refuses with `message` as a usage error when `wrong` holds.
pub fn refuse_if(wrong: bool, message: impl fmt::Display) -> Result<()> {
    if wrong {
        Err(Error::usage(message.to_string()))
    } else {
        Ok(())
    }
}
