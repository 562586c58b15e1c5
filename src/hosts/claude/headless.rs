//! Wakes a closed session by resuming it headless: under the mod, or where mods are off, with nothing but read and search.

use std::{
    cell::OnceCell,
    fs::{File, TryLockError},
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use serde_json::{Value, json};

use super::{closure, install, login, place, program, transcript};
use crate::{
    agent::turn::Turn,
    error::{Error, Kind, Result},
    hosts::{AttemptStatus, Transport, model_failure, no_login},
    store::{Store, records::HOME_VARIABLE},
    sys::{
        child,
        child::{Capture, End, Job, KEPT_ANSWER, Ran, Supervisor},
        stopwatch::Stopwatch,
    },
    task::{
        Session, Task,
        environment::{Environment, OsText},
        event,
        lifecycle::AttemptResult,
    },
    text,
    time::{
        clock,
        clock::{MINUTE, Time},
    },
};

/// Has the mod claim this attempt as it starts.
pub const ATTEMPT_VARIABLE: &str = "DELAY_ATTEMPT";
/// Claude Code answers this once its mods have started.
const GREETING: &str = "{\"type\":\"control_request\",\"request_id\":\"delay\",\"request\":{\"subtype\":\"initialize\"}}\n";
const ANSWER: &str = "\"control_response\"";

const NO_PROGRAM: &str = "waiting for `claude`, which is not on the task's PATH: install it again, link it as \
                          ~/.local/bin/claude, or open the session";
/// A machine whose MCP servers are managed refuses this flag.
const NO_SERVERS: &str = "--strict-mcp-config";

pub struct Headless {
    store: Store,
    session: Session,
    /// A lock on the transcript, which keeps out the wakes of other stores.
    reserved: OnceCell<File>,
}

struct Place {
    program: PathBuf,
    dir: PathBuf,
    added: Vec<PathBuf>,
    /// The task's, with the session's own login.
    environment: Environment,
}

/// The `claude` to resume with, or else what the user must mend.
fn program_in(environment: &Environment) -> Result<PathBuf, String> {
    let own = crate::sys::program::lasting_path().map_err(|error| error.message)?;
    if !Path::new(&own).exists() {
        return Err(format!(
            "waiting for `delay`, which is no longer at {own}: run `delay install claude`"
        ));
    }
    program::find(environment).map_err(|_| NO_PROGRAM.into())
}

/// Withholds the prompt until the mod has claimed the wake. Without the mod, even its one line would start a free turn.
struct AwaitingClaim<'a> {
    supervisor: &'a mut dyn Supervisor,
    is_claimed: &'a dyn Fn() -> bool,
    waiting: Option<Stopwatch>,
    heard: String,
    has_given_up: bool,
}

impl Supervisor for AwaitingClaim<'_> {
    fn look(&mut self) -> Result<Duration> {
        let Some(since) = self.waiting else {
            return self.supervisor.look();
        };
        if !self.heard.contains(ANSWER) && since.read() < MINUTE {
            return self.supervisor.look();
        }
        self.has_given_up = has_no_login(&self.heard) || !(self.is_claimed)();
        if has_no_login(&self.heard) {
            return Err(Error::new(Kind::Withdrawn, "it has no login"));
        }
        if !(self.is_claimed)() {
            return Err(Error::new(Kind::Withdrawn, "the mod did not start"));
        }
        self.waiting = None;
        Ok(Duration::ZERO)
    }

    fn left_running(&mut self) {
        self.supervisor.left_running();
    }

    fn allowed_input(&self) -> usize {
        if self.waiting.is_some() {
            GREETING.len()
        } else {
            usize::MAX
        }
    }

    fn output(&mut self, bytes: &[u8]) {
        if self.waiting.is_some() {
            self.heard += &String::from_utf8_lossy(bytes);
        }
    }
}

