//! `delay_wait`: a foreground wait that an agent's tool call blocks on, in slices, since a host limits how long one may last.

use std::{
    collections::HashMap,
    path::Path,
    process::{Command, Stdio},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    thread,
    time::Duration,
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    agent::tools::{
        approval::{
            Verdict, Wish, {self},
        },
        arguments::{Loose, WaitArguments},
        caller::{Caller, Reply},
        definition::Definition,
    },
    daemon::supervisor,
    error::{Error, IoContext, Result, refuse_if},
    store::Store,
    sys::{child, executable},
    task::ids::Word,
    text,
    time::clock::Time,
};

/// What the `delay` that does the waiting says it would do.
#[derive(Deserialize)]
struct Plan {
    due: Time,
    last_due: Time,
    every: Option<f64>,
    check: Option<String>,
    reaches_out: bool,
    shell_line: Option<String>,
    then: Option<String>,
    judge: Option<String>,
}

struct Running {
    /// Whose turn it ends with.
    owner: String,
    process: Pid,
    end: Arc<Mutex<mpsc::Receiver<String>>>,
    is_over: Arc<AtomicBool>,
}

#[derive(Default)]
pub struct BlockingWaits {
    running: Mutex<HashMap<String, Running>>,
}

/// The flags before `--`, and the rest.
fn split(line: &str) -> Result<(Vec<String>, Vec<String>)> {
    let mut flags = text::typed_words(line)
        .ok_or_else(|| Error::usage("a quote in the arguments is not closed"))?;
    let command = flags.split_off(
        flags
            .iter()
            .position(|word| word == "--")
            .unwrap_or(flags.len()),
    );
    flags.retain(|word| word != "--quiet" && word != "-q");
    Ok((flags, command))
}

/// With a flag in first place, no word can be taken for a subcommand.
fn command_for(caller: &Caller, flags: &[String], check: &[String]) -> Result<Command> {
    let mut command = Command::new(executable::lasting_path()?);
    supervisor::give_environment(&mut command, &caller.environment);
    command
        .arg("--quiet")
        .args(flags)
        .args(check)
        .current_dir(&caller.dir);
    command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    Ok(command)
}

fn said(output: &std::process::Output) -> String {
    child::evidence(&String::from_utf8_lossy(
        &[&output.stderr[..], &output.stdout].concat(),
    ))
}

fn wish(dir: &Path, plan: Plan) -> Wish<'_> {
    let judge = plan.judge.map_or(String::new(), |judge| {
        format!("; and then the judge {}", text::shell_line([judge]))
    });
    Wish {
        dir,
        check: plan
            .check
            .filter(|_| plan.reaches_out)
            .map(|check| check + &judge),
        command: plan.shell_line,
        timing: approval::timing(
            plan.every.map(Duration::from_secs_f64),
            plan.due,
            plan.last_due,
        ),
        grant: None,
    }
}

impl BlockingWaits {
    /// Blocks for at most `slice`.
    pub fn call(
        &self,
        store: &Store,
        caller: &Caller,
        owner: &str,
        input: &Value,
        slice: Duration,
    ) -> Result<Reply> {
        refuse_if(
            caller.limited_by(store)?.is_some(),
            "a woken turn may not use delay_wait",
        )?;
        let line = match Definition::of_wait().input(input)?.read()? {
            WaitArguments {
                id: Some(Loose(id)),
                ..
            } => return self.await_end(&id, slice),
            WaitArguments {
                arguments: Some(Loose(line)),
                ..
            } => line,
            WaitArguments { .. } => return Err(Error::usage("give arguments, such as 5m")),
        };
        let (mut flags, check) = split(&line)?;
        // No file lies in that, so every one then needs approval.
        let project = caller.project(store).unwrap_or("/dev/null".into());
        flags.insert(0, format!("--project={}", project.display()));
        let mut dry_flags = vec!["--dry-run".to_owned(), "--json".to_owned()];
        dry_flags.extend(
            flags
                .iter()
                .filter(|flag| *flag != "--dry-run" && *flag != "--json")
                .cloned(),
        );
        let dry_run = command_for(caller, &dry_flags, &check)?
            .output()
            .doing("run delay")?;
        let Ok(plan) = serde_json::from_slice::<Plan>(&dry_run.stdout) else {
            let text = if dry_run.status.success() {
                &dry_run.stdout
            } else {
                &dry_run.stderr
            };
            return Err(Error::usage(child::evidence(&String::from_utf8_lossy(
                text,
            ))));
        };
        refuse_if(
            plan.then.is_some(),
            "delay_wait takes no --then; run the command yourself once the wait is over",
        )?;
        if let Verdict::Ask(question) = wish(&caller.dir, plan).decide(store, caller.consent)? {
            return Ok(Reply::Ask(question));
        }
        let id = self.start(command_for(caller, &flags, &check)?, owner)?;
        self.await_end(&id, slice)
    }

    fn start(&self, mut command: Command, owner: &str) -> Result<String> {
        let child = command.spawn().doing("run delay")?;
        let (sender, end) = mpsc::channel();
        let is_over = Arc::new(AtomicBool::new(false));
        let running = Running {
            owner: owner.into(),
            process: Pid::from_raw(child.id() as i32),
            end: Arc::new(Mutex::new(end)),
            is_over: Arc::clone(&is_over),
        };
        thread::spawn(move || {
            let output = child.wait_with_output();
            is_over.store(true, Ordering::SeqCst);
            let _ = sender.send(output.map_or_else(
                |cause| format!("the wait was lost: {cause}"),
                |output| said(&output),
            ));
        });
        let id = Word::random().to_string();
        self.running
            .lock()
            .expect("no holder panics")
            .insert(id.clone(), running);
        Ok(id)
    }

    fn await_end(&self, id: &str, slice: Duration) -> Result<Reply> {
        let end = self
            .running
            .lock()
            .expect("no holder panics")
            .get(id)
            .map(|running| Arc::clone(&running.end));
        let end = end.ok_or_else(|| {
            Error::usage("there is no such wait: a wait ends with the turn that began it")
        })?;
        let Ok(text) = end.lock().expect("no holder panics").recv_timeout(slice) else {
            return Ok(Reply::Text(format!(
                "Still waiting. Call delay_wait again, with only the id {id}."
            )));
        };
        self.running.lock().expect("no holder panics").remove(id);
        Ok(Reply::Text(text))
    }

    /// Ends the waits of `owner`, or with `None` all of them.
    pub fn stop(&self, owner: Option<&str>) {
        let mut running = self.running.lock().expect("no holder panics");
        for (_, wait) in running.extract_if(|_, wait| owner.is_none_or(|owner| owner == wait.owner))
        {
            if !wait.is_over.load(Ordering::SeqCst) {
                let _ = kill(wait.process, Signal::SIGTERM);
            }
        }
    }
}
