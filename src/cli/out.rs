//! Writing to the terminal. Whatever others wrote passes through `text` on its way here.

use std::{io, io::Write};

use clap::Args;
use console::style;
use serde::Serialize;

use super::exit::{Exit, SUCCESS};
use crate::{
    error::{Error, IoContext, Kind, Result},
    text,
};

/// Writes and flushes. A closed pipe ends `delay` as SIGPIPE would, once its children are stopped.
pub fn bytes(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
            Err(Error::new(Kind::BrokenPipe, "stdout is closed"))
        }
        written => written.doing("write to stdout"),
    }
}

/// Text that we have styled, and whose parts are already printable.
pub fn styled(text: &str) -> Result<()> {
    bytes(format!("{text}\n").as_bytes())
}

pub fn line(text: &str) -> Result<()> {
    styled(&text::printable(text))
}

pub fn json(value: &impl Serialize) -> Result<()> {
    styled(&text::json(value))
}

#[derive(Serialize)]
struct Success<'a, T> {
    success: bool,
    #[serde(flatten)]
    result: &'a T,
}

/// The JSON of a command that has worked.
pub fn success(result: &impl Serialize) -> Result<()> {
    json(&Success {
        success: true,
        result,
    })
}

#[derive(Args)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Format {
    /// Ends a command that has worked.
    pub fn report(&self, result: &impl Serialize, text: &str) -> Exit {
        if self.json {
            success(result)?;
        } else {
            line(text)?;
        }
        Ok(SUCCESS)
    }
}

/// There is nowhere to report a failure to write this.
pub fn aside(text: &str) {
    let _ = io::stderr().write_all(format!("{}\n", text::printable(text)).as_bytes());
}

pub fn note(message: &str) {
    aside(&format!("delay: {message}"));
}

pub fn complain(message: &str) {
    let _ = io::stderr().write_all(
        format!(
            "{} {}\n",
            style("delay:").for_stderr().red().bold(),
            text::printable(message)
        )
        .as_bytes(),
    );
}
