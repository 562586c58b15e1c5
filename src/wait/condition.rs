//! What a wait waits for, and how each kind of condition is looked at.

use std::{env, ffi::OsStr, path::Path, time::Duration};

use serde::{Deserialize, Serialize};

use super::{
    prompt::{Evidence, Prompt},
    schedule::Answer,
    self_match, verdict,
};
use crate::{
    error::{Error, Result},
    sys::{
        child,
        child::{Capture, ChildEnd, Job, KEPT_OUTPUT, NOT_EXECUTABLE, NOT_FOUND, Supervisor},
        stopwatch::Stopwatch,
    },
    text,
    time::duration,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    /// A command exits 0.
    Command(CheckCommand),
    /// A model says that the prompt holds, given the output of a command if there is one.
    Prompt {
        prompt: Prompt,
        evidence: Option<CheckCommand>,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CheckCommand {
    pub program: String,
    pub args: Vec<String>,
    /// If there are any, only these exit codes mean "not yet".
    pub retry_on: Vec<u8>,
    pub fail_on: Vec<u8>,
}

/// What one look at a condition found.
#[derive(Debug, Clone, PartialEq)]
pub struct CheckResult {
    pub answer: Answer,
    /// One line: "the check exited 8".
    pub summary: String,
    /// The end of the command's output.
    pub output: String,
}

impl CheckResult {
    pub fn new(answer: Answer, summary: impl Into<String>, output: &str) -> Self {
        Self {
            answer,
            summary: summary.into(),
            output: child::evidence(output),
        }
    }

    /// For a wait that has no condition.
    pub fn none() -> Self {
        Self::new(Answer::None, "the wait is over", "")
    }
}

impl Condition {
    pub fn command(&self) -> Option<&CheckCommand> {
        match self {
            Self::Command(command) => Some(command),
            Self::Prompt { evidence, .. } => evidence.as_ref(),
        }
    }

    pub fn prompt(&self) -> Option<&Prompt> {
        match self {
            Self::Command(_) => None,
            Self::Prompt { prompt, .. } => Some(prompt),
        }
    }

    /// Every text of it that is run, and so might hold a secret.
    pub fn texts_mut(&mut self) -> Vec<&mut String> {
        match self {
            Self::Command(command) => command.words_mut().collect(),
            Self::Prompt { prompt, evidence } => {
                let words = evidence.iter_mut().flat_map(CheckCommand::words_mut);
                words.chain([&mut prompt.judge]).collect()
            }
        }
    }

    /// In a few words, for a list.
    pub fn describe(&self) -> String {
        match self {
            Self::Command(command)
            | Self::Prompt {
                evidence: Some(command),
                ..
            } => text::shell_line(command.words()),
            Self::Prompt { evidence: None, .. } => "a prompt".into(),
        }
    }

    /// What a follow-up checks. Only a command was approved for that.
    pub fn for_follow_up(&self) -> Option<Self> {
        match self {
            Self::Command(_) => Some(self.clone()),
            Self::Prompt { evidence, .. } => evidence.clone().map(Self::Command),
        }
    }

    /// Refuses now, rather than after the wait, what isn't there to run or can't tell the truth.
    pub fn preflight(&self, path: Option<&OsStr>, dir: &Path) -> Result<()> {
        let path = path.unwrap_or("/bin:/usr/bin".as_ref());
        match self {
            Self::Command(command) => command.preflight(path, dir),
            Self::Prompt { prompt, evidence } => {
                verdict::preflight(&prompt.judge, path, dir)?;
                match evidence {
                    Some(command) => command.preflight(path, dir),
                    None => Ok(()),
                }
            }
        }
    }

    /// Looks once, for at most `limit`.
    pub fn probe(&self, limit: Duration, supervisor: &mut dyn Supervisor) -> Result<CheckResult> {
        match self {
            Self::Command(command) => Ok(command.run(limit, supervisor)?.result),
            Self::Prompt { prompt, evidence } => {
                judge(prompt, evidence.as_ref(), limit, supervisor)
            }
        }
    }
}

fn judge(
    prompt: &Prompt,
    command: Option<&CheckCommand>,
    limit: Duration,
    supervisor: &mut dyn Supervisor,
) -> Result<CheckResult> {
    let watch = Stopwatch::start();
    let mut evidence = None;
    if let Some(command) = command {
        let run = command.run(limit, supervisor)?;
        let Some(exit_code) = run.open_to_judgement else {
            return Ok(run.result);
        };
        evidence = Some(Evidence {
            command: command.words(),
            exit_code,
            output: run.result.output,
        });
    }
    let question = prompt.question(evidence.as_ref());
    let verdict = verdict::ask(
        &prompt.judge,
        question,
        limit.saturating_sub(watch.read()),
        supervisor,
    )?;
    let output = evidence.as_ref().map_or("", |evidence| &evidence.output);
    Ok(CheckResult::new(
        verdict.answer,
        text::head(&verdict.message, KEPT_OUTPUT),
        output,
    ))
}

struct Run {
    result: CheckResult,
    /// The exit code, unless that alone settles the matter.
    open_to_judgement: Option<i32>,
}

impl CheckCommand {
    pub fn words(&self) -> Vec<&str> {
        [&self.program]
            .into_iter()
            .chain(&self.args)
            .map(String::as_str)
            .collect()
    }

    fn words_mut(&mut self) -> impl Iterator<Item = &mut String> {
        [&mut self.program].into_iter().chain(&mut self.args)
    }

    fn preflight(&self, path: &OsStr, dir: &Path) -> Result<()> {
        let program = &self.program;
        self_match::refuse_finding_itself(&self.words())?;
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
    fn fixed_meaning(&self, code: i32) -> Option<Answer> {
        let is_in = |codes: &[u8]| codes.iter().any(|&listed| i32::from(listed) == code);
        match code {
            _ if is_in(&self.fail_on) => Some(Answer::Failed),
            _ if is_in(&self.retry_on) => Some(Answer::NotYet),
            NOT_EXECUTABLE | NOT_FOUND => Some(Answer::Unrunnable(code as u8)),
            1.. if !self.retry_on.is_empty() => Some(Answer::Failed),
            _ => None,
        }
    }

    fn run(&self, limit: Duration, supervisor: &mut dyn Supervisor) -> Result<Run> {
        let mut command = supervisor.command(&self.program)?;
        command.args(&self.args);
        let ran = child::run(
            Job {
                command,
                input: None,
                capture: Capture::Merged,
                limit,
            },
            supervisor,
        )?;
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
