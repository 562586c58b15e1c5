//! What a plugin asks of its courier. The plugin only translates; every rule is applied here.

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::Arc,
    thread,
};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{End, Plugin, rpc, rpc::Message};
use crate::{
    agent::{
        gate::Decision,
        search,
        tools::{Caller, Reply, Tool},
        turn::Turn,
    },
    error::{Error, IoContext, Result, refuse_if},
    hosts,
    hosts::{LiveSession, conclusions, moves, sessions},
    pause::{commands, hold, machine::Activity},
    sys::wakeup,
    task::{Session, environment::TASK_VARIABLE, event},
};

/// Each method reads the fields that it needs.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Params {
    session: String,
    /// The host's current directory.
    dir: PathBuf,
    /// Empty outside a limited turn.
    attempt: String,
    attempts: Vec<String>,
    continued: bool,
    cause: String,
    end: Option<End>,
    tool: String,
    input: Value,
    approved: bool,
    run: String,
    busy: bool,
    word: String,
    line: String,
}

struct Request<'a> {
    plugin: &'a Plugin,
    params: &'a Params,
}

pub fn receive(
    plugin: &Arc<Plugin>,
    Message {
        id, method, params, ..
    }: Message,
) {
    let Some(id) = id else {
        // The one notice: the list of live sessions. It is taken in at once, so that later requests see it.
        let listed: Vec<Params> = serde_json::from_value(params).unwrap_or_default();
        let mut sessions: Vec<_> = listed
            .iter()
            .filter_map(|params| Request { plugin, params }.live().ok())
            .collect();
        sessions.retain(|live| plugin.host.successor(&live.session).is_none());
        *plugin.sessions.lock().expect("no holder panics") = sessions;
        return wakeup::send();
    };
    let plugin = Arc::clone(plugin);
    thread::spawn(move || {
        let params = serde_json::from_value(params)
            .map_err(|cause| Error::usage(format!("bad request: {cause}")));
        let method = method.unwrap_or_default();
        rpc::answer(
            id,
            params.and_then(|params| {
                Request {
                    plugin: &plugin,
                    params: &params,
                }
                .serve(&method)
            }),
        );
    });
}

