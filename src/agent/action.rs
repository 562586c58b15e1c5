//! What a tool call would do, in terms that are the same for every host. The gate decides on this, and on the tool's name for a grant.

use std::path::{Component, Path, PathBuf};

use serde_json::Value;

#[derive(Debug, Clone, PartialEq)]
pub enum Action {
    /// Touches nothing that a woken turn is kept from.
    Harmless,
    Read(PathBuf),
    /// Reads whatever is under these folders.
    Search(Vec<PathBuf>),
    Write(PathBuf),
    Run {
        command: String,
        /// Another input changes how or where it runs.
        is_altered: bool,
    },
    Network,
    /// Looks at or changes the session's own notes and jobs.
    Housekeeping,
    Mcp,
    /// One of `delay`'s tools.
    Own(OwnTool),
    /// Starts work that outlives the turn.
    Outlive,
    /// Leaves the sandbox or the turn, through this input.
    Escape(&'static str),
    Unknown,
}

impl Action {
    /// Whether doing it twice is as good as doing it once.
    pub fn only_looks(&self) -> bool {
        matches!(
            self,
            Self::Harmless | Self::Read(_) | Self::Search(_) | Self::Own(OwnTool::List)
        )
    }
}

/// The tools that `delay` gives to the agents of every host.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum OwnTool {
    Schedule,
    Poll,
    List,
    Cancel,
}

impl OwnTool {
    pub const ALL: [Self; 4] = [Self::Schedule, Self::Poll, Self::List, Self::Cancel];

    pub fn name(self) -> &'static str {
        match self {
            Self::Schedule => "delay_schedule",
            Self::Poll => "delay_poll",
            Self::List => "delay_list",
            Self::Cancel => "delay_cancel",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|tool| tool.name() == name)
    }

    /// Whether a reassess-only turn may use it.
    pub fn is_free(self) -> bool {
        matches!(self, Self::Schedule | Self::Poll | Self::List)
    }
}

/// What one of a host's tools does, with the names of the inputs that say to what.
#[derive(Clone, Copy)]
pub enum Effect {
    Nothing,
    Read(&'static str),
    Search {
        folder: &'static str,
        /// A pattern for file names, which may itself lead to another folder.
        glob: &'static str,
    },
    Write(&'static str),
    Run {
        command: &'static str,
        /// Inputs that can't change what the command does.
        remarks: &'static [&'static str],
    },
    Network,
    Housekeeping,
    Outlive,
}

impl Effect {
    /// Whether a reassess-only turn may do it.
    pub fn is_free(self) -> bool {
        matches!(self, Self::Nothing | Self::Read(_) | Self::Search { .. })
    }

    pub fn is_grantable(self) -> bool {
        matches!(
            self,
            Self::Write(_) | Self::Run { .. } | Self::Network | Self::Housekeeping
        )
    }
}

/// How one host's calls become actions. A tool that it does not list is unknown.
pub struct ToolTable {
    pub tools: &'static [(&'static str, Effect)],
    /// Inputs, of any tool, that leave the sandbox or the turn.
    pub escapes: &'static [&'static str],
    /// What the host puts before the names of `delay`'s own tools.
    pub own_prefix: &'static str,
    /// The tool to search with, for a model that reaches for the shell.
    pub search: &'static str,
}

/// `mcp__SERVER__TOOL`, in full: a whole server's tools can change under a grant.
pub fn is_mcp_tool(name: &str) -> bool {
    let parts = name
        .strip_prefix("mcp__")
        .and_then(|rest| rest.split_once("__"));
    parts.is_some_and(|(server, tool)| !server.is_empty() && !tool.is_empty())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
}

fn is_set(value: &Value) -> bool {
    !matches!(value, Value::Null | Value::Bool(false)) && value != "false" && value != ""
}

/// The folder that a search for `glob` in `folder` could reach everything under.
fn reach(folder: &Path, glob: &str) -> PathBuf {
    let is_plain = |part: &Component<'_>| {
        !part
            .as_os_str()
            .to_string_lossy()
            .contains(['*', '?', '[', '{', '!', '\\'])
    };
    let glob = glob.trim();
    let fixed: PathBuf = Path::new(glob).components().take_while(is_plain).collect();
    let rest = Path::new(glob)
        .strip_prefix(&fixed)
        .map_or(glob.into(), Path::to_string_lossy);
    if rest.contains("..")
        || ["{/", ",/", "{~", ",~"]
            .iter()
            .any(|jump| rest.contains(jump))
    {
        return "/".into();
    }
    if fixed.starts_with("~") {
        fixed
    } else {
        folder.join(fixed)
    }
}

impl ToolTable {
    pub fn own(&self, tool: &str) -> Option<OwnTool> {
        OwnTool::named(tool.strip_prefix(self.own_prefix)?)
    }

    pub fn effect_of(&self, tool: &str) -> Option<Effect> {
        self.tools
            .iter()
            .find(|(name, _)| *name == tool)
            .map(|&(_, effect)| effect)
    }

    pub fn grantable(&self) -> impl Iterator<Item = &'static str> {
        self.tools
            .iter()
            .filter(|(_, effect)| effect.is_grantable())
            .map(|(name, _)| *name)
    }

    pub fn translate(&self, tool: &str, input: &Value) -> Action {
        if let Some(own) = self.own(tool) {
            return Action::Own(own);
        }
        let Some(effect) = self.effect_of(tool) else {
            return if is_mcp_tool(tool) {
                Action::Mcp
            } else {
                Action::Unknown
            };
        };
        match self.escapes.iter().find(|escape| is_set(&input[**escape])) {
            Some(escape) => Action::Escape(escape),
            None => action(effect, input).unwrap_or(Action::Unknown),
        }
    }
}

/// `None` if the input lacks what the host is known to put there.
fn action(effect: Effect, input: &Value) -> Option<Action> {
    let optional = |name: &str| {
        if input[name].is_null() {
            Some("")
        } else {
            input[name].as_str()
        }
    };
    Some(match effect {
        Effect::Nothing => Action::Harmless,
        Effect::Read(path) => Action::Read(input[path].as_str()?.into()),
        Effect::Write(path) => Action::Write(input[path].as_str()?.into()),
        Effect::Search { folder, glob } => {
            let folder = Path::new(optional(folder)?);
            Action::Search(vec![folder.into(), reach(folder, optional(glob)?)])
        }
        Effect::Run { command, remarks } => {
            let alters = |(name, value): (&String, &Value)| {
                name != command && !remarks.contains(&name.as_str()) && is_set(value)
            };
            Action::Run {
                command: input[command].as_str()?.into(),
                is_altered: input.as_object()?.iter().any(alters),
            }
        }
        Effect::Network => Action::Network,
        Effect::Housekeeping => Action::Housekeeping,
        Effect::Outlive => Action::Outlive,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_reaches_as_far_as_its_fixed_start_or_else_everywhere() {
        let cases = [
            ("**/*.rs", "src"),
            ("lib/*.{rs,js}", "src/lib"),
            ("../../*.json", "src/../.."),
            ("/var/**", "/var"),
            ("~/.local/**", "~/.local"),
            ("*/../../*", "/"),
            ("{/var,a}/*", "/"),
        ];
        for (glob, folder) in cases {
            assert_eq!(reach(Path::new("src"), glob), Path::new(folder), "{glob}");
        }
    }
}
