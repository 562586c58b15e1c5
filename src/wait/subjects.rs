//! The files, processes, ports and URLs of a request, and how soon each kind is looked at again.

use std::{path::PathBuf, time::Duration};

use super::{
    condition::{Condition, Cost},
    file::FileCondition,
    http::HttpCondition,
    http_client::Trust,
    kind::WaitKind,
    matching::Pattern,
    process::ProcessCondition,
    tcp::TcpCondition,
};
use crate::{
    error::{Result, refuse_if},
    syntax::Syntax,
};

const MAX_SUBJECTS: usize = 100;

/// Every field is as the user gave it.
#[derive(Debug, Clone, Default)]
pub struct Subjects {
    pub files: Vec<String>,
    pub pids: Vec<String>,
    pub ports: Vec<String>,
    pub urls: Vec<String>,
    pub pattern: Option<String>,
    pub trust: Trust,
    /// What paths count from, if not the current directory.
    pub dir: PathBuf,
    /// Where an agent may have a file read without asking.
    pub project: Option<PathBuf>,
}

/// The gaps between the looks of an eager poll. See `Poll::eagerness`.
pub struct Pace {
    pub shortest: Duration,
    pub longest: Duration,
    pub eagerness: u32,
}

impl Pace {
    /// Files and processes give signs, so their looks only back those up. Stored tasks may be there by the thousand.
    pub fn of(cost: Cost, kind: WaitKind) -> Self {
        let (shortest, longest, eagerness) = match (cost, kind) {
            (Cost::Local, WaitKind::Foreground) => (250, 2_000, 10),
            (Cost::Local, WaitKind::Stored) => (30_000, 60_000, 10),
            (Cost::Loopback, WaitKind::Foreground) => (36, 1_000, 1000),
            (Cost::Loopback, WaitKind::Stored) => (250, 5_000, 100),
            (_, WaitKind::Foreground) => (500, 15_000, 10),
            (_, WaitKind::Stored) => (1_000, 60_000, 10),
        };
        Self {
            shortest: Duration::from_millis(shortest),
            longest: Duration::from_millis(longest),
            eagerness,
        }
    }
}

impl Subjects {
    fn count(&self) -> usize {
        self.files.len() + self.pids.len() + self.ports.len() + self.urls.len()
    }

    pub fn is_empty(&self) -> bool {
        self.count() == 0
    }

    /// `commands` is how many of those the request has.
    pub fn pattern(&self, commands: usize, syntax: Syntax) -> Result<Option<Pattern>> {
        let Some(pattern) = &self.pattern else {
            return Ok(None);
        };
        let [own, file, http] = ["match", "file", "http"].map(|flag| syntax.name(flag));
        let texts = self.files.len() + self.urls.len() + commands;
        refuse_if(
            texts != 1,
            format_args!(
                "{own} needs exactly one {file}, {http} or command to search, and has {texts}"
            ),
        )?;
        Pattern::new(pattern)
            .map(Some)
            .map_err(|error| error.within(own))
    }

    pub fn conditions(&self, pattern: Option<&Pattern>, syntax: Syntax) -> Result<Vec<Condition>> {
        refuse_if(
            self.count() > MAX_SUBJECTS,
            format_args!("a wait takes at most {MAX_SUBJECTS} conditions"),
        )?;
        refuse_if(
            self.trust == Trust::Anyone && self.urls.is_empty(),
            "--insecure needs --http URL",
        )?;
        let mut conditions = Vec::new();
        let mut add = |flag: &str,
                       typed: &[String],
                       make: &dyn Fn(&str) -> Result<Condition>|
         -> Result<()> {
            for text in typed {
                conditions.push(make(text).map_err(|error| error.within(syntax.name(flag)))?);
            }
            Ok(())
        };
        let project = self.project.as_deref();
        add("file", &self.files, &|path| {
            FileCondition::new(path, pattern.cloned(), &self.dir, project).map(Condition::File)
        })?;
        add("pid", &self.pids, &|id| {
            ProcessCondition::new(id).map(Condition::Process)
        })?;
        add("tcp", &self.ports, &|address| {
            TcpCondition::new(address).map(Condition::Tcp)
        })?;
        add("http", &self.urls, &|url| {
            HttpCondition::new(url, pattern.cloned(), self.trust).map(Condition::Http)
        })?;
        Ok(conditions)
    }
}
