//! A scratch HOME with a cleared environment, so that no test can find a real agent, login or store.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs::{
        File, {self},
    },
    io::{
        Write, {self},
    },
    os::unix::{
        fs::{PermissionsExt, symlink},
        process::ExitStatusExt,
    },
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

use delay::{
    store::Store,
    sys::{files, lock, platform},
    task::{Task, TaskId},
    text::head,
};
use nix::{sys::signal::SIGKILL, unistd::Pid};
use serde_json::Value;

use super::{DELAY, assert_has, signal, until};

pub struct World {
    _folder: tempfile::TempDir,
    pub root: PathBuf,
    /// Where commands run.
    pub dir: PathBuf,
    pub env: BTreeMap<String, String>,
    outputs: AtomicUsize,
}

#[derive(Debug)]
pub struct Ran {
    /// A signal is negative.
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{self:#?}");
        self
    }

    #[track_caller]
    pub fn refuses(self, cause: &str) -> Self {
        assert_has(&self.err, cause);
        self.exits(2)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|cause| panic!("{cause}: {self:#?}"))
    }
}

pub struct Background {
    pub child: Child,
    out: PathBuf,
}

impl Background {
    pub fn pid(&self) -> i32 {
        self.child.id() as i32
    }

    pub fn out(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.out).unwrap()).into()
    }

    pub fn err(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.out.with_extension("err")).unwrap()).into()
    }

    #[track_caller]
    pub fn finish(mut self) -> Ran {
        let status = until("the command ends", || self.child.try_wait().unwrap());
        Ran {
            code: status.code().unwrap_or_else(|| -status.signal().unwrap()),
            out: self.out(),
            err: self.err(),
        }
    }
}

impl World {
    pub fn new() -> Self {
        // Orphans stay our descendants, so that each world can find and end its own processes, and no others.
        #[cfg(target_os = "linux")]
        nix::sys::prctl::set_child_subreaper(true).unwrap();
        // Not under /tmp, which DSH's sandbox hides, and short, as socket paths must be.
        let folder = tempfile::Builder::new()
            .prefix("delay")
            .tempdir_in("/var/tmp")
            .unwrap();
        let root = folder.path().canonicalize().unwrap();
        for name in ["home", "work", "tmp", "run", "bin", "out"] {
            fs::create_dir(root.join(name)).unwrap();
        }
        fs::set_permissions(root.join("run"), fs::Permissions::from_mode(0o700)).unwrap();
        symlink(DELAY, root.join("bin/delay")).unwrap();
        let at = |name: &str| root.join(name).display().to_string();
        let env = [
            ("HOME", at("home")),
            ("TMPDIR", at("tmp")),
            ("XDG_RUNTIME_DIR", at("run")),
            ("PATH", format!("{}:/usr/bin:/bin", at("bin"))),
            ("LANG", "C.UTF-8".into()),
            ("TZ", "UTC".into()),
        ];
        let env = env
            .into_iter()
            .map(|(name, value)| (name.into(), value))
            .collect();
        Self {
            dir: root.join("work"),
            _folder: folder,
            root,
            env,
            outputs: AtomicUsize::new(0),
        }
    }

