//! Translates Claude Code's hook calls. The scripts in `hooks/` decide whether to call at all.

use std::{env, path::PathBuf};

use nix::unistd::Pid;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Claude, NAME, TOOLBOX,
    marks::{self, Marker, Proof, Ticket},
    registry,
    settings::Settings,
};
use crate::{
    agent::{
        gate::{Call, Decision},
        hold,
        tools::{self, MAX_INPUT_BYTES, Tool},
        turn::Turn,
    },
    error::{Error, Result, refuse_if},
    files,
    hosts::{Host, model_failure},
    task::{Session, Store, environment::TASK_VARIABLE, event, lifecycle::Landing},
    text,
    wait::{pattern, platform},
};

const LONGEST_COMMAND_MILLIS: u32 = 600_000;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Input {
    hook_event_name: String,
    session_id: String,
    prompt_id: Option<String>,
    /// Set inside a subagent.
    agent_id: Option<String>,
    cwd: PathBuf,
    permission_mode: String,
    prompt: String,
    tool_name: String,
    tool_input: Value,
    tool_use_id: String,
    last_assistant_message: Option<String>,
    error: Option<String>,
}

struct Hook<'a> {
    store: &'a Store,
    session: Session,
    input: Input,
}

fn permission(decision: &str, reason: &str) -> Value {
    json!({ "hookSpecificOutput": { "hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": reason } })
}

fn blocked(reason: &str) -> Value {
    json!({ "decision": "block", "reason": format!("delay: {reason}") })
}

pub fn answer(store: &Store, event: &str, input: &[u8]) -> Result<String> {
    let input: Input =
        serde_json::from_slice(input).map_err(|cause| Error::usage(format!("can't read the hook's input: {cause}")))?;
    // Exactly the folder that the script looks in, with nothing expanded.
    let home = env::var_os("CLAUDE_CONFIG_DIR")
        .filter(|home| !home.is_empty())
        .map_or_else(|| files::home().join(".claude"), PathBuf::from);
    let hook = Hook { store, session: Session::new(NAME, &input.session_id, home)?, input };
    let answer = match event {
        "note" => hook.note()?,
        "claim" => hook.claim()?,
        "gate" => hook.gate()?,
        "ticket" => hook.ticket()?,
        "stop" => hook.stop()?,
        "boundary" => hook.boundary()?,
        _ => return Err(Error::usage(format!("no hook {event}; run `delay install claude` again"))),
    };
    // The scripts take nothing for an answer that does not start this way.
    let members =
        [("suppressOutput".to_owned(), true.into())].into_iter().chain(answer.as_object().cloned().unwrap_or_default());
    Ok(Value::Object(members.collect()).to_string())
}

fn client_pid() -> Result<i32> {
    env::var("CLAUDE_PID").ok().and_then(|pid| pid.parse().ok()).ok_or_else(|| Error::usage("CLAUDE_PID is not set"))
}