impl Request<'_> {
    fn session(&self) -> Result<Session> {
        self.plugin.host.session(&self.params.session)
    }

    fn live(&self) -> Result<LiveSession> {
        let activity = Activity {
            run: self.params.run.clone(),
            busy: self.params.busy,
        };
        Ok(LiveSession {
            session: self.session()?,
            dir: self.params.dir.clone(),
            activity,
        })
    }

    fn dir(&self) -> Result<&Path> {
        refuse_if(
            !self.params.dir.is_absolute(),
            "the host did not say which directory it is in",
        )?;
        Ok(&self.params.dir)
    }

    fn turn(&self) -> Turn<'_> {
        Turn {
            store: &self.plugin.store,
            attempt: &self.params.attempt,
            is_continuation: self.params.continued,
        }
    }

    fn outdated(&self, what: &str) -> Error {
        Error::usage(format!(
            "there is no {what}; run `delay install {}` again",
            self.plugin.host.name()
        ))
    }

    fn serve(&self, method: &str) -> Result<Value> {
        match method {
            "claim" => Ok(match self.turn().claim(&self.session()?)? {
                Ok(text) => json!({ "text": text }),
                Err(refusal) => json!({ "refusal": refusal }),
            }),
            "continued" => self
                .turn()
                .note_continuation(&self.params.cause)
                .map(|()| Value::Null),
            "mayContinue" => self.turn().is_left_to_host().map(Value::from),
            "missed" => Ok(json!(conclusions::missed(
                &self.plugin.store,
                &self.session()?,
                &self.params.attempts
            )?)),
            "ended" => {
                let end = self
                    .params
                    .end
                    .clone()
                    .ok_or_else(|| Error::usage("the plugin did not say how the turn ended"))?;
                self.plugin
                    .store
                    .finish_attempt(&self.params.attempt, end.into())
                    .map(|()| Value::Null)
            }
            "arrived" => moves::gather(&self.plugin.store, self.plugin.host, &self.live()?)
                .map(|()| Value::Null),
            "gate" => self.gate(),
            "unasked" => self
                .turn()
                .note_unasked(&self.params.tool, &self.params.input)
                .map(|()| Value::Null),
            "tool" => self.tool(),
            "search" => self.search(),
            "boundary" => {
                let session = self.session()?;
                let activity = || Some(self.plugin.live(&session.id)?.activity);
                hold::at_boundary(&self.plugin.store, &session, activity).map(|()| Value::Null)
            }
            "pause" => self.pause(),
            "setting" => self.setting(),
            "slash" => self.slash(),
            _ => Err(self.outdated(&format!("method {method}"))),
        }
    }

    fn gate(&self) -> Result<Value> {
        let places = hosts::places(&self.plugin.store, self.dir()?);
        Ok(
            match self.turn().admit(
                self.plugin.host.tool_table(),
                &self.params.tool,
                &self.params.input,
                &places,
            )? {
                Decision::Free => json!({ "allowed": true }),
                Decision::Granted => json!({ "allowed": true, "granted": true }),
                Decision::Denied(reason) => json!({ "allowed": false, "reason": reason }),
                Decision::Over(reason) => {
                    json!({ "allowed": false, "reason": reason, "stop": true })
                }
            },
        )
    }

    fn tool(&self) -> Result<Value> {
        let Params {
            tool,
            attempt,
            input,
            approved,
            ..
        } = self.params;
        let tool = Tool::named(tool).ok_or_else(|| self.outdated("such tool"))?;
        let session = self.session()?;
        let mut environment = hosts::environment(Some(&session), &[])?;
        self.plugin.host.confine(&mut environment);
        let caller = Caller {
            environment,
            facts: sessions::facts(&self.plugin.store, &session)?,
            session,
            dir: self.dir()?.into(),
            woken_by: (!attempt.is_empty()).then(|| event::task_of(attempt).into()),
            approved: *approved,
        };
        Ok(match tool.call(&self.plugin.store, &caller, input)? {
            Reply::Text(text) => json!({ "text": text }),
            Reply::Ask { question, command } => json!({ "question": question, "command": command }),
            Reply::Added(mut text, task) => {
                // The courier then makes sure that a watcher runs.
                wakeup::send();
                for warning in self.plugin.host.warnings(&self.plugin.store, &task) {
                    text += &format!("\nTell the user: {warning}");
                }
                json!({ "text": text })
            }
        })
    }

    fn search(&self) -> Result<Value> {
        let places = hosts::places(&self.plugin.store, self.dir()?);
        let may_read = |path: &Path| {
            self.plugin
                .rpc
                .call("mayRead", json!({ "path": path.to_string_lossy() }))
        };
        Ok(json!({ "text": search::run(&self.params.input, self.dir()?, &places, may_read)? }))
    }

    fn pause(&self) -> Result<Value> {
        let live = self
            .plugin
            .live(&self.session()?.id)
            .map_or_else(|| self.live(), Ok)?;
        let status = commands::act(&self.plugin.store, &live, self.params.word.parse()?, None)?;
        let mut report = json!(status);
        report["text"] = status
            .warning
            .iter()
            .fold(status.to_string(), |text, warning| {
                format!("{text}\n{warning}")
            })
            .into();
        Ok(report)
    }

    fn setting(&self) -> Result<Value> {
        let Plugin { host, home, .. } = self.plugin;
        if !self.params.word.is_empty() {
            host.set_default_mode(home, self.params.word.parse()?)?;
        }
        Ok(match host.default_mode(home) {
            Ok(mode) => json!({ "mode": mode }),
            Err(error) => json!({ "mode": "safe", "warning": error.message }),
        })
    }

    /// Runs what the user typed after `/delay`. It is the user's even if the host was started from an agent's shell.
    fn slash(&self) -> Result<Value> {
        let mut command = Command::new(crate::sys::program::lasting_path()?);
        command.args([
            "slash",
            self.plugin.host.name(),
            &self.session()?.id,
            "--",
            &self.params.line,
        ]);
        for name in hosts::inherited_variables() {
            command.env_remove(name);
        }
        command
            .env_remove(TASK_VARIABLE)
            .current_dir(self.dir()?)
            .stdin(Stdio::null());
        let ran = command.output().doing("run delay")?;
        let said = [ran.stdout, ran.stderr].concat();
        Ok(json!({ "ok": ran.status.success(), "text": String::from_utf8_lossy(&said).trim() }))
    }
}
