//! What happened to a task, in order and within bounds.

use serde::{Deserialize, Serialize};

use crate::{text, time::clock::Time};

/// A task's turns may make this many calls. Each is traced, so further ones are denied.
pub const MAX_CALLS: usize = 1000;
/// Of all other entries, the first and the latest are kept.
const MAX_OTHERS: usize = 200;
const KEPT_FIRST: usize = 20;
const MAX_DETAIL_BYTES: usize = 500;

pub const ALLOWED: &str = "allowed";
pub const DENIED: &str = "denied";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub at: Time,
    pub event: String,
    pub detail: String,
    /// For a call, the tool's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// A digest of the call, which only records from version 0.1.0 have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<String>,
    /// How often it happened in a row, if more than once. `at` is then the last time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub times: Option<u32>,
}

impl Entry {
    pub fn new(at: Time, event: &str, detail: &str) -> Self {
        Self {
            at,
            event: event.into(),
            detail: text::head(detail, MAX_DETAIL_BYTES),
            tool: None,
            call: None,
            times: None,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Trace(pub Vec<Entry>);

impl Trace {
    pub fn add(&mut self, at: Time, event: &str, detail: &str) {
        let entry = Entry::new(at, event, detail);
        match self.0.last_mut() {
            Some(last) if (&last.event, &last.detail) == (&entry.event, &entry.detail) => {
                (last.at, last.times) = (at, Some(last.times.unwrap_or(1) + 1));
            }
            _ => self.0.push(entry),
        }
        let others: Vec<_> = (0..self.0.len())
            .filter(|&index| self.0[index].tool.is_none())
            .collect();
        if others.len() > MAX_OTHERS {
            let dropped = self.0.remove(others[KEPT_FIRST + 1]);
            let gap = &mut self.0[others[KEPT_FIRST]];
            let times = gap.times.unwrap_or(1) + dropped.times.unwrap_or(1);
            *gap = Entry {
                times: Some(times),
                ..Entry::new(
                    dropped.at,
                    "omitted",
                    "entries left out to keep the trace short",
                )
            };
        }
    }

    pub fn calls(&self) -> impl Iterator<Item = &Entry> {
        self.0.iter().filter(|entry| entry.tool.is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_trace_keeps_its_start_its_end_and_every_call() {
        let mut trace = Trace::default();
        for number in 0..1000 {
            trace.add(Time::UNIX_EPOCH, "checked", &number.to_string());
            if number == 500 {
                trace.0.push(Entry {
                    tool: Some("bash".into()),
                    ..Entry::new(Time::UNIX_EPOCH, DENIED, "")
                });
            }
        }
        assert_eq!((trace.0.len(), trace.calls().count()), (MAX_OTHERS + 1, 1));
        assert_eq!(
            (&*trace.0[0].detail, &*trace.0[MAX_OTHERS].detail),
            ("0", "999")
        );
        assert_eq!(
            trace
                .0
                .iter()
                .map(|entry| entry.times.unwrap_or(1))
                .sum::<u32>(),
            1001
        );
    }
}
