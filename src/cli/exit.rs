//! The exit codes that users see.

use crate::{
    error::{Error, Kind, Result},
    sys::wakeup,
    wait::schedule::Outcome,
};

/// A command's exit code.
pub type Exit = Result<u8>;

pub const SUCCESS: u8 = 0;
pub const FAILURE: u8 = 1;

pub fn for_outcome(outcome: Outcome) -> u8 {
    match outcome {
        Outcome::Elapsed | Outcome::Succeeded => SUCCESS,
        Outcome::Failed => FAILURE,
        Outcome::Cancelled => 3,
        Outcome::TimedOut => 124,
        Outcome::Error => 125,
    }
}

/// The signal that should end the process, if the error stands for one.
pub fn signal_in(error: &Error) -> Option<i32> {
    match error.kind {
        Kind::BrokenPipe => Some(signal_hook::consts::SIGPIPE),
        Kind::Signal => wakeup::caught_signal(),
        _ => None,
    }
}

pub fn for_error(error: &Error) -> u8 {
    use crate::error::Kind::*;
    if let Some(signal) = signal_in(error) {
        return 128 + signal as u8;
    }
    match error.kind {
        Usage | AlreadyWatching | AmbiguousId | BadDuration | BadPath | BadPrompt | BadSession
        | BadTime | BadTool | CannotPause | ChainEnded | Ended | FindsItself | FollowUpExists
        | Idle | IntervalTooShort | NoGrant | NoHostProgram | NoJudge | NoSession | NoSuchHost
        | NoSuchPrompt | NoSuchTask | NotApproved | NotPaused | NotTheUser | Resuming | Running
        | SessionExpires | TooLong | TooManyTasks | Unbounded | Unparsable | WhichSession
        | Woken => 2,
        AccessDenied | BrokenPipe | CheckBroken | Damaged | Io | Keeper | Locked | Lost
        | NewerFormat | Orphan | OutOfResources | Plugin | Runner | Service | Signal
        | StillRunning | Withdrawn => 125,
        CheckNotExecutable => 126,
        CheckNotFound => 127,
    }
}
