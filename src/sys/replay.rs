//! Gives one child after another the same stdin, and takes from it no more than they ask for.

use std::{
    fs::File,
    io,
    io::{PipeReader, PipeWriter, Read, Seek, SeekFrom, Write},
    os::{fd::AsFd, unix::fs::FileTypeExt},
    process::Command,
};

use nix::poll::{PollFd, PollFlags};
use tempfile::SpooledTempFile;

use super::{pipes, platform, wakeup::is_ready};
use crate::error::{IoContext, Result};

pub const CHUNK: usize = 256 * 1024;
/// More than this of a stream is kept in a temporary file.
pub const IN_MEMORY: usize = 1024 * 1024;

/// The start of a stream is only lent, a page at a time. A child that reads on past this is fed in bulk.
const LENT_BYTES: u64 = 64 * 1024;
const PAGE: usize = 4096;

pub struct Stdin {
    file: File,
    kind: Source,
}

enum Source {
    /// A terminal or another device, which has nothing to repeat.
    Device,
    File {
        start: u64,
    },
    Stream(Recording),
}

struct Recording {
    kept: SpooledTempFile,
    length: u64,
    is_complete: bool,
}

/// The pipe to one child.
pub struct Feed<'a> {
    stdin: &'a File,
    recording: &'a mut Recording,
    /// `None` once all is sent.
    pipe: Option<PipeWriter>,
    /// The child's end, to see what it has left unread.
    far_end: PipeReader,
    sent: u64,
    /// Bytes that are in the pipe, but also still in stdin, for whoever reads that after a child that doesn't.
    lent: usize,
}

impl Stdin {
    pub fn new() -> io::Result<Self> {
        let mut file = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let kind = match file.metadata()?.file_type() {
            kind if kind.is_fifo() || kind.is_socket() => Source::Stream(Recording {
                kept: SpooledTempFile::new(IN_MEMORY),
                length: 0,
                is_complete: false,
            }),
            kind if kind.is_file() => Source::File {
                start: file.stream_position()?,
            },
            _ => Source::Device,
        };
        Ok(Self { file, kind })
    }

    /// Gives `command` its stdin, from the start.
    pub fn connect(&mut self, command: &mut Command) -> Result<Option<Feed<'_>>> {
        match &mut self.kind {
            Source::Device => Ok(None),
            Source::File { start } => self
                .file
                .seek(SeekFrom::Start(*start))
                .doing("rewind stdin")
                .map(|_| None),
            Source::Stream(recording) => {
                let (far_end, pipe) = io::pipe().doing("make a pipe")?;
                pipes::unblock(&pipe)?;
                platform::set_pipe_size(
                    &pipe,
                    if recording.length < LENT_BYTES {
                        PAGE
                    } else {
                        CHUNK
                    },
                );
                command.stdin(far_end.try_clone().doing("make a pipe")?);
                Ok(Some(Feed {
                    stdin: &self.file,
                    recording,
                    pipe: Some(pipe),
                    far_end,
                    sent: 0,
                    lent: 0,
                }))
            }
        }
    }
}

impl Feed<'_> {
    fn needs_stdin(&self) -> bool {
        self.lent == 0 && self.sent == self.recording.length && !self.recording.is_complete
    }

    pub fn readiness(&self) -> Option<PollFd<'_>> {
        let pipe = self.pipe.as_ref()?;
        Some(
            if self.needs_stdin() && is_ready(pipe, PollFlags::POLLOUT) {
                PollFd::new(self.stdin.as_fd(), PollFlags::POLLIN)
            } else {
                PollFd::new(pipe.as_fd(), PollFlags::POLLOUT)
            },
        )
    }

    fn record(&mut self, buffer: &mut [u8]) -> io::Result<()> {
        let length = self.stdin.read(buffer)?;
        self.recording.kept.seek(SeekFrom::End(0))?;
        self.recording.kept.write_all(&buffer[..length])?;
        self.recording.length += length as u64;
        self.recording.is_complete = length == 0;
        Ok(())
    }

    /// Does what can be done without waiting.
    pub fn advance(&mut self, buffer: &mut [u8]) -> io::Result<()> {
        let Some(pipe) = &self.pipe else {
            return Ok(());
        };
        if self.lent > 0 {
            if is_ready(pipe, PollFlags::POLLOUT) {
                if self.sent + self.lent as u64 >= LENT_BYTES {
                    platform::set_pipe_size(pipe, CHUNK);
                }
                let lent = std::mem::take(&mut self.lent);
                self.record(&mut buffer[..lent])?;
                self.sent = self.recording.length;
            }
        } else if self.sent < self.recording.length {
            self.recording.kept.seek(SeekFrom::Start(self.sent))?;
            let length = self.recording.kept.read(buffer)?;
            match (&*pipe).write(&buffer[..length]) {
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {}
                written => self.sent += written? as u64,
            }
        } else if self.recording.is_complete {
            self.pipe = None;
        } else if is_ready(pipe, PollFlags::POLLOUT) && is_ready(self.stdin, PollFlags::POLLIN) {
            if self.sent < LENT_BYTES {
                self.lent = platform::lend(self.stdin, pipe, PAGE).unwrap_or(0);
            }
            if self.lent == 0 {
                self.record(buffer)?;
            }
        }
        Ok(())
    }

    /// Once the child has ended, takes out of stdin what it has read of the bytes that were lent.
    pub fn finish(mut self, buffer: &mut [u8]) -> io::Result<()> {
        if self.lent == 0 {
            return Ok(());
        }
        self.pipe = None;
        let unread = self.far_end.read(buffer)?;
        match self.lent.saturating_sub(unread) {
            0 => Ok(()),
            read => self.record(&mut buffer[..read]),
        }
    }
}
