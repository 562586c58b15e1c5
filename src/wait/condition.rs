//! What a wait waits for, and how each kind of condition is looked at.

use std::{ffi::OsStr, path::Path, time::Duration};

use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use super::{
    check_result::CheckResult,
    command::{CheckCommand, DEFAULT_PATH},
    file::FileCondition,
    http::HttpCondition,
    log_position::LogPosition,
    matching::Pattern,
    process::ProcessCondition,
    prompt::{Evidence, Prompt},
    schedule::Answer,
    tcp,
    tcp::TcpCondition,
    verdict,
};
use crate::{
    error::Result,
    sys::{
        child::{KEPT_OUTPUT, Supervisor},
        stopwatch::Stopwatch,
    },
    text,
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
    File(FileCondition),
    /// A process has ended.
    Process(ProcessCondition),
    Tcp(TcpCondition),
    Http(HttpCondition),
    /// Two or more of the others, cheapest first.
    All(Vec<Condition>),
}

/// What a look at a condition costs. A dearer one is looked at only once all cheaper ones hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cost {
    /// The system announces its changes.
    Local,
    Loopback,
    Remote,
    /// It runs a program.
    Process,
}

impl Condition {
    pub fn all(mut parts: Vec<Self>) -> Option<Self> {
        parts.sort_by_key(Self::cost);
        if parts.len() > 1 {
            Some(Self::All(parts))
        } else {
            parts.pop()
        }
    }

    pub fn parts(&self) -> &[Self] {
        match self {
            Self::All(parts) => parts,
            one => std::slice::from_ref(one),
        }
    }

    pub fn parts_mut(&mut self) -> &mut [Self] {
        match self {
            Self::All(parts) => parts,
            one => std::slice::from_mut(one),
        }
    }

    pub fn cost(&self) -> Cost {
        let of_host = |host| {
            if tcp::is_loopback(host) {
                Cost::Loopback
            } else {
                Cost::Remote
            }
        };
        match self {
            Self::File(_) | Self::Process(_) => Cost::Local,
            Self::Tcp(port) => of_host(&port.host),
            Self::Http(page) => of_host(&page.host()),
            Self::Command(_) | Self::Prompt { .. } => Cost::Process,
            Self::All(parts) => parts.iter().map(Self::cost).fold(Cost::Local, Cost::max),
        }
    }

    /// Whether it does what an agent may not do unasked: run a program, use the network, or read outside its project.
    pub fn reaches_out(&self) -> bool {
        let reads_anywhere =
            |part: &Self| matches!(part, Self::File(file) if file.reads_anywhere());
        self.cost() > Cost::Local || self.parts().iter().any(reads_anywhere)
    }

    pub fn command(&self) -> Option<&CheckCommand> {
        self.parts().iter().find_map(|part| match part {
            Self::Command(command) => Some(command),
            Self::Prompt { evidence, .. } => evidence.as_ref(),
            _ => None,
        })
    }

    /// The shell line that does all that it does, if there is one.
    pub fn as_shell_line(&self) -> Option<String> {
        match self {
            Self::Command(command) => Some(text::shell_line(command.words())),
            _ => None,
        }
    }

    pub fn prompt(&self) -> Option<&Prompt> {
        self.parts().iter().find_map(|part| match part {
            Self::Prompt { prompt, .. } => Some(prompt),
            _ => None,
        })
    }

    /// Every text of it that is run or sent, and so might hold a secret.
    pub fn texts_mut(&mut self) -> Vec<&mut String> {
        match self {
            Self::Command(command) => command.texts_mut(),
            Self::Prompt { prompt, evidence } => evidence
                .iter_mut()
                .flat_map(CheckCommand::texts_mut)
                .chain([&mut prompt.judge])
                .collect(),
            Self::File(file) => file.pattern.iter_mut().map(Pattern::text_mut).collect(),
            Self::Http(page) => page.texts_mut(),
            Self::Process(_) | Self::Tcp(_) => Vec::new(),
            Self::All(parts) => parts.iter_mut().flat_map(Self::texts_mut).collect(),
        }
    }

