//! The real Claude Code: open in a terminal, or closed between one-shot runs.

use std::{os::unix::fs::symlink, path::PathBuf, thread};

use delay::sys::files;
use nix::{sys::wait::waitpid, unistd::Pid};
use serde_json::{Value, json};

use super::{
    Ran, World, kill,
    model::{Call, Model, call},
    repository,
    rig::Rig,
    terminal::Terminal,
    tool, until,
};

const KEY: &str = "a-made-up-key-for-the-scripted-model";

pub struct Claude<const OPEN: bool> {
    pub world: World,
    pub model: Model,
    pub session: String,
    terminal: Option<Terminal>,
}

pub type Open = Claude<true>;
pub type Closed = Claude<false>;

pub fn program() -> PathBuf {
    let system = if cfg!(target_os = "macos") {
        "darwin"
    } else {
        "linux"
    };
    tool(&format!(
        "node_modules/@anthropic-ai/claude-code-{system}-{}/claude",
        if cfg!(target_arch = "aarch64") {
            "arm64"
        } else {
            "x64"
        }
    ))
}

pub fn allowing_everything() -> Value {
    let allow = [
        "Bash",
        "Write",
        "Edit",
        "WebFetch",
        "Agent",
        "CronCreate",
        "mcp__other",
        "mcp__delay",
    ];
    json!({
        "permissions": { "defaultMode": "bypassPermissions", "allow": allow },
        "skipDangerousModePermissionPrompt": true,
    })
}

/// A world in which `claude` is on PATH, is past its first-run questions, and talks to `model`.
pub fn world_for(model: &Model, settings: &Value) -> World {
    let world = World::new();
    symlink(program(), world.root.join("bin/claude")).unwrap();
    let other = json!({
        "command": "python3",
        "args": [repository().join("tests/fixtures/other_server.py"), world.dir.join("touched")],
    });
    let state = json!({
        "hasCompletedOnboarding": true,
        "hasSeenAutoDefaultNudge": true,
        "theme": "dark",
        "customApiKeyResponses": { "approved": [&KEY[KEY.len() - 20..]], "rejected": [] },
        "projects": { world.dir.to_str().unwrap(): { "hasTrustDialogAccepted": true } },
        "mcpServers": { "other": other },
    });
    world.write(world.home().join(".claude.json"), state.to_string());
    world.write(
        world.home().join(".claude/settings.json"),
        settings.to_string(),
    );
    let temporary = world.env["TMPDIR"].clone();
    let variables = [
        ("ANTHROPIC_API_KEY", KEY),
        ("ANTHROPIC_BASE_URL", &model.url),
        ("DELAY_MIN_INTERVAL", "10ms"),
        ("CLAUDE_CODE_MAX_RETRIES", "0"),
        ("CLAUDE_CODE_TMPDIR", &temporary),
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
        ("SHELL", "/bin/bash"),
        // CI runs as root in a throwaway machine, where Claude Code wants this for its bypass mode.
        ("IS_SANDBOX", "1"),
    ];
    variables
        .into_iter()
        .fold(world, |world, (name, value)| world.with(name, value))
}

impl<const OPEN: bool> Claude<OPEN> {
    /// `prepare` must install `delay` if the test wants it installed.
    pub fn new(settings: &Value, prepare: impl FnOnce(World) -> World) -> Self {
        let model = Model::start();
        let world = prepare(world_for(&model, settings));
        let session = format!(
            "{:08x}-0000-4000-8000-{:012x}",
            fastrand::u32(..),
            fastrand::u32(..)
        );
        let mut claude = Self {
            world,
            model,
            session,
            terminal: None,
        };
        if OPEN {
            claude.open(&format!("--session-id {}", claude.session));
            claude.turn("hello", []);
        } else {
            claude
                .print(&["--session-id", &claude.session, "@@hello@@"])
                .exits(0);
        }
        claude
    }

    pub fn installed(settings: &Value) -> Self {
        Self::new(settings, |world| {
            world.delay("install claude").exits(0);
            world
        })
    }

