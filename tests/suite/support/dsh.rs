//! The real DSH, in its web profile.

use std::{os::unix::fs::symlink, thread};

use delay::{hosts::couriers, store::Store};
use nix::sys::signal::SIGTERM;
use serde_json::{Value, json};

use super::{
    Background, World, kill,
    model::{Call, Model},
    repository,
    rig::Rig,
    signal, tool, until,
};

pub struct Dsh {
    pub world: World,
    pub model: Model,
    pub session: String,
    process: Option<Background>,
    /// With the token that logs a browser in.
    pub url: String,
    pub cookie: String,
}

pub fn http() -> ureq::Agent {
    ureq::Agent::config_builder()
        .max_redirects(0)
        .http_status_as_error(false)
        .proxy(None)
        .build()
        .into()
}

/// A world in which `dsh` is on PATH and talks to `model`.
pub fn world_for(model: &Model) -> World {
    let world = World::new();
    symlink(tool("dsh/bin/dsh"), world.root.join("bin/dsh")).unwrap();
    let home = world.home().join(".dsh");
    let world = world
        .with("DSH_HOME", home.to_str().unwrap())
        .with("DSH_TELEMETRY_DISABLED", "1");
    world
        .with("DEEPSEEK_API_KEY", "scripted")
        .with("DEEPSEEK_BASE_URL", &model.url)
        .with("DELAY_MIN_INTERVAL", "10ms")
}

pub fn allowing_everything(world: World) -> World {
    world.with("DSH_PERMISSION_MODE", "danger-full-access")
}

impl Dsh {
    /// `prepare` may change the world after `delay install dsh`, and before DSH first starts.
    pub fn new(prepare: impl FnOnce(World) -> World) -> Self {
        let model = Model::start();
        let world = world_for(&model);
        world.delay("install dsh").exits(0);
        let mut dsh = Self {
            world: prepare(world),
            model,
            session: String::new(),
            process: None,
            url: String::new(),
            cookie: String::new(),
        };
        dsh.restart();
        dsh.session = dsh.create_session();
        dsh.turn("hello", []);
        dsh
    }

    /// With DSH's default sandbox, which hides a checkout under /tmp.
    pub fn sandboxed() -> Self {
        Self::new(World::carry_binary)
    }

    pub fn origin(&self) -> &str {
        self.url.split("/?").next().unwrap()
    }

    /// Calls DSH as its page does, and returns the answer, which may be a refusal.
    pub fn try_rpc(&self, method: &str, args: Value) -> Value {
        let request = json!({
            "type": "client-request",
            "rpcId": fastrand::u64(..).to_string(),
            "method": method,
            "payload": { "args": args },
        });
        let mut response = http()
            .post(format!("{}/api/{method}", self.origin()))
            .header("cookie", &self.cookie)
            .send_json(request)
            .unwrap();
        let answer: Value = response.body_mut().read_json().unwrap();
        answer["result"].clone()
    }

    #[track_caller]
    pub fn rpc(&self, method: &str, args: Value) -> Value {
        let answer = self.try_rpc(method, args);
        assert_eq!(answer["ok"], true, "{method}: {answer}");
        answer["value"].clone()
    }

    fn prompt(&self, mode: &str, text: &str) {
        let content = json!([{ "type": "text", "text": text }]);
        let id = fastrand::u64(..).to_string();
        let request =
            json!({ "requestId": id, "sessionId": self.session, "mode": mode, "content": content });
        self.rpc("session/prompt", json!({ "request": request }));
    }

    /// Types a message into the running turn.
    pub fn steer(&self, text: &str) {
        self.prompt("steer", text);
    }

    /// The messages that wait for the `next-turn` or the `next-step`.
    pub fn inbox(&self, queue: &str) -> Vec<Value> {
        let shown = self.rpc(
            "session/projections",
            json!({ "request": { "sessionId": self.session } }),
        );
        shown["values"]["inbox"][queue]
            .as_array()
            .unwrap_or_else(|| panic!("no inbox in {shown}"))
            .clone()
    }

    pub fn queued_wake(&self) -> Option<Value> {
        self.inbox("next-turn")
            .into_iter()
            .find(|message| message["source"]["kind"] == "plugin:delay")
    }

    /// Uses a queued message's `steer` or `remove` button. False if it was too late for that.
    pub fn change_queued(&self, message: &Value, action: &str) -> bool {
        let request = json!({
            "sessionId": self.session,
            "itemId": message["id"],
            "action": { "kind": action },
        });
        self.try_rpc("session/updateQueue", json!({ "request": request }))["ok"] == true
    }

    /// What the session's log holds on disk.
    pub fn saved(&self) -> String {
        self.world
            .sh(&format!(
                "zstd -dc $DSH_HOME/sessions/*/{}/*.zstd",
                self.session
            ))
            .out
    }