    /// A world in which nothing fires until the test runs a watcher.
    pub fn unwatched() -> Self {
        Self::new().with("DELAY_AUTOSTART", "0")
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// Puts the binary itself in this world, for a process that can't see the checkout. It comes last on PATH.
    pub fn carry_binary(mut self) -> Self {
        self.sh(&format!(
            "mkdir ../carried && {{ ln -L '{DELAY}' ../carried || cp '{DELAY}' ../carried; }}"
        ))
        .exits(0);
        let path = format!("{}:{}/carried", self.env["PATH"], self.root.display());
        self.env.insert("PATH".into(), path);
        self
    }

    /// Gives this world to a user who has no other process, and returns the words that run a command as that user.
    /// Only root can do that; for anyone else it says that the test is skipped.
    pub fn stranger(&self) -> Option<String> {
        if self.sh("id -u").out != "0\n" {
            // Not through `eprintln!`, whose output a passing test hides.
            let test = thread::current().name().unwrap_or_default().to_owned();
            io::stderr()
                .write_all(format!("SKIPPED, as it needs root: {test}\n").as_bytes())
                .unwrap();
            return None;
        }
        let user = fastrand::u32(40_000..60_000);
        self.sh(&format!(
            "rm ../bin/delay && cp '{DELAY}' ../bin && chown -R {user} .."
        ))
        .exits(0);
        Some(format!(
            "setpriv --reuid {user} --regid {user} --clear-groups"
        ))
    }

    /// Puts empty sessions with these ids on disk for each host, so that tasks can be set for them.
    pub fn with_sessions(self, ids: &[&str]) -> Self {
        for id in ids {
            self.make_session(id);
        }
        self
    }

    pub fn make_session(&self, id: &str) {
        fs::create_dir_all(self.home().join(".dsh/sessions/made-up").join(id)).unwrap();
        self.write(
            self.home()
                .join(format!(".claude/projects/made-up/{id}.jsonl")),
            "",
        );
    }

    pub fn home(&self) -> PathBuf {
        self.root.join("home")
    }

    pub fn store(&self) -> PathBuf {
        self.home().join(".local/state/delay")
    }

    /// A task's record, read in this process.
    pub fn task(&self, id: &str) -> Task {
        Store::at(self.store())
            .get(TaskId::parse(id).unwrap())
            .unwrap()
    }

    pub fn change_task(&self, id: &str, change: impl FnOnce(&mut Task)) -> Task {
        Store::at(self.store())
            .amend(TaskId::parse(id).unwrap(), change)
            .unwrap()
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .envs(&self.env)
            .current_dir(&self.dir)
            .stdin(Stdio::null());
        command
    }

    pub fn spawn(&self, command: &mut Command) -> Background {
        let out = self.root.join(format!(
            "out/{}.out",
            self.outputs.fetch_add(1, Ordering::Relaxed)
        ));
        command
            .stdout(File::create(&out).unwrap())
            .stderr(File::create(out.with_extension("err")).unwrap());
        Background {
            child: command.spawn().unwrap(),
            out,
        }
    }

    /// Starts `delay` with these arguments, split as a shell would.
    pub fn start(&self, arguments: &str) -> Background {
        self.spawn(self.command(DELAY).args(shlex::split(arguments).unwrap()))
    }

    #[track_caller]
    pub fn delay(&self, arguments: &str) -> Ran {
        self.start(arguments).finish()
    }

    #[track_caller]
    pub fn delay_with(&self, arguments: &[&str]) -> Ran {
        self.spawn(self.command(DELAY).args(arguments)).finish()
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> Ran {
        self.spawn(self.command("/bin/sh").args(["-c", script]))
            .finish()
    }

    #[track_caller]
    pub fn add(&self, arguments: &str) -> String {
        self.delay(&format!("add {arguments}"))
            .exits(0)
            .out
            .trim()
            .into()
    }

    #[track_caller]
    pub fn show(&self, id: &str) -> Value {
        self.delay(&format!("show {id} --json")).exits(0).json()
    }

    #[track_caller]
    pub fn list(&self) -> Vec<Value> {
        self.delay("list --json")
            .exits(0)
            .json()
            .as_array()
            .unwrap()
            .clone()
    }

    /// Waits for a state, and fails at once if the task ends in another.
    #[track_caller]
    pub fn reaches(&self, id: &str, state: &str) -> Value {
        let task = until(&format!("task {id} is {state}"), || {
            Some(self.show(id)).filter(|task| task["state"] == state || !task["ended"].is_null())
        });
        assert_eq!(task["state"], state, "{task:#}");
        task
    }

    #[track_caller]
    pub fn notes(&self, id: &str, part: &str) -> Value {
        until(&format!("task {id} says {part:?}"), || {
            Some(self.show(id)).filter(|task| task["note"].to_string().contains(part))
        })
    }

    pub fn watch(&self) -> Background {
        let watcher = self.start("watch");
        until("the watcher runs", || watcher.err().contains("watching"));
        watcher
    }

    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.dir.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn change_json(&self, path: &str, change: impl FnOnce(&mut Value)) {
        let mut value = serde_json::from_str(&self.read(path)).unwrap();
        change(&mut value);
        self.write(path, value.to_string());
    }

    /// Puts a shell script on PATH. A child writes it, since a file that any thread has open for writing can't be run.
    pub fn program(&self, name: &str, script: &str) {
        let write = r#"rm -f "$1" && printf '#!/bin/sh\n%s\n' "$2" >"$1" && chmod +x "$1""#;
        self.spawn(
            self.command("/bin/sh")
                .args(["-c", write, "sh"])
                .arg(self.root.join("bin").join(name))
                .arg(script),
        )
        .finish()
        .exits(0);
    }

    /// A check that exits with each of `codes` in turn, and then keeps to the last.
    pub fn exiting(&self, codes: &str) {
        let script = format!(
            "echo >>tries; n=$(wc -l <tries); echo try $n; \
             set -- {codes}; [ $n -gt $# ] && n=$#; shift $((n - 1)); exit $1"
        );
        self.program("check", &script);
    }

    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.dir.join(path)).unwrap_or_default()
    }

    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        self.dir.join(path).exists()
    }

    /// Waits for a script to write its process id.
    #[track_caller]
    pub fn pid_in(&self, path: &str) -> i32 {
        until(&format!("{path} names a process"), || {
            self.read(path)
                .strip_suffix('\n')?
                .lines()
                .last()?
                .parse()
                .ok()
        })
    }

    /// This world's processes whose command line holds `part`.
    pub fn processes(&self, part: &str) -> Vec<i32> {
        let all = platform::processes();
        let mut ours = vec![Pid::this()];
        let mut next = 0;
        while let Some(&parent) = ours.get(next) {
            ours.extend(
                all.iter()
                    .filter(|process| process.parent == parent)
                    .map(|process| process.pid),
            );
            next += 1;
        }
        let mark = format!("={}/", self.root.display());
        let is_here = |pid: &&Pid| {
            fs::read(format!("/proc/{pid}/environ"))
                .is_ok_and(|environment| String::from_utf8_lossy(&environment).contains(&mark))
        };
        let fits =
            |pid: &&Pid| platform::command_line(**pid).is_some_and(|line| line.contains(part));
        ours[1..]
            .iter()
            .filter(fits)
            .filter(is_here)
            .map(|pid| pid.as_raw())
            .collect()
    }

    /// As far as `delay` can tell. A killed process keeps its locks until its last thread has gone.
    pub fn reboot(&self) {
        self.kill_all("");
        let vaults = files::paths(&self.store().join("vaults"));
        let mut locks: Vec<_> = vaults
            .flat_map(|vault| files::paths(&vault.join("keepers")))
            .collect();
        locks.push(Store::at(self.store()).watcher_lock());
        until("no lock is held", || {
            !locks.iter().any(|lock| lock::is_held(lock))
        });
    }

    /// Kills every process of this world whose command line holds `part`, and any that those start meanwhile.
    pub fn kill_all(&self, part: &str) {
        until("they are gone", || {
            let left = self.processes(part);
            for &pid in &left {
                signal(pid, SIGKILL);
            }
            left.is_empty()
        });
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if thread::panicking() {
            let logs = [self.store().join("watcher.log")]
                .into_iter()
                .chain(files::paths(&self.store().join("pending")));
            for path in logs.take(4) {
                let log = self.read(&path);
                eprintln!("--- {}\n{}", path.display(), head(&log, 4000));
            }
        }
        self.kill_all("");
    }
}
