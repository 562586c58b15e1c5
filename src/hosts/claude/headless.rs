//! Wakes a closed session by resuming it headless: under the mod, or where mods are off, with nothing but read and search.

use std::{
    cell::OnceCell,
    fs::{File, TryLockError},
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use serde_json::json;

use super::{
    facts::ATTEMPT_VARIABLE,
    handshake::{GREETING, Handshake, HandshakeStep},
    headless_result, install, login, program, sessions, transcript, working_dirs,
    working_dirs::{Permissions, WorkingDirs},
};
use crate::{
    agent::{
        turn,
        turn::{Audience, Claim, Turn},
    },
    error::Result,
    hosts::{
        failure,
        transport::{AttemptStatus, Transport},
    },
    store::{Store, layout::HOME_VARIABLE},
    sys::{
        child,
        child::{Capture, ChildEnd, Job, KEPT_ANSWER, Ran, Supervisor},
        executable,
    },
    task::{
        AttemptId, Session, Task,
        attempt::AttemptResult,
        environment::{Environment, OsText},
        message::{
            Message, {self},
        },
        trace::Step,
    },
    time::clock,
};

const NO_PROGRAM: &str = "waiting for `claude`, which is not on the task's PATH: install it again, link it as \
                          ~/.local/bin/claude, or open the session";
/// A machine whose MCP servers are managed refuses this flag.
const NO_SERVERS: &str = "--strict-mcp-config";
const NO_QUESTIONS: &str = "dontAsk";
/// Tells the mod which tools the session had, as it may have been started with fewer than a resume gives it.
const TOOLS_VARIABLE: &str = "DELAY_TOOLS";

pub struct Headless {
    store: Store,
    /// A lock on the transcript, which keeps out the wakes of other stores.
    reserved: OnceCell<File>,
}

/// One attempt, with all that it is resumed with.
struct Resume<'a> {
    store: &'a Store,
    task: &'a Task,
    session: &'a Session,
    program: PathBuf,
    dir: &'a Path,
    added: &'a [PathBuf],
    /// The session's own, for a wake that is to have them.
    permissions: Option<&'a Permissions>,
    /// The task's, with the session's own login.
    environment: Environment,
}

/// The `claude` to resume with, or else what the user must mend.
fn program_in(environment: &Environment) -> Result<PathBuf, String> {
    let own = executable::lasting_path().map_err(|error| error.message)?;
    if !Path::new(&own).exists() {
        return Err(format!(
            "waiting for `delay`, which is no longer at {own}: run `delay install claude`"
        ));
    }
    program::find(environment).map_err(|_| NO_PROGRAM.into())
}

/// What the user must mend before the session can be resumed.
pub fn why_not_resumable(
    task: &Task,
    session: &Session,
    environment: &Environment,
) -> Option<String> {
    if let Err(why) = program_in(environment) {
        return Some(why);
    }
    // This is asked again and again, so the whole transcript is read only when there is cause.
    match turn::lost_dir(task) {
        Some(_) => working_dirs::last(session)?.usable_dir().err(),
        None => None,
    }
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
    let job = Job {
        command,
        input: Some(input),
        capture: Capture::Tail(KEPT_ANSWER),
        limit: Duration::MAX,
    };
    child::run(job, supervisor)
}

