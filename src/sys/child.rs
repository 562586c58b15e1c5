//! Runs one child in its own process group, within a time limit and in bounded memory.

use std::{
    env, io,
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, Stdio},
    time::Duration,
};

use nix::unistd::{Pid, setpgid};

use super::{
    detach,
    pipes::{Input, Output},
    reaper,
    reaper::Reaper,
    stopwatch::Stopwatch,
    wakeup,
};
use crate::{
    error::{IoContext, Kind, Result, is_shortage},
    text,
};

/// How much of the end of a child's output is kept.
pub const KEPT_OUTPUT: usize = 16 * 1024;
/// How much is kept of a model's answer, which is parsed.
pub const KEPT_ANSWER: usize = 1024 * 1024;
/// How long a child waits for a free process, and how often it tries.
const START_TIME: Duration = Duration::from_secs(10);
const START_AGAIN: Duration = Duration::from_millis(50);
/// The exit codes that a shell gives a command that it can't start.
pub const NOT_EXECUTABLE: i32 = 126;
pub const NOT_FOUND: i32 = 127;

/// Whoever runs a child: says where it runs, and looks in on it.
pub trait Supervisor {
    /// A command under a reaper. Without a terminal, a child that asks for a password fails at once.
    fn command(&self, program: &str) -> Result<Command> {
        let mut command = Command::new(program);
        reaper::attach(&mut command);
        detach::from_terminal(&mut command);
        Ok(command)
    }

    /// A variable of the environment that its children get.
    fn variable(&self, name: &str) -> Option<String> {
        env::var(name).ok()
    }

    /// The directory that its children run in.
    fn dir(&self) -> &Path {
        Path::new(".")
    }

    /// A process of the child's could not be stopped.
    fn left_running(&mut self) {}

    /// Returns how soon to look again. An error stops the child, and is passed on.
    fn look(&mut self) -> Result<Duration>;

    /// How many bytes of its input the child may have by now.
    fn allowed_input(&self) -> usize {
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
    /// It must have a reaper attached, as those of a supervisor do.
    pub command: Command,
    pub input: Option<String>,
    pub capture: Capture,
    pub limit: Duration,
}

#[derive(Debug, PartialEq)]
pub enum ChildEnd {
    /// As a shell reports it: a signal is 128 plus its number.
    Exited(i32),
    /// With `NOT_FOUND` or `NOT_EXECUTABLE`. The cause is in `stderr`.
    NotStarted(i32),
    TimedOut,
    Flooded,
}

pub struct Ran {
    pub end: ChildEnd,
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
    let plain = console::strip_ansi_codes(output).replace("\r\n", "\n");
    text::tail(plain.trim_end(), KEPT_OUTPUT)
}

pub fn run(job: Job, supervisor: &mut dyn Supervisor) -> Result<Ran> {
    run_seeing(job, supervisor, &mut |_| {})
}

/// `see` gets all of stdout as it comes, however little of it is kept.
pub fn run_seeing(
    mut job: Job,
    supervisor: &mut dyn Supervisor,
    see: &mut dyn FnMut(&[u8]),
) -> Result<Ran> {
    wakeup::catch_signals();
    wakeup::on_child_end();
    let mut outputs = connect(&mut job, see)?;
    let mut child = match start(&mut job.command, job.limit, supervisor)? {
        Ok(child) => child,
        Err(cause) => return Ok(not_started(&job.command, &cause)),
    };
    let end = follow(job, &mut child, &mut outputs, supervisor);
    let left_running = !child.stop();
    let is_lost = end.as_ref().is_err_and(|error| error.kind == Kind::Lost);
    if left_running && !is_lost {
        supervisor.left_running();
    }
    let end = end?;
    outputs.drain(supervisor);
    Ok(Ran {
        end,
        left_running,
        stdout: outputs.stdout.finish(),
        stderr: supervisor.masked(outputs.stderr.finish()),
    })
}

struct Outputs<'a> {
    see: &'a mut dyn FnMut(&[u8]),
    stdout: Output,
    stderr: Output,
}

impl Outputs<'_> {
    fn drain(&mut self, supervisor: &mut dyn Supervisor) {
        self.stdout.drain(|bytes| {
            (self.see)(bytes);
            supervisor.output(bytes);
        });
        self.stderr.drain(|bytes| supervisor.output(bytes));
    }
}

