//! One attempt: run the command, ask the judge, and say what they found.

use std::{ffi::OsStr, path::Path, process::Command, time::Duration};

use serde::{Deserialize, Serialize};

use super::{
    prompt::Prompt,
    schedule::{Answer, MAX_UNREADABLE, Outcome, Progress, WaitResult},
    self_match, verdict,
};
use crate::{
    error::{Error, IoContext, Result},
    sys::{
        child,
        child::{Capture, End, Job, KEPT_ANSWER, KEPT_OUTPUT, Supervisor, evidence},
        stopwatch::Stopwatch,
    },
    text,
    time::duration,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Check {
    /// Empty when a prompt is judged alone.
    pub command: Vec<String>,
    pub retry_on: Vec<u8>,
    pub fail_on: Vec<u8>,
    pub prompt: Option<Prompt>,
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
}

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
            output: evidence(output),
        }
    }

    /// The attempt of a wait that has no check.
    pub fn none() -> Self {
        Self::new(Answer::None, "the wait is over", "")
    }

    /// Puts the reason and this finding's output into the ending that it led to.
    pub fn explain(&self, mut ending: WaitResult, progress: &Progress) -> WaitResult {
        let reason = match (ending.outcome, self.answer) {
            (Outcome::TimedOut, Answer::Passed) => {
                format!(
                    "timed out with only {} in a row",
                    text::count(progress.passes, "good check")
                )
            }
            (Outcome::TimedOut, _) => {
                format!(
                    "timed out after {}: {}",
                    text::count(progress.attempts, "attempt"),
                    self.summary
                )
            }
            (Outcome::Error, Answer::Unreadable) => {
                format!(
                    "no verdict {MAX_UNREADABLE} times in a row: {}",
                    self.summary
                )
            }
            _ => self.summary.clone(),
        };
        ending.message = if self.output.is_empty() {
            reason
        } else {
            format!("{reason}\n{}", self.output)
        };
        ending
    }
}

