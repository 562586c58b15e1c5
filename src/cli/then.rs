//! `--then COMMAND`: what takes the place of `delay` after a wait that went well.

use std::{env, os::unix::process::CommandExt, path::Path, process::Command};

use crate::{
    error::{Error, Result, refuse_if},
    sys::{
        child,
        child::{ChildEnd, NOT_EXECUTABLE, NOT_FOUND},
    },
    text,
    text::pattern,
    wait::command::{CheckCommand, DEFAULT_PATH},
};

pub struct Successor(CheckCommand);

impl Successor {
    pub fn new(line: &str) -> Result<Self> {
        let words = text::typed_words(line)
            .ok_or_else(|| Error::usage("a quote in --then is not closed"))?;
        let unquoted = pattern!(r#"'[^']*'|"(?:[^"\\]|\\.)*"|\\."#).replace_all(line, "");
        refuse_if(
            unquoted.contains(['|', '&', ';', '<', '>', '$', '`', '\n'])
                || pattern!(r"^\s*\w+=|(?:^| )~").is_match(&unquoted),
            "no shell reads --then, so its operators and variables would be plain words; write --then \"sh -c '...'\"",
        )?;
        let (program, args) = words
            .split_first()
            .ok_or_else(|| Error::usage("--then is empty"))?;
        Ok(Self(CheckCommand {
            program: program.clone(),
            args: args.into(),
            retry_on: Vec::new(),
            fail_on: Vec::new(),
            pattern: None,
        }))
    }

    /// A program that is named by its path may be the very thing that is waited for.
    pub fn preflight(&self) -> Result<()> {
        if self.0.program.contains('/') {
            return Ok(());
        }
        self.0.refuse_if_missing(
            &env::var_os("PATH").unwrap_or(DEFAULT_PATH.into()),
            Path::new("."),
        )
    }

    /// Returns only if it can't be run.
    pub fn take_over(&self) -> Error {
        let mut command = Command::new(&self.0.program);
        let cause = command.args(&self.0.args).exec();
        let ran = child::not_started(&command, &cause);
        let code = if ran.end == ChildEnd::NotStarted(NOT_FOUND) {
            NOT_FOUND
        } else {
            NOT_EXECUTABLE
        };
        Error::unrunnable(code as u8, ran.stderr)
    }
}
