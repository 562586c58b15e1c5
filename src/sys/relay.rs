//! Runs a command as if `delay` were not there, except that its stdout is held back until it is known to be wanted.

use std::{
    fs::File,
    io,
    io::{PipeReader, PipeWriter, Read, Seek, Write},
    os::{fd::AsFd, unix::process::ExitStatusExt},
    process::{Command, Stdio},
    time::Duration,
};

use nix::{
    poll::{PollFd, PollFlags, poll},
    sys::signal::{Signal, kill},
    unistd::{Pid, getpgrp, tcgetpgrp},
};
use tempfile::{SpooledData, SpooledTempFile};

pub use super::replay::Stdin;
use super::{
    child::{
        ChildEnd, KEPT_OUTPUT, Supervisor, Unwatched, {self},
    },
    pipes, platform,
    reaper::Reaper,
    replay::{CHUNK, IN_MEMORY},
    stopwatch::Stopwatch,
    wakeup,
};
use crate::{
    error::{IoContext, Kind, Result},
    text,
};

/// How often the end of a child is looked for once a signal has made `wakeup` useless.
const GLANCE_MILLIS: u8 = 10;
/// More than a pipe holds, so that a child which has ended is read to its end.
const MAX_READS: usize = 8;

/// One of the child's outputs.
struct Stream {
    /// `None` at its end.
    pipe: Option<PipeReader>,
    tail: Vec<u8>,
}

impl Stream {
    fn open() -> Result<(Self, PipeWriter)> {
        let (reader, writer) = io::pipe().doing("make a pipe")?;
        pipes::unblock(&reader)?;
        Ok((
            Self {
                pipe: Some(reader),
                tail: Vec::new(),
            },
            writer,
        ))
    }

    fn readiness(&self) -> Option<PollFd<'_>> {
        Some(PollFd::new(self.pipe.as_ref()?.as_fd(), PollFlags::POLLIN))
    }

    fn drain(&mut self, buffer: &mut [u8], to: &mut impl Write) -> io::Result<()> {
        for _ in 0..MAX_READS {
            let Some(pipe) = &mut self.pipe else { break };
            let Ok(length) = pipe.read(buffer) else { break };
            if length >= 64 * 1024 && self.tail.is_empty() {
                platform::set_pipe_size(&*pipe, CHUNK);
            }
            if length == 0 {
                self.pipe = None;
            }
            to.write_all(&buffer[..length])?;
            self.tail
                .extend_from_slice(&buffer[length.saturating_sub(KEPT_OUTPUT)..length]);
            self.tail
                .drain(..self.tail.len().saturating_sub(KEPT_OUTPUT));
        }
        Ok(())
    }

    /// What the child has left running goes on writing, to `to`.
    fn let_go(self, to: impl Into<Stdio>) {
        if let Some(pipe) = self.pipe {
            let _ = pipes::hand_on(pipe, to.into());
        }
    }
}

pub struct Relayed {
    pub end: ChildEnd,
    stdout: Stream,
    held: SpooledTempFile,
    /// The end of what it wrote to stderr.
    errors: String,
}

impl Relayed {
    /// The ends of its stdout and its stderr.
    pub fn last_words(&self) -> String {
        format!(
            "{}\n\n{}",
            String::from_utf8_lossy(&self.stdout.tail),
            self.errors
        )
    }

    pub fn release_stdout(self, mut to: File) -> io::Result<()> {
        match self.held.into_inner() {
            SpooledData::InMemory(bytes) => to.write_all(bytes.get_ref())?,
            SpooledData::OnDisk(mut file) => {
                file.rewind()?;
                io::copy(&mut file, &mut to)?;
            }
        }
        self.stdout.let_go(to);
        Ok(())
    }

    pub fn discard_stdout(self) {
        self.stdout.let_go(Stdio::null());
    }
}

/// With a time limit it runs under a reaper, and so has no terminal. Otherwise it is a plain child.
struct Running {
    process: Reaper,
    limit: Option<Duration>,
    watch: Stopwatch,
    is_signalled: bool,
}