impl Check {
    /// Refuses now, rather than after the wait, a command that isn't there to run, or that can't tell the truth.
    pub fn preflight(&self, path: Option<&OsStr>, dir: &Path) -> Result<()> {
        let path = path.unwrap_or("/bin:/usr/bin".as_ref());
        let judge = self
            .prompt
            .as_ref()
            .and_then(|prompt| prompt.judge.split_whitespace().next());
        if let Some(judge) = judge.filter(|word| {
            word.chars()
                .all(|c| c.is_alphanumeric() || "./_-".contains(c))
        }) {
            let mut lookup = Command::new("/bin/sh");
            lookup
                .args(["-c", r#"command -v "$0""#, judge])
                .env("PATH", path)
                .current_dir(dir);
            if !lookup
                .output()
                .doing("look for the judge")?
                .status
                .success()
            {
                return Err(Error::unrunnable(
                    127,
                    format!("can't run the judge: {judge} was not found"),
                ));
            }
        }
        let Some(program) = self.command.first() else {
            return Ok(());
        };
        self_match::refuse_finding_itself(&self.command)?;
        if which::which_in(program, Some(path), dir).is_ok() {
            return Ok(());
        }
        let is_path = program.contains('/');
        let exists = if is_path {
            dir.join(program).exists()
        } else {
            std::env::split_paths(path).any(|folder| folder.join(program).is_file())
        };
        let (exit, why) = match exists {
            true => (126, "it is not executable"),
            false if program.contains(' ') => (
                127,
                "not found (no shell reads it: give the words apart, or use sh -c '...')",
            ),
            false => (127, "not found"),
        };
        if self.retry_on.contains(&exit) {
            Ok(())
        } else {
            Err(Error::unrunnable(
                exit,
                format!("can't run {program}: {why}"),
            ))
        }
    }

    /// What an exit code means; `None` leaves it to the judge.
    fn meaning(&self, code: i32) -> Option<Answer> {
        let listed = |codes: &[u8]| codes.iter().any(|&listed| i32::from(listed) == code);
        Some(match code {
            _ if listed(&self.fail_on) => Answer::Failed,
            _ if listed(&self.retry_on) => Answer::NotYet,
            126 | 127 => Answer::Unrunnable(code as u8),
            1.. if !self.retry_on.is_empty() => Answer::Failed,
            _ if self.prompt.is_some() => return None,
            0 => Answer::Passed,
            _ => Answer::NotYet,
        })
    }

    /// Runs the check for at most `time`, or its own timeout if that is shorter.
    pub fn run(&self, time: Duration, supervisor: &mut dyn Supervisor) -> Result<CheckResult> {
        let (limit, watch) = (time.min(self.timeout), Stopwatch::start());
        let mut seen = None;
        if let Some((program, args)) = self.command.split_first() {
            let mut command = supervisor.command(program)?;
            command.args(args);
            let mut ran = child::run(
                Job {
                    command,
                    input: None,
                    capture: Capture::Merged,
                    limit,
                },
                supervisor,
            )?;
            ran.stdout = supervisor.masked(ran.stdout);
            let (code, summary) = match ran.end {
                End::Exited(0) => (0, "the check passed".to_owned()),
                End::Exited(code @ (126 | 127)) => (
                    code,
                    format!("the check can't be run: {program} exited {code}"),
                ),
                End::Exited(code) => (code, format!("the check exited {code}")),
                End::NotStarted(code) => (code, ran.stderr),
                End::TimedOut | End::Flooded => {
                    return Ok(CheckResult::new(
                        Answer::NotYet,
                        format!("the check {}", ran.stop_in_words(&duration::rough(limit))),
                        &ran.stdout,
                    ));
                }
            };
            match self.meaning(code) {
                Some(answer) => return Ok(CheckResult::new(answer, summary, &ran.stdout)),
                None => seen = Some((code, evidence(&ran.stdout))),
            }
        }
        let Some(prompt) = &self.prompt else {
            return Ok(CheckResult::none());
        };
        let question = prompt.question(
            seen.as_ref()
                .map(|(code, output)| (&self.command[..], *code, output.as_str())),
        );
        let (answer, summary) = judge(
            &prompt.judge,
            question,
            limit.saturating_sub(watch.read()),
            supervisor,
        )?;
        Ok(CheckResult::new(
            answer,
            text::head(&summary, KEPT_OUTPUT),
            &seen.unwrap_or_default().1,
        ))
    }

    /// In a few words, for a list.
    pub fn describe(&self) -> String {
        if self.command.is_empty() {
            "a prompt".into()
        } else {
            text::shell_line(&self.command)
        }
    }
}

fn judge(
    judge: &str,
    question: String,
    limit: Duration,
    supervisor: &mut dyn Supervisor,
) -> Result<(Answer, String)> {
    let mut command = supervisor.command("/bin/sh")?;
    command.args(["-c", judge]);
    let mut ran = child::run(
        Job {
            command,
            input: Some(question),
            capture: Capture::Whole,
            limit,
        },
        supervisor,
    )?;
    let verdict = verdict::read(&ran.stdout);
    ran.stdout = supervisor.masked(ran.stdout);
    let said =
        |output: &str| text::one_line(&text::tail(evidence(output).trim(), 400)).into_owned();
    let cause = said(&format!("{}\n{}", text::tail(&ran.stdout, 400), ran.stderr));
    Ok(match ran.end {
        End::Exited(0) => match verdict {
            Ok(verdict) if verdict.message.is_empty() => {
                (verdict.answer, "the judge gave no reason".into())
            }
            Ok(verdict) => (verdict.answer, supervisor.masked(verdict.message)),
            Err(why) => (
                Answer::Unreadable,
                format!(
                    "the judge's answer is unreadable ({why}): {}",
                    said(&ran.stdout)
                ),
            ),
        },
        End::Exited(code @ (126 | 127)) | End::NotStarted(code) => (
            Answer::Unrunnable(code as u8),
            format!("the judge can't be run: {cause}"),
        ),
        End::Exited(code) => (
            Answer::Unreadable,
            format!("the judge exited {code}: {cause}"),
        ),
        End::TimedOut => (
            Answer::Unreadable,
            format!(
                "the judge timed out, and {}",
                ran.stop_in_words(&duration::rough(limit))
            ),
        ),
        End::Flooded => (
            Answer::Unreadable,
            format!(
                "the judge was stopped: its output is longer than {} KiB",
                KEPT_ANSWER / 1024
            ),
        ),
    })
}
