//! A child's input and output, in bounded memory and without ever blocking.

use std::{
    io::{
        PipeReader, PipeWriter, Read, Write, {self},
    },
    os::{fd::AsFd, unix::process::CommandExt},
    process::{ChildStdin, Command, Stdio},
    thread,
};

use nix::{
    fcntl::{FcntlArg, OFlag, fcntl},
    poll::{PollFd, PollFlags},
};

use crate::error::{IoContext, Result};

const READ_BYTES: usize = 32 * 1024;
/// Just more than a pipe can hold.
const MAX_READS: usize = 33;

pub fn unblock(file: impl AsFd) -> Result<()> {
    fcntl(file, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).doing("set up a pipe")?;
    Ok(())
}

pub struct Output {
    /// `None` once the child has closed it.
    pipe: Option<PipeReader>,
    kept: Vec<u8>,
    keep: usize,
}

impl Output {
    /// Keeps at least the last `keep` bytes. Also gives the end for the child to write to.
    pub fn open(keep: usize) -> Result<(Self, PipeWriter)> {
        let (reader, writer) = io::pipe().doing("make a pipe")?;
        unblock(&reader)?;
        Ok((
            Self {
                pipe: Some(reader),
                kept: Vec::new(),
                keep,
            },
            writer,
        ))
    }

    pub fn has_overflowed(&self) -> bool {
        self.kept.len() > self.keep
    }

    pub fn readiness(&self) -> Option<PollFd<'_>> {
        Some(PollFd::new(self.pipe.as_ref()?.as_fd(), PollFlags::POLLIN))
    }

    /// Reads what is there now, and shows it to `see`. A flood can't keep us here.
    pub fn drain(&mut self, mut see: impl FnMut(&[u8])) {
        let mut buffer = [0; READ_BYTES];
        for _ in 0..MAX_READS {
            let Some(pipe) = &mut self.pipe else { return };
            let Ok(length) = pipe.read(&mut buffer) else {
                return;
            };
            if length == 0 {
                self.pipe = None;
                return;
            }
            see(&buffer[..length]);
            self.kept.extend_from_slice(&buffer[..length]);
            if self.kept.len() > 4 * self.keep {
                self.kept.drain(..self.kept.len() - 2 * self.keep);
            }
        }
    }

    pub fn finish(self) -> String {
        if let Some(pipe) = self.pipe {
            // At worst, whatever still writes to it gets SIGPIPE.
            let _ = hand_on(pipe, Stdio::null());
        }
        String::from_utf8_lossy(&self.kept).into_owned()
    }
}

/// A server that the child left behind would die of SIGPIPE if we closed its pipe, so `cat` inherits it.
pub fn hand_on(pipe: PipeReader, to: Stdio) -> io::Result<()> {
    fcntl(&pipe, FcntlArg::F_SETFL(OFlag::empty()))?;
    let mut command = Command::new("cat");
    command.stdin(pipe).stdout(to).stderr(Stdio::null());
    let mut cat = command.current_dir("/").process_group(0).spawn()?;
    thread::Builder::new().spawn(move || cat.wait())?;
    Ok(())
}

pub struct Input {
    /// `None` once all is sent, or the child has closed it.
    pipe: Option<ChildStdin>,
    bytes: Vec<u8>,
    sent: usize,
    allowed: usize,
}

impl Input {
    pub fn new(pipe: Option<ChildStdin>, bytes: Vec<u8>) -> Result<Self> {
        if let Some(pipe) = &pipe {
            unblock(pipe)?;
        }
        Ok(Self {
            pipe,
            bytes,
            sent: 0,
            allowed: 0,
        })
    }

    pub fn readiness(&self) -> Option<PollFd<'_>> {
        let pipe = self.pipe.as_ref().filter(|_| self.sent < self.allowed)?;
        Some(PollFd::new(pipe.as_fd(), PollFlags::POLLOUT))
    }

    /// Sends as much of the first `allowed` bytes as the pipe takes now.
    pub fn send(&mut self, allowed: usize) {
        let Some(pipe) = &mut self.pipe else { return };
        self.allowed = allowed.min(self.bytes.len());
        match pipe.write(&self.bytes[self.sent..self.allowed]) {
            Ok(length) => self.sent += length,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(_) => self.pipe = None,
        }
        if self.sent == self.bytes.len() {
            self.pipe = None;
        }
    }
}