impl Resume<'_> {
    fn command(&self, mode: &str, supervisor: &dyn Supervisor) -> Result<Command> {
        let mut command = supervisor.command(&self.program.to_string_lossy())?;
        command.args([
            "-p",
            "--resume",
            self.session.id.as_str(),
            "--permission-mode",
            mode,
        ]);
        for folder in self.added.iter().filter(|folder| folder.is_dir()) {
            command.arg("--add-dir").arg(folder);
        }
        command.args([
            "--input-format",
            "stream-json",
            "--output-format",
            "stream-json",
            "--verbose",
        ]);
        command.current_dir(self.dir).env("PWD", self.dir);
        command
            .env(HOME_VARIABLE, self.store.root())
            .env("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1");
        login::give(&mut command, &self.environment);
        program::point_at(&mut command, &self.session.home);
        // Retries are spaced out by delay, with no process kept waiting.
        if self.environment.get("CLAUDE_CODE_MAX_RETRIES").is_none() {
            command.env("CLAUDE_CODE_MAX_RETRIES", "2");
        }
        Ok(command)
    }

    /// `None` if the mod did not start, in which case nothing was said to the model.
    fn under_the_mod(&self, supervisor: &mut dyn Supervisor) -> Result<Option<AttemptResult>> {
        let attempt = self.task.attempt_id();
        let mut settings = json!({ "disableAllHooks": false });
        let mut command = self.command(
            self.permissions.map_or(NO_QUESTIONS, |own| &own.mode),
            supervisor,
        )?;
        match self.permissions {
            Some(own) => {
                command.env(TOOLS_VARIABLE, own.tools.join(","));
                settings["permissions"] = json!(own.rules);
                if let Some(sandbox) = &own.sandbox {
                    settings["sandbox"] = sandbox.clone();
                }
            }
            // Grep and Glob exist only once a flag names them.
            None => {
                command.args(["--allowedTools", "Grep(./**),Glob(./**)"]);
            }
        }
        command.args(["--settings", &settings.to_string()]);
        if let Some(folder) = install::loose_mod(self.store, &self.session.home)? {
            command.arg("--plugin-dir").arg(folder);
        }
        command.env(ATTEMPT_VARIABLE, attempt.to_string());
        let is_claimed = || {
            self.store
                .get(self.task.id)
                .is_ok_and(|task| task.turn_began(attempt).is_some())
        };
        let mut handshake = Handshake::new(supervisor, &is_claimed);
        let ran = run(
            command,
            format!("{GREETING}{}", prompt(&message::line(self.task))),
            &mut handshake,
        );
        match handshake.stage {
            HandshakeStep::NoLogin => Ok(Some(failure::no_login("run `claude auth login`"))),
            HandshakeStep::NoMod => Ok(None),
            HandshakeStep::Greeting | HandshakeStep::Claimed => {
                let ran = ran?;
                Ok(is_claimed().then(|| headless_result::read(&ran, attempt, self.session)))
            }
        }
    }

    /// No gate is there to spend a grant, so the flags leave only tools that read.
    fn under_flags(&self, supervisor: &mut dyn Supervisor) -> Result<AttemptResult> {
        let attempt = self.task.attempt_id();
        let now = clock::now();
        let turn = Turn {
            store: self.store,
            attempt,
            is_continuation: false,
            now,
        };
        if let Claim::Refused { refusal: why } = turn.claim(self.session, Audience::Nobody)? {
            return Ok(AttemptResult::Transient(format!(
                "the wake was turned away: {why}"
            )));
        }
        let why = "Claude Code did not start delay's mod, so this turn can only read, and its calls are not traced";
        let task = self.store.amend(self.task.id, |task| {
            task.trace.add(now, Step::NoPlugin, why)
        })?;
        let message = Message {
            task: &task,
            lost_dir: turn::lost_dir(&task),
            now,
        }
        .read_only();
        let input = prompt(&without_mentions(&format!(
            "{}\n{message}",
            message::line(&task)
        )));

        let root = self.store.root();
        let real_root = root.canonicalize().unwrap_or_else(|_| root.into());
        let closed = [root, &real_root, Path::new("/proc")].map(closed_folder);
        let settings = json!({ "permissions": { "deny": closed } }).to_string();
        let mut run_with = |flags: &[&str]| {
            let mut command = self.command(NO_QUESTIONS, supervisor)?;
            command.args(flags).args(["--settings", &settings]);
            run(command, input.clone(), supervisor)
        };
        let mut flags = program::READ_ONLY_FLAGS.to_vec();
        let mut ran = run_with(&flags)?;
        if ran.end == ChildEnd::Exited(1) && ran.stderr.contains(NO_SERVERS) {
            flags.retain(|flag| *flag != NO_SERVERS);
            flags.extend(["--disallowedTools", "mcp__*"]);
            ran = run_with(&flags)?;
        }
        Ok(headless_result::read(&ran, attempt, self.session))
    }
}

impl Headless {
    pub fn new(store: &Store) -> Self {
        Self {
            store: store.clone(),
            reserved: OnceCell::new(),
        }
    }

    /// The error is how the attempt ends for the lack of something.
    fn prepare<'a>(
        &'a self,
        task: &'a Task,
        session: &'a Session,
        last: &'a WorkingDirs,
    ) -> Result<Resume<'a>, AttemptResult> {
        let dir = last.usable_dir().map_err(AttemptResult::Transient)?;
        let environment = self.store.with_secret_values(&task.environment);
        let program = program_in(&environment).map_err(AttemptResult::Transient)?;
        let environment =
            login::for_wake(session, dir, environment).map_err(AttemptResult::NoLogin)?;
        let permissions = last
            .permissions
            .as_ref()
            .filter(|_| self.store.is_unlimited(task));
        Ok(Resume {
            permissions,
            store: &self.store,
            task,
            session,
            program,
            dir,
            added: &last.added,
            environment,
        })
    }
}

impl Transport for Headless {
    fn obstacle(&self, session: &Session) -> Option<String> {
        if let Some(transcript) = transcript::path(session).and_then(|path| File::open(path).ok()) {
            if matches!(transcript.try_lock(), Err(TryLockError::WouldBlock)) {
                return Some("waiting for another store's wake of its session to finish".into());
            }
            let _ = self.reserved.set(transcript);
        }
        // Only with that lock does the answer last.
        sessions::why_not_closed(&self.store, session)
    }

    fn send(
        &self,
        task: &Task,
        session: &Session,
        supervisor: &mut dyn Supervisor,
    ) -> Result<Option<AttemptResult>> {
        let Some(last) = working_dirs::last(session) else {
            let why = format!(
                "Claude Code has no such session in {}",
                session.home.display()
            );
            return Ok(Some(AttemptResult::Permanent(why)));
        };
        if !last.dir.is_dir() {
            self.store.amend(task.id, |task| {
                task.session_dir = Some(OsText::new(&last.dir))
            })?;
        }
        if last.permissions.is_none() && self.store.is_unlimited(task) {
            let why = "what its session was allowed is not known, as it ran without delay's mod, so this turn can only read";
            self.store.revoke_grant(task)?;
            self.store.amend(task.id, |task| {
                task.trace.add(clock::now(), Step::Revoked, why)
            })?;
        }
        let resume = match self.prepare(task, session, &last) {
            Ok(resume) => resume,
            Err(result) => return Ok(Some(result)),
        };
        match resume.under_the_mod(supervisor)? {
            Some(result) => Ok(Some(result)),
            None => Ok(Some(resume.under_flags(supervisor)?)),
        }
    }

    fn attempt_status(&self, attempt: AttemptId, session: &Session) -> Result<AttemptStatus> {
        Ok(AttemptStatus::Ended(transcript::result_of(
            session, attempt,
        )))
    }
}
