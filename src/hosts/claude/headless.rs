//! Wakes a closed session by resuming it headless, with the gate passed on the command line.

use std::{process::Command, time::Duration};

use serde_json::{Map, Value, json};

use super::{inbox, marks::Proof, program, registry, transcript, wiring};
use crate::{
    error::{Error, Result},
    files,
    hosts::{Conversation, Fate, model_failure},
    task::{Session, Store, Task, lifecycle::Landing, store::HOME_VARIABLE},
    text,
    wait::{
        child::{self, Capture, End, Job, KEPT_ANSWER, Overseer, Ran},
        clock::{MINUTE, Stopwatch},
    },
};

const NO_GATE: &str = "no_gate";

pub struct Headless {
    pub store: Store,
    pub session: Session,
}

/// Withholds the wake until a hook has run in the new process: flags can't show that hooks work, and they fail open.
struct AwaitingProof<'a> {
    overseer: &'a mut dyn Overseer,
    is_proven: &'a dyn Fn() -> bool,
    waiting: Option<Stopwatch>,
}

impl Overseer for AwaitingProof<'_> {
    fn look(&mut self) -> Result<Duration> {
        match self.waiting {
            Some(since) if since.read() > MINUTE => {
                Err(Error::failed(NO_GATE, "Claude Code ran none of delay's hooks, so the turn could not be limited"))
            }
            Some(_) => self.overseer.look().map(|_| Duration::from_millis(10)),
            None => self.overseer.look(),
        }
    }

    fn may_feed(&mut self) -> bool {
        self.waiting.take_if(|_| (self.is_proven)());
        self.waiting.is_none()
    }
}

impl Headless {
    fn command(&self, task: &Task, overseer: &dyn Overseer) -> Result<Result<Command, String>> {
        let Some(dir) = transcript::dir(&self.session) else {
            return Ok(Err(format!("Claude Code has no such session in {}", self.session.home.display())));
        };
        if !dir.is_dir() {
            return Ok(Err(format!("the session's directory, {}, is gone", dir.display())));
        }
        let program = match program::find(&task.environment.clone().unwrap_or_default()) {
            Ok(program) => program,
            Err(error) => return Ok(Err(error.message)),
        };
        let mut hooks = Map::new();
        for (event, group) in wiring::hooks(&self.store)? {
            hooks
                .entry(event)
                .or_insert(json!([]))
                .as_array_mut()
                .into_iter()
                .for_each(|groups| groups.push(group.clone()));
        }
        let mut command = overseer.command(&program.to_string_lossy())?;
        command.args([
            "-p",
            "--resume",
            &self.session.id,
            "--input-format",
            "stream-json",
            "--output-format",
            "stream-json",
            "--verbose",
        ]);
        // Grep and Glob exist only once a flag names them.
        command.args(["--permission-mode", "dontAsk", "--allowedTools", "Grep(./**),Glob(./**)"]);
        command.args(["--settings", &json!({ "disableAllHooks": false, "hooks": hooks }).to_string()]);
        command.args(["--mcp-config", &json!({ "mcpServers": { "delay": wiring::server(&self.store)? } }).to_string()]);
        command
            .current_dir(&dir)
            .env("PWD", &dir)
            .env(HOME_VARIABLE, self.store.root())
            .env("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1");
        // Setting it to its usual value would move .claude.json.
        if self.session.home != files::home().join(".claude") {
            command.env("CLAUDE_CONFIG_DIR", &self.session.home);
        }
        // Retries are spaced out by delay, with no process kept waiting.
        if task.environment.as_ref().is_none_or(|environment| environment.get("CLAUDE_CODE_MAX_RETRIES").is_none()) {
            command.env("CLAUDE_CODE_MAX_RETRIES", "2");
        }
        Ok(Ok(command))
    }

    /// Exit codes mislead, so only the result object counts.
    fn landing(&self, task: &Task, ran: &Ran) -> Landing {
        let result = ran
            .stdout
            .lines()
            .rev()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
            .find(|line| line["type"] == "result");
        let Some(result) = result else {
            return match ran.end {
                End::Exited(code @ 1..128) | End::NotStarted(code) => Landing::Lasting(format!(
                    "Claude Code exited {code}: {}",
                    text::tail(&child::evidence(&ran.stderr), 300)
                )),
                _ => inbox::post_mortem(&self.session, task),
            };
        };
        let said = result["result"].as_str().unwrap_or_default();
        let status = result["api_error_status"].as_u64();
        let is_login = matches!(status, Some(401 | 403)) || (status.is_none() && said.contains("/login"));
        let mut missing = task.environment.as_ref().map(program::withheld_logins).unwrap_or_default();
        missing.retain(|name| std::env::var_os(name).is_none());
        match (result["is_error"] == true, result["terminal_reason"].as_str().unwrap_or("no reason given")) {
            (false, "completed") => Landing::Completed(said.into()),
            (true, _) if is_login && !missing.is_empty() => Landing::NeedsSecret(missing),
            (true, _) if is_login => Landing::Lasting(format!("Claude Code is not logged in: {said}")),
            (_, "api_error") => model_failure(status, said),
            (_, reason @ ("hook_stopped" | "aborted_tools" | "aborted_streaming")) => {
                Landing::Stopped(format!("the turn was stopped ({reason})"))
            }
            (_, reason) => Landing::Lasting(format!("the turn did not complete ({reason}): {}", text::head(said, 300))),
        }
    }
}

impl Conversation for Headless {
    fn obstacle(&self, _: &Task) -> Option<String> {
        registry::client_of(&self.session).map(|_| "its session has just been opened".into())
    }

    fn send(&self, task: &Task, message: String, overseer: &mut dyn Overseer) -> Result<Option<Landing>> {
        let command = match self.command(task, overseer)? {
            Ok(command) => command,
            Err(why) => return Ok(Some(Landing::Lasting(why))),
        };
        let input = format!("{}\n", json!({ "type": "user", "message": { "role": "user", "content": message } }));
        let is_proven = || {
            Proof::all(&self.session.home)
                .any(|proof| proof.session == self.session.id && proof.task.as_ref() == Some(&task.id))
        };
        let mut overseer = AwaitingProof { overseer, is_proven: &is_proven, waiting: Some(Stopwatch::start()) };
        let job = Job { command, input: Some(input), capture: Capture::Tail(KEPT_ANSWER), limit: Duration::MAX };
        let landing = match child::run(job, &mut overseer) {
            Err(error) if error.code == NO_GATE => Landing::Lasting(error.message),
            ran => self.landing(task, &ran?),
        };
        // A prompt that a hook blocked also "completes".
        let is_hollow = matches!(landing, Landing::Completed(_)) && self.store.get(&task.id)?.taken().is_none();
        Ok(Some(if is_hollow { Landing::Passing("Claude Code did not take the wake".into()) } else { landing }))
    }

    fn fate(&self, task: &Task) -> Result<Fate> {
        Ok(Fate::Landed(inbox::post_mortem(&self.session, task)))
    }
}