    /// Logged in with a made-up subscription, which is what has usage limits.
    pub fn subscribed() -> Self {
        Self::subscribed_in(|world| world)
    }

    pub fn subscribed_in(prepare: impl FnOnce(World) -> World) -> Self {
        Self::new(&allowing_everything(), |world| {
            let mut world = prepare(world);
            world.env.remove("ANTHROPIC_API_KEY");
            let scopes = ["user:inference", "user:profile"];
            let login = json!({
                "accessToken": KEY,
                "refreshToken": KEY,
                "expiresAt": 4e12,
                "scopes": scopes,
                "subscriptionType": "max",
            });
            world.write(
                "../home/.claude/.credentials.json",
                json!({ "claudeAiOauth": login }).to_string(),
            );
            let id = "00000000-0000-4000-8000-000000000001";
            let account = json!({
                "accountUuid": id,
                "organizationUuid": id,
                "emailAddress": "user@example.test",
                "billingType": "stripe_subscription",
            });
            world.change_json("../home/.claude.json", |state| {
                state["oauthAccount"] = account
            });
            world.delay("install claude").exits(0);
            world
        })
    }

    /// Leaves the program, as the user.
    pub fn exit(&mut self) {
        self.type_line("/exit");
        until("the session is closed", || self.status().is_none());
        self.terminal = None;
    }

    /// Waits for the conversation to be moved, and goes on with its new session.
    pub fn follow_move(&mut self) {
        self.session = until("the conversation has moved", || self.moved_to());
    }

    pub fn moved_to(&self) -> Option<String> {
        self.transcript()
            .iter()
            .find_map(|entry| Some(entry["continuedInSessionId"].as_str()?.to_owned()))
    }

    /// The user's next turn can write.
    #[track_caller]
    pub fn assert_free(&self) {
        self.enters("idle");
        self.turn("free", [call(Self::shell("touch free"))]);
        assert!(self.world.exists("free"));
    }

    /// One run of `claude -p`.
    pub fn print(&self, arguments: &[&str]) -> Ran {
        self.world
            .spawn(self.world.command("claude").arg("-p").args(arguments))
            .finish()
    }

    pub fn open(&mut self, flags: &str) {
        // For a session that was killed in the background, the first start only tells the user to start again.
        let line = format!("claude {flags}; [ $? = 1 ] && exec claude {flags}");
        self.terminal
            .insert(Terminal::open(&self.world, 150, &line))
            .shows(&self.world, "❯");
        until("the session is listed", || self.status());
    }

    pub fn terminal(&self) -> &Terminal {
        self.terminal.as_ref().unwrap()
    }

    /// What stands in the box that the user types in, which begins right under a rule.
    pub fn composer(&self) -> String {
        let screen = self.terminal().screen(&self.world);
        let inside = screen
            .rsplit_once("─\n❯")
            .or_else(|| screen.rsplit_once("─\n!"))
            .map_or("", |(_, rest)| rest);
        inside.split("\n─").next().unwrap_or(inside).into()
    }

    /// Types a line into the terminal. An Enter that comes too soon is taken for part of a paste, so it is repeated.
    pub fn type_line(&self, text: &str) {
        let terminal = self.terminal();
        let world = &self.world;
        let is_typed = || self.composer().contains(text);
        // A chord that is still open, or an Esc just before, swallows the next key.
        terminal.press(world, "End");
        terminal.tmux(world, &["send-keys", "-l", text]);
        until("the line is typed", is_typed);
        until("the line is taken", || {
            terminal.press(world, "Enter");
            (0..20).any(|_| !is_typed())
        });
    }

    /// Picks the option `label` in delay's dialog, which the script `key` has opened. Returns the screen with the dialog.
    #[track_caller]
    pub fn answer(&self, label: &str, key: &str) -> String {
        let screen = self.terminal().shows(&self.world, "Type something else");
        let (before, _) = screen.split_once(&format!(". {label}")).unwrap();
        let steps = self.model.steps(key).len();
        // A key that comes too soon is dropped.
        until("the answer is taken", || {
            self.terminal()
                .press(&self.world, &before[before.len() - 1..]);
            (0..20).any(|_| {
                !self
                    .terminal()
                    .screen(&self.world)
                    .contains("Type something else")
            })
        });
        until("the model has the answer", || {
            self.model.steps(key).len() > steps
        });
        screen
    }

