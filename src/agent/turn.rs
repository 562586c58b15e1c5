//! A woken turn's dealings with the store: it is claimed, and each call is decided and traced.

use std::path::{Component, Path, PathBuf};

use super::{
    gate::{self, Call, Decision, Limits, Toolbox},
    hold,
};
use crate::{
    error::Result,
    files,
    task::{
        Session, Store, Task, event,
        grant::Grant,
        lifecycle::Landing,
        trace::{ALLOWED, DENIED, Entry, MAX_CALLS},
    },
    text,
    wait::clock::{self, Time},
};

/// One launch of a wake, as its host reports it.
pub struct Turn<'a> {
    pub store: &'a Store,
    pub session: &'a Session,
    pub launch: &'a str,
}

/// Where `path` leads, with links followed as far as it exists.
fn resolved(path: &Path, dir: &Path) -> PathBuf {
    let path = path.strip_prefix("~").map_or_else(|_| dir.join(path), |rest| files::home().join(rest));
    path.components().fold(PathBuf::new(), |mut so_far, part| {
        if part == Component::ParentDir {
            so_far.pop();
        } else {
            so_far.push(part);
        }
        so_far.canonicalize().unwrap_or(so_far)
    })
}

impl Turn<'_> {
    pub fn task_id(&self) -> &str {
        event::task_of(self.launch)
    }

    /// Takes the wake for this session. The inner error says why it must be turned away.
    pub fn claim(&self) -> Result<Result<(), String>> {
        if self.store.read(self.task_id())?.is_none() {
            return Ok(Err("its task is gone".into()));
        }
        self.store.update(self.task_id(), |task| {
            let is_ours = task.target.session() == Some(self.session);
            Ok(if is_ours {
                task.claim(self.launch, clock::now())
            } else {
                Err("it is meant for another session".into())
            })
        })
    }

    /// Decides a call that the agent makes in `dir`. The debit and the trace are on disk before the answer is given.
    ///
    /// A host that may ask twice about one call gives its `id`, and gets the same answer at no further cost.
    pub fn admit(&self, toolbox: &Toolbox, call: &Call<'_>, id: Option<&str>, dir: &Path) -> Result<Decision> {
        let input = text::json(call.input);
        let digest = id.map(|id| text::digest(&format!("{} {id} {} {input}", self.launch, call.tool)));
        let (root, home) = (resolved(self.store.root(), dir), resolved(&self.session.home, dir));
        let is_private = |path: &Path| resolved(path, dir).starts_with(&root);
        let is_setting = |path: &Path| {
            let path = resolved(path, dir);
            let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
            let in_project =
                name == ".mcp.json" || (name.starts_with("settings") && files::parent(&path).ends_with(".claude"));
            in_project || path.starts_with(&home) || std::env::current_exe().is_ok_and(|program| program == path)
        };
        self.store.update(self.task_id(), |task| {
            let now = clock::now();
            let began = task.turn_began(self.launch).filter(|_| task.target.session() == Some(self.session));
            let Some(began) = began else {
                return Ok(Decision::Over(format!("this wake is over: its task is {}", task.state)));
            };
            if let Some(earlier) = task.trace.calls().find(|entry| digest.is_some() && entry.call == digest) {
                return Ok(if earlier.event == ALLOWED {
                    Decision::Free
                } else {
                    Decision::Denied("this call was denied".into())
                });
            }
            if task.trace.calls().count() >= MAX_CALLS {
                return Ok(Decision::Over(format!("a wake may make at most {MAX_CALLS} tool calls")));
            }
            let decision = self.store.update_grant(task, |grant| {
                let limits =
                    Limits { toolbox, grant: grant.as_ref(), began, is_private: &is_private, is_setting: &is_setting };
                Ok(debit(gate::decide(call, &limits, now), grant))
            })?;
            record(task, call.tool, &input, digest, &decision, now);
            Ok(decision)
        })
    }
}

pub fn debit(decision: Decision, grant: &mut Option<Grant>) -> Decision {
    if let (Decision::Granted, Some(grant)) = (&decision, grant) {
        grant.used += 1;
    }
    decision
}

pub fn record(task: &mut Task, tool: &str, input: &str, digest: Option<String>, decision: &Decision, now: Time) {
    let (tool, input) = (text::head(tool, 100), text::head(input, 300));
    let (event, detail) = match decision {
        Decision::Free => (ALLOWED, format!("{tool} {input}")),
        Decision::Granted => (ALLOWED, format!("{tool} {input} (granted)")),
        Decision::Denied(why) | Decision::Over(why) => (DENIED, format!("{tool} {input} ({why})")),
    };
    task.trace.0.push(Entry { tool: Some(tool), call: digest, ..Entry::new(now, event, &detail) });
    if let Some(wake) = &mut task.wake {
        wake.spent += u32::from(*decision == Decision::Granted);
        wake.denied += u32::from(event == DENIED);
    }
}

/// Ends the task if its woken turn has had its time, and returns it as it then is.
pub fn enforce_deadline(store: &Store, task: Task) -> Result<Task> {
    let is_overdue = |task: &Task| {
        task.taken()
            .is_some_and(|began| clock::now() >= gate::deadline(began, store.grant(task).ok().flatten().as_ref()))
    };
    if !task.target.session().is_some_and(|session| is_overdue(&task) && !hold::is_halted(store, session)) {
        return Ok(task);
    }
    // Asked again under the lock, since a resume may just have extended it.
    store.amend(&task.id, |task| {
        if is_overdue(task) {
            task.land(&task.launch_id(), Landing::Stopped("the woken turn ran out of time".into()), clock::now());
        }
    })
}
