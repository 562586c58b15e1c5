//! A command as a condition.

use std::{env, ffi::OsStr, path::Path, time::Duration};

use serde::{Deserialize, Serialize};

use super::{
    check_result::CheckResult,
    matching,
    matching::{Pattern, Scanner},
    schedule::Answer,
    self_match,
};
use crate::{
    error::{Error, Result},
    sys::{
        child,
        child::{Capture, ChildEnd, Job, NOT_EXECUTABLE, NOT_FOUND, Supervisor},
    },
    text,
    time::duration,
};
/// Where a program is looked for when PATH is not set.
pub const DEFAULT_PATH: &str = "/bin:/usr/bin";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CheckCommand {
    pub program: String,
    pub args: Vec<String>,
    /// If there are any, only these exit codes mean "not yet".
    pub retry_on: Vec<u8>,
    pub fail_on: Vec<u8>,
    /// Its output must match this too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pattern: Option<Pattern>,
}

pub struct Run {
    pub result: CheckResult,
    /// The exit code, unless that alone settles the matter.
    pub open_to_judgement: Option<i32>,
}

impl CheckCommand {
    pub fn words(&self) -> Vec<&str> {
        [&self.program]
            .into_iter()
            .chain(&self.args)
            .map(String::as_str)
            .collect()
    }

    pub fn texts_mut(&mut self) -> Vec<&mut String> {
        let pattern = self.pattern.iter_mut().map(Pattern::text_mut);
        [&mut self.program]
            .into_iter()
            .chain(&mut self.args)
            .chain(pattern)
            .collect()
    }

    pub fn describe(&self) -> String {
        text::shell_line(self.words()) + &matching::in_words(self.pattern.as_ref())
    }

    pub fn preflight(&self, path: &OsStr, dir: &Path) -> Result<()> {
        self_match::refuse_finding_itself(&self.words())?;
        self.refuse_if_missing(path, dir)
    }

    pub fn refuse_if_missing(&self, path: &OsStr, dir: &Path) -> Result<()> {
        let program = &self.program;
        if which::which_in(program, Some(path), dir).is_ok() {
            return Ok(());
        }
        let exists = if program.contains('/') {
            dir.join(program).exists()
        } else {
            env::split_paths(path).any(|folder| folder.join(program).is_file())
        };
        let (exit_code, why) = if exists {
            (NOT_EXECUTABLE as u8, "it is not executable")
        } else if program.contains(' ') {
            (
                NOT_FOUND as u8,
                "not found (no shell reads it: give the words apart, or use sh -c '...')",
            )
        } else {
            (NOT_FOUND as u8, "not found")
        };
        if self.retry_on.contains(&exit_code) {
            return Ok(());
        }
        Err(Error::unrunnable(
            exit_code,
            format!("can't run {program}: {why}"),
        ))
    }

    /// What an exit code means whatever a judge would say, if it is such a code.
    pub fn fixed_meaning(&self, code: i32) -> Option<Answer> {
        let is_in = |codes: &[u8]| codes.iter().any(|&listed| i32::from(listed) == code);
        match code {
            _ if is_in(&self.fail_on) => Some(Answer::Failed),
            _ if is_in(&self.retry_on) => Some(Answer::NotYet),
            NOT_EXECUTABLE | NOT_FOUND => Some(Answer::Unrunnable(code as u8)),
            1.. if !self.retry_on.is_empty() => Some(Answer::Failed),
            _ => None,
        }
    }

    pub fn run(&self, limit: Duration, supervisor: &mut dyn Supervisor) -> Result<Run> {
        let mut command = supervisor.command(&self.program)?;
        command.args(&self.args);
        let mut scanner = self.pattern.as_ref().map(Scanner::new).transpose()?;
        let job = Job {
            command,
            input: None,
            capture: Capture::Merged,
            limit,
        };
        let ran = child::run_seeing(job, supervisor, &mut |bytes| {
            if let Some(scanner) = &mut scanner {
                scanner.feed(bytes);
            }
        })?;
        if ran.end == ChildEnd::Exited(0)
            && scanner.is_some_and(|scanner| scanner.finish().is_none())
        {
            let output = supervisor.masked(ran.stdout);
            let result = CheckResult::new(
                Answer::NotYet,
                "no line of the check's output matches",
                &output,
            );
            return Ok(Run {
                result,
                open_to_judgement: None,
            });
        }
        let summary = match ran.end {
            ChildEnd::Exited(0) => "the check passed".into(),
            ChildEnd::Exited(code @ (NOT_EXECUTABLE | NOT_FOUND)) => {
                format!("the check can't be run: {} exited {code}", self.program)
            }
            ChildEnd::Exited(code) => format!("the check exited {code}"),
            ChildEnd::NotStarted(_) => ran.stderr.clone(),
            ChildEnd::TimedOut | ChildEnd::Flooded => {
                format!("the check {}", ran.stop_in_words(&duration::rough(limit)))
            }
        };
        let (answer, open_to_judgement) = match ran.end {
            ChildEnd::Exited(code) | ChildEnd::NotStarted(code) => match self.fixed_meaning(code) {
                Some(answer) => (answer, None),
                None if code == 0 => (Answer::Passed, Some(code)),
                None => (Answer::NotYet, Some(code)),
            },
            ChildEnd::TimedOut | ChildEnd::Flooded => (Answer::NotYet, None),
        };
        Ok(Run {
            result: CheckResult::new(answer, summary, &supervisor.masked(ran.stdout)),
            open_to_judgement,
        })
    }
}