/// Whether the answer to the greeting says so. A prompt that is then withheld leaves nothing in the history.
fn has_no_login(heard: &str) -> bool {
    heard.lines().filter_map(transcript::parsed).any(|line| {
        let account = &line["response"]["response"]["account"];
        account["apiProvider"] == "firstParty"
            && account["tokenSource"] == "none"
            && account["apiKeySource"].is_null()
    })
}

/// When the usage limit that a run has met resets.
fn reset_in(ran: &Ran) -> Option<Time> {
    let event = ran
        .stdout
        .lines()
        .rev()
        .filter_map(transcript::parsed)
        .find(|line| line["type"] == "rate_limit_event")?;
    let limit = &event["rate_limit_info"];
    transcript::reset_of(limit).filter(|_| limit["status"] == "rejected")
}

fn prompt(text: &str) -> String {
    format!(
        "{}\n",
        json!({ "type": "user", "message": { "role": "user", "content": text } })
    )
}

/// In a prompt, `@path` brings that file in. The message's data is JSON, in which an escape keeps the value.
fn without_mentions(message: &str) -> String {
    let mut inert = String::new();
    let mut before = '"';
    for c in message.chars() {
        if c == '@' && !(before.is_ascii_alphanumeric() || "\"@".contains(before)) {
            inert += "\\u0040";
        } else {
            inert.push(c);
        }
        before = c;
    }
    inert
}

/// A rule that keeps Claude Code's file tools out of `folder`.
fn closed_folder(folder: &Path) -> String {
    let escaped = |c: char| {
        if "\\*?[]()".contains(c) {
            format!("\\{c}")
        } else {
            c.into()
        }
    };
    format!(
        "Read(/{}/**)",
        folder
            .to_string_lossy()
            .chars()
            .map(escaped)
            .collect::<String>()
    )
}

fn run(command: Command, input: String, supervisor: &mut dyn Supervisor) -> Result<Ran> {
    child::run(
        Job {
            command,
            input: Some(input),
            capture: Capture::Tail(KEPT_ANSWER),
            limit: Duration::MAX,
        },
        supervisor,
    )
}

impl Headless {
    pub fn new(store: &Store, session: &Session) -> Self {
        Self {
            store: store.clone(),
            session: session.clone(),
            reserved: OnceCell::new(),
        }
    }

    fn environment(&self, task: &Task) -> Environment {
        self.store
            .recall(&task.environment.clone().unwrap_or_default())
    }

    /// What to resume with, or how the attempt ends for the lack of it.
    fn place(&self, task: &Task, last: &place::WorkingDirs) -> Result<Place, AttemptResult> {
        let dir = last.usable_dir().map_err(AttemptResult::Transient)?;
        let environment = self.environment(task);
        let program = program_in(&environment).map_err(AttemptResult::Transient)?;
        let environment =
            login::for_wake(&self.session, dir, environment).map_err(AttemptResult::NoLogin)?;
        let added = last
            .added
            .iter()
            .filter(|folder| folder.is_dir())
            .cloned()
            .collect();
        Ok(Place {
            program,
            dir: dir.into(),
            added,
            environment,
        })
    }

    fn command(&self, task: &Task, place: &Place, supervisor: &dyn Supervisor) -> Result<Command> {
        let mut command = supervisor.command(&place.program.to_string_lossy())?;
        command.args([
            "-p",
            "--resume",
            &self.session.id,
            "--permission-mode",
            "dontAsk",
        ]);
        for folder in &place.added {
            command.arg("--add-dir").arg(folder);
        }
        command.args([
            "--input-format",
            "stream-json",
            "--output-format",
            "stream-json",
            "--verbose",
        ]);
        command.current_dir(&place.dir).env("PWD", &place.dir);
        command
            .env(HOME_VARIABLE, self.store.root())
            .env("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1");
        login::give(&mut command, &place.environment);
        program::point_at(&mut command, &self.session.home);
        // Retries are spaced out by delay, with no process kept waiting.
        if task
            .environment
            .as_ref()
            .is_none_or(|environment| environment.get("CLAUDE_CODE_MAX_RETRIES").is_none())
        {
            command.env("CLAUDE_CODE_MAX_RETRIES", "2");
        }
        Ok(command)
    }

