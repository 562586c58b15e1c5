//! One answer of `delay doctor`, and the checks that all hosts share.

use std::{path::Path, process::Command, time::Duration};

use serde::Serialize;

use crate::{error::Result, setup::changes::Changes, sys::child, text::pattern};

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Ok,
    /// Worth knowing, though nothing that is pending depends on it.
    Note,
    /// A task won't fire, or its limits can't be proven.
    Problem,
}

#[derive(Debug, Serialize)]
pub struct Diagnosis {
    pub check: String,
    pub level: Level,
    pub message: String,
    pub fix: Option<String>,
}

impl Diagnosis {
    pub fn ok(check: &str, message: impl Into<String>) -> Self {
        Self {
            check: check.into(),
            level: Level::Ok,
            message: message.into(),
            fix: None,
        }
    }

    /// A problem if something depends on it, else a note.
    pub fn fault(
        check: &str,
        matters: bool,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self {
            level: if matters { Level::Problem } else { Level::Note },
            fix: Some(fix.into()),
            ..Self::ok(check, message)
        }
    }

    pub fn version(check: &str, command: Command, tested: &str) -> Self {
        let program = Path::new(command.get_program()).display().to_string();
        let said = child::ask(command, Duration::from_secs(20))
            .map(|reply| reply.text)
            .unwrap_or_default();
        match pattern!(r"\d+\.\d+\.\d+[\w.-]*")
            .find(&said)
            .map(|version| version.as_str())
        {
            Some(version) if version == tested => {
                Self::ok(check, format!("{version}, the tested version"))
            }
            Some(version) => Self::fault(
                check,
                false,
                format!("{version}; delay is tested with {tested}"),
                "try one wake before you rely on it",
            ),
            None => Self::fault(
                check,
                true,
                format!("{program} gave no version"),
                format!("see why `{program} --version` fails"),
            ),
        }
    }

    /// Judges an installation by what installing again would change.
    pub fn installation(
        check: &str,
        plan: Result<Changes>,
        is_needed: bool,
        command: &str,
    ) -> Self {
        let fix = format!("run `{command}`");
        match plan {
            Err(error) => Self::fault(
                check,
                true,
                error.message,
                format!("mend that file, and {fix}"),
            ),
            Ok(plan) if plan.list.is_empty() => Self::ok(check, "installed and up to date"),
            Ok(plan) if plan.was_installed => Self::fault(
                check,
                true,
                format!("{} is missing or out of date", plan.list[0].path.display()),
                fix,
            ),
            Ok(_) => Self::fault(check, is_needed, "not installed", fix),
        }
    }
}