    pub fn paths(&self) -> Vec<&Path> {
        let files = self.parts().iter().filter_map(|part| match part {
            Self::File(file) => Some(file.path.as_path()),
            _ => None,
        });
        files.collect()
    }

    pub fn pids(&self) -> Vec<Pid> {
        let processes = self.parts().iter().filter_map(|part| match part {
            Self::Process(process) => Some(Pid::from_raw(process.pid)),
            _ => None,
        });
        processes.collect()
    }

    /// In a few words, for a list.
    pub fn describe(&self) -> String {
        match self {
            Self::Command(command)
            | Self::Prompt {
                evidence: Some(command),
                ..
            } => command.describe(),
            Self::Prompt { evidence: None, .. } => "a prompt".into(),
            Self::File(file) => file.describe(),
            Self::Process(process) => process.describe(),
            Self::Tcp(port) => port.describe(),
            Self::Http(page) => page.describe(),
            Self::All(parts) => text::joined(parts.iter().map(Self::describe), ", and "),
        }
    }

    /// What a follow-up checks. No prompt was approved for that.
    pub fn for_follow_up(&self) -> Option<Self> {
        match self {
            Self::Prompt { evidence, .. } => evidence.clone().map(Self::Command),
            Self::All(parts) => Self::all(parts.iter().filter_map(Self::for_follow_up).collect()),
            other => Some(other.clone()),
        }
    }

    /// Refuses now, rather than after the wait, what isn't there to run or can't tell the truth.
    pub fn preflight(&self, path: Option<&OsStr>, dir: &Path) -> Result<()> {
        let path = path.unwrap_or(DEFAULT_PATH.as_ref());
        if let Some(prompt) = self.prompt() {
            verdict::preflight(&prompt.judge, path, dir)?;
        }
        match self.command() {
            Some(command) => command.preflight(path, dir),
            None => Ok(()),
        }
    }

    /// Looks once, for at most `limit`. `log` says how far its file has been read, and is moved on.
    pub fn probe(
        &self,
        limit: Duration,
        log: &mut LogPosition,
        supervisor: &mut dyn Supervisor,
    ) -> Result<CheckResult> {
        let mut result = match self {
            Self::Command(command) => return Ok(command.run(limit, supervisor)?.result),
            Self::Prompt { prompt, evidence } => {
                return judge(prompt, evidence.as_ref(), limit, supervisor);
            }
            Self::All(parts) => return probe_all(parts, limit, log, supervisor),
            Self::File(file) => file.probe(limit, log, supervisor)?,
            Self::Process(process) => process.probe(),
            Self::Tcp(port) => port.probe(limit, supervisor)?,
            Self::Http(page) => page.probe(limit, supervisor)?,
        };
        result.summary = supervisor.masked(format!("{}: {}", self.describe(), result.summary));
        result.output = supervisor.masked(result.output);
        Ok(result)
    }
}

/// Gives what the parts that don't hold have found, or else what all have.
fn probe_all(
    parts: &[Condition],
    limit: Duration,
    log: &mut LogPosition,
    supervisor: &mut dyn Supervisor,
) -> Result<CheckResult> {
    let watch = Stopwatch::start();
    let mut results = Vec::new();
    for alike in parts.chunk_by(|one, other| one.cost() == other.cost()) {
        for (done, part) in alike.iter().enumerate() {
            // One server that never answers must not take the others' time.
            let share = limit.saturating_sub(watch.read()) / (alike.len() - done) as u32;
            results.push(part.probe(share, log, supervisor)?);
        }
        if results.iter().any(|result| result.answer != Answer::Passed) {
            results.retain(|result| result.answer != Answer::Passed);
            break;
        }
    }
    let answers = results.iter().map(|result| result.answer);
    let answer = answers
        .min_by_key(|answer| *answer == Answer::NotYet)
        .unwrap_or(Answer::Passed);
    let summary = text::joined(results.iter().map(|result| &result.summary), "; ");
    let outputs = results
        .iter()
        .map(|result| &result.output)
        .filter(|output| !output.is_empty());
    Ok(CheckResult::new(
        answer,
        summary,
        &text::joined(outputs, "\n"),
    ))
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