impl Hook<'_> {
    /// The script finds the marker by this variable. Were it stale or missing, the gate would never be asked.
    fn check_script_sees_session(&self) -> Result<()> {
        refuse_if(
            env::var(Claude.session_variable()).ok().as_ref() != Some(&self.session.id),
            "this Claude Code does not tell hooks their session",
        )
    }

    fn project(&self) -> PathBuf {
        env::var_os("CLAUDE_PROJECT_DIR").map_or_else(|| self.input.cwd.clone(), PathBuf::from)
    }

    /// The launch whose turn this call is part of. A subagent's calls belong to the user's earlier work.
    fn launch(&self) -> Result<Option<String>> {
        let is_woken = |marker: &Marker| {
            self.input.agent_id.is_none() && self.input.prompt_id.as_ref().is_none_or(|prompt| *prompt == marker.prompt)
        };
        Ok(Marker::read(&self.session)?.filter(is_woken).map(|marker| marker.launch))
    }

    fn turn<'a>(&'a self, launch: &'a str) -> Turn<'a> {
        Turn { store: self.store, session: &self.session, launch }
    }

    /// A prompt can arrive during a pause, as when a command ends in the background while a subagent is held.
    fn is_still_paused(&self, pid: i32) -> bool {
        hold::changed(self.store, &self.session)
            .zip(registry::client(&self.session.home, pid))
            .is_some_and(|(time, client)| client.is_busy_since(time))
    }

    /// In a headless wake, the runner reads the result, and Claude Code leaves nothing running.
    fn is_headless(launch: &str) -> bool {
        env::var(TASK_VARIABLE).is_ok_and(|task| task == event::task_of(launch))
    }

    fn note(&self) -> Result<Value> {
        self.check_script_sees_session()?;
        let (Self { session, input, .. }, pid) = (self, client_pid()?);
        let is_prompt = input.hook_event_name == "UserPromptSubmit";
        // Compacting starts the session anew in the middle of a turn.
        let earlier = Proof::read(&session.home, pid).filter(|proof| proof.session == session.id);
        let (prompt, run) = earlier.map(|proof| (proof.prompt, proof.run)).unwrap_or_default();
        let proof = Proof {
            pid,
            started: platform::process(Pid::from_raw(pid)).and_then(|process| process.started),
            space: platform::process_space(),
            session: session.id.clone(),
            project: self.project(),
            store: self.store.root().into(),
            prompt: if is_prompt { input.prompt_id.clone() } else { prompt },
            run: if is_prompt && !self.is_still_paused(pid) { input.prompt_id.clone() } else { run },
            task: env::var(TASK_VARIABLE).ok(),
        };
        if !is_prompt {
            marks::sweep(&session.home);
        } else if !input.prompt.contains(event::OPENING) && !matches!(self.launch(), Ok(Some(_))) {
            // A granted command that ran over its time went to the background. Its end must not start an unlimited turn.
            if marks::mentions_granted(session, &input.prompt)? {
                return Ok(blocked(
                    "a command from a woken turn has ended; that turn is over, so it starts no new one",
                ));
            }
            // A headless wake may be running beside this process, and its marker must stay.
            let is_shared = Proof::all(&session.home).any(|other| other.session == session.id && other.pid != pid);
            if !is_shared {
                Marker::remove(session)?;
            }
        }
        proof.write(&session.home).map(|()| json!({}))
    }

    fn claim(&self) -> Result<Value> {
        let Some(launch) = event::launch_in(&self.input.prompt) else { return Ok(json!({})) };
        self.check_script_sees_session()?;
        let prompt = self.input.prompt_id.clone().ok_or_else(|| Error::usage("this Claude Code gives no prompt id"))?;
        let marker = Marker { prompt, launch: launch.into() };
        // The hook runs twice at once where it is set up twice, as in a headless wake.
        let _lock = self.store.lock("claim", NAME)?;
        if Marker::read(&self.session).is_ok_and(|earlier| earlier.as_ref() == Some(&marker)) {
            return Ok(json!({}));
        }
        match self.turn(launch).claim()? {
            Ok(()) => marker.write(&self.session).map(|()| json!({})),
            // The user is only quoting a wake.
            Err(_) if !self.input.prompt.starts_with(event::OPENING) => Ok(json!({})),
            Err(why) => Ok(blocked(&format!("this wake was turned away: {why}"))),
        }
    }

    fn gate(&self) -> Result<Value> {
        let (Some(launch), input) = (self.launch()?, &self.input) else { return Ok(json!({})) };
        // Nobody may be there to answer. A granted call needs no prompt, unless the user's own rules insist on one.
        if input.hook_event_name == "PermissionRequest" {
            let decision = json!({ "behavior": "deny", "message": "delay: this needs the user's approval, which a woken turn can't ask for" });
            return Ok(json!({ "hookSpecificOutput": { "hookEventName": "PermissionRequest", "decision": decision } }));
        }
        marks::note_stop(&self.session, &launch, None)?;
        let call = Call { tool: &input.tool_name, input: &input.tool_input };
        let decision = self.turn(&launch).admit(&TOOLBOX, &call, Some(&input.tool_use_id), &input.cwd);
        Ok(match decision.unwrap_or_else(|error| Decision::Denied(format!("the gate failed ({error})"))) {
            Decision::Free => json!({}),
            Decision::Granted => {
                marks::note_granted(&self.session, &input.tool_use_id)?;
                let mut answer = permission("allow", "granted with `delay grant`");
                // At its timeout a command is moved to the background, so a short one would be a way out of the turn.
                if input.tool_name == TOOLBOX.shell && input.tool_input.is_object() && !Self::is_headless(&launch) {
                    let updated = &mut answer["hookSpecificOutput"]["updatedInput"];
                    *updated = input.tool_input.clone();
                    updated["timeout"] = LONGEST_COMMAND_MILLIS.into();
                }
                answer
            }
            Decision::Denied(why) => permission("deny", &format!("delay: {why}")),
            Decision::Over(why) => {
                let mut answer = permission("deny", &format!("delay: {why}"));
                (answer["continue"], answer["stopReason"]) = (false.into(), format!("delay: {why}").into());
                answer
            }
        })
    }

    fn ticket(&self) -> Result<Value> {
        let (Some(tool), input) = (TOOLBOX.own(&self.input.tool_name), &self.input) else { return Ok(json!({})) };
        if text::json(&input.tool_input).len() > MAX_INPUT_BYTES {
            return Ok(permission("deny", &format!("the arguments are longer than {} KiB", MAX_INPUT_BYTES / 1024)));
        }
        let woken_by = self.launch()?.map(|launch| event::task_of(&launch).to_owned());
        let is_woken = woken_by.is_some();
        Ticket { session: self.session.clone(), dir: input.cwd.clone(), woken_by, input: input.tool_input.clone() }
            .write(&input.tool_use_id)?;
        let runs_anything = || {
            let command_line = client_pid().ok().and_then(|pid| platform::command_line(Pid::from_raw(pid)));
            command_line.is_some_and(|line| {
                Settings::load(&self.session.home, &self.project()).runs_anything(&input.permission_mode, &line)
            })
        };
        // The call reaches the server only if the user then says yes, whatever rules allow the tool.
        Ok(match tool {
            Tool::Poll if !is_woken && !runs_anything() => {
                permission("ask", &tools::question(&Vec::deserialize(&input.tool_input["command"]).unwrap_or_default()))
            }
            _ if is_woken && !tool.is_free() => json!({}),
            _ => permission("allow", "confined to this session's own tasks"),
        })
    }

    fn stop(&self) -> Result<Value> {
        let said = self.input.last_assistant_message.clone().unwrap_or_default();
        let failure = |error: &str| format!("the model request failed ({error}): {}", text::head(&said, 300));
        let landing = match self.input.error.as_deref() {
            None => Landing::Completed(said.clone()),
            Some("unknown") => model_failure(
                pattern!(r"API Error: (\d{3})").captures(&said).and_then(|found| found[1].parse().ok()),
                &said,
            ),
            Some(error @ ("rate_limit" | "overloaded" | "server_error")) => Landing::Passing(failure(error)),
            Some(error) => Landing::Lasting(failure(error)),
        };
        let launch = self.launch()?.filter(|launch| !Self::is_headless(launch));
        launch.map_or(Ok(()), |launch| marks::note_stop(&self.session, &launch, Some(&landing))).map(|()| json!({}))
    }

    fn boundary(&self) -> Result<Value> {
        let pid = client_pid()?;
        if self.input.hook_event_name == "UserPromptSubmit" && !self.is_still_paused(pid) {
            return Ok(json!({}));
        }
        let activity = || Some(registry::client(&self.session.home, pid)?.live()?.activity);
        hold::at_boundary(self.store, &self.session, activity).map(|()| json!({}))
    }
}
