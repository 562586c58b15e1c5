//! What happened to a task, in order and within bounds.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{text, time::clock::Time};

/// A task's turns may make this many calls. Each is traced, so further ones are denied.
pub const MAX_CALLS: usize = 1000;
/// Of all other entries, the first and the latest are kept.
const MAX_OTHERS: usize = 200;
const KEPT_FIRST: usize = 20;
const MAX_DETAIL_BYTES: usize = 500;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Added,
    Replaced,
    Granted,
    Revoked,
    Fired,
    Checked,
    /// It ran without some secrets.
    Without,
    Due,
    #[serde(rename = "put off")]
    PutOff,
    Moved,
    Sent,
    Running,
    /// Its turn runs in another folder than it was set for.
    Elsewhere,
    /// Its turn runs without the host's plugin, which the one host that can do so calls a mod.
    #[serde(rename = "no mod")]
    NoPlugin,
    Allowed,
    Denied,
    #[serde(rename = "follow-up")]
    FollowUp,
    Continued,
    Failed,
    /// Its wake waits for the user to do something.
    Stuck,
    /// Its notifier failed.
    Untold,
    Recovered,
    /// A child outlived the order to stop.
    Unstopped,
    Done,
    Cancelled,
    Expired,
    Undelivered,
    Interrupted,
    /// Stands for entries that were left out.
    Omitted,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub at: Time,
    pub event: Step,
    pub detail: String,
    /// For a call, the tool's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// How often it happened in a row, if more than once. `at` is then the last time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub times: Option<u32>,
}

impl Entry {
    fn new(at: Time, event: Step, detail: &str) -> Self {
        Self {
            at,
            event,
            detail: text::head(detail, MAX_DETAIL_BYTES),
            tool: None,
            times: None,
        }
    }

    fn count(&self) -> u32 {
        self.times.unwrap_or(1)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Trace(Vec<Entry>);

impl Trace {
    pub fn entries(&self) -> &[Entry] {
        &self.0
    }

    /// When `event` happened, if it is the last thing that did.
    pub fn time_if_last(&self, event: Step) -> Option<Time> {
        self.0
            .last()
            .filter(|last| last.event == event)
            .map(|last| last.at)
    }

    pub fn last(&self, event: Step) -> Option<Time> {
        Some(self.0.iter().rfind(|entry| entry.event == event)?.at)
    }

    pub fn has(&self, event: Step) -> bool {
        self.last(event).is_some()
    }

    pub fn add(&mut self, at: Time, event: Step, detail: &str) {
        let entry = Entry::new(at, event, detail);
        match self.0.last_mut() {
            Some(last) if last.event == entry.event && last.detail == entry.detail => {
                last.at = at;
                last.times = Some(last.count() + 1);
            }
            _ => self.0.push(entry),
        }
        self.shorten();
    }

    fn shorten(&mut self) {
        let others: Vec<_> = (0..self.0.len())
            .filter(|&index| self.0[index].tool.is_none())
            .collect();
        if others.len() <= MAX_OTHERS {
            return;
        }
        let dropped = self.0.remove(others[KEPT_FIRST + 1]);
        let gap = &mut self.0[others[KEPT_FIRST]];
        let times = Some(gap.count() + dropped.count());
        *gap = Entry {
            times,
            ..Entry::new(
                dropped.at,
                Step::Omitted,
                "entries left out to keep the trace short",
            )
        };
    }

    pub fn add_call(&mut self, at: Time, event: Step, tool: &str, detail: &str) {
        self.0.push(Entry {
            tool: Some(text::head(tool, 100)),
            ..Entry::new(at, event, detail)
        });
    }

    /// Takes out the last allowed call whose detail begins so. Returns whether there was one.
    pub fn take_back_call(&mut self, start: &str) -> bool {
        let is_that_call =
            |entry: &Entry| entry.event == Step::Allowed && entry.detail.starts_with(start);
        let Some(at) = self.0.iter().rposition(is_that_call) else {
            return false;
        };
        self.0.remove(at);
        true
    }

    pub fn calls(&self) -> impl Iterator<Item = &Entry> {
        self.0.iter().filter(|entry| entry.tool.is_some())
    }

    pub fn denied_calls(&self) -> impl Iterator<Item = &Entry> {
        self.calls().filter(|call| call.event == Step::Denied)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_trace_keeps_its_start_its_end_and_every_call() {
        let mut trace = Trace::default();
        for number in 0..1000 {
            trace.add(Time::UNIX_EPOCH, Step::Checked, &number.to_string());
            if number == 500 {
                trace.add_call(Time::UNIX_EPOCH, Step::Denied, "bash", "");
            }
        }
        assert_eq!(trace.entries().len(), MAX_OTHERS + 1);
        assert_eq!(trace.calls().count(), 1);
        assert_eq!(trace.entries()[0].detail, "0");
        assert_eq!(trace.entries()[MAX_OTHERS].detail, "999");
        assert_eq!(trace.entries().iter().map(Entry::count).sum::<u32>(), 1001);
    }
}
