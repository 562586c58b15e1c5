//! The names of a task, of its wake, and of one attempt at that wake. Each holds the one before it.

use std::fmt;

const LENGTH: usize = 8;
/// No two look alike, and with no `e` none is a number to a parser.
const LETTERS: &[u8] = b"abcdfghjkmnpqrstuvwxyz";
const SIGNS: &[u8] = b"abcdfghjkmnpqrstuvwxyz23456789";

/// Eight letters and digits, with no allocation of their own, since there may be a great many.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Word([u8; LENGTH]);

impl Word {
    pub fn random() -> Self {
        let pick = |signs: &[u8]| signs[fastrand::usize(..signs.len())];
        Self(std::array::from_fn(|at| {
            pick(if at == 0 { LETTERS } else { SIGNS })
        }))
    }

    fn parse(text: &str) -> Option<Self> {
        let is_plain = text
            .bytes()
            .all(|sign| sign.is_ascii_lowercase() || sign.is_ascii_digit());
        let bytes = text.as_bytes().try_into().ok()?;
        is_plain.then_some(Self(bytes))
    }

    fn as_str(&self) -> &str {
        str::from_utf8(&self.0).expect("a word is ASCII")
    }
}

impl fmt::Display for Word {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskId(Word);

impl TaskId {
    pub fn random() -> Self {
        Self(Word::random())
    }

    pub fn parse(text: &str) -> Option<Self> {
        Word::parse(text).map(Self)
    }

    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// `TASK-NONCE`. A task that takes another's place by `--key` keeps the task id, and gets a new event id.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct EventId {
    pub task: TaskId,
    nonce: Word,
}

impl EventId {
    pub fn random(task: TaskId) -> Self {
        Self {
            task,
            nonce: Word::random(),
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (task, nonce) = text.split_once('-')?;
        Some(Self {
            task: TaskId::parse(task)?,
            nonce: Word::parse(nonce)?,
        })
    }
}

impl fmt::Display for EventId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.task, self.nonce)
    }
}

/// `EVENT.NUMBER`, so that an earlier attempt's message is never taken for the latest.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct AttemptId {
    pub event: EventId,
    pub number: u32,
}

impl AttemptId {
    pub fn parse(text: &str) -> Option<Self> {
        let (event, number) = text.split_once('.')?;
        Some(Self {
            event: EventId::parse(event)?,
            number: number.parse().ok()?,
        })
    }

    pub fn task(self) -> TaskId {
        self.event.task
    }
}

impl fmt::Display for AttemptId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.event, self.number)
    }
}

/// Has an id stand as its text, in JSON and in debug output.
macro_rules! as_text {
    ($id:ty) => {
        impl fmt::Debug for $id {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl serde::Serialize for $id {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $id {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let text = String::deserialize(deserializer)?;
                Self::parse(&text)
                    .ok_or_else(|| serde::de::Error::custom(format_args!("{text:?} is no id")))
            }
        }
    };
}

as_text!(TaskId);
as_text!(EventId);
as_text!(AttemptId);
