//! A limited turn's dealings with the store: its wake is claimed, and each call is decided and traced.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    action::ToolTable,
    gate::{
        Call, Decision, Restrictions, {self},
    },
    places::Places,
};
use crate::{
    error::Result,
    store::Store,
    task::{
        AttemptId, Session, State, Task,
        environment::OsText,
        message::Message,
        trace::{MAX_CALLS, Step},
    },
    text,
    time::clock::Time,
};

/// Far more of a call than the trace keeps, so that no secret is cut in two before it is masked.
const MAX_MASKED_BYTES: usize = 64 * 1024;

/// A turn under the limits of one attempt at a wake, as its host reports it.
pub struct Turn<'a> {
    pub store: &'a Store,
    pub attempt: AttemptId,
    /// It is not the wake's own turn, but a later one that the user did not start.
    pub is_continuation: bool,
    pub now: Time,
}

/// Who is there to see a turn begin.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Audience {
    #[default]
    User,
    Nobody,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Claim {
    Taken {
        /// The wake's message, which is to be had in no other way.
        text: String,
        /// It goes on after a usage limit, so the host must not do that too.
        continues: bool,
    },
    /// With why the wake must be turned away.
    Refused { refusal: String },
}

/// The folder that the task's session was working in, if that has been removed.
pub fn lost_dir(task: &Task) -> Option<&Path> {
    task.session_dir
        .as_ref()
        .map(OsText::as_path)
        .filter(|dir| !dir.is_dir())
}

impl Turn<'_> {
    /// A key may have given the task's id to another task since.
    fn belongs_to(&self, task: &Task) -> bool {
        self.attempt.event == task.event_id
    }

    /// Takes the wake for `session`.
    pub fn claim(&self, session: &Session, audience: Audience) -> Result<Claim> {
        if self.store.read(self.attempt.task())?.is_none() {
            return Ok(Claim::Refused {
                refusal: "its task is gone".into(),
            });
        }
        self.store.update(self.attempt.task(), |task| {
            if task.target.session() != Some(session) {
                return Ok(Claim::Refused {
                    refusal: "it is meant for another session".into(),
                });
            }
            if let Err(why) = task.claim(self.attempt, self.now) {
                return Ok(Claim::Refused { refusal: why });
            }
            if let Some(wake) = task.status.wake_mut() {
                wake.unattended = audience == Audience::Nobody;
            }
            if let Some(dir) = lost_dir(task) {
                let why = format!("{} is gone, so any grant for it is dropped", dir.display());
                self.store.revoke_grant(task)?;
                task.trace.add(self.now, Step::Elsewhere, &why);
            }
            let message = Message {
                task,
                lost_dir: lost_dir(task),
                now: self.now,
            };
            let text = message.gated(self.store.readable_grant(task).as_ref());
            Ok(Claim::Taken {
                text,
                continues: task.continues.is_some(),
            })
        })
    }

    /// Notes that something other than the user has started a turn after the wake's own.
    pub fn note_continuation(&self, cause: &str) -> Result<()> {
        let detail = format!("under the same limits, by {}", text::head(cause, 80));
        self.store
            .update_even_if_ended(self.attempt.task(), |task| {
                if self.belongs_to(task) {
                    task.trace.add(self.now, Step::Continued, &detail);
                }
                Ok(())
            })
    }

    /// Whether the host may take the wake up again by itself after a usage limit: only if we gave it up half done.
    pub fn is_left_to_host(&self) -> Result<bool> {
        let task = self.store.read(self.attempt.task())?;
        Ok(task.is_some_and(|task| self.belongs_to(&task) && task.state() == State::Interrupted))
    }

    fn may_go_on(&self, task: &Task) -> bool {
        (self.is_continuation && !task.state().is_dropped())
            || task.turn_began(self.attempt).is_some()
    }

    /// Decides a call. The debit and the trace are on disk before the answer is given.
    pub fn admit(
        &self,
        tools: &ToolTable,
        tool: &str,
        input: &Value,
        places: &Places,
    ) -> Result<Decision> {
        let call = Call {
            tool,
            action: tools.translate(tool, input),
        };
        self.store
            .update_even_if_ended(self.attempt.task(), |task| {
                let over =
                    Decision::Over(format!("this wake is over: its task is {}", task.state()));
                if !self.belongs_to(task) {
                    return Ok(over);
                }
                if task.trace.calls().count() >= MAX_CALLS {
                    if self.may_go_on(task) && self.store.is_unlimited(task) {
                        return Ok(Decision::Open);
                    }
                    return Ok(Decision::Over(format!(
                        "a wake may make at most {MAX_CALLS} tool calls"
                    )));
                }
                let decision = if self.may_go_on(task) {
                    self.decide_and_debit(task, &call, tools, places)?
                } else {
                    over
                };
                let described = self.describe(task, tool, input);
                self.record(task, tool, &described, &decision);
                // Going on after a limit repeats nothing, however often it is done.
                let has_acted = decision == Decision::Granted
                    || (decision == Decision::Open
                        && !call.action.only_looks()
                        && task.continues.is_none());
                if has_acted && let Some(wake) = task.status.wake_mut() {
                    wake.granted_calls += 1;
                }
                Ok(decision)
            })
    }

    fn decide_and_debit(
        &self,
        task: &Task,
        call: &Call<'_>,
        tools: &ToolTable,
        places: &Places,
    ) -> Result<Decision> {
        self.store.update_grant(task, |grant| {
            let began = task.turn_began(self.attempt);
            let restrictions = Restrictions {
                grant: grant.as_ref(),
                began,
                places,
                search: tools.search,
            };
            let decision = gate::decide(call, &restrictions, self.now);
            if decision == Decision::Granted
                && let Some(grant) = grant
            {
                grant.used += 1;
            }
            Ok(decision)
        })
    }

    /// Corrects the trace for a call that passed the gate, but that could only run after asking the user.
    pub fn note_needed_approval(&self, tool: &str, input: &Value) -> Result<()> {
        self.store
            .update_even_if_ended(self.attempt.task(), |task| {
                let described = self.describe(task, tool, input);
                if self.belongs_to(task) && task.trace.take_back_call(&described) {
                    self.record(
                        task,
                        tool,
                        &described,
                        &Decision::Denied("it needs the user's approval".into()),
                    );
                }
                Ok(())
            })
    }

    fn describe(&self, task: &Task, tool: &str, input: &Value) -> String {
        let input = self
            .store
            .mask(task)
            .apply(&text::head(&text::json(input), MAX_MASKED_BYTES));
        format!("{} {}", text::head(tool, 100), text::head(&input, 300))
    }

    fn record(&self, task: &mut Task, tool: &str, described: &str, decision: &Decision) {
        let (step, detail) = match decision {
            Decision::Free | Decision::Open => (Step::Allowed, described.into()),
            Decision::Granted => (Step::Allowed, format!("{described} (granted)")),
            Decision::Denied(why) | Decision::Over(why) => {
                (Step::Denied, format!("{described} ({why})"))
            }
        };
        task.trace.add_call(self.now, step, tool, &detail);
        if step == Step::Denied
            && let Some(wake) = task.status.wake_mut()
        {
            wake.denied += 1;
        }
    }
}
