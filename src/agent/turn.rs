//! A limited turn's dealings with the store: its wake is claimed, and each call is decided and traced.

use serde_json::Value;

use super::{
    action::ToolTable,
    gate,
    gate::{Call, Decision, Limits},
    places::Places,
};
use crate::{
    error::Result,
    pause::hold,
    store::Store,
    task::{
        Session, State, Task, event,
        grant::Grant,
        lifecycle::AttemptResult,
        trace::{ALLOWED, DENIED, Entry, MAX_CALLS},
    },
    text,
    time::{clock, clock::Time},
};

/// Far more of a call than the trace keeps, so that no secret is cut in two before it is masked.
const MAX_MASKED_BYTES: usize = 64 * 1024;

/// A turn under the limits of one attempt of a wake, as its host reports it.
pub struct Turn<'a> {
    pub store: &'a Store,
    pub attempt: &'a str,
    /// It is not the wake's own turn, but a later one that the user did not start.
    pub is_continuation: bool,
}

impl Turn<'_> {
    fn task_id(&self) -> &str {
        event::task_of(self.attempt)
    }

    /// Takes the wake for `session`, and gives its message, which is to be had in no other way.
    /// The inner error says why it must be turned away.
    pub fn claim(&self, session: &Session) -> Result<Result<String, String>> {
        if self.store.read(self.task_id())?.is_none() {
            return Ok(Err("its task is gone".into()));
        }
        self.store.update(self.task_id(), |task| {
            if task.target.session() != Some(session) {
                return Ok(Err("it is meant for another session".into()));
            }
            let now = clock::now();
            if let Err(refusal) = task.claim(self.attempt, now) {
                return Ok(Err(refusal));
            }
            if let Some(dir) = event::lost_folder(task) {
                let why = format!("{} is gone, so any grant for it is dropped", dir.display());
                self.store.revoke_grant(task)?;
                task.trace.add(now, "elsewhere", &why);
            }
            // A grant that can't be read allows nothing, and the gate will say so.
            let grant = self.store.grant(task).ok().flatten();
            Ok(Ok(event::message(task, grant.as_ref(), now)))
        })
    }

    /// Notes that something other than the user has started a turn after the wake's own.
    pub fn note_continuation(&self, cause: &str) -> Result<()> {
        self.store.update_even_if_ended(self.task_id(), |task| {
            if task.has_attempt(self.attempt) {
                task.trace.add(
                    clock::now(),
                    "continued",
                    &format!("under the same limits, by {}", text::head(cause, 80)),
                );
            }
            Ok(())
        })
    }

    /// Whether the host may take the wake up again by itself after a usage limit: only if we gave it up half done.
    pub fn is_left_to_host(&self) -> Result<bool> {
        let task = self.store.read(self.task_id())?;
        Ok(task
            .is_some_and(|task| task.has_attempt(self.attempt) && task.state == State::Interrupted))
    }

    fn may_go_on(&self, task: &Task) -> bool {
        let is_dropped = matches!(task.state, State::Cancelled | State::Expired);
        let continues = self.is_continuation && task.has_attempt(self.attempt) && !is_dropped;
        continues || task.turn_began(self.attempt).is_some()
    }

    /// Decides a call. The debit and the trace are on disk before the answer is given.
    pub fn admit(
        &self,
        tool_table: &ToolTable,
        tool: &str,
        input: &Value,
        places: &Places,
    ) -> Result<Decision> {
        let call = Call {
            tool,
            action: tool_table.translate(tool, input),
        };
        self.store.update_even_if_ended(self.task_id(), |task| {
            let now = clock::now();
            let over = Decision::Over(format!("this wake is over: its task is {}", task.state));
            if !task.has_attempt(self.attempt) {
                return Ok(over);
            }
            if task.trace.calls().count() >= MAX_CALLS {
                return Ok(Decision::Over(format!(
                    "a wake may make at most {MAX_CALLS} tool calls"
                )));
            }
            let decision = if self.may_go_on(task) {
                self.store.update_grant(task, |grant| {
                    let began = task.turn_began(self.attempt);
                    let limits = Limits {
                        grant: grant.as_ref(),
                        began,
                        places,
                        search: tool_table.search,
                    };
                    Ok(debit(gate::decide(&call, &limits, now), grant))
                })?
            } else {
                over
            };
            record(task, tool, &self.masked(task, input), &decision, now);
            Ok(decision)
        })
    }

    fn masked(&self, task: &Task, input: &Value) -> String {
        self.store
            .mask(task)
            .apply(&text::head(&text::json(input), MAX_MASKED_BYTES))
    }

    /// Corrects the trace for a call that passed the gate, but that the host would only run after asking the user.
    pub fn note_unasked(&self, tool: &str, input: &Value) -> Result<()> {
        self.store.update_even_if_ended(self.task_id(), |task| {
            let input = self.masked(task, input);
            let call = described(tool, &input);
            let is_that_call =
                |entry: &Entry| entry.event == ALLOWED && entry.detail.starts_with(&call);
            if let Some(at) = task
                .trace
                .0
                .iter()
                .rposition(is_that_call)
                .filter(|_| task.has_attempt(self.attempt))
            {
                task.trace.0.remove(at);
                record(
                    task,
                    tool,
                    &input,
                    &Decision::Denied("the host wants the user asked".into()),
                    clock::now(),
                );
            }
            Ok(())
        })
    }
}

pub fn debit(decision: Decision, grant: &mut Option<Grant>) -> Decision {
    if let (Decision::Granted, Some(grant)) = (&decision, grant) {
        grant.used += 1;
    }
    decision
}

fn described(tool: &str, input: &str) -> String {
    format!("{} {}", text::head(tool, 100), text::head(input, 300))
}

pub fn record(task: &mut Task, tool: &str, input: &str, decision: &Decision, now: Time) {
    let call = described(tool, input);
    let (event, detail) = match decision {
        Decision::Free => (ALLOWED, call),
        Decision::Granted => (ALLOWED, format!("{call} (granted)")),
        Decision::Denied(why) | Decision::Over(why) => (DENIED, format!("{call} ({why})")),
    };
    task.trace.0.push(Entry {
        tool: Some(text::head(tool, 100)),
        ..Entry::new(now, event, &detail)
    });
    if let Some(wake) = &mut task.wake {
        wake.spent += u32::from(*decision == Decision::Granted);
        wake.denied += u32::from(event == DENIED);
    }
}

/// Ends the task if its woken turn has had its time, and returns it as it then is.
pub fn enforce_deadline(store: &Store, task: Task) -> Result<Task> {
    let is_overdue = |task: &Task| {
        task.taken().is_some_and(|began| {
            clock::now() >= gate::deadline(began, store.grant(task).ok().flatten().as_ref())
        })
    };
    if !task
        .target
        .session()
        .is_some_and(|session| is_overdue(&task) && !hold::is_halted(store, session))
    {
        return Ok(task);
    }
    // Asked again under the lock, since a resume may just have extended it.
    store.amend(&task.id, |task| {
        if is_overdue(task) {
            task.finish_attempt(
                &task.attempt_id(),
                AttemptResult::Stopped("the woken turn ran out of time".into()),
                clock::now(),
            );
        }
    })
}
