//! How the one who asked for a wait names its options, so that a refusal can speak in their terms.

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Syntax {
    /// On a command line: `--retry-on`.
    #[default]
    Flags,
    /// In a call of an agent's tool: `retry_on`.
    Fields,
}

impl Syntax {
    /// `flag` is the option's name without its dashes.
    pub fn name(self, flag: &str) -> String {
        match self {
            Self::Flags => format!("--{flag}"),
            Self::Fields => flag.replace('-', "_"),
        }
    }

    /// How to ask for no wait before the first check.
    pub fn at_once(self) -> &'static str {
        match self {
            Self::Flags => "--now",
            Self::Fields => "after: 0",
        }
    }
}
