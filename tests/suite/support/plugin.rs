//! Stands where a host's plugin would, and speaks the courier protocol by hand, to do what no real plugin does on demand.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Stdio},
};

use serde_json::{Value, json};

use super::{DELAY, World};

pub struct Plugin {
    courier: Child,
    lines: BufReader<ChildStdout>,
}

impl Plugin {
    /// Starts a courier for DSH, and tells it that these sessions are open and at work.
    pub fn start(world: &World, sessions: &[&str]) -> Self {
        let mut command = world.command(DELAY);
        let mut courier = command
            .args(["courier", "dsh"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(courier.stdout.take().unwrap());
        let mut plugin = Self { courier, lines };
        let open: Vec<_> = sessions
            .iter()
            .map(|id| json!({ "session": id, "dir": world.dir, "run": "r", "busy": true }))
            .collect();
        plugin.send(&json!({ "method": "sessions", "params": open }));
        super::until("the sessions are live", || {
            world.delay("pause status").out.contains(sessions[0])
        });
        plugin
    }

    pub fn send(&mut self, message: &Value) {
        writeln!(self.courier.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    /// The next message that fits. Meanwhile it lets every wake in and keeps it going; other requests get no answer.
    fn next(&mut self, fits: impl Fn(&Value) -> bool) -> Value {
        loop {
            let mut line = String::new();
            self.lines.read_line(&mut line).unwrap();
            let message: Value = serde_json::from_str(&line).unwrap();
            if fits(&message) {
                return message;
            }
            match message["method"].as_str() {
                Some("open" | "withdraw") => self.answer(&message, json!(null)),
                Some("attemptStatus") => self.answer(&message, json!({ "stage": "running" })),
                _ => {}
            }
        }
    }

    pub fn request(&mut self, method: &str) -> Value {
        self.next(|message| message["method"] == method)
    }

    pub fn answer(&mut self, request: &Value, result: Value) {
        self.send(&json!({ "id": request["id"], "result": result }));
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.send(&json!({ "id": 0, "method": method, "params": params }));
        let answer = self.next(|message| message["method"].is_null());
        assert!(answer["error"].is_null(), "{answer}");
        answer["result"].clone()
    }

    /// Takes the next wake into its session, and returns what a call of its turn must say.
    pub fn claim(&mut self, world: &World) -> Value {
        let wake = self.request("wake");
        self.answer(&wake, json!(null));
        let turn = json!({ "session": wake["params"]["session"], "attempt": wake["params"]["attempt"], "dir": world.dir });
        assert!(self.call("claim", turn.clone())["text"].is_string());
        turn
    }

    /// Ends the running wake in this way.
    pub fn end(&mut self, end: &str) {
        let attempt_status = self.request("attemptStatus");
        self.answer(
            &attempt_status,
            json!({ "stage": "ended", "end": end, "text": "by the test" }),
        );
    }
}

impl Drop for Plugin {
    fn drop(&mut self) {
        let _ = self.courier.kill().and_then(|()| self.courier.wait());
    }
}
