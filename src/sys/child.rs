//! Runs one child in its own process group, within a time limit and in bounded memory.

use std::{
    io,
    io::{PipeReader, PipeWriter, Read, Write},
    os::{fd::AsFd, unix::process::CommandExt},
    process::{Command, Stdio},
    time::Duration,
};

use nix::{
    fcntl::{FcntlArg, OFlag, fcntl},
    poll::{PollFd, PollFlags},
    unistd::{ForkResult, Pid, fork, setpgid, setsid},
};

use super::{reaper, reaper::Reaper, wakeup};
use crate::{
    error::{IoContext, Kind, Result, is_shortage},
    text,
    time::clock::Stopwatch,
};

/// How much of the end of a child's output is kept.
pub const KEPT_OUTPUT: usize = 16 * 1024;
/// How much is kept of a model's answer, which is parsed.
pub const KEPT_ANSWER: usize = 1024 * 1024;
/// How long a child waits for a free process, and how often it tries.
const START_TIME: Duration = Duration::from_secs(10);
const START_AGAIN: Duration = Duration::from_millis(50);

/// Whoever runs a child: says where it runs, and looks in on it.
pub trait Supervisor {
    /// A command under a reaper. In a session of its own, a child that asks for a password fails at once; it could never get the terminal.
    fn command(&self, program: &str) -> Result<Command> {
        let mut command = Command::new(program);
        reaper::attach(&mut command);
        detach(&mut command);
        Ok(command)
    }

    /// A process of the child's could not be stopped.
    fn left_running(&mut self) {}

    /// Returns how soon to look again. An error stops the child, and is passed on.
    fn look(&mut self) -> Result<Duration>;

    /// How many bytes of its input the child may have by now.
    fn may_feed(&self) -> usize {
        usize::MAX
    }

    fn output(&mut self, _bytes: &[u8]) {}

    /// What may be kept of the child's output.
    fn masked(&self, output: String) -> String {
        output
    }
}

/// What becomes of stdout.
#[derive(Clone, Copy, PartialEq)]
pub enum Capture {
    /// Shares one pipe with stderr, which keeps their order.
    Merged,
    /// Kept apart: the last so many bytes.
    Tail(usize),
    /// Kept apart and whole; the child is stopped if it writes more than `KEPT_ANSWER`.
    Whole,
}

pub struct Job {
    pub command: Command,
    pub input: Option<String>,
    pub capture: Capture,
    pub limit: Duration,
}

#[derive(Debug, PartialEq)]
pub enum End {
    /// As a shell reports it: a signal is 128 plus its number.
    Exited(i32),
    /// Never started: 127 if it wasn't found, else 126. The cause is in `stderr`.
    NotStarted(i32),
    TimedOut,
    Flooded,
}

pub struct Ran {
    pub end: End,
    /// It was to be stopped, but it or something that it started runs on.
    pub left_running: bool,
    /// As it was written, so that it can be parsed. What is kept of it must be masked, as `stderr` is.
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    /// What became of a child that ran past `limit`, to follow its name.
    pub fn stop_in_words(&self, limit: &str) -> String {
        if self.left_running {
            format!("could not be stopped whole after {limit}, and still runs")
        } else {
            format!("was stopped after {limit}")
        }
    }
}

/// The end of a child's output, without colours and trailing space.
pub fn evidence(output: &str) -> String {
    text::tail(
        console::strip_ansi_codes(output)
            .replace("\r\n", "\n")
            .trim_end(),
        KEPT_OUTPUT,
    )
}

/// Has the child start a session of its own, with no terminal.
pub fn detach(command: &mut Command) {
    // SAFETY: setsid is safe to call between fork and exec.
    unsafe { command.pre_exec(|| Ok(setsid().map(drop)?)) };
}

/// Has the program run detached, as no descendant of ours: a host that ends its own child ends all under it.
/// What is started and waited for is only a go-between, which exits at once.
pub fn disown(command: &mut Command) {
    // SAFETY: the forked child has one thread, and fork and _exit are safe to call there.
    unsafe {
        command.pre_exec(|| match fork()? {
            ForkResult::Parent { .. } => nix::libc::_exit(0),
            ForkResult::Child => Ok(()),
        })
    };
    detach(command);
}

fn unblock(file: impl AsFd) -> Result<()> {
    fcntl(file, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))
        .map(drop)
        .doing("set up a pipe")
}

struct Stream {
    pipe: Option<PipeReader>,
    kept: Vec<u8>,
    keep: usize,
}

