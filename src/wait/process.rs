//! The end of a process as a condition. A process is known by its id and its start, since ids are reused.

use nix::{errno::Errno, poll::PollFlags, sys::signal::kill, unistd::Pid};
use serde::{Deserialize, Serialize};

use super::{check_result::CheckResult, schedule::Answer};
use crate::{
    error::{Error, Result, refuse_if},
    sys::{platform, wakeup},
    text,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ProcessCondition {
    pub pid: i32,
    /// `None` where the system doesn't say.
    started: Option<u64>,
    /// The boot and the namespace in which the id means this process.
    space: String,
    name: Option<String>,
}

fn exists(pid: Pid) -> bool {
    kill(pid, None) != Err(Errno::ESRCH)
}

fn boot_of(space: &str) -> Option<&str> {
    space.split('/').next().filter(|boot| !boot.is_empty())
}

impl ProcessCondition {
    pub fn new(typed: &str) -> Result<Self> {
        let typed = text::pasted(typed);
        let id = typed.parse::<i32>().ok().filter(|id| *id > 0);
        let pid = Pid::from_raw(id.ok_or_else(|| {
            Error::usage(format!("{:?} is no process id", text::head(&typed, 40)))
        })?);
        refuse_if(
            !exists(pid),
            format_args!("there is no process {pid}; it has ended already, or never was"),
        )?;
        refuse_if(
            pid == Pid::this(),
            format_args!("process {pid} is delay itself"),
        )?;
        let program = platform::program(pid);
        Ok(Self {
            pid: pid.as_raw(),
            started: platform::process(pid).and_then(|process| process.started),
            space: platform::process_space(),
            name: program.and_then(|path| Some(path.file_name()?.to_string_lossy().into())),
        })
    }

    pub fn describe(&self) -> String {
        match &self.name {
            Some(name) => format!("process {} ({name})", self.pid),
            None => format!("process {}", self.pid),
        }
    }

    /// It has ended and its parent has yet to ask, or the id is another's by now.
    fn is_gone_but_for_its_id(&self, pid: Pid) -> bool {
        match (platform::process(pid), platform::process_handle(pid)) {
            (Some(process), _) => self.started.is_some() && process.started != self.started,
            (None, Some(handle)) => wakeup::is_ready(&handle, PollFlags::POLLIN),
            // Another user's process may be hidden.
            (None, None) => kill(pid, None).is_ok() && platform::process(Pid::this()).is_some(),
        }
    }

    pub fn probe(&self) -> CheckResult {
        let pid = Pid::from_raw(self.pid);
        let space = platform::process_space();
        if space != self.space {
            return match (boot_of(&space), boot_of(&self.space)) {
                (Some(now), Some(then)) if now != then => {
                    CheckResult::passed("the machine has restarted since")
                }
                _ => CheckResult::new(
                    Answer::Failed,
                    "it can't be seen from this container or sandbox",
                    "",
                ),
            };
        }
        let has_ended = !exists(pid) || self.is_gone_but_for_its_id(pid);
        if has_ended {
            CheckResult::passed("it has ended")
        } else {
            CheckResult::not_yet("it still runs")
        }
    }
}