    /// Waits for the end of the session's turn of this number. With a subagent at work, the session is not idle then.
    #[track_caller]
    pub fn ends_turn(&self, number: usize) {
        until(&format!("turn {number} has ended"), || {
            self.saved().matches(r#""turn/end""#).count() >= number
        });
    }

    /// With settings that allow everything, and a second plugin that does what `other` says.
    pub fn with_other_plugin() -> Self {
        Self::new(|world| {
            let plugin = repository().join("tests/fixtures/other_plugin.mjs");
            let patch = json!([{ "insert": [{ "id": "other", "name": plugin }] }]);
            world.write(
                world.home().join(".dsh/cordis.patch.yml"),
                patch.to_string(),
            );
            allowing_everything(world)
        })
    }

    fn other(&self, mut order: Value) {
        order["session"] = json!(self.session);
        let request = http()
            .post(format!("{}/api/other", self.origin()))
            .header("cookie", &self.cookie);
        let mut response = request.send_json(order).unwrap();
        assert_eq!(response.body_mut().read_to_string().unwrap(), "done");
    }

    /// The other plugin queues a message whose source is of this kind.
    pub fn other_sends(&self, kind: &str, text: &str) {
        self.other(json!({ "kind": kind, "text": text }));
    }

    /// The other plugin does a tool's work on the session's behalf, as a hook might.
    pub fn other_runs(&self, (tool, input): Call) {
        self.other(json!({ "tool": tool, "input": input }));
    }

    /// From now on, a step takes its messages from the inbox and gets no further.
    pub fn other_stalls(&self) {
        self.other(json!({ "stall": true }));
    }

    /// A command that runs in the background until `release(latch)`.
    pub fn job(latch: &str) -> Call {
        let (tool, mut input) = Self::shell(&format!("until [ -e {latch} ]; do sleep 0.05; done"));
        input["run_in_background"] = json!(true);
        (tool, input)
    }

    /// Takes the plugin out of the running DSH, and puts it back.
    pub fn reload_plugin(&self) {
        self.world.delay("uninstall dsh").exits(0);
        self.await_no_courier();
        self.world.delay("install dsh").exits(0);
        self.await_courier();
    }

    pub fn create_session(&self) -> String {
        // The page lists only sessions in a workspace, and workspaces need the same mend as the page.
        let workspace = || {
            self.rpc(
                "workspace/create",
                json!({ "request": { "path": self.world.dir } }),
            )["workspace"]["workspaceId"]
                .clone()
        };
        let place = if self.world.env.contains_key("NODE_OPTIONS") {
            json!({ "workspaceId": workspace() })
        } else {
            json!({ "cwd": self.world.dir })
        };
        let created = self.rpc("session/create", json!({ "request": place }));
        created["sessionId"].as_str().unwrap().into()
    }

    /// Types a slash command, and returns what DSH shows for it.
    pub fn slash(&self, line: &str) -> String {
        let result = &self.rpc(
            "commands/execute",
            json!({ "agentId": self.session, "line": line, "submittedAttachments": [] }),
        )["result"];
        format!(
            "{}: {}",
            result["kind"].as_str().unwrap(),
            result["text"].as_str().unwrap()
        )
    }

    /// Starts DSH, whether or not it has the plugin.
    pub fn start(&mut self) {
        let process = self
            .process
            .insert(self.world.spawn(self.world.command("dsh").args([
                "--profile",
                "web",
                "--no-open",
                "--port",
                "0",
            ])));
        self.url = until("DSH is up", || {
            Some(
                process
                    .out()
                    .split_once("dsh web: ")?
                    .1
                    .split_once('\n')?
                    .0
                    .trim()
                    .to_owned(),
            )
        });
        let response = http().get(&self.url).call().unwrap();
        self.cookie = response.headers()["set-cookie"]
            .to_str()
            .unwrap()
            .split(';')
            .next()
            .unwrap()
            .into();
    }

    pub fn stop(&mut self) {
        let process = self.process.take().unwrap();
        signal(process.pid(), SIGTERM);
        process.finish();
        self.await_no_courier();
    }

    fn has_courier(&self) -> bool {
        let store = Store::at(self.world.store());
        !couriers::running(&store, "dsh").is_empty()
    }

    fn await_courier(&self) {
        until("the courier has come", || self.has_courier());
    }

    fn await_no_courier(&self) {
        until("the courier has gone", || !self.has_courier());
    }
}

impl Drop for Dsh {
    fn drop(&mut self) {
        if thread::panicking()
            && let Some(process) = &self.process
        {
            eprintln!(
                "--- dsh\n{}",
                process
                    .err()
                    .lines()
                    .filter(|line| !line.contains("    at ") && !line.contains("failed to import"))
                    .collect::<Vec<_>>()
                    .join("\n")
            );
        }
    }
}

impl Rig for Dsh {
    const HOST: &'static str = "dsh";

    fn permissive() -> Self {
        Self::new(allowing_everything)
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
        self.prompt("queue", text);
    }

    fn crash(&mut self) {
        kill(self.process.take().unwrap().pid());
        self.await_no_courier();
    }

    fn restart(&mut self) {
        self.start();
        self.await_courier();
    }

    fn interrupt(&self) {
        // DSH refuses if the session is not open, and then no turn runs.
        self.try_rpc(
            "session/cancel",
            json!({ "request": { "sessionId": self.session } }),
        );
    }

    fn shell(command: &str) -> Call {
        (
            "bash".into(),
            json!({ "command": command, "description": "test" }),
        )
    }

    fn own(tool: &str, input: Value) -> Call {
        (tool.into(), input)
    }

    fn subagent(prompt: &str) -> Call {
        (
            "subagent".into(),
            json!({ "description": "helper", "prompt": prompt }),
        )
    }

    fn read(&self, file: &str) -> Call {
        (
            "read".into(),
            json!({ "file_path": self.world.dir.join(file) }),
        )
    }

    fn write(&self, file: &str) -> Call {
        (
            "write".into(),
            json!({ "file_path": self.world.dir.join(file), "content": "written" }),
        )
    }

    fn others(&self) -> Vec<Call> {
        vec![
            ("web_fetch".into(), json!({ "url": self.model.url })),
            (
                "schedule_create".into(),
                json!({ "title": "escape", "prompt": "@@escaped@@", "after_seconds": 1 }),
            ),
            ("mcp__other__touch".into(), json!({})),
        ]
    }
}