impl Running {
    fn end(&mut self) -> Result<Option<ChildEnd>> {
        if let Some(status) = self.process.0.try_wait().doing("wait for the command")? {
            return Ok(status
                .code()
                .or(status.signal().map(|signal| 128 + signal))
                .map(ChildEnd::Exited));
        }
        let caught = wakeup::caught_signal().filter(|_| !self.is_signalled);
        self.is_signalled |= caught.is_some();
        match (self.limit, caught) {
            (Some(limit), _) if self.is_signalled || self.watch.read() >= limit => {
                self.process.stop();
                return Ok(Some(caught.map_or(ChildEnd::TimedOut, |signal| {
                    ChildEnd::Exited(128 + signal)
                })));
            }
            (None, Some(signal)) => self.pass_on(signal),
            _ => {}
        }
        Ok(None)
    }

    fn pass_on(&self, signal: i32) {
        let Ok(signal) = Signal::try_from(signal) else {
            return;
        };
        let is_in_front =
            File::open("/dev/tty").is_ok_and(|terminal| tcgetpgrp(terminal) == Ok(getpgrp()));
        // A key's signal has reached the child too.
        if !(is_in_front && matches!(signal, Signal::SIGINT | Signal::SIGQUIT)) {
            let _ = kill(Pid::from_raw(self.process.0.id() as i32), signal);
        }
    }

    fn sleep_on(&self, mut files: Vec<PollFd<'_>>) -> Result<()> {
        if self.is_signalled {
            let _ = poll(&mut files, GLANCE_MILLIS);
            return Ok(());
        }
        match wakeup::sleep_on(
            files,
            self.limit
                .map(|limit| limit.saturating_sub(self.watch.read())),
        ) {
            Err(error) if error.kind == Kind::Signal => Ok(()),
            slept => slept,
        }
    }
}

impl Drop for Running {
    /// For when its output can't be kept.
    fn drop(&mut self) {
        if self.limit.is_some() {
            self.process.stop();
        } else {
            let _ = self.process.0.kill();
        }
    }
}

/// Stderr that can't be written is no reason to stop the command.
struct Stderr;

impl Write for Stderr {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let _ = io::stderr().write_all(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn run(
    program: &str,
    args: &[String],
    stdin: &mut Stdin,
    limit: Option<Duration>,
) -> Result<Relayed> {
    wakeup::catch_signals();
    wakeup::on_child_end();
    let mut command = if limit.is_some() {
        Unwatched.command(program)?
    } else {
        Command::new(program)
    };
    let (mut stdout, stdout_end) = Stream::open()?;
    let (mut stderr, stderr_end) = Stream::open()?;
    let mut feed = stdin.connect(command.args(args).stdout(stdout_end).stderr(stderr_end))?;
    let mut held = SpooledTempFile::new(IN_MEMORY);
    let process = match command.spawn() {
        Ok(process) => Reaper(process),
        Err(cause) => {
            let ran = child::not_started(&command, &cause);
            stdout.pipe = None;
            let _ = writeln!(Stderr, "delay: {}", text::one_line(&ran.stderr));
            return Ok(Relayed {
                end: ran.end,
                stdout,
                held,
                errors: String::new(),
            });
        }
    };
    // It holds our copies of the pipes' other ends.
    drop(command);
    let mut running = Running {
        process,
        limit,
        watch: Stopwatch::start(),
        is_signalled: false,
    };
    let mut buffer = vec![0; CHUNK];
    let end = loop {
        let end = running.end()?;
        stdout
            .drain(&mut buffer, &mut held)
            .doing("keep the command's output in the temporary folder")?;
        stderr
            .drain(&mut buffer, &mut Stderr)
            .doing("pass on stderr")?;
        if let Some(end) = end {
            break end;
        }
        if let Some(feed) = &mut feed {
            feed.advance(&mut buffer)
                .doing("keep stdin for the next attempt")?;
        }
        let files = [
            stdout.readiness(),
            stderr.readiness(),
            feed.as_ref().and_then(|feed| feed.readiness()),
        ];
        running.sleep_on(files.into_iter().flatten().collect())?;
    };
    if let Some(feed) = feed {
        feed.finish(&mut buffer)
            .doing("keep stdin for the next attempt")?;
    }
    let errors = String::from_utf8_lossy(&stderr.tail).into_owned();
    stderr.let_go(io::stderr());
    Ok(Relayed {
        end,
        stdout,
        held,
        errors,
    })
}
