//! The one error type: what kind of failure it is, a stable code for scripts, and words for people.

use std::{fmt, io, path::Path};

use nix::libc;

/// The code of an error for which `is_shortage` holds.
pub const SHORTAGE: &str = "out_of_resources";

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Bad usage or input, or a request that can't be honoured.
    Refused,
    /// `delay`'s own failure.
    Failed,
    /// The check can't be run; carries the shell's code for the cause, 126 or 127.
    Unrunnable(u8),
    /// A signal arrived. Unwinding stops the children, then the process ends as that signal.
    Signal(i32),
}

#[derive(Debug, Clone)]
pub struct Error {
    pub kind: Kind,
    pub code: &'static str,
    pub message: String,
}

impl Error {
    pub fn refused(code: &'static str, message: impl Into<String>) -> Self {
        Self {
            kind: Kind::Refused,
            code,
            message: message.into(),
        }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::refused("usage", message)
    }

    pub fn failed(code: &'static str, message: impl Into<String>) -> Self {
        Self {
            kind: Kind::Failed,
            code,
            message: message.into(),
        }
    }

    pub fn unrunnable(exit: u8, message: impl Into<String>) -> Self {
        let code = if exit == 127 {
            "check_not_found"
        } else {
            "check_not_executable"
        };
        Self {
            kind: Kind::Unrunnable(exit),
            code,
            message: message.into(),
        }
    }

    pub fn signal(number: i32) -> Self {
        Self {
            kind: Kind::Signal(number),
            code: "signal",
            message: format!("stopped by signal {number}"),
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
        self.map_err(|cause| {
            let cause = cause.into();
            let code = match cause.kind() {
                io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => {
                    "access_denied"
                }
                _ if is_shortage(&cause) => SHORTAGE,
                _ => "io",
            };
            Error::failed(code, format!("can't {action}: {cause}"))
        })
    }

    fn at(self, action: &str, path: &Path) -> Result<T> {
        self.or_else(|cause| Err(cause).doing(&format!("{action} {}", path.display())))
    }
}

/// Whether the system is out of processes, memory or file descriptors, which may pass.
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