impl Stream {
    fn open(keep: usize) -> Result<(Self, PipeWriter)> {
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

    /// Reads what is there now, but no more than a pipe can hold, so that a flood can't keep us here.
    fn drain(&mut self, supervisor: &mut dyn Supervisor) {
        let mut buffer = [0; 32 * 1024];
        for _ in 0..33 {
            match self.pipe.as_mut().map(|pipe| pipe.read(&mut buffer)) {
                Some(Ok(0)) => self.pipe = None,
                Some(Ok(length)) => {
                    supervisor.output(&buffer[..length]);
                    self.kept.extend_from_slice(&buffer[..length]);
                    if self.kept.len() > 4 * self.keep {
                        self.kept.drain(..self.kept.len() - 2 * self.keep);
                    }
                }
                _ => return,
            }
        }
    }

    /// A server that the child left behind would die of SIGPIPE if we closed its pipe, so `cat` inherits it.
    fn finish(self) -> String {
        if let Some(pipe) = self
            .pipe
            .filter(|pipe| fcntl(pipe, FcntlArg::F_SETFL(OFlag::empty())).is_ok())
        {
            let mut sink = Command::new("cat");
            sink.stdin(pipe)
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .current_dir("/")
                .process_group(0);
            if let Ok(mut sink) = sink.spawn() {
                let _ = std::thread::Builder::new().spawn(move || sink.wait());
            }
        }
        String::from_utf8_lossy(&self.kept).into_owned()
    }
}

/// Waits a while for a free process, if there is none.
fn start(
    command: &mut Command,
    limit: Duration,
    supervisor: &mut dyn Supervisor,
) -> Result<io::Result<Reaper>> {
    let watch = Stopwatch::start();
    loop {
        match command.spawn() {
            Err(cause)
                if cause.kind() == io::ErrorKind::WouldBlock
                    && watch.read() < limit.min(START_TIME) =>
            {
                wakeup::sleep(Some(supervisor.look()?.min(START_AGAIN)))?;
            }
            // No fault of the command's.
            Err(cause) if is_shortage(&cause) => return Err(cause).doing("start a process"),
            started => return Ok(started.map(Reaper)),
        }
    }
}

fn not_started(command: &Command, cause: &io::Error) -> Ran {
    let end = End::NotStarted(if cause.kind() == io::ErrorKind::NotFound {
        127
    } else {
        126
    });
    let dir = command.get_current_dir().unwrap_or(".".as_ref());
    let is_there = || which::which_in(command.get_program(), std::env::var_os("PATH"), dir).is_ok();
    let hint = if end == End::NotStarted(127) && is_there() {
        "; check its #! line, and that it has no CRLF line ends"
    } else {
        ""
    };
    let stderr = format!(
        "can't run {}: {cause}{hint}",
        command.get_program().display()
    );
    Ran {
        end,
        left_running: false,
        stdout: String::new(),
        stderr,
    }
}

/// The job's command must have a reaper attached, as those of an supervisor do.
pub fn run(job: Job, supervisor: &mut dyn Supervisor) -> Result<Ran> {
    let Job {
        mut command,
        input,
        capture,
        limit,
    } = job;
    wakeup::catch_signals();
    wakeup::on_child_end();
    let (mut out, out_end) = Stream::open(match capture {
        Capture::Merged => KEPT_OUTPUT,
        Capture::Tail(keep) => keep,
        Capture::Whole => KEPT_ANSWER,
    })?;
    let (mut err, err_end) = Stream::open(KEPT_OUTPUT)?;
    let err_end = Some(err_end)
        .filter(|_| capture != Capture::Merged)
        .map_or_else(|| out_end.try_clone(), Ok)
        .doing("make a pipe")?;
    let stdin = if input.is_some() {
        Stdio::piped()
    } else {
        Stdio::null()
    };
    // SAFETY: as is setpgid. It fails for a detached child, which has its own group already.
    unsafe { command.pre_exec(|| Ok(_ = setpgid(Pid::from_raw(0), Pid::from_raw(0)))) };
    command.stdin(stdin).stdout(out_end).stderr(err_end);
    let mut child = match start(&mut command, limit, supervisor)? {
        Ok(child) => child,
        Err(cause) => return Ok(not_started(&command, &cause)),
    };
    let watch = Stopwatch::start();
    // It holds our copies of the pipes' write ends.
    drop(command);
    let mut stdin = child.0.stdin.take();
    let input = input.as_deref().unwrap_or_default().as_bytes();
    let mut sent = 0;

    let mut follow = || {
        stdin.as_ref().map(unblock).transpose()?;
        loop {
            let code = child.exit_code()?;
            out.drain(supervisor);
            err.drain(supervisor);
            if capture == Capture::Whole && out.kept.len() > KEPT_ANSWER {
                return Ok(End::Flooded);
            }
            if let Some(code) = code {
                return Ok(End::Exited(code));
            }
            let Some(left) = limit.checked_sub(watch.read()) else {
                return Ok(End::TimedOut);
            };
            let allowed = &input[sent..supervisor.may_feed().min(input.len())];
            let feeding = !allowed.is_empty();
            if let Some(pipe) = stdin.as_mut() {
                match pipe.write(allowed) {
                    Ok(length) => sent += length,
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                    Err(_) => stdin = None,
                }
                stdin.take_if(|_| sent == input.len());
            }
            let readable = [&out.pipe, &err.pipe]
                .into_iter()
                .flatten()
                .map(|pipe| PollFd::new(pipe.as_fd(), PollFlags::POLLIN));
            let writable = stdin
                .iter()
                .filter(|_| feeding)
                .map(|pipe| PollFd::new(pipe.as_fd(), PollFlags::POLLOUT));
            wakeup::sleep_on(
                readable.chain(writable).collect(),
                Some(left.min(supervisor.look()?)),
            )?;
        }
    };
    let end: Result<End> = follow();
    let left_running = !child.stop();
    if left_running && !end.as_ref().is_err_and(|error| error.kind == Kind::Lost) {
        supervisor.left_running();
    }
    let end = end?;
    out.drain(supervisor);
    err.drain(supervisor);
    Ok(Ran {
        end,
        left_running,
        stdout: out.finish(),
        stderr: supervisor.masked(err.finish()),
    })
}

/// Runs a short command that nobody needs to look in on. Returns whether it succeeded, and what it printed.
pub fn ask(mut command: Command, limit: Duration) -> Result<(bool, String)> {
    struct Nobody;
    impl Supervisor for Nobody {
        fn look(&mut self) -> Result<Duration> {
            Ok(Duration::MAX)
        }
    }
    reaper::attach(&mut command);
    let ran = run(
        Job {
            command,
            input: None,
            capture: Capture::Merged,
            limit,
        },
        &mut Nobody,
    )?;
    Ok((
        ran.end == End::Exited(0),
        evidence(&(ran.stdout + &ran.stderr)),
    ))
}