    /// `None` if the mod did not start, in which case nothing was said to the model.
    fn under_the_mod(
        &self,
        task: &Task,
        place: &Place,
        supervisor: &mut dyn Supervisor,
    ) -> Result<Option<Ran>> {
        let mut command = self.command(task, place, supervisor)?;
        // Grep and Glob exist only once a flag names them.
        command.args([
            "--allowedTools",
            "Grep(./**),Glob(./**)",
            "--settings",
            r#"{"disableAllHooks":false}"#,
        ]);
        if let Some(folder) = install::loose_mod(&self.store, &self.session.home)? {
            command.arg("--plugin-dir").arg(folder);
        }
        command.env(ATTEMPT_VARIABLE, task.attempt_id());
        let is_claimed = || {
            self.store
                .get(&task.id)
                .is_ok_and(|now| now.turn_began(&task.attempt_id()).is_some())
        };
        let waiting = Some(Stopwatch::start());
        let mut supervisor = AwaitingClaim {
            supervisor,
            is_claimed: &is_claimed,
            waiting,
            heard: String::new(),
            has_given_up: false,
        };
        match run(
            command,
            format!("{GREETING}{}", prompt(&event::line(task))),
            &mut supervisor,
        ) {
            Ok(ran) => Ok(Some(ran).filter(|_| is_claimed())),
            Err(_) if supervisor.has_given_up && has_no_login(&supervisor.heard) => {
                Err(Error::new(Kind::NoSession, "run `claude auth login`"))
            }
            Err(_) if supervisor.has_given_up => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// No gate is there to spend a grant, so the flags leave only tools that read.
    fn under_flags(
        &self,
        task: &Task,
        place: &Place,
        supervisor: &mut dyn Supervisor,
    ) -> Result<AttemptResult> {
        let store = self
            .store
            .root()
            .canonicalize()
            .unwrap_or_else(|_| self.store.root().into());
        let closed = [self.store.root(), &store, Path::new("/proc")].map(closed_folder);
        let settings = json!({ "permissions": { "deny": closed } }).to_string();
        let turn = Turn {
            store: &self.store,
            attempt: &task.attempt_id(),
            is_continuation: false,
        };
        if let Err(why) = turn.claim(&self.session)? {
            return Ok(AttemptResult::Transient(format!(
                "the wake was turned away: {why}"
            )));
        }
        let why = "Claude Code did not start delay's mod, so this turn can only read, and its calls are not traced";
        let task = self
            .store
            .amend(&task.id, |task| task.trace.add(clock::now(), "no mod", why))?;
        let message = format!(
            "{}\n{}",
            event::line(&task),
            event::message_without_tools(&task, clock::now())
        );
        let mut run_with = |flags: &[&str]| {
            let mut command = self.command(&task, place, supervisor)?;
            command.args(flags).args(["--settings", &settings]);
            run(command, prompt(&without_mentions(&message)), supervisor)
        };
        let mut flags = program::READ_ONLY_FLAGS.to_vec();
        let mut ran = run_with(&flags)?;
        if ran.end == End::Exited(1) && ran.stderr.contains(NO_SERVERS) {
            flags.retain(|flag| *flag != NO_SERVERS);
            flags.extend(["--disallowedTools", "mcp__*"]);
            ran = run_with(&flags)?;
        }
        Ok(self.landing(&task, &ran))
    }

    /// Exit codes mislead, so only the result object counts.
    fn landing(&self, task: &Task, ran: &Ran) -> AttemptResult {
        let mut lines = ran
            .stdout
            .lines()
            .rev()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let Some(result) = lines.find(|line| line["type"] == "result") else {
            return match ran.end {
                // It counts a process that has died as running until that is reaped.
                _ if ran.stderr.contains("running in the background") => AttemptResult::Transient(
                    "Claude Code says that the session is running in the background".into(),
                ),
                // It is being replaced, say, or is a script whose interpreter is.
                End::Exited(126 | 127) | End::NotStarted(_) => AttemptResult::Transient(format!(
                    "`claude` could not be started; install it again: {}",
                    text::tail(&child::evidence(&ran.stderr), 300)
                )),
                End::Exited(code @ 1..128) => AttemptResult::Permanent(format!(
                    "Claude Code exited {code}: {}",
                    text::tail(&child::evidence(&ran.stderr), 300)
                )),
                _ => transcript::result_of(&self.session, &task.attempt_id()),
            };
        };
        let said = result["result"].as_str().unwrap_or_default();
        let status = result["api_error_status"].as_u64();
        let is_login =
            matches!(status, Some(401 | 403)) || (status.is_none() && said.contains("/login"));
        match (
            result["is_error"] == true,
            result["terminal_reason"]
                .as_str()
                .unwrap_or("no reason given"),
        ) {
            // A prompt that a hook blocked also "completes".
            (false, _) if result["num_turns"] == 0 => {
                AttemptResult::Transient(format!("Claude Code did not take the wake: {said}"))
            }
            (false, "completed") => AttemptResult::Completed(said.into()),
            (true, _) if is_login => no_login(said),
            (_, "api_error") => model_failure(status, said, reset_in(ran)),
            (_, reason @ ("hook_stopped" | "aborted_tools" | "aborted_streaming")) => {
                AttemptResult::Stopped(format!("the turn was stopped ({reason})"))
            }
            (_, reason) => AttemptResult::Permanent(format!(
                "the turn did not complete ({reason}): {}",
                text::head(said, 300)
            )),
        }
    }
}

impl Transport for Headless {
    fn obstacle(&self, task: &Task) -> Option<String> {
        if let Some(transcript) =
            transcript::path(&self.session).and_then(|path| File::open(path).ok())
            && self.reserved.get().is_none()
        {
            if matches!(transcript.try_lock(), Err(TryLockError::WouldBlock)) {
                return Some("waiting for another store's wake of its session to finish".into());
            }
            let _ = self.reserved.set(transcript);
        }
        if let Err(why) = closure(&self.store, &self.session) {
            return Some(why);
        }
        if let Err(why) = program_in(&self.environment(task)) {
            return Some(why);
        }
        // The watcher asks too, so the whole transcript is read only when there is cause.
        event::lost_folder(task)?;
        place::last(&self.session)?.usable_dir().err()
    }

    fn send(&self, task: &Task, supervisor: &mut dyn Supervisor) -> Result<Option<AttemptResult>> {
        let Some(last) = place::last(&self.session) else {
            let why = format!(
                "Claude Code has no such session in {}",
                self.session.home.display()
            );
            return Ok(Some(AttemptResult::Permanent(why)));
        };
        if !last.dir.is_dir() {
            self.store.amend(&task.id, |task| {
                task.session_dir = Some(OsText::new(&last.dir))
            })?;
        }
        let place = match self.place(task, &last) {
            Ok(place) => place,
            Err(landing) => return Ok(Some(landing)),
        };
        match self.under_the_mod(task, &place, supervisor) {
            Ok(Some(ran)) => Ok(Some(self.landing(task, &ran))),
            Ok(None) => self.under_flags(task, &place, supervisor).map(Some),
            Err(error) if error.kind == Kind::NoSession => Ok(Some(no_login(&error.message))),
            Err(error) => Err(error),
        }
    }

    fn attempt_status(&self, task: &Task) -> Result<AttemptStatus> {
        Ok(AttemptStatus::Ended(transcript::result_of(
            &self.session,
            &task.attempt_id(),
        )))
    }
}