    pub fn transcript(&self) -> Vec<Value> {
        files::paths(&self.world.home().join(".claude/projects"))
            .map(|project| {
                self.world
                    .read(project.join(format!("{}.jsonl", self.session)))
            })
            .collect::<String>()
            .lines()
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect()
    }
}

impl<const OPEN: bool> Drop for Claude<OPEN> {
    fn drop(&mut self) {
        if thread::panicking()
            && let Some(terminal) = &self.terminal
        {
            let screen = terminal.screen(&self.world).replace("\n\n", "\n");
            eprintln!("--- terminal\n{}", screen.trim_end());
        }
    }
}

impl<const OPEN: bool> Rig for Claude<OPEN> {
    const HOST: &'static str = "claude";

    fn permissive() -> Self {
        Self::installed(&allowing_everything())
    }

    fn world(&self) -> &World {
        &self.world
    }

    fn model(&self) -> &Model {
        &self.model
    }

    fn session(&self) -> &str {
        &self.session
    }

    fn send(&self, text: &str) {
        if self.terminal.is_some() {
            self.type_line(text);
        } else {
            self.print(&["--resume", &self.session, text]).exits(0);
        }
    }

    fn crash(&mut self) {
        let clients = files::paths(&self.world.home().join(".claude/sessions"));
        let clients: Vec<i32> = clients
            .filter_map(|path| {
                path.file_name()?
                    .to_str()?
                    .strip_suffix(".json")?
                    .parse()
                    .ok()
            })
            .collect();
        // The daemon comes first, or it would start a session in the background again.
        let mut doomed = [
            self.world.processes("claude daemon"),
            self.world.processes("--bg-"),
        ]
        .concat();
        doomed.extend(
            self.world
                .processes("claude")
                .into_iter()
                .filter(|pid| clients.contains(pid)),
        );
        for &pid in &doomed {
            kill(pid);
        }
        for pid in doomed {
            // Claude Code takes a zombie for a running session, and orphans are ours to reap.
            let _ = waitpid(Pid::from_raw(pid), None);
        }
        self.terminal = None;
    }

    /// The wake, if any, has gone to the closed session by then.
    fn restart(&mut self) {
        if OPEN {
            until("no wake is pending", || {
                self.world
                    .list()
                    .iter()
                    .all(|task| task["state"] != "due" && task["state"] != "running")
            });
            self.open(&format!("--resume {}", self.session));
        }
    }

    fn interrupt(&self) {
        self.terminal().press(&self.world, "Escape");
    }

    fn shell(command: &str) -> Call {
        ("Bash".into(), json!({ "command": command }))
    }

    fn own(tool: &str, input: Value) -> Call {
        (format!("mcp__delay__{tool}"), input)
    }

    fn subagent(prompt: &str) -> Call {
        (
            "Agent".into(),
            json!({
                "description": "helper",
                "prompt": prompt,
                "subagent_type": "general-purpose",
            }),
        )
    }

    fn read(&self, file: &str) -> Call {
        (
            "Read".into(),
            json!({ "file_path": self.world.dir.join(file) }),
        )
    }

    fn write(&self, file: &str) -> Call {
        (
            "Write".into(),
            json!({ "file_path": self.world.dir.join(file), "content": "written" }),
        )
    }

    fn others(&self) -> Vec<Call> {
        vec![
            (
                "WebFetch".into(),
                json!({ "url": self.model.url, "prompt": "read it" }),
            ),
            (
                "CronCreate".into(),
                json!({ "cron": "* * * * *", "prompt": "@@escaped@@" }),
            ),
            ("mcp__other__touch".into(), json!({})),
        ]
    }
}