/// Gives the job's command its pipes and its own process group.
fn connect<'a>(job: &mut Job, see: &'a mut dyn FnMut(&[u8])) -> Result<Outputs<'a>> {
    let keep = match job.capture {
        Capture::Merged => KEPT_OUTPUT,
        Capture::Tail(keep) => keep,
        Capture::Whole => KEPT_ANSWER,
    };
    let (stdout, stdout_end) = Output::open(keep)?;
    let (stderr, mut stderr_end) = Output::open(KEPT_OUTPUT)?;
    if job.capture == Capture::Merged {
        stderr_end = stdout_end.try_clone().doing("make a pipe")?;
    }
    let stdin = if job.input.is_some() {
        Stdio::piped()
    } else {
        Stdio::null()
    };
    job.command
        .stdin(stdin)
        .stdout(stdout_end)
        .stderr(stderr_end);
    let own_group = || {
        // It fails for a detached child, which has its own group already.
        let _ = setpgid(Pid::from_raw(0), Pid::from_raw(0));
        Ok(())
    };
    // SAFETY: setpgid is safe to call between fork and exec.
    unsafe { job.command.pre_exec(own_group) };
    Ok(Outputs {
        see,
        stdout,
        stderr,
    })
}

/// Waits a while for a free process, if there is none. The inner error is the command's own fault.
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
            Err(cause) if is_shortage(&cause) => return Err(cause).doing("start a process"),
            started => return Ok(started.map(Reaper)),
        }
    }
}

pub fn not_started(command: &Command, cause: &io::Error) -> Ran {
    let program = command.get_program();
    let mut stderr = format!("can't run {}: {cause}", program.display());
    let mut code = NOT_EXECUTABLE;
    if cause.kind() == io::ErrorKind::NotFound {
        code = NOT_FOUND;
        let dir = command.get_current_dir().unwrap_or(".".as_ref());
        if which::which_in(program, env::var_os("PATH"), dir).is_ok() {
            stderr += "; check its #! line, and that it has no CRLF line ends";
        }
    }
    Ran {
        end: ChildEnd::NotStarted(code),
        left_running: false,
        stdout: String::new(),
        stderr,
    }
}

/// Feeds and drains the child until it ends, or must be stopped.
fn follow(
    job: Job,
    child: &mut Reaper,
    outputs: &mut Outputs<'_>,
    supervisor: &mut dyn Supervisor,
) -> Result<ChildEnd> {
    let watch = Stopwatch::start();
    // It holds our copies of the pipes' write ends.
    drop(job.command);
    let mut input = Input::new(
        child.0.stdin.take(),
        job.input.unwrap_or_default().into_bytes(),
    )?;
    loop {
        let code = child.exit_code()?;
        outputs.drain(supervisor);
        if job.capture == Capture::Whole && outputs.stdout.has_overflowed() {
            return Ok(ChildEnd::Flooded);
        }
        if let Some(code) = code {
            return Ok(ChildEnd::Exited(code));
        }
        let Some(left) = job.limit.checked_sub(watch.read()) else {
            return Ok(ChildEnd::TimedOut);
        };
        input.send(supervisor.allowed_input());
        let pipes = [
            outputs.stdout.readiness(),
            outputs.stderr.readiness(),
            input.readiness(),
        ];
        let limit = left.min(supervisor.look()?);
        wakeup::sleep_on(pipes.into_iter().flatten().collect(), Some(limit))?;
    }
}

/// For a child that nobody needs to look in on.
pub struct Unwatched;

impl Supervisor for Unwatched {
    fn look(&mut self) -> Result<Duration> {
        Ok(Duration::MAX)
    }
}

/// What a short command had to say.
pub struct Reply {
    pub succeeded: bool,
    pub text: String,
}

/// Runs a short command that nobody needs to look in on.
pub fn ask(mut command: Command, limit: Duration) -> Result<Reply> {
    reaper::attach(&mut command);
    let ran = run(
        Job {
            command,
            input: None,
            capture: Capture::Merged,
            limit,
        },
        &mut Unwatched,
    )?;
    Ok(Reply {
        succeeded: ran.end == ChildEnd::Exited(0),
        text: evidence(&(ran.stdout + &ran.stderr)),
    })
}
