//! A sleep that signals, ending children and other threads can cut short.
//!
//! Only the main thread sleeps here. A sleep may end early, so every caller looks at its clock again.

use std::{
    io::Read,
    os::{fd::AsFd, unix::net::UnixStream},
    sync::{
        Arc, LazyLock, Once,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use nix::{
    libc,
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::signal::{SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, Signal},
    unistd,
};

use crate::error::{Error, IoContext, Kind, Result};

/// Timers stop during suspend and ignore clock changes, so no sleep towards a deadline is longer.
pub const LONGEST_SLEEP: Duration = Duration::from_secs(30);

/// The signals that end a process unless it catches them, and that others send for that purpose.
pub const ENDING_SIGNALS: [Signal; 7] =
    [SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGALRM, SIGUSR1, SIGUSR2];

/// The end that a sleep listens to, and the end that ends it. If it can't be made, every sleep fails.
static PIPE: LazyLock<Result<(UnixStream, UnixStream)>> = LazyLock::new(|| {
    let (reader, writer) = UnixStream::pair().doing("make a pipe")?;
    reader
        .set_nonblocking(true)
        .and(writer.set_nonblocking(true))
        .doing("set up a pipe")?;
    Ok((reader, writer))
});
static CAUGHT: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

pub fn send() {
    if let Ok((_, writer)) = &*PIPE {
        // A full pipe ends a sleep too.
        let _ = unistd::write(writer, &[0]);
    }
}

fn send_on(signal: Signal) {
    LazyLock::force(&PIPE);
    // SAFETY: once the pipe is made, `send` is a single write.
    unsafe { signal_hook::low_level::register(signal as i32, send) }
        .expect("a signal that can be caught");
}

pub fn on_child_end() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| send_on(SIGCHLD));
}

/// From now on a signal that would end the process makes the next sleep fail, so that children are stopped first.
pub fn catch_signals() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        for signal in ENDING_SIGNALS
            .into_iter()
            .filter(|&signal| !is_ignored(signal as i32))
        {
            signal_hook::flag::register_usize(signal as i32, CAUGHT.clone(), signal as usize)
                .expect("a signal that can be caught");
            send_on(signal);
        }
    });
}

/// What `nohup` or the shell told us to ignore stays ignored.
fn is_ignored(signal: i32) -> bool {
    // SAFETY: with no new action, sigaction only fills in `current`, for which all zeroes are valid.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut current) == 0
            && current.sa_sigaction == libc::SIG_IGN
    }
}

pub fn caught_signal() -> Option<i32> {
    match CAUGHT.load(Ordering::SeqCst) {
        0 => None,
        signal => Some(signal as i32),
    }
}

pub fn check_signals() -> Result<()> {
    match caught_signal() {
        None => Ok(()),
        Some(signal) => Err(Error::new(
            Kind::Signal,
            format!("stopped by signal {signal}"),
        )),
    }
}

/// Whether a sleep on `file` would end at once.
pub fn is_ready(file: impl AsFd, event: PollFlags) -> bool {
    poll(&mut [PollFd::new(file.as_fd(), event)], PollTimeout::ZERO) == Ok(1)
}

/// Sleeps for at most `limit`, or with `None` until a wake-up comes.
pub fn sleep(limit: Option<Duration>) -> Result<()> {
    sleep_on(Vec::new(), limit)
}

/// The same, but also wakes when one of `files` is ready.
pub fn sleep_on(mut files: Vec<PollFd<'_>>, limit: Option<Duration>) -> Result<()> {
    check_signals()?;
    let timeout = match limit {
        None => PollTimeout::NONE,
        Some(limit) if limit.as_millis() == 0 => {
            std::thread::sleep(limit);
            PollTimeout::ZERO
        }
        // The kernel may stretch a poll by up to 0.5%. Aim short of the deadline, and let the caller come again.
        Some(limit) => {
            let millis = (limit - limit / 200).min(LONGEST_SLEEP).as_millis().max(1);
            PollTimeout::from(millis as u16)
        }
    };
    let mut reader = &PIPE.as_ref().map_err(Error::clone)?.0;
    files.push(PollFd::new(UnixStream::as_fd(reader), PollFlags::POLLIN));

    if poll(&mut files, timeout) != Ok(0) {
        let _ = reader.read(&mut [0; 512]);
    }
    check_signals()
}
